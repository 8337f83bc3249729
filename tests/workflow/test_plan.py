"""What a job would cost on a device, asked of its snapshot."""

import json

import pytest

import calib_hw
from calib_hw.cli import main
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.ibm.budget import fixed_shot_seconds
from tests.stand_in.fixtures import QUICK


def job(name, **backend):
    return {
        "sensor": {"probe": "ghz", "qubits": 2},
        "grid": {"points": 9, "shots": 20_000},
        "backend": {"name": name, "max_qpu_seconds": 200, "limits": QUICK, **backend},
        "estimator": {"method": "mle"},
    }


@pytest.mark.parametrize("options", [{}, {"rep_delay": 4e-4, "pilot": False, "twirling": "measure"}])
def test_a_snapshot_is_priced_as_its_device(stand_in, tmp_path, options):
    rehearsed = calib_hw.plan(job("fake_manila", **options), tmp_path).plan
    real = calib_hw.plan(job("ibm_manila", **options), tmp_path, service=stand_in.service()).plan
    assert [shard.shots for shard in rehearsed.on_device] == [shard.shots for shard in real.shards]
    assert rehearsed.qpu_seconds == pytest.approx(real.qpu_seconds)
    shot = options.get("rep_delay", 250e-6) + 100e-6
    # A job takes 2 s to start, and its bill is rounded up by half a second on average.
    assert real.qpu_seconds == pytest.approx(2.5 * len(real.shards) + shot * 180_000, rel=0.03)


def test_a_rehearsal_warns_of_what_would_stop_the_real_run(tmp_path):
    assert "raise max_qpu_seconds" in str(calib_hw.plan(job("fake_manila", max_qpu_seconds=20), tmp_path))
    refused = str(calib_hw.plan(job("fake_manila", rep_delay=1.0), tmp_path))
    assert "The real device would refuse this job. rep_delay = 1 is out of range" in refused


def test_the_command_gives_the_seconds_for_a_snapshot_alone(tmp_path, capsys):
    for name, priced in (("fake_manila", True), ("aer", False)):
        (path := tmp_path / "job.toml").write_text(f'[sensor]\nprobe = "qubit"\n[backend]\nname = "{name}"')
        assert main(["plan", str(path), "--out", str(tmp_path / name), "--json"]) == 0
        assert (json.loads(capsys.readouterr().out)["qpu_seconds"] > 0) == priced


def test_a_shot_costs_the_delay_that_the_device_reports():
    slow = BackendTable(name="fake_miami")
    assert fixed_shot_seconds(slow, open_backend(slow)) == pytest.approx(4.1e-3)
    assert fixed_shot_seconds(BackendTable(), None) == pytest.approx(350e-6)
