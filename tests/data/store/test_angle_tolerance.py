import io

import pytest
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import Parameter

from calib_hw.data.domain import Sweep
from calib_hw.data.experiment import Experiment
from calib_hw.data.store.loading import read_sweep
from calib_hw.data.store.records import JOB, SWEEP, StoredJob
from calib_hw.data.store.store import Store
from calib_hw.jobs.stored_experiment import keep_experiment


@pytest.mark.parametrize("recorded", [True, False], ids=["recorded", "format 1"])
@pytest.mark.parametrize(
    ("gate", "source", "sensor", "tolerance"),
    [
        ("rz", "measured", {}, 0),
        ("rx", "measured", {}, None),
        ("rzz", "measured", {}, None),
        ("delay", "measured", {}, None),
        ("rx", "simulated", {}, 0),
        ("rx", "measured", {"angle_tolerance": 0.02}, 0.02),
    ],
)
def test_only_a_virtual_or_simulated_angle_is_exact(tmp_path, recorded, gate, source, sensor, tolerance):
    circuit = QuantumCircuit(2)
    circuit.sx(0)
    circuit.cz(0, 1)
    getattr(circuit, gate)(Parameter("theta"), *range(1 + (gate == "rzz")))
    circuit.measure_all()
    with Store(tmp_path, create=True) as store:
        if recorded:
            keep_experiment(store, Experiment({"sensor": circuit}, (), ((0, 1),)), 0)
        else:
            qpy.dump(circuit, file := io.BytesIO())
            store.add_circuit("sensor", file.getvalue())
        store.write(JOB, StoredJob("job", source, "device", {"sensor": sensor}))
        store.write(SWEEP, Sweep(source=source))
        assert read_sweep(store).angle_tolerance == tolerance
