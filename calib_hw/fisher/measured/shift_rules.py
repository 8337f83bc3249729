"""Where to shift a circuit's gate angles, and how to weigh the results, for exact derivatives.

Every gate angle is taken to drive one rotation whose generator has two eigenvalues, 1 apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from calib_hw.data.arrays import Bools, Floats, Ints
from calib_hw.errors import InputError
from calib_hw.fisher.measured.trig_fit import TrigFit, sweep_shifts

# A gate that turns k times as fast adds k harmonics to its group; past this, its own group is cheaper.
_MAX_RATIO = 4


@dataclass(frozen=True, eq=False)
class GateGroups:
    """Gates that turn together. A Fisher matrix F over groups is JᵀFJ over the parameters.

    Attributes:
        steps: How far each gate turns for one radian of each group: whole numbers, shape (groups, gates).
        jacobian: J = ∂(groups)/∂(parameters), shape (groups, parameters).
    """

    steps: Ints
    jacobian: Floats

    @property
    def degrees(self) -> Ints:
        """The highest harmonic that turning each group can cause."""
        return np.abs(self.steps).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Term:
    """F[first, second] and its mirror image gain ``weight`` times the overlap at ``shift`` of the gates."""

    first: int
    second: int
    shift: Floats
    weight: float


def single_gates(jacobian: Floats) -> GateGroups:
    """A group for each gate that moves, from ∂(gate angles)/∂(parameters)."""
    moving = _moving(jacobian)
    return GateGroups(np.eye(len(jacobian), dtype=np.int64)[moving], jacobian[moving])


def merged_gates(jacobian: Floats) -> GateGroups:
    """Few groups: gates share one if their rates are small whole multiples of its slowest gate's rate."""
    sizes = np.linalg.norm(jacobian, axis=1)
    free = _moving(jacobian)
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
    return GateGroups(np.array(steps, dtype=np.int64), np.array(rates))


def shift_rule(groups: GateGroups) -> Iterator[Term]:
    """Meyer's Eq. 34, for groups that each turn one gate."""
    for group, step in enumerate(groups.steps):
        yield Term(group, group, 0.0 * step, 1.0)
        yield Term(group, group, np.pi * step, -1.0)
    for first, second in combinations(range(len(groups.steps)), 2):
        yield from _corners(groups, first, second)


def sweep_rule(groups: GateGroups) -> Iterator[Term]:
    """−2 times the overlap's second derivatives, from a sweep of each group and of each pair."""
    steps, degrees = groups.steps, groups.degrees
    for group, step in enumerate(steps):
        yield from _curvature(group, group, step, 1.0)
    for first, second in combinations(range(len(steps)), 2):
        if degrees[first] == degrees[second] == 1:
            yield from _corners(groups, first, second)
        else:
            yield from _curvature(first, second, steps[first] + steps[second], 0.5)
            yield from _curvature(first, second, steps[first], -0.5)
            yield from _curvature(first, second, steps[second], -0.5)


def _moving(jacobian: Floats) -> Bools:
    if not jacobian.any():
        raise InputError("No gate moves with the parameters here, so the information is 0; move 'at'.")
    return np.any(jacobian, axis=1)


def _corners(groups: GateGroups, first: int, second: int) -> Iterator[Term]:
    for one, other in product((1, -1), repeat=2):
        shift = np.pi / 2 * (one * groups.steps[first] + other * groups.steps[second])
        yield Term(first, second, shift, -one * other / 2)


def _curvature(first: int, second: int, step: Ints, factor: float) -> Iterator[Term]:
    degree = int(np.abs(step).sum())
    shifts = sweep_shifts(degree)
    for shift, weight in zip(shifts, TrigFit(shifts, degree).weights(0.0, derivative=2), strict=True):
        yield Term(first, second, shift * step, -2 * factor * float(weight))
