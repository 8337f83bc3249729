"""Where to shift a circuit's gate angles, and how to weigh the results, for exact derivatives.

Every gate angle is taken to drive one rotation whose generator has two eigenvalues, 1 apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from calib_hw.data.arrays import Floats, Ints
from calib_hw.fisher.measured.trig_fit import TrigFit, sweep_shifts

_MAX_RATIO = 4


@dataclass(frozen=True, eq=False)
class Knobs:
    """Groups of gates that turn together. A Fisher matrix F over knobs is JᵀFJ over the parameters.

    Attributes:
        steps: How far each gate turns for one radian of each knob: whole numbers, shape (knobs, gates).
        jacobian: J = ∂(knobs)/∂(parameters), shape (knobs, parameters).
    """

    steps: Ints
    jacobian: Floats

    @property
    def degrees(self) -> Ints:
        """The highest harmonic that turning each knob can cause."""
        return np.abs(self.steps).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Term:
    """F[first, second] and its mirror image gain ``weight`` times the overlap at ``shift`` of the gates."""

    first: int
    second: int
    shift: Floats
    weight: float


def single_gates(jacobian: Floats) -> Knobs:
    """A knob for each gate that moves, from ∂(gate angles)/∂(parameters)."""
    moving = jacobian.any(axis=1)
    return Knobs(np.eye(len(jacobian), dtype=np.int64)[moving], jacobian[moving])


def merged_gates(jacobian: Floats) -> Knobs:
    """Few knobs: gates share one if their rates are small whole multiples of its slowest gate's rate."""
    sizes = np.linalg.norm(jacobian, axis=1)
    free = sizes > 0
    steps, rates = [], []
    for gate in np.argsort(sizes, kind="stable"):
        if free[gate]:
            rate = jacobian[gate]
            multiple = np.round(jacobian @ rate / sizes[gate] ** 2)
            misfit = np.linalg.norm(jacobian - np.outer(multiple, rate), axis=1)
            joins = free & (misfit < 1e-9 * sizes) & (np.abs(multiple) <= _MAX_RATIO)
            free &= ~joins
            steps.append(multiple * joins)
            rates.append(rate)
    return Knobs(np.array(steps, dtype=np.int64), np.array(rates))


def shift_rule(knobs: Knobs) -> Iterator[Term]:
    """Meyer's Eq. 34, for knobs that each turn one gate."""
    for knob, step in enumerate(knobs.steps):
        yield Term(knob, knob, 0.0 * step, 1.0)
        yield Term(knob, knob, np.pi * step, -1.0)
    for first, second in combinations(range(len(knobs.steps)), 2):
        yield from _corners(knobs, first, second)


def sweep_rule(knobs: Knobs) -> Iterator[Term]:
    """−2 times the overlap's second derivatives, from a sweep of each knob and of each pair."""
    steps, degrees = knobs.steps, knobs.degrees
    for knob, step in enumerate(steps):
        yield from _curvature(knob, knob, step, 1.0)
    for first, second in combinations(range(len(steps)), 2):
        if degrees[first] == degrees[second] == 1:
            yield from _corners(knobs, first, second)
        else:
            yield from _curvature(first, second, steps[first] + steps[second], 0.5)
            yield from _curvature(first, second, steps[first], -0.5)
            yield from _curvature(first, second, steps[second], -0.5)


def _corners(knobs: Knobs, first: int, second: int) -> Iterator[Term]:
    for one, other in product((1, -1), repeat=2):
        shift = np.pi / 2 * (one * knobs.steps[first] + other * knobs.steps[second])
        yield Term(first, second, shift, -one * other / 2)


def _curvature(first: int, second: int, step: Ints, factor: float) -> Iterator[Term]:
    degree = int(np.abs(step).sum())
    shifts = sweep_shifts(degree)
    for shift, weight in zip(shifts, TrigFit(shifts, degree).weights(0.0, derivative=2), strict=True):
        yield Term(first, second, shift * step, -2 * factor * float(weight))
