"""Noise models and devices, against Aer's density matrices and counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import XGate
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    PauliLindbladError,
    ReadoutError,
    amplitude_damping_error,
    coherent_unitary_error,
    depolarizing_error,
    pauli_error,
    thermal_relaxation_error,
)

from calib_hw import InputError
from calib_hw.circuits import twin_fock_state
from calib_hw.circuits.device.properties import fake_device
from calib_hw.fisher import CircuitModel, circuit_state, classical_fisher, outcome_derivatives, quantum_fisher

a = Parameter("a")


def by_aer(circuit, value, model, qubits=None):
    bound = circuit.assign_parameters([value])
    bound.save_density_matrix(qubits)
    simulator = AerSimulator(method="density_matrix", noise_model=model)
    return np.asarray(simulator.run(bound, shots=1).result().data()["density_matrix"])


@pytest.fixture(scope="module")
def manila():
    backend = fake_device("fake_manila")
    return backend, NoiseModel.from_backend(backend)


def test_a_noise_model_follows_aers_rules():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.1), ["ry", "x"])
    model.add_quantum_error(thermal_relaxation_error(50, 30, 5), "ry", [1], warnings=False)
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cry")
    model.add_quantum_error(
        amplitude_damping_error(0.3).tensor(pauli_error([("Y", 0.2), ("I", 0.8)])), "cx", [2, 0]
    )
    model.add_all_qubit_quantum_error(coherent_unitary_error(np.diag([1, 1j])), "marked")
    circuit = QuantumCircuit(3)
    circuit.ry(a, range(3))
    circuit.cx([2, 0], [0, 2])
    circuit.append(XGate(label="marked"), [1])
    circuit.append(XGate(label="unknown"), [0])
    circuit.cx(1, 2)
    assert_allclose(circuit_state(circuit, 0.9, noise=model), by_aer(circuit, 0.9, model), atol=1e-12)


def test_a_pauli_lindblad_error_shrinks_the_bloch_vector():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(PauliLindbladError(["X", "Y", "Z"], [0.1, 0.2, 0.3]), "id")
    circuit = QuantumCircuit(1)
    circuit.id(0)
    circuit.ry(a, 0)
    assert quantum_fisher(circuit, 0.3, noise=model) == pytest.approx(np.exp(-4 * 0.3))


def test_a_compiled_circuit_relaxes_during_delays_as_in_aer(manila):
    backend, model = manila
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.cx(0, 1)
    circuit.rz(a, [0, 1])
    circuit.delay(20, 0, unit="us")
    compiled = transpile(circuit, backend, initial_layout=[2, 3], seed_transpiler=0)
    padded = transpile(compiled, backend, optimization_level=0, scheduling_method="alap")
    expected = by_aer(padded, 0.4, model, [2, 3])
    assert_allclose(circuit_state(compiled, 0.4, noise=backend), expected, atol=1e-9)
    assert quantum_fisher(compiled, 0.4, noise=backend) < 3.5
    for given, noise in ((padded, model), (compiled, AerSimulator.from_backend(backend))):
        assert quantum_fisher(given, 0.4, noise=noise) == pytest.approx(
            quantum_fisher(compiled, 0.4, noise=backend)
        )


def test_readout_errors_lower_only_the_classical_information():
    model = NoiseModel()
    model.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.2, 0.8]]))
    model.add_all_qubit_quantum_error(pauli_error([("X", 0.05), ("I", 0.95)]), "measure")
    circuit = QuantumCircuit(1)
    circuit.ry(a, 0)
    one, slope = 0.45 - 0.7 * 0.9 * np.cos(1) / 2, 0.7 * 0.9 * np.sin(1) / 2
    assert classical_fisher(circuit, 1, noise=model) == pytest.approx(slope**2 / (one * (1 - one)))
    assert classical_fisher(circuit, 0, noise=model) == 0
    assert quantum_fisher(circuit, 1, noise=model) == pytest.approx(1)


def test_a_noisy_dynamic_circuit_gives_aers_counts():
    model = NoiseModel(basis_gates=["ry", "x", "h"])
    model.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.2, 0.8]]))
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.3), ["x", "measure"])
    circuit = QuantumCircuit(2, 3)
    circuit.ry(a, 0)
    circuit.measure(0, 0)
    with circuit.if_test((circuit.cregs[0], 1)) as otherwise:
        circuit.x([0, 1])
    with otherwise:
        circuit.ry(2 * a, 1)
    circuit.measure([0, 1], [1, 2])
    shots = 20_000
    job = AerSimulator(noise_model=model).run(circuit.assign_parameters([1.2]), shots=shots, seed_simulator=1)
    counts = job.result().get_counts().int_outcomes()
    probabilities, _ = outcome_derivatives(circuit, 1.2, noise=model)
    assert_allclose(probabilities, [counts.get(k, 0) / shots for k in range(8)], atol=0.012)


def test_twin_fock_on_a_device_beats_the_sql_but_dips_at_zero():
    circuit = twin_fock_state(4).copy()
    circuit.barrier()
    circuit.ry(a, range(4))
    model = CircuitModel(circuit, noise="fake_torino")
    at_zero, at_best = classical_fisher(model, [[0], [0.5]]).ravel()
    assert at_zero < 0.01
    assert 4 < at_best < quantum_fisher(model, 0.5) < 12


def test_a_phase_before_the_measurement_survives_compilation(manila):
    circuit = QuantumCircuit(1, 1)
    circuit.h(0)
    circuit.rz(a, 0)
    circuit.measure(0, 0)
    assert quantum_fisher(circuit, 0.3, noise=manila[0]) == pytest.approx(1, abs=0.01)


def test_gates_that_the_model_does_not_know_are_pointed_out(manila):
    circuit = QuantumCircuit(2)
    circuit.x(0)
    circuit.cry(a, 0, 1)
    with pytest.warns(UserWarning, match="does not know the gates cry"):
        quantum_fisher(circuit, 0.3, noise=manila[1])


@pytest.mark.parametrize(("noise", "message"), [(0.1, "give a NoiseModel"), ("fake_torin", "fake_torino")])
def test_unknown_noise_is_refused(noise, message):
    circuit = QuantumCircuit(1)
    circuit.ry(a, 0)
    with pytest.raises(InputError, match=message):
        quantum_fisher(circuit, 0.3, noise=noise)
