"""`plan` for a job with a ``[study]``: the cost of each run, and whether they fit in the one budget."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calib_hw.errors import InputError
from calib_hw.job_file.study import Study
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.cost import budget_notes, instance_notes
from calib_hw.jobs.ibm.budget import free_seconds
from calib_hw.wording import aligned, counted, listed
from calib_hw.workflow.plan import Forecast, forecast_of
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment
from calib_hw.workflow.run_folder.paths import current_folder
from calib_hw.workflow.study.folder import check_continues, device_jobs

if TYPE_CHECKING:
    from qiskit_ibm_runtime import QiskitRuntimeService


@dataclass(frozen=True, eq=False, repr=False)
class StudyForecast:
    """The cost of a study.

    Attributes:
        runs: That of each run, by its name.
        refused: Why each other run could not start.
        notes: Sentences for the user, such as on a budget that will not suffice.
    """

    folder: Path
    runs: Mapping[str, Forecast]
    refused: Mapping[str, str]
    max_qpu_seconds: float | None
    notes: tuple[str, ...]

    @property
    def shots(self) -> int:
        return sum(run.plan.shots for run in self.runs.values())

    @property
    def qpu_seconds(self) -> float:
        """For a run on a fake device, those that the real one would take."""
        return sum(run.plan.qpu_seconds for run in self.runs.values())

    def summary(self) -> dict[str, Any]:
        runs = {name: run.summary() for name, run in self.runs.items()}
        return vars(self) | {"shots": self.shots, "qpu_seconds": self.qpu_seconds, "runs": runs}

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        simulated = sum(run.simulated for run in self.runs.values())
        how_many = "all" if simulated == len(self.runs) else f"{simulated:,} of them"
        yield f"A study of {counted(len(self.runs), 'run')}{f', {how_many} simulated' * bool(simulated)}."
        rows = [
            [
                name,
                f"{max(size.two_qubit_depth for size in run.circuits.values()):,}",
                f"{run.plan.shots:,}",
                f"{run.plan.qpu_seconds:,.1f}" if run.plan.qpu_seconds else "",
            ]
            for name, run in self.runs.items()
        ]
        yield from aligned([["run", "two-qubit depth", "shots to take", "QPU seconds"], *rows], left=[0])
        if simulated == len(self.runs):
            yield f"To simulate: {self.shots:,} shots."
        else:
            paid = sum(run.plan.qpu_seconds for run in self.runs.values() if not run.simulated)
            yield f"To take: {self.shots:,} shots, for about {paid:,.0f} QPU seconds."
        if any(run.plan.on_device for run in self.runs.values()):
            budget = f", of a budget of {self.max_qpu_seconds:g}" if self.max_qpu_seconds else ""
            yield f"Real devices would take about {self.qpu_seconds:,.0f} QPU seconds in all{budget}."
        yield from self.notes
        yield from (f"The run {name} would fail: {reason}" for name, reason in self.refused.items())


def plan_study(study: Study, out: str | Path | None, service: QiskitRuntimeService | None) -> StudyForecast:
    folder, budget = current_folder(study.name, out), study.max_qpu_seconds
    check_continues(folder, study.keys)
    runs, refused, device = {}, {}, None
    for job in study.jobs:
        # The budget is weighed once, against all runs together.
        table = job.tables.backend.model_copy(update={"max_qpu_seconds": math.inf})
        alone = replace(job, tables=job.tables.model_copy(update={"backend": table}))
        try:
            uncompiled, backend = UncompiledExperiment.of(alone), open_backend(table, service=service)
            runs[job.name] = forecast_of(uncompiled, folder / job.name, backend, cost_only=True)
        except InputError as error:
            refused[job.name] = str(error)
        else:
            device = device if table.simulated else (backend, table)
    if not runs:
        raise InputError("No run of the study can start. {}: {}".format(*next(iter(refused.items()))))
    names_by_note: dict[str, list[str]] = {}
    for name, run in runs.items():
        for note in run.plan.notes:
            names_by_note.setdefault(note, []).append(name)
    notes = [f"{listed(names, 3)}: {note}" for note, names in names_by_note.items()]
    jobs = [job for own in device_jobs(folder).values() for job in own]
    # Rehearsals count against the budget only where nothing else does.
    shards = [shard for run in runs.values() if not run.simulated for shard in run.plan.shards]
    if device:
        notes += instance_notes(shards, *device, jobs)
    else:
        shards = [shard for run in runs.values() for shard in run.plan.on_device]
    notes += budget_notes(shards, free_seconds(budget or math.inf, jobs))
    return StudyForecast(folder, runs, refused, budget, tuple(notes))
