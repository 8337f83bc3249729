"""A GHZ state that grows as a tree, and is read by undoing it (compute-and-reverse).

Undoing the state moves its phase Nθ onto the root. That trades N readouts for N − 1 two-qubit gates, which
are several times better. The other qubits should then read 0, so each that does not is a flag for an error.

A tree is given by the parent of each qubit. Qubit 0 is the root, with the parent −1, and every parent comes
before its children.
"""

from collections.abc import Sequence
from math import pi

from qiskit import QuantumCircuit


def line_tree(qubits: int) -> tuple[int, ...]:
    """A line with its root in the middle."""
    return (-1, *(max(qubit - 2, 0) for qubit in range(1, qubits)))


def layers_in_state(parents: Sequence[int]) -> list[int]:
    """For each qubit, how many layers of gates before the turn it joins the state, as late as it can.

    A parent meets one child in a layer, and the child with the deepest branch first.
    """
    children: list[list[int]] = [[] for _ in parents]
    layers = [1] * len(parents)
    for qubit in reversed(range(len(parents))):
        latest = 0
        for child in sorted(children[qubit], key=layers.__getitem__):
            latest = layers[child] = max(layers[child], latest + 1)
        layers[qubit] = latest + 1
        if qubit:
            children[parents[qubit]].append(qubit)
    return layers


def grown_and_undone(parents: Sequence[int]) -> tuple[QuantumCircuit, QuantumCircuit]:
    """The preparation of the state, and the gates that undo it.

    A device runs every gate as late as it can, which would keep qubits in the state for longer than they need
    be while it is undone. Barriers hold both halves to the same layers. So each qubit waits about as long in
    both, and a flip of all qubits between them echoes any detuning that is steady during a shot.
    """
    layers, grown = layers_in_state(parents), QuantumCircuit(len(parents))
    joining = [[q for q, joins in enumerate(layers) if joins == layer] for layer in range(layers[0], 0, -1)]
    grown.h([0, *joining[1]] if len(parents) > 1 else 0)
    for now, following in zip(joining[1:], [*joining[2:], []], strict=False):
        grown.barrier()
        grown.cz([parents[qubit] for qubit in now], now)
        grown.h(now + following)
    undone = grown.inverse()
    # Unlike x, which is kept as a pulse of its own, this flip merges with a qubit's last gate.
    grown.u(pi, 0, pi, grown.qubits)
    return grown, undone
