import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import PauliEvolutionGate, XXPlusYYGate
from qiskit.quantum_info import SparsePauliOp

from calib_hw import InputError
from calib_hw.circuits import build_sensor, fake_device
from calib_hw.fisher import classical_fisher, quantum_fisher
from calib_hw.fisher.measured.classical import debiased_information
from calib_hw.fisher.measured.methods import METHODS
from scripts.validation.measured_fisher import CASES, STEP, exact_value, ideal_scores, noisy_ghz_scores
from tests.stand_in.fisher_trials import Trials

a, b = Parameter("a"), Parameter("b")
FISHER_METHODS = [method for method in METHODS if method != "squeezing"]
MANY = 10**8


def sensor_of(qubits, *steps):
    circuit = QuantumCircuit(qubits)
    for name, *arguments in steps:
        getattr(circuit, name)(*arguments)
    return build_sensor(circuit)


def assert_agrees(measurement, exact, within):
    assert measurement.stderr.max() < within
    assert (np.abs(measurement.value - exact) <= 5 * measurement.stderr + 1e-6).all()


@pytest.mark.parametrize("case", CASES)
def test_every_method_finds_the_exact_value(case):
    keywords, at = CASES[case]
    sensor, direction = build_sensor(**keywords), np.ones(len(at)) / np.sqrt(len(at))
    options = {"at": at, "direction": [2] * len(at), "step": STEP, "samples": 1000, "shots": MANY}
    values = Trials(sensor, methods=FISHER_METHODS, **options).run(0).values
    assert set(values) == {*FISHER_METHODS, "randomised.f0"}
    for method, measurement in values.items():
        exact = exact_value(method, sensor, np.array(at), direction)
        assert_agrees(measurement, exact, 0.1 if method.endswith("spsa") else 0.01)


AWKWARD = {
    "shared": (sensor_of(1, ("ry", a, 0), ("ry", a, 0)), [0.4], [[4]]),
    "doubled": (sensor_of(1, ("ry", 2 * a, 0)), [0.4], [[4]]),
    "squared": (sensor_of(1, ("ry", a * a, 0)), [0.7], [[1.96]]),
    "product": (sensor_of(1, ("ry", a * b, 0)), [0.5, 2], [[4, 1], [1, 0.25]]),
    "controlled": (sensor_of(2, ("h", 0), ("ry", a, 1), ("cry", b, 0, 1)), [0.4, 1], [[1, 0.5], [0.5, 0.5]]),
    "phase": (sensor_of(1, ("h", 0), ("p", a, 0), ("rz", b, 0), ("h", 0)), [0.4, 0.3], [[1, 1], [1, 1]]),
    "incommensurate": (sensor_of(2, ("ry", a, 0), ("rx", a * 2**0.5, 1)), [0.6], [[3]]),
    "several angles": (
        sensor_of(2, ("u", a, b, 0.3, 0), ("append", XXPlusYYGate(b, a), [0, 1]), ("h", 0)),
        [0.9, 1.3],
        None,
    ),
    "evolution": (
        sensor_of(
            2, ("h", 1), ("append", PauliEvolutionGate(SparsePauliOp(["ZX", "YY"], [1, 0.7]), a), [0, 1])
        ),
        [0.3],
        None,
    ),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_shift_rules_hold_for_shared_parameters_expressions_and_any_gate(case):
    sensor, at, exact = AWKWARD[case]
    methods = ["sweep", "parameter_shift", "compute_and_reverse", "bell_test.parameter_shift"]
    values = Trials(sensor, methods=methods, at=at, shots=MANY).run(0).values
    for method in methods[:2]:
        assert_agrees(values[method], classical_fisher(sensor.circuit, at), 0.01)
    for method in methods[2:]:
        assert_agrees(values[method], exact or quantum_fisher(sensor.circuit, at), 0.01)


def test_one_layer_of_any_generators_gives_the_whole_matrix():
    entangle = [("ry", 0.4 * qubit + 0.3, qubit) for qubit in range(7)] + [("sx", 2), ("t", 6), ("sx", 6)]
    entangle += [("cx", qubit, qubit + 1) for qubit in range(6)]
    sensor = sensor_of(7, *entangle, ("cp", a, 0, 1), ("rzx", b, 3, 2), ("ryy", a + b, 4, 5), ("rx", -a, 6))
    trials = Trials(sensor, methods="generator_variance", at=[0.3, 0.8], shots=MANY)
    assert len(trials.experiment.settings) == 1
    assert_agrees(
        trials.run(0).values["generator_variance"], quantum_fisher(sensor.circuit, [0.3, 0.8]), 0.01
    )


@pytest.mark.parametrize(
    ("case", "method"),
    [
        ("twin-Fock 4", "sweep"),
        ("twin-Fock 4", "compute_and_reverse"),
        ("ansatz", "parameter_shift"),
        ("ansatz", "generator_variance"),
        ("ansatz", "swap_test.parameter_shift"),
        ("qubit", "bell_test.spsa"),
    ],
)
def test_intervals_cover_and_are_not_wide(case, method):
    [score] = ideal_scores(case, [method], runs=120).values()
    assert score.coverage.min() >= 0.88
    assert np.nanmax(score.width) < 3.3


@pytest.mark.parametrize("samples", [27, 20])
def test_randomised_intervals_cover_for_a_noisy_ghz_state(samples):
    for exact, _, score in noisy_ghz_scores(samples=samples, shots=500, runs=30).values():
        assert 8 < exact < 9
        assert score.coverage >= 0.83
        assert score.width < 3.5


def test_randomised_measurements_undo_the_right_readout_after_routing():
    triangle = [("cx", 0, 1), ("cx", 1, 2), ("cx", 2, 0)]
    sensor = sensor_of(3, *triangle, ("ry", 3 * a, 0), ("ry", a, 1), ("ry", 2 * a, 2))
    trials = Trials(sensor, fake_device("fake_manila"), methods="randomised", at=0.2, samples=27, shots=10**6)
    wiring = trials.references.wiring
    assert wiring["axes"] != wiring["readout"]
    first = trials.run(0).values["randomised"]
    wiring["readout"] = wiring["axes"]
    miswired = trials.run(0).values["randomised"]
    exact = trials.references.exact["noisy"][0][0]
    assert 0.97 * exact < first.value.item() < exact + 3 * first.stderr.item()
    assert abs(miswired.value - first.value) > 5 * first.stderr


@pytest.mark.parametrize("method", ["sweep", "parameter_shift", "finite_difference"])
def test_few_shots_on_many_outcomes_show_no_information_where_there_is_none(method):
    trials = Trials(sensor_of(8, ("h", range(8)), ("rz", a, 0)), methods=method, at=0.3, shots=1000)
    lows = [trials.run(seed).values[method].low.item() for seed in range(40)]
    assert np.count_nonzero(lows) <= 3


def test_a_slope_that_is_all_noise_keeps_its_error_bar():
    value, stderr = debiased_information(np.full((3, 2), 10), 0, np.array([[0, 5.0, -5.0]]))
    assert abs(value) < 2 * stderr


def test_no_overlap_method_returns_the_noise_floor():
    methods = [method for method in METHODS if method.startswith("compute_and_reverse")]
    trials = Trials(
        build_sensor("twin_fock", qubits=4), fake_device("fake_torino"), methods=methods, shots=MANY
    )
    values = trials.run(0).values
    for measurement in values.values():
        assert measurement.kind == "pure-state estimate"
        assert 8 < measurement.value.item() < 12
    assert "noise floor" in values["compute_and_reverse.direction"].notes[-1]


def test_a_vanishing_probability_is_named():
    values = Trials(build_sensor("qubit"), methods=["sweep", "parameter_shift"], at=0).run(0).values
    assert "all but vanish" in values["parameter_shift"].notes[0]
    assert values["sweep"].value.item() == pytest.approx(1, abs=0.05)


def test_a_state_with_no_mean_spin_has_no_squeezing_to_measure():
    with pytest.raises(InputError, match="'squeezing': The probe has no mean spin"):
        Trials(build_sensor("twin_fock", qubits=4), methods="squeezing")
