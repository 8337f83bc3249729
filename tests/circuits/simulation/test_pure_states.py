import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import Statevector

from calib_hw.circuits import compile_circuits
from calib_hw.circuits.simulation.sampling import Simulation

A, B = Parameter("a"), Parameter("b")


@pytest.mark.parametrize("angle", [A - 2 * B, (A * B).sin(), A.sign() * B], ids=str)
def test_many_points_of_a_partly_read_circuit_agree_with_qiskit(angle):
    circuit = QuantumCircuit(4, 2)
    circuit.h([0, 3])
    circuit.cry(angle, 3, 1)
    circuit.rzz(B, 0, 1)
    circuit.u(A, 0.3, B, 3)
    circuit.cx(3, 0)
    circuit.ry(0.4, 1)
    points = np.random.default_rng(0).uniform(-2, 2, (7, 2))
    expected = [Statevector(circuit.assign_parameters(point)).probabilities([3, 1]) for point in points]
    circuit.measure([3, 1], [0, 1])
    compiled, qubits = compile_circuits({"sensor": circuit}, None)
    assert Simulation(compiled["sensor"], qubits, None).probabilities(points) == pytest.approx(
        np.array(expected)
    )
