"""Backups, copies and edits, under which a budget must hold and nothing be bought twice."""

import json
import shutil
import threading
from pathlib import Path

import pytest
import tomlkit

import calib_hw
from calib_hw.cli import main
from calib_hw.jobs.ibm.listing import sole_buyer
from tests.stand_in.fixtures import QUICK, skip_drawing, skip_long_sleeps
from tests.stand_in.server import Fate

FOLDER = Path("runs/j")
CIRCUIT = (
    'OPENQASM 3.0; include "stdgates.inc"; input float theta; qubit q; bit c; {}(theta) q; c = measure q;'
)
CHECK = {"at": [0.5, 1.0], "shots": 100, "max_qpu_seconds": 20}


@pytest.fixture(autouse=True)
def pass_time(stand_in, tmp_path, monkeypatch):
    stand_in.save_account()
    stand_in.planted = {"detuning": {1: 2e4}}
    monkeypatch.chdir(tmp_path)
    skip_drawing(monkeypatch)
    return skip_long_sleeps(monkeypatch)


def write(tables, budget):
    """Every job of these tests is billed 3 s."""
    backend = {"name": "ibm_manila", "max_qpu_seconds": budget, "limits": QUICK}
    Path("j.toml").write_text(tomlkit.dumps(tables | {"backend": backend}))
    return Path("j.toml").resolve()


def night(readings, budget=200, **keys):
    signal = {"quantity": "detuning", "qubits": [1], "shots": 1000, "rounds": 1, "every": "10 min"}
    return write({"signal": signal | {"readings": readings} | keys}, budget)


def sweep(shots=200, budget=200, points=5, **tables):
    grid = {"stop": 3.0, "points": points, "shots": shots}
    return write(
        {"sensor": {"probe": "qubit"}, "grid": grid, "estimator": {"method": "mle", "wander": False}}
        | tables,
        budget,
    )


def study(sizes, budget=200):
    return sweep(budget=budget, study={"sensor.qubits": sizes})


def billed(stand_in):
    return sum(job.seconds for job in stand_in.jobs.values())


def open_jobs(stand_in):
    return [job.id for job in stand_in.jobs.values() if job.open]


def back_up():
    shutil.copytree("runs", "backup")


def restore():
    """On another machine, which has only IBM's list to go by."""
    shutil.rmtree("runs")
    shutil.rmtree(Path.home() / ".calib-hw")
    shutil.copytree("backup", "runs")


def test_every_job_carries_its_budget_and_its_experiment(stand_in):
    calib_hw.run(study([1, 2]), wait=False)
    calib_hw.run(sweep(), "alone")
    calib_hw.measure("alone", **CHECK)

    def tags(kind):
        jobs = stand_in.jobs.values()
        return [tag for job in jobs for tag in job.request["tags"] if tag.startswith(f"calib-hw-{kind}-")]

    budgets, experiments = tags("budget"), tags("experiment")
    assert [budgets.index(tag) for tag in budgets] == [0, 0, 2, 3]
    # One qubit is the same experiment, whether it is a study's or alone.
    assert [experiments.index(tag) for tag in experiments] == [0, 1, 0, 3]


def test_cancel_stops_the_jobs_that_a_restored_folder_has_never_seen(stand_in):
    calib_hw.run(sweep())
    back_up()
    stand_in.held = True
    calib_hw.run(sweep(shots=400), wait=False)
    calib_hw.measure(FOLDER, **CHECK, wait=False)
    restore()
    assert [job.state for job in calib_hw.cancel(FOLDER).jobs] == ["stored", "cancelled"]
    assert len(stand_in.jobs) == 3 and not open_jobs(stand_in)


def test_a_restored_folder_collects_the_measurement_that_it_has_never_seen(stand_in):
    calib_hw.run(sweep())
    back_up()
    calib_hw.measure(FOLDER, **CHECK, wait=False)
    restore()
    assert calib_hw.measure(FOLDER, **CHECK).complete and len(stand_in.jobs) == 2


def test_a_rebuild_keeps_the_readings_after_one_that_ibm_has_lost_and_still_counts_it(stand_in):
    calib_hw.run(job := night(3, budget=13))
    stand_in.lose(stand_in.jobs["job-1"])
    (FOLDER / "counts.sqlite").unlink()
    series = calib_hw.run(job, rebuild=True).signal.series.query("quantity == 'detuning' and ok")
    assert series.reading.tolist() == [2, 3]
    assert calib_hw.run(job).complete and calib_hw.status(FOLDER).qpu_seconds == billed(stand_in) == 12
    assert "The budget of 13 QPU seconds has no room" in calib_hw.run(night(4, budget=13)).collection.reason


def test_a_rebuild_of_a_run_that_has_sent_nothing_lets_it_start(stand_in):
    calib_hw.run(job := sweep(budget=1))
    (FOLDER / "counts.sqlite").write_text("spoilt" * 99)
    assert "Nothing was bought" in calib_hw.run(job, rebuild=True).collection.reason and not stand_in.jobs
    assert calib_hw.run(sweep()).complete


def test_two_copies_share_their_jobs_although_ibm_lists_none(stand_in, pass_time):
    stand_in.fates.extend([Fate(unlisted=999)] * 9)
    calib_hw.run(job := night(2, budget=10), wait=False)
    shutil.copytree(FOLDER, "copy")
    for _ in range(3):
        pass_time(600)
        results = [
            calib_hw.run(job, folder, wait=False, progress=lambda *_: None) for folder in (FOLDER, "copy")
        ]
    assert all(result.complete for result in results) and len(stand_in.jobs) == 3


def test_new_continues_a_night_between_its_readings_until_it_is_cancelled(stand_in):
    folders = {calib_hw.run(night(2), new=True, wait=False).folder for _ in range(3)}
    assert len(folders) == len(stand_in.jobs) == 1
    calib_hw.cancel(*folders)
    assert calib_hw.run(night(2), new=True, wait=False).folder not in folders


def test_an_update_never_rests_on_shots_from_before_its_calibration(stand_in):
    update = {"update": True, "max_qpu_seconds": 20, "wait": False, "shots": 100, "at": "0:3:9"}
    calib_hw.run(sweep(points=9))
    first = [calib_hw.measure(FOLDER, **update) for _ in range(2)][-1]
    calib_hw.run(sweep(points=9, shots=300))
    assert first.files and not first.files[0].exists()
    again = calib_hw.measure(FOLDER, **update)
    assert not (again.complete or list(FOLDER.glob("calibration-*.json"))) and len(stand_in.jobs) == 4


def test_a_restored_study_takes_back_the_runs_that_were_added_since(stand_in):
    calib_hw.run(study([1], budget=7))
    back_up()
    calib_hw.run(job := study([1, 2], budget=7))
    restore()
    assert calib_hw.run(job).complete and len(stand_in.jobs) == 2


def test_a_lost_study_is_rebuilt_with_what_its_removed_values_spent(stand_in):
    calib_hw.run(study([1, 2], budget=7))
    shutil.rmtree("runs")
    shutil.rmtree(Path.home() / ".calib-hw")
    rebuilt = calib_hw.run(job := study([1, 3], budget=7), rebuild=True)
    # The run that never sent a job has not failed, and nothing advises buying the study again.
    assert [run.state for run in rebuilt.runs] == ["complete", "partial"] and "--new" not in str(rebuilt)
    assert "The budget of 7 QPU seconds has no room" in str(calib_hw.run(job))
    assert calib_hw.status(FOLDER).qpu_seconds == billed(stand_in) == 6
    assert "j.qubits_2" in str(calib_hw.status(FOLDER))
    assert "raise max_qpu_seconds" in str(calib_hw.plan(job))


def test_a_removed_value_may_have_its_folder_deleted_and_comes_back_for_nothing(stand_in):
    calib_hw.run(study([1, 2]))
    shutil.rmtree(FOLDER / "qubits_2")
    assert calib_hw.run(study([1])).status.qpu_seconds == 6
    assert calib_hw.run(study([1, 2])).complete and len(stand_in.jobs) == 2


@pytest.mark.parametrize("has_folder", [True, False])
def test_the_job_of_a_removed_value_is_cancelled_or_named(stand_in, caplog, has_folder):
    stand_in.fates.extend([Fate(), Fate(waits=("Queued",) * 99)])
    calib_hw.run(study([1, 2]), wait=False)
    if not has_folder:
        shutil.rmtree(FOLDER / "qubits_2")
    assert calib_hw.run(study([1])).complete
    if has_folder:
        assert "qubits_2 is no longer in the study" in caplog.text
    else:
        assert "job-1 (j.qubits_2)" in caplog.text and open_jobs(stand_in) == ["job-1"]
        calib_hw.cancel(FOLDER)
    assert stand_in.jobs["job-1"].status == "Cancelled"


def test_a_study_knows_its_circuits_after_their_files_have_moved(stand_in):
    Path("moved").mkdir()
    for gate in ("rx", "ry"):
        for folder in (Path(), Path("moved")):
            (folder / f"{gate}.qasm").write_text(CIRCUIT.format(gate))
    calib_hw.run(sweep(study={"sensor.probe": ["rx.qasm", "ry.qasm"]}), wait=False)
    moved = sweep(study={"sensor.probe": ["moved/ry.qasm", "moved/rx.qasm"]})
    assert calib_hw.plan(moved).shots == 0
    result = calib_hw.run(moved)
    assert result.complete and len(stand_in.jobs) == len(result.status.runs) == 2


@pytest.mark.parametrize(
    ("key", "spellings"), [("longest", ["100 us", "0.1ms"]), ("every", ["10 min", "600 s"])]
)
def test_a_study_knows_its_values_in_another_spelling(stand_in, key, spellings):
    signal = {
        "quantity": "detuning",
        "qubits": [1],
        "shots": 1000,
        "rounds": 1,
        "every": "1 h",
        "readings": 1,
    }
    for spelling in spellings:
        calib_hw.run(write({"signal": signal, "study": {f"signal.{key}": [spelling]}}, 200), wait=False)
    assert len(stand_in.jobs) == 1


def test_of_two_studies_that_start_together_one_is_told_of_the_other(stand_in, monkeypatch):
    """The second starts at the worst moment: when the first has chosen its budget, and has sent nothing."""
    job, codes = study([1, 2]), []

    def start_the_second(*arguments, **options):
        monkeypatch.setattr("calib_hw.workflow.study.run.collect_together", collect)
        with monkeypatch.context() as patch:
            patch.chdir("cron")
            codes.append(main(["run", str(job), "--no-wait"]))
        return collect(*arguments, **options)

    from calib_hw.workflow.study.run import collect_together as collect

    Path("cron").mkdir()
    monkeypatch.setattr("calib_hw.workflow.study.run.collect_together", start_the_second)
    calib_hw.run(job, wait=False)
    assert codes == [2] and len(stand_in.jobs) == 2


def test_no_budget_is_opened_while_another_command_buys(stand_in):
    second = threading.Thread(target=calib_hw.run, args=(study([1]),), kwargs={"wait": False})
    with sole_buyer():
        second.start()
        second.join(0.2)
        assert second.is_alive() and not stand_in.requests
    second.join()
    assert len(stand_in.jobs) == 1


@pytest.mark.parametrize("text", ["", "[1]", '{"budget": 7}', '{"budget": "b", "jobs": [{}]}'])
def test_a_spoilt_account_or_journal_is_passed_over(stand_in, text):
    calib_hw.run(sweep(), wait=False)
    budget = json.loads((FOLDER / "account.json").read_text())["budget"]
    for path in (FOLDER / "account.json", Path.home() / ".calib-hw" / f"{budget}.jsonl"):
        path.write_text(text)
    assert calib_hw.run(sweep()).complete and len(stand_in.jobs) == 1
    assert json.loads((FOLDER / "account.json").read_text())["budget"] == budget
