"""The sections of a report that show a calibration."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.diagnostics.accuracy import SHOTS
from calib_hw.calibration.diagnostics.assessment import Assessment, assess
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Sweep
from calib_hw.fisher.measured.certificate import angle_allowance
from calib_hw.report import accuracy_figures, sensor_figures
from calib_hw.report.calibration_verdict import estimator_name, fisher_unit
from calib_hw.report.page import Section, Table
from calib_hw.wording import between, listed, position, with_error, with_unit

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
    sections = calibration_sections(assess(data, calibration))
    return {name: figure for section in sections for name, figure in section.figures.items()}


def calibration_sections(assessment: Assessment) -> Iterator[Section]:
    data, calibration, drift = assessment.data, assessment.calibration, assessment.drift
    response, evaluation = calibration.response, assessment.evaluation
    caption = (
        f"Dots are the shares of the shots. Lines are the fit: {response.description}. Its chi-square "
        f"per degree of freedom is {response.dispersion:.2f}, where shot noise alone gives 1."
    )
    if len(data.outcomes) > sensor_figures.MAX_CURVES:
        caption += f" The {sensor_figures.MAX_CURVES} commonest of {len(data.outcomes):,} outcomes are drawn."
    if (pooled := sensor_figures.points_in_a_dot(data)) > 1:
        caption += f" Each dot pools {pooled} neighbouring points."
    yield Section("Response", [caption], {"response": sensor_figures.response_figure(data, calibration)})
    fisher = sensor_figures.fisher_figure(assessment)
    yield Section("Fisher information", list(_on_fisher(assessment)), {"fisher": fisher})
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
    yield Section("Terms", tables=[Table((), _terms(data.sweep))])
    yield Section("Methods", [methods(assessment)])


def _on_fisher(assessment: Assessment) -> Iterator[str]:
    found, sweep, gain = assessment.sensitivity, assessment.data.sweep, assessment.gain
    width = np.ptp(assessment.calibration.theta_range)
    peak = f"{with_error(found.peak, found.peak_stderr)} {fisher_unit(sweep)}".rstrip()
    dips = f", except near {listed(position(dip, width) for dip in found.dips)}" * bool(found.dips)
    yield (
        f"F peaks at {peak}, near {sweep.name} = {position(found.best_theta, width)}. It is at least half "
        f"of that from {with_unit(between(*found.good_range, width), sweep)}{dips}."
    )
    if gain and gain.ranges:
        ranges = listed((between(*each, width) for each in gain.ranges), 40)
        yield f"With 95% confidence it beats the SQL from {with_unit(ranges, sweep)}."
    if sweep.sql and not gain:
        yield f"A curve above the SQL shows no gain here: {angle_allowance(sweep).reason}."
    if assessment.certificate:
        yield assessment.certificate.statement
    yield (
        "The band is the fit's 95% interval. Marks are the information that the estimates achieve at ν = "
        f"{sensor_figures.achieved_fisher(assessment).shots:,}: the squared slope of their mean against "
        f"{sweep.name}, over ν times their variance."
    )


def _terms(sweep: Sweep) -> list[tuple[str, str]]:
    name = sweep.name
    return [
        ("±", "One standard error. The 95% interval is about twice as wide on each side."),
        ("ν", "The number of shots behind one estimate."),
        ("Response", f"The probability P of each outcome, as a function of {name}."),
        ("Range", f"The values of {name} that the counts tell apart. Every estimate lies in it."),
        ("Fisher information, F", f"How much one shot says about {name}: Σ (slope of P)² / P."),
        ("Cramér-Rao bound, CRB", "1/(νF), the least mean square error of unbiased estimates."),
        ("MSE, RMS", "The mean square error of the estimates, and its root."),
        ("Bias", "The mean of the estimates, less the true value."),
        ("MLE", f"The maximum-likelihood estimate: the {name} under which the counts are most likely."),
        ("Held-out shots", "Shots that were left out of a calibration, and then used to test it."),
        ("Standard quantum limit, SQL", "The largest F that the same qubits can reach without entanglement."),
        ("Gain", "1/(ν x SQL) over the MSE, in decibels: 3 dB halves the shots that a precision takes."),
        ("Shard", "A part of the run that was taken in one go, such as one job on a device."),
    ]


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
        f"is Σ (∂P/∂{sweep.name})² / P of that fit. {_TRAINING[calibration.method]} Intervals are 95% "
        "likelihood-ratio intervals, widened for the calibration's own uncertainty and for scatter beyond "
        "shot noise. "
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
    first, *others = (estimator_name(name) for name in evaluation.estimators)
    return Table(
        ["ν", f"RMS error ({unit})" if unit else "RMS error", f"MSE/CRB: {first}", *others, "Basis"], rows
    )
