"""Whole verbs on a device: the real Runtime client, against the loopback stand-in."""

import pytest

import calib_hw
from calib_hw.data.store.records import QUBITS
from calib_hw.data.store.store import Store
from tests.stand_in.fixtures import QUICK


def job(**backend):
    return {
        "sensor": {"probe": "qubit"},
        "grid": {"points": 9, "shots": 600},
        "backend": {
            "name": "ibm_manila",
            "max_qpu_seconds": 60,
            "shard_shots": 200,
            "limits": QUICK,
            **backend,
        },
        "estimator": {"method": "mle"},
    }


def test_a_night_of_work(stand_in, tmp_path):
    service, folder = stand_in.service(), tmp_path / "qubit"
    stand_in.held = True
    evening = calib_hw.run(job(), folder, service=service, wait=False)
    assert not evening.complete
    assert "Partial: 0 of 5,400 shots" in (folder / "report.html").read_text()

    stand_in.held = False
    morning = calib_hw.run(job(), folder, service=service)
    assert (morning.data.shots == 600).all()
    assert len(stand_in.paid) == len(morning.data.shard_labels)
    assert morning.summary()["source"] == "measured"
    assert morning.assessment.sensitivity.mean == pytest.approx(1, abs=0.1)
    # No account is saved here, so this can only have been analysed offline.
    assert calib_hw.run(job(), folder).verdict == morning.verdict

    jobs, stand_in.held = len(stand_in.jobs), True
    waiting = calib_hw.measure(folder, [1.0], 500, max_qpu_seconds=10, service=service, wait=False)
    stand_in.held = False
    checked = calib_hw.measure(folder, [1.0], 500, max_qpu_seconds=10, service=service)
    assert (waiting.outcome, checked.outcome) == (None, "inconclusive")
    assert (checked.folder, len(stand_in.jobs)) == (waiting.folder, jobs + 1)

    jobs, update = len(stand_in.jobs), {"update": True, "max_qpu_seconds": 10, "service": service}
    updated, polled = (calib_hw.measure(folder, wait=wait, **update) for wait in (True, False))
    assert (polled.outcome, polled.files, len(stand_in.jobs)) == ("updated", updated.files, jobs + 1)

    jobs, stand_in.held = len(stand_in.jobs), True
    started, again = (calib_hw.run(job(), folder, service=service, new=True, wait=False) for _ in range(2))
    assert (again.folder, len(stand_in.jobs)) == (started.folder, jobs + 3)
    stand_in.held = False
    tonight = calib_hw.run(job(), folder, service=service)
    assert tonight.complete
    assert tonight.folder == started.folder != folder
    with Store(folder) as old, Store(tonight.folder) as new:
        assert new.read(QUBITS) == old.read(QUBITS)
    assert not calib_hw.compare(folder, tonight.folder).changed


def test_a_budget_leaves_a_partial_report_and_measure_needs_its_own(stand_in, tmp_path):
    service = stand_in.service()
    result = calib_hw.run(job(max_qpu_seconds=7), tmp_path, service=service)
    assert not result.complete
    assert "max_qpu_seconds" in result.banners[1]
    assert 0 < result.data.shots.sum() < 5400
    jobs = len(stand_in.jobs)
    with pytest.raises(calib_hw.InputError, match="budget of its own"):
        calib_hw.measure(tmp_path, [1.0], 100, service=service)
    assert len(stand_in.jobs) == jobs
    assert calib_hw.status(tmp_path).qpu_seconds <= 7
