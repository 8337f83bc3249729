"""The method ``sweep``: a lower bound on I, with exact derivatives from a full turn of each gate group."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.data.tally import Readout, Tally
from calib_hw.fisher.measured.certificate import FIT_LEVEL, best_bound, certify, certify_rotation
from calib_hw.fisher.measured.classical import (
    Bound,
    Sample,
    dense_counts,
    information_bound,
    rare_outcomes,
    split_shots,
)
from calib_hw.fisher.measured.measurement import (
    MITIGATION_NOTE,
    SHIFTED,
    Finding,
    JobCounts,
    Kind,
    Measurement,
    Point,
)
from calib_hw.fisher.measured.readout_mitigation import ReadoutCalibration, unfolding
from calib_hw.fisher.measured.shift_rules import merged_gates
from calib_hw.fisher.measured.trig_fit import TrigFit, sweep_shifts
from calib_hw.wording import chance

if TYPE_CHECKING:
    from calib_hw.fisher.measured.planner import Planner

# Undoing readout errors takes a few dense arrays, each with a row for every bitstring that was seen.
_MAX_CELLS = 10_000_000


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
        collective = sensor.collective and len(groups.steps) == 1
        lines = []
        for step, degree in zip(groups.steps, groups.degrees.tolist(), strict=True):
            # A certificate for an angle that may be distorted rests on chords, which must be short. At this
            # spacing, a convention, the fastest harmonic moves by less than a radian along each.
            finer = single and not request.exact_angle
            shifts = sweep_shifts(3 * degree + 1 if finer else degree, surplus=single)
            rows = [planner.shifted(request.angles + shift * step) for shift in shifts]
            lines.append(Line(rows, shifts.tolist(), degree))
        if request.measures_only_at_end:
            planner.check_readout(SHIFTED)
        sql = sensor.sql if single else None
        jacobian, at = groups.jacobian.tolist(), request.at.tolist()
        return cls(planner.points, lines, jacobian, sensor.readout, at, sql, collective)

    def analyse(self, tally: Tally, job: JobCounts) -> Finding:
        counts = dense_counts(tally, self.readout)
        shots = counts.sum(axis=1)
        fits = [TrigFit(line.shifts, line.degree, shots[line.rows]) for line in self.lines]
        p_values = [fit.p_value(counts[line.rows]) for line, fit in zip(self.lines, fits, strict=True)]
        p_value = min(1.0, len(fits) * min(p_values))
        kind: Kind = "lower bound" if p_value >= FIT_LEVEL else "estimate"
        misfit = f"It is no bound: the counts do not follow the programmed rotation ({chance(p_value)})."
        quantity = "classical Fisher information"
        if self.collective:
            quantity += " at the best angle"

        def measured(bound: Bound, *notes: str) -> Measurement:
            if kind == "estimate":
                notes += (misfit,)
            measurement = Measurement(quantity, kind, *bound[:2], int(shots.sum()), notes, slack=bound.slack)
            return measurement.allowing_for_angle(job.sweep)

        bound, notes = self._bound(fits, *split_shots(counts, seed=job.seed))
        if not self.collective:
            notes += rare_outcomes(counts)
        others = {}
        if job.noisy and job.readout.covers(SHIFTED) and len(job.wiring[SHIFTED]) == len(tally.outcomes[0]):
            if samples := self._mitigated(tally, job):
                mitigated, where = self._bound(fits, *samples)
                others["mitigated"] = measured(mitigated, MITIGATION_NOTE, *where)
            else:
                notes.append("Too many bitstrings occur for readout errors to be undone.")
        sweep = replace(job.sweep, sql=self.sql, collective=self.collective)
        certificate = None
        if self.collective:
            shifts = fits[0].angles
            certificate = certify_rotation(shifts, counts, sweep, seed=job.seed, copies=job.copies)
        elif self.sql is not None:
            residuals = fits[0].residuals(counts[self.lines[0].rows])._replace(p_value=p_value)
            certificate = certify(
                bound.value.item(), bound.stderr.item(), residuals, sweep, copies=job.copies
            )
        return Finding(measured(bound, *notes), others, certificate)

    def _bound(self, fits: list[TrigFit], training: Sample, held_out: Sample) -> tuple[Bound, list[str]]:
        """The bound at the job's point, or for a collective rotation at the best angle, with a note."""
        jacobian = np.array(self.jacobian)
        if self.collective:
            bound, shift = best_bound(fits[0], training, held_out)
            best = (self.at[0] + shift / jacobian.item()) % (2 * np.pi)
            return bound, [f"The counts hold the most information near θ = {best:.2f}."]
        levels, slopes = np.zeros((2, len(fits), len(self.settings)))
        for level, slope, line, fit in zip(levels, slopes, self.lines, fits, strict=True):
            level[line.rows], slope[line.rows] = fit.weights(0.0), fit.weights(0.0, derivative=1)
        return information_bound(training, held_out, levels.mean(axis=0), jacobian.T @ slopes), []

    def _mitigated(self, tally: Tally, job: JobCounts) -> tuple[Sample, Sample] | None:
        """Training and held-out shots with readout errors undone, each by its own half of the calibration."""
        outcomes, bits = tally.outcomes, len(tally.outcomes[0])
        readout = self.readout
        columns = len(outcomes) if readout == "bitstring" else bits + 1
        if len(outcomes) * max(columns, len(self.at) ** 2, len(self.settings)) > _MAX_CELLS:
            return None

        def undone(calibration: ReadoutCalibration) -> Floats:
            return unfolding(calibration.true_bits(SHIFTED, outcomes), outcomes, readout)

        training, held_out = split_shots(tally.counts.toarray(), seed=job.seed)
        first, second = job.readout.split(job.seed)
        weights = undone(second)
        errors = [held_out.frequencies @ (undone(moved) - weights) for moved in second.perturbed()]
        return Sample(training.counts, undone(first)), Sample(held_out.counts, weights, errors)
