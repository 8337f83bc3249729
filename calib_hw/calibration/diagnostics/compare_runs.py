"""What changed between two runs of one sensor.

A change is weighed against shot noise, and against how much the shards of one run differ among themselves:
under phase noise, two runs of an unchanged sensor differ by more than shot noise.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from calib_hw.calibration.diagnostics.shard_drift import DRIFT_LEVEL
from calib_hw.calibration.diagnostics.shift_and_contrast import ShiftAndContrast
from calib_hw.calibration.inference.branches import Range
from calib_hw.calibration.inference.goodness_of_fit import misfit_p_value
from calib_hw.calibration.inference.identifiable_range import choose_range
from calib_hw.calibration.response.fitting import fit_response
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Sweep
from calib_hw.errors import InputError
from calib_hw.likelihood.likelihood import Likelihood
from calib_hw.wording import about_shots, between, chance, position, with_error, with_unit

_TESTS = 4  # of the shift, the contrast, the Fisher information and the shape
_NEWTON_STEPS = 8
# Below this, as with one shard a run and a small pilot, the shards say nothing of the noise between them.
_LEAST_FREEDOM = 0.9


@dataclass(frozen=True)
class Change:
    """One quantity in the later run, less its value in the earlier.

    Attributes:
        freedom: The degrees of freedom of ``stderr``, where it rests on the scatter of the shards.
    """

    value: float
    stderr: float
    freedom: float = np.inf

    @property
    def p_value(self) -> float:
        """Of Student's two-sided t-test."""
        return float(2 * stdtr(self.freedom, -abs(self.value / self.stderr)))

    @property
    def significant(self) -> bool:
        return self.p_value < DRIFT_LEVEL / _TESTS


@dataclass(frozen=True, eq=False)
class Comparison:
    """A later run against an earlier one.

    Attributes:
        shift: The later response at θ is the earlier one at θ plus this.
        contrast: The relative change in how far the probabilities swing.
        fisher: The change in Fisher information per shot, where it is surely highest, after the shift.
        theta: Angles in the earlier run's range at which the sensor is informative, shape (n,).
        bias: The error that the earlier calibration would now make at each, shape (n,).
        bias_stderr: Its standard error, shape (n,).
        p_value: The chance that an unchanged sensor gives runs this different.
        verdict: The findings, in words.
    """

    shift: Change
    contrast: Change
    fisher: Change
    theta: Floats
    bias: Floats
    bias_stderr: Floats
    p_value: float
    verdict: tuple[str, ...] = ()

    @property
    def changed(self) -> bool:
        return self.p_value < DRIFT_LEVEL

    def summary(self) -> dict[str, Any]:
        changes = {name: getattr(self, name) for name in ("shift", "contrast", "fisher")}
        return {
            "changed": self.changed,
            "p_value": self.p_value,
            **{name: {**vars(change), "significant": change.significant} for name, change in changes.items()},
            **{name: getattr(self, name).tolist() for name in ("theta", "bias", "bias_stderr")},
            "verdict": list(self.verdict),
        }


@dataclass(frozen=True)
class _RunFit:
    """One run's shift and change of contrast against a reference. Arrays hold those two, shape (2,).

    Attributes:
        variance: From shot noise, or from the scatter of the points about the run's curve if that is more.
        shard_squares: Σ e² over the shards, where e is what a shard's residuals add to ``change``.
        shards: Their effective number, 1 / Σ share², from their shares of the shots.
        jitter: The shift's ``variance`` over that of shot noise alone. It is 1 on a steady sensor.
    """

    change: Floats
    variance: Floats
    shard_squares: Floats
    shards: float
    jitter: float = 1.0


def compare_runs(earlier: Dataset, later: Dataset, *, theta_range: Range | None = None) -> Comparison:
    """Compare two sweeps of one sensor where they overlap. Their grids and shots may differ.

    Args:
        theta_range: The range of the earlier calibration, if the user named one.
    """
    earlier, later = _on_all_outcomes(earlier, later), _on_all_outcomes(later, earlier)
    old, new = fit_response(earlier, covering=theta_range), fit_response(later)
    low, high = choose_range(old, theta_range, preferred=earlier.sweep.theta_range)
    common = max(earlier.theta[0], later.theta[0]), min(earlier.theta[-1], later.theta[-1])
    if max(low, common[0]) >= min(high, common[1]):
        raise InputError(
            f"The later sweep does not reach the earlier one's range, {between(low, high)}; "
            "compare runs over the same range."
        )
    theta = np.linspace(max(low, common[0]), min(high, common[1]), 41)
    before, after = _fit_run(earlier, old, old, common), _fit_run(later, new, old, common)
    shard_noise, freedom = _shard_noise(before, after)
    stderrs = np.sqrt(before.variance + after.variance + shard_noise)
    shift, contrast = map(Change, (after.change - before.change).tolist(), stderrs.tolist(), [freedom] * 2)

    # The other two tests are made after the shift, or they would count its noise as a change.
    aligned = np.clip(theta - shift.value, *new.span)
    # A fit's errors allow for its dispersion, a mean over all directions. Jitter in θ lies along one of them.
    jitter = max(before.jitter / max(old.dispersion, 1), after.jitter / max(new.dispersion, 1), 1)
    errors = np.hypot(old.fisher_stderr(theta), new.fisher_stderr(aligned)) * np.sqrt(jitter)
    best = (old.fisher(theta) + new.fisher(aligned) - 2 * errors).argmax()
    peak, mean = theta[best], old.probabilities(theta).mean(axis=0)
    by_contrast = (old.scores(peak) ** 2 * (old.probabilities(peak) + mean)).sum()  # ∂F/∂c
    error = np.sqrt(errors[best] ** 2 + by_contrast**2 * shard_noise[1])
    fisher = Change(float(new.fisher(aligned[best]) - old.fisher(peak)), float(error), freedom)
    shape = _shape_p_value(old, new, common, shift.value, jitter)
    p_values = shift.p_value, contrast.p_value, fisher.p_value, shape

    theta = theta[old.fisher(theta) > old.fisher(theta).mean() / 3]
    bias = Likelihood(old, (low, high)).peak(new.probabilities(theta)) - theta
    variance = (old.calibration_variance(theta) + new.calibration_variance(theta)) / old.fisher(theta)
    variance = jitter * variance + shard_noise[0] + shard_noise[1] * _bias_by_contrast(old, theta, mean) ** 2
    found = Comparison(
        shift, contrast, fisher, theta, bias, np.sqrt(variance), min(_TESTS * min(p_values), 1)
    )
    return replace(found, verdict=(*_verdict(found, earlier.sweep, old, peak), *_on_shards(freedom)))


def _on_all_outcomes(data: Dataset, other: Dataset) -> Dataset:
    """``data`` with a column for every outcome of either run, in an order that both agree on."""
    if data.sweep.readout != other.sweep.readout or not set(data.outcomes) & set(other.outcomes):
        raise InputError(
            f"The runs have different outcomes ({', '.join(data.outcomes[:3])} against "
            f"{', '.join(other.outcomes[:3])}); compare runs of one sensor, with one readout."
        )
    if data.outcomes == other.outcomes:
        return data
    outcomes = np.union1d(data.outcomes, other.outcomes)
    shard_counts = np.zeros((*data.shard_counts.shape[:2], len(outcomes)), dtype=np.int64)
    shard_counts[..., np.searchsorted(outcomes, data.outcomes)] = data.shard_counts
    return replace(data, outcomes=tuple(outcomes.tolist()), shard_counts=shard_counts)


def _fit_run(data: Dataset, own: Response, reference: Response, common: Range) -> _RunFit:
    """The shift and change of contrast that best take ``reference`` to the counts, by Gauss-Newton steps."""
    inside = (data.theta >= common[0]) & (data.theta <= common[1])
    mean, change = reference.probabilities(np.linspace(*common, 101)).mean(axis=0), np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        shifted = data.theta + change[0]
        moved = np.clip(shifted, *reference.span)
        # A point that is shifted off the reference has nothing to be compared with.
        used = inside & (np.abs(moved - shifted) < 0.01 * np.ptp(common))
        model = ShiftAndContrast(reference, moved, mean)
        (step, contrast), variance = model.fit(data.counts * used[:, None], model.probabilities)
        if np.isnan(step):
            return _RunFit(change, np.full(2, np.inf), np.zeros(2), 1)
        # The contrast enters linearly, and scales the step in θ. The floor keeps a dead sensor's finite.
        scale = np.array([max(1 + contrast, 0.5), 1])
        change = np.array([change[0] + step / scale[0], contrast])

    influence = model.influence(data.shots * used) * used[:, None] / scale[:, None, None]
    shots = data.shard_counts.sum(axis=2)
    moves = np.einsum("mio,sio->msi", influence, data.shard_counts)
    moves -= (influence * own.probabilities(data.theta)).sum(axis=2)[:, None] * shots
    spare = max(1 - own.terms / len(data.theta), 1 / len(data.theta))
    by_point = (moves.sum(axis=1) ** 2).sum(axis=1) / spare
    shares = shots @ used / (shots @ used).sum()
    by_shard = moves.sum(axis=2) - moves.sum(axis=(1, 2))[:, None] * shares
    excess = np.maximum(by_point * scale**2 / variance, 1)
    shards = float(1 / (shares @ shares))
    return _RunFit(change, excess * variance / scale**2, (by_shard**2).sum(axis=1), shards, excess[0])


def _shard_noise(*runs: _RunFit) -> tuple[Floats, float]:
    """The variance (2,) that noise from shard to shard adds to a change, and its degrees of freedom.

    With the variance τ² between shards, a run of s shards has E Σ e² = (1 - 1/s) (variance + τ²/s). An
    unchanged sensor has one τ², so both runs estimate it together, and it adds τ² Σ 1/s.
    """
    freedom = sum(run.shards - 1 for run in runs)
    if freedom < _LEAST_FREEDOM:
        return np.zeros(2), np.inf
    excess = sum(
        run.shards**2 * run.shard_squares - run.shards * (run.shards - 1) * run.variance for run in runs
    )
    return np.fmax(excess / freedom, 0) * sum(1 / run.shards for run in runs), freedom


def _bias_by_contrast(response: Response, theta: Floats, mean: Floats) -> Floats:
    """The bias that a unit change of contrast causes, Σ (∂ log P/∂θ) (P - P̄) / F, shape (n,)."""
    return -response.scores(theta) @ mean / response.fisher(theta)


def _shape_p_value(old: Response, new: Response, common: Range, shift: float, jitter: float) -> float:
    """Any difference but the shift: the new response, as the counts that it is worth, against the old."""
    theta = np.linspace(*common, int(max(old.terms, new.terms)) + 3)[1:-1]
    theta = theta[(theta + shift >= old.span[0]) & (theta + shift <= old.span[1])]
    if not len(theta):
        return 0.0
    variance = jitter * new.calibration_variance(theta) + (jitter - 1) * old.calibration_variance(theta)
    counts = new.probabilities(theta) / (variance[:, None] + 1e-15)
    unseen = np.zeros(len(theta), dtype=np.int64)
    return float(misfit_p_value(old, counts, unseen, theta + shift, fitted=False).min() * len(theta))


def _verdict(found: Comparison, sweep: Sweep, old: Response, peak: float) -> Iterator[str]:
    def amount(value: float, stderr: float) -> str:
        return ("+" if value > 0 else "") + with_error(value, stderr)

    def judged(text: str, change: Change) -> str:
        return f"{text} ({'significant' if change.significant else 'within noise'})."

    def place(theta: float) -> str:
        return f"{sweep.name} = {with_unit(position(theta, np.ptp(found.theta) or abs(theta) or 1), sweep)}"

    shift, contrast, fisher = found.shift, found.contrast, found.fisher
    finding = "The sensor has changed" if found.changed else "No change shows between the two runs"
    yield f"{finding} ({chance(found.p_value)})."
    if abs(contrast.value) > 1 or np.isinf(shift.stderr):
        yield "The response has another shape, which no offset or change of contrast describes."
    else:
        yield judged(f"Offset of {sweep.name}: {with_unit(amount(shift.value, shift.stderr), sweep)}", shift)
        yield judged(f"Contrast: {amount(100 * contrast.value, 100 * contrast.stderr)} %", contrast)
    change = f"{amount(fisher.value, fisher.stderr)}, from {old.fisher(peak):.3g}"
    yield judged(f"Fisher information at {place(peak)}: {change}", fisher)
    if found.changed:
        # The bias that is surely largest, since the largest of all is often the noisiest.
        worst = (np.abs(found.bias) - 2 * found.bias_stderr).argmax()
        bias = with_unit(amount(found.bias[worst], found.bias_stderr[worst]), sweep)
        excess = np.mean((found.bias**2 - found.bias_stderr**2) * old.fisher(found.theta))
        matters = f" Its bias outweighs shot noise from {about_shots(1 / excess)}." if excess > 0 else ""
        yield f"The earlier calibration would now be off by {bias} at {place(found.theta[worst])}.{matters}"


def _on_shards(freedom: float) -> Iterator[str]:
    if np.isinf(freedom):
        yield "Neither run has shards to show its own phase noise, which would pass here for a change."
    elif (needed := -stdtrit(freedom, DRIFT_LEVEL / _TESTS / 2)) > 5:
        yield (
            f"The runs have too few shards to measure their own noise well, so a change counts only from "
            f"{needed:.0f} standard errors. More shards would lower that to about 3."
        )
