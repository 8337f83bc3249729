"""The gates that a user wrote are the gates that run."""

import subprocess
import sys

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector
from qiskit_ibm_runtime.fake_provider import FakeFractionalBackend

from calib_hw.circuits import build_sensor, compile_circuits, fake_device
from calib_hw.circuits.simulation.sampling import Simulation

THETA = Parameter("theta")


def gates(circuit, device="fake_torino", **options):
    backend = fake_device(device) if isinstance(device, str) else device
    counts = compile_circuits({"sensor": circuit}, backend, **options)[0]["sensor"].count_ops()
    return {name: count for name, count in counts.items() if name not in ("rz", "barrier", "measure")}


@pytest.mark.parametrize(
    ("device", "gate", "qubits"),
    [
        ("fake_torino", "cz", (0, 1)),
        ("fake_torino", "sx", (0,)),
        ("fake_torino", "x", (0,)),
        ("fake_torino", "id", (0,)),
        ("fake_manila", "cx", (0, 1)),
    ],
)
def test_native_gates_run_as_written(device, gate, qubits):
    circuit = QuantumCircuit(len(qubits))
    for _ in range(8):
        getattr(circuit, gate)(*qubits)
    circuit.measure_all()
    assert gates(circuit, device) == {gate: 8}
    assert gates(circuit, device, copies=2) == {gate: 16}


@pytest.mark.parametrize(("device", "native"), [("fake_torino", "cz"), ("fake_brisbane", "ecr")])
@pytest.mark.parametrize("gate", ["cx", "cz", "ecr"])
def test_each_entangling_gate_stays_one_in_a_sub_circuit_a_loop_or_a_branch(device, native, gate):
    block, circuit = QuantumCircuit(2), QuantumCircuit(2, 1)
    getattr(block, gate)(0, 1)
    circuit.append(block.to_gate().repeat(4), [0, 1])
    with circuit.for_loop(range(6)):
        getattr(circuit, gate)(0, 1)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.compose(block.compose(block), inplace=True)
    compiled = compile_circuits({"sensor": circuit}, fake_device(device))[0]["sensor"]
    (branch,) = compiled.get_instructions("if_else")
    assert (compiled.count_ops()[native], branch.operation.blocks[0].count_ops()[native]) == (10, 2)
    assert "barrier" not in compiled.count_ops() | branch.operation.blocks[0].count_ops()


def test_fractional_gates_run_as_written():
    circuit = QuantumCircuit(2)
    for _ in range(4):
        circuit.rx(0.3, 0)
        circuit.rzz(THETA, 0, 1)
    assert gates(circuit, FakeFractionalBackend()) == {"rx": 4, "rzz": 4}


def test_repeats_survive_routing():
    triangle = QuantumCircuit(3)
    triangle.cz([0] * 40 + [1, 2], [1] * 40 + [2, 0])
    triangle.sx([2] * 40)
    counts = gates(triangle)
    assert 42 <= counts["cz"] <= 45
    assert counts["sx"] >= 40


def test_other_single_qubit_gates_take_the_fewest_pulses():
    circuit = QuantumCircuit(2)
    for _ in range(3):
        circuit.h(1)
        circuit.cx(0, 1)
        circuit.h(1)
    assert gates(circuit) == {"cz": 3}


def test_opposite_turns_keep_their_parameter():
    circuit = QuantumCircuit(1)
    circuit.rz(THETA, 0)
    circuit.rz(-THETA, 0)
    circuit.measure_all()
    compiled = compile_circuits({"sensor": circuit}, fake_device("fake_torino"))[0]["sensor"]
    assert (list(compiled.parameters), compiled.global_phase) == ([THETA], 0)


@pytest.mark.parametrize("seed", range(6))
def test_a_compiled_random_circuit_gives_the_same_outcomes(seed):
    circuit = random_circuit(4, 6, max_operands=3, seed=seed)
    circuit.sx(range(4))
    circuit.ry(THETA, 0)
    device = fake_device(["fake_torino", "fake_brisbane"][seed % 2])
    compiled, qubits = compile_circuits({"sensor": build_sensor(circuit).circuit}, device)
    [found] = Simulation(compiled["sensor"], qubits, None).probabilities([0.4])
    np.testing.assert_allclose(
        found, Statevector(circuit.assign_parameters([0.4])).probabilities(), atol=1e-7
    )


def test_the_swap_test_compiles_to_the_same_gates_in_every_process():
    script = """
from calib_hw.circuits import *
test, device = swap_test(build_sensor("twin_fock", qubits=4).circuit), fake_device("fake_torino")
for _ in range(3):
    swap = compile_circuits({"swap": test}, device)[0]["swap"]
    print([(s.name, [swap.find_bit(q).index for q in s.qubits], list(map(str, s.params))) for s in swap])
"""
    command = [sys.executable, "-c", script]
    lines = [line for _ in range(2) for line in subprocess.check_output(command).splitlines()]
    assert (len(lines), len(set(lines))) == (6, 1)
