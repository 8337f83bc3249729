"""Carry a vector and all its derivatives through a list of linear steps.

The vector is a pure state, or a density matrix with two wires for each qubit. Neighbouring steps are
multiplied into blocks of a few wires, so that most of the work is one matrix product for each block.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from calib_hw.circuits.operators.linear_steps import (
    WIDEST,
    Evolution,
    Fixed,
    Rotation,
    Step,
    Wires,
    groups,
    number_at,
    widen,
)
from calib_hw.data.arrays import Bools, Complexes, Floats, Ints

# Amplitudes that are worked on at a time: few enough to stay in the processor's cache.
CACHE_SIZE = 2**15

# For each angle: where its slopes stand, and the parameter that each is for.
Entries = dict[int, list[tuple[int, int]]]


class Propagator:
    """Steps made ready to be evaluated many times.

    Args:
        pairs: The (angle, parameter) position of each entry of the Jacobian, in the order of ``slopes``.
    """

    def __init__(self, steps: Sequence[Step], wires: int, pairs: Sequence[tuple[int, int]], parameters: int):
        self._wires, self._parameters = wires, parameters
        entries: Entries = {}
        for entry, (angle, parameter) in enumerate(pairs):
            entries.setdefault(angle, []).append((entry, parameter))
        # A block's own matrix should be no larger than the vector it acts on.
        width = min(max(wires // 2, 2), WIDEST)
        self._constant, self._varying = (
            [_block(*group, entries) for group in groups(part, width)] for part in _split_constant(steps)
        )

    @cached_property
    def _start(self) -> Complexes:
        """What the constant steps make of the vector (1, 0, 0, ...)."""
        rows = np.eye(1, 2**self._wires, dtype=complex)[None]
        self._advance(rows, self._constant, np.empty((1, 0)), None)
        return rows[0, 0]

    def run(self, angles: Floats, slopes: Floats | None, start: Complexes | None = None) -> Complexes:
        """Shape (n, 1 + p, 2**wires): the vector, then its derivatives, unless ``slopes`` is None.

        Args:
            start: The vector before the first step, if it is not (1, 0, 0, ...).
        """
        count = 1 if slopes is None else 1 + self._parameters
        rows = np.zeros((len(angles), count, 2**self._wires), dtype=complex)
        rows[:, 0] = self._start if start is None else start
        self._advance(
            rows, self._varying if start is None else self._constant + self._varying, angles, slopes
        )
        return rows

    def gradient(
        self, angles: Floats, slopes: Floats, covector: Callable[[Complexes], Complexes]
    ) -> tuple[Complexes, Complexes]:
        """At one point: w·vector and w·∂vector (p,), for w = covector(vector), without forming ∂vector."""
        vector, order, tape = self._start, self._natural, []
        for block in self._varying:
            gather, order = _lowest(block.wires, order)
            action, before = block.at(angles, slopes), vector[gather].reshape(1, -1, 2 ** len(block.wires))
            tape.append((gather, action, before))
            vector = action.forward(before, None).ravel()
        final = vector[_gather(order, self._natural)]
        weights, gradient = covector(final), np.zeros(self._parameters, dtype=complex)
        value, weights = weights @ final, weights[_gather(self._natural, order)]
        for gather, action, before in reversed(tape):
            for parameter, derivative in action.derivatives(before):
                gradient[parameter] += weights @ derivative.ravel()
            weights[gather] = action.backward(weights.reshape(before.shape)).ravel()
        return value, gradient

    @property
    def _natural(self) -> Wires:
        return tuple(range(self._wires))

    def _advance(
        self, rows: Complexes, blocks: Sequence[_Block | _SparseBlock], angles: Floats, slopes: Floats | None
    ) -> None:
        points, count, size = rows.shape
        at_once = max(1, CACHE_SIZE // (points * size))
        # A derivative stays zero, and costs nothing, until its parameter first appears.
        active = np.arange(count) == 0
        # Each block leaves its own wires lowest; they are put back in order once, at the end.
        order = self._natural
        for block in blocks:
            gather, order = _lowest(block.wires, order)
            action, shape = block.at(angles, slopes), (points, -1, 2 ** len(block.wires))
            before = rows[:, 0].take(gather, axis=1).reshape(shape)
            for span in _spans(active, at_once):
                action.forward(
                    rows[:, span].take(gather, axis=2).reshape(shape), rows[:, span].reshape(shape)
                )
            for parameter, derivative in action.derivatives(before):
                rows[:, 1 + parameter] += derivative.reshape(points, size)
                active[1 + parameter] = True
        gather = _gather(order, self._natural)
        for span in _spans(active, at_once):
            rows[:, span] = rows[:, span].take(gather, axis=2)


class _Action(NamedTuple):
    """A block at given angles, on amplitudes of shape (points, others, 2**wires).

    Attributes:
        forward: Its matrix, applied to the first argument and written to the second unless that is None.
        backward: The transpose of its matrix.
        derivatives: What each of its own parameters adds to the derivatives of the vector it acts on.
    """

    forward: Callable[[Complexes, Complexes | None], Complexes]
    backward: Callable[[Complexes], Complexes]
    derivatives: Callable[[Complexes], Iterator[tuple[int, Complexes]]]


class _Block:
    """Steps on a few wires, as constant matrices with a diagonal of phases between each two.

    Matrices are kept transposed, because the amplitudes they act on are the last axis.
    """

    def __init__(self, wires: Wires, steps: list[Fixed | Rotation], entries: Entries):
        self.wires = wires
        self._parameters: dict[int, int] = {}
        self._rotations = []
        constants = [np.eye(2 ** len(wires), dtype=complex)]
        for step in steps:
            places = tuple(map(wires.index, step.wires))
            if isinstance(step, Fixed):
                constants[-1] = constants[-1] @ widen(step.matrix, places, len(wires)).T
                continue
            basis = widen(step.basis, places, len(wires))
            constants[-1] = constants[-1] @ basis.conj()
            constants.append(basis.T)
            targets = [
                (entry, self._parameters.setdefault(parameter, 1 + len(self._parameters)))
                for entry, parameter in entries.get(step.angle, ())
            ]
            self._rotations.append((step.angle, -1j * step.spectrum[number_at(places, len(wires))], targets))
        self._constants = constants

    def at(self, angles: Floats, slopes: Floats | None) -> _Action:
        size = len(self._constants[0])
        parameters = {} if slopes is None else self._parameters
        matrices = np.zeros((len(angles) if self._rotations else 1, 1 + len(parameters), size, size), complex)
        matrices[:, 0] = self._constants[0]
        for (angle, rates, targets), constant in zip(self._rotations, self._constants[1:], strict=True):
            matrices *= np.exp(angles[:, angle, None, None, None] * rates)
            if slopes is not None:
                for entry, row in targets:
                    matrices[:, row] += slopes[:, entry, None, None] * rates * matrices[:, 0]
            matrices = (matrices.reshape(-1, size) @ constant).reshape(matrices.shape)
        return _Action(
            lambda source, out: np.matmul(source, matrices[:, 0], out=out),
            lambda weights: weights @ matrices[:, 0].mT,
            lambda vector: ((parameter, vector @ matrices[:, row]) for parameter, row in parameters.items()),
        )


class _SparseBlock:
    """One `Evolution`, applied without ever forming its matrix."""

    def __init__(self, step: Evolution, entries: Entries):
        self.wires = step.wires
        self._rate, self._angle = -1j * step.generator, step.angle
        self._entries = entries.get(step.angle, [])

    def at(self, angles: Floats, slopes: Floats | None) -> _Action:
        from scipy.sparse.linalg import expm_multiply

        def evolved(rate: sparse.sparray, source: Complexes, out: Complexes | None = None) -> Complexes:
            times = angles[:, self._angle]
            return np.stack(
                [expm_multiply(t * rate, rows.T).T for t, rows in zip(times, source, strict=True)], out=out
            )

        def derivatives(vector: Complexes) -> Iterator[tuple[int, Complexes]]:
            if slopes is not None and self._entries:
                change = evolved(self._rate, np.array([rows @ self._rate.T for rows in vector]))
                for entry, parameter in self._entries:
                    yield parameter, slopes[:, entry, None, None] * change

        return _Action(partial(evolved, self._rate), partial(evolved, self._rate.T), derivatives)


def _block(wires: Wires, steps: list[Any], entries: Entries) -> _Block | _SparseBlock:
    return (
        _SparseBlock(steps[0], entries) if isinstance(steps[0], Evolution) else _Block(wires, steps, entries)
    )


def _split_constant(steps: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """The steps that no angle comes before, which need to be run only once, and the others."""
    constant: list[Step] = []
    varying: list[Step] = []
    reached: set[int] = set()
    for step in steps:
        if isinstance(step, Fixed) and reached.isdisjoint(step.wires):
            constant.append(step)
        else:
            varying.append(step)
            reached.update(step.wires)
    return constant, varying


def _spans(active: Bools, longest: int) -> Iterator[slice]:
    """Slices that cover the active rows, none longer than ``longest``."""
    first = None
    for row, on in enumerate([*active.tolist(), False]):
        if first is not None and (not on or row - first == longest):
            yield slice(first, row)
            first = None
        if on and first is None:
            first = row


def _lowest(wires: Wires, order: Wires) -> tuple[Ints, Wires]:
    """The indices that bring these wires lowest, and the order of all wires that results."""
    wanted = wires + tuple(wire for wire in order if wire not in wires)
    return _gather(order, wanted), wanted


def _gather(order: Wires, wanted: Wires) -> Ints:
    """For each index with the wires in the wanted order, the same entry's index in the present order."""
    axes = [len(order) - 1 - order.index(wire) for wire in reversed(wanted)]
    return np.arange(2 ** len(order)).reshape((2,) * len(order)).transpose(axes).ravel()
