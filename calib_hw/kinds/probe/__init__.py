"""A signal that a calibrated probe senses on all its qubits at once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from calib_hw.data.store.records import JOB, SIGNAL
from calib_hw.data.store.store import Store
from calib_hw.kinds.base import Analysis, Kind, Part, Request, Run
from calib_hw.kinds.signal import SignalKind

if TYPE_CHECKING:
    from calib_hw.job_file.job import Job


class ProbeKind(Kind):
    noun = SignalKind.noun
    files = SignalKind.files

    def part(self, job: Job) -> Part | None:
        if not (job.tables.signal and job.tables.sensor):
            return None
        from calib_hw.kinds.probe.build import ProbePart

        return ProbePart.of(job)

    def is_in(self, store: Store) -> bool:
        signal = store.read(SIGNAL)
        return signal is not None and signal.probe is not None

    def analyse(self, store: Store, run: Run, request: Request) -> Iterable[Analysis]:
        from calib_hw.kinds.probe.analysis import ProbeAnalysis
        from calib_hw.kinds.probe.result import ProbeResult

        return [ProbeAnalysis.of(store, run, ProbeResult)]

    def write_counts(self, store: Store, stream: TextIO, copy: int | None, separator: str) -> None:
        from calib_hw.kinds.probe.counts import probe_count_table

        table = probe_count_table(store, store.require(SIGNAL)).assign(source=store.require(JOB).source)
        table.to_csv(stream, sep=separator, index=False, lineterminator="\n")
