import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import efficient_su2

import calib_hw


def test_a_matrix_of_16_parameters_scatters_about_the_exact_one_by_its_error_bars():
    circuit, at = efficient_su2(4, reps=1), np.random.default_rng(1).uniform(0, 3, 16)
    result = calib_hw.simulate_fisher(circuit, at, methods="compute_and_reverse", shots=4000)
    found = result.values["compute_and_reverse"]
    pulls = ((found.value - result.exact["noiseless"]) / found.stderr)[np.triu_indices(16, 1)]
    assert pulls.std() == pytest.approx(1, abs=0.2)
    assert np.abs(pulls).max() < 4


def test_the_noise_of_a_fake_device_applies_and_a_real_device_is_refused():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("a"), 0)
    found = calib_hw.simulate_fisher(circuit, 1.5, backend="fake_manila", shots=100_000).values
    assert found["sweep"].high < 0.97 < found["sweep.mitigated"].high
    with pytest.raises(calib_hw.InputError, match="must be stored"):
        calib_hw.simulate_fisher(circuit, 1.5, backend="ibm_fez")
