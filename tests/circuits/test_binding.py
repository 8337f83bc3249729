import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_ibm_runtime.utils.utils import is_isa_circuit

from calib_hw import InputError
from calib_hw.circuits import build_sensor, compile_circuits, fake_device, repeated
from calib_hw.circuits.binding import bind, parameter_units, runnable_values
from calib_hw.circuits.circuit_files import read_qpy, write_qpy
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.fisher import quantum_fisher

T = Parameter("t")


def echo(unit="us"):
    circuit = QuantumCircuit(1)
    circuit.sx(0)
    circuit.delay(T / 2, 0, unit=unit)
    circuit.x(0)
    circuit.delay(T / 2, 0, unit=unit)
    circuit.sx(0)
    return circuit


def ladder(count=T):
    block, circuit = QuantumCircuit(2), QuantumCircuit(2)
    block.cz(0, 1)
    block.ry(0.3, 1)
    circuit.append(repeated(block, count), [1, 0])
    return circuit


def stored(circuit, device, **options):
    """Compiled, and then written and read as the store does."""
    circuits, qubits = compile_circuits({"sensor": build_sensor(circuit).circuit}, device, **options)
    return read_qpy(write_qpy(circuits["sensor"]), "the store"), qubits


@pytest.mark.parametrize(("name", "tick"), [("fake_torino", 1), ("fake_brisbane", 8), ("fake_manila", 16)])
def test_a_swept_delay_runs_for_exactly_its_rounded_value(name, tick):
    device = fake_device(name)
    circuit, _ = stored(echo(), device)
    wanted = np.array([0, 1.2345, 77.7777])
    values = runnable_values(circuit, wanted[:, None])[:, 0]
    assert np.abs(values - wanted).max() <= tick * device.dt * 1e6
    for value in values:
        bound = bind(circuit, [value])
        samples = [step.params[0] for step in bound.get_instructions("delay")]
        assert all(isinstance(each, int) and each % tick == 0 for each in samples)
        assert sum(samples) * device.dt == pytest.approx(value * 1e-6, rel=1e-12)
        assert not bound.parameters and not is_isa_circuit(bound, device.target)


def test_an_echo_decays_with_the_qubits_t2():
    device, times = fake_device("fake_torino"), np.array([0.0, 40, 120])
    circuit, qubits = stored(echo(), device, largest=120)
    contrast = Simulation(circuit, qubits, device).probabilities(times) @ [1, -1]
    assert contrast / contrast[0] == pytest.approx(
        np.exp(-times * 1e-6 / device.target.qubit_properties[qubits[0][0]].t2), rel=1e-3
    )


@pytest.mark.parametrize("name", [None, "fake_torino", "fake_brisbane"])
def test_a_block_is_repeated_on_each_copy(name):
    device = name and fake_device(name)
    circuit, qubits = stored(ladder(2 * T + 1), device, copies=2)
    assert runnable_values(circuit, np.array([[0.4], [2.6]])).tolist() == [[0], [3]]
    assert bind(circuit, [3]).num_nonlocal_gates() == 2 * 7
    assert not (device and is_isa_circuit(bind(circuit, [3]), device.target))
    counts = np.arange(4)
    for copy in (0, 1):
        ones = Simulation(circuit, qubits, None).probabilities(counts, copy)[:, 0b01]
        assert ones == pytest.approx(np.sin(0.15 * (2 * counts + 1)) ** 2)


def test_a_stored_delay_keeps_its_unit_where_there_is_no_clock():
    block, circuit = QuantumCircuit(1), QuantumCircuit(1)
    block.delay(3, unit="us")
    circuit.x(0)
    circuit.append(repeated(block, T), [0])
    delays = bind(stored(circuit, None)[0], [2]).get_instructions("delay")
    assert [(step.operation.duration, step.operation.unit) for step in delays] == [(3, "us")] * 2


def test_the_parameter_has_the_unit_of_what_it_sets():
    assert parameter_units([echo("ns"), build_sensor("qubit").circuit]) == {"t": "ns", "theta": "rad"}
    assert parameter_units([ladder()]) == {"t": ""}
    with pytest.raises(InputError, match="counted in ns and us"):
        parameter_units([echo("ns"), echo()])


@pytest.mark.parametrize(
    ("circuit", "value", "message"),
    [
        (echo(), -1, "would last -5e-07 s"),
        (echo("s"), 50, "would last 25 s"),
        (ladder(), -1, "repeated -1 times"),
        (ladder(T / 2), 3, r"repeated 1\.5 times"),
        (ladder(), 1e9, "over 100,000 operations"),
    ],
)
def test_values_that_cannot_run_are_refused(circuit, value, message):
    with pytest.raises(InputError, match=message):
        bind(circuit, [value])


@pytest.mark.parametrize("circuit", [echo(), ladder()])
def test_fisher_matrices_need_angles(circuit):
    with pytest.raises(InputError, match="is no angle"):
        quantum_fisher(circuit, 1)
