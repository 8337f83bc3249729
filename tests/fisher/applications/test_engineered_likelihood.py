import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.random import random_circuit
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import Pauli, Statevector

from calib_hw import InputError
from calib_hw.circuits import amplified_circuit
from calib_hw.fisher import EngineeredLikelihood, estimate_expectation, tune_angles, tune_likelihood
from scripts.validation.engineered import ansatz, errors

CHEBYSHEV = np.full((2, 2), np.pi / 2)


def about_theta(likelihood, theta):
    return likelihood.fisher(np.cos(theta)) * np.sin(theta) ** 2


@pytest.mark.parametrize(
    ("fidelity", "theta", "information"),
    [(0.9, 1, 19.9188), (0.9, 0.3 * np.pi, 20.25), (0.9, np.pi / 5, 0), (1, 1, 25)],
)
def test_information_with_right_angles(fidelity, theta, information):
    assert about_theta(EngineeredLikelihood(CHEBYSHEV, fidelity), theta) == pytest.approx(
        information, abs=1e-4
    )


def test_tuning_fills_a_blind_spot():
    tuned = tune_angles(np.cos(np.pi / 5), layers=2, fidelity=0.9)
    assert about_theta(tuned, np.pi / 5) == pytest.approx(9.38, abs=0.01)


@pytest.mark.parametrize("pauli", ["Y", "XZ", "YIX"])
def test_the_circuit_follows_the_likelihood(pauli):
    prepare = random_circuit(len(pauli), 4, max_operands=min(2, len(pauli)), seed=5)
    prepare.rx(0.7, range(len(pauli)))
    angles = np.random.default_rng(1).uniform(0, np.pi, (3, 2))
    state = Statevector(amplified_circuit(prepare, pauli, angles).remove_final_measurements(inplace=False))
    parity = Pauli(pauli.replace("X", "Z").replace("Y", "Z"))
    expected = EngineeredLikelihood(angles).probability(
        Statevector(prepare).expectation_value(Pauli(pauli)).real
    )
    assert (1 + state.expectation_value(parity).real) / 2 == pytest.approx(expected)


def test_depth_follows_the_noise_and_the_uncertainty():
    def depth(uncertainty, layer_fidelity):
        return tune_likelihood(0.3, uncertainty, layer_fidelity=layer_fidelity).layers

    assert depth(0.01, 0.2) == 0 < depth(0.01, 0.7) < depth(0.01, 0.85)
    assert depth(0.1, 0.99) == 1


def test_an_estimate_from_sampler_counts_needs_plain_shots_to_choose_its_fringe():
    prepare, likelihoods = ansatz(0.6), [EngineeredLikelihood(), EngineeredLikelihood(CHEBYSHEV)]
    circuits = [amplified_circuit(prepare, "XZ", likelihood.angles) for likelihood in likelihoods]
    results = StatevectorSampler(seed=1).run(circuits, shots=2000).result()
    runs = [(likelihood, result.data.c) for likelihood, result in zip(likelihoods, results, strict=True)]
    value, stderr = estimate_expectation(runs)
    assert abs(value - np.sin(0.6)) < 3 * stderr < 0.015
    assert estimate_expectation(runs[1:]).stderr > 0.3


def test_under_noise_the_error_is_under_half_that_of_plain_sampling():
    *_, engineered, plain, perfect = errors(0.3, shots=2000, runs=40)
    assert engineered < min(plain, perfect) / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: amplified_circuit(QuantumCircuit(2), "X"), "give 2 of I, X, Y, Z"),
        (lambda: amplified_circuit(QuantumCircuit(1), "X", [1, 2, 3]), "two angles for each layer"),
        (lambda: tune_likelihood(1.2, 0.1, layer_fidelity=0.9), "no estimate of a Pauli"),
        (lambda: tune_likelihood(0.2, 0.1, layer_fidelity=90), "fidelity cannot be 90"),
        (lambda: estimate_expectation([]), "no counts"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("truth", [-0.4, 0.15, 0.7])
@pytest.mark.parametrize("error", [-0.01, 0, 0.01])
def test_the_error_bar_covers_when_the_layer_fidelity_is_a_point_off(truth, error):
    rng, plain = np.random.default_rng(0), EngineeredLikelihood()
    stated = tune_likelihood(truth + 0.03, 0.03, layer_fidelity=0.96)
    real = EngineeredLikelihood(stated.angles, (0.96 + error) ** stated.layers)

    def counts(likelihood, shots):
        plus = rng.binomial(shots, likelihood.probability(truth))
        return {"0": plus, "1": shots - plus}

    found = np.array(
        [
            estimate_expectation([(plain, counts(plain, 1000)), (stated, counts(real, 20_000))])
            for _ in range(30)
        ]
    )
    assert np.mean(np.abs(found[:, 0] - truth) < 1.96 * found[:, 1]) >= 0.9
    assert np.median(found[:, 1]) < 0.01
