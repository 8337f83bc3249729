"""What a lower bound on the Fisher information proves: a gain over the SQL, and a depth of entanglement.

Counts give the information for each programmed radian. Where the true angle φ(θ) moves faster than θ, that
is φ′² times too high, and unentangled qubits pass for entangled ones. So a certificate needs either a limit
on φ′, or a full turn, over which ∫√I dθ = ∫√I dφ whatever the distortion.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from calib_hw.data.arrays import Floats, Ints, Seed
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Sweep
from calib_hw.fisher.measured.chords import chord_information, polygon_length
from calib_hw.fisher.measured.classical import (
    Bound,
    Sample,
    information_bound,
    most_promising,
    split_shots,
)
from calib_hw.fisher.measured.trig_fit import Residuals, TrigFit, fit_rate
from calib_hw.wording import chance

# One-sided, by convention.
CONFIDENCE = 0.95
# The p-value below which a fit is rejected, and so the share of sound counts that get no certificate.
FIT_LEVEL = 0.01
# Counts alone cannot tell one qubit that turns twice as far from two entangled ones, so some limit on the
# mean rate must be assumed. This one is a margin, far beyond the error of any working gate.
MAX_RATE_ERROR = 0.25
# An error a·sin(kθ) in the angle adds k harmonics, to first order in a. Fits make room for k up to this.
DISTORTION_HARMONICS = 2


@dataclass(frozen=True)
class Certificate:
    """A statement about the prepared state, made with 95% confidence or withheld.

    Attributes:
        statement: All of it in plain words, with what it assumes.
        sql: The standard quantum limit, per shot.
        value: The measured lower bound on the quantum Fisher information, with ``stderr``. It allows for
            any error in the angle.
        bound: Its one-sided 95% confidence limit. None where the certificate is withheld.
        beats_sql: Whether ``bound`` exceeds ``sql``.
        depth: At least this many qubits are entangled with each other. None unless the encoding is a
            collective rotation.
        p_value: Of the test that the counts follow the programmed rotation.
        withheld: Why nothing is certified, or None.
    """

    statement: str
    sql: float
    value: float | None = None
    stderr: float | None = None
    bound: float | None = None
    beats_sql: bool = False
    depth: int | None = None
    p_value: float | None = None
    withheld: str | None = None


@dataclass(frozen=True)
class AngleAllowance:
    """What may be claimed from a Fisher information that was measured against the programmed angle.

    Attributes:
        factor: The information for each true radian is at least this share of it: 1/(1 + tolerance)².
            None where the tolerance is unknown, so that no gain over the SQL may be claimed.
        reason: A clause that says what is assumed, or else why nothing is claimed and what would earn it.
    """

    factor: float | None
    reason: str


def angle_allowance(sweep: Sweep) -> AngleAllowance:
    """The one rule by which certificates, gains and lower bounds allow for an error in the angle."""
    tolerance, name = sweep.angle_tolerance, sweep.name
    if tolerance is None:
        where = "--angle-tolerance on import" if sweep.source == "imported" else "[sensor] in the job file"
        return AngleAllowance(
            None,
            f"the true {name} may change faster than the programmed one, which would pass for a gain; state "
            f"the most that it can as angle_tolerance ({where}), such as 0.02 for 2%",
        )
    if tolerance == 0:
        return AngleAllowance(1.0, f"{name} is exactly as programmed")
    reason = f"the true {name} changes at most {100 * tolerance:g}% faster than the programmed one"
    return AngleAllowance(1 / (1 + tolerance) ** 2, reason)


def entanglement_depth(fisher: float, qubits: int) -> int:
    """The depth that a quantum Fisher information under a collective rotation of ``qubits`` proves.

    With entangled groups of at most k qubits, F ≤ s·k² + r², where qubits = s·k + r.
    """
    limits = (qubits // size * size**2 + (qubits % size) ** 2 for size in range(1, qubits))
    return 1 + sum(int(fisher > limit) for limit in limits)


def certify_sweep(data: Dataset, *, seed: Seed = 0, copies: int = 1) -> Certificate | None:
    """The certificate from a calibration's counts; None unless its encoding is a collective rotation.

    Args:
        seed: For splitting the shots.
        copies: How many sensors this one was chosen from, by their counts. The 95% then holds for all of
            them at once.
    """
    if not data.sweep.collective or data.sweep.sql is None:
        return None
    usable = data.shots >= 2
    return certify_rotation(data.theta[usable], data.counts[usable], data.sweep, seed=seed, copies=copies)


def certify_rotation(theta: Floats, counts: Ints, sweep: Sweep, *, seed: Seed, copies: int) -> Certificate:
    """`certify_sweep` for counts of shape (angles, outcomes), with two shots or more at each angle."""
    assert sweep.sql is not None
    tolerance = sweep.angle_tolerance
    degree = round(sweep.sql) + (0 if tolerance == 0 else DISTORTION_HARMONICS)
    fit = TrigFit(theta, degree, counts.sum(axis=1)) if len(theta) else None
    if fit is None or fit.surplus < 2 or not candidate_angles(fit).size:
        return _withhold(
            f"testing the fit takes {2 * degree + 3} distinct angles with two shots or more", sweep
        )
    if tolerance == 0:
        (value, stderr, _), _ = best_bound(fit, *split_shots(counts, seed=seed))
        return certify(value.item(), stderr.item(), fit.residuals(counts), sweep, copies=copies)
    order = np.argsort(theta)
    theta, counts = theta[order], counts[order]
    if tolerance is None:
        return _certify_full_turn(theta, counts, degree, sweep, seed=seed, copies=copies)
    rate = 1.0
    fit = TrigFit(theta, degree, counts.sum(axis=1))
    if fit.p_value(counts) < FIT_LEVEL:
        rate, _ = fit_rate(theta, counts, degree, within=tolerance, level=FIT_LEVEL)
        fit = TrigFit(rate * theta, degree, counts.sum(axis=1))
    information, error = chord_information(fit, *split_shots(counts, seed=seed))
    return certify(rate**2 * information, rate**2 * error, fit.residuals(counts), sweep, copies=copies)


def certify(value: float, stderr: float, residuals: Residuals, sweep: Sweep, *, copies: int) -> Certificate:
    """The certificate for a bound on I for each programmed radian, given how its fit went."""
    allowance = angle_allowance(sweep)
    if allowance.factor is None:
        return _withhold(allowance.reason, sweep, residuals.p_value)
    value, stderr = allowance.factor * value, allowance.factor * stderr
    return _conclude(value, stderr, residuals, sweep, copies=copies, assumption=allowance.reason)


def candidate_angles(fit: TrigFit) -> Floats:
    """Angles at which to look for the most information: within one period, and where the slope is known."""
    middle, reach = (fit.angles.max() + fit.angles.min()) / 2, min(np.ptp(fit.angles) / 2, np.pi)
    angles = np.linspace(middle - reach, middle + reach, 257)
    return angles[fit.resolves(angles)]


def best_bound(fit: TrigFit, training: Sample, held_out: Sample) -> tuple[Bound, float]:
    """`information_bound` at the best of the `candidate_angles`, and that angle.

    The classical information at any angle bounds the same quantum value, if the encoding has one generator.
    """
    angles = candidate_angles(fit)
    levels, slopes = fit.weights(angles), fit.weights(angles, derivative=1)
    best = most_promising(training, levels, slopes)
    return information_bound(training, held_out, levels[best], slopes[[best]]), float(angles[best])


def _certify_full_turn(
    theta: Floats, counts: Ints, degree: int, sweep: Sweep, *, seed: Seed, copies: int
) -> Certificate:
    """F ≥ (∮√I dθ / 2π)² over a true turn, where the counts show the turn by repeating themselves."""
    reason = angle_allowance(sweep).reason
    # The last step of a turn leads back to its first point, so a grid may leave it out.
    reach = np.ptp(theta) + np.median(np.diff(theta))
    if reach < 2 * np.pi * (1 - 1e-6):
        return _withhold(f"{reason}, or sweep a full turn", sweep)
    rate, highest = fit_rate(
        theta, counts, degree, within=MAX_RATE_ERROR, level=FIT_LEVEL / copies, sigmas=_sigmas(copies)
    )
    fit = TrigFit(rate * theta, degree, counts.sum(axis=1))
    if highest * reach < 2 * np.pi:
        return _withhold(f"{reason}, or sweep further, since these counts do not show a full turn", sweep)
    # Points that span less than a true turn are the corners of a polygon inside that turn's closed curve.
    corners = np.flatnonzero(highest * np.abs(theta - theta[len(theta) // 2]) < np.pi)
    length, error = polygon_length(fit, *split_shots(counts, seed=seed), corners)
    root, error = max(length, 0) / (2 * np.pi), error / (2 * np.pi)
    assumption = (
        f"the true {sweep.name} rises with the programmed one, at a mean rate within "
        f"{MAX_RATE_ERROR:.0%} of it, since the bound is a mean over a full turn"
    )
    return _conclude(
        root**2, 2 * root * error, fit.residuals(counts), sweep, copies=copies, assumption=assumption
    )


def _conclude(
    value: float, stderr: float, residuals: Residuals, sweep: Sweep, *, copies: int, assumption: str
) -> Certificate:
    """The certificate for a bound on F for each true radian.

    Jitter of the angle can steepen the fit, and a test with few surplus points seldom notices it. So the
    limit lies below the value by the larger of z standard errors and t √dispersion of them, for Student's t.
    """
    sql = sweep.sql
    p_value = residuals.p_value
    assert sql is not None
    if p_value < FIT_LEVEL:
        reason = (
            f"the counts do not follow the programmed rotation ({chance(p_value)}), as happens when the "
            f"angle is miscalibrated or the noise depends on it, and by chance in {FIT_LEVEL:.0%} of runs; "
            "more shots would tell which"
        )
        return _withhold(reason, sweep, p_value)
    student = -stdtrit(residuals.freedom, (1 - CONFIDENCE) / copies) * np.sqrt(residuals.dispersion)
    bound = float(
        np.clip(value - max(_sigmas(copies), student) * stderr, 0, sql**2 if sweep.collective else np.inf)
    )
    depth = entanglement_depth(bound, round(sql)) if sweep.collective else None
    if bound <= sql:
        finding = f"which does not show a gain over the standard quantum limit of {sql:g}"
    else:
        finding = f"above the standard quantum limit of {sql:g}"
        if depth is not None:
            finding += f", so at least {depth} of its {sql:g} qubits are entangled"
    selection = f", and allows for the choice among {copies} copies" if copies > 1 else ""
    statement = (
        f"With {CONFIDENCE:.0%} confidence the probe's quantum Fisher information is at least "
        f"{rounded_down(bound, sql)}, {finding}. This assumes that {assumption}{selection}."
    )
    return Certificate(statement, sql, value, stderr, bound, bound > sql, depth, p_value)


def rounded_down(bound: float, sql: float) -> str:
    """A confidence limit, to the third digit of the SQL. Rounding up would claim too much."""
    digit = 10 ** (np.floor(np.log10(sql)) - 2)
    return f"{np.floor(bound / digit) * digit:g}"


def _sigmas(copies: int) -> float:
    """The standard errors from a value down to its confidence limit, with Bonferroni's correction."""
    return float(-ndtri((1 - CONFIDENCE) / copies))


def _withhold(reason: str, sweep: Sweep, p_value: float | None = None) -> Certificate:
    assert sweep.sql is not None
    return Certificate(f"No certificate: {reason}.", sweep.sql, p_value=p_value, withheld=reason)
