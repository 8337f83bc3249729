"""No option may erase a repetition, whether `repeated` made it or the user wrote it out."""

import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

import calib_hw
from calib_hw.circuits.binding import repeated
from calib_hw.data.experiment import Experiment, Setting
from calib_hw.data.store.store import Store
from calib_hw.job_file.job import read_job
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.ibm.spared_options import repetitions_in
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment
from tests.stand_in.device import read_program
from tests.stand_in.fixtures import QUICK
from tests.stand_in.sensor import device_table, run

BOTH = "gate twirling and measurement twirling"


def written(text):
    """From words such as "sx cx rz", all on qubit 0, or on qubits 0 and 1."""
    circuit = QuantumCircuit(5, 1)
    for word in text.split():
        getattr(circuit, word)(*{"cx": (0, 1), "rz": (0.3, 0)}.get(word, (0,)))
    circuit.measure(0, 0)
    return circuit


@pytest.mark.parametrize(
    ("text", "left_off"),
    [
        ("sx " * 32, BOTH),
        ("x x", BOTH),
        ("sx rz " * 3, BOTH),
        ("x sx rz " * 2, BOTH),
        ("sx " * 8 + "cx", "gate twirling"),
        ("sx cx cx sx", "gate twirling"),
        ("cx x " * 3, "gate twirling"),
        ("cx x cx sx " * 3, "gate twirling"),
    ],
)
def test_written_repetitions_reach_the_device_as_they_are(stand_in, tmp_path, text, left_off):
    circuit = written(text)
    experiment = Experiment({"sensor": circuit}, (Setting("sensor", (), 64),), ((0,),))
    assert run(tmp_path, experiment, device_table(twirling=True), stand_in.service()).complete
    [item] = read_program(stand_in.jobs["job-0"].request["params"]).items
    sent = " ".join(step.name for step in item.circuit.data if step.name != "barrier")
    assert (text if left_off == BOTH else text.rpartition("cx")[0] + "cx").strip() in sent
    with Store(tmp_path) as store:
        assert store.shards()[0].provenance["left_off"] == left_off


def test_a_swept_repetition_is_seen_whatever_it_repeats():
    for gate, ends_in_measurement in (("sx", True), ("cx", False)):
        block, circuit = QuantumCircuit(2), QuantumCircuit(2, 1)
        getattr(block, gate)(*range(1 + (gate == "cx")))
        circuit.append(repeated(block, Parameter("n")), [0, 1])
        circuit.measure(0, 0)
        repeats = repetitions_in(circuit)
        assert repeats.anywhere and repeats.before_measurement == ends_in_measurement


@pytest.mark.parametrize("device", ["fake_manila", "fake_torino"])
@pytest.mark.parametrize(("probe", "qubits"), [("qubit", 1), ("ghz", 5), ("twin_fock", 2), ("twin_fock", 4)])
def test_the_built_in_probes_are_still_twirled(device, probe, qubits):
    job = read_job({"sensor": {"probe": probe, "qubits": qubits}, "backend": {"name": device}})
    experiment = UncompiledExperiment.of(job).compiled(open_backend(job.tables.backend))
    assert not any(repetitions_in(circuit).anywhere for circuit in experiment.circuits.values())


@pytest.mark.usefixtures("undrawn_reports")
def test_a_gate_error_is_found_although_twirling_is_asked_for(stand_in, tmp_path):
    stand_in.planted = {"sx_angle": {3: 0.05}}
    signal = {"quantity": "sx_angle", "qubits": [3], "shots": 4000, "rounds": 1, "longest": 32}
    backend = {"name": "ibm_manila", "max_qpu_seconds": 60, "twirling": True, "limits": QUICK}
    result = calib_hw.run({"signal": signal, "backend": backend}, tmp_path, service=stand_in.service())
    row = result.signal.table.iloc[0]
    assert row.ok and row.value == pytest.approx(0.05, abs=0.005)
