"""Figures of the estimators: bias and MSE/CRB, against θ and against the shots ν of one estimate."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from calib_hw.calibration.accuracy.accuracy import SHOTS, Accuracy
from calib_hw.calibration.accuracy.assessment import Assessment
from calib_hw.calibration.accuracy.tested_points import middle
from calib_hw.kinds.sweep.sensor_figures import axis_label, theta_label
from calib_hw.kinds.sweep.verdict import estimator_name
from calib_hw.report.style import BLUE, GREY, ORANGE, PURPLE, add_legend, new_figure, plain_log_ticks


def against_theta(assessment: Assessment) -> Figure:
    """At the headline's ν. The ideal model's bias is left out, as it would flatten the others."""
    figure, (left, right) = new_figure(2, height=3.2, sharex=True)
    evaluation, sweep = assessment.evaluation, assessment.data.sweep
    shots = evaluation.headline.shots
    for name, style in _styles(assessment).items():
        predicted, measured = (evaluation.series(name, measured=flag, shots=shots) for flag in (False, True))
        if name == "ideal":
            # Its error swings with each fringe, between the angles predicted, so no line may join them.
            predicted = () if measured else predicted
            style["line"] |= {"dashes": (), "linewidth": 0, "marker": "x"}
        for axes, field in ((left, "bias"), (right, "ratio"))[name == "ideal" :]:
            for each in predicted:
                axes.line(each.theta, getattr(each, field), **style["line"])
            for each in measured:
                stderr = getattr(each, f"{field}_stderr")
                axes.dots(each.theta, getattr(each, field), stderr, **style["dot"])
    left.rule("y", 0, color=GREY, linewidth=0.8)
    left.set(xlabel=theta_label(sweep), ylabel=axis_label("Bias", sweep))
    right.set(xlabel=theta_label(sweep))
    _finish_ratio(right)
    add_legend(figure, columns=3)
    return figure


def against_shots(assessment: Assessment) -> Figure:
    """Over the middle of the range: the bias of one unknown or the weighted error of several, and MSE/CRB."""
    figure, (left, right) = new_figure(2, height=3.2, sharex=True)
    evaluation, several = assessment.evaluation, len(assessment.calibration.domain) > 1
    weight = assessment.data.domain.width**-2
    for name, style in _styles(assessment).items():
        predicted, measured = (evaluation.series(name, measured=flag) for flag in (False, True))
        values = [weight @ each.mse if several else _rms_bias(assessment, each) for each in predicted]
        left.line(SHOTS, values, **style["line"])
        right.line(SHOTS, [each.score for each in predicted], **style["line"])
        if measured:
            dots = [(each.shots, each.score, each.score_stderr) for each in measured]
            right.dots(*np.transpose(dots), **style["dot"])
    bounds, shots, reference = assessment.weighted_error, np.array(SHOTS), {"color": GREY, "linewidth": 1}
    if several:
        left.line(shots, bounds.classical / shots, "--", label="CRB", **reference)
        if least := bounds.holevo or bounds.quantum:
            name = "Holevo" if bounds.holevo else "quantum CRB"
            left.line(shots, least / shots, ":", label=name, **reference)
    else:
        left.line(shots, (shots * assessment.sensitivity.mean) ** -0.5, "--", label="√CRB", **reference)
    label = "Weighted error / ν" if several else axis_label("RMS bias", assessment.data.sweep)
    left.set(xscale="log", yscale="log", ylabel=label)
    _finish_ratio(right)
    for axes in (left, right):
        axes.set_xlabel("Shots for one estimate, ν")
    plain_log_ticks(left.xaxis)
    plain_log_ticks(left.yaxis)
    add_legend(figure, columns=4)
    return figure


def _rms_bias(assessment: Assessment, predicted: Accuracy) -> float:
    """A prediction takes the fit for the truth, so the fit's own error, which is a bias too, is added."""
    response = assessment.calibration.response
    central = middle(predicted.theta, assessment.evaluation.tested)
    theta = predicted.theta[central]
    of_fit = response.calibration_variance(theta) / response.fisher(theta)
    return float(np.sqrt(np.mean(predicted.bias[central] ** 2 + of_fit)))


def _styles(assessment: Assessment) -> dict[str, dict[str, Any]]:
    """Lines are predictions and dots are measurements.

    Good estimators agree, so none may hide another: the MLE is drawn wide under the chosen one, and the
    ideal model dashed and hollow over both.
    """
    styles = {}
    for rank, name in enumerate(assessment.evaluation.estimators):
        colour = BLUE if rank == 0 else PURPLE if name == "ideal" else ORANGE
        wide, shared = name == "mle" and rank > 0, {"color": colour, "zorder": 5 - rank}
        label = estimator_name(name)
        styles[name] = {
            "line": {"linewidth": 3.6 if wide else 1.3, "label": f"{label} (predicted)", **shared},
            "dot": {"markersize": 6 if wide else 3.2, "linewidth": 0.7, **shared},
        }
        styles[name]["dot"]["label"] = f"{label} (held-out shots)"
        if name == "ideal":
            styles[name]["line"] |= {"dashes": (3, 3), "zorder": 6}
            styles[name]["dot"] |= {"marker": "s", "markersize": 6, "fillstyle": "none", "zorder": 6}
    return styles


def _finish_ratio(axes: Any) -> None:
    axes.rule("y", 1, color=GREY, linewidth=0.8)
    axes.set(yscale="log", ylabel="MSE / CRB")
    # Lines and error bars may leave the axes, but no dot does.
    dots = [value for bars in axes.containers for value in bars[0].get_ydata() if value > 0] or [1]
    axes.set_ylim(min(0.4, min(dots) / 1.2), max(np.clip(axes.get_ylim()[1], 3, 1000), 1.2 * max(dots)))
    plain_log_ticks(axes.yaxis)
