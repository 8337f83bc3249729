"""What a job would cost and what it would give, worked out without spending anything."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calib_hw.circuits.device.compilation import circuit_sizes
from calib_hw.data.domain import Domain
from calib_hw.data.experiment import CircuitSize
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.job_file.job import JobSource, read_job
from calib_hw.job_file.study import read_study
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.cost import Plan, plan_shards, with_device_cost
from calib_hw.kinds.base import PrecisionTarget, Prediction
from calib_hw.verdict import Shown, Table, Verdict
from calib_hw.wording import counted
from calib_hw.workflow.run_folder.dictionary_jobs import named_apart, study_named_apart
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment
from calib_hw.workflow.run_folder.paths import current_folder

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

    from calib_hw.calibration.accuracy.accuracy import Accuracy
    from calib_hw.calibration.shot_planning import GridAdvice
    from calib_hw.calibration.shot_sharing import ShotShares
    from calib_hw.kinds.signal.forecast import SignalForecast
    from calib_hw.workflow.study.plan import StudyForecast


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Shown):
    """The cost of a job, and what its shots are expected to give under the device's reported errors.

    Attributes:
        plan: The shards that are still to be taken, with their shots and QPU seconds.
        qubits: The physical qubits of each copy.
        circuits: The gates and depth of each compiled circuit, by name.
    """

    folder: Path
    device: str
    simulated: bool
    settings: int
    qubits: tuple[tuple[int, ...], ...]
    plan: Plan
    circuits: dict[str, CircuitSize]
    prediction: Prediction

    @property
    def signal(self) -> SignalForecast | None:
        """The errors to expect of a signal job."""
        return self.prediction.fields.get("signal")

    @property
    def domain(self) -> Domain | None:
        """On which the sensor is expected to be identifiable."""
        return self.prediction.fields.get("domain")

    @property
    def accuracy(self) -> tuple[Accuracy, ...]:
        """Of the first copy, for several numbers of shots in one estimate, shared equally by the circuits."""
        return self.prediction.fields.get("accuracy", ())

    @property
    def shares(self) -> tuple[ShotShares, ...]:
        """The best split of an estimate's shots, where there are several circuits and one unknown."""
        return self.prediction.fields.get("shares", ())

    @property
    def purchase(self) -> GridAdvice | None:
        """What a target precision takes, if one was given."""
        return self.prediction.fields.get("purchase")

    def summary(self) -> dict[str, Any]:
        names = ("folder", "device", "simulated", "settings", "qubits", "circuits")
        summary = {name: getattr(self, name) for name in (*names, "signal", "domain", "shares", "purchase")}
        summary |= {"advice": (), **self.prediction.fields, **self.plan.summary()}
        summary["accuracy"] = [
            {"shots": row.shots, "rms_error": row.rms_error, "score": row.score} for row in self.accuracy
        ]
        summary["theta_range"] = self.domain.ranges if self.domain else None
        return summary

    @property
    def findings(self) -> Verdict:
        expected = self.prediction.findings
        device = f"{self.device} (simulated)" if self.simulated else self.device
        if len(self.qubits) > 1:
            where = f"{len(self.qubits)} {self.prediction.units}"
        else:
            where = f"qubits {', '.join(map(str, self.qubits[0]))}"
        return Verdict(
            f"{device}, {where}, {self.settings:,} settings.",
            notes=(*expected.notes, *self.plan.notes),
            tables=(*self._cost(), *expected.tables),
        )

    def _cost(self) -> Iterator[Table]:
        plan = self.plan
        yield from (Table(f"Compiled {name}: {size}.") for name, size in self.circuits.items())
        if plan.held_shots:
            yield Table(f"{self.folder} holds or awaits {plan.held_shots:,} of the shots.")
        shards = []
        for shard, alike in groupby(plan.shards):
            seconds = "" if self.simulated else f", {shard.qpu_seconds:,.1f} QPU seconds"
            size = f"{shard.shots:,} shots (up to {shard.shots_per_setting:,} a setting{seconds})"
            shards.append([f"{counted(len(list(alike)), 'shard')} of {size}"])
        if self.simulated:
            total = f"To simulate: {plan.shots:,} shots."
        else:
            total = f"To take: {plan.shots:,} shots, for about {plan.qpu_seconds:,.0f} QPU seconds."
        yield Table(total, shards, left=[0])
        if plan.on_device:
            yield Table(f"The real device would take about {plan.qpu_seconds:,.0f} QPU seconds in all.")


def plan(
    job: JobSource,
    out: str | Path | None = None,
    *,
    precision: float | None = None,
    estimate_shots: int | None = None,
    service: Any = None,
) -> Forecast | StudyForecast:
    """What `run` would do with the same job and folder. Nothing is submitted or written.

    Args:
        precision: A target RMS error in the parameter's unit, for which to say what grid to buy.
        estimate_shots: The shots ν of one estimate, which goes with ``precision``.
    """
    if (precision is None) != (estimate_shots is None):
        raise InputError("A target has two parts; give both --precision and --estimate-shots.")
    if study := read_study(job):
        from calib_hw.workflow.study.plan import plan_study

        if precision is not None:
            raise InputError("A target is for one sensor; leave out --precision, or the [study] table.")
        if isinstance(job, Mapping) and out is None:
            study = study_named_apart(study)
        return plan_study(study, out, service)
    uncompiled = UncompiledExperiment.of(read_job(job))
    if isinstance(job, Mapping) and out is None:
        uncompiled = named_apart(uncompiled)
    table = uncompiled.job.tables.backend
    backend = open_backend(table, service=service)
    target = (
        None if precision is None or estimate_shots is None else PrecisionTarget(precision, estimate_shots)
    )
    return forecast_of(uncompiled, current_folder(uncompiled.job.name, out), backend, target)


def forecast_of(
    uncompiled: UncompiledExperiment,
    folder: Path,
    backend: BackendV2 | None,
    target: PrecisionTarget | None = None,
    *,
    cost_only: bool = False,
) -> Forecast:
    """``cost_only`` leaves out the prediction, unless the job's rounds, and so its cost, follow from that."""
    table, begun = uncompiled.job.tables.backend, uncompiled.continuing(folder)
    experiment = begun or uncompiled.compiled(backend)
    prediction = Prediction()
    with Store(folder) if begun else nullcontext() as store:
        if not cost_only or uncompiled.rounds(experiment):
            prediction = uncompiled.lead.predict(
                experiment, backend, store.settings() if store else (), target
            )
        experiment = replace(experiment, settings=prediction.settings or experiment.settings)
        shards = plan_shards(experiment, table, backend, store=store)
    if table.device.startswith("fake"):
        shards = with_device_cost(shards, experiment, table, backend)
    return Forecast(
        folder=folder,
        device=table.device,
        simulated=table.simulated,
        settings=len(experiment.settings),
        qubits=experiment.qubits,
        plan=shards,
        circuits=circuit_sizes(experiment),
        prediction=prediction,
    )
