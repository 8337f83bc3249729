"""Gather steps into groups on a few wires. Only steps on separate wires ever change places."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from calib_hw.fisher.exact.propagation import Step, Wires

# Beyond this many wires, a larger matrix costs more than the passes over the vector that it saves.
WIDEST = 4
_LOOKAHEAD = 128


def groups(steps: Sequence[Step], width: int) -> Iterator[tuple[Wires, list[Step]]]:
    """The wires and steps of each group in time order, greedily up to ``width`` wires or one wide step."""
    waiting = deque(_bundles(steps))
    while waiting:
        members = waiting.popleft()
        wires = dict.fromkeys(members[-1].wires)
        room = max(width, min(len(wires), WIDEST))
        passed: list[list[Step]] = []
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


def _bundles(steps: Sequence[Step]) -> list[list[Step]]:
    """Put each step with the next one on its wires, where that one covers them all."""
    bundles: list[list[Step]] = []
    latest: dict[int, int] = {}
    for step in steps:
        bundle: list[Step] = []
        if len(step.wires) <= WIDEST:
            for earlier in {latest[wire] for wire in step.wires if wire in latest}:
                if all(wire in step.wires and latest[wire] == earlier for wire in bundles[earlier][-1].wires):
                    bundle += bundles[earlier]
                    bundles[earlier] = []
        latest.update(dict.fromkeys(step.wires, len(bundles)))
        bundles.append([*bundle, step])
    return [bundle for bundle in bundles if bundle]
