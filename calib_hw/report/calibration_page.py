"""The sections of a report that show a calibration."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.diagnostics.accuracy import SHOTS
from calib_hw.calibration.diagnostics.assessment import ESTIMATOR_NAMES, Assessment, assess
from calib_hw.data.dataset import Dataset
from calib_hw.report import accuracy_figures, sensor_figures
from calib_hw.report.page import Page, Section, Table
from calib_hw.wording import with_error

_TRAINING = {
    "mlp": "The estimator is a neural network, a subclass of scikit-learn's MLPRegressor. It was trained by "
    "the Levenberg-Marquardt method on count vectors drawn from that response, each labelled by its "
    "maximum-likelihood estimate.",
    "direct": "The estimator is a scikit-learn MLPRegressor, trained on frequencies cut from the counts, "
    "after Nolan, Pezzè and Smerzi.",
    "mle": "The estimator is the maximum of the likelihood under that response.",
    "map": "The estimator is the maximum of the posterior under that response and the stated prior.",
}


def figures(data: Dataset, calibration: Calibration) -> dict[str, Figure]:
    """The report's figures by name, for a calibration and the dataset that it was made from."""
    return Page("", (), sections=list(calibration_sections(assess(data, calibration)))).figures


def calibration_sections(assessment: Assessment) -> Iterator[Section]:
    data, calibration, drift = assessment.data, assessment.calibration, assessment.drift
    response, evaluation = calibration.response, assessment.evaluation
    caption = (
        f"Dots are frequencies and lines are the fit: {response.description}. Its chi-square per degree of "
        f"freedom is {response.dispersion:.2f}, where shot noise alone gives 1."
    )
    if len(data.outcomes) > sensor_figures.MAX_CURVES:
        caption += f" The {sensor_figures.MAX_CURVES} commonest of {len(data.outcomes):,} outcomes are drawn."
    if (pooled := sensor_figures.points_in_a_dot(data)) > 1:
        caption += f" Each dot pools {pooled} neighbouring points."
    yield Section("Response", [caption], {"response": sensor_figures.response_figure(data, calibration)})
    yield Section(
        "Fisher information",
        [
            "The band is the fit's 95% interval. Dots are what the estimator achieves, (∂⟨Θ⟩/∂θ)² / (ν Var "
            f"Θ) at ν = {sensor_figures.achieved_fisher(assessment).shots:,}, with standard errors."
        ],
        {"fisher": sensor_figures.fisher_figure(assessment)},
    )
    ideal = " The ideal model is the MLE on the noiseless response, with no calibration."
    yield Section(
        "Accuracy",
        [
            "Dots are measured on held-out shots, and lines are predicted from the fitted response. The "
            f"upper figure is at ν = {evaluation.headline.shots:,}; the lower one and the table average the "
            "middle of the range. An end of the range limits the error, so MSE/CRB can fall below 1 there."
            + ideal
            * ("ideal" in evaluation.estimators)
        ],
        {
            "accuracy_by_angle": accuracy_figures.against_theta(assessment),
            "accuracy_by_shots": accuracy_figures.against_shots(assessment),
        },
        [_comparison(assessment)],
    )
    tested = np.isfinite(drift.shift).any()
    yield Section(
        "Drift and limits",
        [drift.statement, *assessment.advice],
        {"drift": sensor_figures.drift_figure(drift, data.sweep)} if tested else {},
    )
    yield Section("Methods", [methods(assessment)])


def methods(assessment: Assessment) -> str:
    """How the numbers were made, as a paragraph for a paper."""
    data, calibration = assessment.data, assessment.calibration
    sweep, shards = data.sweep, len(data.shard_labels)
    origin = {
        "simulated": "simulated without noise"
        if sweep.device == "aer"
        else f"simulated with the noise of {sweep.device}",
        "measured": f"measured on {sweep.device}",
        "imported": "imported",
    }[sweep.source]
    return (
        f"{data.shots.sum():,} shots at {len(data.theta):,} values of {sweep.name} were {origin}, in "
        f"{shards:,} shard{'s' * (shards > 1)}, and read as {len(data.outcomes):,} outcomes with no readout "
        f"mitigation. The response P(outcome | {sweep.name}) was fitted to every point as "
        f"{calibration.response.description}, a form chosen from the counts. The Fisher information per shot "
        f"is Σ (∂P/∂θ)² / P of that fit. {_TRAINING[calibration.method]} Intervals are 95% likelihood-ratio "
        "intervals, widened for the calibration's own uncertainty and for scatter beyond shot noise. "
        f"{assessment.evaluation.methods}"
    )


def _comparison(assessment: Assessment) -> Table:
    evaluation, unit = assessment.evaluation, assessment.data.sweep.unit
    rows = []
    for shots in SHOTS:
        results = [evaluation.at(name, shots) for name in evaluation.estimators]
        basis = f"measured, {results[0].estimates:,} estimates" if results[0].measured else "predicted"
        scores = [
            with_error(r.score, r.score_stderr) if r.measured else f"{r.score:,.{2 if r.score < 100 else 0}f}"
            for r in results
        ]
        rows.append([f"{shots:,}", f"{results[0].rms_error:.2g}", *scores, basis])
    first, *others = (ESTIMATOR_NAMES[name] for name in evaluation.estimators)
    return Table(
        ["ν", f"RMS error ({unit})" if unit else "RMS error", f"MSE/CRB: {first}", *others, "Basis"], rows
    )
