from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from calib_hw import calibrate
from calib_hw.calibration import Prior, fit_response
from calib_hw.calibration.accuracy.assessment import assess
from calib_hw.calibration.accuracy.information_and_gain import Sensitivity
from calib_hw.data.domain import Sweep
from scripts.validation.verdicts import CASES, PRODUCTS, product, twin_fock
from tests.stand_in.known_sensors import KnownSensor


def test_the_gain_is_the_one_that_estimates_achieve_and_not_that_of_the_mean_information():
    case, rng = replace(CASES["Twin-Fock 8, 3% misread"], shots=100_000), np.random.default_rng(0)
    found = case.assessed(rng)
    theta = np.linspace(0.1 * np.pi, 0.4 * np.pi, 8000)
    errors = found.calibration.estimator.predict(case.draw(theta, found.gain.shots, rng)) - theta
    achieved = 1 / (found.gain.shots * np.mean(errors**2) * 8)
    assert found.gain.value == pytest.approx(achieved, abs=2 * found.gain.stderr)
    assert found.gain.value + 2 * found.gain.stderr < found.sensitivity.mean / 8

    fisher = case.sensor.fisher(theta)
    claimed = np.any([(low <= theta) & (theta <= high) for low, high in found.gain.ranges], axis=0)
    assert (fisher[claimed] > 8).all()
    assert claimed[fisher > 9.5].all()


@pytest.mark.parametrize("name", list(PRODUCTS))
def test_unentangled_qubits_show_no_gain(name):
    gain = PRODUCTS[name].assessed(np.random.default_rng(1)).gain
    assert not gain.significant
    assert gain.ranges == ()
    assert gain.value == pytest.approx(1, abs=0.3)


def test_the_gain_is_withheld_where_the_angle_may_be_anything():
    case = replace(PRODUCTS["1 qubit"], curve=product(1, rate=1.1), tolerance=None)
    found = case.assessed(np.random.default_rng(0))
    assert found.sensitivity.mean > 1.15
    assert found.gain is found.summary()["gain_over_sql"] is None


def test_what_a_prior_adds_is_no_gain():
    data = PRODUCTS["1 qubit"].counts(np.random.default_rng(0))
    found = assess(data, calibrate(data, "map", prior=Prior.gaussian(1.5, 0.12)))
    assert found.gain.value <= found.sensitivity.mean


def test_the_peak_is_the_true_one_where_it_is_narrow():
    case = CASES["Twin-Fock 12, 1% misread"]
    true = case.sensor.fisher(np.linspace(0.01, 1.56, 2000)).max()
    for seed in range(3):
        found = Sensitivity.of(calibrate(case.counts(np.random.default_rng(seed)), "mle"))
        assert found.peak == pytest.approx(true, abs=2 * found.peak_stderr)
        assert found.peak_stderr < 0.03 * true


def rotated(curve, qubits, source="simulated"):
    sweep = Sweep(period=2 * np.pi, theta_range=(0, np.pi / 2), sql=qubits, collective=True, source=source)
    return KnownSensor("", tuple(map(str, range(qubits + 1))), curve, sweep)


def test_the_error_of_the_mean_information_is_its_scatter_between_calibrations():
    sensor = rotated(twin_fock(4, 0.02), 4)
    sweeps = (sensor.sweep_counts(points=25, shots=4000, seed=seed) for seed in range(20))
    means = [Sensitivity.of(calibrate(data, "mle", (0, np.pi / 2))) for data in sweeps]
    scatter = np.std([information.mean for information in means], ddof=1)
    # The scatter of 20 is itself uncertain by 16%.
    assert 0.7 < np.mean([information.stderr for information in means]) / scatter < 1.6


def test_a_noiseless_sensor_is_allowed_the_dips_that_its_fit_has_and_it_has_not():
    data = rotated(twin_fock(4, 0), 4).sweep_counts(seed=0)
    information = Sensitivity.of(calibrate(data, "mle", (0, np.pi / 2)))
    assert information.mean == pytest.approx(12, abs=1.96 * information.stderr)
    assert information.stderr < 0.4


def test_the_period_of_a_circuit_that_we_ran_is_not_fitted():
    def description(source):
        fast = rotated(lambda theta: binom.pmf([0, 1], 1, np.sin(4.3 * theta[:, None] / 2) ** 2), 1, source)
        return fit_response(fast.sweep_counts(seed=0)).description

    assert "fitted period 1.46" in description("imported")
    assert "fitted period" not in description("measured")
