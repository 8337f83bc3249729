"""A sweep of a sensor's unknowns, from which it is calibrated or a physical model is fitted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TextIO

from calib_hw.data.store.loading import check_copy, read_sweep
from calib_hw.data.store.records import SWEEP
from calib_hw.data.store.store import Store
from calib_hw.kinds.base import Analysis, Kind, Part, Request, Run

if TYPE_CHECKING:
    from calib_hw.job_file.job import Job
    from calib_hw.kinds.sweep.comparison import Compared


class SweepKind(Kind):
    noun = "a sweep"
    options = ("copy", "estimator", "fit")
    blank_summary: ClassVar[Mapping[str, Any]] = {
        "fit": None,
        "fits": None,
        "calibration": None,
        "copies": [],
        "tied_with_best": [],
    }
    files = ("calibration.json", "copies/*.json")

    def part(self, job: Job) -> Part | None:
        if not job.tables.sweep:
            return None
        from calib_hw.kinds.sweep.build import SweepPart

        return SweepPart.of(job)

    def is_in(self, store: Store) -> bool:
        return store.read(SWEEP) is not None

    def analyse(self, store: Store, run: Run, request: Request) -> Iterable[Analysis]:
        from calib_hw.kinds.sweep.analysis import analyse_sweep

        return analyse_sweep(store, run, request)

    def write_counts(self, store: Store, stream: TextIO, copy: int | None, separator: str) -> None:
        from calib_hw.data.formats.export import write_counts

        sweep = read_sweep(store)
        assert sweep is not None
        write_counts(store, sweep, stream, copy=check_copy(store, copy), separator=separator)

    def compare_counts(self, old: Store, new: Store, copy: int | None) -> Compared | None:
        from calib_hw.kinds.sweep.comparison import compare_sweeps

        return compare_sweeps(old, new, copy)
