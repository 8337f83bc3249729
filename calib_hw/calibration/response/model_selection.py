"""Which forms the counts support, and how much.

Every plausible form is fitted, and the response is their average, weighted by evidence. Where the counts
leave the choice open, the forms' disagreement becomes part of the response's uncertainty.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from calib_hw.calibration.response.bases import MAX_COLUMNS, Basis, HarmonicBasis, SmoothBasis
from calib_hw.calibration.response.frequency_search import (
    HarmonicCount,
    count_harmonics,
    find_corner,
    periodogram,
    sample_outcomes,
    tune_frequency,
)
from calib_hw.calibration.response.regression import (
    LinearModel,
    Observations,
    Posterior,
    Regression,
    fitted_probabilities,
)
from calib_hw.data.dataset import Dataset

# How many outcomes screen the forms, and how many judge the contenders.
_SCREENING, _JUDGING = 12, 64
# Gaps in log evidence: behind the best, to get no more work and to get no share; and ahead of a constant.
_HOPELESS, _NEGLIGIBLE, _CLEAR_SIGNAL = 12.0, 4.0, 3.0


@dataclass(frozen=True)
class ModelAverage:
    """The models that a response averages.

    Attributes:
        models: The likeliest first.
        shares: The weight of each. They add up to one.
        flat: Whether a constant explains the counts about as well.
    """

    models: tuple[LinearModel, ...]
    shares: tuple[float, ...]
    flat: bool


def select_models(data: Dataset) -> ModelAverage:
    """Weigh the forms for a sweep that has shots at every point."""
    seen = sample_outcomes(data.theta, data.counts, _SCREENING)
    fits = sorted(
        (_settle(_learn(form, seen), seen)[0] for form in _candidates(data, seen)),
        key=lambda fit: -fit.evidence,
    )
    contenders = [fit.model for fit in fits if fit.evidence > fits[0].evidence - _HOPELESS]

    # Weights from raw counts are noisy, so the contenders are judged again under the best one's.
    seen = sample_outcomes(data.theta, data.counts, _JUDGING)
    seen = seen.expecting(fitted_probabilities(_relearn(contenders[0], seen), data.theta))
    stated = _stated_frequency(data)
    scored = [pair for model in contenders for pair in _spread_out(_relearn(model, seen), seen, stated)]
    best = max(evidence for _, evidence in scored)
    kept = sorted((pair for pair in scored if pair[1] > best - _NEGLIGIBLE), key=lambda pair: -pair[1])
    odds = np.exp([evidence - best for _, evidence in kept])
    flat = _is_flat(seen, _relearn(kept[0][0], seen), best)
    return ModelAverage(tuple(model for model, _ in kept), tuple((odds / odds.sum()).tolist()), flat)


def _candidates(data: Dataset, seen: Observations) -> Iterator[Basis]:
    """Harmonics of the stated period, a free curve, and harmonics of a fitted period, steady or decaying."""
    span, width = (float(data.theta[0]), float(data.theta[-1])), float(np.ptp(data.theta))
    nyquist, stated = _nyquist(data), _stated_frequency(data)
    if known := _unresolved(data, seen):
        # Only what is known beforehand tells this fringe from its slower aliases.
        yield HarmonicBasis(span, known.frequency, known.strong, known.strong + 2)
        frequencies, gains = periodogram(seen, 0.9 * known.frequency, 1.1 * known.frequency)
        peak = float(frequencies[(gains * (1 - np.abs(frequencies / known.frequency - 1))).argmax()])
        fundamentals = [peak]
    else:
        if stated:
            whole = min(count_harmonics(seen, stated * times) for times in (1, 2) if stated * times < nyquist)
            yield HarmonicBasis(span, whole.frequency, whole.strong, whole.strong + 2)
            # An amplitude turns by half the angle.
            if data.sweep.period is None and (half := count_harmonics(seen, stated / 2)) < whole:
                yield HarmonicBasis(span, half.frequency, half.strong, half.strong + 2)
        frequencies, gains = periodogram(seen, 1.5 / width, nyquist)
        peak = float(frequencies[gains.argmax()])
        fundamentals = [peak, peak / 2, peak / 3]
        yield SmoothBasis(span, int(np.clip(0.8 * peak * width, 12, MAX_COLUMNS // 2 - 1)))
        if (corner := find_corner(seen)) is not None:
            yield SmoothBasis(span, 12, corner)
    if len(data.theta) < 6:
        return
    _, strong, frequency = min(tune_frequency(seen, fundamental) for fundamental in fundamentals)
    yield HarmonicBasis(span, frequency, strong, strong + 2, fitted=True)
    # A decay or a chirp looks like harmonics of a slower frequency, so the peak gets a try of its own.
    for fundamental, count in [(frequency, strong), (peak, 1)][: 1 + (strong > 1)]:
        if fundamental * width > 2 * np.pi and count <= 4:
            yield HarmonicBasis(span, fundamental, count, count + 1, envelope=4, fitted=True)


def _nyquist(data: Dataset) -> float:
    """The highest frequency that the grid resolves where it is typical."""
    steps = np.diff(data.theta)
    return float(np.pi / np.clip(np.median(steps), steps.mean() / 8, steps.mean()))


def _stated_frequency(data: Dataset) -> float | None:
    """That of the stated period. Failing one, an angle may have the period 2π, if the grid can show it."""
    if data.sweep.period is not None:
        return 2 * np.pi / data.sweep.period
    return 1.0 if data.sweep.unit == "rad" and _nyquist(data) > 1 else None


def _unresolved(data: Dataset, seen: Observations) -> HarmonicCount | None:
    """The fringe that the period and the noiseless circuit foretell, if it has under four points a period."""
    if data.sweep.period is None:
        return None
    stated, limit = 2 * np.pi / data.sweep.period, _nyquist(data) / 2
    # A fringe of full contrast has the frequency √F.
    if (table := data.ideal_response) and (fastest := np.sqrt(table.fisher.max())) > limit:
        ideal = sample_outcomes(table.theta, np.rint(1e9 * table.probabilities).astype(np.int64), _SCREENING)
        return min(count_harmonics(ideal, stated * times) for times in range(1, round(fastest / stated) + 2))
    return count_harmonics(seen, stated) if stated > limit else None


def _learn(form: Basis, seen: Observations) -> Posterior:
    """Fit a form, and enlarge it for as long as that pays."""
    fit = Regression(form, seen).learn()
    while len(fit.use) < 3 * len(seen.theta):
        # Terms just past the last may be what is missing, even where the last ones are idle.
        poor = fit.model.dispersion > 1 + 3 * np.sqrt(2 / seen.cells)
        if (larger := fit.model.form.grown(np.maximum(fit.use, poor))) is None:
            break
        attempt = Regression(larger, seen).learn()
        if attempt.evidence < fit.evidence + 1:
            break
        fit = attempt
    return fit


def _relearn(model: LinearModel, seen: Observations) -> Posterior:
    return Regression(model.form, seen).learn(model)


def _reach(form: Basis) -> float | None:
    """The change in a form's fitted frequency or corner that alters it thoroughly, if it has either."""
    width = form.span[1] - form.span[0]
    if isinstance(form, SmoothBasis):
        return None if form.corner is None else width / 20
    return min(1 / (width * form.strong), form.frequency / 4) if form.fitted else None


def _turned(model: LinearModel, change: float) -> LinearModel:
    form = model.form
    if isinstance(form, HarmonicBasis):
        return replace(model, form=replace(form, frequency=float(form.frequency + change)))
    return replace(model, form=replace(form, corner=float((form.corner or 0) + change)))


def _settle(fit: Posterior, seen: Observations) -> tuple[Posterior, float]:
    """The fit with its nonlinear parameter at the peak of the evidence, and that parameter's error."""
    if (reach := _reach(fit.model.form)) is None:
        return fit, 0.0
    error = reach / 30
    for _ in range(3):
        trials = (_turned(fit.model, change) for change in (-error, error))
        below, above = (Regression(trial.form, seen).solve(trial).evidence for trial in trials)
        curvature = max((2 * fit.evidence - below - above) / error**2, reach**-2)
        step = float(np.clip((above - below) / (2 * error * curvature), -reach, reach))
        error = curvature**-0.5
        if abs(step) < error / 4:
            break
        fit = max(fit, _relearn(_turned(fit.model, step), seen), key=lambda option: option.evidence)
    return fit, error


def _spread_out(fit: Posterior, seen: Observations, stated: float | None) -> list[tuple[LinearModel, float]]:
    """Models with their evidence. A fitted frequency or corner gives two, a standard error to either side.

    Their disagreement carries that error into the response's, and the evidence pays for the freedom.
    """
    form = fit.model.form
    if _reach(form) is None:
        return [(fit.model, fit.evidence)]
    fit, error = _settle(fit, seen)
    latitude = form.span[1] - form.span[0] if isinstance(form, SmoothBasis) else form.frequency
    if isinstance(form, HarmonicBasis) and stated:
        multiple = form.frequency / stated
        # A slight over-rotation is far likelier than any other frequency.
        if abs(multiple / max(round(multiple), 1) - 1) < 0.05:
            latitude /= 5
    evidence = fit.evidence + np.log(min(2.5 * error / latitude, 1) / 2)
    return [(_turned(fit.model, change), evidence) for change in (-error, error)]


def _is_flat(seen: Observations, fit: Posterior, evidence: float) -> bool:
    """Whether a constant, with or without scatter, does about as well as the best fit."""
    chi_square = (seen.weights * seen.deviations**2).sum()
    dispersion = max(chi_square / (seen.cells + 2), 1)
    # On a few points evidence cannot tell a curve from scatter, but a swing of a tenth is no scatter.
    if chi_square > 3 * seen.cells + 20 + seen.shots.sum() / 100 and fit.chi_square < chi_square / 4:
        return False
    # The constant pays for its level as the forms do.
    level = np.log1p(fit.scale[0] ** 2 * seen.power * seen.weights.sum(axis=0) / dispersion)
    cost = chi_square / dispersion + (seen.cells + 2) * np.log(dispersion) + level.sum() - level.mean()
    return bool(evidence < _CLEAR_SIGNAL - cost / 2)
