"""Jobs on circuits that users write: swept delays and repetitions, amplified gates, their own noise."""

import json

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import RYGate
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, coherent_unitary_error, depolarizing_error

import calib_hw
from calib_hw import InputError
from calib_hw.circuits import fake_device
from tests.stand_in.device import read_program
from tests.stand_in.fixtures import QUICK

HEAD = 'OPENQASM 3.0; include "stdgates.inc";'
DECAY = "input duration wait; qubit q; x q; delay[wait] q;"
RAMSEY = "input duration wait; qubit q; sx q; delay[wait] q; rz(pi * wait / 10us) q; sx q;"
LADDER = "input int n; qubit[2] q; for int i in [1:n] { cz q[0], q[1]; ry(0.1) q[0]; }"
DEVICE = {"name": "ibm_torino", "max_qpu_seconds": 100, "pilot": False, "limits": QUICK}


@pytest.fixture
def job(tmp_path):
    def of(probe, backend, **grid):
        if isinstance(probe, str):
            (path := tmp_path / "own.qasm").write_text(HEAD + probe)
            probe = str(path)
        tables = {"sensor": {"probe": probe}, "grid": {"shots": 4000, **grid}, "backend": backend}
        return tables | {"estimator": {"method": "mle"}}

    return of


def share(data, outcome):
    return data.counts[:, data.outcomes.index(outcome)] / data.shots


def sent(stand_in):
    programs = (read_program(each.request["params"]) for each in stand_in.jobs.values())
    return [item.circuit for program in programs for item in program.items]


def test_a_swept_delay_shows_the_snapshots_t1_and_resumes_on_the_same_points(job, tmp_path):
    tables = job(DECAY, {"name": "fake_manila"}, stop="0.3 ms", points=12)
    forecast = calib_hw.plan(tables, tmp_path / "run")
    assert "RMS error (us)" in str(forecast)
    calib_hw.run(tables, tmp_path / "run")
    data, device, ((qubit,),) = calib_hw.load(tmp_path / "run"), fake_device("fake_manila"), forecast.qubits
    assert (data.sweep.name, data.sweep.unit, data.sweep.sql) == ("wait", "us", None)
    ticks = data.theta * 1e-6 / (16 * device.dt)
    assert ticks == pytest.approx(np.round(np.linspace(0, 300e-6, 12) / (16 * device.dt)), abs=1e-6)
    flip, t1 = device.target["measure"][qubit,].error, device.target.qubit_properties[qubit].t1
    assert share(data, "1") == pytest.approx(
        flip + (1 - 2 * flip) * np.exp(-data.theta * 1e-6 / t1), abs=0.025
    )
    assert calib_hw.plan(tables, tmp_path / "run").plan.shots == 0


def test_a_device_is_sent_each_delay_bound_and_the_analysis_has_the_same_values(job, stand_in, tmp_path):
    calib_hw.run(job(RAMSEY, DEVICE, stop=10, points=8), tmp_path / "run", service=stand_in.service())
    data, circuits = calib_hw.load(tmp_path / "run"), sent(stand_in)
    assert not any(circuit.parameters for circuit in circuits)
    samples = sorted({circuit.get_instructions("delay")[0].params[0] for circuit in circuits})
    assert samples == [0, 357, 714, 1071, 1429, 1786, 2143, 2500]
    assert data.theta == pytest.approx(0.004 * np.array(samples), abs=1e-12)
    assert share(data, "1") == pytest.approx(np.cos(np.pi * data.theta / 20) ** 2, abs=0.025)


def test_a_device_is_sent_each_count_of_gates(job, stand_in, tmp_path):
    calib_hw.run(job(LADDER, DEVICE, stop=30, points=5), tmp_path / "run", service=stand_in.service())
    data = calib_hw.load(tmp_path / "run")
    assert (data.sweep.name, data.sweep.unit, data.theta.tolist()) == ("n", "", [0, 8, 15, 22, 30])
    assert {circuit.count_ops().get("cz", 0) for circuit in sent(stand_in)} == {0, 8, 15, 22, 30}
    assert share(data, "01") == pytest.approx(np.sin(0.05 * data.theta) ** 2, abs=0.025)


def test_repetitions_amplify_an_error_that_the_ideal_circuit_lacks(job, tmp_path):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(coherent_unitary_error(RYGate(0.08)), "id")
    circuit = "input int n; qubit q; for int i in [1:n] { id q; }"
    calib_hw.run(job(circuit, {"name": AerSimulator(noise_model=noise)}, stop=36), tmp_path / "run")
    data = calib_hw.load(tmp_path / "run")
    assert data.theta.tolist() == list(range(37))
    assert share(data, "1") == pytest.approx(np.sin(0.04 * data.theta) ** 2, abs=0.025)


def test_repeated_gates_reach_the_device_and_are_counted_in_the_plan_and_the_report(job, stand_in, tmp_path):
    tables = job(
        "input float a; qubit[2] q;" + "cz q[0], q[1];" * 8 + "sx q[0]; rz(a) q[0]; sx q[0];", DEVICE, stop=3
    )
    size = "8 cz, 2 measure, 1 rz, 2 sx; depth 12, or 8 in two-qubit gates"
    service = stand_in.service()
    assert f"Compiled sensor: {size}." in str(calib_hw.plan(tables, tmp_path / "run", service=service))
    calib_hw.run(tables, tmp_path / "run", service=service)
    assert {circuit.count_ops()["cz"] for circuit in sent(stand_in)} == {8}
    assert size in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    summary = json.loads((tmp_path / "run" / "summary.json").read_text(encoding="utf-8"))
    assert summary["provenance"]["circuits"]["sensor"]["gates"]["cz"] == 8


def test_plan_predicts_the_accuracy_under_a_noise_model_of_ones_own(job, tmp_path):
    noise, circuit = NoiseModel(basis_gates=["ry", "cx"]), QuantumCircuit(2)
    noise.add_all_qubit_quantum_error(depolarizing_error(0.5, 1), "ry")
    circuit.ry(Parameter("a"), [0, 1])
    tables = job(circuit, {"name": AerSimulator(noise_model=noise)}, start=1.2, stop=np.pi - 1.2, shots=10**7)
    (accuracy,) = [each for each in calib_hw.plan(tables, tmp_path / "run").accuracy if each.shots == 10_000]
    # Two qubits of contrast 1/2 have F = 2/4 in mid-fringe.
    assert accuracy.rms_error == pytest.approx((10_000 * 0.5) ** -0.5, rel=0.05)


@pytest.mark.parametrize(
    ("probe", "name", "grid", "message"),
    [
        (DECAY, "aer", {"stop": "50 us"}, "Without noise"),
        (DECAY, "fake_manila", {"stop": 50e-6}, "it has 1 of the 3 points.* are in us"),
        (DECAY, "fake_manila", {"stop": "50 s"}, "would last 50 s"),
        (DECAY, "fake_manila", {"start": -5, "stop": 5}, "keep it from 0"),
        (LADDER, "aer", {"stop": "50 us"}, "parameter is a number of repetitions"),
        (LADDER, "aer", {"stop": 50_001}, "over 100,000 operations"),
        ("input float a; qubit q; ry(a) q;", "aer", {"stop": "50 us"}, "parameter is an angle"),
        ("input float a; qubit q; ry(a) q;", "aer", {"stop": 90}, "may be in degrees"),
        ("input float a; qubit q; ry(1 / a) q;", "aer", {"stop": 1}, "not a real number at a = 0"),
        (
            "input int n; qubit[3] q; for int i in [1:n] { ccx q[0], q[1], q[2]; }",
            "fake_manila",
            {"stop": 9},
            "repeated gates need no SWAP",
        ),
    ],
)
def test_a_sweep_that_cannot_run_is_refused_before_there_is_a_folder(
    job, tmp_path, probe, name, grid, message
):
    with pytest.raises(InputError, match=message):
        calib_hw.run(job(probe, {"name": name}, **grid), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_sweep_over_too_many_periods_is_refused_before_any_shot(tmp_path):
    circuit = QuantumCircuit(1)
    circuit.ry(1e9 * Parameter("th"), 0)
    job = {"sensor": {"probe": circuit}, "grid": {"start": 0, "stop": 1, "points": 30, "shots": 100}}
    with pytest.raises(calib_hw.InputError, match="covers 159,154,943 periods"):
        calib_hw.run(job, tmp_path / "run")
    assert not (tmp_path / "run").exists()
