"""Steps to the ground state of an Ising ring, by natural gradient and by plain gradient descent.

H = −Σ Z_i Z_{i+1} − Σ X_i on six qubits. Every method starts from the same random points, and is scored at
the step size that gives it the fewest steps in the median.
"""

from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import SparsePauliOp
from scipy.optimize import minimize

from calib_hw.data.arrays import Floats
from calib_hw.fisher import expectation, natural_gradient
from scripts.validation.limits import Limits, print_header, print_row, study_parser

QUBITS = 6
MAX_STEPS = 300
STEP_SIZES = 0.01 * 2 ** (np.arange(12) / 2)


def ising_ring(qubits: int) -> SparsePauliOp:
    bonds = [("ZZ", [qubit, (qubit + 1) % qubits], -1) for qubit in range(qubits)]
    return SparsePauliOp.from_sparse_list(bonds + [("X", [qubit], -1) for qubit in range(qubits)], qubits)


def alternating_ansatz(qubits: int, layers: int) -> QuantumCircuit:
    """The Hamiltonian's two parts in turn. From qubits/2 layers on, it holds the ground state."""
    circuit, angles = QuantumCircuit(qubits), iter(ParameterVector("θ", 2 * layers))
    circuit.h(range(qubits))
    for _ in range(layers):
        circuit.rzz(next(angles), range(qubits), [*range(1, qubits), 0])
        circuit.rx(next(angles), range(qubits))
    return circuit


def steps_needed(circuit: QuantumCircuit, start: Floats, goal: float, cost, **options) -> float:
    def stop_at_goal(intermediate_result):
        if intermediate_result.fun <= goal:
            raise StopIteration

    options |= {"circuit": circuit}
    result = minimize(cost, start, jac=True, method=natural_gradient, callback=stop_at_goal, options=options)
    return result.nit if result.fun <= goal else np.inf


def best_median(circuit: QuantumCircuit, starts: Floats, accuracy: float, **options) -> tuple[float, float]:
    """The fewest median steps to come within this share of the ground energy, and the step size for it."""
    hamiltonian = ising_ring(QUBITS)
    cost = expectation(circuit, hamiltonian)
    goal = np.linalg.eigvalsh(hamiltonian.to_matrix())[0] * (1 - accuracy)
    # Short runs first, so that little time goes on step sizes that diverge.
    for limit in (40, MAX_STEPS):
        best = np.inf, np.nan
        for step in STEP_SIZES[::-1]:
            needed = []
            for start in starts:
                # Runs longer than twice the best median cannot bring a better one.
                allowed = min(limit, 2 * best[0])
                needed.append(steps_needed(circuit, start, goal, cost, step=step, maxiter=allowed, **options))
                if np.isinf(needed).sum() >= len(starts) / 2:
                    break
            else:
                best = min(best, (np.median(needed), step))
        if np.isfinite(best[0]):
            break
    return best


def main(argv: Sequence[str] | None = None) -> int:
    quick = study_parser(__doc__, quick="the first ansatz, and 3 starts instead of 20").parse_args(argv).quick
    methods = {"plain gradient": {"metric": lambda x: np.eye(len(x)), "damping": 0}, "natural gradient": {}}
    # Each ansatz, the share of the ground energy to reach, and how many times fewer steps that is to take.
    problems = [
        ("alternating, 4 layers", alternating_ansatz(QUBITS, 4), 1e-3, 10),
        ("real_amplitudes, 4 repetitions", real_amplitudes(QUBITS, reps=4), 1e-2, 3),
    ]
    limits = Limits()
    print_header("Ansatz", "Energy within", "Method", "Best step size", "Median steps")
    for name, circuit, accuracy, gain in problems[:1] if quick else problems:
        starts = np.random.default_rng(0).uniform(0, 2 * np.pi, (3 if quick else 20, circuit.num_parameters))
        medians = {}
        for method, options in methods.items():
            medians[method], size = best_median(circuit, starts, accuracy, **options)
            outcome = (
                (f"{size:.3g}", f"{medians[method]:g}") if np.isfinite(size) else ("", f"over {MAX_STEPS}")
            )
            print_row(name, f"{accuracy:.1%}", method, *outcome)
        ratio = min(medians["plain gradient"], MAX_STEPS) / medians["natural gradient"]
        # The median of three starts is rough, so it is held to half the gain.
        limits.at_least(f"{name}: plain steps over natural ones", ratio, gain / 2 if quick else gain)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
