"""Dicke states on a line of qubits, exact and with few two-qubit gates.

D(n, k) is the equal superposition of all n-bit strings with k ones.
"""

import json
from collections.abc import Sequence
from functools import cache
from math import acos, pi, sqrt
from pathlib import Path
from typing import Any

from qiskit import QuantumCircuit
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ConsolidateBlocks, UnitarySynthesis

from calib_hw.errors import InputError

# Written by scripts/search_dicke.py.
FITTED = Path(__file__).with_name("dicke_circuits.json")


def dicke_state(qubits: int, excitations: int) -> QuantumCircuit:
    """A circuit that prepares D(qubits, excitations), with two-qubit gates between neighbours only.

    Up to 8 qubits it is the shortest that a numerical search found, and beyond that an analytic one.
    """
    if qubits < 1:
        raise InputError(f"A Dicke state needs at least one qubit, not {qubits}; raise qubits.")
    if not 0 <= excitations <= qubits:
        raise InputError(f"{qubits} qubits cannot hold {excitations} excitations; choose 0 to {qubits}.")
    minority = min(excitations, qubits - excitations)
    if not minority:
        circuit, prepared = QuantumCircuit(qubits), 0
    elif fitted := _fitted_circuits().get(f"{qubits},{minority}"):
        # Compiling merges no gates on two qubits, so a pair of them in a row is merged here.
        basis = ["ry", "rz", "cz"]
        merging = PassManager([ConsolidateBlocks(basis_gates=basis), UnitarySynthesis(basis)])
        circuit, prepared = merging.run(fitted_state(**fitted)), minority
    else:
        circuit, prepared = swept_dicke_state(qubits, qubits - minority), qubits - minority
    # D(n, k) and D(n, n - k) differ by a flip of every qubit. RY, unlike X, merges with the gate before.
    if prepared != excitations:
        circuit.ry(pi, range(qubits))
    circuit.name = f"dicke_{qubits}_{excitations}"
    return circuit


def twin_fock_state(qubits: int) -> QuantumCircuit:
    """The Dicke state with half of its qubits excited."""
    if qubits % 2:
        raise InputError(
            f"A twin-Fock state needs an even number of qubits, not {qubits}; "
            f'use {qubits + 1}, or probe = "dicke" with excitations.'
        )
    return dicke_state(qubits, qubits // 2)


@cache
def _fitted_circuits() -> dict[str, dict[str, Any]]:
    return json.loads(FITTED.read_text(encoding="utf-8"))


def fitted_state(pairs: Sequence[int], angles: Sequence[float]) -> QuantumCircuit:
    """An RY on every qubit; then for each of ``pairs`` a CZ with the next qubit, and an RY on both."""
    circuit, unused = QuantumCircuit(len(angles) - 2 * len(pairs)), iter(angles)
    for qubit in circuit.qubits:
        circuit.ry(next(unused), qubit)
    for left in pairs:
        circuit.cz(left, left + 1)
        circuit.ry(next(unused), left)
        circuit.ry(next(unused), left + 1)
    return circuit


def swept_dicke_state(qubits: int, excitations: int) -> QuantumCircuit:
    """The analytic construction, shortest when most qubits are excited.

    The ones start at the left. In D(m, l) the last qubit is 1 with probability l/m, so each sweep carries
    the rightmost 1 to the end of the m qubits that remain with that probability, and leaves the other ones
    at the left. A step needs fewer gates the more is known about the number of ones that remain.
    """
    circuit = QuantumCircuit(qubits)
    circuit.ry(pi, range(excitations))
    for remaining in range(qubits, 1, -1):
        fewest, most = max(0, excitations - (qubits - remaining)), min(excitations, remaining)
        first = max(fewest, 1)
        for ones in range(first, remaining):
            left, right, carried = ones - 1, ones, ones / remaining
            if ones > most:
                circuit.cx([left, right], [right, left])
            elif fewest == most:
                _split_known_pair(circuit, left, right, carried)
            elif ones == first:
                _split(circuit, left, right, carried)
            else:
                _split_or_move(circuit, left, right, carried)
    return circuit


def _split_known_pair(circuit: QuantumCircuit, left: int, right: int, carried: float) -> None:
    """As ``_split``, for a pair known to hold 10."""
    circuit.ry(pi, [left, right])
    circuit.ry(2 * acos(sqrt(carried)), left)
    circuit.cx(left, right)


def _split(circuit: QuantumCircuit, left: int, right: int, carried: float) -> None:
    """Turn 10 into 01 with probability ``carried``, and leave 00 and 11 alone."""
    circuit.ry(pi / 2, right)
    circuit.cx(right, left)
    circuit.ry(acos(sqrt(1 - carried)), [left, right])
    circuit.cx(right, left)
    circuit.ry(-pi / 2, right)


def _split_or_move(circuit: QuantumCircuit, left: int, right: int, carried: float) -> None:
    """Split if the qubit before the pair is 1. Otherwise this 1 is already being carried: pass it on."""
    angle = acos(sqrt(carried)) / 2
    circuit.cx(left, right)
    for sign, control in ((-1, left - 1), (1, right), (-1, left - 1)):
        circuit.ry(sign * angle, left)
        circuit.cx(control, left)
    circuit.ry(angle, left)
    circuit.cx(left, right)
