import os
from dataclasses import replace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from scipy import stats

from calib_hw.data.experiment import Experiment, Setting
from calib_hw.data.store.records import STREAM
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs import aer
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.collect import collect
from calib_hw.jobs.cost import plan_shards
from calib_hw.parallel import on_cluster
from tests.stand_in.sensor import expected_counts, known_experiment, run, stored_counts


def coin(shots, *, points=2, shot_by_shot=False):
    """A fair coin at every point."""
    circuit = QuantumCircuit(1, 1)
    if shot_by_shot:
        circuit.measure(0, 0)
    circuit.sx(0)
    circuit.rz(Parameter("theta"), 0)
    circuit.measure(0, 0)
    return Experiment(
        {"sensor": circuit}, tuple(Setting("sensor", (k,), shots) for k in range(points)), ((0,),)
    )


def heads(folder):
    with Store(folder) as store:
        return np.array([tally.over(["1"]).toarray()[:, 0] for tally in store.tallies()])


def shard_shots(folder):
    with Store(folder) as store:
        return [shard.shots for shard in store.shards()]


def test_by_default_ten_shards_each_cover_the_whole_grid(tmp_path):
    seen = []
    run(
        tmp_path, known_experiment((100, 200, 1000)), BackendTable(), progress=lambda *call: seen.append(call)
    )
    assert shard_shots(tmp_path) == [(10, 20, 100)] * 10
    assert stored_counts(tmp_path) == expected_counts((100, 200, 1000))
    assert seen == [(130 * k, 1300) for k in range(11)]


def test_a_top_up_with_added_points_takes_only_the_difference(tmp_path):
    table = BackendTable(shard_shots=300)
    run(tmp_path, coin(200), table)
    with Store(tmp_path) as store:
        plan = plan_shards(coin(600, points=3), table, None, store=store)
    assert (plan.held_shots, [shard.shots for shard in plan.shards], plan.qpu_seconds) == (400, [700, 700], 0)
    run(tmp_path, coin(600, points=3), table)
    assert run(tmp_path, coin(100), table).complete
    assert shard_shots(tmp_path) == [(200, 200), (200, 200, 300), (200, 200, 300)]


@pytest.mark.parametrize("shot_by_shot", [False, True])
def test_shards_and_points_scatter_as_independent_draws(tmp_path, shot_by_shot):
    table = BackendTable(shard_shots=400)
    for shots in (6000, 12_000):
        run(tmp_path, coin(shots, shot_by_shot=shot_by_shot), table)
    z = (heads(tmp_path) - 200) / 10
    assert 0.001 < stats.chi2.sf(((z - z.mean(axis=0)) ** 2).sum(), 58) < 0.999
    for one, other in ((z[:, 0], z[:, 1]), (z[:15], z[15:]), (z[1:], z[:-1])):
        assert stats.pearsonr(one.ravel(), other.ravel()).pvalue > 0.001


def test_the_seed_and_the_stream_decide_the_counts(tmp_path):
    def counts(name, seed, stream):
        with Store(tmp_path / name, create=True) as store:
            store.write(STREAM, stream)
            collect(store, coin(10_000), BackendTable(seed=seed), None)
        return heads(tmp_path / name).tolist()

    assert counts("a", 1, 0) == counts("b", 1, 0)
    assert counts("c", 2, 0) != counts("d", 1, 0) != counts("e", 1, 1)


def test_a_circuit_without_parameters_can_stand_among_others(tmp_path):
    fixed = QuantumCircuit(5, 1)
    fixed.measure(0, 0)
    known = known_experiment(20)
    settings = (known.settings[0], Setting("fixed", (), 3), *known.settings[1:])
    run(
        tmp_path,
        replace(known, circuits={"fixed": fixed, **known.circuits}, settings=settings),
        BackendTable(),
    )
    assert stored_counts(tmp_path) == [{"001": 20}, {"0": 3}, {"101": 20}, {"011": 20}]


def test_the_plan_says_what_sampling_costs_and_what_is_left_out():
    assert plan_shards(coin(10), BackendTable(), None).notes == ()
    table = BackendTable(twirling=True, max_simulation_hours=1e6)
    left_out, cost = plan_shards(coin(10**9, shot_by_shot=True), table, None).notes
    assert "leaves out twirling" in left_out
    assert "simulate each shot" in cost and "roughly 0 s" not in cost


def test_a_simulation_of_hours_is_refused_when_it_is_planned_and_when_it_is_topped_up(tmp_path, monkeypatch):
    monkeypatch.setattr("calib_hw.circuits.simulation.sampling.Simulation.seconds_per_shot", lambda *_: 18)
    with pytest.raises(InputError, match=r"roughly 2.0 hours.*max_simulation_hours = 4"):
        plan_shards(coin(200, shot_by_shot=True), BackendTable(), None)
    run(tmp_path, coin(50, shot_by_shot=True), BackendTable())
    with pytest.raises(InputError, match="simulating 300 shots"):
        run(tmp_path, coin(200, shot_by_shot=True), BackendTable())
    run(tmp_path, coin(200, shot_by_shot=True), BackendTable(max_simulation_hours=2))
    assert sum(stored_counts(tmp_path)[0].values()) == 200


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "IBM_Fez"}, "max_qpu_seconds is required on ibm_fez"),
        ({"name": "torino"}, "no backend 'torino'"),
        ({"name": 3}, "3 is no backend"),
        ({"shard_shots": 1}, "raise it to 100 or more"),
        ({"limits": {"poll": 3}}, "'poll' is unknown"),
    ],
)
def test_a_bad_backend_table_is_refused_in_one_line(fields, message):
    with pytest.raises(InputError, match=message):
        table = BackendTable.read(fields)
        plan_shards(coin(10**6), table, open_backend(table))


def test_a_dask_cluster_gives_the_serial_counts_though_a_worker_is_killed(cluster, tmp_path, monkeypatch):
    experiment, table, killed = coin(1000, points=5), BackendTable(seed=4), tmp_path / "killed"
    run(tmp_path / "serial", experiment, table)
    runner, simulator = os.getpid(), aer.Simulator

    class Doomed(simulator):
        """The worker that first takes up shard 5 dies in the middle of it."""

        def sample(self, shots, seed):
            if seed.spawn_key[-1] == 5 and os.getpid() != runner and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), 9)
            return simulator.sample(self, shots, seed)

    monkeypatch.setattr(aer, "Simulator", Doomed)
    with on_cluster(cluster):
        run(tmp_path / "cluster", experiment, table)
    assert heads(tmp_path / "cluster").tolist() == heads(tmp_path / "serial").tolist()
    assert killed.exists()
