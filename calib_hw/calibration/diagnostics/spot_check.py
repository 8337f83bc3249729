"""Whether a calibration still holds, by fresh shots at known angles.

It fails if the counts contradict it. It holds only if they also exclude a bias above a tolerance, all over
the middle of the range. Anything else is inconclusive: at one angle, a dead sensor can look like a sound one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, ndtri

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.diagnostics.accuracy import middle_range
from calib_hw.calibration.inference.goodness_of_fit import misfit_p_value
from calib_hw.calibration.inference.intervals import Estimate
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.formats.objects import count_matrix
from calib_hw.errors import InputError
from calib_hw.likelihood.likelihood import Z_95, Likelihood
from calib_hw.wording import between, chance, listed, position, with_unit

CHECK_LEVEL = 0.01  # the rate at which a sound calibration fails, by convention
DEFAULT_SHOTS = 10_000
# The bias is taken to be a parabola in θ. Five angles fix it, and leave two to contradict it.
_DEGREE, _ANGLES = 2, 5
# The default tolerance leaves room for the confidence limit, and for all but this tail of a sound sensor's
# noise. That makes five standard errors for one sensor.
_TOLERATED_TAIL = 0.001
# It is at most this share of the range. Half the contrast biases the ends of the middle by 0.15 or more.
_TOLERATED_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Check:
    """Fresh counts at n known angles, against what the calibration expects there.

    Attributes:
        outcome: "holds", "fails" or "inconclusive".
        theta: The known angles, shape (n,).
        estimate: What the calibration makes of the counts.
        errors: How far the counts lie from each known angle, in standard errors, shape (n,). This is the
            signed root of the likelihood ratio, which holds at the ends of the range and on other branches.
        p_value: The chance that a sound calibration does this badly.
        tolerance: The bias that matters, in the unit of θ.
        bias_limit: The largest bias in the middle of the range that the counts allow, with 95% confidence.
            It is infinite with fewer than three angles inside the range.
        angles_to_add: Those of the `deciding_angles` that an inconclusive check lacks.
        statement: The finding, in words.
    """

    outcome: Literal["holds", "fails", "inconclusive"]
    theta: Floats
    estimate: Estimate
    errors: Floats
    p_value: float
    tolerance: float
    bias_limit: float
    angles_to_add: tuple[float, ...] = ()
    statement: str = ""

    @property
    def holds(self) -> bool | None:
        """None if the check is inconclusive."""
        return {"holds": True, "fails": False}.get(self.outcome)

    def summary(self) -> dict[str, Any]:
        fields = ("holds", "outcome", "p_value", "tolerance", "bias_limit", "angles_to_add", "statement")
        return {name: getattr(self, name) for name in fields} | {"at": self.theta, "errors": self.errors}


def deciding_angles(calibration: Calibration) -> Floats:
    """Five angles spread evenly over the middle of the range, each moved off any dip in the information."""
    even, step = np.linspace(*middle_range(calibration.theta_range), _ANGLES, retstep=True)
    moves = np.array(sorted(np.linspace(-0.45, 0.45, 19), key=abs))
    nearby = even[:, None] + step * moves
    fisher = calibration.fisher(nearby.ravel()).reshape(nearby.shape)
    nearest = (fisher >= fisher.max(axis=1, keepdims=True) / 2).argmax(axis=1)
    # Rounded as they are printed, so that a user who types them gets the same settings.
    return np.array([float(position(angle, 10 * step)) for angle in even + step * moves[nearest]])


def choose_tolerance(calibration: Calibration, tolerance: float | None, *, copies: int = 1) -> float:
    """The user's tolerance, or else the least that a sound sensor meets with the default angles and shots."""
    if tolerance is not None:
        if not 0 < tolerance < np.inf:
            raise InputError(f"The tolerance cannot be {tolerance}; give the bias that matters, above zero.")
        return float(tolerance)
    theta = deciding_angles(calibration)
    errors = _standard_errors(calibration.response, theta, DEFAULT_SHOTS)
    _, stderr = _fit_bias(calibration.theta_range, theta, np.zeros(len(theta)), errors)
    sigmas = Z_95 - ndtri(_TOLERATED_TAIL / copies)
    least = min(sigmas * stderr.max(), _TOLERATED_SHARE * np.ptp(calibration.theta_range))
    return float(f"{least:.2g}")


def checkable_angles(calibration: Calibration, theta: ArrayLike) -> Floats:
    """The known angles, moved by whole periods onto the sweep. Call it before spending shots on them.

    Raises:
        InputError: If the calibration says nothing about one of them.
    """
    angles, (low, high) = np.atleast_1d(np.asarray(theta, dtype=float)), calibration.response.span
    slack = 1e-3 * (high - low)
    outside = ~((angles >= low - slack) & (angles <= high + slack))
    moved = np.where(outside, low + (angles - low) % (calibration.sweep.period or np.nan), angles)
    if (unknown := ~(moved <= high + slack)).any():
        raise InputError(
            f"The calibration says nothing about {calibration.sweep.name} = "
            f"{position(angles[unknown][0], high - low)}; choose values from {between(low, high)}."
        )
    return moved


def check_calibration(
    calibration: Calibration,
    theta: ArrayLike,
    counts: Any,
    *,
    tolerance: float | None = None,
    copies: int = 1,
) -> Check:
    """Test a calibration on one count vector for each known angle in ``theta``.

    Args:
        tolerance: The bias that matters, in the unit of θ; see `choose_tolerance`. A smaller bias fails the
            check if it is significant, unless the tolerance is given here.
        copies: How many copies are checked together. They share the rate of false alarms.
    """
    response, known = calibration.response, checkable_angles(calibration, theta)
    allowed = choose_tolerance(calibration, tolerance, copies=copies)
    low, high = calibration.theta_range
    matrix, unseen = count_matrix(counts, calibration.outcomes, calibration.sweep.readout)
    filled = np.count_nonzero(matrix.sum(axis=1) + unseen)
    if not len(matrix) == filled == len(known):
        raise InputError(
            f"There are {len(known)} angles for {filled} count vectors with shots; give one each."
        )
    peak, shots = _peaks(calibration, known, matrix), np.maximum(matrix.sum(axis=1), 1)
    errors, p_value = _significance(response, known, peak, matrix, unseen)
    estimate = calibration.estimate(counts)

    # An end of the range stops an estimate, and so hides a bias.
    usable = (np.minimum(known, peak) > low) & (np.maximum(known, peak) < high)
    limit = np.inf
    if len(set(known[usable])) > _DEGREE:
        each = _standard_errors(response, known, shots)
        bias, stderr = _fit_bias((low, high), known[usable], (peak - known)[usable], each[usable])
        limit = float((np.abs(bias) + Z_95 * stderr).max())

    asked = np.atleast_1d(np.asarray(theta, dtype=float))
    check = Check("holds", asked, estimate, errors, p_value, allowed, limit)
    tolerated = tolerance and np.abs(peak - known).max() < tolerance and not estimate.flagged.any()
    if p_value < CHECK_LEVEL / copies and not tolerated:
        check = replace(check, outcome="fails")
    elif limit > allowed:
        wanted = deciding_angles(calibration)
        lacking = wanted[~(np.abs(wanted[:, None] - known[usable]) < 0.02 * (high - low)).any(axis=1)]
        check = replace(check, outcome="inconclusive", angles_to_add=tuple(lacking.tolist()))
    sentences = list(_sentences(check, calibration, int(shots.min())))
    strays = np.abs(estimate.theta - peak) > 2 * _standard_errors(response, peak, shots)
    if strays[usable].any():
        sentences.append(
            f"That tests the response. At these shots '{calibration.method}' adds an error of its own, "
            "which 'mle' would not."
        )
    return replace(check, statement=" ".join(sentences))


def _peaks(calibration: Calibration, known: Floats, counts: Ints) -> Floats:
    """The most likely θ for each row: in the range, or near the known angle where that is outside it."""
    response, (low, high) = calibration.response, calibration.theta_range
    peak = Likelihood(response, (low, high)).peak(counts)
    for row in np.flatnonzero((known < low) | (known > high)):
        reach = np.clip(known[row] + np.array([-1, 1]) * (high - low) / 8, *response.span)
        peak[row] = Likelihood(response, (reach[0], reach[1])).peak(counts[[row]])[0]
    return peak


def _significance(
    response: Response, known: Floats, peak: Floats, counts: Ints, unseen: Ints
) -> tuple[Floats, float]:
    """`Check.errors` and `Check.p_value`, from G = 2 Σ n log(P(peak) / P(known)) over 1 + ν excess variance.

    Up to three tests share the level: of any misfit, of the largest G, and of their sum.
    """
    logs = np.log(response.probabilities(peak) / response.probabilities(known))
    ratios = np.maximum(2 * (counts * logs).sum(axis=1), 0)
    inflation = counts.sum(axis=1) * response.excess_variance(known)
    errors = np.sign(peak - known) * np.sqrt(ratios / (1 + inflation))
    # With two outcomes the misfit at the known angle is G itself, made safe for small counts. With more, the
    # misfit is taken at the peak, so that jitter in θ, which G allows for, does not count as misfit.
    several = len(response.outcomes) > 2
    misfits = misfit_p_value(response, counts, unseen, peak if several else known, fitted=several)
    tests = [misfits.min() * len(known)]
    if several:
        tests.append(chdtrc(1, (errors**2).max()) * len(known))
    if len(known) > 1:
        # The angles share the calibration's error, so it is counted as fully correlated.
        tests.append(chdtrc(len(known), ratios.sum() / (1 + inflation.sum())))
    return errors, float(min(min(tests) * len(tests), 1))


def _standard_errors(response: Response, theta: Floats, shots: Ints | int) -> Floats:
    """√((1/ν + excess variance) / F) of an estimate at each θ."""
    return np.sqrt((1 / shots + response.excess_variance(theta)) / (response.fisher(theta) + 1e-100))


def _fit_bias(
    theta_range: tuple[float, float], theta: Floats, bias: Floats, stderr: Floats
) -> tuple[Floats, Floats]:
    """The weighted least-squares parabola through the biases, and its standard error, along the middle."""
    low, high = middle_range(theta_range)
    design = np.vander((theta - low) / (high - low), _DEGREE + 1) / stderr[:, None]
    # With no cut-off, angles that are too close to fix the parabola give a huge error, as they should.
    weights = np.vander(np.linspace(0, 1, 41), _DEGREE + 1) @ np.linalg.pinv(design, 0)
    return weights @ (bias / stderr), np.linalg.norm(weights, axis=1)


def _sentences(check: Check, calibration: Calibration, shots: int) -> Iterator[str]:
    sweep, width = calibration.sweep, float(np.ptp(calibration.theta_range))
    worst = np.abs(check.errors).argmax()
    place = with_unit(position(check.theta[worst], width), sweep)
    largest = f"{abs(check.errors[worst]):.1f} standard errors at {sweep.name} = {place}"
    where = f"{sweep.name} from {with_unit(between(*middle_range(calibration.theta_range), width), sweep)}"
    tolerance = with_unit(f"{check.tolerance:g}", sweep)
    if check.outcome == "fails":
        off = abs(check.errors[worst]) > 2.5
        cause = f"it is off by {largest}" if off else "the counts do not match its response"
        yield f"The calibration no longer holds ({chance(check.p_value)}): {cause}. Calibrate again."
    elif check.outcome == "holds":
        yield (
            f"The calibration still holds: with 95% confidence, its bias is within the tolerance of "
            f"{tolerance} for {where}."
        )
        yield f"The largest error is {largest} ({chance(check.p_value)})."
    else:
        yield (
            f"Inconclusive: these shots cannot exclude a bias above the tolerance of {tolerance} for {where}."
        )
        if check.angles_to_add:
            more = f", with {DEFAULT_SHOTS:,} shots at each" * (shots < DEFAULT_SHOTS)
            yield f"Add the values {listed(f'{angle:.12g}' for angle in check.angles_to_add)}{more}."
        else:
            yield "Take more shots, here or for the calibration, or set a larger tolerance."
