"""The shipped Dicke circuits, what they gain under three devices' noise, and how many fit on a chip."""

from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector

from calib_hw.circuits import build_sensor, compile_circuits, dicke_state, fake_device
from calib_hw.circuits.dicke import swept_dicke_state
from calib_hw.circuits.stages import join_stages, split_stages
from calib_hw.fisher import classical_fisher
from scripts.validation.limits import Limits, print_header, print_row, study_parser

DEVICES = ("fake_torino", "fake_fez", "fake_brisbane")
# The two-qubit gates of each shipped state D(n, k).
GATES = {
    (4, 2): 6,
    (5, 2): 10,
    (6, 2): 14,
    (6, 3): 14,
    (7, 2): 18,
    (7, 3): 20,
    (8, 2): 22,
    (8, 3): 27,
    (8, 4): 25,
}
# How many copies of a probe of so many qubits fit on the first device, at the spacings 0, 1 and 2.
COPIES = {("qubit", 1): (132, 77, 40), ("twin_fock", 4): (26, 23, 17), ("twin_fock", 8): (13, 12, 8)}


def compiled_gates(circuit: QuantumCircuit) -> int:
    return compile_circuits({"state": circuit}, fake_device(DEVICES[0]))[0]["state"].num_nonlocal_gates()


def states(limits: Limits, largest: int) -> None:
    print_header("State", "Two-qubit gates", "Their depth", "Analytic construction", "Infidelity")
    for (qubits, excitations), most_gates in GATES.items():
        if qubits > largest:
            continue
        circuit = dicke_state(qubits, excitations)
        target = np.bitwise_count(np.arange(2**qubits)) == excitations
        infidelity = abs(1 - abs(Statevector(circuit).data @ target) ** 2 / target.sum())
        gates = compiled_gates(circuit)
        depth = circuit.depth(lambda step: len(step.qubits) == 2)
        analytic = compiled_gates(swept_dicke_state(qubits, qubits - excitations))
        name = f"D({qubits},{excitations})"
        print_row(name, gates, depth, analytic, f"{infidelity:.0e}")
        limits.at_most(f"{name}: two-qubit gates", gates, most_gates)
        limits.at_most(f"{name}: infidelity", infidelity, 1e-14)


def under_noise(limits: Limits, largest: int) -> None:
    """The mean over [0.1π, 0.4π] for the shipped circuit, and in brackets for the analytic one."""
    theta = np.pi * (0.1 + 0.3 * (np.arange(24)[:, None] + 0.5) / 24)
    print_header("N = SQL", "Noiseless", *DEVICES)
    for qubits in range(4, largest + 1, 2):
        shipped = build_sensor("twin_fock", qubits=qubits).circuit
        analytic = join_stages(swept_dicke_state(qubits, qubits // 2), *split_stages(shipped)[1:])
        cells = []
        for device in DEVICES:
            short, long = (
                classical_fisher(circuit, theta, noise=device, readout="excitation").mean()
                for circuit in (shipped, analytic)
            )
            cells.append(f"{short:.1f} ({long:.1f})")
            name = f"Twin-Fock {qubits} on {device}: F beside the SQL and the analytic circuit's"
            limits.at_least(name, short, max(qubits, long))
        print_row(qubits, qubits * (qubits + 2) // 2, *cells)


def packing(limits: Limits, largest: int) -> None:
    print_header(f"Copies on {DEVICES[0]}", "Spacing 0", "1", "2")
    for (probe, qubits), fewest in COPIES.items():
        if qubits > largest:
            continue
        circuits = {"sensor": build_sensor(probe, qubits=qubits).circuit}
        name, counts = f"{probe}, N = {qubits}", []
        for spacing, least in enumerate(fewest):
            _, sites = compile_circuits(circuits, fake_device(DEVICES[0]), copies="all", spacing=spacing)
            counts.append(len(sites))
            limits.at_least(f"{name}: copies at spacing {spacing}", len(sites), least)
        print_row(name, *counts)


def main(argv: Sequence[str] | None = None) -> int:
    largest = 6 if study_parser(__doc__, quick="up to 6 qubits, not 8").parse_args(argv).quick else 8
    limits = Limits()
    states(limits, largest)
    under_noise(limits, largest)
    packing(limits, largest)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
