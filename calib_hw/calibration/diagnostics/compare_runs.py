"""What changed between two runs of one sensor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from calib_hw.calibration.diagnostics.shard_drift import DRIFT_LEVEL
from calib_hw.calibration.diagnostics.shift_and_contrast import ShiftAndContrast
from calib_hw.calibration.inference.branches import Range
from calib_hw.calibration.inference.goodness_of_fit import misfit_p_value
from calib_hw.calibration.inference.identifiable_range import choose_range
from calib_hw.calibration.inference.likelihood import Likelihood
from calib_hw.calibration.response.response import Response, fit_response
from calib_hw.data.arrays import Floats
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Sweep
from calib_hw.errors import InputError
from calib_hw.wording import about_shots, chance, with_unit

_TESTS = 4  # of the shift, the contrast, the Fisher information and the shape
_NEWTON_STEPS = 8


@dataclass(frozen=True)
class Change:
    """One quantity in the later run, less its value in the earlier."""

    value: float
    stderr: float

    @property
    def p_value(self) -> float:
        return float(chdtrc(1, (self.value / self.stderr) ** 2))

    @property
    def significant(self) -> bool:
        return self.p_value < DRIFT_LEVEL / _TESTS


@dataclass(frozen=True, eq=False)
class Comparison:
    """A later run against an earlier one.

    Attributes:
        shift: The later response at θ is the earlier one at θ plus this.
        contrast: The relative change in how far the probabilities swing.
        fisher: The change in Fisher information per shot, where the two runs' mean peaks.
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
            f"The later sweep does not reach the earlier one's range, {low:.4g} to {high:.4g}; "
            "compare runs over the same range."
        )
    theta = np.linspace(max(low, common[0]), min(high, common[1]), 41)
    information = old.fisher(theta) + new.fisher(theta)
    peak = theta[information.argmax()]
    fisher = Change(
        float(new.fisher(peak) - old.fisher(peak)),
        float(np.hypot(old.fisher_stderr(peak), new.fisher_stderr(peak))),
    )

    (before, old_variance), (after, new_variance) = (
        _shift_and_contrast(data, response, old, common) for data, response in ((earlier, old), (later, new))
    )
    shift, contrast = map(Change, (after - before).tolist(), np.sqrt(old_variance + new_variance).tolist())

    theta = theta[old.fisher(theta) > old.fisher(theta).mean() / 3]
    bias = Likelihood(old, (low, high)).peak(new.probabilities(theta)) - theta
    variance = (old.calibration_variance(theta) + new.calibration_variance(theta)) / old.fisher(theta)
    p_values = shift.p_value, contrast.p_value, fisher.p_value, _shape_p_value(old, new, common)
    comparison = Comparison(
        shift, contrast, fisher, theta, bias, np.sqrt(variance), min(_TESTS * min(p_values), 1)
    )
    return replace(comparison, verdict=_verdict(comparison, earlier.sweep, old, peak))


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


def _shift_and_contrast(
    data: Dataset, own: Response, reference: Response, common: Range
) -> tuple[Floats, Floats]:
    """The shift and change of contrast that best take ``reference`` to the counts, and their variances."""
    inside = (data.theta >= common[0]) & (data.theta <= common[1])
    mean, change = reference.probabilities(np.linspace(*common, 101)).mean(axis=0), np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        shifted = data.theta + change[0]
        moved = np.clip(shifted, *reference.span)
        # A point that is shifted off the reference has nothing to be compared with.
        counts = data.counts * (inside & (np.abs(moved - shifted) < 0.01 * np.ptp(common)))[:, None]
        model = ShiftAndContrast(reference, moved, mean)
        # The contrast enters linearly, so one step fits it. The shift's step is scaled by it.
        (step, contrast), variance = model.fit(counts, model.probabilities)
        if np.isnan(step):
            return change, np.full(2, np.inf)
        scale = max(1 + contrast, 0.5)
        change = np.array([change[0] + step / scale, contrast])
    return change, variance / (scale**2, 1) * max(own.dispersion, 1)


def _shape_p_value(old: Response, new: Response, common: Range) -> float:
    """Any difference at all: the new response, as the counts that it is worth, against the old."""
    theta = np.linspace(*common, int(max(old.terms, new.terms)) + 3)[1:-1]
    counts = new.probabilities(theta) / (new.calibration_variance(theta)[:, None] + 1e-15)
    return float(
        misfit_p_value(old, counts, np.zeros(len(theta), dtype=np.int64), theta, fitted=False).min()
        * len(theta)
    )


def _verdict(found: Comparison, sweep: Sweep, old: Response, peak: float) -> tuple[str, ...]:
    shift, contrast, fisher, before = found.shift, found.contrast, found.fisher, float(old.fisher(peak))
    amounts = {
        f"Offset of {sweep.name}: {with_unit(f'{shift.value:+.2g} ± {shift.stderr:.2g}', sweep)}": shift,
        f"Contrast: {contrast.value:+.2%} ± {contrast.stderr:.2%}": contrast,
        f"Peak Fisher information: {fisher.value:+.2g} ± {fisher.stderr:.2g}, from {before:.3g}": fisher,
    }
    lines = [
        f"{text} ({'significant' if change.significant else 'within noise'})."
        for text, change in amounts.items()
    ]
    if abs(contrast.value) > 1:
        lines[:2] = ["The response has another shape, which no offset or change of contrast describes."]
    if not found.changed:
        return f"No change shows between the two runs ({chance(found.p_value)}).", *lines
    worst = np.abs(found.bias).argmax()
    bias = with_unit(f"{found.bias[worst]:+.2g} ± {found.bias_stderr[worst]:.2g}", sweep)
    excess = np.mean((found.bias**2 - found.bias_stderr**2) * old.fisher(found.theta))
    matters = f" Its bias outweighs shot noise from {about_shots(1 / excess)}." if excess > 0 else ""
    return (
        f"The sensor has changed ({chance(found.p_value)}).",
        *lines,
        f"The earlier calibration would now be off by up to {bias}, at {sweep.name} = "
        f"{found.theta[worst]:.3g}.{matters}",
    )
