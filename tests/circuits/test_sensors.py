from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit, qpy, transpile
from qiskit.circuit import Parameter
from qiskit.quantum_info import Operator

from calib_hw import InputError
from calib_hw.circuits import build_sensor, fake_device, load_circuit
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.circuits.stages import split_stages
from calib_hw.fisher import classical_fisher
from calib_hw.job_file.sensor import SensorTable

EXAMPLE = Path(__file__).parents[2] / "circuits" / "echo_sensor.qasm"
THETA = Parameter("theta")


@pytest.mark.parametrize(
    ("probe", "options", "fisher", "stop"),
    [
        ("qubit", {}, 1, np.pi),
        ("qubit", {"qubits": 3}, 3, np.pi),
        ("Twin-Fock", {"qubits": 6}, 24, np.pi / 2),
        ("dicke", {"qubits": 4, "excitations": 2}, 12, np.pi / 2),
        ("dicke", {"qubits": 5, "excitations": 1}, 13, np.pi),
        ("ghz", {"qubits": 5}, 25, np.pi / 5),
    ],
)
def test_built_in_probes_reach_their_closed_forms(probe, options, fisher, stop):
    sensor = build_sensor(probe, **options)
    assert sensor.theta_range == pytest.approx((0, stop))
    assert (sensor.sql, sensor.collective) == (options.get("qubits", 1), True)
    assert classical_fisher(sensor.circuit, [0.37 * stop], readout=sensor.readout) == pytest.approx(fisher)


def test_the_example_sensor_puts_its_phase_on_the_middle_qubit():
    sensor = build_sensor(EXAMPLE)
    assert (sensor.name, sensor.sql, sensor.collective) == ("echo_sensor", 3, True)
    (probabilities,) = Simulation(sensor.circuit, [range(3)], None).probabilities([[0.4]])
    assert probabilities[[0b000, 0b010]] == pytest.approx([np.cos(0.6) ** 2, np.sin(0.6) ** 2])


def own_gate(circuit):
    inner = QuantumCircuit(2, name="field")
    inner.rx(THETA, 0)
    inner.p(-THETA + 1, 1)
    circuit.append(inner.to_gate(), [0, 1])


def twice_with_an_entangler(circuit):
    circuit.rz(THETA, 0)
    circuit.cx(0, 1)
    circuit.rz(THETA, 1)


@pytest.mark.parametrize(
    ("encode", "period", "sql", "collective"),
    [
        (lambda circuit: circuit.rz(THETA, [0, 1]), 2 * np.pi, 2, True),
        (lambda circuit: circuit.ry(THETA, 1), 2 * np.pi, 1, True),
        (own_gate, 2 * np.pi, 2, True),
        (lambda circuit: circuit.rz(2 * THETA, [0, 1]), np.pi, 8, False),
        (lambda circuit: circuit.rz(THETA, [0, 0]), 2 * np.pi, None, False),
        (lambda circuit: circuit.r(1.0, THETA, 0), 2 * np.pi, None, False),
        (twice_with_an_entangler, 2 * np.pi, None, False),
        (lambda circuit: circuit.rzz(THETA, 0, 1), 2 * np.pi, None, False),
        (lambda circuit: circuit.crx(THETA, 0, 1), 4 * np.pi, None, False),
        (lambda circuit: circuit.rz(THETA**2, [0, 1]), None, None, False),
    ],
)
def test_only_what_can_be_proved_of_a_users_circuit_is_claimed(encode, period, sql, collective):
    circuit = QuantumCircuit(2)
    circuit.h([0, 1])
    encode(circuit)
    sensor = build_sensor(circuit)
    assert (sensor.period, sensor.sql, sensor.collective) == (pytest.approx(period), sql, collective)
    assert sensor.circuit.count_ops()["measure"] == 2


def test_stages_leave_the_circuit_unchanged_and_the_encoding_bare():
    circuit = QuantumCircuit(3)
    circuit.h(0)
    circuit.ry(THETA, 0)
    circuit.cx(1, 2)
    circuit.cx(0, 1)
    circuit.ry(THETA, 2)
    preparation, encoding, readout = split_stages(circuit)
    assert [dict(stage.count_ops()) for stage in (encoding, readout)] == [{"ry": 2}, {"cx": 1}]
    joined = preparation.compose(encoding).compose(readout)
    assert Operator(joined.assign_parameters([0.3])).equiv(circuit.assign_parameters([0.3]))


def test_a_circuit_compiled_for_a_device_keeps_only_the_qubits_it_uses():
    wide = transpile(load_circuit(EXAMPLE), fake_device("fake_torino"), seed_transpiler=0)
    sensor = build_sensor(wide)
    assert sensor.circuit.num_qubits == 3
    assert classical_fisher(sensor.circuit, [0.4]) == pytest.approx(9)


def test_qpy_and_windows_text_give_the_same_circuit(tmp_path):
    with (tmp_path / "saved.qpy").open("wb") as file:
        qpy.dump(load_circuit(EXAMPLE), file)
    (tmp_path / "saved.qasm").write_text(EXAMPLE.read_text(), encoding="utf-8-sig", newline="\r\n")
    expected = load_circuit(EXAMPLE).assign_parameters([0.3])
    for name in ("saved.qpy", "saved.qasm"):
        assert SensorTable(probe=name).build(tmp_path)["sensor"].name == "saved"
        assert load_circuit(tmp_path / name).assign_parameters([0.3]) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read the circuit file"),
        (b"", "is empty"),
        (b"OPENQASM 3.0;", "declares no qubits"),
        (b"OPENQASM 3.0;\nqubit q\nh q;", "line 3"),
        (b"OPENQASM 3.0;\nqubit q;\nwobble q;", "line 3: .*wobble"),
        (b"\x89PNG\xff\x00", "not readable OpenQASM"),
        (b"QISKIT\x0d\x02", "not readable QPY"),
    ],
)
def test_unreadable_files_give_one_line(tmp_path, capfd, content, message):
    if content is not None:
        (tmp_path / "bad.qasm").write_bytes(content)
    with pytest.raises(InputError, match=message) as refusal:
        load_circuit(tmp_path / "bad.qasm")
    assert "\n" not in str(refusal.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"probe": "twinfock", "qubits": 4}, "did you mean 'twin_fock'"),
        ({"probe": "twin_fock", "qubits": 3}, "even number"),
        ({"probe": "ghz"}, "has no size"),
        ({"probe": "ghz", "qubits": 10**6}, "choose 1 to 200"),
        ({"probe": "dicke", "qubits": 4}, "needs its number of excitations"),
        ({"probe": "ghz", "qubits": 4, "excitations": 1}, "takes excitations"),
        ({"probe": "ghz", "qubits": 4, "sql": 1}, "SQL of 4, not 1"),
        ({"probe": str(EXAMPLE), "qubits": 4}, "has 3 qubits, not 4"),
        ({"probe": 3}, "not a probe"),
        ({"probe": "qubit", "copies": 0}, "not a number of copies"),
    ],
)
def test_bad_sensor_tables_name_their_cause(table, message):
    with pytest.raises(InputError, match=message):
        SensorTable.read(table).build()
