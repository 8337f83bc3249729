"""A probe that grows on the chip, through the verbs: on snapshots, and on the loopback stand-in."""

import shutil

import numpy as np
import pytest

import calib_hw
from calib_hw.circuits import build_sensor, compile_circuits, fake_device
from calib_hw.circuits.device.tree_search import choose_tree
from calib_hw.circuits.simulation.chip import ChipSimulation
from calib_hw.data.planted import Planted
from tests.stand_in.fixtures import QUICK

pytestmark = pytest.mark.usefixtures("undrawn_reports")

BEST = {"probe": "ghz_reversed", "qubits": "best"}
SMALL = {"grid": {"points": 15, "shots": 2000}, "estimator": {"method": "mle"}}


def test_the_best_size_is_planned_and_outlives_a_change_of_the_device(stand_in, tmp_path, monkeypatch):
    stand_in.save_account()
    backend = {"name": "ibm_manila", "qubits": [2, 3, 4], "max_qpu_seconds": 99, "limits": QUICK}
    job = {"sensor": BEST, "backend": backend, **SMALL}
    forecast = calib_hw.plan(job, tmp_path / "run")
    assert list(forecast.gains) == [1, 2, 3] and max(forecast.gains, key=forecast.gains.get) == 3
    assert "chosen" in str(forecast)
    assert not calib_hw.run(job, tmp_path / "run", wait=False).complete

    def smaller(backend, size, **options):
        return choose_tree(backend, 2, **options)

    monkeypatch.setattr("calib_hw.workflow.run_folder.grown_probe.choose_tree", smaller)
    shutil.rmtree(tmp_path / "run")
    result = calib_hw.run(job, tmp_path / "run", rebuild=True)
    assert result.complete and sum(each.executions for each in stand_in.jobs.values()) == 15 * 2000
    assert "3-qubit reversed GHZ probe" in str(result)
    assert result.calibration.theta_range == pytest.approx((0, np.pi / 3), abs=0.03)
    # Bitstrings that users bring are merged as the calibration's were.
    estimate = result.calibration.estimate([{"000": 400, "001": 400, "100": 30, "011": 30}])
    assert estimate.theta == pytest.approx([np.pi / 6], abs=0.04)
    assert calib_hw.measure(tmp_path / "run", max_qpu_seconds=30).holds


def test_the_echo_cancels_detunings_between_the_gates():
    device = fake_device("fake_torino")
    tree = choose_tree(device, 5)
    echoed = build_sensor("ghz_reversed", tree=tree.parents).circuit
    plain = echoed.copy()
    plain.data = [step for step in plain.data if step.name != "u"]
    shifts = []
    for circuit in (echoed, plain):
        compiled = compile_circuits({"": circuit}, device, qubits=tree.qubits)[0][""]
        roots = []
        for detuning in (0, 1e5):
            planted = Planted(detuning={(qubit,): detuning for qubit in tree.qubits})
            chances = ChipSimulation(compiled, 1, device, planted, [0]).probabilities([[np.pi / 10]])
            roots.append(chances[0, 1::2].sum())
        shifts.append(abs(roots[1] - roots[0]))
    # What is left is the time of the flip itself, in which the simulation has no detuning.
    assert shifts[1] > 0.2 and shifts[0] < 0.06


def test_it_senses_a_detuning(tmp_path):
    sensor = {"probe": "ghz_reversed", "qubits": 3}
    signal = {"quantity": "detuning", "longest": "4 us", "shots": 8000}
    backend = {"name": "fake_lima", "planted": {"detuning": "8 kHz"}}
    result = calib_hw.run({"sensor": sensor, "signal": signal, "backend": backend}, tmp_path)
    [detuning] = [value for value in result.values if value.quantity == "detuning"]
    assert abs(detuning.value - 8000) < 3 * detuning.stderr < 4000


@pytest.mark.parametrize(
    ("sensor", "backend", "message"),
    [
        (BEST, "aer", 'no size is "best"'),
        (BEST | {"probe": "ghz"}, "fake_lima", "for one copy of"),
        (BEST | {"copies": 2}, "fake_lima", "for one copy of"),
        (BEST | {"qubits": "most"}, "fake_lima", 'give 1 or more, or "best"'),
        (BEST | {"qubits": 6}, "fake_lima", "reaches 5 of them, not 6"),
    ],
)
def test_a_size_that_cannot_be_had_is_refused(tmp_path, sensor, backend, message):
    with pytest.raises(calib_hw.InputError, match=message):
        calib_hw.run({"sensor": sensor, "backend": {"name": backend}}, tmp_path / "run")
    assert not (tmp_path / "run").exists()
