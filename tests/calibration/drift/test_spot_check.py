import numpy as np
import pytest

from calib_hw import InputError, calibrate
from calib_hw.calibration import blind_spots, check_calibration, deciding_angles
from scripts.validation.checks import Noise, with_contrast
from scripts.validation.flags import with_readout_drift
from tests.stand_in.known_sensors import simulated, yardstick


def calibrated(sensor, theta_range=None):
    return calibrate(sensor.sweep_counts(seed=0), "mle", theta_range)


def test_a_known_angle_catches_the_drift_that_a_qubit_cannot_flag():
    qubit = simulated("qubit", 1, "fake_torino")
    calibration = calibrated(qubit)
    check = check_calibration(calibration, [2.4], with_readout_drift(qubit).draw([2.4], shots=10_000, seed=1))
    assert check.holds is False
    assert not check.estimate.flagged.any()
    assert check.errors == pytest.approx((check.estimate.theta - 2.4) / check.estimate.stderr, rel=0.1)


def test_a_sound_calibration_does_not_fail_at_the_ends_and_outside_its_range():
    calibration, theta = calibrated(yardstick(), (0, 1)), [0, 0.5, 1, 1.3, 0.5 + 2 * np.pi]
    checks = [
        check_calibration(calibration, theta, yardstick().draw(theta, shots=4000, seed=seed))
        for seed in range(60)
    ]
    assert sum(check.holds is False for check in checks) <= 2
    assert np.std([check.errors[[1, 3, 4]] for check in checks]) == pytest.approx(1, abs=0.15)


def test_an_offset_fails_the_check_though_no_estimate_is_flagged():
    counts = yardstick().miscalibrated(offset=0.02).draw([0.4, 0.7], shots=10_000, seed=1)
    check = check_calibration(calibrated(yardstick()), [0.4, 0.7], counts)
    assert "no longer holds" in check.statement
    assert not check.estimate.flagged.any()


def checked(calibration, sensor, theta, *, shots=10_000, seed=0, **options):
    return check_calibration(calibration, theta, sensor.draw(theta, shots=shots, seed=seed), **options)


@pytest.mark.parametrize("probe", [("qubit", 1, "fake_torino"), ("twin_fock", 6)])
def test_the_default_angles_pass_a_sound_sensor_and_fail_a_dead_or_faded_one(probe):
    sensor = simulated(*probe)
    calibration = calibrated(sensor)
    theta = deciding_angles(calibration)
    assert sum(checked(calibration, sensor, theta, seed=seed).holds is True for seed in range(40)) >= 38
    for contrast in (0, 0.5):
        assert checked(calibration, with_contrast(sensor, contrast), theta).outcome == "fails"


@pytest.mark.parametrize("theta", [[1.57], [1.56, 1.57, 1.58]])
def test_angles_at_which_a_dead_sensor_looks_sound_are_inconclusive_and_the_remedy_decides(theta):
    qubit = simulated("qubit", 1)
    calibration, dead = calibrated(qubit), with_contrast(qubit, 0)
    check = checked(calibration, dead, theta, shots=3000)
    assert (check.outcome, check.holds, len(check.angles_to_add)) == ("inconclusive", None, 4)
    assert f"Add the values {check.angles_to_add[0]}, " in check.statement
    assert checked(calibration, qubit, [*theta, *check.angles_to_add]).holds
    assert checked(calibration, dead, [*theta, *check.angles_to_add]).holds is False


def test_a_few_shots_at_the_right_angles_are_inconclusive():
    calibration = calibrated(yardstick())
    check = checked(calibration, yardstick(), deciding_angles(calibration), shots=100)
    assert (check.outcome, check.angles_to_add) == ("inconclusive", ())
    assert "Take more shots" in check.statement


@pytest.mark.parametrize(("tolerance", "outcome"), [(None, "fails"), (0.03, "fails"), (0.1, "holds")])
def test_the_tolerance_says_which_bias_matters(tolerance, outcome):
    calibration = calibrated(yardstick())
    offset = yardstick().miscalibrated(offset=0.05)
    check = checked(calibration, offset, deciding_angles(calibration), tolerance=tolerance)
    assert check.outcome == outcome
    assert 0.05 < check.bias_limit < 0.065


@pytest.mark.parametrize("tolerance", [0, -1, np.nan, np.inf])
def test_a_tolerance_that_is_no_size_is_refused(tolerance):
    with pytest.raises(InputError, match="tolerance cannot be"):
        checked(calibrated(yardstick()), yardstick(), [0.5], tolerance=tolerance)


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


def test_a_phase_within_the_calibrations_own_wander_does_not_fail_two_outcomes():
    sensor, rng = simulated("qubit", 1, "fake_torino"), np.random.default_rng(0)
    calibration = calibrate(Noise(phase=0.02).run(sensor, rng), "mle")
    theta = deciding_angles(calibration)
    wander = np.sqrt(calibration.response.excess_variance(theta) / calibration.fisher(theta)).min()
    counts = [np.rint(10_000 * sensor.probabilities(theta + size * wander)).astype(int) for size in (3, 4.5)]
    assert [check_calibration(calibration, theta, each).outcome == "fails" for each in counts] == [
        False,
        True,
    ]
