"""From a job to an experiment, and an experiment to and from its store."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from calib_hw.circuits.circuit_files import read_qpy
from calib_hw.circuits.device.compilation import circuit_sizes
from calib_hw.circuits.device.properties import chip_layout
from calib_hw.data.experiment import Experiment, Setting, without_auxiliary
from calib_hw.data.store.records import CHIP, CIRCUIT_SIZES, IDENTITY, JOB, Record
from calib_hw.data.store.store import Store
from calib_hw.job_file.job import Job
from calib_hw.jobs.backends import to_compile_for
from calib_hw.jobs.collect import Rounds, start_collecting
from calib_hw.jobs.stored_experiment import keep_experiment, refuse_older_simulation
from calib_hw.kinds import KINDS
from calib_hw.kinds.base import Part, PrecisionTarget, Prediction
from calib_hw.workflow.run_folder.grown_probe import chosen_tree, gain_by_size, keep_tree, kept_tree, on_tree
from calib_hw.workflow.run_folder.identity import identity, refuse_change
from calib_hw.workflow.run_folder.paths import is_started


@dataclass(frozen=True, eq=False)
class UncompiledExperiment:
    """A job's parts, before a device is involved.

    A probe that grows on the chip stands here as a line, by which the job is checked and known. Whatever has
    a device or compiled circuits uses the parts on the real tree.
    """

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
            grown = self._grown(read_qpy(qpy, store.path) for qpy in store.circuits().values())
            return grown.lead.resumed(store, grown.settings)

    def compiled(self, backend: BackendV2 | None) -> Experiment:
        """The experiment of a new run."""
        backend = to_compile_for(self.job.tables.backend, backend)
        if not (tree := chosen_tree(self.job, backend)):
            return self.lead.compiled(self.circuits, self.settings, backend)
        grown = self.of(on_tree(self.job, tree))
        # Copies, and circuits that hold the probe twice, take the tree's shape to wherever they fit.
        is_alone = self.job.tables.sensor and self.job.tables.sensor.copies == 1
        if is_alone and all(circuit.num_qubits == len(tree.qubits) for circuit in grown.circuits.values()):
            grown = self.of(grown.job.with_keys("backend", qubits=tree.qubits))
        experiment = grown.lead.compiled(grown.circuits, grown.settings, backend)
        keep_tree(tree, experiment.circuits.values())
        return experiment

    def predict(
        self,
        experiment: Experiment,
        backend: BackendV2 | None,
        stored: tuple[Setting, ...],
        target: PrecisionTarget | None,
    ) -> Prediction:
        """As `Part.predict`, after the gain of each size if the size was chosen."""
        circuits = experiment.circuits.values()
        prediction = self._grown(circuits).lead.predict(experiment, backend, stored, target)
        if not ((tree := kept_tree(circuits)) and tree.gains):
            return prediction
        findings = replace(prediction.findings, tables=(gain_by_size(tree), *prediction.findings.tables))
        return replace(prediction, findings=findings, fields={**prediction.fields, "gains": dict(tree.gains)})

    def _grown(self, compiled: Iterable[QuantumCircuit]) -> UncompiledExperiment:
        """On the tree that these circuits were compiled for, if there is one."""
        sensor = self.job.tables.sensor
        tree = kept_tree(compiled) if sensor and sensor.grows_on_chip else None
        return self.of(on_tree(self.job, tree)) if tree else self

    def rounds(self, experiment: Experiment) -> Rounds | None:
        return self.lead.rounds(experiment)

    def needs_backend(self, store: Store) -> bool:
        """Whether `record` needs the device, although the run has begun."""
        return any(part.needs_backend(store) for part in self.parts)

    def record(self, store: Store, experiment: Experiment, backend: BackendV2 | None, stream: int) -> None:
        """Store all that a resume and an analysis need, so that neither depends on the job file."""
        grown = self._grown(experiment.circuits.values())
        records: dict[Record, Any] = {JOB: grown.job.stored(), CIRCUIT_SIZES: circuit_sizes(experiment)}
        for part in grown.parts:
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
