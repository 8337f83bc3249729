"""The method ``sweep``: a lower bound on I, with exact derivatives from a full turn of each gate group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from calib_hw.data.domain import Sweep
from calib_hw.data.tally import Readout
from calib_hw.fisher.measured.certificate import FIT_LEVEL, best_bound, certify
from calib_hw.fisher.measured.classical import dense_counts, information_bound, rare_outcomes, split_shots
from calib_hw.fisher.measured.measurement import Finding, Kind, Measurement, MethodCounts, Point
from calib_hw.fisher.measured.shift_rules import merged_gates
from calib_hw.fisher.measured.trig_fit import TrigFit, sweep_shifts
from calib_hw.wording import chance

if TYPE_CHECKING:
    from calib_hw.fisher.measured.planner import Planner


@dataclass(frozen=True)
class Line:
    """The rows at which one gate group is turned by ``shifts``, and the highest harmonic that can result."""

    rows: list[int]
    shifts: list[float]
    degree: int


@dataclass(frozen=True)
class SweepRecipe:
    """``jacobian`` is ∂(each line's shift)/∂(parameters). The other fields are the sensor's and the job's."""

    settings: list[Point]
    lines: list[Line]
    jacobian: list[list[float]]
    readout: Readout
    at: list[float]
    sql: float | None
    collective: bool
    analysis: Literal["sweep"] = "sweep"

    @classmethod
    def plan(cls, planner: Planner) -> SweepRecipe:
        request, sensor = planner.request, planner.request.sensor
        groups = merged_gates(request.whole.jacobian(request.at))
        # Only a single parameter can be set against the SQL, so only then do surplus shifts pay.
        single = len(request.at) == 1
        lines = []
        for step, degree in zip(groups.steps, groups.degrees.tolist(), strict=True):
            shifts = sweep_shifts(degree, surplus=single)
            rows = [planner.shifted(request.angles + shift * step) for shift in shifts]
            lines.append(Line(rows, shifts.tolist(), degree))
        sql, collective = sensor.sql if single else None, sensor.collective and len(lines) == 1
        jacobian, at = groups.jacobian.tolist(), request.at.tolist()
        return cls(planner.points, lines, jacobian, sensor.readout, at, sql, collective)

    def analyse(self, data: MethodCounts) -> Finding:
        counts, jacobian = dense_counts(data.tally, self.readout), np.array(self.jacobian)
        shots = counts.sum(axis=1)
        fits = [(line.rows, TrigFit(line.shifts, line.degree, shots[line.rows])) for line in self.lines]
        if self.collective:
            [(rows, fit)] = fits
            (value, stderr, slack), shift = best_bound(fit, counts[rows], seed=data.seed)
            best = (self.at[0] + shift / jacobian.item()) % (2 * np.pi)
            quantity = "classical Fisher information at the best angle"
            notes = [f"The counts hold the most information near θ = {best:.2f}."]
        else:
            levels, slopes = np.zeros((2, len(fits), len(counts)))
            for level, slope, (rows, fit) in zip(levels, slopes, fits, strict=True):
                level[rows], slope[rows] = fit.weights(0.0), fit.weights(0.0, derivative=1)
            parts = split_shots(counts, seed=data.seed)
            value, stderr, slack = information_bound(*parts, levels.mean(axis=0), jacobian.T @ slopes)
            quantity, notes = "classical Fisher information", rare_outcomes(counts)
        p_value = min(1.0, len(fits) * min(fit.p_value(counts[rows]) for rows, fit in fits))
        kind: Kind = "lower bound"
        if p_value < FIT_LEVEL:
            kind = "estimate"
            notes.append(
                f"It is no bound: the counts do not follow the programmed rotation ({chance(p_value)})."
            )
        certificate = None
        if self.sql is not None:
            sweep = Sweep(sql=self.sql, collective=self.collective, angle_tolerance=0.0)
            certificate = certify(value.item(), stderr.item(), p_value, sweep, copies=1)
        measurement = Measurement(quantity, kind, value, stderr, data.shots, tuple(notes), slack=slack)
        return Finding(measurement, certificate=certificate)
