import json

import numpy as np
import pandas as pd
import pytest

from calib_hw import InputError, fit, import_counts, load, replay
from calib_hw.cli import main

DELAYS = np.linspace(0, 100, 41)


def imported(tmp_path, excited):
    ones = np.random.default_rng(0).binomial(1000, excited)
    table = pd.DataFrame({"delay (us)": DELAYS, "0": 1000 - ones, "1": ones})
    table.to_csv(tmp_path / "counts.csv", index=False)
    import_counts(tmp_path / "counts.csv", out=tmp_path / "run")
    return tmp_path / "run"


def test_the_verdict_summary_and_report_lead_with_the_fit(tmp_path, capsys):
    folder = imported(tmp_path, 0.5 + 0.45 * np.exp(-DELAYS / 60) * np.cos(2 * np.pi * 0.05 * DELAYS))
    assert main(["replay", str(folder), "--fit", "ramsey", "--bound", "phase=0"]) == 0
    printed, summary = capsys.readouterr().out, json.loads((folder / "summary.json").read_text())
    frequency = fit(load(folder), "ramsey", bounds={"phase": 0}).parameters["frequency"]
    assert printed.startswith(f"The ramsey fit gives frequency = {frequency}")
    assert "kHz" in printed
    assert summary["fit"]["ok"]
    assert summary["fit"]["parameters"]["frequency"]["value"] == frequency.value == pytest.approx(0.05, 0.01)
    assert (folder / "report.html").read_text().split("<h2>")[1].startswith("The ramsey fit")


def test_a_held_parameter_is_marked_in_the_verdict_and_the_figure(tmp_path):
    folder = imported(tmp_path, 0.5 + 0.45 * np.exp(-DELAYS / 60) * np.cos(2 * np.pi * 0.05 * DELAYS))
    result = replay(folder, fit="ramsey", bounds={"decay_time": 60})
    assert result.verdict[0].endswith("per us and decay_time = 60 us (held).")
    assert "60 us (held)" in result.figures()["fit"].legends[0].get_title().get_text()


def test_a_sweep_that_gives_no_calibration_is_reported_with_the_reason(tmp_path, capsys):
    folder = imported(tmp_path, np.full(41, 0.02))
    with pytest.raises(InputError):
        replay(folder)
    assert main(["replay", str(folder), "--fit", "t1"]) == 1
    assert "dead qubit" in capsys.readouterr().out
    assert "Figure: fit" in (folder / "report.html").read_text()


def test_a_function_is_fitted_before_a_calibration_that_is_asked_for(tmp_path):
    def decay(t, rate):
        return 0.95 * np.exp(-rate * t)

    result = replay(imported(tmp_path, decay(DELAYS, 0.02)), fit=decay, bounds={"rate": (0, 1)}, method="mle")
    assert result.fit.parameters["rate"].value == pytest.approx(0.02, rel=0.03)
    assert result.verdict[0].startswith("The decay fit gives rate")
    assert list(result.figures())[:2] == ["fit", "response"]
