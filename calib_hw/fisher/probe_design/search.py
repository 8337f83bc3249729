"""The search behind ``calib-hw design``: which shallow circuit, with which angles, on which qubits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from calib_hw.circuits.device.compilation import compile_circuits
from calib_hw.circuits.device.placement import Chip, Load, placements
from calib_hw.data.arrays import Floats
from calib_hw.data.tally import Readout
from calib_hw.errors import InputError
from calib_hw.fisher.exact.matrices import classical_fisher
from calib_hw.fisher.probe_design.optimiser import ROUNDS, Trial, Tuning, race
from calib_hw.fisher.probe_design.starting_points import starting_points, tunable

MAX_DESIGN_QUBITS = 8
# How many of the cheapest lines are tried, each both ways round. Their costs know nothing of which qubits
# carry the signal.
_LINES = 12
# A U gate takes two pulses, but one at a quarter turn, and none at no turn.
_SNAPS = (0.0, 0.02, 0.1)

Qubits = Sequence[int] | None


def search_probe(
    qubits: int,
    theta_range: tuple[float, float],
    backend: BackendV2 | None,
    *,
    readout: Readout = "bitstring",
    allowed: Qubits = None,
    seed: int = 0,
    progress: Callable[[str], None] = lambda _: None,
) -> tuple[QuantumCircuit, tuple[int, ...]]:
    """The sensor of a collective rotation with the best worst case that was found, and its physical qubits.

    Args:
        allowed: The physical qubits to choose from; by default all.
    """
    if qubits > MAX_DESIGN_QUBITS:
        raise InputError(
            f"Designing a {qubits}-qubit probe would take hours; use at most {MAX_DESIGN_QUBITS} qubits, "
            "and run several copies of the result."
        )
    search, rng = _Search(theta_range, backend, readout, seed), np.random.default_rng(seed)
    # A start is often a saddle, so shaken ones race beside it. Each qubit quadruples what one costs.
    shakes = (0.0, 0.1, 0.1, 0.3) if qubits < 7 else (0.0, 0.1)
    trials, origin = [], {}
    for stages in starting_points(qubits, *theta_range):
        ansatz, angles = tunable(stages)
        tuning, line = search.tuning(ansatz, allowed)
        origin[tuning] = ansatz, line
        trials += [Trial(tuning, rng.normal(angles, shake)) for shake in shakes]
    best = race(trials, progress)
    ansatz, line = origin[best.tuning]
    if backend is not None:
        progress("Choosing the qubits")
        tunings = dict(search.tuning(ansatz, other) for other in [line, *_lines(ansatz, backend, allowed)])
        tuning = min(tunings, key=lambda each: each(best.values, 1)[0])
        best, line = Trial(tuning, best.values).improved(*ROUNDS[-1]), tunings[tuning]
    circuits = [
        ansatz.assign_parameters([ansatz.parameters[0], *_snapped(best.values, snap)]) for snap in _SNAPS
    ]
    return max(circuits, key=lambda circuit: search.worst_fisher(circuit, line)), line


@dataclass(frozen=True)
class _Search:
    theta_range: tuple[float, float]
    backend: BackendV2 | None
    readout: Readout
    seed: int

    def compiled(self, circuit: QuantumCircuit, qubits: Qubits) -> tuple[QuantumCircuit, tuple[int, ...]]:
        circuits, (line,) = compile_circuits({"sensor": circuit}, self.backend, qubits=qubits, seed=self.seed)
        return circuits["sensor"], line

    def tuning(self, ansatz: QuantumCircuit, qubits: Qubits) -> tuple[Tuning, tuple[int, ...]]:
        compiled, line = self.compiled(ansatz, qubits)
        return Tuning(compiled, {"theta": self.theta_range}, noise=self.backend, readout=self.readout), line

    def worst_fisher(self, circuit: QuantumCircuit, qubits: Qubits) -> float:
        theta, (compiled, _) = np.linspace(*self.theta_range, 41)[:, None], self.compiled(circuit, qubits)
        return classical_fisher(compiled, theta, noise=self.backend, readout=self.readout).min()


def _lines(ansatz: QuantumCircuit, backend: BackendV2, allowed: Qubits) -> Iterator[list[int]]:
    load = Load.of([(ansatz, 1.0)], ansatz.num_qubits, backend.target.dt)
    sites, _ = placements(load, Chip.from_target(backend.target, allowed))
    for line in sites[:_LINES].tolist():
        yield from (line, line[::-1])


def _snapped(angles: Floats, tolerance: float) -> Floats:
    """The angles of U gates, each polar angle moved to a multiple of π/2 if one is within ``tolerance``."""
    snapped, polar = angles.copy(), angles[::3]
    nearest = np.round(polar / (np.pi / 2)) * np.pi / 2
    snapped[::3] = np.where(np.abs(polar - nearest) <= tolerance, nearest, polar)
    return snapped
