"""What changed between two runs of one sensor.

A change is weighed against shot noise, and against how much the shards of one run differ among themselves:
under phase noise, two runs of an unchanged sensor differ by more than shot noise.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calib_hw.calibration.accuracy.tested_points import diagonal, dispersion, information, most_terms
from calib_hw.calibration.drift.run_differences import Change, Comparison, describe
from calib_hw.calibration.drift.shift_and_contrast import (
    ShiftAndContrast,
    fit_shift_and_contrast,
)
from calib_hw.calibration.inference.identifiable_range import fit_on_domain
from calib_hw.calibration.inference.intervals import misfit_p_value
from calib_hw.calibration.response.fitting import fit_response
from calib_hw.calibration.response.joint import JointResponse
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Domain
from calib_hw.errors import InputError
from calib_hw.likelihood.likelihood import Likelihood
from calib_hw.wording import listed, region

_NODES = 41  # at which the responses are compared
# Below this, as with one shard a run and a small pilot, the shards say nothing of the noise between them.
_LEAST_FREEDOM = 0.9


@dataclass(frozen=True)
class _RunFit:
    """One run's shifts and change of contrast against a reference. Arrays have shape (p + 1,).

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


def compare_runs(earlier: Dataset, later: Dataset, *, theta_range: Any = None) -> Comparison:
    """Compare two sweeps of one sensor where they overlap. Their grids and shots may differ.

    Args:
        theta_range: The range of the earlier calibration, or one for each unknown, if the user named any.
    """
    earlier, later = _on_all_outcomes(earlier, later)
    old, domain = fit_on_domain(earlier, theta_range, None)
    new = fit_response(later)
    if isinstance(old, JointResponse):
        new = replace(new, shares=old.shares)
    common = earlier.domain.overlap(later.domain)
    tested = domain.overlap(common)
    if (tested.width <= 0).any():
        raise InputError(
            f"The later sweep does not reach the earlier one's range, {region(domain)}; compare runs over "
            "the same range."
        )
    theta = tested.spread(_NODES)
    bias = domain.difference(Likelihood(old, domain).mean_peak(new.probabilities(theta)), theta)
    before = _fit_run(earlier, old, old, common, start=np.zeros(len(domain)))
    after = _fit_run(later, new, old, common, start=np.median(bias, axis=0))
    shard_noise, freedom = _shard_noise(before, after)
    differences = after.change - before.change
    stderrs = np.sqrt(before.variance + after.variance + shard_noise)
    tests = len(domain) + 3  # each shift, the contrast, the Fisher information and the shape
    *shifts, contrast = (
        Change(value, stderr, freedom, tests)
        for value, stderr in zip(differences.tolist(), stderrs.tolist(), strict=True)
    )

    # The other tests are made after the shift, or they would count its noise as a change. A fit's errors
    # allow for its dispersion, a mean over all directions, but jitter in θ lies along few of them.
    shift = differences[:-1]
    jitter = max(before.jitter / max(dispersion(old), 1), after.jitter / max(dispersion(new), 1), 1)
    fisher, peak = None, None
    if len(domain) == 1:
        value, stderr, peak = _fisher_change(old, new, theta, shift, jitter, shard_noise[-1])
        fisher = Change(value, stderr, freedom, tests)
    p_values = [change.p_value for change in (*shifts, contrast, fisher) if change]
    p_value = min(tests * min(*p_values, _shape_p_value(old, new, common, shift, jitter)), 1)

    bounds = np.linalg.inv(information(old, theta))
    model = ShiftAndContrast(old, theta, old.circuit_probabilities(theta).mean(axis=0))
    scores = old.derivatives(theta).reshape(len(theta), -1, len(domain))
    by_contrast = np.einsum("npq,noq,no->np", bounds, scores, model.slopes[-1] / model.probabilities)
    fits = jitter * (old.calibration_variance(theta) + new.calibration_variance(theta))
    variance = fits[:, None] * diagonal(bounds) + shard_noise[:-1] + shard_noise[-1] * by_contrast**2
    sharpness = 1 / (diagonal(bounds) @ domain.width**-2)
    kept = sharpness > sharpness.mean() / 3
    stderr = np.sqrt(variance).reshape(theta.shape)
    comparison = Comparison(tuple(shifts), contrast, fisher, theta[kept], bias[kept], stderr[kept], p_value)
    return replace(comparison, verdict=(*describe(comparison, domain, old, peak),))


def _on_all_outcomes(earlier: Dataset, later: Dataset) -> tuple[Dataset, Dataset]:
    """Both, with a column for every outcome of either run, in an order that they agree on."""
    runs = earlier.by_circuit(), later.by_circuit()
    for what, ours, theirs in (
        ("circuits", sorted(runs[0]), sorted(runs[1])),
        ("unknowns", *([axis.name for axis in run.sweep.axes] or ["one"] for run in (earlier, later))),
    ):
        if ours != theirs:
            raise InputError(
                f"The runs have different {what} ({listed(ours)} against {listed(theirs)}); compare runs of "
                "one sensor."
            )
    for name in runs[0]:
        one, other = runs[0][name].outcomes, runs[1][name].outcomes
        if earlier.sweep.readout != later.sweep.readout or not set(one) & set(other):
            raise InputError(
                f"The runs have different outcomes ({listed(one, 3)} against {listed(other, 3)}); compare "
                "runs of one sensor, with one readout."
            )
        if one != other:
            outcomes = np.union1d(one, other)
            for run in runs:
                counts = np.zeros((*run[name].shard_counts.shape[:2], len(outcomes)), dtype=np.int64)
                counts[..., np.searchsorted(outcomes, run[name].outcomes)] = run[name].shard_counts
                run[name] = replace(run[name], outcomes=tuple(outcomes.tolist()), shard_counts=counts)
    return Dataset.join(runs[0]), Dataset.join({name: runs[1][name] for name in runs[0]})


def _fit_run(
    data: Dataset, fitted: Response, reference: Response, common: Domain, *, start: Floats
) -> _RunFit:
    """The shifts and change of contrast that best take ``reference`` to a run, with the run's noise."""
    fit = fit_shift_and_contrast(reference, data.theta, data.counts, common, start=start)
    change, variance, used = fit.change, fit.variance, fit.used[:, None]
    if np.isinf(variance[0]):
        return _RunFit(change, variance, np.zeros(len(change)), 1)

    influence = fit.model.influence(data.counts * used) * used / fit.scale[:, None, None]
    expected = fitted.circuit_probabilities(data.theta)
    residuals = (shard - fitted.circuit_totals(shard) * expected for shard in data.shard_counts)
    moves = np.stack([(influence * residual).sum(axis=2) for residual in residuals], axis=1)
    spare = max(1 - most_terms(fitted) / len(used), 1 / len(used))
    excess = np.maximum((moves.sum(axis=1) ** 2).sum(axis=1) / spare / variance, 1)
    shots = data.shard_counts.sum(axis=2) @ used[:, 0]
    shares = shots / shots.sum()
    by_shard = moves.sum(axis=2) - moves.sum(axis=(1, 2))[:, None] * shares
    variance = np.nan_to_num(excess * variance, nan=np.inf)
    return _RunFit(
        change, variance, (by_shard**2).sum(axis=1), float(1 / (shares @ shares)), excess[:-1].max()
    )


def _shard_noise(*runs: _RunFit) -> tuple[Floats, float]:
    """The variance that noise from shard to shard adds to a change, and its degrees of freedom.

    With the variance τ² between shards, a run of s shards has E Σ e² = (1 - 1/s) (variance + τ²/s). An
    unchanged sensor has one τ², so both runs estimate it together, and it adds τ² Σ 1/s.
    """
    freedom = sum(run.shards - 1 for run in runs)
    if freedom < _LEAST_FREEDOM:
        return np.zeros(len(runs[0].change)), np.inf
    excess = sum(
        run.shards**2 * run.shard_squares - run.shards * (run.shards - 1) * run.variance for run in runs
    )
    return np.fmax(excess / freedom, 0) * sum(1 / run.shards for run in runs), freedom


def _fisher_change(
    old: Response, new: Response, theta: Floats, shift: Floats, jitter: float, contrast_noise: float
) -> tuple[float, float, float]:
    """For one unknown: the change of F, its standard error, and the θ at which F is surely highest."""
    aligned = np.clip(theta - shift, *new.domain.ranges)
    errors = np.hypot(old.fisher_stderr(theta), new.fisher_stderr(aligned)) * np.sqrt(jitter)
    best = (old.fisher(theta) + new.fisher(aligned) - 2 * errors).argmax()
    probabilities = old.probabilities(theta)
    by_contrast = old.scores(theta)[best] ** 2 @ (probabilities[best] + probabilities.mean(axis=0))  # ∂F/∂c
    stderr = np.sqrt(errors[best] ** 2 + by_contrast**2 * contrast_noise)
    return float((new.fisher(aligned) - old.fisher(theta))[best]), float(stderr), float(theta[best])


def _shape_p_value(old: Response, new: Response, common: Domain, shift: Floats, jitter: float) -> float:
    """Any difference but the shift: the new response, as the counts that it is worth, against the old."""
    theta = common.spread(max(most_terms(old), most_terms(new)) + 1)
    shares = ((theta + shift).reshape(len(theta), -1) - old.domain.low) / old.domain.width
    if not len(theta := theta[((shares >= 0) & (shares <= 1)).all(axis=1)]):
        return 0.0
    counts = []
    for before, after in zip(old.circuits.values(), new.circuits.values(), strict=True):
        of_old, of_new = before.calibration_variance(theta), after.calibration_variance(theta)
        variance = jitter * of_new + (jitter - 1) * of_old
        counts.append(after.probabilities(theta) / (variance[:, None] + 1e-15))
    unseen = np.zeros(len(theta), dtype=np.int64)
    p_values = misfit_p_value(old, np.hstack(counts), unseen, theta + shift, fitted=False)
    return float(p_values.min() * len(theta))
