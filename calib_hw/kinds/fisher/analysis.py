"""A Fisher job's result, as a run shows it, alone or beside a calibration."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from calib_hw.data.domain import Sweep
from calib_hw.data.store.store import Store
from calib_hw.fisher.measured.methods import TITLES
from calib_hw.fisher.measured.result import FisherResult, analyse_fisher
from calib_hw.job_file.estimator import EstimatorTable
from calib_hw.kinds.base import Analysis, Request, Run
from calib_hw.kinds.fisher.page import fisher_sections
from calib_hw.report.methods.paragraph import Description
from calib_hw.report.methods.references import MEYER
from calib_hw.report.methods.sentences import on_certificate, on_limit, programmed_sensor, symbols
from calib_hw.report.page import Section
from calib_hw.values import Value
from calib_hw.verdict import Verdict
from calib_hw.wording import listed, sensor_name

if TYPE_CHECKING:
    from calib_hw.calibration.accuracy.assessment import Assessment


@dataclass(frozen=True, eq=False)
class FisherAnalysis(Analysis):
    """``assessment`` is that of the run's calibration, if it has one, which then answers the question."""

    run: Run
    result: FisherResult
    assessment: Assessment | None = None

    @classmethod
    def of(cls, store: Store, run: Run, request: Request) -> Self:
        job_seed = EstimatorTable.read(run.provenance.job.get("estimator", {})).seed
        seed = (request.estimator or {}).get("seed", job_seed)
        with store.snapshot():
            return cls(run, analyse_fisher(store, copy=run.copy, shards=run.shards, seed=seed))

    def beside(self, others: Mapping[str, Any]) -> Self:
        return replace(self, assessment=others.get("assessment"))

    @property
    def fields(self) -> Mapping[str, Any]:
        return {"fisher": self.result}

    @property
    def findings(self) -> Verdict:
        name = sensor_name(self.run.provenance.job.get("sensor", {}), self.run.name)
        verdict = self.result.findings_on(f"The {name}")
        return replace(verdict, headline="") if self.assessment else verdict

    def values(self) -> Iterator[Value]:
        """Of each method that gives one number, and not a matrix."""
        for method, measured in self.result.values.items():
            if measured.value.size == 1:
                quantity = f"{measured.quantity} ({method})"
                yield Value(measured.value.item(), measured.stderr.item(), quantity=quantity)

    def summary(self) -> dict[str, Any]:
        return {"fisher": self.result.summary()}

    def sections(self) -> Iterable[Section]:
        yield from fisher_sections(self.result, network=self._achieved_by_network())

    def description(self) -> Description:
        result = self.result
        description = programmed_sensor(self.run.origin, self.run.provenance)
        if not result.values:
            return description
        point = listed(
            f"{symbols(name)} = {at:.4g}" for name, at in zip(result.parameters, result.at, strict=True)
        )
        routes = "; ".join(f"{TITLES[name]} ({measured.kind})" for name, measured in result.values.items())
        sentence = f"The Fisher information at {point} was found from the counts {MEYER.inline} by: {routes}."
        description += Description(sentences={"analysis": sentence})
        # A calibration defines the limit and gives the certificate itself.
        if not self.assessment and result.sql is not None:
            description += Description(sentences={"limit": on_limit(result.sql, Sweep(), declared=False)})
        if not self.assessment and result.certificate:
            description += on_certificate(result.certificate)
        return description

    def _achieved_by_network(self) -> tuple[float, float] | None:
        """The information that the run's network extracts at the Fisher job's angle, and its standard error.

        That is F / (MSE/CRB), and the relative errors of the two add in quadrature.
        """
        if self.assessment is None:
            return None
        calibration, theta = self.assessment.calibration, self.result.at[0]
        if calibration.method not in ("mlp", "direct") or len(calibration.domain) > 1:
            return None
        if not calibration.theta_range[0] < theta < calibration.theta_range[1]:
            return None
        # One angle has too few held-out estimates, so the network's efficiency is taken over the range.
        efficiency = self.assessment.evaluation.headline
        fisher = float(calibration.response.fisher(theta))
        stderr = float(calibration.response.fisher_stderr(theta))
        relative_error = np.hypot(efficiency.score_stderr / efficiency.score, stderr / fisher)
        achieved = fisher / efficiency.score
        return achieved, float(relative_error * achieved)
