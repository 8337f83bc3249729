"""What a kind of job supplies, so that the verbs and the collection loop need not know which kind it is.

A `Kind` recognises its jobs and its stores. From a job it makes a `Part`, which builds circuits and needs
Qiskit. From a store it makes an `Analysis`, which needs only the counts. One job may have several parts, as
a sweep with a ``[fisher]`` table has, and their circuits are then compiled together.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TextIO

from calib_hw.errors import InputError
from calib_hw.verdict import Verdict

if TYPE_CHECKING:
    from qiskit import QuantumCircuit
    from qiskit.providers import BackendV2

    from calib_hw.data.dataset import Dataset
    from calib_hw.data.experiment import Experiment, Setting
    from calib_hw.data.store.loading import Origin
    from calib_hw.data.store.records import ChipLayout, Record
    from calib_hw.data.store.store import Store
    from calib_hw.job_file.job import Job
    from calib_hw.jobs.collect import Collection, Rounds
    from calib_hw.kinds.sweep.comparison import Compared
    from calib_hw.models.by_qubit import QubitFits
    from calib_hw.models.result import Fit
    from calib_hw.report.methods.paragraph import Description
    from calib_hw.report.page import Section
    from calib_hw.report.provenance import Provenance
    from calib_hw.values import Value

# The keys of a job in which two runs of one sensor cannot differ.
SENSOR_KEYS = ("sensor.probe", "sensor.qubits", "sensor.excitations")


class Kind(ABC):
    """A kind of job. Its methods import what they need, so that a verb waits only for the kinds that it uses.

    Attributes:
        noun: What a folder of this kind holds, for messages, such as "a signal".
        options: The fields of `Request` that its analysis has a use for.
        blank_summary: Its keys of summary.json, as they stand in the summary of any other kind.
        files: Patterns for the files that its analysis saves.
    """

    noun: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()
    blank_summary: ClassVar[Mapping[str, Any]] = {}
    files: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def part(self, job: Job) -> Part | None:
        """None if the job does not ask for this kind. What would fail after the shots must fail here."""

    @abstractmethod
    def is_in(self, store: Store) -> bool:
        """Whether the store holds a run of this kind."""

    @abstractmethod
    def analyse(self, store: Store, run: Run, request: Request) -> Iterable[Analysis]:
        """Of the shards in ``run``. It raises `TooFewShotsError` if more shots might give a result."""

    def write_counts(self, store: Store, stream: TextIO, copy: int | None, separator: str) -> None:
        """The counts as a table, for `export`."""
        raise InputError(f"{store.folder} holds {self.noun}, which has no sweep; read its summary.json.")

    def compare_counts(self, old: Store, new: Store, copy: int | None) -> Compared | None:
        """A test of two runs for a change, if their counts allow a sharper one than their values do."""
        return None


@dataclass(frozen=True)
class PrecisionTarget:
    """The RMS error that a user wants of each estimate from so many shots."""

    precision: float
    estimate_shots: int


class Part(ABC):
    """What a job asks of one kind, before a device is involved.

    Every part of a job gives its circuits, settings, identity and records. The first one also leads: it
    compiles the circuits of them all, chooses any later rounds, and makes the forecast.
    """

    job: Job

    @property
    def circuits(self) -> Mapping[str, QuantumCircuit]:
        """Uncompiled, by name. There are none if they depend on the device, and `compiled` makes them."""
        return {}

    @property
    def settings(self) -> tuple[Setting, ...]:
        return ()

    def identity(self) -> dict[str, Any]:
        """What may not change within a run, beyond the sensor, the backend and the circuits' names."""
        return {}

    def compiled(
        self, circuits: Mapping[str, QuantumCircuit], settings: tuple[Setting, ...], backend: BackendV2 | None
    ) -> Experiment:
        """The experiment of a new run, from the circuits and settings of all the job's parts."""
        return self.placed(circuits, settings, backend)

    def resumed(self, store: Store, settings: tuple[Setting, ...]) -> Experiment:
        """The experiment on the circuits that were compiled for a run that has begun."""
        from calib_hw.jobs.stored_experiment import stored_experiment

        return stored_experiment(store, settings)

    def rounds(self, experiment: Experiment) -> Rounds | None:
        """What chooses each round from the counts so far. None if the settings are all that is wanted."""
        return None

    def needs_backend(self, store: Store) -> bool:
        """Whether `records` needs the device, although the run has begun."""
        return False

    def records(self, store: Store, experiment: Experiment, backend: BackendV2 | None) -> dict[Record, Any]:
        """What the analysis must know of the job and the circuits, since it will have neither."""
        return {}

    def predict(
        self,
        experiment: Experiment,
        backend: BackendV2 | None,
        stored: tuple[Setting, ...],
        target: PrecisionTarget | None,
    ) -> Prediction:
        """What the shots are expected to give. ``stored`` has the settings that the run has so far."""
        if target:
            raise InputError("A target needs a [grid] whose response can be computed; leave out --precision.")
        return Prediction()

    def placed(
        self,
        circuits: Mapping[str, QuantumCircuit],
        settings: tuple[Setting, ...],
        backend: BackendV2 | None,
        **hints: Any,
    ) -> Experiment:
        """On the qubits and in the copies that the job asks for. ``hints`` go to `compile_circuits`."""
        from calib_hw.circuits.device.compilation import compile_circuits
        from calib_hw.data.experiment import Experiment

        sensor, table = self.job.tables.sensor, self.job.tables.backend
        if sensor:
            hints |= {"copies": sensor.copies, "spacing": sensor.spacing}
        compiled, qubits = compile_circuits(circuits, backend, qubits=table.qubits, seed=table.seed, **hints)
        return Experiment(compiled, settings, qubits)


@dataclass(frozen=True)
class Prediction:
    """What a job's shots are expected to give.

    Attributes:
        findings: In words, to follow the cost. It has no headline.
        fields: What the forecast offers under each of these names, in Python and as JSON.
        settings: Those of all the rounds that are likely, for a job that chooses its rounds.
        units: What the groups of qubits that run side by side are called.
    """

    findings: Verdict = field(default_factory=lambda: Verdict(""))
    fields: Mapping[str, Any] = field(default_factory=dict)
    settings: tuple[Setting, ...] = ()
    units: str = "copies"


@dataclass(frozen=True)
class Request:
    """What a replay asks for beyond the job's own options.

    Attributes:
        copy: The copy of the sensor to report on in full.
        estimator: Keywords of `calibrate`.
        fit: Fits a physical model to a sweep.
    """

    copy: int | None = None
    estimator: Mapping[str, Any] | None = None
    fit: Callable[[Dataset], Fit | QubitFits] | None = None


@dataclass(frozen=True)
class Run:
    """What is known of a run, whatever its kind.

    Attributes:
        collection: The shots stored and wanted, and why any are missing.
        shards: The positions in the store of the shards to analyse.
        left_out: How many stored shards the user's choice left out.
        provenance: Of those shards.
        copy: The copy of the sensor that is shown.
    """

    name: str
    origin: Origin
    collection: Collection
    shards: Sequence[int]
    left_out: int
    provenance: Provenance
    chip: ChipLayout | None
    copy: int

    @property
    def caveats(self) -> tuple[str, ...]:
        """Whether the analysis rests on fewer shots than the job asks for."""
        wanted, missing = self.collection.wanted, self.collection.missing
        caveats = []
        if missing:
            caveats.append(f"Partial: {wanted - missing:,} of {wanted:,} shots are stored.")
        if self.left_out:
            caveats.append(f"Chosen shards only: {self.left_out:,} of the stored shards are left out.")
        return tuple(caveats)


class Analysis(ABC):
    """What one kind found in a run's counts.

    Attributes:
        run: As it was given, or with the copy, the qubits and the options that the analysis settled on.
    """

    run: Run

    @property
    def fields(self) -> Mapping[str, Any]:
        """What a `Result` offers under each of these names, beside its ``values``."""
        return {}

    @property
    @abstractmethod
    def findings(self) -> Verdict:
        """The headline is empty if another analysis of the run answers the question."""

    @property
    def failed(self) -> bool:
        """Whether nothing that was asked for can be used, so that the command should fail."""
        return False

    @abstractmethod
    def values(self) -> Iterable[Value]:
        """All that `compare`, a study and a correcting pass read."""

    def summary(self) -> dict[str, Any]:
        """Its own keys of summary.json."""
        return {}

    def sections(self) -> Iterable[Section]:
        """Of the report. They are drawn as they are asked for."""
        return ()

    def description(self) -> Description | None:
        """Its sentences of the methods paragraph."""
        return None

    def save(self, folder: Path) -> None:  # noqa: B027 (most kinds have no file of their own)
        """Write the kind's `Kind.files`."""

    def beside(self, others: Mapping[str, Any]) -> Self:
        """With what it borrows from the `fields` of the run's other analyses, such as a certificate."""
        return self
