import numpy as np
import pytest
from qiskit.primitives import BitArray

from calib_hw.data.bit_arrays import Shots
from calib_hw.data.formats.qiskit_results import pub_tally
from calib_hw.errors import InputError


def dictionaries(tally):
    rows = tally.counts.toarray().tolist()
    return [{o: n for o, n in zip(tally.outcomes.tolist(), row, strict=True) if n} for row in rows]


def random_array(bits, seed=0):
    return BitArray.from_bool_array(np.random.default_rng(seed).random((2, 3, 40, bits)) < 0.1)


def counts_of(array):
    return [array.get_counts(index) for index in np.ndindex(array.shape)]


@pytest.mark.parametrize("bits", [1, 3, 8, 9, 16, 17, 28, 156])
def test_tally_agrees_with_qiskit(bits):
    array = random_array(bits)
    assert dictionaries(Shots.from_packed(array.array, bits).tally()) == counts_of(array)


def test_the_limit_on_labels_holds_for_all_pubs_together(monkeypatch):
    monkeypatch.setattr("calib_hw.data.bit_arrays.MAX_LABEL_BITS", 20)
    pub = {"c": Shots.from_packed(np.arange(4, dtype=np.uint8)[:, None], 3)}
    assert pub_tally([pub], None).shots.tolist() == [4]
    with pytest.raises(InputError, match="limit of 20 bits"):
        pub_tally([pub, pub], None)


def test_select_and_join_agree_with_qiskit():
    first, second = random_array(11), random_array(6, seed=1)
    shots = [Shots.from_packed(array.array, array.num_bits) for array in (first, second)]
    assert dictionaries(shots[0].select(range(6, 10)).tally()) == counts_of(first.slice_bits([6, 7, 8, 9]))
    assert dictionaries(Shots.join(shots).tally()) == counts_of(BitArray.concatenate_bits([first, second]))
