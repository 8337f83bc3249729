import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error, depolarizing_error

from calib_hw import InputError
from calib_hw.circuits import build_sensor
from calib_hw.fisher import optimise_probe
from calib_hw.fisher.exact.circuit_model import CircuitModel
from calib_hw.fisher.exact.matrices import outcome_derivatives
from calib_hw.fisher.probe_design.gradient import Adjoint
from calib_hw.fisher.probe_design.optimiser import Tuning

A, B = Parameter("a"), Parameter("b")


def awkward_ansatz():
    """Shared and multiplied parameters, a three-eigenvalue generator, reversed pairs, a shuffled readout."""
    x = ParameterVector("x", 5)
    circuit = QuantumCircuit(3, 2)
    circuit.u(x[0], x[1], 0.3, [0, 2])
    circuit.cx(2, 0)
    circuit.crx(x[2], 0, 1)
    circuit.rz(A, [0, 1])
    circuit.rzz(B * x[3], 2, 1)
    circuit.cx(1, 2)
    circuit.ccx(2, 0, 1)
    circuit.ry(x[4], range(3))
    circuit.measure([2, 0], [0, 1])
    return circuit


def noise():
    model = NoiseModel(["u", "crx", "rz", "rzz", "ccx", "ry", "cx"])
    model.add_all_qubit_quantum_error(depolarizing_error(0.05, 2), "cx")
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.1), "ry")
    model.add_readout_error(ReadoutError([[0.97, 0.03], [0.08, 0.92]]), [2])
    return model


@pytest.mark.parametrize("readout", ["bitstring", "excitation"])
def test_the_backward_pass_agrees_with_forward_derivatives(readout):
    rng, model = np.random.default_rng(0), CircuitModel(awkward_ansatz(), noise=noise())
    points = np.hstack([rng.normal(size=(3, 2)), np.tile(rng.normal(size=5), (3, 1))])
    probabilities, pullback = Adjoint(model, readout, swept=[0, 1], rows=3)(points)
    expected, derivatives = outcome_derivatives(model, points, readout=readout)
    weights = rng.normal(size=expected.shape)
    assert probabilities == pytest.approx(expected, abs=1e-12)
    assert pullback(weights)[2:] == pytest.approx(np.einsum("npk,nk->p", derivatives, weights)[2:], abs=1e-12)


def test_the_costs_gradient_agrees_with_finite_differences():
    sensed, weight = {"a": (0.0, 2.5), "b": (0.2, 0.9)}, [[2, 0.5], [0.5, 1]]
    tuning = Tuning(awkward_ansatz(), sensed, weight=weight, noise=noise())
    values, direction = np.random.default_rng(1).normal(size=(2, tuning.size))
    ahead, behind = (tuning(values + step * direction, 2)[1] for step in (1e-5, -1e-5))
    assert tuning(values, 2)[2] @ direction == pytest.approx((ahead - behind) / 2e-5, rel=1e-3)


def test_two_noiseless_qubits_reach_the_heisenberg_limit():
    x = ParameterVector("x", 4)
    ansatz = QuantumCircuit(2)
    ansatz.ry(x[0], 0)
    ansatz.cx(0, 1)
    ansatz.rz(A, [0, 1])
    ansatz.rz(x[1], 0)
    ansatz.ry(x[2], 0)
    ansatz.ry(x[3], 1)
    tuned = optimise_probe(ansatz, {A: (0.2, 1.2)}, starts=4)
    assert tuned.fisher.ravel() == pytest.approx(4, rel=1e-3)
    assert tuned.identifiable
    assert list(tuned.circuit.parameters) == [A]


def test_the_weight_shares_one_qubit_between_two_phases():
    # Qubit 0 sends qubit 1 to one phase with probability p, or else to the other. F = diag(p, 1 - p),
    # so the cost w/p + 1/(1 - p) is least, (1 + √w)², at p = √w/(1 + √w).
    x = ParameterVector("x", 2)
    ansatz = QuantumCircuit(2)
    ansatz.ry(x[0], 0)
    ansatz.h(1)
    ansatz.crz(A, 0, 1)
    ansatz.crz(B, 0, 1, ctrl_state=0)
    ansatz.rz(x[1], 1)
    ansatz.h(1)
    tuned = optimise_probe(ansatz, {"b": 0.4, "a": 0.7}, weight=[9, 1], starts=3)
    assert tuned.cost == pytest.approx(16, rel=1e-4)
    assert np.diag(tuned.fisher[0]) == pytest.approx([0.25, 0.75], abs=1e-3)


def test_an_alias_is_costly_although_the_fisher_information_is_high():
    ansatz = QuantumCircuit(2)
    ansatz.h([0, 1])
    ansatz.rz(4 * A, [0, 1])
    ansatz.rz(B, 1)
    ansatz.h([0, 1])
    within, beyond = (Tuning(ansatz, {"a": (0.01, stop)}).result([np.pi / 2]) for stop in (1.2, 2.0))
    assert beyond.fisher.min() > 30
    assert within.identifiable
    assert not beyond.identifiable


def quadratures(unknowns, turns):
    """Two qubits read the cosine and the sine of ``turns`` times a. One more reads each other unknown."""
    ansatz = QuantumCircuit(unknowns + 1)
    ansatz.ry(turns * A, [0, 1])
    ansatz.ry(Parameter("x"), 1)
    for qubit, name in enumerate("bcd"[: unknowns - 1], start=2):
        ansatz.ry(Parameter(name), qubit)
    return Tuning(ansatz, dict.fromkeys("abcd"[:unknowns], (0.3, 1.3))).result([np.pi / 2])


@pytest.mark.parametrize("unknowns", [2, 4])
def test_an_alias_between_the_tuned_points_is_found(unknowns):
    # The counts repeat after 2π/10 = 0.63, which is no multiple of the grid's step.
    assert not quadratures(unknowns, 10).identifiable
    assert quadratures(unknowns, 5).identifiable


def test_a_dip_between_the_tuned_points_sets_the_cost():
    ansatz, readout = QuantumCircuit(2), NoiseModel()
    readout.add_all_qubit_readout_error([[0.95, 0.05], [0.05, 0.95]])
    ansatz.ry(A + Parameter("x"), 0)
    ansatz.ry(B, 1)
    # The first fringe turns at a = 0, where it holds no information.
    tuned = Tuning(ansatz, {A: (-0.3, 1.7), B: (1, 2)}, noise=readout).result([0])
    assert tuned.cost > 1000
    assert not tuned.identifiable


@pytest.mark.parametrize(
    ("sensed", "options", "message"),
    [
        ({"c": 0.1}, {}, "no parameter 'c'"),
        ({}, {}, "sense at least one"),
        ({"a": (1, 0)}, {}, "no range for 'a'"),
        ({"a": "pi"}, {}, "no range for 'a'"),
        ({"a": 0.1}, {"weight": [1, 2]}, "weight is for 2 parameters"),
        ({"a": 0.1}, {"weight": [0]}, "weight is zero"),
        ({"a": 0.1}, {"starts": 0}, "0 starts"),
    ],
)
def test_bad_requests_name_their_cause(sensed, options, message):
    with pytest.raises(InputError, match=message):
        optimise_probe(awkward_ansatz(), sensed, **options)


def test_a_sensor_with_nothing_to_tune_or_too_large_is_refused():
    with pytest.raises(InputError, match="leave at least one to tune"):
        optimise_probe(build_sensor("qubit").circuit, {"theta": 0.3})
    wide = QuantumCircuit(14)
    wide.ry(B, range(14))
    wide.rz(A, range(14))
    with pytest.raises(InputError, match="Tuning 14 qubits needs"):
        optimise_probe(wide, {"a": (0, 1)})
