"""The search behind ``calib-hw design``: which shallow circuit, with which angles, on which qubits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import pi

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.providers import BackendV2
from qiskit.synthesis import OneQubitEulerDecomposer

from calib_hw.circuits.device.compilation import compile_circuits
from calib_hw.circuits.device.placement import Chip, Load, placements
from calib_hw.circuits.dicke import dicke_state
from calib_hw.circuits.lowering import to_plain_gates
from calib_hw.circuits.sensors import ghz_state
from calib_hw.circuits.stages import join_stages
from calib_hw.data.arrays import Floats
from calib_hw.data.tally import Readout
from calib_hw.errors import InputError
from calib_hw.fisher.exact.matrices import classical_fisher
from calib_hw.fisher.probe_design.optimiser import ROUNDS, Trial, Tuning, race

MAX_DESIGN_QUBITS = 8
# How many of the cheapest lines are tried, each both ways round. Their costs know nothing of which qubits
# carry the signal.
_LINES = 12
# A U gate takes two pulses, but one at a quarter turn, and none at no turn.
_SNAPS = (0.0, 0.02, 0.1)

Qubits = Sequence[int] | None
Stages = tuple[QuantumCircuit, QuantumCircuit]


def check_design_size(qubits: int) -> None:
    if qubits > MAX_DESIGN_QUBITS:
        raise InputError(
            f"Designing a {qubits}-qubit probe would take hours; use at most {MAX_DESIGN_QUBITS} qubits, "
            "and run several copies of the result."
        )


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
        tuning = min(tunings, key=lambda candidate: candidate(best.values, 1)[0])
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
