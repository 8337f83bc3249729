import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import PauliEvolutionGate, efficient_su2, real_amplitudes
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, Statevector
from scipy.optimize import approx_fprime, minimize

from calib_hw import InputError
from calib_hw.circuits import fake_device
from calib_hw.circuits.gate_angles import separate_angles
from calib_hw.fisher import expectation, natural_gradient, quantum_fisher

a, b = Parameter("a"), Parameter("b")
HAMILTONIAN = SparsePauliOp(["ZZ", "XI", "IX"], [-1, -0.7, -0.7])
ANSATZ = real_amplitudes(2, reps=2)
START = np.linspace(0.2, 1.4, 6)


def descend(start=START, circuit=ANSATZ, observable=HAMILTONIAN, callback=None, **options):
    cost = expectation(circuit, observable)
    options |= {"circuit": circuit}
    return minimize(cost, start, jac=True, method=natural_gradient, callback=callback, options=options)


@pytest.mark.parametrize("metric", ["exact", "block_diagonal", "spsa"])
def test_every_metric_finds_the_ground_state(metric):
    result = descend(metric=metric, step=0.2)
    assert result.success
    assert result.fun == pytest.approx(np.linalg.eigvalsh(HAMILTONIAN.to_matrix())[0], abs=1e-7)


def test_a_step_is_equation_70_with_a_pseudo_inverse():
    _, gradient = expectation(ANSATZ, HAMILTONIAN)(START)
    expected = START - 0.1 * np.linalg.pinv(quantum_fisher(ANSATZ, START), rtol=1e-10) @ gradient
    result = descend(step=0.1, damping=0, maxiter=1)
    assert_allclose(result.x, expected)
    assert (result.nit, result.success) == (1, False)


def test_the_block_diagonal_metric_drops_entries_between_layers():
    circuit = QuantumCircuit(1)
    circuit.ry(a, 0)
    circuit.ry(2 * b, 0)
    result = descend(
        [0.2, 0.4], circuit, SparsePauliOp("Z"), metric="block_diagonal", step=1, damping=0, maxiter=1
    )
    assert_allclose(result.x, [0.2 + np.sin(1), 0.4 + 2 * np.sin(1) / 4])


def test_the_block_diagonal_metric_is_the_exact_one_of_the_gate_angles_within_layers():
    circuit = efficient_su2(5, reps=2)
    circuit.rzz(a * b, [0, 2], [1, 3])
    circuit.rx(a, range(5))
    observable, start = SparsePauliOp(["ZZIXY", "XIIZZ"]), np.linspace(0.3, 2, circuit.num_parameters)
    gates = separate_angles(circuit)
    within = quantum_fisher(gates.circuit, gates.angles(start)) * (gates.layers[:, None] == gates.layers)
    metric = gates.jacobian(start).T @ within @ gates.jacobian(start) + 0.01 * np.eye(len(start))
    expected = start - 0.05 * np.linalg.solve(metric, expectation(circuit, observable)(start)[1])
    assert_allclose(descend(start, circuit, observable, metric="block_diagonal", maxiter=1).x, expected)


def test_the_gradient_passes_back_through_a_wide_evolution():
    circuit, observable = QuantumCircuit(7), SparsePauliOp(["ZIIIIIZ", "YIIIIIX"])
    circuit.ry(a, range(7))
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XYZIIXY", "IIIIIIZ", "YIIIIII"]), a * b), range(7))
    cost = expectation(circuit, observable)
    assert_allclose(cost([0.4, 0.9])[1], approx_fprime([0.4, 0.9], lambda x: cost(x)[0]), atol=1e-6)


def test_the_spsa_metric_settles_on_the_exact_one():
    circuit = QuantumCircuit(2)
    circuit.ry(a, [0, 1])
    circuit.ry(b, 1)
    path, options = [], {"circuit": circuit, "metric": "spsa", "step": 1, "damping": 0, "maxiter": 200}
    minimize(
        sum, [0, 0], jac=lambda x: [1, 0], method=natural_gradient, callback=path.append, options=options
    )
    assert_allclose(path[-2] - path[-1], np.linalg.solve([[2, 1], [1, 1]], [1, 0]), atol=0.15)


def test_a_cost_without_a_gradient_and_a_metric_of_ones_own():
    options = {"metric": lambda x: 2 * np.eye(2), "step": 1, "damping": 0}
    result = minimize(
        lambda x, goal: np.sum((x - goal) ** 2), [0, 0], ([1, 2],), natural_gradient, options=options
    )
    assert_allclose(result.x, [1, 2], atol=1e-6)
    assert result.nit == 1


def test_a_callback_can_end_the_search():
    def stop(intermediate_result):
        if intermediate_result.nit == 3:
            raise StopIteration

    assert descend(callback=stop).nit == 3


@pytest.mark.parametrize("mixed", [False, True])
def test_expectation_agrees_with_qiskit(mixed):
    circuit, observable = efficient_su2(2, reps=1), SparsePauliOp(["XY", "ZI", "IY"], [1, 0.5, 2])
    if mixed:
        circuit.cx(0, 1)
        circuit.reset(1)

    def energy(point):
        return DensityMatrix(circuit.assign_parameters(point)).expectation_value(observable).real

    point = np.linspace(0.3, 2, 8)
    value, gradient = expectation(circuit, observable)(point)
    assert value == pytest.approx(energy(point))
    assert_allclose(gradient, approx_fprime(point, energy), atol=1e-6)


def test_idle_qubits_count_as_zero_in_an_expectation():
    circuit = QuantumCircuit(40)
    circuit.ry(a, 20)
    observable = SparsePauliOp.from_sparse_list([("ZZ", [3, 20], 1), ("XZ", [3, 20], 5)], 40)
    assert expectation(circuit, observable)([0.3])[0] == pytest.approx(np.cos(0.3))


def test_bad_options_are_refused():
    with pytest.raises(InputError, match="did you mean 'block_diagonal'"):
        descend(metric="block-diag")
    with pytest.raises(InputError, match="needs the ansatz"):
        minimize(sum, [0], method=natural_gradient)
    with pytest.raises(InputError, match="no bounds"):
        minimize(sum, [0], method=natural_gradient, bounds=[(0, 1)])


def test_the_parameter_shift_gives_the_exact_gradient_for_shared_and_curved_angles():
    circuit = QuantumCircuit(3)
    circuit.ry(a, [0, 1])
    circuit.crx(a * b, 0, 2)
    circuit.rzz(2 * b, 1, 2)
    circuit.rx(b, 1)
    observable = SparsePauliOp(["III", "ZYI", "YIX", "IZZ", "XXY"], [3, -1, 0.7, 0.5, 0.4])
    value, gradient = expectation(circuit, observable, shots=10**7)([0.7, 1.1])
    assert_allclose([value, *gradient], np.hstack(expectation(circuit, observable)([0.7, 1.1])), atol=4e-3)


def test_shots_have_the_errors_of_their_device():
    circuit = QuantumCircuit(1)
    circuit.ry(a, 0)
    device = fake_device("fake_manila", planted={"readout": 0.1})
    value, gradient = expectation(circuit, SparsePauliOp("Z"), backend=device, shots=10**6)([1.0])
    assert_allclose([value, *gradient], [0.8 * np.cos(1), -0.8 * np.sin(1)], atol=0.005)
    with pytest.raises(InputError, match="queue"):
        expectation(circuit, SparsePauliOp("Z"), backend="ibm_fez")


@pytest.mark.parametrize("kind", ["parameter shift", "fresh shots", "seeded shots"])
def test_a_cost_from_shots_reaches_the_ground_state(kind):
    energies, states = np.linalg.eigh(HAMILTONIAN.to_matrix())
    fresh = np.random.default_rng(0)

    def own_cost(x):
        chances = np.abs(Statevector(ANSATZ.assign_parameters(x)).data @ states.conj()) ** 2
        rng = fresh if kind == "fresh shots" else np.random.default_rng(0)
        return rng.multinomial(2000, chances / chances.sum()) @ energies / 2000

    has_gradient = kind == "parameter shift"
    cost = expectation(ANSATZ, HAMILTONIAN, shots=100) if has_gradient else own_cost
    options = {"circuit": ANSATZ, "step": 0.2, "maxiter": 30}
    result = minimize(cost, START, jac=has_gradient, method=natural_gradient, options=options)
    assert expectation(ANSATZ, HAMILTONIAN)(result.x)[0] == pytest.approx(energies[0], abs=0.02)
    assert np.abs(result.x - START).max() < 2 * np.pi
