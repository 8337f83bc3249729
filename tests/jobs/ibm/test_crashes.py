"""A runner dies at each step of its work, and the next one finishes it."""

import signal
import time
from dataclasses import replace
from itertools import count

import pytest

from calib_hw.data.experiment import Setting
from calib_hw.job_file.backend import BackendTable
from calib_hw.workflow.status import status
from tests.stand_in import runner
from tests.stand_in.sensor import device_table, expected_counts, known_experiment, run, stored_counts


def exit_code(process):
    process.join(120)
    return process.exitcode


@pytest.mark.parametrize(
    ("mishap", "code", "shards"), [(runner.kill, -signal.SIGKILL, 2), (runner.fill_disk, 3, 1)]
)
def test_nothing_is_lost_or_bought_twice_whenever_the_runner_stops(stand_in, tmp_path, mishap, code, shards):
    stand_in.save_account()
    service, experiment, table = stand_in.service(), known_experiment(100 * shards), device_table()
    for step in count():
        folder, before = tmp_path / str(step), len(stand_in.jobs)
        ended = exit_code(runner.start(stand_in, folder, experiment, table, mishap=mishap, step=step))
        assert ended in (0, code)
        assert run(folder, experiment, table, service).complete
        assert stored_counts(folder) == expected_counts(100 * shards)
        assert len(stand_in.jobs) - before == shards
        if ended == 0:
            break
    assert step > 10 * shards


def test_a_killed_simulation_ends_with_the_counts_of_an_undisturbed_one(stand_in, tmp_path):
    experiment = replace(known_experiment(1), settings=(Setting("sensor", (1.0, 2.0), 3000),))
    table = BackendTable(seed=3, shard_shots=1000)
    run(tmp_path / "calm", experiment, table)
    for step in (8, 4):
        process = runner.start(
            stand_in, tmp_path / "killed", experiment, table, mishap=runner.kill, step=step
        )
        assert exit_code(process) == -signal.SIGKILL
    assert status(tmp_path / "killed").shards == 2
    run(tmp_path / "killed", experiment, table)
    assert stored_counts(tmp_path / "killed") == stored_counts(tmp_path / "calm")
    assert len(stored_counts(tmp_path / "calm")[0]) == 4


def test_a_waiting_runner_keeps_others_out_and_stops_resumably_on_sigterm(stand_in, tmp_path):
    stand_in.save_account()
    stand_in.held = True
    job = (tmp_path, known_experiment(200), device_table())
    first = runner.start(stand_in, *job)
    while "look" not in stand_in.requests and first.is_alive():
        time.sleep(0.01)
    assert status(tmp_path).running
    assert exit_code(runner.start(stand_in, *job)) == 1
    first.terminate()
    assert exit_code(first) == 3
    assert not status(tmp_path).running
    stand_in.held = False
    assert run(*job).complete
    assert len(stand_in.jobs) == 2
