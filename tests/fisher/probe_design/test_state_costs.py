"""Tuning for the quantum Fisher information and for squeezing, against their known optima."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_aer.noise import NoiseModel, depolarizing_error
from scipy.optimize import minimize_scalar

from calib_hw import InputError
from calib_hw.fisher import optimise_probe

THETA, TWIST = Parameter("theta"), Parameter("twist")


def test_the_quantum_information_needs_no_readout_and_sees_the_noise():
    """With a weight p of white noise, a Bell pair keeps F = 4 (1 − p)² / (1 − p/2)."""
    ansatz = QuantumCircuit(2)
    ansatz.ry(TWIST, 0)
    ansatz.cx(0, 1)
    ansatz.rz(THETA, [0, 1])
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.2, 2), "cx")
    tuned = optimise_probe(ansatz, {THETA: (0, 1)}, cost="quantum", noise=noise, starts=2)
    assert tuned.fisher.ravel() == pytest.approx([4 * 0.8**2 / 0.9] * 3, rel=1e-5)
    assert (tuned.cost, tuned.identifiable) == (pytest.approx(0.9 / 4 / 0.8**2, rel=1e-5), True)


def test_one_axis_twisting_reaches_the_squeezing_of_its_closed_form():
    ansatz = QuantumCircuit(4)
    ansatz.h(range(4))
    ansatz.rzz(TWIST, [0, 0, 0, 1, 1, 2], [1, 2, 3, 2, 3, 3])

    def wineland(twist):
        a, b = 1 - np.cos(2 * twist) ** 2, 4 * np.sin(twist) * np.cos(twist) ** 2
        return (1 + 3 / 4 * (a - np.hypot(a, b))) / np.cos(twist) ** 6

    tuned = optimise_probe(ansatz, cost="squeezing", starts=3)
    assert tuned.cost == pytest.approx(minimize_scalar(wineland, bounds=(0, 1)).fun, rel=1e-5)
    assert not tuned.circuit.num_parameters
    with pytest.raises(InputError, match="squeezing"):
        optimise_probe(ansatz, cost="squeeze")
    with pytest.raises(InputError, match="sense at least one"):
        optimise_probe(ansatz, cost="quantum")
