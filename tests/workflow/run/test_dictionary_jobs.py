import shutil
import tomllib
from pathlib import Path

import pytest

import calib_hw
from calib_hw.data.store.store import Store

pytestmark = pytest.mark.usefixtures("undrawn_reports")

V1 = Path(__file__).parents[2] / "formats/v1"
OTHER = {
    "sensor": {"probe": "ghz", "qubits": 2},
    "grid": {"points": 7, "shots": 300},
    "estimator": {"method": "mle"},
}


def test_each_experiment_has_its_folder_and_the_first_release_keeps_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old_job, old = (
        tomllib.loads((V1 / "job.toml").read_text()),
        shutil.copytree(V1 / "simulated", Path("runs/job")),
    )
    with Store(old) as store:
        shards = store.shards()
    other = calib_hw.run(OTHER).folder
    assert (other.parent, other.name[:4], len(other.name)) == (Path("runs"), "job-", 12)
    assert calib_hw.plan(OTHER).folder == other
    assert calib_hw.run(old_job | {"estimator": {"method": "mle"}}).folder == old
    with Store(old) as store:
        assert store.shards() == shards

    (old / "counts.sqlite").write_bytes(b"no database" * 99)
    with pytest.raises(calib_hw.InputError, match="damaged"):
        calib_hw.run(old_job)
    shutil.rmtree(old)
    assert calib_hw.run(OTHER).folder == other
    assert [folder.name for folder in Path("runs").iterdir()] == [other.name]
