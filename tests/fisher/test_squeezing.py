from itertools import combinations

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import DensityMatrix, random_density_matrix

from calib_hw import InputError
from calib_hw.circuits import build_sensor, twin_fock_state
from calib_hw.fisher import quantum_fisher, spin_squeezing
from tests.stand_in.fisher_trials import Trials


def twisted(qubits, twist):
    """exp(−i·twist·Jz²/2) on the coherent state along x."""
    circuit = QuantumCircuit(qubits)
    circuit.h(range(qubits))
    for pair in combinations(range(qubits), 2):
        circuit.rzz(twist / 2, *pair)
    return circuit


def closed_form(qubits, twist):
    first, second = (
        1 - np.cos(twist) ** (qubits - 2),
        4 * np.sin(twist / 2) * np.cos(twist / 2) ** (qubits - 2),
    )
    return (1 + (qubits - 1) / 4 * (first - np.hypot(first, second))) / np.cos(twist / 2) ** (2 * qubits - 2)


def test_a_coherent_spin_state_is_not_squeezed():
    circuit = QuantumCircuit(5)
    circuit.u(0.7, 1.9, 0, range(5))
    found = spin_squeezing(circuit)
    assert (found.parameter, found.implied_fisher, found.fisher) == pytest.approx((1, 5, 5))


@pytest.mark.parametrize("qubits", [3, 8])
@pytest.mark.parametrize("twist", [0.05, 0.3, 0.8, 1.5])
def test_one_axis_twisting(qubits, twist):
    circuit = twisted(qubits, twist)
    found = spin_squeezing(circuit)
    assert found.parameter == pytest.approx(closed_form(qubits, twist))
    assert found.implied_fisher <= found.fisher
    _, y, z = found.rotation_axis
    circuit.rx(np.arctan2(y, z), range(qubits))
    circuit.rz(Parameter("theta"), range(qubits))
    assert found.fisher == pytest.approx(quantum_fisher(circuit, [0]).item())


def test_mixed_states():
    pure = twisted(3, 0.5)
    assert spin_squeezing(DensityMatrix(pure)).fisher == pytest.approx(spin_squeezing(pure).fisher)
    for seed in range(10):
        found = spin_squeezing(random_density_matrix(8, rank=2, seed=seed))
        assert 0 < found.implied_fisher <= found.fisher


def test_twin_fock_has_information_but_no_squeezing():
    found = spin_squeezing(twin_fock_state(4))
    assert (found.parameter, found.implied_fisher) == (np.inf, 0)


@pytest.mark.parametrize("twist", [0, 0.5])
def test_intervals_from_counts_cover(twist):
    circuit = twisted(4, twist)
    circuit.ry(Parameter("theta"), range(4))
    trials = Trials(build_sensor(circuit), methods="squeezing", at=0.4)
    runs = [trials.run(seed).values["squeezing"] for seed in range(100)]
    assert np.mean([run.low <= closed_form(4, twist) <= run.high for run in runs]) >= 0.89
    assert 0.75 < np.std([run.value for run in runs]) / runs[0].stderr < 1.3


def test_refusals():
    with pytest.raises(InputError, match="not one of qubits"):
        spin_squeezing([1, 0, 0])
    with pytest.raises(InputError, match="free parameter"):
        spin_squeezing(twisted(2, Parameter("twist")))
