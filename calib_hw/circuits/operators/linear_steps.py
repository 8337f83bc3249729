"""Gates and channels as linear steps on numbered wires: their kinds, their fusion and their widening.

Wire 0 is the least significant bit of an index, in a state and in a step's own matrix.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from calib_hw.data.arrays import Bools, Complexes, Floats, Ints

Wires = tuple[int, ...]

# Beyond this many wires, a larger matrix costs more than the passes over the vector that it saves.
WIDEST = 4
_LOOKAHEAD = 128


class Fixed(NamedTuple):
    """A constant matrix."""

    wires: Wires
    matrix: Complexes


class Rotation(NamedTuple):
    """exp(−iθG), with G = basis · diag(spectrum) · basis† and θ the angle of this number."""

    wires: Wires
    basis: Complexes
    spectrum: Floats
    angle: int


class Evolution(NamedTuple):
    """exp(−iθG) for a generator too large to diagonalise."""

    wires: Wires
    generator: sparse.csr_array
    angle: int


class Channel(NamedTuple):
    """A superoperator on these qubits."""

    wires: Wires
    matrix: Complexes


Step = Fixed | Rotation | Evolution
S = TypeVar("S", bound=Step | Channel)


def groups(steps: Sequence[S], width: int) -> Iterator[tuple[Wires, list[S]]]:
    """The wires and steps of each group in time order, greedily up to ``width`` wires or one wide step.

    Only steps on separate wires ever change places.
    """
    waiting = deque(_bundles(steps))
    while waiting:
        members = waiting.popleft()
        wires = dict.fromkeys(members[-1].wires)
        room = max(width, min(len(wires), WIDEST))
        passed: list[list[S]] = []
        barred: set[int] = set()
        while waiting and len(passed) < _LOOKAHEAD and not (len(wires) >= room and barred >= wires.keys()):
            bundle = waiting.popleft()
            needed = bundle[-1].wires
            if barred.isdisjoint(needed) and len(wires.keys() | needed) <= room:
                members += bundle
                wires.update(dict.fromkeys(needed))
            else:
                passed.append(bundle)
                barred.update(needed)
        waiting.extendleft(reversed(passed))
        yield tuple(wires), members


def _bundles(steps: Sequence[S]) -> list[list[S]]:
    """Put each step with the next one on its wires, where that one covers them all."""
    bundles: list[list[S]] = []
    latest: dict[int, int] = {}
    for step in steps:
        bundle: list[S] = []
        if len(step.wires) <= WIDEST:
            for earlier in {latest[wire] for wire in step.wires if wire in latest}:
                if all(wire in step.wires and latest[wire] == earlier for wire in bundles[earlier][-1].wires):
                    bundle += bundles[earlier]
                    bundles[earlier] = []
        latest.update(dict.fromkeys(step.wires, len(bundles)))
        bundles.append([*bundle, step])
    return [bundle for bundle in bundles if bundle]


@cache
def number_at(places: Wires, width: int) -> Ints:
    """The number that the bits at ``places`` spell, for each index of ``width`` bits."""
    return (np.arange(2**width)[:, None] >> np.array(places) & 1) @ (1 << np.arange(len(places)))


@cache
def _pattern(places: Wires, width: int) -> tuple[Ints, Bools]:
    part = number_at(places, width)
    others = np.arange(2**width) & ~sum(1 << place for place in places)
    return part[:, None] * 2 ** len(places) + part, others[:, None] == others


def widen(matrix: np.ndarray, places: Wires, width: int) -> np.ndarray:
    """The matrix on ``width`` wires that acts as ``matrix`` at ``places`` and leaves the rest alone."""
    if places == tuple(range(width)):
        return matrix
    entries, kept = _pattern(places, width)
    return matrix.take(entries) * kept
