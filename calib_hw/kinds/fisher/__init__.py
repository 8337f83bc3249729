"""The Fisher information of a sensor at one point, measured by the methods of a ``[fisher]`` table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from calib_hw.data.store.store import Store
from calib_hw.kinds.base import Analysis, Kind, Part, Request, Run

if TYPE_CHECKING:
    from calib_hw.job_file.job import Job


class FisherKind(Kind):
    noun = "a Fisher job"
    options = ("copy", "estimator")  # of the estimator, only its seed
    blank_summary: ClassVar[Mapping[str, Any]] = {"fisher": None}

    def part(self, job: Job) -> Part | None:
        if not job.tables.fisher:
            return None
        from calib_hw.kinds.fisher.build import FisherPart

        return FisherPart.of(job, job.tables.fisher)

    def is_in(self, store: Store) -> bool:
        from calib_hw.fisher.measured.recipe import RECIPE

        return store.read(RECIPE) is not None

    def analyse(self, store: Store, run: Run, request: Request) -> Iterable[Analysis]:
        from calib_hw.kinds.fisher.analysis import FisherAnalysis

        return [FisherAnalysis.of(store, run, request)]
