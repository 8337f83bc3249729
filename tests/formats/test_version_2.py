"""Files of format version 2, made by the product from simulated counts, and the migration of a store to it.

Every release must open the stored files, so never make them again.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import calib_hw
from calib_hw.data.store.store import Store
from tests.stand_in.fixtures import QUICK, skip_drawing

COUNTS = [[40, 0], [33, 7], [14, 26], [7, 33], [0, 40]]


def copy_of(version, tmp_path):
    return shutil.copytree(Path(__file__).parent / f"v{version}" / "stand_in", tmp_path / f"v{version}")


def ask(folder, sql):
    with closing(sqlite3.connect(folder / "counts.sqlite", isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.usefixtures("qpy_18")
def test_a_device_store_is_read_unchanged_and_resumes_with_checksums(
    stand_in, tmp_path, monkeypatch, version
):
    skip_drawing(monkeypatch)
    folder = copy_of(version, tmp_path)
    before = (folder / "counts.sqlite").read_bytes()
    assert calib_hw.load(folder).counts.tolist() == COUNTS
    assert calib_hw.status(folder).qpu_seconds == pytest.approx(2.07)
    assert (folder / "counts.sqlite").read_bytes() == before

    stand_in.first_number = 1
    backend = {"name": "ibm_manila", "max_qpu_seconds": 30, "limits": QUICK}
    job = {"sensor": {"probe": "qubit"}, "grid": {"points": 5, "shots": 100}, "estimator": {"method": "mle"}}
    data = calib_hw.run(job | {"backend": backend}, folder, service=stand_in.service()).data
    assert data.shard_counts[0].tolist() == COUNTS
    assert [job.executions for job in stand_in.jobs.values()] == [300]

    assert ask(folder, "PRAGMA user_version") == [(3,)]
    columns = "SELECT m.name, c.* FROM sqlite_master m, pragma_table_info(m.name) c ORDER BY 1, 2"
    with Store(tmp_path / "fresh", create=True):
        assert ask(folder, columns) == ask(tmp_path / "fresh", columns)
    ask(folder, "UPDATE jobs SET seconds = 0 WHERE position = 0")
    with pytest.raises(calib_hw.InputError, match="its jobs do not match their checksum"):
        calib_hw.status(folder)


@pytest.mark.parametrize(
    ("name", "counts", "theta", "low"),
    [
        ("circle", [400, 100, 100, 400], 0.79111525, 0.71191881),
        ("circuits", [400, 100, 100, 400], 5.49549617, 5.41956414),
        ("unknowns", [630, 170, 180, 20], 0.87245792, 0.80242412),
    ],
)
def test_a_saved_calibration_gives_the_estimate_that_it_gave_when_saved(name, counts, theta, low):
    found = calib_hw.Calibration.load(Path(__file__).parent / "v2" / f"{name}.json").estimate(
        np.array([counts])
    )
    assert (found.theta.flat[0], found.low.flat[0]) == pytest.approx((theta, low), abs=1e-6)


def test_a_signal_keeps_its_rounds_and_takes_another_reading(tmp_path, monkeypatch):
    skip_drawing(monkeypatch)
    stored = shutil.copytree(Path(__file__).parent / "v2", tmp_path / "v2")
    job, before = stored / "signal.toml", calib_hw.replay(stored / "signal").signal
    assert before.table.value.tolist() == pytest.approx([6e4, -8e3], abs=2000) and len(before.rounds) == 4
    job.write_text(job.read_text().replace("readings = 1", "readings = 2"))
    after = calib_hw.run(job, stored / "signal").signal
    assert after.table.equals(before.table) and after.series.reading.tolist() == [1, 2, 1, 2]
