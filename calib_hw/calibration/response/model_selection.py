"""Which bases the counts support, and how much: Bayesian model averaging.

Every plausible basis is fitted, and the response is their average, weighted by evidence. Where the counts
leave the choice open, the models' disagreement becomes part of the response's uncertainty. The thresholds
here are conventions, which the studies `coverage` and `hard_sweeps` in scripts/validation check.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.special import chdtrc

from calib_hw.calibration.response.bases import MAX_COLUMNS, HarmonicBasis, SmoothBasis, SweepBasis
from calib_hw.calibration.response.frequency_search import (
    HarmonicCount,
    count_harmonics,
    find_corner,
    periodogram,
    sample_outcomes,
    tune_frequency,
)
from calib_hw.calibration.response.regression import LinearModel, Observations, Posterior, Regression
from calib_hw.data.dataset import Dataset

# How many outcomes screen the models, and how many judge the contenders.
_SCREENING, _JUDGING = 12, 64
# Gaps in log evidence. This far behind the best, a model gets no more work, or no share (odds of 2%).
_HOPELESS, _NEGLIGIBLE = 12.0, 4.0
# This far ahead of a constant (odds of 20), the response is not flat.
_CLEAR_SIGNAL = 3.0
# Counts vary plainly if shot noise has at most this chance of doing as much, and if they swing by this RMS
# Fisher distance: ±0.05 in a probability near a half, or five times what a phase noise of 20 mrad gives.
_PLAIN_LEVEL, _PLAIN_SWING = 1e-6, 0.1
# A fitted frequency within this share of a stated harmonic is an over-rotation, and five times as likely.
_OVER_ROTATION, _OVER_ROTATION_ODDS = 0.05, 5
_EVIDENCE = attrgetter("evidence")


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

    def to_json(self) -> dict[str, Any]:
        models = [
            {"form": asdict(m.basis), "trait_weights": m.hyperparameters, "dispersion": m.dispersion}
            for m in self.models
        ]
        return {**vars(self), "models": models}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> ModelAverage:
        models = []
        for model in fields["models"]:
            saved = {name: value for name, value in model["form"].items() if name not in ("kind", "span")}
            basis = (SmoothBasis if "size" in saved else HarmonicBasis)(tuple(model["form"]["span"]), **saved)
            models.append(LinearModel(basis, tuple(model["trait_weights"]), model["dispersion"]))
        return cls(tuple(models), tuple(fields["shares"]), fields["flat"])


def select_models(data: Dataset) -> ModelAverage:
    """Weigh the models for a sweep that has shots at every point, in proportion to exp(evidence)."""
    observed = sample_outcomes(data.theta, data.counts, _SCREENING)
    fits = [_refine(_learn(basis, observed), observed)[0] for basis in _candidates(data, observed)]
    fits.sort(key=_EVIDENCE, reverse=True)
    contenders = [fit.model for fit in fits if fit.evidence > fits[0].evidence - _HOPELESS]

    # Weights from raw counts are noisy, so the contenders are judged again under the best one's.
    observed = sample_outcomes(data.theta, data.counts, _JUDGING)
    observed = observed.reweighted(_relearn(contenders[0], observed))
    stated = _stated_frequency(data)
    scored = [pair for model in contenders for pair in _marginalise(model, observed, stated)]
    best = max(evidence for _, evidence in scored)
    kept = sorted((pair for pair in scored if pair[1] > best - _NEGLIGIBLE), key=lambda pair: -pair[1])
    odds = np.exp([evidence - best for _, evidence in kept])
    flat = _is_flat(observed, _relearn(kept[0][0], observed), best)
    return ModelAverage(tuple(model for model, _ in kept), tuple((odds / odds.sum()).tolist()), flat)


def _candidates(data: Dataset, observed: Observations) -> Iterator[SweepBasis]:
    """Harmonics of the stated period, a smooth curve, and harmonics of a fitted one, steady or decaying."""
    span, width = (float(data.theta[0]), float(data.theta[-1])), float(np.ptp(data.theta))
    nyquist, stated = _nyquist(data), _stated_frequency(data)

    def steady(count: HarmonicCount, *, fitted: bool = False) -> HarmonicBasis:
        return HarmonicBasis(span, count.frequency, count.strong, count.strong + 2, fitted=fitted)

    if known := _undersampled_fringe(data, observed):
        # Only what is known beforehand tells this fringe from its slower aliases, so the search stays near.
        yield steady(known)
        frequencies, gains = periodogram(observed, 0.9 * known.frequency, 1.1 * known.frequency)
        peak = float(frequencies[(gains * (1 - np.abs(frequencies / known.frequency - 1))).argmax()])
        fundamentals = [peak]
    else:
        if stated:
            whole = min(count_harmonics(observed, stated * k) for k in (1, 2) if stated * k < nyquist)
            yield steady(whole)
            # An amplitude turns by half the angle.
            if data.sweep.period is None and (half := count_harmonics(observed, stated / 2)) < whole:
                yield steady(half)
        frequencies, gains = periodogram(observed, 1.5 / width, nyquist)  # from a quarter period a sweep
        peak = float(frequencies[gains.argmax()])
        fundamentals = [peak, peak / 2, peak / 3]
        # This size reaches 1.7 times the peak's frequency.
        yield SmoothBasis(span, int(np.clip(0.8 * peak * width, 12, MAX_COLUMNS // 2 - 1)))
        if (corner := find_corner(observed)) is not None:
            yield SmoothBasis(span, 12, corner)
    if len(data.theta) < 6:  # a fitted fringe has four parameters, and needs points to spare
        return
    best = min(tune_frequency(observed, fundamental) for fundamental in fundamentals)
    yield steady(best, fitted=True)
    # A decay or a chirp looks like harmonics of a slower frequency, so the peak gets a try of its own.
    for frequency, strong in [(best.frequency, best.strong), (peak, 1)][: 1 + (best.strong > 1)]:
        if frequency * width > 2 * np.pi and strong <= 4:
            yield HarmonicBasis(span, frequency, strong, strong + 1, envelope=4, fitted=True)


def _nyquist(data: Dataset) -> float:
    """π / step, for the median step. A tight cluster of points may shorten it to an eighth of the mean."""
    steps = np.diff(data.theta)
    return float(np.pi / np.clip(np.median(steps), steps.mean() / 8, steps.mean()))


def _stated_frequency(data: Dataset) -> float | None:
    """That of the stated period. Failing one, an angle may have the period 2π, if the grid can show it."""
    if data.sweep.period is not None:
        return 2 * np.pi / data.sweep.period
    return 1.0 if data.sweep.unit == "rad" and _nyquist(data) > 1 else None


def _undersampled_fringe(data: Dataset, observed: Observations) -> HarmonicCount | None:
    """The fringe that the period and the noiseless circuit foretell, if it has under four points a period."""
    if data.sweep.period is None:
        return None
    stated, limit = 2 * np.pi / data.sweep.period, _nyquist(data) / 2
    # A fringe of full contrast has the frequency √F.
    if (table := data.ideal_response) and (fastest := np.sqrt(table.fisher.max())) > limit:
        ideal = sample_outcomes(table.theta, np.rint(1e9 * table.probabilities).astype(np.int64), _SCREENING)
        return min(count_harmonics(ideal, stated * k) for k in range(1, round(fastest / stated) + 2))
    return count_harmonics(observed, stated) if stated > limit else None


def _learn(basis: SweepBasis, observed: Observations) -> Posterior:
    """Fit a basis, and enlarge it, up to three columns a point, while the log evidence gains 1 or more."""
    fit = Regression(basis, observed).learn()
    while len(fit.scale) < 3 * len(observed.points):
        # If the fit is three standard errors poor, further terms may help even where the last ones are idle.
        poor = fit.model.dispersion > 1 + 3 * np.sqrt(2 / observed.freedom)
        larger = fit.model.basis.grown(np.maximum(fit.determined, poor))
        if larger == fit.model.basis or larger.columns(observed.points[:1]).size > MAX_COLUMNS:
            break
        if (attempt := Regression(larger, observed).learn()).evidence < fit.evidence + 1:
            break
        fit = attempt
    return fit


def _relearn(model: LinearModel, observed: Observations, change: float = 0) -> Posterior:
    """Fit a model again, with its frequency or corner moved by ``change``."""
    return Regression(model.basis.moved(change) if change else model.basis, observed).learn(model)


def _refine(fit: Posterior, observed: Observations) -> tuple[Posterior, float]:
    """Newton's method on the evidence, in a fitted frequency or corner. Also that parameter's error."""
    if (reach := fit.model.basis.reach) is None:
        return fit, 0.0
    error = reach / 30
    for _ in range(3):
        trials = (Regression(fit.model.basis.moved(change), observed) for change in (-error, error))
        below, above = (trial.solve(fit.model).evidence for trial in trials)
        curvature = max((2 * fit.evidence - below - above) / error**2, reach**-2)
        step = float(np.clip((above - below) / (2 * error * curvature), -reach, reach))
        error = curvature**-0.5
        if abs(step) < error / 4:
            break
        fit = max(fit, _relearn(fit.model, observed, step), key=_EVIDENCE)
    return fit, error


def _marginalise(
    model: LinearModel, observed: Observations, stated: float | None
) -> list[tuple[LinearModel, float]]:
    """The model and its evidence, with a fitted frequency or corner integrated out.

    That gives two models, a standard error σ to either side, whose disagreement carries σ into the response's
    error. They share the evidence, times the Occam factor √(2π) σ / (the width of the parameter's prior).
    """
    fit, error = _refine(_relearn(model, observed), observed)
    basis = fit.model.basis
    if basis.reach is None:
        return [(fit.model, fit.evidence)]
    width = np.ptp(basis.span) if isinstance(basis, SmoothBasis) else basis.frequency
    if isinstance(basis, HarmonicBasis) and stated:
        multiple = basis.frequency / stated
        if abs(multiple / max(round(multiple), 1) - 1) < _OVER_ROTATION:
            width /= _OVER_ROTATION_ODDS
    evidence = fit.evidence + np.log(min(np.sqrt(2 * np.pi) * error / width, 1) / 2)
    return [(replace(fit.model, basis=basis.moved(change)), evidence) for change in (-error, error)]


def _is_flat(observed: Observations, fit: Posterior, evidence: float) -> bool:
    """Whether a constant, with a dispersion of its own, has about the evidence of the best fit."""
    freedom, chi_square = observed.freedom, (observed.weights * observed.deviations**2).sum()
    swing_squared = (chi_square - freedom) / observed.shots.sum()
    varies = chdtrc(freedom, chi_square) < _PLAIN_LEVEL and swing_squared > _PLAIN_SWING**2
    # On a few points evidence cannot tell a curve from noise. A plain swing stands if the fit halves its RMS.
    if varies and fit.chi_square < chi_square / 4:
        return False
    # The formula of `Regression.solve`, for the constant column alone.
    dispersion = max(chi_square / (freedom + 2), 1)
    volumes = np.log1p(fit.scale[0] ** 2 * observed.power * observed.weights.sum(axis=0) / dispersion)
    misfit = chi_square / dispersion + (freedom + 2) * np.log(dispersion)
    return bool(evidence < _CLEAR_SIGNAL - (misfit + volumes.sum() - volumes.mean()) / 2)
