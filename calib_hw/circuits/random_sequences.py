"""Random sequences of one repeated Clifford block, as in direct randomised benchmarking.

Before each repetition, every qubit gets a virtual RZ by a random number of quarter turns. With an ``sx`` on
each qubit in the block, that spreads every error evenly over the Paulis, so that the chance of the right
outcome decays as one exponential. It adds no pulse and no time, so the decay is that of the block alone.

The last few turns are drawn among those that end in a chosen basis state, and no inverse has to be added.
The turns of one repetition are one number, whose digits in base 4 belong to the qubits, the first lowest.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from math import pi

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import Clifford, PauliList, pauli_basis

from calib_hw.data.arrays import Ints

# A block as the name and the wires of each gate.
Gates = tuple[tuple[str, tuple[int, ...]], ...]

# Repetitions in which one or two qubits can be brought from any stabiliser state to any basis state.
CLOSING = 4


def gates_of(block: QuantumCircuit) -> Gates:
    return tuple((step.name, tuple(block.find_bit(bit).index for bit in step.qubits)) for step in block.data)


@lru_cache(maxsize=2**14)
def random_turns(gates: Gates, qubits: tuple[int, ...], count: int, number: int) -> Ints:
    """The turns before each of ``count`` repetitions, at least `CLOSING`, in the sequence of this number.

    They take |0…0⟩ to the basis state ``number`` modulo 2ⁿ. Other physical ``qubits`` get other turns, so
    that crosstalk between two that run side by side is randomised too.
    """
    successor = _transitions(gates, len(qubits))
    rng = np.random.default_rng([number, count, *qubits])
    turns = rng.integers(successor.shape[1], size=count)
    state = 0
    for turn in turns[:-CLOSING].tolist():
        state = successor[state, turn]
    # Entry j tells from which states the goal can be reached in j repetitions.
    can_reach = [np.arange(len(successor)) == number % 2 ** len(qubits)]
    for _ in range(CLOSING - 1):
        can_reach.append(can_reach[-1][successor].any(axis=1))
    for left in reversed(range(CLOSING)):
        turns[-1 - left] = rng.choice(np.flatnonzero(can_reach[left][successor[state]]))
        state = successor[state, turns[-1 - left]]
    return turns


def turn_angles(turn: int, width: int) -> list[float]:
    """The angle of each qubit's RZ."""
    return [pi / 2 * (turn // 4**wire % 4) for wire in range(width)]


def turned_repetitions(gates: Gates, width: int, turns: Sequence[int]) -> QuantumCircuit:
    """The block once after each of the turns."""
    layers = _layers(gates, width)
    circuit = layers[0].copy_empty_like()
    instructions = [list(layer.data) for layer in layers]
    for turn in turns:
        for instruction in instructions[turn]:
            # Qiskit's documented fast path. A survey of a chip has millions of gates.
            circuit._append(instruction)
    return circuit


@cache
def _layers(gates: Gates, width: int) -> list[QuantumCircuit]:
    """One repetition for each choice of turns."""
    standard = get_standard_gate_name_mapping()
    layers = []
    for turn in range(4**width):
        layer = QuantumCircuit(width)
        for wire, angle in enumerate(turn_angles(turn, width)):
            if angle:
                layer.rz(angle, wire)
        for name, wires in gates:
            layer.append(CircuitInstruction(standard[name], [layer.qubits[wire] for wire in wires]))
        layers.append(layer)
    return layers


@cache
def _transitions(gates: Gates, width: int) -> Ints:
    """The stabiliser states that the block can reach, each known by the signed Paulis that leave it alone.

    Returns:
        The state that follows each state and turn, shape (states, 4ⁿ). The basis states come first.
    """
    paulis = pauli_basis(width) + PauliList(-pauli_basis(width))
    images = [
        dict(zip(paulis.to_labels(), paulis.evolve(Clifford(layer), frame="s").to_labels(), strict=True))
        for layer in _layers(gates, width)
    ]

    def stabilisers(bits: int) -> frozenset[str]:
        strings = (f"{mask:0{width}b}".replace("0", "I").replace("1", "Z") for mask in range(2**width))
        return frozenset(
            f"-{string}" if (mask & bits).bit_count() % 2 else string for mask, string in enumerate(strings)
        )

    states = [stabilisers(bits) for bits in range(2**width)]
    successor = []
    for state in states:  # The list grows until no turn leads to a new state.
        following = [frozenset(image[pauli] for pauli in state) for image in images]
        states += [new for new in dict.fromkeys(following) if new not in states]
        successor.append([states.index(new) for new in following])
    return np.array(successor)
