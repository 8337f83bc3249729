"""The ways in which users come to pay twice, through whole verbs and the real client on the stand-in."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tomlkit

import calib_hw
from calib_hw.cli import main
from calib_hw.data.store.store import Store
from calib_hw.jobs.lock import StoppedError, locked
from tests.stand_in.fixtures import QUICK, skip_drawing
from tests.stand_in.server import Fate, snapshot

FOLDER, STORE = Path("runs/j"), Path("runs/j/counts.sqlite")
MEASURE = {"at": [0.5, 1.0], "shots": 200, "max_qpu_seconds": 20}


def job(name="j.toml", *, points=5, shots=400, **backend):
    device = {"name": "ibm_manila", "max_qpu_seconds": 90, "shard_shots": 200, "limits": QUICK}
    tables = {"sensor": {"probe": "qubit"}, "grid": {"points": points, "shots": shots}}
    Path(name).write_text(
        tomlkit.dumps(tables | {"backend": device | backend, "estimator": {"method": "mle", "wander": False}})
    )
    return Path(name).resolve()


@pytest.fixture(autouse=True)
def _lab(stand_in, tmp_path, monkeypatch):
    stand_in.save_account()
    monkeypatch.chdir(tmp_path)
    skip_drawing(monkeypatch)


def go_elsewhere(monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")


def test_another_directory_is_told_of_the_first_though_ibm_lists_nothing_yet(stand_in, tmp_path, monkeypatch):
    stand_in.fates.extend([Fate(unlisted=99)] * 2)
    calib_hw.run(path := job(), wait=False)
    go_elsewhere(monkeypatch)
    with pytest.raises(calib_hw.InputError, match=f"give --out {tmp_path / FOLDER}.*--new or a fresh --out"):
        calib_hw.run(path, wait=False)
    assert len(stand_in.jobs) == 2 and not Path("runs").exists()
    calib_hw.run(path, new=True, wait=False)
    calib_hw.run(path, "fresh", wait=False)
    assert len(stand_in.jobs) == 6


def test_a_renamed_job_is_known_by_its_tags_alone_and_another_grid_is_not_held_up(stand_in):
    calib_hw.run(job(), wait=False)
    shutil.rmtree(Path.home() / ".calib-hw")
    with pytest.raises(calib_hw.InputError, match="bought for a folder named 'j'"):
        calib_hw.run(job("renamed.toml", shots=600))
    assert len(stand_in.jobs) == 2
    tags = stand_in.jobs["job-0"].request["tags"]
    assert len(tags) <= 8 and max(map(len, tags)) <= 86
    calib_hw.run(job("finer.toml", points=6), wait=False)
    assert len(stand_in.jobs) == 4


def flip_an_angle():
    STORE.write_bytes(STORE.read_bytes().replace(b"[0.0]", b"[0.1]"))


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda: STORE.write_bytes(b""), "runs/j has held a run"),
        (flip_an_angle, "is damaged"),
        (lambda: shutil.rmtree("runs"), "IBM holds jobs"),
    ],
)
def test_a_lost_store_is_not_bought_again_but_rebuilt(stand_in, monkeypatch, loss, message):
    monkeypatch.setattr("tests.stand_in.server.PAGE", 2)
    calib_hw.run(job(points=3, shots=200), wait=False)
    # The points that are added come last in the store, and the device's best qubit changes.
    before = calib_hw.run(path := job())
    billed, jobs = calib_hw.status(FOLDER).qpu_seconds, len(stand_in.jobs)
    stand_in.properties["manila"] = properties = snapshot("manila", "props")
    for entry in properties["qubits"][before.provenance.qubits[0]]:
        entry["value"] = 0.4 if entry["name"] == "readout_error" else entry["value"]
    loss()
    with pytest.raises(calib_hw.InputError, match=f"{message}.*--rebuild"):
        calib_hw.run(path)
    assert main(["run", str(path), "--rebuild"]) == 0
    assert np.array_equal(calib_hw.load(FOLDER).shard_counts, before.data.shard_counts)
    assert (calib_hw.status(FOLDER).qpu_seconds, len(stand_in.jobs)) == (billed, jobs)
    assert calib_hw.run(job(shots=600)).provenance.qubits == before.provenance.qubits
    assert len(list(FOLDER.glob("*.damaged-*"))) == (loss is flip_an_angle)


def test_a_named_folder_whose_store_is_gone_is_not_fresh_and_a_rebuild_buys_nothing(stand_in):
    calib_hw.run(path := job(pilot=True), "named", wait=False)
    Path("named/counts.sqlite").unlink()
    with pytest.raises(calib_hw.InputError, match="named has held a run"):
        calib_hw.run(path, "named")
    rebuilt = calib_hw.run(path, "named", rebuild=True)
    assert (rebuilt.collection.delivered, rebuilt.complete, len(stand_in.jobs)) == (1000, False, 1)


def test_a_store_restored_from_an_old_copy_takes_back_its_later_jobs(stand_in):
    calib_hw.run(job(points=3, shots=200), wait=False)
    old = STORE.read_bytes()
    whole, jobs = calib_hw.run(job()), len(stand_in.jobs)
    STORE.write_bytes(old)
    assert np.array_equal(calib_hw.run(job()).data.counts, whole.data.counts)
    assert len(stand_in.jobs) == jobs


def interrupt_once_complete(delivered, wanted):
    if delivered == wanted:
        raise KeyboardInterrupt


def test_new_resumes_a_run_that_was_stopped_before_its_report(stand_in):
    with pytest.raises(StoppedError):
        calib_hw.run(job(), new=True, progress=interrupt_once_complete)
    assert calib_hw.run(job(), new=True).complete and len(stand_in.jobs) == 2
    calib_hw.run(job(), new=True, wait=False)
    assert len(stand_in.jobs) == 4


def test_a_folder_dated_in_the_future_does_not_capture_the_series(stand_in):
    calib_hw.run(job(), new=True).folder.rename("runs/j-2999-01-01T000000Z")
    tonight = [calib_hw.run(job(), new=True, wait=False).folder]
    stand_in.held = True
    tonight += [calib_hw.run(job(), new=new, wait=False).folder for new in (True, False)]
    assert len(set(tonight)) == 1 and "2999" not in tonight[0].name
    assert len(stand_in.jobs) == 4


def test_measure_pays_once_for_each_verdict(stand_in):
    calib_hw.run(job(shots=200))
    with pytest.raises(StoppedError):
        calib_hw.measure(FOLDER, **MEASURE, progress=interrupt_once_complete)
    assert calib_hw.measure(FOLDER, **MEASURE).complete and len(stand_in.jobs) == 2

    assert not calib_hw.measure(FOLDER, **MEASURE, wait=False, new=True).complete
    polls = [calib_hw.measure(FOLDER, **MEASURE, wait=False) for _ in range(3)]
    assert all(poll.complete for poll in polls) and len(stand_in.jobs) == 3

    calib_hw.measure(FOLDER, **MEASURE, wait=False, new=True)
    stand_in.finish(stand_in.jobs["job-3"])
    calib_hw.cancel(FOLDER)
    assert calib_hw.measure(FOLDER, **MEASURE).complete and len(stand_in.jobs) == 4
    assert calib_hw.measure(FOLDER, **MEASURE).complete and len(stand_in.jobs) == 5


def test_a_measure_that_was_killed_as_it_started_blocks_nothing(stand_in):
    calib_hw.run(job(shots=200))
    for name in ("empty", "bare"):
        (FOLDER / "measurements" / name).mkdir(parents=True)
    (FOLDER / "measurements/empty/counts.sqlite").touch()
    with Store(FOLDER / "measurements/bare", create=True):
        pass
    assert calib_hw.status(FOLDER).measurements == calib_hw.cancel(FOLDER).measurements == ()
    assert calib_hw.measure(FOLDER, **MEASURE).complete
    assert calib_hw.run(job(shots=200), new=True).complete


def test_a_later_run_fetches_a_late_bill_and_does_without_it_offline(stand_in):
    stand_in.billing = False
    calib_hw.run(job())
    stand_in.billing = True
    shutil.rmtree(Path.home() / ".qiskit")
    assert calib_hw.run(job()).complete and calib_hw.status(FOLDER).qpu_seconds == 0
    stand_in.save_account()
    calib_hw.run(job())
    status = calib_hw.status(FOLDER)
    assert (status.qpu_seconds, status.reserved_qpu_seconds) == (2 * 3, 0)


def test_a_run_keeps_the_calibration_that_replay_s_options_made(caplog):
    def saved_range(folder=FOLDER):
        return calib_hw.Calibration.load(folder).theta_range

    calib_hw.run(job())
    calib_hw.replay(FOLDER, theta_range=(0.5, 2.5))
    calib_hw.run(job())
    assert saved_range() == (0.5, 2.5) and "are left as they are" in caplog.text
    calib_hw.run(job(shots=600))
    [kept] = FOLDER.glob("replayed/*")
    assert saved_range() != saved_range(kept) == (0.5, 2.5) and f"kept in {kept}" in caplog.text


def test_every_writer_keeps_out_of_a_folder_that_is_held(stand_in):
    calib_hw.run(job(), wait=False)
    with locked(FOLDER):
        for command in (["run", "j.toml"], ["replay", "runs/j"], ["cancel", "runs/j"]):
            assert main(command) == 1
        assert calib_hw.replay(FOLDER, out="aside").folder == Path("aside")
    assert all(job.open for job in stand_in.jobs.values())


def test_a_twirled_fisher_job_on_several_copies_is_rebuilt_too(stand_in):
    backend = {"name": "ibm_manila", "max_qpu_seconds": 90, "twirling": "measure", "limits": QUICK}
    fisher = {"methods": ["sweep"], "shots": 64}
    tables = {"sensor": {"probe": "qubit", "copies": 2}, "fisher": fisher, "backend": backend}
    before = calib_hw.run(tables)
    shutil.rmtree("runs")
    after = calib_hw.run(tables, rebuild=True)
    assert (after.verdict, after.run.chip, len(stand_in.jobs)) == (before.verdict, before.run.chip, 1)
