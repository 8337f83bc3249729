"""Runs that release 0.2.0 left under way on the stand-in, with the jobs that it went on to send for them.

The signal has its first round stored and its second open, and the stand-in also holds its third. The study's
two runs each have a job open. Every release must take these over, so never make them again.
"""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import calib_hw
from tests.stand_in.isolation import CRN
from tests.stand_in.server import Fate, Job

STORED = Path(__file__).parent / "v2" / "device"
SENT = 5

pytestmark = pytest.mark.usefixtures("qpy_18", "undrawn_reports")


@pytest.fixture(autouse=True)
def _sent_earlier(stand_in, tmp_path, monkeypatch):
    stand_in.save_account()
    monkeypatch.chdir(tmp_path)
    for sent in json.loads(gzip.decompress((STORED / "jobs.json.gz").read_bytes())):
        when = {"arrived": stand_in.clock(), "ended": stand_in.clock()}
        stand_in.jobs[sent["id"]] = Job(**sent, **when, instance=CRN, fate=Fate(), bits=1, status="Completed")


def left(name):
    return shutil.copytree(STORED / name, Path("runs", name))


def test_a_signal_that_was_left_between_rounds_resumes_and_buys_nothing_again(stand_in):
    left("rounds")
    result = calib_hw.run(STORED / "rounds.toml")
    assert result.complete and len(stand_in.jobs) == SENT
    # The stand-in of that release turned the qubit the other way.
    assert result.signal.table.value[0] == pytest.approx(-2e4, abs=300)


def test_a_study_resumes_and_its_earlier_bills_count_against_what_is_added(stand_in):
    folder = left("sizes")
    job = Path("sizes.toml")
    job.write_text((STORED / job).read_text().replace("[1, 2]", "[1, 3, 4]").replace("= 60", "= 8"))
    result = calib_hw.run(job)
    assert [run.state for run in result.runs] == ["complete", "complete", "partial"]
    assert calib_hw.status(folder).qpu_seconds == pytest.approx(2 * 2.175 + 3)
    assert len(stand_in.jobs) == SENT + 1


@pytest.mark.parametrize("name", ["rounds", "sizes"])
def test_the_jobs_of_a_lost_folder_are_recognised_and_rebuilt(stand_in, name):
    with pytest.raises(calib_hw.InputError, match=r"IBM holds jobs of this experiment.*--rebuild"):
        calib_hw.run(STORED / f"{name}.toml")
    assert calib_hw.run(STORED / f"{name}.toml", rebuild=True).complete
    assert len(stand_in.jobs) == SENT
