"""Shallow sensors on a line from which a search starts, and how to free their single-qubit gates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import pi

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.synthesis import OneQubitEulerDecomposer

from calib_hw.circuits.dicke import dicke_state
from calib_hw.circuits.lowering import to_plain_gates
from calib_hw.circuits.sensors import ghz_state
from calib_hw.circuits.stages import join_stages
from calib_hw.data.arrays import Floats

Stages = tuple[QuantumCircuit, QuantumCircuit]


def starting_points(qubits: int, low: float, high: float) -> Iterator[Stages]:
    """Preparations and readouts for a rotation about z by an angle in [low, high].

    They run from the most sensitive, one GHZ state, through smaller GHZ states side by side, which are
    unambiguous over wider ranges, to unentangled qubits; and include the most balanced Dicke state.
    """
    middle = (low + high) / 2
    for sizes in _partitions(qubits):
        # A GHZ state of m qubits repeats after 2π/m, and that only if both its quadratures are read.
        if min(sizes) > 1 and min(sizes) * (high - low) > 2 * pi:
            continue
        for copies in range(min(max(sizes), 4)):
            yield _echoes(sizes, middle, copies)
    if qubits > 2:
        preparation, readout = dicke_state(qubits, qubits // 2), QuantumCircuit(qubits)
        preparation.h(range(qubits))
        readout.rz(pi / 4 - middle, range(qubits))
        readout.h(range(qubits))
        yield preparation, readout


def _partitions(qubits: int) -> list[tuple[int, ...]]:
    """The sizes of blocks: nearly equal, down to pairs; single qubits; or one large and one small."""
    counts = sorted({*range(1, (qubits + 1) // 2 + 1), qubits})
    even = [tuple(map(len, np.array_split(range(qubits), blocks))) for blocks in counts]
    return even + [(qubits - small, small) for small in range(1, qubits // 2)]


def _echoes(sizes: Sequence[int], middle: float, copies: int) -> Stages:
    """GHZ states that are undone before they are read, which puts each one's phase on a single qubit.

    That qubit's value is then copied to up to ``copies`` others, which outvote a readout error.
    """
    preparation, readout = QuantumCircuit(sum(sizes)), QuantumCircuit(sum(sizes))
    first = 0
    for size in sizes:
        block, ghz, root = range(first, first + size), ghz_state(size), first + (size - 1) // 2
        preparation.compose(ghz, block, inplace=True)
        readout.rz(pi / 2 - size * middle, root)  # The steepest point of the fringe goes mid-range.
        readout.compose(ghz.inverse(), block, inplace=True)
        for source, target in [(root, root + 1), (root, root - 1), (root + 1, root + 2)][:copies]:
            if target in block:
                readout.cx(source, target)
        first += size
    return preparation, readout


def tunable(stages: Stages) -> tuple[QuantumCircuit, Floats]:
    """A measured sensor with a free U gate on either side of every two-qubit gate, and their present angles.

    Its first parameter is θ, which turns every qubit about z. Three angles follow for each U gate.
    """
    free = ParameterVector("tuned")
    angles: list[float] = []
    decomposer = OneQubitEulerDecomposer("ZYZ")

    def freed(stage: QuantumCircuit) -> QuantumCircuit:
        result = QuantumCircuit(stage.num_qubits)
        pending = np.tile(np.eye(2, dtype=complex), (stage.num_qubits, 1, 1))

        def release(qubits: Sequence[int]) -> None:
            for qubit in qubits:
                angles.extend(decomposer.angles(pending[qubit]))
                free.resize(len(angles))
                result.u(*free[-3:], qubit)
                pending[qubit] = np.eye(2)

        for step in to_plain_gates(stage).data:
            qubits = [stage.find_bit(qubit).index for qubit in step.qubits]
            if len(qubits) == 1:
                pending[qubits] = step.matrix @ pending[qubits]
            else:
                release(qubits)
                result.append(step.operation, qubits)
        release(range(stage.num_qubits))
        return result

    preparation, readout = map(freed, stages)
    encoding = QuantumCircuit(readout.num_qubits)
    encoding.rz(Parameter("theta"), encoding.qubits)
    measurement = QuantumCircuit(readout.num_qubits, readout.num_qubits).compose(readout)
    measurement.measure(measurement.qubits, measurement.clbits)
    return join_stages(preparation, encoding, measurement), np.array(angles)
