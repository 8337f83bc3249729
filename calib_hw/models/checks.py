"""The reasons for which a fit's numbers should not be used. Each names its cause and a remedy."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from calib_hw.calibration.response.candidates import CLEAR_TONE, noise_level
from calib_hw.data.arrays import Bools
from calib_hw.data.domain import Range
from calib_hw.models.curve import Curve
from calib_hw.models.misfit import SIGNIFICANCE, Misfit
from calib_hw.models.search import Maxima
from calib_hw.wording import two_digits

# The fall of χ² from a constant. Noise lets the best of a thousand trials gain it about once in 1,000 sweeps.
_SIGNAL = 30.0
# A rival whose χ² is worse by this is a thousand times less likely.
_RIVAL = 2 * np.log(1000)
# Standard errors. A nearer maximum is the same peak, and a further one another explanation.
_DISTANT = 5.0
# The RMS misfit that is tolerated, beside the signal's own. Less would refuse ordinary measured sweeps.
_TOLERATED = 0.15
# With fewer points in a period, the fringe may well be the alias of one that is slightly faster.
_POINTS_A_PERIOD = 3
# Periods in the sweep. A slower fringe, at one analysis phase, looks like a decay.
_LEAST_FRINGE = 0.75
# The ratio of an interval's ends beyond which a scale counts as unknown, by convention.
_VAGUE = 3.0
# These have no aliases, and are what a drift blurs.
_SPREADS = ("decay_time", "width")

Cause = Literal["no signal", "misfit", "second tone", "alias", "out of range", "no decay", "drift", "vague"]


class FitWarning(NamedTuple):
    cause: Cause
    reason: str


def warning_for_fit(
    curve: Curve, maxima: Maxima, misfit: Misfit, bounded: Collection[str]
) -> FitWarning | None:
    """What is wrong with the whole fit, or nothing. The user gave bounds for the unknowns ``bounded``."""
    points = curve.points
    dispersion = max(misfit.dispersion, 1)
    excess = maxima.excess(dispersion)
    best = excess.argmin()
    mean = np.clip(np.average(points.shares, weights=points.shots), 1e-12, 1 - 1e-12)
    poor = misfit.scatter.p_value < SIGNIFICANCE / 10
    if curve.deviance(np.array(mean)) - maxima.deviance[best] < _SIGNAL * dispersion and not poor:
        return FitWarning(
            "no signal",
            f"No signal: the share of outcome {points.outcome} stays near {mean:.2f}, as with a dead qubit. "
            "Check the qubit and the range of the sweep, or take more shots.",
        )
    weights = points.shots / (mean * (1 - mean))
    signal = weights @ (misfit.expected - mean) ** 2
    stray = weights @ (points.shares - misfit.expected) ** 2 * (1 - 1 / dispersion)
    values = curve.convert(maxima.theta)
    domain = curve.domain
    if curve.names[:2] == ["centre", "width"] and values[best, 1] < points.step:
        return FitWarning(
            "vague", "The line is narrower than a step of the sweep. Sweep in finer steps around it."
        )
    # An unknown that is pressed against an end distorts the others. A rate of zero is no such end.
    pressed = domain.at_end(maxima.theta[best], towards=np.ones(1)) | (
        domain.at_end(maxima.theta[best], towards=-np.ones(1)) & ~curve.reciprocal
    )
    pressed &= ~maxima.fixed[best] & np.isin(curve.names, [*curve.model.leading, *bounded])
    if pressed.any():
        return _at_end(curve.names[pressed.argmax()], values[best, pressed.argmax()])
    if curve.model.fringe and len(points.axes) == 1 and (tone := _second_tone(curve, misfit)):
        return tone
    if poor and stray > _TOLERATED**2 * signal:
        return FitWarning(
            "misfit",
            f"The model does not describe the counts: χ² is {dispersion:,.1f} times that of shot noise. "
            "Look at the residuals, and try another model or wider bounds.",
        )
    errors = np.sqrt(misfit.covariance.diagonal() * misfit.factors)
    gaps = np.abs(domain.difference(maxima.theta, maxima.theta[best]))
    # Other shapes move a value too, but the interval spans those.
    contending = (excess < _RIVAL) & (maxima.shape == maxima.shape[best])
    for j in (
        curve.names.index(name) for name in curve.model.leading if name in {*curve.names} - {*_SPREADS}
    ):
        if (rivals := np.flatnonzero(contending & (gaps[:, j] > _DISTANT * errors[j]))).size:
            return FitWarning(
                "alias",
                f"An alias: {curve.names[j]} = {values[rivals[excess[rivals].argmin()], j]:.5g} fits about "
                f"as well as {values[best, j]:.5g}. Add points between these, or give bounds for it.",
            )
    if curve.model.fringe and (name := curve.model.fringe[0]) in curve.names:
        cycles = curve.model.fringe[1](values[best, curve.names.index(name)])
        if cycles * points.span < _LEAST_FRINGE and "phase" in curve.names and not points.signed:
            return FitWarning(
                "vague",
                "Less than one fringe is seen, which cannot be told from a decay. Sweep further, "
                "make the fringe faster, or add a second analysis phase.",
            )
        if cycles * points.step * _POINTS_A_PERIOD > 1 and name not in bounded:
            return FitWarning(
                "alias",
                f"Perhaps an alias: a period has only {1 / (cycles * points.step):.1f} points, and a "
                f"faster fringe gives the same counts. Sweep in finer steps, or give bounds for {name}.",
            )
    return None


def _second_tone(curve: Curve, misfit: Misfit) -> FitWarning | None:
    if misfit.residuals @ misfit.residuals < CLEAR_TONE:
        return None
    points = curve.points
    weights = points.shots / (misfit.expected * (1 - misfit.expected))
    weights = np.minimum(weights, 4 * np.median(weights))
    tones, gains = points.spectrum(points.shares - misfit.expected, weights, *points.band)
    signal = weights @ (misfit.expected - np.average(misfit.expected, weights=weights)) ** 2
    clear = gains.max() > max(CLEAR_TONE * max(noise_level(gains), 1), (_TOLERATED / 2) ** 2 * signal)
    if not clear or abs(tone := tones[gains.argmax()]) * points.span < 1:
        return None
    return FitWarning(
        "second tone",
        f"A second tone: the residuals oscillate at about {tone:.3g} cycles per "
        f"{points.axes[0].unit or 'unit'}, as from charge parity or a coupled neighbour. "
        "Fit a function with two tones.",
    )


def warning_for_parameter(
    curve: Curve, misfit: Misfit, name: str, interval: Range, unbounded: Bools
) -> FitWarning | None:
    """What is wrong with one leading parameter, given whether each end of its interval met the range's."""
    low, high = interval
    if name in _SPREADS and name != curve.names[0] and misfit.drift[0] and high > _VAGUE * low:
        return FitWarning(
            "drift",
            f"The shards differ in {curve.names[0]} so much that it hides {name}. Fit one shard at a time.",
        )
    if name == "decay_time" and (unbounded[1] or high > _VAGUE * low) and high > curve.points.span:
        return FitWarning(
            "no decay",
            f"No decay seen, or too little: decay_time is over {two_digits(low)}. Sweep to longer times.",
        )
    if unbounded.any():
        return _at_end(name, interval[unbounded.argmax()])
    if name in (*_SPREADS, "period", "pi_pulse") and high > _VAGUE * low:
        return FitWarning(
            "vague", f"The counts do not fix {name} within a factor of {_VAGUE:g}. Take more points or shots."
        )
    return None


def _at_end(name: str, end: float) -> FitWarning:
    return FitWarning(
        "out of range",
        f"The counts do not fix {name}: it may lie beyond {end:.5g}. Widen the sweep, or the bounds.",
    )
