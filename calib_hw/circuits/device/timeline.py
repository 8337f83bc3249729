"""When each instruction of a circuit runs and which qubits idle, at many values of its parameters at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterExpression
from qiskit.transpiler import Target
from qiskit.utils import apply_prefix

from calib_hw.circuits.binding import CLOCK_KEYS, evaluated
from calib_hw.circuits.gate_angles import Placed, placed
from calib_hw.circuits.lowering import REPEAT
from calib_hw.data.arrays import Floats, Ints

Points = Sequence[Mapping[Parameter, float]]

# Seconds, about a femtosecond. Sums of its multiples are exact, so rounding never swaps two instructions.
_GRAIN = 2.0**-50


@dataclass(frozen=True, eq=False)
class Timed:
    """An instruction, with its start and its end in seconds at each of n points. The circuit ends at 0.

    Attributes:
        block: For a repeated block, the timeline of one repetition.
        count: For a repeated block, the repetitions at each point.
    """

    step: Placed
    start: Floats
    end: Floats
    block: Sequence[Timed] = ()
    count: Sequence[int] = ()

    @property
    def name(self) -> str:
        return self.step.instruction.name

    def written_out(self, point: int, shift: float = 0.0) -> Iterator[Timed]:
        """The instruction at one point, or all those of its repetitions."""
        if self.name != REPEAT:
            yield replace(self, start=self.start[[point]] + shift, end=self.end[[point]] + shift)
            return
        for left in reversed(range(self.count[point])):
            for each in self.block:
                yield from each.written_out(0, self.end[point] - left * length(self.block))


@dataclass(frozen=True, eq=False)
class Wait:
    """A stretch in which just these qubits idle, with its length at each point."""

    qubits: frozenset[int]
    seconds: Floats


def timeline(
    circuit: QuantumCircuit,
    target: Target | None,
    points: Points = ({},),
    qubits: Sequence[int] | None = None,
) -> list[Timed]:
    """Every instruction but the barriers, each as late as possible, as IBM runs it.

    An instruction with no reported duration takes no time. A repetition starts when the one before has ended.

    Args:
        qubits: The physical qubits of a block's wires.
    """
    tick = circuit.metadata.get(CLOCK_KEYS[0], 1)
    # A classical bit is a wire too, here with a negative number.
    busy_from: dict[int, Floats] = {}
    timed, finish = [], np.zeros(len(points))
    for step in reversed(list(placed(circuit, qubits))):
        wires = [*step.qubits, *(~clbit for clbit in step.clbits)]
        end = reduce(np.minimum, (busy_from.get(wire, finish) for wire in wires), finish)
        if step.instruction.name == REPEAT:
            block = timeline(step.instruction.params[1], target, qubits=step.qubits)
            count = np.rint(values_at(step.instruction.params[0], points))
            timed.append(Timed(step, end - count * length(block), end, block, count.astype(int).tolist()))
        else:
            timed.append(
                Timed(step, end - _GRAIN * np.rint(_seconds(step, target, points, tick) / _GRAIN), end)
            )
        busy_from.update(dict.fromkeys(wires, timed[-1].start))
    return [each for each in reversed(timed) if each.name != "barrier"]


def length(block: Sequence[Timed]) -> float:
    """The seconds that a timeline of one point takes."""
    return -min((each.start[0] for each in block), default=0.0)


def values_at(expression: ParameterExpression | float, points: Points) -> Floats:
    return np.array([evaluated(expression, point) for point in points], dtype=float)


def in_order(timed: Sequence[Timed], *, whole: bool = True) -> Iterator[tuple[Ints, list[Timed | Wait]]]:
    """Instructions and the waits between them, for each group of points at which their order is the same.

    Args:
        whole: In a whole circuit, a qubit idles from its first instruction until its last measurement. In a
            block it idles from the block's start to its end.
    """
    if not timed:
        return
    times = np.array([time for each in timed for time in (each.start, each.end)])
    orders, group = np.unique(np.argsort(times, axis=0, kind="stable"), axis=1, return_inverse=True)
    last = {qubit: each for each in timed for qubit in each.step.qubits}
    for number, order in enumerate(orders.T):
        points = np.flatnonzero(group == number)
        moments = times[order][:, points]
        gaps = np.diff(moments, axis=0, append=np.zeros((1, len(points))))
        idle = set() if whole else set(last)
        events: list[Timed | Wait] = []
        for moment, gap in zip(order.tolist(), gaps, strict=True):
            each, has_ended = timed[moment // 2], moment % 2
            if not has_ended:
                events.append(each)
            is_read = each.name == "measure" and each is last[each.step.qubits[0]]
            if each.name == "delay" or (has_ended and not is_read):
                idle.update(each.step.qubits)
            else:
                idle.difference_update(each.step.qubits)
            if idle and gap.any():
                events.append(Wait(frozenset(idle), gap))
        yield points, events


def _seconds(step: Placed, target: Target | None, points: Points, tick: int) -> Floats | float:
    name = step.instruction.name
    if name != "delay":
        reported = target[name].get(step.qubits) if target and name in target else None
        return getattr(reported, "duration", None) or 0.0
    if (unit := step.instruction.operation.unit) == "expr":
        return 0.0
    amount = values_at(step.instruction.params[0], points)
    if unit == "dt":
        return tick * np.rint(amount / tick) * (getattr(target, "dt", None) or 0.0)
    return amount * apply_prefix(1, unit)
