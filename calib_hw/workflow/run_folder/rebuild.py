"""A store that is lost or damaged, made anew from the jobs that IBM still holds."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from calib_hw.circuits.circuit_files import read_qpy
from calib_hw.circuits.device.properties import chip_layout
from calib_hw.data.experiment import Experiment
from calib_hw.data.store.database import FILE_NAME, DamagedStoreError
from calib_hw.data.store.records import CHIP, IDENTITY, TAGS, ChipLayout
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.ibm.client import Service, patiently
from calib_hw.jobs.ibm.ledger import Ledger
from calib_hw.jobs.ibm.manifest import Manifest, adopt_jobs
from calib_hw.jobs.stored_experiment import keep_experiment
from calib_hw.workflow.run_folder.earlier_runs import EarlierRuns
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment
from calib_hw.workflow.run_folder.identity import refuse_change
from calib_hw.workflow.run_folder.paths import dated_folder, is_started, is_study, saved_tags

if TYPE_CHECKING:
    from qiskit_ibm_runtime import QiskitRuntimeService

log = logging.getLogger(__name__)


def rebuild_store(
    folder: Path, uncompiled: UncompiledExperiment, earlier: EarlierRuns, account: QiskitRuntimeService
) -> None:
    """Give the folder a store whose ledger has all of its run's jobs. The caller holds its lock.

    The run is the folder's own, or else the newest of the experiment. Resuming it then fetches the results.
    """
    table = uncompiled.job.tables.backend
    service = Service(account, None, table.limits)
    try:
        sound = is_started(folder)
    except DamagedStoreError:
        sound = False
    if not sound:
        # Runs of a study that differ only in their shots are one experiment, and each must get its own jobs.
        bought_for = folder if is_study(folder.parent) else None
        tags = saved_tags(folder) or patiently(lambda: earlier.newest_at(service, bought_for), table.limits)
        if not tags or not (jobs := patiently(lambda: service.find(tags.run), table.limits)):
            name = "give the study's folder the name that it was bought under, " * bool(bought_for)
            raise InputError(
                f"IBM lists no job with this run's tags under the instance {service.instance}; "
                f"{name}set the run's instance under [backend], or buy the shots anew with --new."
            )
        # A sweep's last job has all its points. Rounds are added job by job, from the first.
        source = jobs[-1 if uncompiled.settings else 0].job_id
        manifest = patiently(lambda: Manifest.fetch(service, source), table.limits)
        refuse_change(manifest.identity, uncompiled.identity, folder)
        circuits = {name: read_qpy(qpy, folder / FILE_NAME) for name, qpy in manifest.circuits.items()}
        _set_aside(folder / FILE_NAME)
        with Store(folder, create=True) as store, store.transaction():
            keep_experiment(store, Experiment(circuits, (), manifest.qubits, manifest.signal), stream=0)
            # The settings take their old positions, to which the jobs' results refer.
            store.want(manifest.settings)
            store.write(IDENTITY, manifest.identity)
            store.write(TAGS, tags)
            if len(manifest.qubits) > 1:
                store.write(CHIP, _chip(table, account))
    with Store(folder) as store:
        if own := store.read(TAGS):
            patiently(lambda: adopt_jobs(Ledger(store), service, own.run), table.limits)


def _chip(table: BackendTable, account: QiskitRuntimeService) -> ChipLayout | None:
    try:
        return chip_layout(open_backend(table, service=account))
    except InputError as error:
        log.warning("The report will lack the device's layout: %s", error)
        return None


def _set_aside(path: Path) -> None:
    if path.exists() and path.stat().st_size:
        kept = path.rename(dated_folder(path.parent, f"{path.name}.damaged-"))
        log.warning("The damaged store is kept as %s.", kept)
