import numpy as np
import pytest

import calib_hw
from calib_hw import Dataset, InputError
from calib_hw.calibration import fit_response


@pytest.mark.parametrize("verb", [calib_hw.run, calib_hw.plan])
def test_too_many_bitstrings_are_refused_before_anything_is_taken(verb, tmp_path):
    job = {"sensor": {"probe": "twin_fock", "qubits": 16, "readout": "bitstring"}}
    with pytest.raises(InputError, match=r"65,536 different outcomes.*'excitation'"):
        verb(job, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("points", "outcomes", "message"), [(3, 8193, "at most 8,192"), (1030, 4096, "at most 1,025 points")]
)
def test_a_sweep_too_large_to_fit_is_refused(points, outcomes, message):
    counts = np.ones((1, points, outcomes), dtype=int)
    data = Dataset(np.arange(float(points)), tuple(map(str, range(outcomes))), counts, ("0",), (None,))
    with pytest.raises(InputError, match=message):
        fit_response(data)
