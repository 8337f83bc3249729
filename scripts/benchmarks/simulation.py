"""Whole runs of sensors that are wide or have many outcomes. The baseline is the demo, a run of 4 qubits."""

from pathlib import Path
from typing import Any

from qiskit import qasm3
from qiskit.circuit.library import efficient_su2

from calib_hw.circuits import load_circuit
from scripts.benchmarks.harness import Case, command
from scripts.benchmarks.verbs import Call, job, run_command, write


def as_bitstrings(tables: dict[str, Any]) -> dict[str, Any]:
    return tables | {"sensor": tables["sensor"] | {"readout": "bitstring"}}


def demo(_: object, folder: Path) -> Call:
    return run_command(job("twin_fock", 4, "fake_torino", 50, 10_000), folder)


def long_file(statements: int, folder: Path) -> Call:
    """Each layer of this ansatz has 59 statements."""
    (path := folder / "long.qasm").write_text(qasm3.dumps(efficient_su2(12, reps=statements // 59 - 1)))
    return lambda: load_circuit(path)


# Of 100 qubits, the fringe keeps a contrast of 0.12 on fake_boston, and of only 0.0004 on fake_fez.
NOISY_GHZ = {
    "16 qubits on fake_fez": job("ghz", 16, "fake_fez", 30, 10_000),
    "100 qubits on fake_boston": job("ghz", 100, "fake_boston", 30, 10_000),
}
AS_THE_DEMO = {
    "8-qubit twin-Fock read as bitstrings": as_bitstrings(job("twin_fock", 8, "fake_torino", 50, 10_000)),
    "the same without noise": as_bitstrings(job("twin_fock", 8, "aer", 50, 10_000)),
    "10-qubit twin-Fock": job("twin_fock", 10, "fake_torino", 50, 10_000),
}

CASES = [
    Case("run, noisy GHZ", NOISY_GHZ, run_command),
    Case("plan, noisy GHZ", NOISY_GHZ, lambda tables, folder: command("plan", write(tables, folder))),
    Case(
        "run, noiseless GHZ",
        {f"{n} qubits": job("ghz", n, "aer", 30, 10_000) for n in (22, 100)},
        run_command,
    ),
    Case("run, many outcomes", AS_THE_DEMO, run_command, "The demo", demo),
    Case("load_circuit, long", {f"{n:,} statements": n for n in (10_000, 100_000)}, long_file),
]
