"""Outcome probabilities of a noisy circuit, with gradients in all its parameters for the price of two runs.

`Propagator.gradient` also runs a circuit backwards, but at one point and on a complex density matrix. Here a
state is its real coefficients on the Pauli strings, with one axis of length 4 for each qubit, and all points
share the work up to the first swept gate. That is ten times as fast for a probe of 4 to 8 qubits.
"""

from collections.abc import Callable, Collection, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from calib_hw.circuits.operators.channels import stacked_paulis, superoperator
from calib_hw.circuits.operators.linear_steps import (
    Channel,
    Evolution,
    Fixed,
    Rotation,
    Step,
    Wires,
    groups,
    widen,
)
from calib_hw.data.arrays import Floats
from calib_hw.data.tally import Readout
from calib_hw.errors import InputError
from calib_hw.fisher.exact.circuit_model import MEMORY_LIMIT, CircuitModel

_WIDEST_GATE = 3


class _Factor(NamedTuple):
    """The transfer matrix Σ cos(frequency·a − phase)·term, for the gate angle a of this number."""

    terms: Floats
    frequencies: Floats
    phases: Floats
    angle: int | None


class Adjoint:
    """A circuit evaluated at ``rows`` points at a time, which differ only in the ``swept`` parameters."""

    def __init__(self, model: CircuitModel, readout: Readout, *, swept: Collection[int], rows: int) -> None:
        self._map, self._qubits = model.angle_map, model.dimension.bit_length() - 1
        if (widest := max(len(step.wires) for step in model.steps)) > _WIDEST_GATE:
            raise InputError(f"The ansatz has a gate on {widest} qubits; decompose it first.")
        self._blocks = [(wires, list(_factors(steps, wires))) for wires, steps in groups(model.steps, 2)]
        if (needed := 8 * rows * 4**self._qubits * (len(self._blocks) + 4)) > MEMORY_LIMIT / 2:
            raise InputError(
                f"Tuning {self._qubits} qubits needs {needed / 1e9:.3g} GB, over the limit of "
                f"{MEMORY_LIMIT / 2e9:g} GB; use fewer qubits or fewer sensed parameters."
            )
        self._angle, self._parameter = np.array(self._map.pairs).T
        self._swept = set(self._angle[np.isin(self._parameter, list(swept))].tolist())
        # Only strings of I and Z show in the populations.
        self._diagonal = (slice(None), *[slice(None, None, 3)] * self._qubits)
        populations = reduce(np.kron, [np.array([[0.5, 0.5], [0.5, -0.5]])] * self._qubits)
        self._measurement = model.outcome_map(readout).forward(populations)

    def __call__(self, points: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """The probabilities (n, D) at points (n, p), and their pullback.

        The pullback takes ∂cost/∂probabilities, (n, D), to the gradient, (p,), in the parameters not swept.
        """
        angles, slopes = self._map.evaluate(points)
        state = np.zeros((1, *[4] * self._qubits))
        state[self._diagonal] = 1
        tape = []
        for wires, factors in self._blocks:
            products, stages = np.eye(4 ** len(wires))[None], []
            for factor in factors:
                matrix, slope = self._evaluate(factor, angles)
                stages.append((factor.angle, matrix, slope, products))
                products = matrix @ products
            before = self._gather(state, wires)
            state = self._scatter(products @ before, wires)
            tape.append((wires, before, products, stages))
        probabilities = state[self._diagonal].reshape(len(state), -1) @ self._measurement

        def pullback(weights: Floats) -> Floats:
            effect, by_angle = np.zeros((len(weights), *state.shape[1:])), np.zeros_like(angles)
            effect[self._diagonal] = (weights @ self._measurement.T).reshape(-1, *[2] * self._qubits)
            for wires, before, products, stages in reversed(tape):
                after = self._gather(effect, wires)
                effect = self._scatter(_summed_like(products.mT @ after, before), wires)
                pull = after @ before.mT
                for angle, matrix, slope, earlier in reversed(stages):
                    if angle is not None:
                        change = (pull * (slope @ earlier)).sum(axis=(1, 2))
                        by_angle[: len(change), angle] = change
                    pull = matrix.mT @ pull
            gradient = np.zeros(points.shape[1])
            np.add.at(gradient, self._parameter, (by_angle[:, self._angle] * slopes).sum(axis=0))
            return gradient

        return np.broadcast_to(probabilities, (len(points), probabilities.shape[1])), pullback

    def _evaluate(self, factor: _Factor, angles: Floats) -> tuple[Floats, Floats]:
        """The matrix and its derivative, for each row, or just once if the rows agree."""
        if factor.angle is None:
            return factor.terms, factor.terms
        rows = slice(None if factor.angle in self._swept else 1)
        turned = angles[rows, factor.angle, None] * factor.frequencies - factor.phases
        flat, shape = factor.terms.reshape(len(factor.terms), -1), (-1, *factor.terms.shape[1:])
        matrix, slope = np.cos(turned) @ flat, -factor.frequencies * np.sin(turned) @ flat
        return matrix.reshape(shape), slope.reshape(shape)

    def _axes(self, wires: Wires) -> list[int]:
        """These wires first, the last of them being the most significant as in Qiskit."""
        first = [0, *(self._qubits - wire for wire in reversed(wires))]
        return first + [axis for axis in range(1 + self._qubits) if axis not in first]

    def _gather(self, state: Floats, wires: Wires) -> Floats:
        return state.transpose(self._axes(wires)).reshape(len(state), 4 ** len(wires), -1)

    def _scatter(self, gathered: Floats, wires: Wires) -> Floats:
        return gathered.reshape(-1, *[4] * self._qubits).transpose(np.argsort(self._axes(wires)))


def _summed_like(effect: Floats, state: Floats) -> Floats:
    """Before the first swept gate all rows share one state, so their effects on it add."""
    return effect.sum(axis=0, keepdims=True) if len(state) == 1 else effect


def _factors(steps: list[Step | Channel], wires: Wires) -> Iterator[_Factor]:
    """One factor for each rotation, with the constant steps multiplied in."""
    factor = _Factor(np.eye(4 ** len(wires))[None], np.zeros(1), np.zeros(1), None)
    for step in steps:
        of_step = _factor(step)
        # A qubit's four Pauli coefficients take two binary places.
        places = tuple(2 * wires.index(wire) + bit for wire in step.wires for bit in (0, 1))
        terms: Floats = np.array([widen(term, places, 2 * len(wires)) for term in of_step.terms])
        if of_step.angle is None:
            factor = factor._replace(terms=terms @ factor.terms)
        elif factor.angle is None:
            factor = of_step._replace(terms=terms @ factor.terms)
        else:
            yield factor
            factor = of_step._replace(terms=terms)
    yield factor


def _factor(step: Step | Channel) -> _Factor:
    paulis = stacked_paulis(len(step.wires)) / np.sqrt(2 ** len(step.wires))
    if not isinstance(step, Rotation):
        assert not isinstance(step, Evolution)
        channel = superoperator(step.matrix[None]) if isinstance(step, Fixed) else step.matrix
        return _Factor((paulis.conj().T @ channel @ paulis).real[None], np.zeros(1), np.zeros(1), None)
    # In the generator's eigenbasis, the entry (i, j) of ρ turns at the gap between eigenvalues i and j.
    modes = paulis.conj().T @ superoperator(step.basis[None])
    gaps = np.subtract.outer(step.spectrum, step.spectrum).ravel().round(12)
    frequencies = np.unique(np.abs(gaps))
    parts = np.array([modes[:, gaps == gap] @ modes[:, gaps == gap].conj().T for gap in frequencies])
    terms = np.concatenate([parts[:1].real, 2 * parts[1:].real, -2 * parts[1:].imag])
    phases = np.repeat([0, np.pi / 2], [len(frequencies), len(frequencies) - 1])
    return _Factor(terms, np.r_[frequencies, frequencies[1:]], phases, step.angle)
