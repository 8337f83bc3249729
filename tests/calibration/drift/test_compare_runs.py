from dataclasses import replace

import numpy as np
import pytest

from calib_hw import InputError
from calib_hw.calibration import compare_runs
from scripts.validation.checks import Noise
from tests.stand_in.known_sensors import simulated, yardstick


def against(later, sensor=None, points=50):
    return compare_runs(
        (sensor or yardstick()).sweep_counts(seed=0), later.sweep_counts(points=points, seed=1)
    )


def test_an_unchanged_sensor_shows_no_change():
    runs = [yardstick().sweep_counts(seed=seed) for seed in range(12)]
    assert not any(compare_runs(*runs[first : first + 2]).changed for first in range(0, 12, 2))


def test_an_offset_is_measured_across_grids_with_the_bias_that_it_causes():
    found = against(yardstick().miscalibrated(offset=0.05), points=23)
    assert (found.changed, found.shifts[0].significant, found.contrast.significant) == (True, True, False)
    assert found.shifts[0].value == pytest.approx(0.05, abs=3 * found.shifts[0].stderr)
    assert found.bias[found.theta < 1.3] == pytest.approx(0.05, abs=0.01)
    assert "would now be off" in " ".join(found.verdict)


def test_a_loss_of_contrast_is_told_from_an_offset():
    ghz = simulated("ghz", 4, "fake_torino")
    found = against(replace(ghz, curve=lambda theta: 0.95 * ghz.curve(theta) + 0.025), ghz)
    assert found.contrast.value == pytest.approx(-0.05, abs=3 * found.contrast.stderr)
    assert (found.shifts[0].significant, found.fisher.significant) == (False, True)
    assert found.fisher.value < 0


def test_steady_phase_noise_is_no_change_and_sets_the_error_of_the_offset():
    sensor, noise, rng = simulated("qubit", 1, "fake_torino"), Noise(phase=0.02), np.random.default_rng(3)
    found = [compare_runs(noise.run(sensor, rng), noise.run(sensor, rng)) for _ in range(12)]
    assert not any(each.changed for each in found)
    assert np.mean([each.shifts[0].stderr for each in found]) == pytest.approx(
        0.02 * np.sqrt(2 / 10), rel=0.15
    )
    assert compare_runs(noise.run(sensor, rng), noise.run(sensor.miscalibrated(offset=0.07), rng)).changed


@pytest.mark.parametrize(("shards", "words"), [(1, "Neither run has shards"), (2, "too few shards")])
def test_the_verdict_says_when_the_shards_cannot_show_the_noise(shards, words):
    runs = (Noise(shards).run(yardstick(), np.random.default_rng(seed)) for seed in (0, 1))
    assert words in compare_runs(*runs).verdict[-1]


def test_a_plain_difference_between_runs_of_two_shards_is_not_called_no_change():
    rng, offset = np.random.default_rng(0), yardstick().miscalibrated(offset=0.008)
    found = compare_runs(Noise(2).run(yardstick(), rng), Noise(2).run(offset, rng))
    assert not found.changed
    assert found.verdict[0].startswith("Inconclusive")


def test_outcomes_are_matched_by_name():
    sensor = simulated("qubit", 1, "fake_torino")
    later = sensor.sweep_counts(seed=1)
    swapped = replace(later, outcomes=later.outcomes[::-1], shard_counts=later.shard_counts[..., ::-1])
    assert not compare_runs(sensor.sweep_counts(seed=0), swapped).changed


def test_runs_of_different_sensors_or_ranges_are_refused():
    with pytest.raises(InputError, match="different outcomes"):
        against(simulated("ghz", 4))
    data = yardstick().sweep_counts(seed=0)
    with pytest.raises(InputError, match="does not reach"):
        compare_runs(data, replace(data, theta=data.theta + 2))
