import numpy as np
import pytest

from calib_hw import IncompleteError, load
from calib_hw.data.domain import Axis, Sweep
from calib_hw.data.experiment import Setting
from calib_hw.data.store.records import SWEEP
from calib_hw.data.store.store import Store
from calib_hw.data.tally import Tally


def test_several_circuits_of_several_unknowns_keep_their_own_outcomes(tmp_path):
    places = [("sensor:two", (1, 0)), ("sensor:two", (0, 1)), ("sensor:one", (1, 0)), ("overlap", (5,))]
    with Store(tmp_path, create=True) as store:
        store.write(SWEEP, Sweep(readout="excitation", axes=(Axis(0, 1, "a"), Axis(0, 1, "b"))))
        store.want([Setting(circuit, values, 9) for circuit, values in places])
        store.add_shard("a", [Tally.from_entries([0, 1, 3], ["11", "01", "000"], [2, 3, 9], rows=4)])
    with pytest.raises(IncompleteError, match="every circuit"):
        load(tmp_path)
    with Store(tmp_path) as store:
        store.add_shard("b", [Tally.from_entries([2, 2], ["0", "1"], [4, 5], rows=4)])
    data = load(tmp_path)
    assert data.theta.tolist() == [[0, 1], [1, 0]]
    assert (data.circuits, data.outcomes) == (("two",) * 3 + ("one",) * 2, tuple("01201"))
    np.testing.assert_array_equal(data.counts, [[0, 3, 0, 0, 0], [0, 0, 2, 4, 5]])
