"""Sensors of several circuits and of several unknowns, through the real client on the loopback stand-in."""

import shutil

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

import calib_hw
from calib_hw.cli import main
from tests.stand_in.fixtures import QUICK, skip_drawing

ON_A_DEVICE = {
    "backend": {"name": "ibm_manila", "max_qpu_seconds": 200, "limits": QUICK},
    "estimator": {"method": "mle"},
}


@pytest.fixture(autouse=True)
def _account(stand_in, monkeypatch):
    stand_in.save_account()
    skip_drawing(monkeypatch)


def test_a_ladder_on_two_copies_is_collected_rebuilt_and_measured_round_the_circle(stand_in, tmp_path):
    sensor = {"probe": "ghz_ladder", "qubits": 2, "copies": 2}
    job = {"sensor": sensor, "grid": {"points": 16, "shots": 1000}, **ON_A_DEVICE}
    assert not calib_hw.run(job, tmp_path / "run", wait=False).complete
    shutil.rmtree(tmp_path / "run")
    assert calib_hw.run(job, tmp_path / "run", rebuild=True).complete
    assert sum(each.executions for each in stand_in.jobs.values()) == 4 * 16 * 1000

    measured = calib_hw.measure(tmp_path / "run", [0.3, 3.0, 5.5], 2000, max_qpu_seconds=30)
    assert measured.collection.delivered == 4 * 3 * 2000
    for copy in (0, 1):
        assert measured.checks[copy].estimate.theta == pytest.approx([0.3, 3.0, 5.5], abs=0.03)
    assert "of 2 copies" in str(measured)


def test_two_unknowns_keep_their_order_and_are_measured_at_points(stand_in, tmp_path, capsys):
    # The parameters' names sort against the order in which the gates use them.
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("b"), 0)
    circuit.ry(2 * Parameter("a"), 1)
    axes = {"b": {"start": 0.4, "stop": 2.6, "points": 8}, "a": {"start": 0.2, "stop": 1.3, "points": 8}}
    job = {"sensor": {"probe": circuit}, "grid": {"shots": 2000, "axes": axes}, **ON_A_DEVICE}
    result = calib_hw.run(job, tmp_path)
    # Qubit 0 is excited with chance sin²(b/2) = 3/4, and qubit 1 with sin²(a) = 1/4.
    counts = {"00": 3000, "01": 9000, "10": 1000, "11": 3000}
    assert result.calibration.estimate([counts]).theta[0] == pytest.approx(
        [np.pi / 6, 2 * np.pi / 3], abs=0.02
    )

    assert calib_hw.measure(tmp_path, max_qpu_seconds=100).holds
    by_name = calib_hw.measure(tmp_path, {"b": "1,2", "a": [0.5, 1.0]}, 4000, max_qpu_seconds=20, wait=False)
    jobs = len(stand_in.jobs)
    typed = ["--at", "0.5,1; 1,2", "--shots", "4000", "--tolerance", "0.1,0.2", "--max-qpu-seconds", "20"]
    assert main(["measure", str(tmp_path), *typed]) == 0
    pasted = calib_hw.measure(tmp_path, "[0.5, 1.0], [1.0, 2.0]", 4000, max_qpu_seconds=20, wait=False)
    assert pasted.folder == by_name.folder
    assert str(by_name.folder) in capsys.readouterr().out and len(stand_in.jobs) == jobs

    for at in ("0.5", "0.5,1,2", "0.5,1; 1", {"a": [0.5]}, [[[0.5, 1]]]):
        with pytest.raises(calib_hw.InputError, match="Each point needs a value of a, b"):
            calib_hw.measure(tmp_path, at, max_qpu_seconds=20)
