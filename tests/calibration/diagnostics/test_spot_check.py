import numpy as np
import pytest

from calib_hw import InputError, calibrate
from calib_hw.calibration import blind_spots, check_calibration
from scripts.validation.flags import with_readout_drift
from scripts.validation.sensors import simulated, yardstick


def calibrated(sensor, theta_range=None):
    return calibrate(sensor.sweep_counts(seed=0), "mle", theta_range)


def test_a_known_angle_catches_the_drift_that_a_qubit_cannot_flag():
    qubit = simulated("qubit", 1, "fake_torino")
    calibration = calibrated(qubit)
    check = check_calibration(calibration, [2.4], with_readout_drift(qubit).draw([2.4], shots=10_000, seed=1))
    assert not check.holds
    assert not check.estimate.flagged.any()
    assert check.errors == pytest.approx((check.estimate.theta - 2.4) / check.estimate.stderr, rel=0.1)


def test_a_sound_calibration_holds_at_the_ends_and_outside_its_range():
    calibration, theta = calibrated(yardstick(), (0, 1)), [0, 0.5, 1, 1.3, 0.5 + 2 * np.pi]
    checks = [
        check_calibration(calibration, theta, yardstick().draw(theta, shots=4000, seed=seed))
        for seed in range(60)
    ]
    assert sum(not check.holds for check in checks) <= 2
    assert np.std([check.errors[[1, 3, 4]] for check in checks]) == pytest.approx(1, abs=0.15)


def test_an_offset_fails_the_check_though_no_estimate_is_flagged():
    counts = yardstick().miscalibrated(offset=0.02).draw([0.4, 0.7], shots=10_000, seed=1)
    check = check_calibration(calibrated(yardstick()), [0.4, 0.7], counts)
    assert "no longer holds" in check.statement
    assert not check.estimate.flagged.any()


@pytest.mark.parametrize(
    ("theta", "message"), [([3.0], "says nothing about theta = 3"), ([0.1, 0.2], "2 angles for 1")]
)
def test_a_check_that_can_say_nothing_is_refused(theta, message):
    with pytest.raises(InputError, match=message):
        check_calibration(calibrated(yardstick()), theta, [[1, 2, 3, 2, 1]])


@pytest.mark.parametrize(
    ("probe", "words"),
    [
        (("ghz", 4), "any drift"),
        (("twin_fock", 2), "equal both ways"),
        (("twin_fock", 6), "tell an offset of theta from"),
    ],
)
def test_blind_spots_name_the_drifts_that_pass_for_an_angle(probe, words):
    (sentence,) = blind_spots(calibrated(simulated(*probe, "fake_torino")))
    assert words in sentence
    assert "'measure'" in sentence
