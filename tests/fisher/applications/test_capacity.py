import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import efficient_su2, real_amplitudes

from calib_hw import InputError
from calib_hw.fisher import effective_dimension, effective_quantum_dimension, fisher_rao_norm, sample_fisher

a, b, x = Parameter("a"), Parameter("b"), Parameter("x")


def test_fisher_rao_norm():
    assert fisher_rao_norm([[2, 1], [1, 3]], [1, 2]) == pytest.approx(np.sqrt(18))


@pytest.mark.parametrize(
    ("diagonal", "data_points", "expected"),
    [
        ([1, 1, 0, 0], 1e4, 2.2702),
        ([1, 1, 0, 0], 1e8, 2.1014),
        ([1, 1, 0, 0], 1e16, 2.0442),
        ([1, 1, 1, 1], 1e4, 4.0045),
        ([0, 0], 1e4, 0),
    ],
)
def test_effective_dimension_of_a_constant_matrix(diagonal, data_points, expected):
    assert effective_dimension(np.diag(diagonal), data_points=data_points) == pytest.approx(
        expected, abs=5e-5
    )


def test_effective_dimension_averages_the_roots_of_determinants():
    kappa = 0.5 * 1000 / (2 * np.pi * np.log(1000))
    expected = 2 * np.log((np.sqrt(1 + kappa / 2) + np.sqrt(1 + 3 * kappa / 2)) / 2) / np.log(kappa)
    assert effective_dimension([[[1]], [[3]]], data_points=1000, gamma=0.5) == pytest.approx(expected)


def test_a_large_model_does_not_overflow():
    assert effective_dimension(np.eye(300), data_points=1e12) == pytest.approx(300)


def test_too_few_data_points_are_refused():
    assert effective_dimension(np.eye(1), data_points=19) > 0
    with pytest.raises(InputError, match="too few"):
        effective_dimension(np.eye(1), data_points=18)


def test_sampled_matrices_are_means_over_the_inputs():
    circuit = QuantumCircuit(2)
    circuit.ry(a * x, 0)
    circuit.ry(2 * b, 1)
    matrices = sample_fisher(circuit, [x], samples=3, input_samples=4000)
    assert_allclose(matrices, [np.diag([1, 4])] * 3, atol=0.08)


@pytest.mark.parametrize(
    ("ansatz", "dimension"), [(efficient_su2(3, reps=4), 14), (real_amplitudes(3, reps=4), 7)]
)
def test_a_deep_ansatz_fills_the_space_of_states(ansatz, dimension):
    result = effective_quantum_dimension(ansatz)
    assert (result.dimension, len(result.redundant)) == (dimension, ansatz.num_parameters - dimension)


def test_redundant_directions_are_named():
    circuit = QuantumCircuit(1)
    circuit.rz(x, 0)
    circuit.ry(a, 0)
    circuit.ry(2 * b, 0)
    assert effective_quantum_dimension(circuit)[:2] == (1, ("a - 0.5*b", "x"))
