from contextlib import suppress

import numpy as np
import pytest

import calib_hw
from calib_hw.data.domain import SENSOR
from calib_hw.data.experiment import Setting
from calib_hw.data.store.records import JOB
from calib_hw.data.store.store import Store
from calib_hw.errors import TooFewShotsError


def partial_run(folder, *, grid, estimator, more_at=()):
    """A run that is one shot a point short, with the given [estimator] table and perhaps new points."""
    job = {"sensor": {"probe": "qubit"}, "grid": grid, "estimator": {"method": "mle"}}
    with suppress(TooFewShotsError):
        calib_hw.run(job, folder)
    with Store(folder, create=True) as store:
        wanted = [Setting(SENSOR, each.values, each.shots + 1) for each in store.settings()]
        store.want([*wanted, *(Setting(SENSOR, (theta,), 100) for theta in more_at)])
        stored = store.read(JOB)
        stored.tables["estimator"] = estimator
        store.write(JOB, stored)
    return folder


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr("calib_hw.workflow.run_folder.result.Result.write", lambda *_, **__: None)


def test_a_partial_run_names_a_fault_that_more_shots_would_not_cure(tmp_path):
    estimator = {"method": "direct", "range": [1.0, 1.2]}
    folder = partial_run(tmp_path, grid={"points": 8, "shots": 1000}, estimator=estimator)
    with pytest.raises(calib_hw.InputError, match="widen the range"):
        calib_hw.replay(folder)


def test_a_partial_run_that_shows_no_response_yet_waits_and_says_why(tmp_path):
    grid = {"start": 1.5, "stop": 1.501, "points": 8, "shots": 20}
    result = calib_hw.replay(partial_run(tmp_path, grid=grid, estimator={}))
    assert result.assessment is None
    assert "too few shots so far" in result.verdict[0]
    assert "flat" in " ".join(result.verdict)


def test_a_range_over_points_that_are_still_to_come_is_waited_for(tmp_path):
    grid, estimator = {"stop": 1, "points": 8, "shots": 1000}, {"method": "mle", "range": [0, 3]}
    folder = partial_run(tmp_path, grid=grid, estimator=estimator, more_at=np.linspace(1.5, 3, 4))
    assert "too few shots so far" in calib_hw.replay(folder).verdict[0]
