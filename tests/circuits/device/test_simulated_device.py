import pickle

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.primitives import BackendSamplerV2
from qiskit.providers import QubitProperties
from qiskit.quantum_info import SuperOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.noise.device import basic_device_gate_errors
from qiskit_ibm_runtime import SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from calib_hw.circuits import fake_device
from calib_hw.circuits.device.properties import lifetimes
from calib_hw.circuits.device.wander import Moment
from calib_hw.circuits.operators.channels import DeviceChannels
from calib_hw.circuits.simulation.chip import ChipSimulation
from calib_hw.data.planted import Planted
from calib_hw.errors import InputError
from calib_hw.fisher import classical_fisher, quantum_fisher
from calib_hw.job_file.backend import BackendTable
from calib_hw.job_file.job import read_job
from calib_hw.jobs.backends import open_backend
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment

SHOTS = 20_000
NEAR = 4 * 0.5 / np.sqrt(SHOTS)
PERFECT = {"t1": "1 s", "t2": "1 s", "readout": 0, "sx_error": 0, "cz_error": 0}


def ones(device, circuit):
    """The share of shots in which each bit reads 1."""
    sampler = BackendSamplerV2(backend=device, options={"seed_simulator": 1})
    [result] = sampler.run([circuit], shots=SHOTS).result()
    return result.data.c.to_bool_array(order="little").mean(axis=0)


def ramsey(microseconds, qubits=1, *, echo=False):
    circuit = QuantumCircuit(qubits, qubits)
    circuit.sx(range(qubits))
    circuit.delay(microseconds / 2, range(qubits), "us")
    if echo:
        circuit.x(range(qubits))
    circuit.delay(microseconds / 2, range(qubits), "us")
    circuit.sx(range(qubits))
    circuit.measure(range(qubits), range(qubits))
    return circuit


def test_the_sampler_sees_planted_lifetimes_and_readout_that_the_target_does_not_report():
    device = fake_device("fake_manila", planted={"t1": {0: "10 us"}, "readout": {0: 0.0, 1: 0.3}})
    circuit = QuantumCircuit(2, 2)
    circuit.x(0)
    circuit.delay(10, 0, "us")
    circuit.measure([0, 1], [0, 1])
    compiled = transpile(
        circuit, pickle.loads(pickle.dumps(device)), initial_layout=[0, 1], scheduling_method="alap"
    )
    assert ones(device, compiled) == pytest.approx([np.exp(-1), 0.3], abs=NEAR)
    assert lifetimes(device.target, 0)[0] > 100e-6
    assert device.planted.value("t2", [0]) < 20e-6


def test_the_sampler_sees_zz_between_qubits_that_no_gate_joins():
    device = fake_device("fake_manila", planted=PERFECT | {"zz": "10 kHz"})
    expected = (1 + np.cos(np.pi * 0.4) ** 2) / 2
    assert ones(device, ramsey(40, 2)) == pytest.approx([expected] * 2, abs=NEAR)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_each_job_of_ibms_sampler_comes_later_and_keeps_its_registers():
    jump = {"at": "1 s", "quantity": "readout", "qubits": [1], "to": 1}
    sampler = SamplerV2(fake_device("fake_manila", planted=PERFECT | {"jumps": [jump]}))
    circuit = QuantumCircuit(2, 1)
    circuit.sx(0)
    circuit.rz(Parameter("theta"), 0)
    circuit.sx(0)
    circuit.measure_all()
    results = [sampler.run([(circuit, [[0], [np.pi]])], shots=10).result()[0].data for _ in range(2)]
    assert [result.meas.get_counts(0) for result in results] == [{"01": 10}, {"11": 10}]
    assert results[1].meas.get_counts(1) == {"10": 10}
    assert results[1].c.get_counts(0) == {"0": 10}


def test_a_circuit_that_is_measured_midway_runs_with_the_same_errors():
    circuit = QuantumCircuit(2, 2)
    circuit.x(0)
    circuit.delay(10, 0, "us")
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x(1)
    circuit.measure(1, 1)
    device = fake_device(
        "fake_manila", planted=PERFECT | {"t1": {0: "10 us", 1: "1 s"}, "readout": {0: 0, 1: 0.2}}
    )
    counts = device.run(circuit, shots=2000, seed_simulator=1).result().get_counts()
    assert counts["11"] / 2000 == pytest.approx(0.8 * np.exp(-1), abs=0.04)


def test_exact_fisher_values_see_planted_errors():
    circuit = QuantumCircuit(5, 1)
    circuit.sx(0)
    circuit.rz(Parameter("theta"), 0)
    circuit.delay(5, 0, "us")
    planted = {"t1": "1 s", "t2": "20 us", "sx_angle": "0.5 rad", "sx_error": 0, "readout": 0}
    device = fake_device("fake_manila", planted=planted)
    expected = np.cos(0.5) ** 2 * np.exp(-2 * 5 / 20)
    assert quantum_fisher(circuit, [0.3], noise=device) == pytest.approx(expected, rel=0.01)
    circuit.sx(0)
    circuit.measure(0, 0)
    # A quarter turn in the wait moves the steepest angle to zero.
    turned = fake_device("fake_manila", planted=PERFECT | {"detuning": "50 kHz", "readout": 0.1})
    assert classical_fisher(circuit, [0.0], noise=turned) == pytest.approx(0.8**2, rel=1e-3)


def test_gate_noise_is_aers():
    device = fake_device("fake_manila")
    channels = DeviceChannels(device, range(5))
    for gate, qubits, error in basic_device_gate_errors(target=device.target)[::2]:
        assert channels.after(gate, qubits) == pytest.approx(SuperOp(error).data, abs=1e-9)


@pytest.mark.parametrize("qubits", [1, 6])
def test_the_ideal_simulator_takes_planted_noise(qubits):
    circuit = QuantumCircuit(qubits, 1)
    circuit.x(0)
    for qubit in range(1, qubits):
        circuit.cz(qubit - 1, qubit)
    circuit.delay(10, 0, "us")
    circuit.measure(0, 0)
    planted = Planted(t1={(0,): 1e-5}, p0_given_1={(0,): 0.25}, sx_error={(0,): 0.1})
    simulation = ChipSimulation(circuit, 1, None, planted, ())
    [tally] = simulation.sample([()], np.array([SHOTS]), np.random.SeedSequence(0))
    assert tally.over(["1"]).sum() / SHOTS == pytest.approx(0.9 * np.exp(-1) * 0.75, abs=NEAR)


@pytest.mark.parametrize("qubits", [1, 6])
def test_charge_parity_beats_in_a_ramsey_fringe_and_not_in_an_echo(qubits):
    planted = Planted(charge_parity={(qubit,): 5e3 for qubit in range(qubits)})
    for echo, expected in [(False, (1 + np.cos(2 * np.pi * 0.2)) / 2), (True, 0.0)]:
        simulation = ChipSimulation(ramsey(40, qubits, echo=echo), 1, None, planted, ())
        [tally] = simulation.sample([()], np.array([SHOTS]), np.random.SeedSequence(0))
        first_is_one = [outcome for outcome in tally.outcomes if outcome.endswith("1")]
        assert tally.over(first_is_one).sum() / SHOTS == pytest.approx(expected, abs=NEAR)


def scatter(table, column):
    """The standard deviation of the logarithm, for the median qubit."""
    return np.log(table[column]).groupby(table.qubit).std().median()


@pytest.fixture(scope="module")
def week():
    device = fake_device("fake_boston", wander=True)
    rows = []
    for seconds in np.linspace(0, 6 * 86400, 19):
        planted = device.at(seconds, range(40), [])
        names = ("t1", "t2", "p1_given_0", "p0_given_1")
        rows += [{"qubit": q} | {name: planted.value(name, [q]) for name in names} for q in range(40)]
    return pd.DataFrame(rows)


def test_wander_has_its_documented_sizes(week):
    measured = [scatter(week, name) for name in ("t1", "t2", "p1_given_0", "p0_given_1")]
    assert measured == pytest.approx([0.24, 0.20, 0.47, 0.25], rel=0.15)
    assert (week.t2 <= 2 * week.t1 * (1 + 1e-12)).all()


def test_wander_has_the_sizes_of_a_real_week(week, shared):
    real = pd.read_csv(shared / "data" / "ibm-fez-week" / "qubits.csv").rename(
        columns={"t1_us": "t1", "t2_us": "t2"}
    )
    for name in ("t1", "t2", "p1_given_0", "p0_given_1"):
        fresh = real[(real.groupby("qubit")[name].diff() != 0) & (real[name] > 0)]
        assert scatter(week, name) == pytest.approx(scatter(fresh, name), rel=0.15)


def test_a_retuning_undoes_the_wander_of_frequencies_and_leaves_what_is_planted():
    device = fake_device("fake_boston", planted={"detuning": "20 kHz", "zz": {"0-1": "9 kHz"}}, wander=True)
    retuned = Moment(86400, 0).last_retuning
    before, after = (device.at(retuned + step, range(156), [(0, 1), (72, 73)]) for step in (-1, 0))
    assert np.std([*before.detuning.values()]) > 900
    assert np.std([*after.detuning.values()]) == pytest.approx(500, rel=0.2)
    assert np.mean([*after.detuning.values()]) == pytest.approx(20e3, abs=150)
    assert after.zz == pytest.approx({(0, 1): 9e3, (72, 73): 3660.55}, abs=0.01)
    assert device.at(retuned, [7], []).t1[7,] == after.t1[7,]


def identity(backend):
    return UncompiledExperiment.of(read_job({"sensor": {"probe": "qubit"}, "backend": backend})).identity


def test_the_object_is_the_same_experiment_as_its_keys():
    errors = {"planted": {"t1": {"from": "20 us", "to": "90 us"}}, "wander": True}
    device = fake_device("fake_manila", **errors)
    assert identity({"name": device}) == identity({"name": "fake_manila", **errors})
    assert identity({"name": device}) != identity({"name": "fake_manila", "planted": errors["planted"]})
    assert open_backend(BackendTable.read({"name": device, "seed": 5})).planted == device.planted
    with pytest.raises(InputError, match="was given other errors"):
        BackendTable.read({"name": device, "planted": {"zz": 1}})


@pytest.mark.parametrize("load", [FakeManilaV2, lambda: fake_device("fake_manila")])
def test_an_edited_snapshot_is_another_experiment_and_leaves_the_named_one_alone(load):
    device, by_name = load(), identity({"name": "fake_manila"})
    assert identity({"name": device}) == by_name
    device.target.qubit_properties = [QubitProperties(t1=20e-6, t2=20e-6)] * 5
    assert identity({"name": device}) != by_name
    assert lifetimes(fake_device("fake_manila").target, 0)[0] > 100e-6


def test_a_hand_made_noise_model_keeps_its_noise_beside_planted_angles():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.2, 1), ["sx"])
    fields = {"name": AerSimulator(noise_model=model), "planted": {"detuning": "5 kHz"}}
    device = open_backend(BackendTable.read(fields))
    assert ones(device, ramsey(40)) == pytest.approx((1 + 0.8**2 * np.cos(2 * np.pi * 0.2)) / 2, abs=NEAR)
    with pytest.raises(InputError, match="has a noise model of its own"):
        open_backend(BackendTable.read(fields | {"planted": {"t1": "20 us"}}))
