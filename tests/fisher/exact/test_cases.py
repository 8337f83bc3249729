"""Small circuits with known answers, one for each kind of fault seen in other libraries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import PauliEvolutionGate, XXPlusYYGate
from qiskit.quantum_info import Kraus, SparsePauliOp
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error, phase_damping_error

from calib_hw import InputError
from calib_hw.circuits import twin_fock_state
from calib_hw.fisher import CircuitModel, DirectionalLimitWarning, classical_fisher, quantum_fisher

a, b, c = Parameter("a"), Parameter("b"), Parameter("c")


def build(qubits, *gates, clbits=0):
    """Each gate is the name of a circuit method, then its arguments."""
    circuit = QuantumCircuit(qubits, clbits)
    for name, *arguments in gates:
        getattr(circuit, name)(*arguments)
    return circuit


def twin_fock():
    circuit = twin_fock_state(4).copy()
    circuit.ry(a, range(4))
    return circuit


ISING = SparsePauliOp(["ZZ", "XI", "IX"], [1, 0.7, 0.7])
QUANTUM = {
    "shared by two qubits": (build(2, ("ry", a, [0, 1])), [0.3], 2),
    "shared on one qubit": (build(1, ("ry", a, 0), ("ry", a, 0)), [0.3], 4),
    "twin-Fock": (twin_fock(), [0.3], 12),
    "square": (build(1, ("ry", a**2, 0)), [0.7], 1.96),
    "product": (build(1, ("ry", a * b, 0)), [0.5, 2], [[4, 1], [1, 0.25]]),
    "phases of fresh qubits": (build(2, ("rz", a / 2, 0), ("rz", b, 1)), [0.3, 0.4], np.zeros((2, 2))),
    "global phase": (QuantumCircuit(1, global_phase=a), [0.3], 0),
    "bound gate": (build(1, ("u", 1, 1, 1, 0), ("ry", a, 0)), [0.3], 0.498632),
    "controlled": (build(2, ("h", 0), ("ry", a, 1), ("cry", b, 0, 1)), [0.3, 0.9], [[1, 0.5], [0.5, 0.5]]),
    "phase gate": (build(1, ("h", 0), ("p", a, 0), ("rz", b, 0)), [0.3, 0.9], np.ones((2, 2))),
    "three angles": (build(1, ("u", a, b, c, 0)), [0.7, 0.2, 0.4], np.diag([1, np.sin(0.7) ** 2, 0])),
    "two angles": (
        build(2, ("x", 0), ("append", XXPlusYYGate(a, b), [0, 1])),
        [0.7, 0.2],
        np.diag([1, np.sin(0.7) ** 2]),
    ),
    "evolution": (build(2, ("append", PauliEvolutionGate(ISING, a), [0, 1])), [0.6], 3.92),
    "mixed": (build(1, ("append", depolarizing_error(0.2, 1), [0]), ("ry", a, 0)), [0.3], 0.64),
    "maximally mixed": (build(1, ("append", depolarizing_error(1, 1), [0]), ("ry", a, 0)), [0.3], 0),
    "channel": (
        build(1, ("rx", a, 0), ("append", Kraus(amplitude_damping_error(0.1)), [0]), ("rx", a, 0)),
        [np.pi / 2],
        3.51763,
    ),
    "reset": (build(2, ("h", 0), ("cx", 0, 1), ("reset", 0), ("ry", a, 1)), [0.3], 0),
}


@pytest.mark.parametrize(("circuit", "values", "expected"), QUANTUM.values(), ids=QUANTUM)
def test_quantum_fisher(circuit, values, expected):
    assert_allclose(quantum_fisher(circuit, values), np.atleast_2d(expected), rtol=2e-6, atol=1e-14)


@pytest.mark.parametrize("angle", [0, np.pi, 1e-12, 1e-9, 1e-6])
def test_a_vanishing_probability_gives_its_limit(angle):
    assert classical_fisher(build(1, ("ry", a, 0)), angle) == pytest.approx(1)


@pytest.mark.parametrize("readout", ["bitstring", "excitation"])
def test_twin_fock_keeps_its_information_where_outcomes_vanish(readout):
    angles = [[0], [np.arccos(3**-0.5)], [np.pi / 2], [0.4]]
    assert_allclose(classical_fisher(twin_fock(), angles, readout=readout), np.full((4, 1, 1), 12))


@pytest.mark.parametrize("angle", [0, 1e-7, 1e-5, 0.3, np.pi])
@pytest.mark.parametrize("fisher", [quantum_fisher, classical_fisher])
def test_information_is_continuous_where_the_rank_changes(fisher, angle):
    dephased = build(1, ("ry", a, 0), ("append", phase_damping_error(0.6), [0]))
    assert fisher(dephased, angle) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("channel", [[], [("append", phase_damping_error(0.6), [0])]], ids=["pure", "mixed"])
def test_a_limit_that_depends_on_the_direction_is_flagged(channel):
    with pytest.warns(DirectionalLimitWarning):
        matrix = classical_fisher(build(1, ("ry", a, 0), ("rx", b, 0), *channel), [0, 0])
    assert_allclose(matrix, np.eye(2), atol=1e-8)


@pytest.mark.filterwarnings("error")
def test_a_limit_that_is_the_same_from_all_sides_is_not_flagged():
    assert_allclose(classical_fisher(build(2, ("ry", a, 0), ("ry", b, 1)), [0, 0]), np.eye(2), atol=1e-12)


def test_the_circuits_own_measurement_is_used():
    ramsey = build(1, ("h", 0), ("rz", a, 0), ("h", 0), ("measure", 0, 0), clbits=1)
    assert classical_fisher(ramsey, 0.7) == pytest.approx(1)
    untouched = build(2, ("ry", a, 0), ("measure", 1, 0), clbits=1)
    assert classical_fisher(untouched, 0.7) == 0
    assert quantum_fisher(untouched, 0.7) == pytest.approx(1)


def test_parity_keeps_the_information_of_a_ghz_state_only():
    ghz = build(3, ("h", 0), ("cx", 0, [1, 2]), ("rz", a, range(3)), ("h", range(3)))
    assert classical_fisher(ghz, 0.4, readout="parity") == pytest.approx(9)
    contrast, slope = np.cos(0.4) ** 3, 3 * np.cos(0.4) ** 2 * np.sin(0.4)
    product = build(3, ("ry", a, range(3)))
    assert classical_fisher(product, 0.4, readout="parity") == pytest.approx(slope**2 / (1 - contrast**2))


@pytest.mark.parametrize("fisher", [quantum_fisher, classical_fisher])
def test_results_from_mid_circuit_count_unless_overwritten(fisher):
    def twice(second_bit):
        gates = ("ry", a, 0), ("measure", 0, 0), ("reset", 0), ("ry", 2 * a, 0), ("measure", 0, second_bit)
        return build(1, *gates, clbits=2)

    assert fisher(twice(1), 0.4) == pytest.approx(5)
    assert classical_fisher(twice(0), 0.4) == pytest.approx(4)


def test_feed_forward_teleports_the_information():
    circuit = build(3, ("ry", a, 0), ("h", 1), ("cx", 1, 2), ("cx", 0, 1), ("h", 0), clbits=3)
    circuit.measure([0, 1], [0, 1])
    with circuit.if_test((circuit.clbits[1], 1)):
        circuit.x(2)
    circuit.measure([2, 2], [0, 1])
    assert classical_fisher(circuit, 0.4) == pytest.approx(1)


def test_initialize_on_fresh_qubits_stays_pure():
    model = CircuitModel(build(2, ("initialize", [0, 2**-0.5, 2**-0.5, 0]), ("ry", a, [0, 1])))
    assert not model.mixed
    assert quantum_fisher(model, 0.2) == pytest.approx(4)


def test_values_by_name_and_many_points():
    circuit = build(1, ("ry", a * b, 0))
    matrices = quantum_fisher(circuit, {b: [2, 3], "a": 0.5})
    assert_allclose(matrices, [[[4, 1], [1, 0.25]], [[9, 1.5], [1.5, 0.25]]])


def test_a_parameter_in_small_units_keeps_its_information():
    assert quantum_fisher(build(1, ("ry", 1e-9 * a, 0)), 2e8) == pytest.approx(1e-18, abs=0, rel=1e-9)


@pytest.mark.parametrize(
    ("circuit", "values", "message"),
    [
        (build(1, ("ry", a, 0)), [0.1, 0.2], r"shape \(2,\) do not fit .*\(a\)"),
        (build(1, ("ry", a, 0)), [np.nan], "NaN"),
        (build(1, ("ry", a, 0)), [1j], "real numbers"),
        (build(1, ("ry", a, 0)), {"A": 1}, "did you mean 'a'"),
        (build(1, ("ry", a + b, 0)), {"a": 1}, "'b' has no value"),
        (build(1, ("ry", a.log(), 0)), [-1], "not a real number at a = -1"),
        (build(1, ("ry", 1 / a, 0)), [0], "not a real number at a = 0"),
        (build(1, ("ry", a.sign(), 0)), [1], "no derivative"),
        (build(1, ("h", 0)), [], "no free parameter"),
        ("sensor.qasm", [0], "load_circuit"),
        (build(30, ("ry", a, range(30))), [0], "30 qubits with 1 parameters need .* GB"),
        (
            build(26, ("append", PauliEvolutionGate(ISING ^ SparsePauliOp("Z" * 24), a), range(26))),
            [0],
            "too large",
        ),
        (build(13, ("ry", a, range(13)), ("reset", 0)), [0], "13 noisy qubits"),
    ],
)
def test_bad_input_is_refused_in_one_line(circuit, values, message):
    with pytest.raises(InputError, match=message):
        quantum_fisher(circuit, values)
