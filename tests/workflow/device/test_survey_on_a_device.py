"""A survey through the real client, on the loopback stand-in, whose gates have only coherent errors."""

import shutil

import pytest

import calib_hw
from calib_hw.errors import InputError
from tests.stand_in.fixtures import QUICK, skip_drawing

BACKEND = {"name": "ibm_fez", "max_qpu_seconds": 60, "limits": QUICK}


def test_a_survey_is_one_job_and_places_the_next_run(stand_in, tmp_path, monkeypatch):
    stand_in.save_account()
    skip_drawing(monkeypatch)
    stand_in.misread = (0.01, 0.03)
    # This coupler does nothing at all.
    stand_in.planted = {"cz_phase": {(2, 3): 3.14159}}
    signal = {"quantity": ["readout", "sx_error", "cz_error"], "qubits": [2, 3, 4], "shots": 6000}
    result = calib_hw.run({"signal": signal, "backend": BACKEND}, tmp_path / "survey")
    assert result.complete and len(stand_in.jobs) == 1
    table = result.signal.table.set_index(["quantity", "qubits"])
    assert table.value["p1_given_0"].mean() == pytest.approx(0.01, abs=0.004)
    assert table.value["p0_given_1"].mean() == pytest.approx(0.03, abs=0.007)
    assert table.value["sx_error"].max() < 1e-4 and abs(table.value["cz_error", "3-4"]) < 3e-4
    assert table.finding["cz_error", "2-3"] in ("dead", "bad")
    assert calib_hw.measured_device(tmp_path / "survey").target["cz"][2, 3].error > 0.03

    backend = BACKEND | {"qubits": [2, 3, 4], "measured": tmp_path / "survey"}
    job = {"sensor": {"probe": "ghz", "qubits": 2}, "grid": {"points": 9, "shots": 100}, "backend": backend}
    job["estimator"] = {"method": "mle"}
    assert set(calib_hw.run(job, tmp_path / "ghz").provenance.qubits) == {3, 4}
    # The run is placed once, so it needs the survey no longer, and buys nothing again.
    shutil.rmtree(tmp_path / "survey")
    assert calib_hw.run(job, tmp_path / "ghz").complete and len(stand_in.jobs) == 2

    rehearsal = {
        "signal": {"quantity": "readout", "qubits": [2], "rounds": 1},
        "backend": {"name": "fake_fez"},
    }
    calib_hw.run(rehearsal, tmp_path / "survey")
    with pytest.raises(InputError, match="is a survey of fake_fez, not of ibm_fez"):
        calib_hw.plan(job, tmp_path / "other")
