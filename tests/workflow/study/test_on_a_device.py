"""Studies under one budget: the real Runtime client, against the loopback stand-in."""

import shutil
import signal

import pandas as pd
import pytest

import calib_hw
from tests.stand_in import runner
from tests.stand_in.fixtures import QUICK, skip_drawing

SHOTS = 3 * 6 * 200


def job(**backend):
    return {
        "study": {"sensor.qubits": [1, 2, 3]},
        "sensor": {"probe": "qubit"},
        "grid": {"points": 6, "shots": 200},
        "backend": {"name": "ibm_manila", "max_qpu_seconds": 60, "pilot": False, "limits": QUICK, **backend},
        "estimator": {"method": "mle", "wander": False},
    }


# The three caps need 12 s, and the three bills 9 s.
TIGHT = job(max_qpu_seconds=10) | {"grid": {"points": 6, "shots": 450}}


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    skip_drawing(monkeypatch)


def test_a_night_under_cron(stand_in, tmp_path):
    service, stand_in.held = stand_in.service(), True
    # Each job's usual cap of 15 s would leave no room for the others.
    tight = job(max_qpu_seconds=16)
    planned = calib_hw.plan(tight, tmp_path, service=service)
    evening = calib_hw.run(tight, tmp_path, service=service, wait=False)
    assert not evening.complete and not evening.failed and not planned.notes
    assert calib_hw.status(tmp_path).open_jobs == len(stand_in.jobs) == 3
    assert sum(each.request["cost"] for each in stand_in.paid) <= 16
    assert calib_hw.cancel(tmp_path, service=service).open_jobs == 0
    assert not any(each.open for each in stand_in.jobs.values())

    stand_in.held = False
    morning = [calib_hw.run(tight, tmp_path, service=service, wait=False) for _ in range(3)][-1]
    assert morning.complete and sum(each.executions for each in stand_in.paid) == SHOTS
    assert morning.status.qpu_seconds == pytest.approx(planned.qpu_seconds, rel=0.02)
    assert morning.methods.startswith("The counts were measured on ibm_manila")
    for run in morning.runs:
        assert (run.folder / "run.log").read_text().count("Submitted job") == 2
    # No account is saved here, so a finished study needs none.
    assert calib_hw.run(tight, tmp_path).complete


@pytest.mark.parametrize("pace", [1, 3])
def test_the_one_budget_holds_and_can_be_raised(stand_in, tmp_path, pace):
    service, stand_in.pace = stand_in.service(), pace
    assert "raise max_qpu_seconds" in str(calib_hw.plan(job(max_qpu_seconds=6), tmp_path, service=service))
    short = calib_hw.run(job(max_qpu_seconds=6), tmp_path, service=service)
    assert 0 < sum(each.seconds for each in stand_in.paid) <= 6
    assert not short.complete and "The budget of 6 QPU seconds has no room" in str(short)
    assert calib_hw.run(job(), tmp_path, service=service).complete


def test_runs_wait_for_each_others_bills(stand_in, tmp_path):
    assert calib_hw.run(TIGHT, tmp_path, service=stand_in.service()).complete
    assert [each.executions for each in stand_in.paid] == [6 * 450] * 3


def test_it_carries_on_past_a_device_that_is_gone(stand_in, tmp_path):
    both = job() | {"study": {"backend.name": ["ibm_gone", "ibm_manila", "aer"]}}
    result = calib_hw.run(both, tmp_path, service=stand_in.service())
    assert [run.state for run in result.runs] == ["failed", "complete", "complete"]
    assert result.comparison.page().source_label == "partly simulated"
    assert "In 1 of the 2 runs, the circuits ran through Qiskit Runtime" in result.methods
    assert "Failed, ibm_gone: Your account has no device" in str(calib_hw.status(tmp_path))
    assert (
        "1 of the 2 runs were measured" in result.methods
        and "1 of the 2 runs were simulated" in result.methods
    )


def test_kills_cost_no_shot_twice(stand_in, tmp_path):
    stand_in.save_account()
    tight, sent = job(max_qpu_seconds=16), []
    for step in (65, 60):
        process = runner.start(stand_in, tight, tmp_path, work=calib_hw.run, mishap=runner.kill, step=step)
        process.join(120)
        assert process.exitcode == -signal.SIGKILL
        sent.append(len(stand_in.jobs))
    assert 0 < sent[0] < 3
    assert calib_hw.run(tight, tmp_path).complete
    assert sum(each.executions for each in stand_in.paid) == calib_hw.status(tmp_path).delivered == SHOTS


def test_nothing_is_bought_again_from_another_directory_or_for_a_lost_run(stand_in, tmp_path, monkeypatch):
    service = stand_in.service()
    first = calib_hw.run(job(), tmp_path / "study", service=service)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(calib_hw.InputError, match=f"If that is this study, give --out {first.folder}"):
        calib_hw.run(job(), service=service)
    shutil.rmtree(first.runs[1].folder)
    rebuilt = calib_hw.run(job(), first.folder, service=service)
    assert rebuilt.complete and len(stand_in.jobs) == 3
    assert rebuilt.status.qpu_seconds == pytest.approx(first.status.qpu_seconds)


def test_the_runs_share_the_rate_of_submission(stand_in, tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    stand_in.held = True
    calib_hw.run(job(limits=QUICK | {"jobs_per_minute": 2}), tmp_path, service=stand_in.service(), wait=False)
    assert sum(pause > 30 for pause in pauses) == 1


def test_a_restored_study_counts_all_that_was_spent_before_any_run_buys(stand_in, tmp_path):
    service, folder = stand_in.service(), tmp_path / "study"
    calib_hw.run(job(max_qpu_seconds=1), folder, service=service)
    backup = shutil.copytree(folder, tmp_path / "backup")
    calib_hw.run(job() | {"study": {"sensor.qubits": [2, 3]}}, folder, service=service)
    restored = calib_hw.run(job(max_qpu_seconds=6), backup, service=service)
    assert sum(each.seconds for each in stand_in.paid) <= 6
    assert [run.state for run in restored.runs] == ["partial", "complete", "complete"]


def test_a_resumed_study_waits_for_the_budget_that_a_later_run_has_reserved(stand_in, tmp_path):
    service, stand_in.held = stand_in.service(), True
    calib_hw.run(TIGHT | {"study": {"sensor.qubits": [3]}}, tmp_path, service=service, wait=False)
    stand_in.held = False
    assert calib_hw.run(TIGHT, tmp_path, service=service).complete


def test_runs_of_one_experiment_are_each_rebuilt_from_their_own_jobs(stand_in, tmp_path):
    service, by_shots = stand_in.service(), job() | {"study": {"grid.shots": [100, 200]}}
    calib_hw.run(by_shots, tmp_path / "study", service=service)
    shutil.rmtree(tmp_path / "study")
    rebuilt = calib_hw.run(by_shots, tmp_path / "study", service=service, rebuild=True)
    assert [run.delivered for run in rebuilt.status.runs.values()] == [600, 1200]


def test_a_refusal_does_not_block_the_next_new_study(stand_in, tmp_path):
    service, one = stand_in.service(), job() | {"study": {"sensor.qubits": [1]}}
    first = calib_hw.run(one, tmp_path / "study", service=service)
    (first.runs[0].folder / "counts.sqlite").unlink()
    assert "its store is empty or gone" in calib_hw.run(one, first.folder, service=service).runs[0].reason
    assert calib_hw.run(one, first.folder, service=service, new=True).folder != first.folder


def test_signals_queue_together_and_report_while_they_are_tracked(stand_in, tmp_path):
    service, stand_in.planted = stand_in.service(), {"detuning": {0: 2e4, 1: -5e4}}
    night = {
        "study": {"signal.qubits": [0, 1]},
        "signal": {"quantity": "detuning", "shots": 3000, "rounds": 1, "every": "10 min", "readings": 2},
        "backend": job(max_qpu_seconds=16)["backend"],
    }
    calib_hw.run(night, tmp_path, service=service, wait=False)
    assert len(stand_in.jobs) == 2
    result = calib_hw.run(night, tmp_path, service=service, wait=False)
    assert [run.state for run in result.runs] == ["partial"] * 2 and "next reading is due" in str(result)
    found = [pd.read_csv(run.folder / "signal.csv").value[0] for run in result.runs]
    assert found == pytest.approx([2e4, -5e4], abs=500)
