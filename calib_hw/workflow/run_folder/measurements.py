"""How the shots of `measure` are bought and kept: in a store of their own, inside the run folder."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qiskit.providers import BackendV2

from calib_hw.data.experiment import Setting
from calib_hw.data.store.records import JOB, STREAM, SWEEP, StoredJob
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.collect import Collection, collect
from calib_hw.jobs.lock import claim
from calib_hw.workflow.run_folder.experiment import keep_experiment, stored_experiment
from calib_hw.workflow.run_folder.paths import dated_folder
from calib_hw.workflow.status import Status, status

# Each measurement's random stream is its run's times this, plus its own number.
_STREAMS = 10**6


@contextmanager
def measurement(
    folder: Path,
    settings: tuple[Setting, ...],
    *,
    max_qpu_seconds: float | None,
    service: Any,
    backend: BackendV2 | None,
    wait: bool,
    progress: Callable[[int, int], None] | None,
) -> Iterator[tuple[Store, Collection]]:
    """Collect at ``settings`` on the run's circuit and qubits, and hold the measurement's store.

    The caller writes its verdict inside the block.
    """
    with Store(folder) as store:
        job, sweep, experiment = store.require(JOB), store.read(SWEEP), stored_experiment(store, settings)
        stream = (store.require(STREAM) + 1) * _STREAMS
    table = _backend_table(job, backend, max_qpu_seconds)
    device = open_backend(table, service=service)
    # Holding the measurements, and not the run, lets one be taken while the run is topped up.
    with claim(folder / "measurements"):
        standing = status(folder)
        own = _unfinished(standing, experiment.settings) or dated_folder(folder / "measurements")[0]
        with claim(own), Store(own, create=True) as store:
            with store.transaction():
                if not store.circuits():
                    keep_experiment(store, experiment, stream + len(standing.measurements))
                    store.write(JOB, job)
                    store.write(SWEEP, sweep)
                    store.want(experiment.settings)
            yield store, collect(store, experiment, table, device, wait=wait, progress=progress)


def _unfinished(standing: Status, settings: tuple[Setting, ...]) -> Path | None:
    for measurement in reversed(standing.measurements):
        if not measurement.complete:
            with Store(measurement.folder) as store:
                if store.settings() == settings:
                    return measurement.folder
    return None


def _backend_table(job: StoredJob, backend: BackendV2 | None, budget: float | None) -> BackendTable:
    fields = dict(job.tables.get("backend", {}))
    if backend is not None:
        if backend.name != job.device:
            raise InputError(f"The run was on {job.device}, not {backend.name}; give that backend.")
        fields["name"] = backend
    if budget is None and job.source == "measured":
        raise InputError(f"A measurement on {job.device} needs a budget of its own; give --max-qpu-seconds.")
    # A measurement is short and its path is proved, so it is one job.
    return BackendTable.read(fields | {"max_qpu_seconds": budget, "shard_shots": None, "pilot": False})
