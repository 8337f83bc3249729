import numpy as np
import pytest

import calib_hw
from calib_hw.calibration.accuracy.assessment import assess
from calib_hw.kinds.sweep.sensor_figures import response_figure
from calib_hw.kinds.sweep.verdict import calibration_verdict
from tests.stand_in.known_sensors import yardstick


def swept(values, chance, shots, **sweep):
    ones = np.random.default_rng(0).binomial(shots, chance)
    data = calib_hw.Dataset.from_counts(values, np.c_[shots - ones, ones], **sweep)
    return data, calib_hw.calibrate(data, "mle")


def test_the_verdict_opens_with_one_sentence_that_names_the_probe(tmp_path, monkeypatch):
    monkeypatch.setattr("calib_hw.workflow.run_folder.result.Result.write", lambda *_, **__: None)
    job = {"sensor": {"probe": "ghz", "qubits": 3}, "estimator": {"method": "mle"}}
    result = calib_hw.run(job, tmp_path)
    found, rows = result.findings, {row.quantity: row for row in result.findings.rows}
    assert found.headline.startswith("The 3-qubit GHZ probe reads theta to 0.01")
    assert "beats the standard quantum limit" in found.headline
    decibels, stderr = result.assessment.gain.decibels
    assert decibels == pytest.approx(10 * np.log10(3), abs=2 * stderr)
    assert rows["Squared error / bound"].meaning == "consistent with the bound"
    assert rows["Entangled"].value == "3 of 3 qubits"
    assert result.verdict[0] == found.headline
    assert max(map(len, result.verdict[1 : 1 + len(rows)])) <= 110


def test_a_narrow_range_far_from_zero_keeps_its_digits_and_its_unit():
    gigahertz = np.linspace(5.1230, 5.1234, 41)
    line = 0.03 + 0.9 / (1 + ((gigahertz - 5.1232) / 5e-5) ** 2)
    data, calibration = swept(gigahertz, line, 2000, name="frequency", unit="GHz")
    verdict = calibration_verdict(assess(data, calibration), "The line")
    low, _, high, unit = verdict.rows[0].value.split()
    assert (float(low), float(high)) == pytest.approx(calibration.theta_range, abs=1e-7)
    assert unit == "GHz"
    assert "theta" not in " ".join(verdict.lines)
    assert "5.123 to 5.123 " not in " ".join(verdict.lines).replace(",", " ")


def test_a_weak_fringe_fills_its_figure():
    time = np.linspace(0, 0.2, 61)
    axes = response_figure(*swept(time, 0.016 + 0.0015 * np.cos(150 * time), 10**7, unit="us")).axes[0]
    assert np.ptp(axes.lines[0].get_ydata()) > 0.8 * np.ptp(axes.get_ylim())


def test_outcomes_with_one_curve_are_both_seen():
    data = yardstick().sweep_counts(seed=0)
    lines = response_figure(data, calib_hw.calibrate(data, "mle")).axes[0].lines
    curves = [line for line in lines if len(line.get_xdata()) > len(data.theta)]
    assert [curve.is_dashed() for curve in curves] == [False, False, False, True, True]
