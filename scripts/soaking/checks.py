"""What must hold of all that the stand-in has sold. It is judged from the requests, and not by calib-hw."""

import base64
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from qiskit_ibm_runtime.decoders.defaults import DEFAULT_DECODERS

import calib_hw
from scripts.soaking.jobs import MEASURE_BUDGET, POINTS, SEARCH_ROUNDS, JobFile
from tests.stand_in.server import Job, StandIn


def tag(job: Job, kind: str) -> str:
    [only] = [tag for tag in job.request["tags"] if tag.startswith(f"calib-hw-{kind}-")]
    return only


def is_measurement(job: Job) -> bool:
    return tag(job, "run").endswith("-measure")


def budget_in(folder: Path) -> str | None:
    account = folder / "account.json"
    return json.loads(account.read_text())["budget"] if account.exists() else None


def by_budget(jobs: Iterable[Job]) -> dict[str, list[Job]]:
    budgets = defaultdict(list)
    for job in jobs:
        budgets[tag(job, "budget")].append(job)
    return budgets


def usable(ibm: StandIn) -> list[Job]:
    """The jobs whose shots can be had, now or later. Those of a job that IBM has lost may be bought again."""
    return [job for job in ibm.paid if not job.is_lost]


def check_purchases(ibm: StandIn, file: JobFile) -> None:
    """Within each budget, the bills and the caps of open jobs fit, and nothing is bought twice."""
    for jobs in by_budget(ibm.jobs.values()).values():
        owed = sum(job.request["cost"] if job.open else job.seconds for job in jobs)
        assert owed <= (MEASURE_BUDGET if is_measurement(jobs[0]) else file.budget), "a budget was passed"
    for jobs in by_budget(usable(ibm)).values():
        if is_measurement(jobs[0]):
            assert len(jobs) == 1, "a measurement's shots were bought again"
        elif file.kind == "night":
            rounds = Counter(map(_round, jobs))
            assert max(rounds.values()) == 1, "a round was bought again"
            assert len(jobs) <= SEARCH_ROUNDS + file.greatest_size, "too many rounds were bought"
        else:
            shots = Counter[int]()
            for job in jobs:
                shots[job.bits] += job.executions
            assert max(shots.values()) <= POINTS * 100 * file.greatest_size, "a shard was bought again"


def check_store(ibm: StandIn, folder: Path, *, has_sweep: bool) -> list[str]:
    """The store holds exactly what the stand-in sent. Returns the ids of its jobs."""
    status = calib_hw.status(folder)
    ids = [job.job_id for job in status.jobs if job.state == "stored"]
    assert len(set(ids)) == len(ids), f"{folder} holds a job twice"
    assert status.delivered == sum(ibm.jobs[job_id].executions for job_id in ids), f"{folder} lost shots"
    if has_sweep and ids:
        data = calib_hw.load(folder)
        ones = data.counts @ [outcome.count("1") for outcome in data.outcomes]
        assert np.array_equal(ones, sum(_ones(ibm.jobs[job_id]) for job_id in ids)), f"{folder} lost counts"
    return ids


def _ones(job: Job) -> np.ndarray:
    """At each point, as the client's own decoder reads what the stand-in sent."""
    [registers] = DEFAULT_DECODERS["executor"][0].decode(job.result)
    [bits] = registers.values()
    return bits.sum(axis=(1, 2))


def _round(job: Job) -> int:
    manifest = job.request["params"]["quantum_program"]["passthrough_data"]["calib_hw"]
    return json.loads(zlib.decompress(base64.b64decode(manifest)))["round"]
