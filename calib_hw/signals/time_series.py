"""The jumps, the dips and the Allan deviation of a tracked signal.

Readings may be unevenly spaced, or missing. Each target is judged against its own usual steps.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from calib_hw.data.arrays import Bools, Floats, Ints

# The standard deviation of a normal variable, over its median absolute deviation.
MAD_SCALE = 1.4826
# The chance of any false event in one target's series, and in those of a whole chip. The first is a
# convention. Slow noise is not quite as the tests take it, and the study `tracking` finds more false events
# than the second says. So it is set well below the 5% that is claimed.
_FALSE_ALARM = 0.001
_CHIP_FALSE_ALARM = 0.01
# In standard deviations. A larger step may be a jump, so it does not count in the scatter.
_SUSPECT = 4.0
# Fewer steps say nothing of their own scatter.
_LEAST_STEPS = 3
# In readings. A longer excursion is seen as two jumps. Each further length takes some of the false alarms.
_LONGEST_EXCURSION = 12


def false_alarm(targets: int) -> float:
    """The chance of a false event that each of so many series is allowed."""
    return min(_FALSE_ALARM, _CHIP_FALSE_ALARM / targets)


@dataclass(frozen=True)
class Event:
    """A change from reading ``start`` on. If the signal returns, ``stop`` is the first reading after it."""

    start: int
    stop: int | None = None

    @property
    def edges(self) -> tuple[int, ...]:
        """The readings that follow a step."""
        return (self.start,) if self.stop is None else (self.start, self.stop)


@dataclass(frozen=True, eq=False)
class _Steps:
    """The steps between readings. Each array has shape (n − 1,).

    Attributes:
        changes: Less any steady drift.
        scales: Their standard deviations, up to a common factor that their scatter gives.
        squares: What each adds to that scatter.
        is_calm: Whether it counts in the scatter.
    """

    changes: Floats
    scales: Floats
    squares: Floats
    is_calm: Bools

    @classmethod
    def of(cls, seconds: Floats, values: Floats, errors: Floats) -> _Steps:
        """A step over the usual time has the variance σ₁² + σ₂² + q, from its readings' errors and wander.

        Over a longer time q grows in proportion, as for a random walk, but not beyond what two readings that
        are far apart differ by.
        """
        gaps = np.maximum(np.diff(seconds), 1e-3)
        noise = errors[1:] ** 2 + errors[:-1] ** 2
        changes = np.diff(values)
        changes = changes - np.median(changes / gaps) * gaps
        wander = max((MAD_SCALE * np.median(np.abs(changes))) ** 2 - np.median(noise), 0)
        most_wander = max(2 * (MAD_SCALE * np.median(np.abs(values - np.median(values)))) ** 2, wander)
        grown = np.clip(wander * gaps / np.median(gaps), wander, most_wander)

        squares = changes**2 / (noise + grown)
        largest = np.argsort(-squares)[: max(len(squares) // 4, 1)]
        is_calm = np.ones(len(squares), dtype=bool)
        is_calm[largest] = squares[largest] <= _SUSPECT**2
        return cls(changes, np.sqrt(noise + grown), squares * is_calm, is_calm)

    def limit(self, false_alarm: float, *tested: Ints) -> Floats:
        """In units of the scales, for tests of these steps: Student's, from the scatter of the others."""
        freedom = self.is_calm.sum() - 1 - sum(self.is_calm[at].astype(int) for at in tested)
        others = np.maximum(self.squares.sum() - sum(self.squares[at] for at in tested), 0)
        # The freedom takes few values, and the quantile is slow.
        distinct, which = np.unique(np.maximum(freedom, 1), return_inverse=True)
        quantiles = -stdtrit(distinct, false_alarm / (2 * len(self.changes))) / np.sqrt(distinct)
        return np.where(freedom > 0, quantiles[which] * np.sqrt(others), np.inf)


@dataclass(frozen=True, eq=False)
class Track:
    """The n readings of one target's signal. Each array has shape (n,).

    Attributes:
        errors: The standard errors.
        shot_noise: What they would be from shot noise alone.
        false_alarm: The chance of any false event.
        is_scale: Whether the signal is positive and changes by factors, so that its logarithm is tested.
    """

    seconds: Floats
    values: Floats
    errors: Floats
    shot_noise: Floats
    false_alarm: float = _FALSE_ALARM
    is_scale: bool = False

    @cached_property
    def events(self) -> list[Event]:
        """In the order of time.

        A jump is one step d, of the standard deviation s. An excursion is a step and an opposite one of about
        the same size, m readings later, and is tested by d₁ − d₂. That has the variance s₁² + s₂² + 2ρ s₁ s₂,
        where ρ is at most 1/2 for steps that share a reading, and is taken as 1/(2m²). Half of the false
        alarms go to the jumps, and the rest to the excursions in proportion to 1/m.
        """
        if len(self.values) <= _LEAST_STEPS:
            return []
        steps = self._steps
        changes, scales = steps.changes, steps.scales
        lengths = np.arange(1, min(_LONGEST_EXCURSION, len(changes) - 1) + 1)
        excursions = []
        for m, share in zip(lengths.tolist(), 0.5 / lengths / (1 / lengths).sum(), strict=True):
            out = np.arange(len(changes) - m)
            back = out + m
            variances = scales[out] ** 2 + scales[back] ** 2 + scales[out] * scales[back] / m**2
            depths = np.abs(changes[out] - changes[back])
            ratios = depths / np.sqrt(variances) / steps.limit(share * self.false_alarm, out, back)
            # One large step beside an ordinary one is a jump.
            returns = np.abs(changes[out] + changes[back]) < depths / 2
            starts = np.flatnonzero(returns & (ratios > 1)).tolist()
            excursions += [(ratios[k], k + 1, k + m + 1) for k in starts]
        events = []
        edges: set[int] = set()
        for _, start, stop in sorted(excursions, reverse=True):
            if edges.isdisjoint({start, stop}):
                events.append(Event(start, stop))
                edges |= {start, stop}
        jumps = 1 + np.flatnonzero(np.abs(changes) > self._jump_limits)
        events += [Event(int(start)) for start in jumps if start not in edges]
        return sorted(events, key=lambda event: event.start)

    @property
    def jumps(self) -> Bools:
        """Whether a step of an event came just before each reading."""
        return np.isin(np.arange(len(self.values)), [edge for event in self.events for edge in event.edges])

    @property
    def least_jump(self) -> float:
        """The size that a step must typically exceed to be a jump, in the signal's unit."""
        if len(self.values) <= _LEAST_STEPS:
            return np.inf
        limit = float(np.median(self._jump_limits))
        return -np.expm1(-limit) * float(np.median(self.values)) if self.is_scale else limit

    @cached_property
    def _jump_limits(self) -> Floats:
        steps = self._steps
        return steps.scales * steps.limit(self.false_alarm / 2, np.arange(len(steps.changes)))

    @cached_property
    def _steps(self) -> _Steps:
        if self.is_scale:
            return _Steps.of(self.seconds, np.log(self.values), self.errors / self.values)
        return _Steps.of(self.seconds, self.values, self.errors)

    def allan(self) -> Iterator[dict[str, float]]:
        """The overlapping Allan deviation at each averaging time ``tau``, beside what shot noise alone gives.

        σ²(τ) = ⟨(ȳ₂ − ȳ₁)²⟩ / 2 over the means of adjacent windows of m = 1, 2, 4, ... readings. Readings are
        put on a grid of their median spacing, and a window with a missing one is passed over. White noise
        gives σ²(τ) = ⟨error²⟩ / m. ``stderr`` is σ/√(2ν), with a degree of freedom for every 1.5 m pairs,
        since neighbouring pairs share a window.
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
                    "stderr": deviation / np.sqrt(2 * len(changes) / (1.5 * m)),
                    "shot_noise": np.sqrt(np.mean(self.shot_noise**2) / m),
                }
