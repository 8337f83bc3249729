import json

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_val_score

from calib_hw import Calibration, Dataset, InputError, calibrate
from calib_hw.calibration import MaximumLikelihood
from calib_hw.calibration.inference.priors import Prior
from tests.stand_in.known_sensors import yardstick


@pytest.fixture(scope="module")
def data():
    return yardstick().sweep_counts(seed=0)


@pytest.fixture(scope="module")
def counts():
    return yardstick().draw(np.linspace(0, 1.57, 50), shots=1000, seed=1)


@pytest.mark.parametrize(
    ("method", "prior"), [("mlp", None), ("mle", None), ("map", Prior.gaussian(0.7, 0.1))]
)
def test_a_saved_calibration_gives_identical_estimates(data, counts, method, prior, tmp_path):
    calibration = calibrate(data, method, prior=prior)
    calibration.save(tmp_path)
    loaded = Calibration.load(tmp_path / "calibration.json")
    before, after = calibration.estimate(counts), loaded.estimate(counts)
    for name in ("theta", "stderr", "low", "high", "p_value"):
        assert getattr(after, name).tolist() == getattr(before, name).tolist()
    assert (repr(loaded), loaded.sweep, loaded.response.average) == (
        repr(calibration),
        data.sweep,
        calibration.response.average,
    )
    assert ((before.low <= before.theta) & (before.theta <= before.high)).all()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:500], "is damaged"),
        (lambda text: "[]", "is damaged"),
        (lambda text: text.replace('"floor": [', '"floor": [1, '), "is damaged"),
        (lambda text: text.replace('"variances": [', '"variances": [1, '), "is damaged"),
        (lambda text: json.dumps(json.loads(text) | {"format": 99}), "has format 99"),
    ],
)
def test_a_damaged_file_is_refused(data, damage, message, tmp_path):
    calibrate(data, "mle").save(file := tmp_path / "saved.json")
    file.write_text(damage(file.read_text()))
    with pytest.raises(InputError, match=message):
        Calibration.load(file)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"calibration\.json cannot be read"):
        Calibration.load(tmp_path)


def test_bitstrings_are_merged_by_the_readout(data):
    calibration = calibrate(data, "mle")
    merged = calibration.estimate([[0, 30, 150, 0, 0]]).theta
    assert calibration.estimate({"0011": 100, "0101": 50, "0100": 30}).theta == merged


def test_a_calibration_shows_its_verdict(data):
    assert repr(calibrate(data, "mle", (0, "pi/4"))).startswith(
        "Calibration (mle, from simulated counts) of theta from 0 to 0.7854 rad."
    )


@pytest.mark.parametrize("probabilities", [[0.5, 0.5], [1, 0], [0.2] * 5])
def test_a_flat_response_is_refused(probabilities):
    counts = np.random.default_rng(0).multinomial(10_000, probabilities, size=30)
    with pytest.raises(InputError, match="flat"):
        calibrate(Dataset.from_counts(np.linspace(0, 3, 30), counts))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mlee"}, "no method 'mlee'; did you mean 'mle'"),
        ({"epochs": 3}, "'epochs' is an option of the method 'direct'"),
        ({"prior": Prior.step(0, 1)}, "takes no prior"),
        ({"method": "map", "prior": Prior.step(2, 3)}, "prior is zero from 0 to 1.571"),
        ({"theta_range": (1, 0)}, "lower end first"),
        ({"theta_range": (0, 90)}, "reaches well past the sweep"),
        ({"theta_range": 1.5}, "is not a range"),
        ({"theta_range": (0, None)}, "None is not an angle"),
    ],
)
def test_bad_options_are_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        calibrate(data, **{"method": "mle"} | options)


def test_the_estimator_follows_scikit_learn(data, counts):
    estimator = MaximumLikelihood(theta_range=(0, np.pi / 2))
    assert estimator.fit(data.counts, data.theta) is estimator
    assert estimator.predict(counts) == pytest.approx(calibrate(data, "mle").estimate(counts).theta, abs=0.01)
    with pytest.raises(NotFittedError):
        clone(estimator).predict(counts)
    folds = KFold(3, shuffle=True, random_state=0)
    assert cross_val_score(estimator, data.counts, data.theta, cv=folds).min() > 0.99
