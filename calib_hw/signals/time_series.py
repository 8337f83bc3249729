"""The jumps and the Allan deviation of a tracked signal. Readings may be unevenly spaced, or missing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from calib_hw.data.arrays import Bools, Floats

# The chance of any false jump in a whole series. It is a convention.
FALSE_ALARM = 0.001
# The standard deviation of a normal variable, over its median absolute deviation.
MAD_SCALE = 1.4826
# In standard deviations. A larger step may be a jump, so it does not count in the scatter.
_SUSPECT = 4.0
# Fewer steps say nothing of their own scatter.
_LEAST_STEPS = 3


@dataclass(frozen=True, eq=False)
class Track:
    """The n readings of one target's signal. Each array has shape (n,).

    Attributes:
        errors: The standard errors.
        shot_noise: What they would be from shot noise alone.
    """

    seconds: Floats
    values: Floats
    errors: Floats
    shot_noise: Floats

    @cached_property
    def steps_and_limits(self) -> tuple[Floats, Floats]:
        """The step before each reading, less any steady drift, and the size above which it is a jump.

        Without a jump, a step over a time Δt has the variance σ₁² + σ₂² + qΔt, from both readings' errors and
        a random walk, whose rate q comes from the median step. The limit is Student's, for the scatter of the
        steps that are not suspect, and is never below that of the readings' errors alone.
        """
        if len(self.values) <= _LEAST_STEPS:
            return np.zeros(len(self.values)), np.full(len(self.values), np.inf)
        gaps = np.maximum(np.diff(self.seconds), 1e-3)
        noise = self.errors[1:] ** 2 + self.errors[:-1] ** 2
        steps = np.diff(self.values)
        steps = steps - np.median(steps / gaps) * gaps
        walk = max((MAD_SCALE * np.median(np.abs(steps))) ** 2 - np.median(noise), 0) / np.median(gaps)
        scales = np.sqrt(noise + walk * gaps)

        sizes = np.sort(np.abs(steps) / scales)
        suspects = min((sizes > _SUSPECT).sum(), max(len(sizes) // 4, 1))
        calm = sizes[: len(sizes) - suspects]
        freedom = len(calm) - 1
        chance = FALSE_ALARM / 2 / len(steps)
        student = -stdtrit(freedom, chance) * np.sqrt(calm @ calm / freedom)
        limits = np.maximum(student * scales, -ndtri(chance) * np.sqrt(noise))
        return np.r_[0, steps], np.r_[np.inf, limits]

    @property
    def jumps(self) -> Bools:
        """Whether the signal jumped just before each reading."""
        steps, limits = self.steps_and_limits
        return np.abs(steps) > limits

    def allan(self) -> Iterator[dict[str, float]]:
        """The overlapping Allan deviation at each averaging time ``tau``, beside what shot noise alone gives.

        σ²(τ) = ⟨(ȳ₂ − ȳ₁)²⟩ / 2 over the means of adjacent windows of m = 1, 2, 4, ... readings. Readings are
        put on a grid of their median spacing, and a window with a missing one is passed over. White noise
        gives σ²(τ) = ⟨error²⟩ / m. ``stderr`` is σ/√(2ν), with one degree of freedom ν for every m pairs.
        """
        count = len(self.values)
        if count <= _LEAST_STEPS:
            return
        gaps = np.diff(self.seconds)
        spacing = float(np.median(gaps)) or 1.0
        places = np.r_[0, np.clip(np.rint(gaps / spacing), 1, count).cumsum()].astype(int)
        grid = np.full(places[-1] + 1, np.nan)
        grid[places] = self.values - self.values[0]
        for m in (2**power for power in range(int(np.log2(count)))):
            changes = np.convolve(grid, np.repeat([1, -1], m) / m, mode="valid")
            changes = changes[np.isfinite(changes)]
            if len(changes) >= max(_LEAST_STEPS, m):
                deviation = np.sqrt(np.mean(changes**2) / 2)
                yield {
                    "tau": m * spacing,
                    "deviation": deviation,
                    "stderr": deviation / np.sqrt(2 * len(changes) / m),
                    "shot_noise": np.sqrt(np.mean(self.shot_noise**2) / m),
                }
