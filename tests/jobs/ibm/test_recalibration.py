import calib_hw
from calib_hw.data.store.records import QUBITS
from calib_hw.data.store.store import Store
from tests.stand_in.device import read_program
from tests.stand_in.fixtures import QUICK
from tests.stand_in.server import snapshot

BACKEND = {"name": "ibm_manila", "max_qpu_seconds": 60, "shard_shots": 100, "pilot": True, "limits": QUICK}
JOB = {"sensor": {"probe": "ghz", "qubits": 2}, "grid": {"points": 6, "shots": 200}, "backend": BACKEND}


def qubits_of(folder):
    with Store(folder) as store:
        return store.read(QUBITS)[0]


def test_a_resume_keeps_its_circuit_and_qubits_when_the_device_is_recalibrated(stand_in, tmp_path):
    job = JOB | {"estimator": {"method": "mle", "wander": False}}
    calib_hw.run(job, tmp_path / "resumed", service=stand_in.service(), wait=False)
    stand_in.properties["manila"] = properties = snapshot("manila", "props")
    for qubit in qubits_of(tmp_path / "resumed"):
        next(entry for entry in properties["qubits"][qubit] if entry["name"] == "readout_error")["value"] = (
            0.4
        )
    assert calib_hw.run(job, tmp_path / "resumed", service=stand_in.service()).complete
    calib_hw.run(job, tmp_path / "fresh", service=stand_in.service(), wait=False)
    before, after, fresh = (
        read_program(j.request["params"]).items[0].circuit for j in stand_in.jobs.values()
    )
    assert before.data == after.data
    # The change was one that matters: a fresh run moves to other qubits.
    assert qubits_of(tmp_path / "fresh") != qubits_of(tmp_path / "resumed") and fresh.data != before.data
