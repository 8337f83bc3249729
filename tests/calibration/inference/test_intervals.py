import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from calib_hw import Dataset, calibrate
from scripts.validation.coverage import NEAR_ENDS, coverage
from scripts.validation.flags import flag_rates
from scripts.validation.hard_sweeps import fringe
from tests.stand_in.known_sensors import simulated, yardstick


@pytest.fixture(scope="module")
def calibration():
    return calibrate(yardstick().sweep_counts(seed=0), "mle")


@pytest.mark.parametrize("sensor", [("twin_fock", 4), ("twin_fock", 4, "fake_torino")])
def test_intervals_cover_from_a_hundred_shots_to_a_million(sensor):
    covered, flagged = coverage(simulated(*sensor), calibrations=25).mean(axis=1)
    assert covered[:3].mean(axis=1) == pytest.approx(0.955, abs=0.025)
    # Longer estimates are wider for the overdispersion that the counts cannot rule out.
    assert covered[3:].mean(axis=1).min() > 0.93
    assert covered[:, : len(NEAR_ENDS)].mean() > 0.93
    assert flagged.mean() < 0.01


def test_the_standard_error_is_the_bound_and_then_the_calibrations_own_error(calibration):
    sensor, theta = yardstick(), np.array([0.6])
    few, many = (
        calibration.estimate(sensor.draw(theta, shots=shots, seed=0)).stderr for shots in (1000, 10**9)
    )
    assert few == pytest.approx((1000 * sensor.fisher(theta)) ** -0.5, rel=0.04)
    assert many**2 * sensor.fisher(theta) == pytest.approx(
        calibration.response.excess_variance(theta), rel=0.1
    )
    assert 1 < calibration.response.calibration_variance(theta) * 500_000 < 8


def test_a_phase_that_wanders_between_shards_widens_the_intervals():
    rng, theta = np.random.default_rng(0), np.linspace(0, np.pi, 20)
    offsets = np.repeat(rng.normal(0, 0.02, 30), 20)
    counts = rng.multinomial(500, fringe(np.tile(theta, 30) + offsets))
    data = Dataset.from_counts(np.tile(theta, 30), counts, repeat=offsets)
    calibration = calibrate(data, "mle", wander=False)
    assert calibration.estimate([[10**6, 10**6]]).stderr == pytest.approx(offsets.std(), rel=0.3)
    assert "more than shot noise" in calibration.notes[-1]


@pytest.mark.parametrize("qubits", [4, 6])
def test_readout_drift_is_flagged_and_sound_counts_are_not(qubits):
    sound, drifted = flag_rates(simulated("twin_fock", qubits, "fake_torino"), calibrations=3).mean(axis=1)
    assert sound <= 0.02
    assert drifted >= 0.95


def test_two_outcomes_are_flagged_only_beyond_the_fringe():
    theta = np.linspace(0, np.pi, 20)
    data = Dataset.from_counts(theta, np.random.default_rng(0).multinomial(10**4, fringe(theta)))
    assert calibrate(data, "mle").estimate([[500, 500], [970, 30], [1000, 0]]).flagged.tolist() == [
        False,
        False,
        True,
    ]


def test_an_unseen_outcome_breaks_nothing_and_is_flagged_when_common():
    labels = ("000", "001", "010", "011", "100")
    data = yardstick().sweep_counts(seed=0)
    calibration = calibrate(
        replace(data, outcomes=labels, sweep=replace(data.sweep, readout="bitstring")), "mle"
    )
    counts = dict(zip(labels, yardstick().draw([0.6], shots=10_000, seed=1)[0].tolist(), strict=True))
    estimate = calibration.estimate([counts, counts | {"111": 1}, counts | {"111": 200}])
    assert np.ptp(estimate.theta) < 1e-9
    assert estimate.flagged.tolist() == [False, False, True]


def test_a_vector_without_shots_is_flagged_and_spans_the_range(calibration):
    estimate = calibration.estimate(np.zeros((1, 5), dtype=int))
    assert (*estimate.low, *estimate.high, *estimate.flagged) == (*calibration.theta_range, True)


def test_many_vectors_take_bounded_memory_and_match_a_few(calibration):
    few = yardstick().draw(np.linspace(0, 1.5, 100), shots=1000, seed=0)
    many = np.tile(few, (3000, 1))
    tracemalloc.start()
    estimate = calibration.estimate(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert estimate.high[-100:] == pytest.approx(calibration.estimate(few).high)
