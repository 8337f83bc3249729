import json
import subprocess
import sys

import pytest

import calib_hw
from calib_hw.cli import main
from calib_hw.errors import IncompleteError
from tests.stand_in.sensor import device_table, expected_counts, known_experiment, run, stored_counts
from tests.stand_in.server import Fate, Fault


@pytest.fixture
def submit(stand_in):
    """Three jobs of 100 shots a point, of which the first has finished and the others queue."""
    stand_in.save_account()
    stand_in.held = True

    def submit(folder):
        first = len(stand_in.jobs)
        run(folder, known_experiment(300), device_table(pilot=False), wait=False)
        stand_in.finish(stand_in.jobs[f"job-{first}"])

    return submit


def test_status_shows_jobs_and_seconds_without_asking_ibm(stand_in, submit, tmp_path, capsys):
    submit(tmp_path)
    run(tmp_path, known_experiment(300), device_table(), wait=False)
    stand_in.requests.clear()
    assert main(["status", str(tmp_path)]) == main(["status", str(tmp_path), "--json"]) == 0
    text, _, document = capsys.readouterr().out.partition("{")
    lines = text.splitlines()
    assert lines[0] == f"{tmp_path}: incomplete, 300 of 900 shots in 1 shard."
    assert lines[1] == "QPU seconds: 3.0 billed and 30 reserved, of 1000. Resource units billed: 0.05."
    assert lines[3].split()[:4] == ["job-0", "stored", "300", "3.0"]
    assert [job["state"] for job in json.loads("{" + document)["jobs"]] == ["stored", "queued", "queued"]
    assert not stand_in.requests


def test_status_imports_nothing_slow(submit, tmp_path):
    submit(tmp_path)
    code = f"import sys, calib_hw.cli; calib_hw.cli.main(['status', {str(tmp_path)!r}]); print(*sys.modules)"
    words = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "job-2" in words
    assert not {"qiskit", "scipy", "pandas", "sklearn", "matplotlib"} & set(words)


def test_cancel_keeps_what_finished_and_a_later_run_orders_the_rest(stand_in, submit, tmp_path):
    for folder in (tmp_path, tmp_path / "measurements" / "first"):
        submit(folder)
    after = calib_hw.cancel(tmp_path)
    for part in (after, *after.measurements):
        assert [job.state for job in part.jobs] == ["stored", "cancelled", "cancelled"]
        assert (part.delivered, part.reserved_qpu_seconds) == (300, 0)
    assert [job.id for job in stand_in.paid] == ["job-0", "job-3"]
    stand_in.held = False
    run(tmp_path, known_experiment(300), device_table())
    assert stored_counts(tmp_path) == expected_counts(300)


def test_cancel_comes_before_all_else_and_needs_no_device(stand_in, submit, tmp_path):
    submit(tmp_path)
    stand_in.retired.add("manila")
    stand_in.requests.clear()
    assert [job.state for job in calib_hw.cancel(tmp_path).jobs] == ["stored", "cancelled", "cancelled"]
    assert stand_in.requests[: stand_in.requests.index("look")].count("cancel") == 3


def test_a_damaged_measurement_does_not_keep_the_others_from_being_cancelled(stand_in, submit, tmp_path):
    for folder in (tmp_path, tmp_path / "measurements" / "a", tmp_path / "measurements" / "b"):
        submit(folder)
    (tmp_path / "measurements" / "a" / "counts.sqlite").write_text("spoilt" * 99)
    with pytest.raises(calib_hw.InputError, match="is damaged"):
        calib_hw.cancel(tmp_path)
    assert [job.id for job in stand_in.jobs.values() if job.open] == ["job-4", "job-5"]


def test_a_job_that_finishes_though_its_cancellation_was_accepted_is_kept(stand_in, submit, tmp_path):
    submit(tmp_path)
    stand_in.held = False
    for job in stand_in.jobs.values():
        job.fate = Fate(waits=("Running",))
    stand_in.faults["cancel"].extend([Fault(204, body="")] * 5)
    assert calib_hw.cancel(tmp_path).complete
    assert not stand_in.faults["cancel"]


def test_cancel_finds_a_job_whose_id_was_lost_and_writes_off_a_deleted_one(stand_in, submit, tmp_path):
    stand_in.faults["submit"].extend([None, Fault(504, acts=1)])
    submit(tmp_path)
    del stand_in.jobs["job-0"]
    assert [job.state for job in calib_hw.cancel(tmp_path).jobs] == ["cancelled", "cancelled"]
    assert not stand_in.paid


def test_a_cancellation_that_did_not_get_through_says_so(stand_in, submit, tmp_path):
    submit(tmp_path)
    stand_in.faults["cancel"].extend([Fault(500)] * 100)
    with pytest.raises(IncompleteError, match="Could not cancel job job-"):
        calib_hw.cancel(tmp_path)
    assert calib_hw.status(tmp_path).delivered == 300


def test_cancel_needs_no_account_when_nothing_is_open(stand_in, tmp_path):
    run(tmp_path, known_experiment(10), device_table(name="aer"))
    assert main(["cancel", str(tmp_path)]) == 0
    assert main(["cancel", str(tmp_path / "elsewhere")]) == 2
    assert not stand_in.requests
