"""The jumps and the Allan deviation of a tracked signal. Readings may be unevenly spaced, or missing."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri, stdtrit

from calib_hw.data.arrays import Bools, Floats

_FALSE_ALARM = 0.001  # the chance of any false jump in a whole series; a convention
_MAD = 1.4826  # standard deviations of a normal variable in its median absolute deviation
_SUSPECT = 4.0  # standard deviations; a step beyond this does not count in the scatter
_LEAST_PAIRS = 3


def step_limits(seconds: Floats, values: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """The step before each of n readings, less any steady drift, and the size above which it is a jump.

    Without a jump, a step over a time Δt has the variance σ₁² + σ₂² + qΔt, from both readings' errors and a
    random walk, whose rate q comes from the median step. The limit is Student's, for the scatter of the steps
    that are not suspect, and is never below that of the readings' errors alone.
    """
    if len(values) < 4:
        return np.zeros(len(values)), np.full(len(values), np.inf)
    gaps, noise = np.maximum(np.diff(seconds), 1e-3), errors[1:] ** 2 + errors[:-1] ** 2
    steps = np.diff(values)
    steps = steps - np.median(steps / gaps) * gaps
    walk = max((_MAD * np.median(np.abs(steps))) ** 2 - np.median(noise), 0) / np.median(gaps)
    scales = np.sqrt(noise + walk * gaps)
    sizes = np.sort(np.abs(steps) / scales)
    calm = sizes[: len(sizes) - min((sizes > _SUSPECT).sum(), max(len(sizes) // 4, 1))]
    freedom, chance = len(calm) - 1, _FALSE_ALARM / 2 / len(steps)
    student = -stdtrit(freedom, chance) * np.sqrt(calm @ calm / freedom)
    return np.r_[0, steps], np.r_[np.inf, np.maximum(student * scales, -ndtri(chance) * np.sqrt(noise))]


def jumps(seconds: Floats, values: Floats, errors: Floats) -> Bools:
    """Whether the signal jumped just before each reading."""
    steps, limits = step_limits(seconds, values, errors)
    return np.abs(steps) > limits


def allan_deviation(seconds: Floats, values: Floats, errors: Floats) -> dict[str, Floats]:
    """The overlapping Allan deviation, by averaging time ``tau``, beside what ``shot_noise`` alone gives.

    σ²(τ) = ⟨(ȳ₂ − ȳ₁)²⟩ / 2 over the means of adjacent windows of m = 1, 2, 4, ... readings. Readings are put
    on a grid of their median spacing, and a window with a missing one is passed over. White noise gives
    σ²(τ) = ⟨error²⟩ / m. ``stderr`` is rough: it takes one degree of freedom for every m pairs of windows.
    """
    rows = []
    if len(values) > _LEAST_PAIRS:
        spacing = float(np.median(np.diff(seconds))) or 1.0
        places = np.r_[0, np.clip(np.rint(np.diff(seconds) / spacing), 1, len(values)).cumsum()].astype(int)
        grid = np.full(places[-1] + 1, np.nan)
        grid[places] = values - values[0]
        for m in (2**power for power in range(int(np.log2(len(values))))):
            changes = np.convolve(grid, np.repeat([1, -1], m) / m, mode="valid")
            if len(changes := changes[np.isfinite(changes)]) >= max(_LEAST_PAIRS, m):
                deviation = np.sqrt(np.mean(changes**2) / 2)
                shot_noise = np.sqrt(np.mean(errors**2) / m)
                rows.append([m * spacing, deviation, deviation / np.sqrt(2 * len(changes) / m), shot_noise])
    return dict(zip(("tau", "deviation", "stderr", "shot_noise"), np.reshape(rows, (-1, 4)).T, strict=True))
