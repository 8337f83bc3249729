"""What `run` and `replay` return, and the files in which it is kept."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from calib_hw.calibration.accuracy.assessment import Assessment
from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.copies import SensorCopy, tied_with_best
from calib_hw.data.atomic_write import write_whole
from calib_hw.data.dataset import Dataset
from calib_hw.data.store.loading import Origin
from calib_hw.data.store.records import ChipLayout
from calib_hw.data.strict_json import to_json
from calib_hw.errors import InputError
from calib_hw.fisher.measured.result import FisherResult
from calib_hw.jobs.collect import Collection
from calib_hw.kinds.fisher.page import fisher_sections
from calib_hw.kinds.probe.page import probe_sections, probe_verdict
from calib_hw.kinds.signal.methods import signal_facts
from calib_hw.kinds.signal.page import signal_sections
from calib_hw.kinds.signal.verdict import signal_verdict
from calib_hw.kinds.sweep.copies_page import chip_section, with_copies
from calib_hw.kinds.sweep.fit_page import fit_section
from calib_hw.kinds.sweep.page import calibration_sections
from calib_hw.kinds.sweep.verdict import calibration_verdict, sensor_name
from calib_hw.models.result import Fit
from calib_hw.notebook import as_html
from calib_hw.report.journal import save_for_journal, saved_formats
from calib_hw.report.methods.paragraph import RunFacts, methods
from calib_hw.report.methods.sentences import run_facts
from calib_hw.report.page import Page, Section, write_page
from calib_hw.report.printing.tables import csv_text
from calib_hw.report.provenance import Provenance
from calib_hw.signals.probe.result import ProbeResult
from calib_hw.signals.result import SignalResult
from calib_hw.verdict import Verdict
from calib_hw.workflow.run_folder.paths import REPORT, SIGNAL_TABLES, SUMMARY, calibration_file

_TOO_FEW = "There are too few shots so far."


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The analysis of a run folder. In a notebook it shows its verdict.

    Attributes:
        folder: Where its files are.
        collection: The shots stored and wanted, and why any are missing.
        assessment: The calibration with its tests. None for a Fisher job, or while shots are too few.
        fisher: The measured values by method, for a job with a ``[fisher]`` table.
        signal: The values, for a job with a ``[signal]`` table.
        fit: The physical model that a replay was asked to fit.
        copies: Every copy of the sensor, where several ran. The fields above are then for ``copy``.
        left_out: How many stored shards the user's choice left out.
        awaiting: Why the shots of a partial run give no calibration yet.
    """

    name: str
    folder: Path
    origin: Origin
    collection: Collection
    provenance: Provenance | None = None
    assessment: Assessment | None = None
    fisher: FisherResult | None = None
    copy: int = 0
    copies: tuple[SensorCopy, ...] = ()
    chip: ChipLayout | None = None
    left_out: int = 0
    awaiting: str = ""
    fit: Fit | None = None
    signal: SignalResult | None = None

    @property
    def complete(self) -> bool:
        return self.collection.complete

    @property
    def calibration(self) -> Calibration:
        return self._assessed.calibration

    @property
    def data(self) -> Dataset:
        return self._assessed.data

    @property
    def caveats(self) -> tuple[str, ...]:
        """Whether the analysis rests on fewer shots than the job asks for."""
        wanted, missing = self.collection.wanted, self.collection.missing
        partial = f"Partial: {wanted - missing:,} of {wanted:,} shots are stored."
        chosen = f"Chosen shards only: {self.left_out:,} of the stored shards are left out."
        return (partial,) * bool(missing) + (chosen,) * bool(self.left_out)

    @property
    def banners(self) -> tuple[str, ...]:
        """What a reader must know before any number."""
        remedy = self.collection.reason or "Run the job again to collect the rest."
        return (*self.origin.banners, *self.caveats, *[remedy] * (not self.complete))

    @property
    def verdict(self) -> tuple[str, ...]:
        """The lines that the terminal prints: one sentence, a table, then the caveats."""
        return self.findings.lines

    @property
    def findings(self) -> Verdict:
        """The verdict in its parts: ``headline``, ``rows`` and ``notes``."""
        if isinstance(self.signal, ProbeResult):
            return probe_verdict(self.signal)
        if self.signal:
            return signal_verdict(self.signal)
        if self.fit:
            own = self.fit.findings
            if not (self.assessment or self.fisher):
                return own
            rest = replace(self, fit=None).findings
            return Verdict(f"{own.headline} {rest.headline}", own.rows + rest.rows, own.notes + rest.notes)
        fisher = self.fisher and self.fisher.findings(self._subject)
        if not self.assessment:
            waiting = (_TOO_FEW, self.awaiting) if self.awaiting else ()
            if fisher:
                return replace(fisher, notes=fisher.notes + waiting)
            return Verdict(_TOO_FEW, notes=waiting[1:])
        # A Fisher sweep covers a full turn, so its certificate is the stronger one.
        certificate = self.fisher.certificate if self.fisher else None
        stronger = certificate and not certificate.withheld
        assessment = replace(self.assessment, certificate=certificate) if stronger else self.assessment
        verdict = calibration_verdict(assessment, self._subject)
        if self.copies:
            verdict = with_copies(verdict, self.copies, self.copy)
        rows, notes = verdict.rows, verdict.notes + self._unsaved
        if fisher:
            rows, notes = rows + fisher.rows, notes + fisher.notes
        notes = tuple(note for note in dict.fromkeys(notes) if note not in self.caveats)
        return Verdict(verdict.headline, rows, notes)

    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return {
            "name": self.name,
            "folder": self.folder,
            "source": self.origin.source,
            "device": self.origin.device,
            "complete": self.complete,
            "shots": self.collection,
            "verdict": (*self.banners, *self.verdict),
            "fit": self.fit and self.fit.summary(),
            "signal": self.signal and self.signal.summary(),
            "copy": self.copy,
            "calibration": self.assessment and self.assessment.summary(),
            "fisher": self.fisher and self.fisher.summary(),
            "copies": [copy.summary() for copy in self.copies],
            "tied_with_best": [copy.index for copy in tied_with_best(self.copies)] if self.copies else [],
            "methods": (facts := self.facts()) and facts.summary(),
            "provenance": self.provenance and self.provenance.summary(),
        }

    def figures(self) -> dict[str, Figure]:
        """The report's figures by name. Those of simulated counts say so."""
        return self._page().labelled_figures()

    def save_figures(self, kind: str = "pdf") -> list[Path]:
        """Write the figures for a journal, as "pdf", "svg" or "png", with their data, tables and methods."""
        return save_for_journal(self._page(), self.folder, kind)

    @property
    def methods(self) -> str:
        """How the numbers were made, as a paragraph for a paper. It is empty until there are any."""
        return methods([facts]) if (facts := self.facts()) else ""

    def facts(self) -> RunFacts | None:
        """What the methods say of this run."""
        if self.provenance and self.signal:
            return signal_facts(self.origin, self.provenance, self.signal, is_partial=bool(self.caveats))
        if not (self.provenance and (self.assessment or self.fisher or self.fit)):
            return None
        analyses: dict[str, Any] = {"assessment": self.assessment, "fisher": self.fisher, "fit": self.fit}
        return run_facts(
            self.origin, self.provenance, copies=len(self.copies), is_partial=bool(self.caveats), **analyses
        )

    def write(self) -> None:
        """Save the calibrations, the summary and the report."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.assessment and not self.copies and not self._unsaved:
            self.calibration.save(calibration_file(self.folder))
        for copy in () if self._unsaved else self.copies:
            path = calibration_file(self.folder, copy.index)
            path.unlink(missing_ok=True)
            if copy.calibration:
                copy.calibration.save(path)
        if self.signal:
            tables = self.signal.table, self.signal.series, self.signal.allan
            for name, table in zip(SIGNAL_TABLES, tables, strict=True):
                if table.empty:
                    (self.folder / name).unlink(missing_ok=True)
                else:
                    write_whole(self.folder / name, csv_text(table.assign(source=self.origin.source)))
        write_whole(self.folder / SUMMARY, to_json(self.summary()) + "\n")
        write_page(self._page(), self.folder / REPORT)
        for kind in saved_formats(self.folder):
            self.save_figures(kind)

    def _repr_html_(self) -> str:
        return as_html(*self.banners, *self.findings.parts, f"Report: {self.folder / REPORT}")

    def __repr__(self) -> str:
        return "\n".join((*self.banners, *self.verdict, f"Report: {self.folder / REPORT}"))

    @property
    def _assessed(self) -> Assessment:
        if self.assessment is None:
            cause = "its job has no [grid]; read .fisher" if self.complete else "it is partial; run it again"
            cause = "a model was fitted instead; read .fit, or give a method too" if self.fit else cause
            cause = "it measured a signal; read .signal.table" if self.signal else cause
            raise InputError(f"{self.folder} has no calibration: {cause}.")
        return self.assessment

    @cached_property
    def _unsaved(self) -> tuple[str, ...]:
        """Why the calibration cannot be saved, if it cannot. Its report is still worth having."""
        try:
            if self.assessment and self.calibration.method == "regressor":
                self.calibration.estimator.to_json()
        except InputError as error:
            return (f"{error} Any calibration that was saved here before is left as it was.",)
        return ()

    @property
    def _subject(self) -> str:
        """The probe, as the subject of a sentence."""
        sensor = self.provenance.job.get("sensor", {}) if self.provenance else {}
        name = sensor_name(sensor, self.name)
        return f"Copy {self.copy} of the {name}" if self.copies else f"The {name}"

    def _page(self) -> Page:
        simulated = self.origin.source == "simulated"
        return Page(self.name, self.findings, self.banners, list(self._sections()), self.methods, simulated)

    def _sections(self) -> Iterator[Section]:
        if isinstance(self.signal, ProbeResult):
            yield from probe_sections(self.signal)
        elif self.signal:
            yield from signal_sections(self.signal, self.chip)
        if self.fit:
            yield fit_section(self.fit)
        if self.copies:
            yield chip_section(self.copies, self.chip)
        if self.fisher:
            yield from fisher_sections(self.fisher, network=self._achieved_by_network(self.fisher.at[0]))
        if self.assessment:
            yield from calibration_sections(self.assessment)
        if self.provenance:
            yield self.provenance.section()

    def _achieved_by_network(self, theta: float) -> tuple[float, float] | None:
        if not self.assessment or self.calibration.method not in ("mlp", "direct") or self.data.sweep.axes:
            return None
        # One angle has too few held-out estimates, so the network's efficiency is taken over the range.
        efficiency, response = self.assessment.evaluation.headline, self.calibration.response
        if not self.calibration.theta_range[0] < theta < self.calibration.theta_range[1]:
            return None
        fisher, stderr = float(response.fisher(theta)), float(response.fisher_stderr(theta))
        error = np.hypot(efficiency.score_stderr / efficiency.score, stderr / fisher)
        return fisher / efficiency.score, float(error * fisher / efficiency.score)
