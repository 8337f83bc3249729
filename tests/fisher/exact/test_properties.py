"""Random circuits over the whole standard gate set, against Qiskit's own simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter, ParameterVector
from qiskit.circuit.library import (
    HamiltonianGate,
    PauliEvolutionGate,
    RYGate,
    UnitaryGate,
    efficient_su2,
    get_standard_gate_name_mapping,
    qaoa_ansatz,
)
from qiskit.quantum_info import (
    Clifford,
    DensityMatrix,
    SparseObservable,
    SparsePauliOp,
    Statevector,
    random_hermitian,
    random_quantum_channel,
    random_unitary,
)

from calib_hw import InputError
from calib_hw.circuits.gate_angles import ROTATIONS, separate_angles
from calib_hw.fisher import (
    circuit_state,
    classical_fisher,
    fidelity,
    outcome_derivatives,
    quantum_fisher,
    state_derivatives,
)

pytestmark = pytest.mark.filterwarnings("ignore::calib_hw.fisher.exact.matrices.DirectionalLimitWarning")

STANDARD = [gate for gate in get_standard_gate_name_mapping().values() if isinstance(gate, Gate)]
X = ParameterVector("x", 3)
ANGLES = [*X, 2 * X[0], X[0] - X[1], X[1] * X[2], X[2].sin() + 0.3, 0.7]
seeds = st.integers(0, 2**32 - 1)


def random_circuit(rng, qubits, gates):
    circuit = QuantumCircuit(qubits)
    for qubit in range(qubits):
        circuit.u(*rng.uniform(0, 3, 3), qubit)
    for gate in gates:
        if gate.params:
            gate = gate.base_class(
                *(ANGLES[index] for index in rng.integers(len(ANGLES), size=len(gate.params)))
            )
        circuit.append(gate, rng.permutation(qubits)[: gate.num_qubits].tolist())
    for parameter in X:
        circuit.rx(parameter, int(rng.integers(qubits)))
    return circuit, rng.uniform(-2, 2, 3)


def any_circuit(seed, qubits, count=15):
    rng = np.random.default_rng(seed)
    fitting = [gate for gate in STANDARD if gate.num_qubits <= qubits]
    return random_circuit(rng, qubits, [fitting[index] for index in rng.integers(len(fitting), size=count)])


def with_channels(circuit, seed):
    noisy = circuit.copy()
    noisy.append(random_quantum_channel(2, rank=2, seed=seed).to_instruction(), [0])
    noisy.append(random_quantum_channel(4, rank=2, seed=seed).to_instruction(), [circuit.num_qubits - 1, 0])
    return noisy


def differences(function, values, step=1e-5):
    return np.array(
        [
            (function(values + step * e) - function(values - step * e)) / (2 * step)
            for e in np.eye(len(values))
        ]
    )


def pure_by_differences(circuit, values):
    def vector(point):
        return Statevector(circuit.assign_parameters(point)).data

    state, changes = vector(values), differences(vector, values)
    overlap = changes @ state.conj()
    return 4 * (changes.conj() @ changes.T - np.outer(overlap.conj(), overlap)).real


@pytest.mark.parametrize("qubits", [4, 6, 9])
def test_every_standard_gate_agrees_with_finite_differences(qubits):
    rng = np.random.default_rng(qubits)
    circuit, values = random_circuit(rng, qubits, [STANDARD[i] for i in rng.permutation(len(STANDARD))])
    assert_allclose(quantum_fisher(circuit, values), pure_by_differences(circuit, values), atol=1e-6)
    assert fidelity(
        circuit_state(circuit, values), Statevector(circuit.assign_parameters(values))
    ) == pytest.approx(1)


@given(seeds, st.integers(1, 5))
def test_pure_matrices_agree_with_finite_differences_and_are_ordered(seed, qubits):
    circuit, values = any_circuit(seed, qubits)
    quantum, classical = quantum_fisher(circuit, values), classical_fisher(circuit, values)

    def probabilities(point):
        return Statevector(circuit.assign_parameters(point)).probabilities()

    slopes = differences(probabilities, values)
    assert_allclose(quantum, pure_by_differences(circuit, values), atol=1e-6)
    assert_allclose(classical, slopes / probabilities(values) @ slopes.T, atol=1e-5)
    assert np.linalg.eigvalsh([classical, quantum - classical]).min() > -1e-9


@given(seeds, st.integers(2, 4))
def test_noise_adds_no_information(seed, qubits):
    circuit, values = any_circuit(seed, qubits)
    noisy = with_channels(circuit, seed)
    quantum, classical = quantum_fisher(noisy, values), classical_fisher(noisy, values)
    assert (
        np.linalg.eigvalsh([classical, quantum - classical, quantum_fisher(circuit, values) - quantum]).min()
        > -1e-7
    )


@pytest.mark.parametrize("seed", range(5))
def test_mixed_states_agree_with_finite_differences(seed):
    first, values = any_circuit(seed, 4, count=8)
    circuit = with_channels(first, seed).compose(any_circuit(seed + 100, 4, count=8)[0])

    def density(point):
        return DensityMatrix(circuit.assign_parameters(point)).data

    state, derivatives = state_derivatives(circuit, values)
    assert_allclose(state, density(values), atol=1e-12)
    assert_allclose(derivatives, differences(density, values), atol=1e-7)
    step = 1e-3 * np.array([0.5, -1, 0.3])
    curvature = 4 * (1 - fidelity(density(values - step / 2), density(values + step / 2)))
    assert step @ quantum_fisher(circuit, values) @ step == pytest.approx(curvature, rel=1e-3)


@given(seeds, st.integers(1, 4))
def test_separate_angles_give_the_same_matrix(seed, qubits):
    circuit, values = any_circuit(seed, qubits, count=8)
    gates = separate_angles(circuit)
    varying = [each for each in gates.circuit.data if each.is_parameterized()]
    assert [each.params for each in varying] == [[parameter] for parameter in gates.circuit.parameters]
    assert {each.name for each in varying} <= ROTATIONS
    jacobian = gates.jacobian(values)
    assert_allclose(jacobian, differences(gates.angles, values).T, atol=1e-8)
    of_angles = quantum_fisher(gates.circuit, gates.angles(values))
    assert_allclose(jacobian.T @ of_angles @ jacobian, quantum_fisher(circuit, values), atol=1e-9)


def test_layers_hold_rotations_that_do_not_feed_each_other():
    layers = separate_angles(efficient_su2(3, reps=1)).layers
    assert np.bincount(layers).tolist() == [3, 3, 3, 3]


def ising(qubits, field):
    bonds = [("ZZ", [q, q + 1], 1) for q in range(qubits - 1)]
    return SparsePauliOp.from_sparse_list(bonds + [("X", [q], field) for q in range(qubits)], qubits)


def composite():
    inner = QuantumCircuit(2, global_phase=X[1])
    inner.rzx(X[0], 0, 1)
    return inner.to_gate()


OTHER_GATES = {
    "open controls": RYGate(X[0]).control(2, ctrl_state="01", annotated=False),
    "annotated": RYGate(X[0]).control(2, annotated=True),
    "composite": composite(),
    "controlled composite": composite().control(1, annotated=False),
    "unitary": UnitaryGate(random_unitary(32, seed=1)),
    "Clifford": Clifford.from_label("HS"),
    "Hamiltonian": HamiltonianGate(random_hermitian(4, seed=1), X[0]),
    "wide Pauli": PauliEvolutionGate(SparsePauliOp(["XYZIYXZ", "ZZIIIII"], [0.4, 1]), X[0]),
    "projector": PauliEvolutionGate(SparseObservable("1+Z"), X[0]),
    "wide Ising": PauliEvolutionGate(ising(7, 0.7), X[0] * X[1]),
    "constant evolution": PauliEvolutionGate([ising(2, 0.7), SparsePauliOp("YI")], 0.8),
}


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("gate", OTHER_GATES.values(), ids=OTHER_GATES)
def test_gates_beyond_the_standard_set(gate):
    circuit, values = any_circuit(1, gate.num_qubits, count=2)
    circuit.append(gate, range(gate.num_qubits)[::-1])
    circuit.ry(X[2], 0)
    assert_allclose(quantum_fisher(circuit, values), pure_by_differences(circuit, values), atol=1e-6)


def test_a_wide_evolution_acts_on_density_matrices_too():
    circuit = QuantumCircuit(7)
    circuit.append(PauliEvolutionGate(ising(7, 0.7) + SparsePauliOp("YIIIIII"), X[0]), range(7))
    vector, (change,) = state_derivatives(circuit, 0.4)
    circuit.reset(0)
    half = np.outer(change, vector.conj())
    _, (mixed,) = state_derivatives(circuit, 0.4)
    assert_allclose(
        mixed[::2, ::2], (half + half.conj().T).reshape(64, 2, 64, 2).trace(axis1=1, axis2=3), atol=1e-10
    )


def test_qaoa_agrees_with_finite_differences():
    circuit, values = qaoa_ansatz(ising(5, 0).simplify(), reps=2), np.array([0.3, 0.5, 0.7, 1.1])
    assert_allclose(quantum_fisher(circuit, values), pure_by_differences(circuit, values), atol=1e-6)


def test_a_loop_is_unrolled():
    circuit = QuantumCircuit(1)
    with circuit.for_loop(range(4)) as turn:
        circuit.ry(turn * X[0], 0)
    assert quantum_fisher(circuit, 0.2) == pytest.approx(36)


def test_an_opaque_gate_is_refused():
    circuit = QuantumCircuit(1)
    circuit.append(Gate("secret", 1, [Parameter("a")]), [0])
    with pytest.raises(InputError, match="'secret' has no definition"):
        quantum_fisher(circuit, 0.2)


@pytest.mark.parametrize("function", [quantum_fisher, classical_fisher, circuit_state])
def test_many_points_equal_single_ones(function):
    circuit, _ = any_circuit(3, 7)
    points = np.random.default_rng(0).uniform(-2, 2, (2, 150, 3))
    together = function(circuit, points)
    for index in [(0, 0), (0, 149), (1, 77)]:
        assert_allclose(together[index], function(circuit, points[index]), atol=1e-10)


def test_outcomes_follow_the_classical_bits():
    state, values = any_circuit(5, 4)
    circuit = QuantumCircuit(4, 2).compose(state)
    circuit.measure([3, 1], [0, 1])
    expected = Statevector(state.assign_parameters(values)).probabilities([3, 1])
    assert_allclose(outcome_derivatives(circuit, values)[0], expected)


def test_idle_qubits_of_a_wide_circuit_cost_nothing():
    circuit = QuantumCircuit(100)
    circuit.ry(X[0], [17, 93])
    assert quantum_fisher(circuit, 0.3) == pytest.approx(2)
