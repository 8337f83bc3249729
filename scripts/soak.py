"""Kill runners with SIGKILL at random moments, and check that no shot is lost and no job bought twice.

The real Runtime client talks to the tests' loopback stand-in, and every other address is blocked.
"""

import argparse
import multiprocessing
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np
from qiskit_ibm_runtime.decoders.defaults import DEFAULT_DECODERS

import calib_hw
from calib_hw.data.store.database import FILE_NAME
from calib_hw.data.store.store import Store
from calib_hw.jobs.ibm.ledger import DeviceJob, Ledger, State
from tests.stand_in import runner
from tests.stand_in.fixtures import QUICK
from tests.stand_in.isolation import redirected
from tests.stand_in.server import Fate, StandIn

SHARDS, SHARD_SHOTS = 20, 100
JOB = {
    "sensor": {"probe": "qubit"},
    "grid": {"points": 8, "shots": SHARDS * SHARD_SHOTS},
    "backend": {
        "name": "ibm_manila",
        "shard_shots": SHARD_SHOTS,
        "max_qpu_seconds": 200,
        "limits": QUICK | {"listing_seconds": 0.3},
    },
    "estimator": {"method": "mle"},
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="10 kills, not 200")
    wanted = 10 if parser.parse_args(argv).quick else 200
    workflow = [f"calib_hw.workflow.{name}" for name in ("run", "run_folder.experiment", "replay")]
    multiprocessing.set_forkserver_preload([runner.__name__, StandIn.__module__, *workflow])
    rng, moments, runs, wrong = np.random.default_rng(0), Counter[str](), 0, 0
    with tempfile.TemporaryDirectory() as home, StandIn() as ibm, redirected(ibm.url, Path(home)):
        ibm.save_account()
        lifetime = seconds_to_collect(ibm, Path(home, "timed"))
        while moments.total() < wanted:
            folder = Path(home, str(runs))
            ibm.jobs.clear()
            ibm.fates.extend(Fate(waits=("Queued",) * rng.integers(3)) for _ in range(SHARDS))
            while True:
                stored = sum(job.state is State.STORED for job in jobs_left_in(folder))
                # Once every shot is stored, the runner is left to write its report.
                killing = moments.total() < wanted and stored < SHARDS
                process = start(ibm, folder)
                process.join(rng.uniform(0, lifetime / 3) if killing else None)
                process.kill()
                process.join()
                if process.exitcode != -signal.SIGKILL:
                    break
                moments[moment(folder, len(ibm.jobs))] += 1
            sent = sum(counts_of(job.result) for job in ibm.jobs.values() if job.result)
            exact = np.array_equal(calib_hw.load(folder).counts, sent)
            wrong += process.exitcode != 0 or not exact or len(ibm.jobs) != SHARDS
            runs += 1
    for name, kills in moments.most_common():
        print(f"{kills:4} kills {name}")
    print(
        f"{moments.total()} kills in {runs} runs of {SHARDS} shards: {wrong} lost a shot or sent a job twice."
    )
    return 1 if wrong else 0


def start(ibm: StandIn, folder: Path) -> BaseProcess:
    return runner.start(ibm, JOB, folder, work=calib_hw.run)


def seconds_to_collect(ibm: StandIn, folder: Path) -> float:
    """How long an undisturbed runner takes to store every shot."""
    process, began = start(ibm, folder), time.time()
    process.join()
    return max(job.changed for job in jobs_left_in(folder)) - began


def jobs_left_in(folder: Path) -> list[DeviceJob]:
    """Read from a copy, so that recovering from a broken transaction stays the next runner's work."""
    with tempfile.TemporaryDirectory() as copy:
        for path in folder.glob(f"{FILE_NAME}*"):
            shutil.copy(path, copy)
        with Store(copy, create=True) as store:
            return Ledger(store).jobs


def counts_of(raw: str) -> np.ndarray:
    """Zeros and ones at each point, as the client's own decoders read what the stand-in sent."""
    [pub] = reduce(lambda result, decoder: decoder.decode(result), DEFAULT_DECODERS["executor"][:2], raw)
    ones = pub.join_data().bitcount().sum(axis=1, dtype=int)
    return np.column_stack([SHARD_SHOTS - ones, ones])


def moment(folder: Path, created: int) -> str:
    """The most delicate thing that the dead runner left unfinished."""
    if not (folder / FILE_NAME).exists():
        return "before the store existed"
    if (folder / f"{FILE_NAME}-journal").exists():
        return "with a rollback journal left behind"
    jobs = jobs_left_in(folder)
    states = {job.state for job in jobs}
    if created > sum(job.job_id is not None for job in jobs):
        return "with a job created and its id unrecorded"
    if State.INTENDED in states:
        return "with an intent recorded and no job created"
    if State.FETCHED in states:
        return "with a result stored and not decoded"
    return "with jobs open" if State.SUBMITTED in states else "with no job open"


if __name__ == "__main__":
    sys.exit(main())
