"""From a job to an experiment, and an experiment to and from its store."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from calib_hw.circuits.circuit_files import read_qpy
from calib_hw.circuits.device.compilation import circuit_sizes, compile_circuits
from calib_hw.circuits.device.properties import chip_layout
from calib_hw.circuits.device.timeline import IDLE_DECAY
from calib_hw.circuits.sensors import Sensor
from calib_hw.data.domain import SENSOR
from calib_hw.data.experiment import Experiment, Setting, without_auxiliary
from calib_hw.data.store.records import (
    CHIP,
    CIRCUIT_SIZES,
    IDENTITY,
    JOB,
    QUBITS,
    SIGNAL,
    Record,
)
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.fisher.measured.recipe import RECIPE, REFERENCES, Recipe
from calib_hw.job_file.job import Job
from calib_hw.jobs.collect import start_collecting
from calib_hw.jobs.stored_experiment import keep_experiment
from calib_hw.kinds.fisher.build import exact_references, plan_job
from calib_hw.kinds.signal.build import UncompiledSignal
from calib_hw.kinds.sweep.build import UncompiledSweep, refuse_too_few, runnable
from calib_hw.workflow.run_folder.identity import identity, refuse_change
from calib_hw.workflow.run_folder.paths import is_started


@dataclass(frozen=True, eq=False)
class UncompiledExperiment:
    """A job's sensor, circuits and settings, before a device is involved."""

    job: Job
    sensors: dict[str, Sensor]
    sweep: UncompiledSweep | None
    circuits: dict[str, QuantumCircuit]
    settings: tuple[Setting, ...]
    recipe: Recipe | None
    signal: UncompiledSignal | None = None

    @classmethod
    def of(cls, job: Job) -> UncompiledExperiment:
        tables = job.tables
        if tables.signal:
            signal = UncompiledSignal.of(job)
            return cls(job, {SENSOR: signal.sensor} if signal.sensor else {}, None, {}, (), None, signal)
        assert tables.sensor is not None
        sensors = tables.sensor.build(job.folder, one_unknown=bool(tables.sweep and not tables.sweep.axes))
        sweep = UncompiledSweep.of(tables, sensors) if tables.sweep else None
        circuits, settings = (sweep.circuits, sweep.settings) if sweep else ({}, ())
        recipe = None
        if tables.fisher:
            if len(sensors) > 1:
                raise InputError("[fisher] measures one circuit; give it a job of its own for each of them.")
            more, wanted, recipe = plan_job(sensors[SENSOR], tables)
            circuits, settings = circuits | dict(more), settings + wanted
        return cls(job, sensors, sweep, circuits, settings, recipe)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return identity(self.job.tables, self.sensors, without_auxiliary(self.circuits), self.signal)

    def continuing(self, folder: Path) -> Experiment | None:
        """The experiment on the circuits compiled for ``folder``, or None if it has none yet."""
        if not is_started(folder):
            return None
        with Store(folder) as store:
            refuse_change(store.read(IDENTITY), self.identity, folder)
            if self.signal:
                return self.signal.from_start(stored_experiment(store, store.settings()))
            return self._checked(stored_experiment(store, self.settings))

    def compiled(self, backend: BackendV2 | None) -> Experiment:
        """The experiment of a new run. A sweep that could show nothing, or is too large, is refused."""
        if self.signal:
            return self.signal.compiled(backend)
        if self.sweep:
            self.sweep.check_size()
        sensor, table = self.job.tables.sensor, self.job.tables.backend
        assert sensor is not None
        circuits, qubits = compile_circuits(
            self.circuits,
            backend,
            qubits=table.qubits,
            copies=sensor.copies,
            spacing=sensor.spacing,
            seed=table.seed,
            largest=self.sweep.largest if self.sweep else 1,
            foremost=self.sweep.circuits if self.sweep else (),
        )
        experiment = self._checked(Experiment(circuits, runnable(self.settings, circuits), qubits))
        if self.sweep:
            self.sweep.check_response(experiment, backend)
        return experiment

    def _checked(self, experiment: Experiment) -> Experiment:
        if self.sweep and self.sweep.needs_binding:
            refuse_too_few(experiment.settings, self.settings, self.sweep.domain())
        return experiment

    def record(self, store: Store, experiment: Experiment, backend: BackendV2 | None, stream: int) -> None:
        """Store all that a resume and an analysis need, so that neither depends on the job file."""
        match_stored_noise(store, experiment)
        tables = self.job.tables
        records: dict[Record, Any] = {JOB: self.job.stored(), CIRCUIT_SIZES: circuit_sizes(experiment)}
        if experiment.signal:
            records[SIGNAL] = experiment.signal
        if self.sweep:
            records |= self.sweep.records(store)
        if tables.fisher:
            records[RECIPE] = self.recipe
            if self.is_new_recipe(store):
                records[REFERENCES] = exact_references(
                    self.sensors[SENSOR], tables.fisher, experiment, backend
                )
        if backend is not None and len(experiment.qubits) > 1:
            records[CHIP] = chip_layout(backend)
        with store.transaction():
            if store.circuits():
                # Another runner may have started this folder since it was last looked at.
                refuse_change(store.read(IDENTITY), self.identity, store.folder)
            else:
                keep_experiment(store, experiment, stream)
                records[IDENTITY] = self.identity
            start_collecting(store, experiment)
            for record, value in records.items():
                store.write(record, value)

    def is_new_recipe(self, store: Store) -> bool:
        """Whether the exact values beside a Fisher job have yet to be computed, which takes the backend."""
        stored = store.read(RECIPE)
        return self.recipe is not None and (stored is None or stored.at != self.recipe.at)


def match_stored_noise(store: Store, experiment: Experiment) -> None:
    """Mark the circuits to be simulated as the store's first shard was. Release 0.1.0 had no idle decay."""
    first = store.shards()[:1] if (job := store.read(JOB)) and job.source == "simulated" else ()
    if first and not first[0].provenance.get(IDLE_DECAY):
        for circuit in experiment.circuits.values():
            circuit.metadata[IDLE_DECAY] = False


def stored_experiment(store: Store, settings: tuple[Setting, ...]) -> Experiment:
    """``settings``, on the stored circuits that they use and on the stored qubits."""
    used = {setting.circuit for setting in settings}
    circuits = {name: read_qpy(data, store.path) for name, data in store.circuits().items() if name in used}
    # A run that was started without an auxiliary circuit continues without it.
    kept = tuple(setting for setting in settings if setting.circuit in circuits)
    signal = store.read(SIGNAL)
    return Experiment(circuits, kept if signal else runnable(kept, circuits), store.require(QUBITS), signal)
