from contextlib import nullcontext

import numpy as np
import pytest

from calib_hw import Dataset, InputError, calibrate
from calib_hw.calibration import DirectNetwork, Prior
from calib_hw.job_file.estimator import EstimatorTable


def test_an_empty_table_asks_for_the_default_network():
    assert EstimatorTable.read({}).options() == {
        "method": "mlp",
        "theta_range": None,
        "seed": 0,
        "prior": None,
    }


def test_angles_may_be_multiples_of_pi():
    prior = {"kind": "Gaussian", "mean": "pi/4", "width": 0.1}
    options = EstimatorTable.read({"method": "map", "range": [0, "pi/2"], "prior": prior}).options()
    assert options["theta_range"] == (0, np.pi / 2)
    assert options["prior"] == Prior.gaussian(np.pi / 4, 0.1)


def test_the_options_of_direct_reach_its_estimator():
    given = {
        "vector_shots": 9,
        "vectors": 8,
        "bootstrap": True,
        "layers": (7, 6),
        "batch_size": 5,
        "epochs": 4,
        "models": 3,
    }
    options = EstimatorTable.read({"method": "direct", **given}).options()
    del options["method"]
    assert given.items() <= DirectNetwork(**options).get_params().items()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"epochs": 5}, "'epochs' is an option of the method 'direct'"),
        ({"method": "map"}, "needs a prior"),
        ({"method": "mle", "prior": {"kind": "step", "low": 0, "high": 1}}, "takes no prior"),
        ({"range": [2, 1]}, "low end first"),
        ({"prior": {"kind": "step", "low": 0, "width": 1}}, "give it low and high"),
        ({"prior": {"kind": "gaussian", "mean": 0, "width": -1}}, "positive width"),
        ({"method": "direct", "layers": []}, "layers"),
    ],
)
def test_a_table_that_contradicts_itself_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        EstimatorTable.read(fields)


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({"method": "mlp", "layers": [4, 4]}, True),
        ({"method": "direct", "stop_early": False, "epochs": 1}, True),
        ({"method": "map"}, False),
        ({"method": "mle", "layers": [4]}, False),
        ({"method": "mlp", "epochs": 3}, False),
        ({"method": "direct", "models": 0}, False),
    ],
)
def test_python_and_a_job_file_allow_the_same_options(options, allowed):
    data = Dataset.from_counts([0, 1, 2, 3], [[990, 10], [770, 230], [290, 710], [10, 990]])
    for attempt in (lambda: EstimatorTable.read(options), lambda: calibrate(data, **options)):
        with nullcontext() if allowed else pytest.raises(InputError):
            attempt()
