"""Fisher information from counts: whole jobs, certificates, engineered likelihoods and squeezing."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import calib_hw
from scripts.benchmarks.harness import Case

SHOTS = 10_000


def matrix_job(shape: tuple[int, int], folder: Path) -> Callable[[], object]:
    fisher = {"at": _point(shape).tolist(), "methods": ["compute_and_reverse"], "shots": SHOTS}
    job, run = (
        {"sensor": {"probe": _ansatz(shape)}, "fisher": fisher, "backend": {"name": "aer"}},
        calib_hw.run,
    )
    return lambda: run(job, out=folder)


def matrix(shape: tuple[int, int], _: Path) -> Callable[[], object]:
    """From the circuit to the matrix, its error bars and the exact one. Nothing is kept between calls."""
    simulate, circuit, at = calib_hw.simulate_fisher, _ansatz(shape), _point(shape)
    return lambda: simulate(circuit, at, methods="compute_and_reverse", shots=SHOTS)


def pennylane_matrix(shape: tuple[int, int], _: Path) -> Callable[[], object]:
    import pennylane as qml

    qubits, reps = shape

    @qml.qnode(qml.device("lightning.qubit", wires=qubits + 1), shots=SHOTS)
    def circuit(values: np.ndarray) -> object:
        for layer, (about_y, about_z) in enumerate(values):
            for qubit in range(qubits - 1 if layer else 0):
                qml.CNOT([qubit, qubit + 1])
            for qubit in range(qubits):
                qml.RY(about_y[qubit], qubit)
                qml.RZ(about_z[qubit], qubit)
        return qml.expval(qml.Z(0))

    values = qml.numpy.array(_point(shape).reshape(reps + 1, 2, qubits))
    return lambda: qml.metric_tensor(circuit, aux_wire=qubits)(values)


def ghz_job(size: tuple[str, int], folder: Path) -> Callable[[], object]:
    method, qubits = size
    job = {
        "sensor": {"probe": "ghz", "qubits": qubits},
        "fisher": {"methods": [method]},
        "backend": {"name": "aer"},
    }
    run = calib_hw.run
    return lambda: run(job, out=folder)


def certificate(points: int, _: Path) -> Callable[[], object]:
    from scipy.stats import binom

    from calib_hw.fisher import certify_sweep

    theta = np.linspace(0, np.pi, points)
    chances = binom.pmf(np.arange(9), 8, np.sin(theta[:, None] / 2) ** 2)
    counts = np.random.default_rng(0).multinomial(SHOTS, chances / chances.sum(axis=1, keepdims=True))
    data = calib_hw.Dataset.from_counts(theta, counts, sql=8, collective=True, source="simulated")
    return lambda: certify_sweep(data)


def tuning(uncertainty: float, _: Path) -> Callable[[], object]:
    from calib_hw.fisher import tune_likelihood

    return lambda: tune_likelihood(0.3, uncertainty, layer_fidelity=0.99)


def squeezing(qubits: int, _: Path) -> Callable[[], object]:
    from qiskit.quantum_info import random_statevector

    from calib_hw.fisher import spin_squeezing

    state = random_statevector(2**qubits, seed=0)
    return lambda: spin_squeezing(state)


def _ansatz(shape: tuple[int, int]) -> object:
    from qiskit.circuit.library import efficient_su2

    return efficient_su2(shape[0], reps=shape[1], entanglement="linear")


def _point(shape: tuple[int, int]) -> np.ndarray:
    return np.random.default_rng(0).uniform(0, np.pi, 2 * shape[0] * (shape[1] + 1))


MATRICES = {
    f"{2 * qubits * (reps + 1)} parameters": (qubits, reps) for qubits, reps in [(2, 1), (4, 1), (6, 3)]
}
CASES = [
    Case("simulate_fisher", MATRICES, matrix, "PennyLane metric_tensor with shots", pennylane_matrix),
    Case("run, quantum Fisher matrix from shots", MATRICES, matrix_job, repeat=False),
    Case(
        "run, randomised measurements",
        {f"{qubits} qubits": ("randomised", qubits) for qubits in (3, 5, 6)},
        ghz_job,
        repeat=False,
    ),
    Case("certify_sweep", {f"{points:,} points": points for points in (50, 2_000, 20_000)}, certificate),
    Case("tune_likelihood", {"2 layers": 0.07, "5 layers": 0.03, "37 layers": 0.005}, tuning),
    Case("spin_squeezing", {f"{qubits} qubits": qubits for qubits in (4, 16, 19)}, squeezing),
]
