"""The accuracy that a sweep's calibration is expected to have, from the device's reported errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from calib_hw.calibration.accuracy.accuracy import Accuracy
from calib_hw.calibration.accuracy.advice import on_hidden_wander, regime_advice
from calib_hw.calibration.calibration import expected_wander
from calib_hw.calibration.inference.priors import marginals, prior_on
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.calibration.shot_planning import ShotShares, forecast, plan_purchase, share_among_circuits
from calib_hw.data.domain import Domain, Sweep, as_theta
from calib_hw.data.experiment import Setting, wanted_shots
from calib_hw.job_file.estimator import EstimatorTable
from calib_hw.kinds.base import PrecisionTarget, Prediction
from calib_hw.likelihood.likelihood import Likelihood
from calib_hw.verdict import Table, Verdict
from calib_hw.wording import heading, with_unit

# The shots of one estimate, for which the best split among several circuits is shown.
_SHARED_SHOTS = [100, 1_000, 10_000]


def only_advice(sentence: str) -> Prediction:
    """Where no accuracy can be predicted."""
    return Prediction(Verdict("", notes=(sentence,)), {"advice": (sentence,)})


def predict_accuracy(
    response: BaseResponse,
    domain: Domain,
    grid: Sequence[Setting],
    sweep: Sweep,
    estimator: EstimatorTable,
    target: PrecisionTarget | None,
    *,
    backend_wanders: bool,
) -> Prediction:
    """``grid`` has the settings of one of the sensor's circuits, which all share their points."""
    theta, shots = as_theta(np.array([setting.values for setting in grid])), wanted_shots(grid)
    periods = [axis.period for axis in sweep.axes] or sweep.period
    wander = expected_wander(
        True if backend_wanders and estimator.wander is None else estimator.wander, sweep
    )
    accuracy = forecast(response, theta, shots, theta_range=domain, period=periods, wander=wander)
    has_several_circuits = len(response.circuits) > 1

    options = estimator.options()
    advice: list[str] = []
    if options["method"] == "direct":
        advice.append("That accuracy is the MLE's, which 'direct' reaches only within these limits.")
    if len(domain) == 1:
        [prior] = marginals(prior_on(options["prior"], domain.names), 1)
        advice += regime_advice(
            response,
            theta,
            shots,
            theta_range=domain.ranges,
            method=options["method"],
            prior=prior,
            vector_shots=options.get("vector_shots"),
        )
    if wander and not Likelihood(response, domain, wander=wander).corrects:
        advice.append(on_hidden_wander(" or ".join(domain.names)))
    if wander and sweep.source == "simulated" and not backend_wanders:
        advice.append(
            "The simulator itself is steady; to rehearse wander, set wander = true under [backend]."
        )
    if not accuracy:
        advice.append("These shots are too few to show the response; raise 'shots' under [grid].")

    fields: dict[str, Any] = {"domain": domain, "accuracy": accuracy, "advice": tuple(advice)}
    tables, notes = [], list(advice)
    if accuracy:
        tables.append(_accuracy_table(accuracy, domain))
        assumed = "This assumes no scatter beyond shot noise. A run allows for any that it cannot rule out."
        if wander:
            assumed = (
                "This is for later use, when readout and gate errors have wandered as they do in a week."
            )
        notes.insert(0, assumed)
    if has_several_circuits and len(domain) == 1:
        fields["shares"] = tuple(share_among_circuits(response, domain, _SHARED_SHOTS))
        tables.append(_shares_table(fields["shares"], domain))
    if target:
        # A ladder's fringes are too fast for as few points as it has terms, so it keeps the job's.
        least = {"least_points": len(grid)} if has_several_circuits else {}
        fields["purchase"] = plan_purchase(
            response, **vars(target), theta_range=domain, period=sweep.period, wander=wander, **least
        )
        notes.append(fields["purchase"].statement)
    return Prediction(Verdict("", notes=tuple(notes), tables=tuple(tables)), fields)


def _accuracy_table(accuracies: Sequence[Accuracy], domain: Domain) -> Table:
    spans = [with_unit(f"{axis.low:.4g} to {axis.high:.4g}", axis) for axis in domain.axes]
    if len(domain) > 1:
        ranges = (f"{name} from {span}" for name, span in zip(domain.names, spans, strict=True))
        caption = f"Predicted accuracy in mid-range, for {' and '.join(ranges)}:"
        errors = [heading(f"RMS error of {axis.name}", axis) for axis in domain.axes]
    else:
        where = "round the circle, from" if domain.circular.all() else "in mid-range, for the range"
        caption = f"Predicted accuracy {where} {spans[0]}:"
        errors = [heading("RMS error", domain.axes[0])]
    rows = [["shots an estimate", *errors, "MSE/CRB"]]
    for accuracy in accuracies:
        rms_errors = [f"{error:.2g}" for error in np.ravel(accuracy.rms_error)]
        rows.append([f"{accuracy.shots:,}", *rms_errors, f"{accuracy.score:.2f}"])
    return Table(caption, rows)


def _shares_table(splits: Sequence[ShotShares], domain: Domain) -> Table:
    rows = [["shots", *splits[0].shots, heading("RMS error", domain.axes[0]), "if equal"]]
    for split in splits:
        shots = [f"{shots:,}" for shots in (sum(split.shots.values()), *split.shots.values())]
        rows.append([*shots, f"{split.rms_error:.2g}", f"{split.equal_rms_error:.2g}"])
    caption = "The table is for equal shares of the shots. With an exact calibration, the best split is:"
    return Table(caption, rows)
