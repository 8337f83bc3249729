"""How the shots of `measure` are bought and kept: in a store of their own, inside the run folder."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qiskit.providers import BackendV2

from calib_hw.data.experiment import Setting
from calib_hw.data.store.records import JOB, STREAM, SWEEP, UNREPORTED, StoredJob
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.collect import Collection, collect
from calib_hw.jobs.lock import claim
from calib_hw.jobs.stored_experiment import keep_experiment, refuse_older_simulation, stored_experiment
from calib_hw.kinds.sweep.build import as_runnable
from calib_hw.workflow.run_folder.paths import dated_folder, is_started, join_series, measurement_folders

# Each measurement's random stream is its run's times this, plus its own number.
_STREAMS = 10**6

log = logging.getLogger(__name__)


@contextmanager
def measurement(
    folder: Path,
    settings: tuple[Setting, ...],
    *,
    max_qpu_seconds: float | None,
    service: Any,
    backend: BackendV2 | None,
    wait: bool,
    new: bool,
    progress: Callable[[int, int], None] | None,
) -> Iterator[tuple[Store, Collection]]:
    """Collect at ``settings`` on the run's circuit and qubits, and hold the measurement's store.

    The caller gives its verdict inside the block. Until that has happened, the last measurement at these
    settings is continued. A caller who does not wait is polling, and gets that one even afterwards, unless
    it asks for a ``new`` one.
    """
    with Store(folder) as store:
        job, sweep = store.require(JOB), store.read(SWEEP)
        experiment = as_runnable(stored_experiment(store, settings))
        refuse_older_simulation(store)
        stream = (store.require(STREAM) + 1) * _STREAMS
    table = _backend_table(job, backend, max_qpu_seconds)
    # Holding the measurements, and not the run, lets one be taken while the run is topped up.
    with claim(folder / "measurements"):
        own = _continued(folder, experiment.settings, polling=not (wait or new or table.simulated))
        # A wrong account or device is refused before there is a folder.
        device = None if own else open_backend(table, service=service)
        own = own or dated_folder(folder / "measurements")
        with claim(own), Store(own, create=True) as store:
            if not store.circuits():
                join_series(own)
                with store.transaction():
                    keep_experiment(store, experiment, stream + len(measurement_folders(folder)) - 1)
                    store.write(JOB, job)
                    store.write(SWEEP, sweep)
                    store.write(UNREPORTED, True)
                    store.want(experiment.settings)
            collection = collect(
                store, experiment, table, device, service=service, wait=wait, progress=progress
            )
            yield store, collection
            if collection.complete:
                store.write(UNREPORTED, None)


def _continued(folder: Path, settings: tuple[Setting, ...], *, polling: bool) -> Path | None:
    for own in filter(is_started, reversed(measurement_folders(folder))):
        with Store(own) as store:
            if store.settings() != settings:
                continue
            if store.read(UNREPORTED) or store.missing().any():
                return own
            if polling:
                taken = f"{store.shards()[-1].time:%Y-%m-%d %H:%M}"
                log.warning("This is the measurement of %s UTC again; --new takes fresh shots.", taken)
            return own if polling else None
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
