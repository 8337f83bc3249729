import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import Statevector

from calib_hw.circuits import fake_device
from calib_hw.circuits.binding import bind, repeated
from calib_hw.circuits.circuit_files import read_qpy, write_qpy
from calib_hw.circuits.random_sequences import CLOSING
from calib_hw.circuits.simulation.chip import ChipSimulation
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.data.planted import Planted


def sequences(width, two_qubit_gate=None):
    block = QuantumCircuit(width)
    block.sx(range(width))
    if two_qubit_gate:
        getattr(block, two_qubit_gate)(0, 1)
    circuit = QuantumCircuit(width)
    circuit.append(repeated(block, Parameter("length") + CLOSING, Parameter("number")), range(width))
    return circuit


@pytest.mark.parametrize("shape", [(1, None), (2, None), (2, "cz")])
def test_a_sequence_ends_in_the_state_of_its_number(shape):
    circuit = read_qpy(write_qpy(sequences(*shape)), "circuit")
    for length, number in [(0, 0), (0, 3), (1, 65), (9, 66), (9, 67), (30, 5)]:
        bound = bind(circuit, [length, number])
        assert Statevector(bound).probabilities()[number % 2 ** shape[0]] == pytest.approx(1)
        assert bound.count_ops()["sx"] == shape[0] * (length + CLOSING)


def test_the_simulators_run_the_gates_that_a_device_is_sent():
    circuit, device = sequences(2, "cx"), fake_device("fake_manila")
    circuit.measure_all()
    planted = Planted(sx_angle={(0,): 0.2}, cz_phase={(0, 1): 0.3})
    points = [(3, 1), (3, 2)]
    simulation = ChipSimulation(circuit, 1, device, planted, points[0])
    written_out = [
        ChipSimulation(bind(circuit, at), 1, device, planted, ()).probabilities([()])[0] for at in points
    ]
    assert simulation.probabilities(points) == pytest.approx(np.array(written_out), abs=1e-9)
    # Circuits that are too wide for density matrices are written out along the timeline.
    for (_, wide, _), expected in zip(simulation._at(points).copies[0].as_circuits, written_out, strict=True):
        assert isinstance(wide, Simulation)
        assert wide.probabilities([()])[0] == pytest.approx(expected, abs=1e-7)


def test_a_coherent_error_adds_up_as_its_infidelity_and_not_as_its_angle():
    circuit = sequences(1)
    circuit.measure_all()
    points = [(96, 2 * number) for number in range(200)]
    right = ChipSimulation(circuit, 1, None, Planted(sx_angle={(0,): 0.05}), points[0]).probabilities(points)[
        :, 0
    ]
    infidelity = 2 / 3 * np.sin(0.05 / 2) ** 2
    assert 1 - right.mean() == pytest.approx((1 - (1 - 2 * infidelity) ** 100) / 2, rel=0.2)
