"""A calibration's verdict: how well the sensor reads its parameter, and whether it beats the SQL."""

from collections.abc import Iterator

import numpy as np

from calib_hw.calibration.diagnostics.accuracy import SHOTS, Accuracy, middle_range
from calib_hw.calibration.diagnostics.assessment import Assessment
from calib_hw.data.domain import Sweep
from calib_hw.fisher.measured.certificate import angle_allowance
from calib_hw.likelihood.likelihood import Z_95
from calib_hw.verdict import Row, Verdict
from calib_hw.wording import between, listed, two_digits, with_error, with_unit

_ESTIMATORS = {"mlp": "network", "direct": "direct network", "mle": "MLE", "map": "MAP estimator"}
_ESTIMATORS |= {"ideal": "ideal model"}
# The MSE/CRB from which the verdict warns that more shots buy less than they should. It is a convention.
_WASTEFUL = 1.5


def estimator_name(method: str) -> str:
    return _ESTIMATORS.get(method, method)


def fisher_unit(sweep: Sweep) -> str:
    """Such as ``/rad²``. It is empty for a quantity with no unit."""
    return sweep.unit and (f"/{sweep.unit}²" if sweep.unit.isalpha() else f"/({sweep.unit})²")


def calibration_verdict(assessment: Assessment, probe: str) -> Verdict:
    """``probe`` is the subject of the first sentence, such as "The 4-qubit GHZ probe"."""
    rows = (*_on_precision(assessment), *_on_gain(assessment))
    return Verdict(_headline(assessment, probe), rows, tuple(_notes(assessment)))


def _headline(assessment: Assessment, probe: str) -> str:
    result, sweep, gain = assessment.evaluation.headline, assessment.data.sweep, assessment.gain
    error = with_unit(two_digits(result.rms_error), sweep)
    # Always guessing the centre of the range errs by this much.
    if result.rms_error > np.ptp(middle_range(assessment.calibration.theta_range)) / np.sqrt(12):
        return (
            f"{probe} cannot read {sweep.name}: estimates from {result.shots:,} shots err by {error}, which "
            "is no better than a guess."
        )
    reads = f"{probe} reads {sweep.name} to {error} from {result.shots:,} shots"
    if gain is None:
        return f"{reads}."
    if gain.significant:
        return f"{reads}, and beats the standard quantum limit by {with_error(*gain.decibels)} dB."
    return f"{reads}, and shows no gain over the standard quantum limit."


def _on_precision(assessment: Assessment) -> Iterator[Row]:
    result, sweep, found = assessment.evaluation.headline, assessment.data.sweep, assessment.sensitivity
    limits, tested = assessment.calibration.theta_range, middle_range(assessment.evaluation.tested_range)
    averaged = f"the figures below are means from {between(*tested, np.ptp(limits))}"
    yield Row(f"Range of {sweep.name}", with_unit(between(*limits), sweep), averaged)
    estimator = estimator_name(result.estimator)
    if result.measured:
        error, score = (
            with_error(result.rms_error, result.rms_stderr),
            with_error(result.score, result.score_stderr),
        )
        basis = f"root mean square of the {estimator}, on held-out shots"
    else:
        error, score = f"about {two_digits(result.rms_error)}", f"about {two_digits(result.score)}"
        basis = f"root mean square of the {estimator}, predicted from the fit"
    yield Row(f"Error from {result.shots:,} shots", with_unit(error, sweep), basis)
    fisher = f"{with_error(found.mean, found.stderr)} {fisher_unit(sweep)}".rstrip()
    yield Row("Fisher information F", fisher, "per shot; the Cramér-Rao bound is 1/(shots x F)")
    yield Row("Squared error / bound", score, _against_the_bound(result))


def _against_the_bound(result: Accuracy) -> str:
    # A prediction is shown to a tenth, so a smaller distance from 1 is not called a difference.
    margin = max(Z_95 * result.score_stderr, 0 if result.measured else 0.05)
    if abs(result.score - 1) <= margin:
        return "consistent with the bound" if result.score < 2 else "too uncertain to compare"
    return "above the bound" if result.score > 1 else "below the bound, by chance or through a bias"


def _on_gain(assessment: Assessment) -> Iterator[Row]:
    sweep, gain, certificate = assessment.data.sweep, assessment.gain, assessment.certificate
    if gain:
        limit = f"the standard quantum limit (SQL) is F = {sweep.sql:g}"
        yield Row("Gain over the SQL", f"{with_error(*gain.decibels)} dB", limit)
        width = np.ptp(assessment.calibration.theta_range)
        ranges = [with_unit(between(*each, width), sweep) for each in gain.ranges]
        others = f"and {listed(ranges[1:], 1)}, " * bool(ranges[1:]) + "with 95% confidence"
        yield Row("SQL beaten", *((ranges[0], others) if ranges else ("not shown", "anywhere in the range")))
    if certificate and certificate.depth and certificate.sql > 1:
        depth = f"{certificate.depth} of {certificate.sql:g} qubits" if certificate.beats_sql else "not shown"
        yield Row("Entangled", depth, "at least, with 95% confidence" * certificate.beats_sql)


def _notes(assessment: Assessment) -> Iterator[str]:
    sweep, evaluation, certificate = assessment.data.sweep, assessment.evaluation, assessment.certificate
    allowance = angle_allowance(sweep)
    if sweep.sql is None:
        remedy = "import again with --sql" if sweep.source == "imported" else "set sql under [sensor]"
        yield f"No comparison with the standard quantum limit, which is unknown here; {remedy}."
    elif allowance.factor is None:
        yield f"No gain over the standard quantum limit is claimed: {allowance.reason}."
    elif allowance.factor < 1:
        yield f"The gain assumes that {allowance.reason}, and is lowered for that."
    if certificate and (certificate.withheld or allowance.factor is None):
        yield certificate.statement.replace(allowance.reason, "that takes the same tolerance")
    for each in evaluation.series(evaluation.headline.estimator, measured=False):
        if evaluation.headline.shots < each.shots < SHOTS[-1] and each.score > _WASTEFUL:
            score = two_digits(each.score)
            yield f"At {each.shots:,} shots, the squared error may reach {score} times the bound."
            break
    if assessment.drift.detected:
        yield assessment.drift.statement
    yield from assessment.calibration.notes
