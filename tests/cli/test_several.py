import json

import numpy as np
import pytest

from calib_hw import Calibration, calibrate, estimate
from calib_hw.cli import main
from scripts.validation.ladder import KnownCircuits
from scripts.validation.several_unknowns import sensors
from tests.stand_in.fixtures import skip_drawing


def fringe(shift):
    return lambda theta: (1 + np.outer(0.9 * np.cos(theta - shift), [1, -1])) / 2


@pytest.fixture
def estimated(tmp_path, capsys):
    data = KnownCircuits({"cos": fringe(0), "sin": fringe(np.pi / 2)}).sweep_counts(seed=0)
    calibrate(data).save(tmp_path / "calibration.json")

    def printed(rows, *options):
        (tmp_path / "new.csv").write_text("timestamp,circuit,0,1\n" + "\n".join(rows))
        assert main(["estimate", str(tmp_path), str(tmp_path / "new.csv"), *options]) == 0
        return capsys.readouterr().out

    return printed


def test_circuits_taken_a_second_apart_make_one_estimate(estimated):
    rows = ["2026-01-01T10:00:00,cos,206,794", "2026-01-01T10:00:01,sin,159,841"]
    assert json.loads(estimated(rows, "--json"))["theta"] == pytest.approx([4.0], abs=0.02)


def test_an_estimate_that_lacks_a_circuit_says_so(estimated):
    rows = ["2026-01-01,cos,206,794", "2026-01-01,sin,159,841", "2026-01-02,cos,206,794"]
    *_, whole, partial = estimated(rows).splitlines()
    assert "circuits" not in whole
    assert partial.endswith("(from 1 of 2 circuits)")


def test_a_range_is_named_by_its_unknown_and_an_export_can_be_estimated(tmp_path, capsys, monkeypatch):
    skip_drawing(monkeypatch)
    data, run = sensors(2)[0].sweep_counts(seed=0), str(tmp_path / "run")
    rows = np.c_[data.theta, data.counts]
    np.savetxt(tmp_path / "counts.csv", rows, "%.6f,%.6f,%d,%d,%d,%d", header="a,b,00,01,10,11", comments="")
    assert main(["import", str(tmp_path / "counts.csv"), "--out", run]) == 0
    assert main(["replay", run, "--range", "0.5,1.5"]) == 2
    assert "--range a=0.5,1.5" in capsys.readouterr().err
    assert main(["replay", run, "--method", "mle", "--range", "b=0.5,1.5"]) == 0
    assert np.ravel(Calibration.load(run).theta_range) == pytest.approx([0.4, 1.6, 0.5, 1.5])

    assert main(["export", run, str(tmp_path / "exported.csv")]) == 0
    found = estimate(run, tmp_path / "exported.csv")
    assert len(found.labels) == len(data.theta)
    assert found.estimate.theta[112] == pytest.approx([1, 1], abs=0.1)


@pytest.mark.parametrize("slip", ["COS", "cos."])
def test_a_slip_in_a_circuits_name_does_not_make_another_circuit(tmp_path, capsys, slip):
    rows = [f"{theta},{name},60,40" for theta in (0, 1) for name in ("cos", "sin")]
    (tmp_path / "counts.csv").write_text("\n".join(["theta,circuit,0,1", *rows, f"2,{slip},50,50"]))
    assert main(["import", str(tmp_path / "counts.csv"), "--out", str(tmp_path / "run")]) == 2
    assert "may be one; spell them alike" in capsys.readouterr().err
