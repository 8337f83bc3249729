"""From a job to an experiment, and an experiment to and from its store."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from calib_hw.circuits.device.compilation import circuit_sizes
from calib_hw.circuits.device.properties import chip_layout
from calib_hw.data.experiment import Experiment, Setting, without_auxiliary
from calib_hw.data.store.records import CHIP, CIRCUIT_SIZES, IDENTITY, JOB, Record
from calib_hw.data.store.store import Store
from calib_hw.job_file.job import Job
from calib_hw.jobs.collect import Rounds, start_collecting
from calib_hw.jobs.stored_experiment import keep_experiment, refuse_older_simulation
from calib_hw.kinds import KINDS
from calib_hw.kinds.base import Part
from calib_hw.workflow.run_folder.identity import identity, refuse_change
from calib_hw.workflow.run_folder.paths import is_started


@dataclass(frozen=True, eq=False)
class UncompiledExperiment:
    """A job's parts, before a device is involved."""

    job: Job
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, job: Job) -> UncompiledExperiment:
        return cls(job, tuple(part for kind in KINDS if (part := kind.part(job))))

    @property
    def lead(self) -> Part:
        return self.parts[0]

    @property
    def circuits(self) -> dict[str, QuantumCircuit]:
        return {name: circuit for part in self.parts for name, circuit in part.circuits.items()}

    @property
    def settings(self) -> tuple[Setting, ...]:
        return tuple(setting for part in self.parts for setting in part.settings)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return identity(self.job, self.parts, without_auxiliary(self.circuits))

    def continuing(self, folder: Path) -> Experiment | None:
        """The experiment on the circuits compiled for ``folder``, or None if it has none yet."""
        if not is_started(folder):
            return None
        with Store(folder) as store:
            refuse_change(store.read(IDENTITY), self.identity, folder)
            return self.lead.resumed(store, self.settings)

    def compiled(self, backend: BackendV2 | None) -> Experiment:
        """The experiment of a new run."""
        return self.lead.compiled(self.circuits, self.settings, backend)

    def rounds(self, experiment: Experiment) -> Rounds | None:
        return self.lead.rounds(experiment)

    def needs_backend(self, store: Store) -> bool:
        """Whether `record` needs the device, although the run has begun."""
        return any(part.needs_backend(store) for part in self.parts)

    def record(self, store: Store, experiment: Experiment, backend: BackendV2 | None, stream: int) -> None:
        """Store all that a resume and an analysis need, so that neither depends on the job file."""
        records: dict[Record, Any] = {JOB: self.job.stored(), CIRCUIT_SIZES: circuit_sizes(experiment)}
        for part in self.parts:
            records |= part.records(store, experiment, backend)
        if backend is not None and len(experiment.qubits) > 1:
            records[CHIP] = chip_layout(backend)
        with store.transaction():
            if store.circuits():
                # Another runner may have started this folder since it was last looked at.
                refuse_change(store.read(IDENTITY), self.identity, store.folder)
            else:
                keep_experiment(store, experiment, stream)
                records[IDENTITY] = self.identity
            start_collecting(store, experiment, self.rounds(experiment))
            if store.missing().any():
                refuse_older_simulation(store)
            for record, value in records.items():
                store.write(record, value)
