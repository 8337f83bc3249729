import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.quantum_info import Operator
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error

from calib_hw.circuits.binding import on_clock, repeated
from calib_hw.circuits.device.properties import fake_device
from calib_hw.circuits.device.timeline import timeline
from calib_hw.circuits.simulation.chip import ChipSimulation
from calib_hw.circuits.simulation.planted_circuit import planted_circuit
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.data.planted import Planted

A, B, PHASE = Parameter("a"), Parameter("b"), Parameter("phase")
SEED = np.random.SeedSequence(0)


def chip(circuit, backend=None, copies=1, **planted):
    return ChipSimulation(circuit, copies, backend, Planted(**planted), [1] * circuit.num_parameters)


def ramsey(waits, *, width=None, phase=np.pi / 2):
    """On each qubit, P(1) = (1 + cos(phase + φ))/2 if its wait acts as RZ(φ). Bit k is from the k-th."""
    circuit = QuantumCircuit(width or max(waits) + 1, len(waits))
    for bit, (qubit, microseconds) in enumerate(waits.items()):
        circuit.sx(qubit)
        circuit.delay(microseconds, qubit, "us")
        circuit.rz(phase, qubit)
        circuit.sx(qubit)
        circuit.measure(qubit, bit)
    return circuit


def test_each_qubit_turns_by_its_own_detuning_for_its_own_wait():
    simulation = chip(ramsey({4: A, 2: B}), copies=2, detuning={(4,): 2e4, (2,): -5e4})
    waits = np.array([[1.0, 7], [9, 2]])
    for copy, detuning in enumerate([2e4, -5e4]):
        expected = (1 + np.cos(np.pi / 2 + 2 * np.pi * detuning * 1e-6 * waits[:, copy])) / 2
        assert simulation.probabilities(waits, copy)[:, 1] == pytest.approx(expected)


def test_neighbours_shift_each_other_while_both_wait():
    simulation = chip(ramsey({0: A, 1: B, 3: A}), copies=3, zz={(0, 1): 3e4, (1, 2): 9e4, (2, 3): 9e4})
    waits = np.array([[3.0, 7], [9, 2]])
    # The neighbour is excited half of the time, and the shorter wait lies within the longer.
    shifted = (1 + np.sin(2 * np.pi * 3e4 * 1e-6 * waits.min(axis=1))) / 2
    for copy in (0, 1):
        assert simulation.probabilities(waits, copy)[:, 1] == pytest.approx((shifted + 0.5) / 2)
    assert simulation.probabilities(waits, 2)[:, 1] == pytest.approx([0.5, 0.5])


def test_a_barrier_across_copies_makes_the_shorter_wait_as_long_as_the_longer():
    circuit = QuantumCircuit(2, 2)
    circuit.sx([0, 1])
    circuit.barrier()
    circuit.compose(ramsey({0: A, 1: B}), inplace=True)
    del circuit.data[3], circuit.data[7]
    [[_, excited]] = chip(circuit, copies=2, detuning={(0,): 1e4}).probabilities([[1, 10]])
    assert excited == pytest.approx((1 - np.sin(2 * np.pi * 0.1)) / 2)


def test_repeated_gates_add_up_their_error():
    block, circuit = QuantumCircuit(1), QuantumCircuit(1, 1)
    block.sx(0)
    circuit.append(repeated(block, A), [0])
    circuit.measure(0, 0)
    counts = np.array([0, 1, 7, 2001])
    found = chip(circuit, sx_angle={(0,): 0.01}).probabilities(counts[:, None])[:, 1]
    assert found == pytest.approx(np.sin(counts * (np.pi / 2 + 0.01) / 2) ** 2)


def test_a_qubit_that_a_repeated_block_leaves_alone_turns_while_it_waits():
    block, circuit = QuantumCircuit(2), QuantumCircuit(2, 1)
    block.delay(2, 1, "us")
    circuit.sx(0)
    circuit.append(repeated(block, A), [0, 1])
    circuit.rz(np.pi / 2, 0)
    circuit.sx(0)
    circuit.measure(0, 0)
    [[_, excited]] = chip(circuit, detuning={(0,): 1e4}).probabilities([[5]])
    assert excited == pytest.approx((1 - np.sin(2 * np.pi * 0.1)) / 2)


def test_a_qubit_that_is_read_early_does_not_decay_while_the_others_wait():
    device, circuit = fake_device("fake_manila"), QuantumCircuit(5, 1)
    circuit.x(0)
    circuit.cx(0, 1)
    circuit.measure(1, 0)
    circuit.barrier()
    circuit.delay(100, 0, "us")
    circuit.x(0)
    written = planted_circuit(timeline(circuit, device.target), Planted(), device.target, circuit)
    expected, found = (Simulation(each, [[0, 1]], device).probabilities([[]]) for each in (circuit, written))
    assert found == pytest.approx(expected) and found[0, 1] > 0.9


@pytest.mark.parametrize("gate", ["cz", "cx", "ecr"])
@pytest.mark.parametrize("direction", [[0, 1], [1, 0]])
def test_a_cz_has_the_planted_phase_whatever_gate_it_is_built_from(gate, direction):
    circuit = QuantumCircuit(2)
    circuit.cz(0, 1)
    built = transpile(
        circuit, basis_gates=[gate, "rz", "sx", "x"], coupling_map=[direction], optimization_level=1
    )
    matrix = Operator(
        planted_circuit(timeline(built, None), Planted(cz_phase={(0, 1): 0.2}), None, built)
    ).data
    a, b, c, d = matrix.diagonal()
    assert a * d / (b * c) == pytest.approx(np.exp(1j * (np.pi + 0.2)))


def busy_pair(width, first=0, second=1):
    block, circuit = QuantumCircuit(2), QuantumCircuit(width, 2)
    block.cz(0, 1)
    block.x([0, 1])
    circuit.sx([first, second])
    circuit.barrier(first, second)
    circuit.delay(A, first, "us")
    circuit.append(repeated(block, B), [first, second])
    circuit.rz(PHASE, second)
    circuit.sx([first, second])
    circuit.measure([first, second], [1, 0])
    return circuit


def own_simulator():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.02, 1), ["sx", "rz"])
    model.add_all_qubit_quantum_error(depolarizing_error(0.05, 2), "cz")
    model.add_readout_error(ReadoutError([[0.99, 0.01], [0.03, 0.97]]), [1])
    return AerSimulator(noise_model=model)


POINTS = np.array([[0, 0, 0.3], [20, 5, 1.0], [8, 12, -2.0]])
ERRORS = {"detuning": {(0,): 2e4, (1,): -7e4}, "sx_angle": {(1,): 0.1}, "cz_phase": {(0, 1): -0.05}}


def test_matrices_agree_with_aer_under_a_devices_noise():
    device = fake_device("fake_torino")
    circuit = on_clock(busy_pair(133), device.target)
    expected = Simulation(circuit, [[0, 1]], device).probabilities(POINTS)
    assert chip(circuit, device).probabilities(POINTS) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("device", "zz", "tolerance"), [("fake", 0, 1e-8), ("fake", 4e4, 5e-4), ("own", 4e4, 1e-8)]
)
def test_matrices_agree_with_aer_on_the_circuit_with_the_errors_written_in(device, zz, tolerance):
    backend = fake_device("fake_torino") if device == "fake" else own_simulator()
    circuit, planted = busy_pair(2), Planted(**ERRORS, zz={(0, 1): zz})
    found = chip(circuit, backend, **vars(planted)).probabilities(POINTS)
    for row, point in zip(found, POINTS, strict=True):
        timed = timeline(circuit, backend.target, [dict(zip(circuit.parameters, point, strict=True))])
        written = [part for each in timed for part in each.written_out(0)]
        plain = planted_circuit(written, planted, backend.target, circuit)
        assert Simulation(plain, [[0, 1]], backend).probabilities([point[2:]])[0] == pytest.approx(
            row, abs=tolerance
        )


def test_a_users_own_relaxation_is_found_by_asking_aer():
    backend = AerSimulator.from_backend(fake_device("fake_manila"))
    circuit = ramsey({2: A}, width=5)
    expected = Simulation(circuit, [[2]], backend).probabilities([[0], [60]])
    assert chip(circuit, backend).probabilities([[0], [60]]) == pytest.approx(expected, abs=1e-8)


def test_a_wide_probe_gathers_the_phase_of_every_qubit():
    circuit = QuantumCircuit(8, 8)
    circuit.h(0)
    circuit.cx(0, range(1, 8))
    circuit.delay(A, range(8), "us")
    circuit.rz(PHASE, range(8))
    circuit.h(range(8))
    circuit.measure(range(8), range(8))
    simulation = chip(circuit, detuning={(qubit,): 1e4 for qubit in range(8)}, zz={(3, 4): -2e4})
    points = [[5, -2 * np.pi * 5e-6 * (1e4 + 2e4 / 8)], [0, 0], [5, 0]]
    [tally] = simulation.sample(points, np.array([500, 400, 300]), SEED)
    assert tally.reduce("parity").counts.toarray().tolist() == [[500, 0], [400, 0], [0, 300]]


def test_errors_reach_a_block_that_depends_on_a_measurement():
    circuit = QuantumCircuit(2, 2)
    circuit.x(0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.sx(1)
    circuit.measure(1, 1)
    simulation = chip(circuit, sx_angle={(1,): np.pi / 2})
    [tally] = simulation.sample([[]], np.array([50]), SEED)
    assert not simulation.exact and tally.outcomes.tolist() == ["11"]


def test_a_copy_that_is_not_read_shows_zeros():
    circuit = QuantumCircuit(3, 4)
    circuit.x(2)
    circuit.measure(2, 3)
    tallies = chip(circuit, copies=2).sample([[]], np.array([9]), SEED)
    assert [(each.outcomes.tolist(), each.shots.tolist()) for each in tallies] == [
        (["00"], [9]),
        (["10"], [9]),
    ]
