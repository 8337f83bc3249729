"""What `run` returns for a study, and the files in which it is kept."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from calib_hw.data.atomic_write import write_whole
from calib_hw.data.strict_json import to_json
from calib_hw.errors import InputError
from calib_hw.job_file.study import Study
from calib_hw.notebook import as_html
from calib_hw.report.journal import save_for_journal, saved_formats
from calib_hw.wording import counted, listed
from calib_hw.workflow.run_folder.paths import REPORT, SUMMARY
from calib_hw.workflow.series.against_job import against_job
from calib_hw.workflow.series.saved_run import read_runs
from calib_hw.workflow.series.series import Series
from calib_hw.workflow.study.folder import Outcome, StudyNote
from calib_hw.workflow.study.status import StudyStatus, study_status


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult:
    """The runs of a study, and their comparison.

    Attributes:
        runs: How each ended: its ``folder``, its ``state`` ("complete", "partial" or "failed") and why.
        status: The shots and the QPU seconds of them all.
        comparison: Of the runs that are complete, as from `compare`. None while there is none.
    """

    folder: Path
    runs: tuple[Outcome, ...]
    status: StudyStatus
    comparison: Series | None

    @classmethod
    def written(cls, study: Study, folder: Path, runs: tuple[Outcome, ...]) -> StudyResult:
        """Compare the runs, and save the report, the summary and the files for a paper."""
        skipped = {each.folder: each.reason for each in runs if each.state != "complete"}
        comparison = None
        if saved := read_runs([each.folder for each in runs if each.state == "complete"], skipped):
            try:
                comparison = against_job(saved, study.keys, skipped, None).written(folder)
            except InputError:
                if not skipped.keys() >= {each.folder for each in saved}:
                    raise
        runs = tuple(
            Outcome(each.folder, "failed", skipped[each.folder])
            if each.state == "complete" and each.folder in skipped
            else each
            for each in runs
        )
        failed = {each.folder.name: each.reason for each in runs if each.state == "failed"}
        StudyNote.update(folder, failed=failed)
        result = cls(folder, runs, replace(study_status(folder), running=False), comparison)
        write_whole(folder / SUMMARY, to_json(result.summary()) + "\n")
        for kind in (saved_formats(folder) or ["pdf"]) if comparison else ():
            result.save_figures(kind)
        return result

    @property
    def complete(self) -> bool:
        return all(each.state == "complete" for each in self.runs)

    @property
    def failed(self) -> bool:
        """Whether runs have failed, and none is left that running the study again would continue."""
        return not self.complete and all(each.state != "partial" for each in self.runs)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each run and quantity, as `Series.table`."""
        return self._compared.table

    @property
    def methods(self) -> str:
        """One paragraph for the whole study."""
        return self._compared.methods

    def figures(self) -> dict[str, Figure]:
        return self._compared.page().labelled_figures()

    def save_figures(self, kind: str = "pdf") -> list[Path]:
        """As `Result.save_figures`. Nothing is written until a run is complete."""
        return save_for_journal(self.comparison.page(), self.folder, kind) if self.comparison else []

    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return {
            "folder": self.folder,
            "complete": self.complete,
            "runs": self.runs,
            "qpu_seconds": self.status.qpu_seconds,
            "comparison": self.comparison and self.comparison.summary(),
        }

    def __repr__(self) -> str:
        opening = (*self.comparison.banners, *self.comparison.findings.lines) if self.comparison else ()
        return "\n".join((*opening, *self._closing_lines()))

    def _repr_html_(self) -> str:
        opening = (*self.comparison.banners, *self.comparison.findings.parts) if self.comparison else ()
        return as_html(*opening, *self._closing_lines())

    def _closing_lines(self) -> Iterator[str]:
        done = sum(each.state == "complete" for each in self.runs)
        yield f"Complete: {done:,} of {counted(len(self.runs), 'run')}."
        yield from self.status.spending
        alike: dict[tuple[str, str], list[str]] = {}
        for each in self.runs:
            if each.state != "complete":
                alike.setdefault((each.state, each.reason), []).append(each.folder.name)
        yield from (
            f"{state.capitalize()}, {listed(names, 3)}: {reason}" for (state, reason), names in alike.items()
        )
        if any(each.state == "partial" and (each.folder / REPORT).exists() for each in self.runs):
            yield f"What a partial run has found so far is in the {REPORT} of its own folder."
        if self.comparison:
            yield f"Report: {self.comparison.report}"
            yield f"For a paper: figures/, tables/ and methods.tex in {self.folder}"

    @property
    def _compared(self) -> Series:
        if self.comparison is None:
            raise InputError(f"{self.folder} has no complete run to compare; run the study again.")
        return self.comparison
