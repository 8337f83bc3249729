"""The methods ``parameter_shift`` and ``finite_difference``: I from differences of probabilities."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.data.tally import Readout, Tally
from calib_hw.fisher.measured.classical import debiased_information, dense_counts, rare_outcomes
from calib_hw.fisher.measured.measurement import Finding, JobCounts, Kind, Measurement, Point
from calib_hw.fisher.measured.shift_rules import single_gates

if TYPE_CHECKING:
    from calib_hw.fisher.measured.planner import Planner


@dataclass(frozen=True)
class DifferenceRecipe:
    """Row 0 is the point itself, and ∂p is ``slope``, shape (parameters, rows), times the rows' p."""

    settings: list[Point]
    slope: list[list[float]]
    readout: Readout
    step: float | None = None
    analysis: Literal["classical"] = "classical"

    @classmethod
    def parameter_shift(cls, planner: Planner) -> DifferenceRecipe:
        """∂p = (p(+π/2) − p(−π/2))/2 for each gate, which is exact."""
        request = planner.request
        groups = single_gates(request.whole.jacobian(request.at))
        ahead, behind = (request.angles + sign * np.pi / 2 * groups.steps for sign in (1, -1))
        return cls._plan(planner, ahead, behind, groups.jacobian.T / 2, None)

    @classmethod
    def finite_difference(cls, planner: Planner) -> DifferenceRecipe:
        """∂p ≈ (p(+ε) − p(−ε))/2ε for each parameter."""
        request, unit = planner.request, np.eye(len(planner.request.at))
        ahead, behind = (request.whole.angles(request.at + sign * request.step * unit) for sign in (1, -1))
        return cls._plan(planner, ahead, behind, unit / (2 * request.step), request.step)

    @classmethod
    def _plan(
        cls, planner: Planner, ahead: Floats, behind: Floats, weights: Floats, step: float | None
    ) -> DifferenceRecipe:
        planner.shifted(planner.request.angles)
        pairs = [[planner.shifted(angles) for angles in pair] for pair in zip(ahead, behind, strict=True)]
        slope = np.zeros((len(weights), len(planner.settings)))
        for (plus, minus), weight in zip(pairs, weights.T, strict=True):
            slope[:, plus] += weight
            slope[:, minus] -= weight
        return cls(planner.points, slope.tolist(), planner.request.sensor.readout, step)

    def analyse(self, tally: Tally, job: JobCounts) -> Finding:
        counts = dense_counts(tally, self.readout)
        value, stderr = debiased_information(counts, 0, np.array(self.slope))
        quantity = "classical Fisher information" + (f" at a step of {self.step:g}" if self.step else "")
        kind: Kind = "estimate" if self.step else "lower bound"
        measurement = Measurement(
            quantity, kind, value, stderr, int(counts.sum()), tuple(rare_outcomes(counts))
        )
        return Finding(measurement.allowing_for_angle(job.sweep))
