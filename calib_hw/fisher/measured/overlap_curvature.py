"""The overlap methods: F = −2 ∂²f for a pure state, with f its overlap with a shifted copy (Eq. 34-40)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy import sparse

from calib_hw.data.arrays import Bools, Floats, Ints, Seed
from calib_hw.data.tally import Tally
from calib_hw.fisher.measured.measurement import (
    MITIGATION_NOTE,
    REVERSED_COPIES,
    REVERSED_SENSOR,
    Finding,
    JobCounts,
    Measurement,
    Point,
    Shape,
)
from calib_hw.fisher.measured.methods import DEFAULT_SAMPLES
from calib_hw.fisher.measured.readout_mitigation import ReadoutCalibration, bits_of
from calib_hw.fisher.measured.shift_rules import Term, merged_gates, shift_rule, single_gates, sweep_rule
from calib_hw.fisher.spsa import spsa_matrices, spsa_shifts

if TYPE_CHECKING:
    from calib_hw.fisher.measured.planner import Planner

_CONTRAST_NOTE = "It assumes that the test's own noise only lowers its contrast."
_COMPARED_NOTE = (
    "It is multiplied by {:.2f}, which allows for any copy that is less noisy than the sensor itself."
)
_UNCOMPARED_NOTE = (
    "It bounds F only for the better of the two copies, which were not compared with the sensor itself. "
    "That takes a circuit of gates alone, and a run folder that holds the settings for it."
)


@dataclass(frozen=True)
class OverlapRecipe:
    """A circuit of `calib_hw.circuits.overlaps`, and a rule that turns its overlaps into a curvature.

    SPSA has ``rows`` and ``directions``, as for `average_spsa`. The other rules have ``terms`` and
    ``jacobian``, as for `overlap_weights`, and their row 0 is the overlap at zero shift.
    """

    settings: list[Point]
    circuit: str
    rule: str
    step: float | None = None
    terms: list[tuple[int, int, int, float]] | None = None
    jacobian: list[list[float]] | None = None
    rows: list[list[int]] | None = None
    directions: list[list[list[int]]] | None = None
    analysis: Literal["overlaps"] = "overlaps"

    @classmethod
    def plan(cls, planner: Planner, circuit: str, rule: str) -> OverlapRecipe:
        request = planner.request
        state, at, angles = request.state, request.at, request.angles
        if rule == "spsa":
            shape = request.samples or DEFAULT_SAMPLES, 2, len(at)
            signs = np.where(np.random.default_rng(request.seed).random(shape) < 0.5, -1, 1)
            shifted = state.angles(at + spsa_shifts(signs[:, 0], signs[:, 1], request.step))
            rows = [[planner.overlap(circuit, other) for other in four] for four in shifted]
            return cls(planner.points, circuit, rule, request.step, rows=rows, directions=signs.tolist())
        terms: Iterable[Term]
        if rule == "direction":
            # Eq. 37 on both sides. The measured overlap at zero, in place of 1, removes its noise floor.
            step, jacobian = request.step, np.eye(1)
            shifts = state.angles(at + step * np.outer([0, 1, -1], request.unit_direction())) - angles
            terms = [Term(0, 0, by, size / step**2) for by, size in zip(shifts, (4, -2, -2), strict=True)]
        else:
            grouping, weigh = (merged_gates, sweep_rule) if rule == "sweep" else (single_gates, shift_rule)
            groups = grouping(state.jacobian(at))
            step, jacobian, terms = None, groups.jacobian, weigh(groups)
        planner.overlap(circuit, angles)
        placed = [(t.first, t.second, planner.overlap(circuit, angles + t.shift), t.weight) for t in terms]
        recipe = cls(planner.points, circuit, rule, step, placed, jacobian.tolist())
        if recipe.is_bound:
            planner.check_readout(circuit)
            planner.check_copies(circuit)
        return recipe

    @property
    def is_bound(self) -> bool:
        """Two copies ρ and σ give the curvature 2 Tr ∂ρ∂σ, which is at most √(F₀(ρ) F₀(σ))."""
        return self.circuit != "compute_and_reverse" and not self.step

    def analyse(self, tally: Tally, job: JobCounts) -> Finding:
        overlaps, variances = read_overlaps(tally, bits_of(tally.outcomes), self.circuit)
        step, freedom = self.step, np.inf
        if self.rows and step:
            rows, freedom = np.array(self.rows), len(self.rows) - 1
            value, stderr = average_spsa(overlaps, variances, rows, np.array(self.directions), step)
        else:
            value, stderr = _square(self._weights @ overlaps), _square(self._weights**2 @ variances) ** 0.5
        quantity = "curvature of the overlap" + (f" at a step of {step:g}" if step else "")
        notes = []
        if self.terms and 1 - overlaps[0] > 3 * np.sqrt(variances[0]):
            notes.append(
                f"The overlap at zero shift is {overlaps[0]:.3f}; a pure state and a perfect circuit give 1."
            )
            if step:
                floor = 4 * (1 - overlaps[0]) / step**2
                notes.append(f"That noise floor would add {floor:.3g} to Meyer's Eq. 37, and is subtracted.")
        shape: Shape = "direction" if self.rule == "direction" else "matrix"
        shots = int(tally.shots.sum())
        curvature = Measurement(
            quantity, "pure-state estimate", value, stderr, shots, (*notes,), shape, freedom
        )
        return self._bounds(curvature, tally, job) if self.is_bound else Finding(curvature)

    def _bounds(self, curvature: Measurement, tally: Tally, job: JobCounts) -> Finding:
        """A two-copy curvature as a bound for the sensor's own qubits: as read, and with readout undone."""
        curvature = replace(curvature, kind="lower bound", notes=(_CONTRAST_NOTE, *curvature.notes))
        bounds = {"": curvature}
        if job.noisy and job.readout.covers(self.circuit):
            value, stderr = self._mitigated(tally, self.circuit, job.readout)
            bounds["mitigated"] = replace(
                curvature, value=value, stderr=stderr, notes=(_CONTRAST_NOTE, MITIGATION_NOTE)
            )
        share = self._sensor_share(job)
        for name, bound in bounds.items():
            if share:
                factor, error = share
                bound = replace(
                    bound,
                    value=factor * bound.value,
                    stderr=np.hypot(factor * bound.stderr, error * bound.value),
                    # Noise can lower a factor of 1 but not raise it, so the interval reaches further up.
                    slack=np.minimum(error, 1 - factor) * bound.value,
                    notes=(*bound.notes, _COMPARED_NOTE.format(factor.diagonal().min())),
                )
            elif job.noisy:
                bound = replace(bound, kind="estimate", notes=(*bound.notes, _UNCOMPARED_NOTE))
            bounds[name] = bound.allowing_for_angle(job.sweep)
        return Finding(bounds.pop(""), bounds)

    def _sensor_share(self, job: JobCounts) -> tuple[Floats, Floats] | None:
        """`sensor_share` from the auxiliary settings, if they have been measured."""
        names = REVERSED_SENSOR, REVERSED_COPIES + self.circuit
        sensor, copies = (job.at((name, values) for _, values in self.settings) for name in names)
        if not (sensor and copies):
            return None
        width = len(sensor.outcomes[0])
        curvatures = [
            self._mitigated(sensor, names[0], job.readout),
            *(self._mitigated(copies, names[1], job.readout, slice(at, at + width)) for at in (0, width)),
        ]
        return sensor_share(*np.diagonal(curvatures, axis1=2, axis2=3).swapaxes(0, 1), seed=job.seed)

    def _mitigated(
        self, tally: Tally, circuit: str, calibration: ReadoutCalibration, bits: slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """The curvature with readout errors undone, and a standard error that holds the calibration's too."""

        def overlaps(readout: ReadoutCalibration) -> tuple[Floats, Floats]:
            return read_overlaps(tally, readout.true_bits(circuit, tally.outcomes)[:, bits], circuit)

        means, variances = overlaps(calibration)
        variance = self._weights**2 @ variances
        variance += sum(
            (self._weights @ (overlaps(moved)[0] - means)) ** 2 for moved in calibration.perturbed()
        )
        return _square(self._weights @ means), _square(variance) ** 0.5

    @cached_property
    def _weights(self) -> sparse.csr_array:
        return overlap_weights(np.array(self.terms), np.array(self.jacobian), len(self.settings))


def sensor_share(curvatures: Floats, errors: Floats, *, seed: Seed) -> tuple[Floats, Floats]:
    """The factor that keeps a two-copy curvature below the sensor's own F, and its standard error.

    If noise shrinks ∂ρ by c on the sensor's qubits and by c₁ and c₂ on the copies', the test gives c₁c₂F and
    the sensor has c²F. Compute-and-reverse gives A ∝ c² where the reverse is as noisy as the preparation,
    and A ∝ c where it is perfect. The factor min(1, A/A₁)·min(1, A/A₂) suffices in both cases.

    Args:
        curvatures: A, A₁ and A₂ for each parameter, shape (3, p), with their standard ``errors``.

    Returns:
        Two arrays of shape (p, p). An entry's factor is the geometric mean of its two parameters'.
    """

    def factor(values: Floats) -> Floats:
        sensor, *copies = np.maximum(values, np.finfo(float).tiny)
        root = np.sqrt(np.prod(sensor / np.maximum(copies, sensor), axis=0))
        return root[..., None] * root[..., None, :]

    # The factor has corners, so its error is found by drawing, to within 5%.
    noise = np.random.default_rng(seed).standard_normal((3, 200, curvatures.shape[1]))
    return factor(curvatures), factor(curvatures[:, None] + errors[:, None] * noise).std(axis=0)


def read_overlaps(tally: Tally, bits: Bools | Floats, circuit: str) -> tuple[Floats, Floats]:
    """Each row's overlap and its variance, from the outcomes' ``bits``: as read, or with readout undone.

    ``circuit`` names a two-copy test. Any other is compute-and-reverse, which returns to all zeros.
    """
    if circuit == "bell_test":
        first, second = np.hsplit(bits.astype(float), 2)
        values, least = np.prod(1.0 - 2 * first * second, axis=1), -1
    elif circuit == "swap_test":
        values, least = 1.0 - 2 * bits[:, 0], -1
    else:
        values, least = np.prod(1.0 - bits, axis=1), 0
    shots, total = tally.shots, tally.counts @ values
    # Half a shot at each extreme keeps an error bar where every shot agrees.
    mean = (total + (1 + least) / 2) / (shots + 1)
    square = (tally.counts @ values**2 + (1 + least**2) / 2) / (shots + 1)
    return total / shots, (square - mean**2) / shots


def overlap_weights(terms: Floats, jacobian: Floats, settings: int) -> sparse.csr_array:
    """The map from the settings' overlaps to the flattened JᵀFJ.

    A row (i, j, setting, weight) of ``terms`` adds to F[i, j] and F[j, i].
    """
    groups = len(jacobian)
    mirrored = terms[terms[:, 0] != terms[:, 1]][:, [1, 0, 2, 3]]
    *indices, weight = np.vstack([terms, mirrored]).T
    first, second, setting = np.array(indices, dtype=np.int64)
    over_groups = sparse.csr_array((weight, (first * groups + second, setting)), (groups**2, settings))
    return sparse.kron(sparse.csr_array(jacobian.T), sparse.csr_array(jacobian.T)) @ over_groups


def average_spsa(
    overlaps: Floats, variances: Floats, rows: Ints, directions: Floats, step: float
) -> tuple[Floats, Floats]:
    """The mean SPSA estimate, with a standard error that holds both shot noise and the luck of the draw.

    Args:
        overlaps: One for each setting, with ``variances``.
        rows: The settings at each sample's four shifts, shape (samples, 4). Samples may share settings.
        directions: Shape (samples, 2, p).
        step: ε.
    """
    samples = len(rows)
    first, second = directions[:, 0], directions[:, 1]
    estimates = spsa_matrices(overlaps[rows], first, second, step)
    total = np.zeros((len(overlaps), *estimates.shape[1:]))
    own_noise = np.zeros(estimates.shape[1:])
    for settings, one, other in zip(rows, first, second, strict=True):
        distinct = np.unique(settings)
        weights = spsa_matrices(1.0 * (distinct[:, None] == settings), one, other, step)
        total[distinct] += weights / samples
        own_noise += np.tensordot(variances[distinct], weights**2, 1) / samples
    shot_noise = np.tensordot(variances, total**2, 1)
    # The scatter between samples already holds the part of the shot noise that they do not share.
    luck = np.maximum(estimates.var(axis=0) - (own_noise - shot_noise), 0) / (samples - 1)
    return estimates.mean(axis=0), np.sqrt(shot_noise + luck)


def _square(flat: Floats) -> Floats:
    return flat.reshape(-1, isqrt(len(flat)))
