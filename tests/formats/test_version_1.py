"""Files of format version 1, made by the product. Every release must open them, so never make them again.

All their counts are simulated: those of ``stand_in`` came from the loopback stand-in for IBM's service.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import calib_hw
from tests.stand_in.fixtures import skip_drawing


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "v1", tmp_path / "v1")


@pytest.mark.parametrize(
    ("name", "theta"), [("simulated", 0.78847165), ("map.json", 0.78858295), ("direct.json", 1.17623357)]
)
def test_a_saved_calibration_gives_the_estimate_that_it_gave_when_saved(stored, name, theta):
    found = calib_hw.Calibration.load(stored / name).estimate([[25, 50, 25]])
    assert (found.theta[0], found.low[0]) == pytest.approx((theta, 0.67748108), abs=1e-6)


@pytest.mark.usefixtures("qpy_18")
@pytest.mark.usefixtures("older_noise_allowed")
def test_a_run_folder_replays_measures_and_takes_more_shots(stored):
    folder, job = stored / "simulated", stored / "job.toml"
    before = calib_hw.replay(folder, method="mle")
    assert before.data.counts.sum(axis=0).tolist() == [889, 1798, 913]
    assert before.fisher.certificate.beats_sql
    assert calib_hw.measure(folder, [0.5], 200).outcome == "inconclusive"

    job.write_text(job.read_text().replace("shots = 400", "shots = 600", 1))
    after = calib_hw.run(job, folder)
    assert (after.data.shots == 600).all()
    assert np.array_equal(after.data.shard_counts[:2], before.data.shard_counts)


@pytest.mark.usefixtures("qpy_18")
def test_a_simulation_without_idle_decay_replays_but_takes_no_more_shots(stored, monkeypatch):
    skip_drawing(monkeypatch)
    folder, job = stored / "idle", stored / "idle.toml"
    [released] = calib_hw.run(job, folder).data.shard_counts[:, 0, 2]
    with pytest.raises(calib_hw.InputError, match="no decay of idle qubits"):
        calib_hw.measure(folder)
    job.write_text(job.read_text().replace("shots = 1_000_000", "shots = 2_000_000", 1))
    with pytest.raises(calib_hw.InputError, match="--new"):
        calib_hw.run(job, folder)
    assert calib_hw.replay(folder).complete
    # The decay of idle qubits lowers this count by 9,500, and shot noise moves it by 400.
    assert calib_hw.run(job, folder, new=True).data.shard_counts[0, 0, 2] < released - 7000


def test_a_device_store_keeps_its_counts_and_its_jobs(stored):
    assert calib_hw.load(stored / "stand_in").counts.tolist() == [
        [40, 0],
        [33, 7],
        [14, 26],
        [7, 33],
        [0, 40],
    ]
    [job] = calib_hw.status(stored / "stand_in").jobs
    assert (job.job_id, job.state, job.shots) == ("job-0", "stored", 200)
