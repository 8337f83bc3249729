"""Whether each [fisher] method's 95% intervals hold the exact value on the ideal simulator.

Methods with a step are scored against their exact value at that step, and generator variances against the
block-diagonal matrix. SPSA draws new directions for every run. The last table is for randomised measurements
of a 3-qubit GHZ state under FakeTorino noise, readout errors included, with new unitaries for every run.
"""

import argparse
from collections.abc import Sequence
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp

from calib_hw.circuits import Sensor, build_sensor, fake_device
from calib_hw.circuits.gate_angles import separate_angles
from calib_hw.data.arrays import Floats
from calib_hw.fisher import (
    Measurement,
    circuit_state,
    classical_fisher,
    outcome_derivatives,
    quantum_fisher,
    spin_squeezing,
)
from calib_hw.fisher.measured.methods import METHODS
from tests.stand_in.fisher_trials import Trials

STEP = 0.2
ANSATZ = Path(__file__).parents[2] / "circuits" / "ansatz.qasm"
CASES = {
    "qubit": ({"probe": "qubit"}, [0.9]),
    "twin-Fock 4": ({"probe": "twin_fock", "qubits": 4}, [0.2 * np.pi]),
    "GHZ 3": ({"probe": "ghz", "qubits": 3}, [0.4]),
    "ansatz": ({"probe": ANSATZ}, [0.7, 1.1, 0.9]),
}


class Score(NamedTuple):
    """For each entry of a matrix: how often it is covered, and mean half-width over RMS error."""

    coverage: Floats
    width: Floats

    @classmethod
    def of(cls, runs: Sequence[Measurement], exact: Floats) -> "Score":
        value, low, high = (np.array([getattr(run, key) for run in runs]) for key in ("value", "low", "high"))
        error = np.sqrt(np.mean((value - exact) ** 2, axis=0))
        covered = (low - 1e-9 <= exact) & (exact <= high + 1e-9)
        # Where every shot agrees the error is nil, and no honest interval is within three times that.
        return cls(
            covered.mean(axis=0), np.mean(high - low, axis=0) / 2 / np.where(error > 1e-9, error, np.nan)
        )

    def __str__(self) -> str:
        width = "no error" if np.isnan(self.width).all() else f"{np.nanmax(self.width):.1f}"
        return f"{100 * self.coverage.min():.1f}%, {width}"


def exact_value(method: str, sensor: Sensor, at: Floats, direction: Floats) -> Floats:
    """What a method should find, from state vectors."""
    circuit, size = sensor.circuit, len(at)

    def overlap(shift: Floats) -> float:
        return abs(np.vdot(*circuit_state(circuit, [at, at + STEP * shift]))) ** 2

    if method in ("sweep", "parameter_shift"):
        return classical_fisher(circuit, at, readout=sensor.readout)
    if method == "finite_difference":
        centre, ahead, behind = (
            outcome_derivatives(circuit, at + sign * STEP * np.eye(size), readout=sensor.readout)[0]
            for sign in (0, 1, -1)
        )
        scores = (ahead - behind) / (2 * STEP) / np.sqrt(centre)
        return scores @ scores.T
    if method == "generator_variance":
        gates = separate_angles(circuit)
        blocks = quantum_fisher(gates.circuit, gates.angles(at)) * np.equal.outer(gates.layers, gates.layers)
        return gates.jacobian(at).T @ blocks @ gates.jacobian(at)
    if method.endswith(".direction"):
        return np.array([[2 * (2 - overlap(direction) - overlap(-direction)) / STEP**2]])
    if method.endswith(".spsa"):
        signs = np.array(list(product((1, -1), repeat=size)))
        terms = [
            (overlap(u + v) - overlap(u) - overlap(v - u) + overlap(-u)) * (np.outer(u, v) + np.outer(v, u))
            for u, v in product(signs, signs)
        ]
        return -np.mean(terms, axis=0) / (2 * STEP**2)
    matrix = quantum_fisher(circuit, at)
    return np.array([[direction @ matrix @ direction]]) if method.startswith("randomised") else matrix


def ideal_scores(case: str, methods: Sequence[str], *, runs: int) -> dict[str, Score]:
    keywords, at = CASES[case]
    sensor, direction = build_sensor(**keywords), np.ones(len(at)) / np.sqrt(len(at))
    scores = {}
    for method in methods:
        trials = Trials(sensor, methods=method, at=at, direction=direction.tolist(), step=STEP)
        results = [trials.run(seed, replan=method.endswith(".spsa")).values for seed in range(runs)]
        for name in results[0]:
            exact = exact_value(name, sensor, np.array(at), direction)
            scores[name] = Score.of([result[name] for result in results], exact)
    return scores


def noisy_ghz_scores(*, samples: int, shots: int, runs: int) -> dict[str, tuple[float, float, Score]]:
    """For F₀ and F₁: the exact value, the mean standard error, and the score."""
    device, at = fake_device("fake_torino"), 0.4
    trials = Trials(
        build_sensor("ghz", qubits=3), device, methods="randomised", at=at, samples=samples, shots=shots
    )
    # The state is the compiled circuit's, up to the barrier before the random rotations.
    state = trials.experiment.circuits["axes"].remove_final_measurements(inplace=False)
    del state.data[max(index for index, step in enumerate(state.data) if step.name == "barrier") :]
    state.global_phase = 0
    rho = circuit_state(state, [at] * 3, noise=device)
    spin = SparsePauliOp(["ZII", "IZI", "IIZ"], [0.5] * 3).to_matrix()
    spread = rho @ spin @ spin - spin @ rho @ spin
    first = 4 * np.trace(rho @ spread).real
    exact = {"randomised.f0": first, "randomised": 2 * first - 4 * np.trace(rho @ rho @ spread).real}
    results = [trials.run(seed, replan=True).values for seed in range(runs)]
    found = {name: [result[name] for result in results] for name in exact}
    return {
        name: (
            value,
            np.mean([run.stderr for run in found[name]]),
            Score.of(found[name], np.array([[value]])),
        )
        for name, value in exact.items()
    }


def squeezing_coverage(*, twist: float, shots: int, runs: int) -> tuple[float, float]:
    """How often ξ² and the N/ξ² of its note lie within two standard errors of the exact values."""
    circuit = QuantumCircuit(4)
    circuit.h(range(4))
    for pair in combinations(range(4), 2):
        circuit.rzz(twist, *pair)
    exact = spin_squeezing(circuit).parameter
    circuit.rz(Parameter("theta"), range(4))
    trials = Trials(build_sensor(circuit), methods="squeezing", at=0.3, shots=shots)
    found = [trials.run(seed).values["squeezing"] for seed in range(runs)]
    value, stderr = np.array([(each.value.item(), each.stderr.item()) for each in found]).T
    direct, inverse = np.abs(value - exact), np.abs(1 / value - 1 / exact) * value**2
    return np.mean(direct < 1.96 * stderr), np.mean(inverse < 1.96 * stderr)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100 runs, not 1,000")
    runs = 100 if parser.parse_args(argv).quick else 1000
    methods = [method for method in METHODS if method != "squeezing"]
    columns = [ideal_scores(case, methods, runs=runs) for case in CASES]
    print("Coverage, and half-width over RMS error; for a matrix, of its worst entry.\n")
    print(f"| Method | {' | '.join(CASES)} |\n|---{'|--:' * len(CASES)}|")
    for name in columns[0]:
        print(f"| `{name}` | {' | '.join(str(column[name]) for column in columns)} |")
    for twist, shots in product((0.1, 0.25, 0.6), (200, 10_000)):
        direct, inverse = squeezing_coverage(twist=twist, shots=shots, runs=runs)
        print(f"Squeezing, twist {twist}, {shots:,} shots: ξ² {direct:.1%}, N/ξ² {inverse:.1%}")
    print("\n| `samples` | `shots` | Bound | Exact | Standard error | Coverage, width |")
    print("|--:|--:|---|--:|--:|--:|")
    for samples, shots in ((100, 1000), (27, 100), (20, 1000)):
        for name, (exact, stderr, score) in noisy_ghz_scores(
            samples=samples, shots=shots, runs=runs // 2
        ).items():
            print(f"| {samples} | {shots:,} | `{name}` | {exact:.2f} | {stderr:.2f} | {score} |", flush=True)


if __name__ == "__main__":
    main()
