import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2, qasm3, qpy
from qiskit.circuit import Gate, Parameter
from qiskit.circuit.library import UGate, get_standard_gate_name_mapping
from qiskit.quantum_info import Operator

from calib_hw import InputError
from calib_hw.circuits import build_sensor, compile_circuits, fake_device, load_circuit
from calib_hw.circuits.binding import bind, parameter_units
from calib_hw.circuits.lowering import unrolled

HEAD = 'OPENQASM 3.0;\ninclude "stdgates.inc";\n'


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (path := tmp_path / "own.qasm").write_text(text, encoding="utf-8")
        return load_circuit(path)

    return from_text


def test_every_standard_gate_is_read_from_openqasm_2_as_qiskit_wrote_it(load):
    circuit = QuantumCircuit(4)
    for gate in get_standard_gate_name_mapping().values():
        if isinstance(gate, Gate) and gate.num_qubits:
            circuit.append(gate.base_class(*[0.3, 0.5, 0.7, 0.9][: len(gate.params)]), range(gate.num_qubits))
    assert Operator(load(qasm2.dumps(circuit))).equiv(circuit)


def test_a_gates_arguments_are_taken_in_the_order_written(load):
    circuit = load(HEAD + "qubit q; gate turn(theta, phi) a { ry(theta) a; rz(phi) a; } turn(0.3, 1.1) q;")
    assert Operator(circuit).equiv(UGate(0.3, 1.1, 0))


def test_an_unknown_name_is_the_parameter_of_openqasm_2(load):
    circuit = load(
        'OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; creg c[2];'
        "gate half(x) a { ry(1/2*x) a; } half(phi + pi) q[0]; rzz(1/4) q[0], q[1]; measure q -> c;"
    )
    expected = QuantumCircuit(2)
    expected.ry((0.3 + np.pi) / 2, 0)
    expected.rzz(0.25, 0, 1)
    assert [parameter.name for parameter in circuit.parameters] == ["phi"]
    assert Operator(circuit.assign_parameters([0.3]).remove_final_measurements(inplace=False)).equiv(expected)


def test_a_duration_is_swept_in_microseconds(load):
    circuit = load(
        HEAD + "input duration wait; qubit[2] q; sx q; delay[wait / 2 + 100ns] q[0]; delay[16dt] q[1];"
        "rz(2 * pi * wait / 500ns) q[0]; delay[wait];"
    )
    bound = bind(circuit, [3])
    delays = [(step.operation.duration, step.operation.unit) for step in bound.get_instructions("delay")]
    assert parameter_units([circuit]) == {"wait": "us"}
    assert delays == [(pytest.approx(1.6), "us"), (16, "dt"), (3, "us"), (3, "us")]
    assert bound.get_instructions("rz")[0].params == pytest.approx([12 * np.pi])


@pytest.mark.parametrize(("turns", "count"), [("1:n", 5), ("0:n - 1", 5), ("0:2 * n", 11)])
def test_a_loop_is_swept_by_its_end(load, turns, count):
    circuit = load(
        HEAD
        + f"input int n; qubit[3] q; for int i in [{turns}] {{ cz q[2], q[0]; for int k in [1:2] sx q; }}"
    )
    bound = bind(circuit, [5])
    assert dict(bound.count_ops()) == {"sx": 6 * count, "cz": count}
    assert set(bound.get_instructions("cz")[0].qubits) == {bound.qubits[0], bound.qubits[2]}


def test_an_identity_gate_is_a_wait_that_the_device_runs(load):
    sensor = build_sensor(load(HEAD + "input float a; qubit q; ry(a) q; id q; id q;"))
    compiled, _ = compile_circuits({"sensor": sensor.circuit}, fake_device("fake_manila"))
    assert compiled["sensor"].count_ops()["id"] == 2


def nested(levels, calls):
    gates = "".join(f"gate g{k + 1} a {{ {f'g{k} a; ' * calls}}}" for k in range(levels - 1))
    return f"qubit q; gate g0 a {{ x a; }} {gates} g{levels - 1} q;"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("qubit q; for int i in [0:1000000000] { x q; }", "over 100,000 operations"),
        (f"qubit q; for int i in [0:{10**30}] {{ x q; }}", "over 100,000 operations"),
        ("qubit q; for int i in [0:1000] { for int k in [1:100] { x q; } }", "over 100,000 operations"),
        ("qubit[2000] q;" + "x q;" * 51, "over 100,000 operations"),
        (nested(30, 2), "over 100,000 operations"),
        (nested(51, 1), "over 50 levels of nesting"),
        ("qubit q;" + "x q;" * 100_000, "over 100,000 statements"),
        ("qubit[10000 * 10000] q;", "over 2,000 qubits"),
        ("qubit[1000] a; qubit[1001] b;", "over 2,000 qubits"),
        ("x $100000000;", "over 2,000 qubits"),
        ("qubit q; bit[4097] c;", "over 4,096 bits"),
        ("qubit q; rx(1e999) q;", r"has rx\(inf"),
        ("qubit q; gate g(a) b { rx(a) b; } g(1e999) q;", "infinite value"),
        ("qubit q; bit c; while (!c) { c = measure q; }", "may never end"),
        ("input int n; qubit q; for int i in [1:n] { rx(i) q; }", "must be fixed gates"),
        ("input int n; qubit q; for int i in [1:2:n] { x q; }", "must count in ones"),
        ("input duration w; qubit q; delay[w + 8dt] q;", "write it in ns or us"),
        ("input duration t; qubit q; delay[t] q;", "line 3: the name 't' is taken"),
        ("qubit q;\nx q\nx q;", "line 5: unexpected 'x'"),
        ("qubit q; x ` q;", "line 3: token recognition error"),
        (" " * 20_000_000, "over 20,000,000 bytes"),
    ],
    ids=lambda value: value[:40],
)
def test_what_cannot_run_is_refused(load, body, message):
    with pytest.raises(InputError, match=f"own.qasm.*{message}"):
        load(HEAD + body)


def test_an_unknown_version_is_refused(load):
    with pytest.raises(InputError, match=r"unsupported version '4\.0'"):
        load("OPENQASM 4.0; qubit q;")


def test_the_quick_parse_gives_the_circuit_that_qiskit_reads(load):
    text = HEAD + (
        "input float[64] θ; qubit[3] q; bit[3] c; gate g(a) x, y { ctrl @ rx(-a / 2) x, y; gphase(a); }"
        "g(2 * θ - pi / 3) q[0], q[2]; inv @ s q[0:1]; delay[20ns] q[1]; barrier q; c[0] = measure q[0];"
        "if (c[0]) { x q[1]; } else { reset q[2]; } for int i in [0:2] { rz(i) q[1]; } c = measure q;"
    )
    ours, theirs = (unrolled(each).assign_parameters([0.3]) for each in (load(text), qasm3.loads(text)))
    assert qasm3.dumps(ours) == qasm3.dumps(theirs) and load(text).num_parameters == 1


def test_a_circuit_at_the_limits_is_read(load):
    assert load(HEAD + "qubit[2000] q; bit[4096] c; for int i in [1:100000] { x q[0]; }").num_qubits == 2000
    assert Operator(load(HEAD + nested(50, 1))).equiv([[0, 1], [1, 0]])


@pytest.mark.parametrize("length", [5, Parameter("t")])
def test_a_delay_whose_unit_qpy_lost_is_refused(tmp_path, length):
    circuit = QuantumCircuit(1)
    circuit.delay(length, 0, unit="us")
    with (tmp_path / "own.qpy").open("wb") as file:
        qpy.dump(circuit, file)
    with pytest.raises(InputError, match="whose unit QPY does not keep"):
        load_circuit(tmp_path / "own.qpy")
