"""Errors planted in the stand-in, as they show in counts that came through the real client."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from calib_hw.circuits.binding import on_clock, repeated
from calib_hw.circuits.device.properties import fake_device
from calib_hw.circuits.simulation.chip import ChipSimulation
from calib_hw.data.experiment import Experiment, Setting
from calib_hw.data.planted import Planted
from calib_hw.data.store.store import Store
from tests.stand_in.sensor import device_table, run

SHOTS = 20_000


def circuit_of_all_errors():
    block, circuit = QuantumCircuit(2), QuantumCircuit(5, 3)
    block.cx(0, 1)
    circuit.sx([0, 1, 2])
    circuit.delay(Parameter("a"), [0, 1], "us")
    circuit.delay(4, 2, "us")
    circuit.append(repeated(block, Parameter("b")), [0, 1])
    circuit.rz(1.0, [0, 1, 2])
    circuit.sx([0, 1, 2])
    circuit.measure([0, 1, 2], [0, 1, 2])
    return circuit


def test_the_stand_in_and_the_simulator_agree_at_the_times_that_the_clock_gives(stand_in, tmp_path):
    evening = datetime(2027, 3, 1, 22, tzinfo=UTC)
    times = [evening, evening + timedelta(hours=1)]
    pairs = {"zz": {(1, 2): 3e4}, "cz_phase": {(0, 1): 0.1}}
    stand_in.clock = lambda: times[any(not job.open for job in stand_in.jobs.values())]
    stand_in.planted = lambda time: (
        pairs | {"detuning": {0: 1e3 * (time.hour - 2) ** 2}, "sx_angle": {2: 0.2}}
    )

    circuit, points = circuit_of_all_errors(), [(8.0, 3.0), (2.0, 10.0)]
    clocked = {"sensor": on_clock(circuit, fake_device("fake_manila").target)}
    experiment = Experiment(
        clocked, tuple(Setting("sensor", each, 2 * SHOTS) for each in points), ((0, 1, 2),)
    )
    run(tmp_path, experiment, device_table(shard_shots=SHOTS, pilot=False), stand_in.service())
    with Store(tmp_path) as store:
        assert sorted(shard.time for shard in store.shards()) == times
        for shard, tally in zip(store.shards(), store.tallies(), strict=True):
            planted = Planted({(0,): 1e3 * (shard.time.hour - 2) ** 2}, sx_angle={(2,): 0.2}, **pairs)
            expected = ChipSimulation(circuit, 1, None, planted, points[0]).probabilities(points)
            found = tally.over([f"{outcome:03b}" for outcome in range(8)]).toarray() / SHOTS
            assert found == pytest.approx(expected, abs=4 * 0.5 / np.sqrt(SHOTS))
