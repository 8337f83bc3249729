"""What `compare_runs` finds, in numbers and in words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from calib_hw.calibration.accuracy.tested_points import variance_bounds
from calib_hw.calibration.drift.shard_drift import DRIFT_LEVEL
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Domain
from calib_hw.wording import about_shots, chance, place, with_error, with_unit

# A change of this many standard errors is significant with five shards a run. Fewer earn a warning.
_PLAIN = 5


@dataclass(frozen=True)
class Change:
    """One quantity in the later run, less its value in the earlier.

    Attributes:
        freedom: The degrees of freedom of ``stderr``, where it rests on the scatter of the shards.
        tests: How many tests share the rate of false alarms.
    """

    value: float
    stderr: float
    freedom: float
    tests: int

    @property
    def p_value(self) -> float:
        """Of Student's two-sided t-test."""
        return float(2 * stdtr(self.freedom, -abs(self.value / self.stderr)))

    @property
    def significant(self) -> bool:
        return self.p_value < DRIFT_LEVEL / self.tests

    @property
    def undecided(self) -> bool:
        """Whether it is not significant only because its error rests on few shards."""
        return not self.significant and abs(self.value) > _PLAIN * self.stderr


@dataclass(frozen=True, eq=False)
class Comparison:
    """A later run against an earlier one.

    Attributes:
        shifts: For each unknown. The later response at θ is the earlier one at θ plus these.
        contrast: The relative change in how far the probabilities swing.
        fisher: The change in Fisher information per shot, where it is surely highest, after the shift.
            None for several unknowns.
        theta: Angles in the earlier run's range at which the sensor is informative: (n,), or (n, p).
        bias: The error that the earlier calibration would now make at each, in the same shape.
        bias_stderr: Its standard error.
        p_value: The chance that an unchanged sensor gives runs this different.
        verdict: The findings, in words.
    """

    shifts: tuple[Change, ...]
    contrast: Change
    fisher: Change | None
    theta: Floats
    bias: Floats
    bias_stderr: Floats
    p_value: float
    verdict: tuple[str, ...] = ()

    @property
    def changed(self) -> bool:
        return self.p_value < DRIFT_LEVEL

    def summary(self) -> dict[str, Any]:
        def fields(change: Change | None) -> dict[str, Any] | None:
            return {**vars(change), "significant": change.significant} if change else None

        return {
            "changed": self.changed,
            "p_value": self.p_value,
            **{name: fields(getattr(self, name)) for name in ("contrast", "fisher")},
            "shifts": [fields(shift) for shift in self.shifts],
            **{name: getattr(self, name).tolist() for name in ("theta", "bias", "bias_stderr")},
            "verdict": list(self.verdict),
        }


def describe(runs: Comparison, domain: Domain, old: BaseResponse, peak: float | None) -> Iterator[str]:
    """The verdict. ``peak`` is where the Fisher information was compared."""
    contrast, fisher = runs.contrast, runs.fisher
    finding = "The sensor has changed" if runs.changed else "No change shows between the two runs"
    if not runs.changed and any(change.undecided for change in (*runs.shifts, contrast)):
        finding = "Inconclusive: the runs differ, but their shards are too few to tell that from noise"
    yield f"{finding} ({chance(runs.p_value)})."
    if abs(contrast.value) > 1 or np.isinf(runs.shifts[0].stderr):
        yield "The response has another shape, which no offset or change of contrast describes."
    else:
        for axis, shift in zip(domain.axes, runs.shifts, strict=True):
            amount = with_unit(_signed(shift.value, shift.stderr), axis)
            yield _judged(f"Offset of {axis.name}: {amount}", shift)
        if np.isfinite(contrast.stderr):
            yield _judged(f"Contrast: {_signed(100 * contrast.value, 100 * contrast.stderr)} %", contrast)
    if fisher and peak is not None:
        change = f"{_signed(fisher.value, fisher.stderr)}, from {old.fisher([peak])[0]:.3g}"
        yield _judged(f"Fisher information at {place(peak, domain)}: {change}", fisher)
    if runs.changed:
        yield _on_bias(runs, domain, old)
    if np.isinf(contrast.freedom):
        yield "Neither run has shards to show its own phase noise, which would pass here for a change."
    elif (needed := -stdtrit(contrast.freedom, DRIFT_LEVEL / contrast.tests / 2)) > _PLAIN:
        yield (
            f"The runs have too few shards to measure their own noise well, so a change counts only from "
            f"{needed:.0f} standard errors. More shards would lower that to about 3."
        )


def _on_bias(runs: Comparison, domain: Domain, old: BaseResponse) -> str:
    bias, stderr = (values.reshape(len(values), -1) for values in (runs.bias, runs.bias_stderr))
    # The bias that is surely largest, since the largest of all is often the noisiest.
    row, column = np.unravel_index(((np.abs(bias) - 2 * stderr) / domain.width).argmax(), bias.shape)
    axis = domain.axes[column]
    amount = with_unit(_signed(bias[row, column], stderr[row, column]), axis)
    amount += f" in {axis.name}" if len(domain) > 1 else ""
    excess = np.mean((bias**2 - stderr**2) / variance_bounds(old, runs.theta))
    matters = f" Its bias outweighs shot noise from {about_shots(1 / excess)}." if excess > 0 else ""
    return (
        f"The earlier calibration would now be off by {amount} at {place(runs.theta[row], domain)}.{matters}"
    )


def _signed(value: float, stderr: float) -> str:
    return ("+" if value > 0 else "") + with_error(value, stderr)


def _judged(text: str, change: Change) -> str:
    finding = "significant" if change.significant else "undecided" if change.undecided else "within noise"
    return f"{text} ({finding})."
