"""The overlap methods: F = −2 ∂²f for a pure state, with f its overlap with a shifted copy (Eq. 34-40)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy import sparse

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.tally import Tally
from calib_hw.fisher.measured.measurement import (
    Finding,
    Kind,
    Measurement,
    MethodCounts,
    Point,
    Shape,
    bits_of,
)
from calib_hw.fisher.measured.methods import DEFAULT_SAMPLES
from calib_hw.fisher.measured.shift_rules import Term, merged_gates, shift_rule, single_gates, sweep_rule
from calib_hw.fisher.spsa import spsa_matrices, spsa_shifts

if TYPE_CHECKING:
    from calib_hw.fisher.measured.planner import Planner


@dataclass(frozen=True)
class OverlapRecipe:
    """A circuit of `calib_hw.circuits.overlaps`, and a rule that turns its overlaps into a curvature.

    SPSA has ``rows`` and ``directions``, as for `average_spsa`. The other rules have ``terms`` and
    ``jacobian``, as for `weigh_overlaps`, and their row 0 is the overlap at zero shift.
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
            draws = np.random.default_rng(request.seed).random(
                (request.samples or DEFAULT_SAMPLES, 2, len(at))
            )
            signs = np.where(draws < 0.5, -1, 1)
            shifted = state.angles(at + spsa_shifts(signs[:, 0], signs[:, 1], request.step))
            rows = [[planner.overlap(circuit, other) for other in four] for four in shifted]
            return cls(planner.points, circuit, rule, request.step, rows=rows, directions=signs.tolist())
        terms: Iterator[Term]
        if rule == "direction":
            # Eq. 37 on both sides. The measured overlap at zero, in place of 1, removes its noise floor.
            step, jacobian = request.step, np.eye(1)
            shifts = state.angles(at + step * np.outer([0, 1, -1], request.unit_direction())) - angles
            terms = (
                Term(0, 0, shift, size / step**2) for shift, size in zip(shifts, (4, -2, -2), strict=True)
            )
        else:
            groups = (merged_gates if rule == "sweep" else single_gates)(state.jacobian(at))
            step, jacobian, terms = (
                None,
                groups.jacobian,
                (sweep_rule if rule == "sweep" else shift_rule)(groups),
            )
        planner.overlap(circuit, angles)
        placed = [(t.first, t.second, planner.overlap(circuit, angles + t.shift), t.weight) for t in terms]
        return cls(planner.points, circuit, rule, step, placed, jacobian.tolist())

    def analyse(self, data: MethodCounts) -> Finding:
        overlaps, variances = read_overlaps(data.tally, self.circuit)
        step, freedom = self.step, np.inf
        if self.rows and step:
            value, stderr = average_spsa(
                overlaps, variances, np.array(self.rows), np.array(self.directions), step
            )
            freedom = len(self.rows) - 1
        else:
            value, stderr = weigh_overlaps(overlaps, variances, np.array(self.terms), np.array(self.jacobian))
        kind: Kind = "pure-state estimate"
        quantity = "curvature of the overlap" + (f" at a step of {step:g}" if step else "")
        notes = []
        if self.circuit != "compute_and_reverse" and not step:
            kind = "lower bound"
            notes.append("It assumes two equal copies, and a test whose own noise only lowers its contrast.")
        if self.terms and 1 - overlaps[0] > 3 * np.sqrt(variances[0]):
            notes.append(
                f"The overlap at zero shift is {overlaps[0]:.3f}; a pure state and a perfect circuit give 1."
            )
            if step:
                floor = 4 * (1 - overlaps[0]) / step**2
                notes.append(
                    f"That noise floor, which would add {floor:.3g} to Meyer's Eq. 37, is subtracted."
                )
        shape: Shape = "direction" if self.rule == "direction" else "matrix"
        return Finding(Measurement(quantity, kind, value, stderr, data.shots, tuple(notes), shape, freedom))


def read_overlaps(tally: Tally, circuit: str) -> tuple[Floats, Floats]:
    """Each row's overlap and its variance, for a circuit named as in `calib_hw.circuits.overlaps`."""
    bits = bits_of(tally.outcomes)
    if circuit == "bell_test":
        first, second = np.hsplit(bits, 2)
        success = (first & second).sum(axis=1) % 2 == 0
    else:
        success = ~bits.any(axis=1)
    shots = tally.shots
    successes = tally.counts @ success.astype(np.int64)
    # Half a shot on each side keeps an error bar where every shot agrees.
    smoothed = (successes + 0.5) / (shots + 1)
    scale = 1 if circuit == "compute_and_reverse" else 2
    return 1 - scale * (1 - successes / shots), scale**2 * smoothed * (1 - smoothed) / shots


def weigh_overlaps(
    overlaps: Floats, variances: Floats, terms: Floats, jacobian: Floats
) -> tuple[Floats, Floats]:
    """JᵀFJ and its standard error. A row (i, j, setting, weight) of ``terms`` adds to F[i, j] and F[j, i]."""
    groups, size = jacobian.shape
    mirrored = terms[terms[:, 0] != terms[:, 1]][:, [1, 0, 2, 3]]
    *indices, weight = np.vstack([terms, mirrored]).T
    first, second, setting = np.array(indices, dtype=np.int64)
    over_groups = sparse.csr_array((weight, (first * groups + second, setting)), (groups**2, len(overlaps)))
    weights = sparse.kron(sparse.csr_array(jacobian.T), sparse.csr_array(jacobian.T)) @ over_groups
    return (weights @ overlaps).reshape(size, size), np.sqrt(weights**2 @ variances).reshape(size, size)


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
