"""What a night on a device costs, and what it survives."""

import json
import subprocess
import sys

import pytest

import calib_hw
from calib_hw.data.store.records import QUBITS
from calib_hw.data.store.store import Store
from calib_hw.job_file.job import read_job
from calib_hw.jobs.backends import open_backend
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment
from tests.stand_in.fixtures import QUICK, skip_drawing, skip_long_sleeps
from tests.stand_in.server import Fate


@pytest.fixture(autouse=True)
def pass_time(stand_in, monkeypatch):
    stand_in.save_account()
    stand_in.planted = {"detuning": {0: -3e4, 1: 2e4, 2: 5e4}}
    skip_drawing(monkeypatch)
    return skip_long_sleeps(monkeypatch)


def job(device="ibm_manila", mode="job", **keys):
    signal = {"quantity": "detuning", "qubits": [1], "shots": 2000, "rounds": 1} | keys
    if "readings" in keys:
        signal.setdefault("every", "10 min")
    return {
        "signal": signal,
        "backend": {"name": device, "max_qpu_seconds": 200, "mode": mode, "limits": QUICK},
    }


def detunings(table):
    return table.query("quantity == 'detuning'")


def test_a_reading_that_is_cancelled_at_ibm_is_a_gap(stand_in, tmp_path):
    stand_in.fates.extend([Fate(), Fate(), Fate(end="Cancelled")])
    result = calib_hw.run(job(readings=3), tmp_path)
    assert result.complete and len(stand_in.jobs) == 4
    assert detunings(result.signal.series).query("ok").reading.tolist() == [1, 3]
    assert "job-2 was cancelled at IBM" in str(result)


@pytest.mark.parametrize("bad", [1, 2], ids=["alone in its group", "beside another"])
def test_a_qubit_that_fails_between_rounds_drops_out_and_the_others_go_on(stand_in, tmp_path, bad):
    mapping = job(qubits=[0, 1, 2], rounds=2, readings=1)
    calib_hw.run(mapping, tmp_path, wait=False)
    stand_in.finish(stand_in.jobs["job-0"])
    stand_in.break_qubit("manila", bad, operational=False)
    result = calib_hw.run(mapping, tmp_path)
    reading = detunings(result.signal.series)
    assert result.complete and reading.ok.tolist() == [qubit != bad for qubit in range(3)]
    assert f"faulty qubit {bad} is not operational" in reading.reason.iloc[bad]
    planted = [value for qubit, value in stand_in.planted["detuning"].items() if qubit != bad]
    assert reading.value[reading.ok].tolist() == pytest.approx(planted, abs=1000)


@pytest.mark.parametrize("shards_before", [0, 1])
def test_a_sensors_copy_that_fails_drops_out_and_the_others_are_calibrated(stand_in, tmp_path, shards_before):
    backend = job()["backend"] | {"shard_shots": 200, "pilot": True}
    sensors = {
        "sensor": {"probe": "qubit", "copies": 2},
        "grid": {"points": 7, "shots": 400},
        "estimator": {"method": "mle", "wander": False},
    }
    calib_hw.run(sensors | {"backend": backend | {"max_qpu_seconds": 1 + 3 * shards_before}}, tmp_path)
    with Store(tmp_path) as store:
        [(bad,), _] = store.read(QUBITS)
    stand_in.break_qubit("manila", bad)
    result = calib_hw.run(sensors | {"backend": backend | {"max_qpu_seconds": 60}}, tmp_path)
    assert result.complete and result.copies[1].sensitivity.mean == pytest.approx(1, abs=0.2)
    assert "Copy 0 was left out of some or all shards. IBM reports an error of 1 for sx" in str(result)
    if shards_before:
        assert calib_hw.load(tmp_path).shots.tolist() == [200] * 7
    else:
        assert f"faulty qubit {bad}" in result.copies[0].failure
    assert list(calib_hw.measure(tmp_path, [1.0], 100, max_qpu_seconds=9).checks) == [1]


def test_the_rounds_share_one_batch_from_call_to_call(stand_in, tmp_path):
    while not calib_hw.run(job(mode="batch", rounds=3), tmp_path, wait=False).complete:
        pass
    assert [sent.request["session_id"] for sent in stand_in.jobs.values()] == ["batch-0"] * 3
    assert stand_in.batches == {"batch-0": "closed"}


def test_a_waiting_runner_reports_after_each_reading(stand_in, tmp_path):
    reported = {}

    def look(*_):
        if (summary := tmp_path / "summary.json").exists():
            reported.setdefault(len(stand_in.jobs), json.loads(summary.read_text())["shots"]["delivered"])

    calib_hw.run(job(readings=2), tmp_path, progress=look)
    search, reading, _ = (sent.executions for sent in stand_in.jobs.values())
    assert (reported[2], reported[3]) == (search, search + reading)


def test_a_call_before_a_reading_is_due_asks_nothing_and_chooses_nothing(
    stand_in, tmp_path, monkeypatch, pass_time
):
    for _ in range(2):
        calib_hw.run(job(readings=2), tmp_path, wait=False)
    stand_in.requests.clear()
    drawn = (tmp_path / "report.html").stat().st_mtime_ns
    with monkeypatch.context() as patch:
        patch.delattr("calib_hw.jobs.collect._choose_round")
        assert "next reading is due" in calib_hw.run(job(readings=2), tmp_path, wait=False).collection.reason
    assert not stand_in.requests and (tmp_path / "report.html").stat().st_mtime_ns == drawn
    # A job that is edited is looked at afresh, and a clock that was set back a year stalls nothing.
    assert calib_hw.run(job(), tmp_path, wait=False).complete
    pass_time(-3e7)
    calib_hw.run(job(readings=2), tmp_path, wait=False)
    assert len(stand_in.jobs) == 2


def test_collecting_imports_ibms_client_only_to_use_it():
    code = "import sys, calib_hw.workflow.run_folder.one_run; print('qiskit_ibm_runtime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_a_device_refuses_readings_that_come_faster_than_its_jobs(stand_in, tmp_path):
    with pytest.raises(calib_hw.InputError, match=r"2 s is shorter than a job on ibm_manila.*every 3 s"):
        calib_hw.run(job(readings=2, every="2 s"), tmp_path / "night")
    assert not (stand_in.jobs or (tmp_path / "night").exists())
    assert not calib_hw.run(job(readings=2, every="3 s"), tmp_path / "night", wait=False).complete


@pytest.mark.parametrize(("quantity", "longest"), [("sx_angle", 512), ("cz_phase", 128)])
def test_a_whole_chips_gate_trains_are_not_cut_short(quantity, longest):
    whole = read_job({"signal": {"quantity": quantity, "qubits": "all"}, "backend": {"name": "fake_torino"}})
    assert (
        UncompiledExperiment.of(whole).compiled(open_backend(whole.tables.backend)).signal.longest == longest
    )


def test_a_store_grows_in_proportion_to_its_readings(tmp_path):
    def row_sizes(store):
        shards = store.execute("SELECT length(shots) FROM shards")
        return zip(
            shards,
            store.execute("SELECT length(tally) FROM counts"),
            store.execute("SELECT length(repeats) FROM jobs"),
            strict=True,
        )

    calib_hw.run(job(readings=4), tmp_path)
    with Store(tmp_path) as store:
        _, first, *_, last = row_sizes(store)
    assert all(later <= 1.5 * earlier for (earlier,), (later,) in zip(first, last, strict=True))
