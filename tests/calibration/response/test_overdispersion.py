from pathlib import Path

import numpy as np
import pytest

from calib_hw import Calibration, Dataset, calibrate
from calib_hw.calibration import fit_response
from scripts.validation.hard_sweeps import fringe
from scripts.validation.overdispersion import SENSORS, Device, fisher, ramsey

GRID, MIDDLE = np.linspace(0, np.pi, 50), np.array([1.2, 1.9])


def sharded(curves, shots, seed=0):
    """A dataset with one shard for each table of probabilities on `GRID`."""
    counts = np.random.default_rng(seed).multinomial(shots, np.vstack(curves))
    repeat = np.repeat(range(len(curves)), len(GRID))
    return Dataset.from_counts(np.tile(GRID, len(curves)), counts, repeat=repeat, period=2 * np.pi)


def overdispersion(data, theta=MIDDLE):
    response = fit_response(data)
    return response.excess_variance(theta) - response.calibration_variance(theta)


def test_jitter_adds_its_variance_times_the_fisher_information():
    jitter = np.random.default_rng(1).normal(0, 0.03, (20, 50))
    theta = np.array([0.3, 1.5])
    found = overdispersion(sharded([fringe(GRID + row) for row in jitter], 20_000), theta)
    assert found == pytest.approx(0.03**2 * fisher(fringe, theta), rel=0.2)


def test_a_drift_adds_the_square_of_its_distance_from_the_mean_at_the_end():
    data = sharded([fringe(GRID + 0.1 * time) for time in (np.arange(10) + 0.5) / 10], 10_000)
    assert overdispersion(data) == pytest.approx(0.05**2 * fisher(fringe, MIDDLE), rel=0.15)


@pytest.mark.parametrize("device", [Device(jitter=0.008), Device(10, drift=0.02)])
def test_faults_too_small_to_be_sure_of_are_covered_at_100_000_shots(device):
    assert device.assess(*SENSORS["GHZ 3"], calibrations=12)[:, 2].mean() > 0.88


def test_a_steady_sensor_pays_little_and_gets_no_note():
    calibrations = [calibrate(sharded([fringe(GRID)] * 10, 1000, seed), "mle") for seed in range(10)]
    added = [
        c.response.excess_variance(MIDDLE) - c.response.calibration_variance(MIDDLE) for c in calibrations
    ]
    assert 1 < np.median(np.sqrt(1 + 10_000 * np.array(added))) < 1.1
    assert not any("shot noise" in note for c in calibrations for note in c.notes)


def test_overdispersion_grows_along_a_ramsey_sweep():
    (early, early_ratio), (late, late_ratio) = ramsey(12, calibrations=3)
    assert min(early, late) > 0.88
    assert max(early_ratio, late_ratio) < 2


def test_shards_on_different_grids_show_no_difference():
    counts = np.random.default_rng(0).multinomial(10_000, fringe(GRID))
    apart, together = (Dataset.from_counts(GRID, counts, repeat=np.arange(50) % n) for n in (5, 1))
    assert (overdispersion(apart) <= overdispersion(together)).all()


def test_overdispersion_survives_saving(tmp_path):
    calibration = calibrate(sharded([fringe(GRID + shift) for shift in (0, 0.03, 0.01)], 5000), "mle")
    calibration.save(tmp_path / "saved.json")
    loaded = Calibration.load(tmp_path / "saved.json").response
    assert loaded.overdispersion == calibration.response.overdispersion
    assert loaded.overdispersion.significant


def test_a_file_of_format_1_keeps_its_widened_intervals():
    calibration = Calibration.load(Path(__file__).parents[2] / "formats/v1/overdispersed.json")
    found = calibration.estimate([[5000, 5000], [9200, 800]])
    assert found.low == pytest.approx([1.4680806081, 0.2492275486], abs=2e-6)
    assert found.high == pytest.approx([1.6475786274, 0.481000762], abs=2e-6)


def test_the_bias_of_many_rare_outcomes_is_not_blamed_on_the_device():
    theta, ones = np.linspace(0, np.pi, 20), np.bitwise_count(np.arange(256)).astype(int)
    bright = np.sin(theta[:, None] / 2) ** 2
    counts = np.random.default_rng(0).multinomial(1000, bright**ones * (1 - bright) ** (8 - ones))
    notes = " ".join(calibrate(Dataset.from_counts(theta, counts, period=2 * np.pi), "mle").notes)
    assert "too few shots each" in notes
    assert "scatter about the response" not in notes
