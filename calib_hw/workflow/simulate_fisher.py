"""A ``[fisher]`` job on a simulator, in memory: no folder, no store and no report."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from calib_hw.data.domain import SENSOR, Sweep
from calib_hw.data.experiment import wanted_shots
from calib_hw.errors import InputError
from calib_hw.fisher.measured.measurement import JobCounts
from calib_hw.fisher.measured.result import FisherResult, analyse_counts
from calib_hw.job_file.job import read_job
from calib_hw.jobs.aer import Simulator
from calib_hw.jobs.backends import open_backend
from calib_hw.kinds.fisher.build import FisherPart, exact_references


def simulate_fisher(
    circuit: QuantumCircuit, at: ArrayLike, *, backend: str | BackendV2 = "aer", seed: int = 0, **keys: Any
) -> FisherResult:
    """Fisher information with error bars from simulated shots, as ``run(job).fisher`` gives it.

    Args:
        at: A value for each parameter, in the order of ``circuit.parameters``.
        backend: "aer" for no noise, a fake device's name, or a simulator.
        keys: The other keys of a job's ``[fisher]`` table, such as ``methods`` and ``shots``.
    """
    fisher = {"at": np.ravel(at).tolist(), **keys}
    # A device would be refused for lacking a budget, which is not the remedy here.
    where = {"name": backend, "seed": seed, "max_qpu_seconds": 1}
    job = read_job({"sensor": {"probe": circuit}, "fisher": fisher, "backend": where})
    table = job.tables.backend
    if not table.simulated:
        raise InputError(f"Shots from {table.device} must be stored; give calib_hw.run a job with [fisher].")
    assert job.tables.fisher
    part, device = FisherPart.of(job, job.tables.fisher), open_backend(table)
    experiment = part.compiled(part.circuits, part.settings, device)
    references = exact_references(job.sensors[SENSOR], part.table, experiment, device)
    settings = experiment.settings
    [tally] = Simulator(experiment, settings, device).sample(
        wanted_shots(settings), np.random.SeedSequence(seed)
    )
    sweep = Sweep(source="simulated", angle_tolerance=0.0)
    counts = JobCounts(settings, tally, references.wiring, sweep, noisy=device is not None, seed=seed)
    return analyse_counts(part.recipe, counts, references)
