"""A noisy circuit as a network of real tensors: Pauli transfer matrices, and an effect for each qubit.

A qubit's state is the vector r_P = tr(Pρ) over P = I, X, Y, Z, and a channel Λ on k qubits is the matrix
R_PQ = tr(P Λ(Q)) / 2^k. A block's first wire is the least significant digit of its matrix's indices.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit

from calib_hw.circuits.binding import evaluated
from calib_hw.circuits.operators.channels import Channels, stacked_paulis, superoperator
from calib_hw.circuits.operators.circuit_steps import CircuitSteps
from calib_hw.circuits.operators.linear_steps import Channel, Fixed, Rotation, Wires, widen
from calib_hw.circuits.operators.readout import OutcomeMap
from calib_hw.data.arrays import Complexes, Floats
from calib_hw.data.tally import Readout

GROUND = np.array([1.0, 0, 0, 1])
_PROJECTORS = np.array([[1, 0, 0, 1], [1, 0, 0, -1]]) / 2
_TRACE = np.eye(1, 4)


class Block(NamedTuple):
    """A transfer matrix on these qubits. One that varies has a leading axis over the points."""

    wires: Wires
    matrix: Floats


class TensorNetwork:
    """A circuit of gates on one and two qubits, with the errors that follow them.

    Args:
        circuit: With its idle times as delays. Its measurements all come last.
        measured: The qubit that each bit of the outcome is read from, the least significant first.
    """

    def __init__(self, circuit: QuantumCircuit, measured: Sequence[int], channels: Channels) -> None:
        linear = CircuitSteps(circuit, channels)
        self.measured = list(measured)
        self._parameters = circuit.parameters
        self._angles = linear.angles
        self._steps = _fused(linear.steps)
        self._effects = {wire: _TRACE for step in self._steps for wire in step.wires}
        for qubit in measured:
            self._effects[qubit] = channels.readout(qubit).T @ _PROJECTORS
            if (error := channels.after("measure", (qubit,))) is not None:
                self._effects[qubit] = self._effects[qubit] @ _transfer(error)

    def at(self, values: Floats | None) -> tuple[list[Block], dict[int, Floats]]:
        """For values (n, parameters): the blocks in time order, and each qubit's effect.

        An effect takes the state after the qubit's last two-qubit gate to the probabilities of reading 0 and
        1. Its shape is (2, 4), or (n, 2, 4) if it varies. A qubit that is not read has one row.
        With no values every angle is 1 rad, at which no gate is trivial, to show the network's structure.
        """
        angles = np.ones((1, len(self._angles)))
        if values is not None:
            points = [dict(zip(self._parameters, row, strict=True)) for row in values.tolist()]
            angles = np.array([[evaluated(angle, point) for angle in self._angles] for point in points])
        blocks, effects, entangled = [], dict(self._effects), set[int]()
        for step in reversed(self._steps):
            matrix = _rotation(step, angles[:, step.angle]) if isinstance(step, Rotation) else step.matrix
            if len(step.wires) > 1 or step.wires[0] in entangled:
                entangled.update(step.wires)
                blocks.append(Block(step.wires, matrix))
            else:
                effects[step.wires[0]] = effects[step.wires[0]] @ matrix
        return blocks[::-1], effects

    def probabilities(self, values: Floats, readout: Readout) -> Floats:
        """Shape (n, outcomes), through the whole state of 4**qubits numbers."""
        blocks, effects = self.at(values)
        constant, start = self._start
        rest = [*blocks[constant:], *(Block((qubit,), effect) for qubit, effect in effects.items())]
        axes = [self._axis[qubit] for qubit in reversed(self.measured)]
        states = (self._evolved(start, rest, point) for point in range(len(values)))
        table = np.array([np.moveaxis(state, axes, range(len(axes))).ravel() for state in states])
        return OutcomeMap(len(axes), range(len(axes)), [], readout).forward(table)

    @cached_property
    def _axis(self) -> dict[int, int]:
        return {qubit: axis for axis, qubit in enumerate(self._effects)}

    @cached_property
    def _start(self) -> tuple[int, Floats]:
        """How many blocks come before the first that varies, and the state after them."""
        blocks, _ = self.at(None)
        constant = next((index for index, block in enumerate(blocks) if block.matrix.ndim > 2), len(blocks))
        state = np.zeros((4,) * len(self._axis))
        state[(slice(None, None, 3),) * len(self._axis)] = 1
        return constant, self._evolved(state, blocks[:constant], 0)

    def _evolved(self, state: Floats, blocks: Sequence[Block], point: int) -> Floats:
        for wires, matrix in blocks:
            axes, width = [self._axis[wire] for wire in reversed(wires)], len(wires)
            tensor = (matrix[point] if matrix.ndim > 2 else matrix).reshape(-1, *(4,) * (2 * width - 1))
            product = np.tensordot(tensor, state, (range(width, 2 * width), axes))
            state = np.moveaxis(product, range(width), axes)
        return state


def _fused(steps: Sequence) -> list[Block | Rotation]:
    """The steps, with each fixed one multiplied into the last block on its wires, if that covers them."""
    fused: list[Block | Rotation] = []
    latest: dict[int, int] = {}
    for step in steps:
        if isinstance(step, Fixed | Channel):
            channel = superoperator(step.matrix[None]) if isinstance(step, Fixed) else step.matrix
            step = Block(step.wires, _transfer(channel))
            index, *others = {latest.get(wire) for wire in step.wires}
            if index is not None and not others and isinstance(last := fused[index], Block):
                # A qubit is one digit of base 4, which is two of the bits that `widen` counts in.
                bits = tuple(2 * last.wires.index(wire) + bit for wire in step.wires for bit in (0, 1))
                fused[index] = Block(last.wires, widen(step.matrix, bits, 2 * len(last.wires)) @ last.matrix)
                continue
        latest.update(dict.fromkeys(step.wires, len(fused)))
        fused.append(step)
    return fused


def _rotation(step: Rotation, angles: Floats) -> Floats:
    """The transfer matrix at each angle."""
    gaps = np.subtract.outer(step.spectrum, step.spectrum).ravel()
    basis = superoperator(step.basis[None])
    return _transfer((basis * np.exp(1j * angles[:, None, None] * gaps)) @ basis.conj().T)


def _transfer(superoperators: Complexes) -> Floats:
    size = superoperators.shape[-1]
    paulis = stacked_paulis(size.bit_length() // 2)
    return (paulis.conj().T @ superoperators @ paulis).real / np.sqrt(size)
