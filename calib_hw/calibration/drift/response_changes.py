"""How the responses of many runs differ from one of them. It needs no counts, so a year's runs are quick."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calib_hw.calibration.accuracy.tested_points import dispersion, middle_domain
from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.drift.shift_and_contrast import circuit_probabilities, fit_shift_and_contrast
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Floats
from calib_hw.data.domain import as_theta
from calib_hw.errors import InputError
from calib_hw.likelihood.likelihood import Likelihood

_NODES = 40  # at which two responses are compared
_BIAS_NODES = {1: 7, 2: 3, 3: 3, 4: 2}  # along each axis, by the number of unknowns
_TYPICAL = 0.25  # a convention: the change of contrast within which two runs count as alike


@dataclass(frozen=True, eq=False)
class ResponseChange:
    """One run against the reference.

    Attributes:
        change: The offset of each unknown, then the relative change of contrast, shape (p + 1,).
        stderr: From this run's shot noise. The reference's is the same for every run, and is left out.
        theta: Points across the middle of the reference's range, less the offset.
        probabilities: This run's there, in the reference's columns.
    """

    change: Floats
    stderr: Floats
    theta: Floats
    probabilities: Floats


class Reference:
    """The calibration against which the runs of a series are measured."""

    def __init__(self, calibration: Calibration) -> None:
        self.response, self.domain = calibration.response, calibration.domain
        self._likelihood = Likelihood(self.response, self.domain)
        self._middle = middle_domain(self.domain).grid(_BIAS_NODES[len(self.domain)])

    def change_to(self, other: BaseResponse, shots: int) -> ResponseChange:
        """Fit the reference to the counts that ``other`` expects of its ``shots``, spread evenly."""
        domain, covered = self.domain, other.domain
        if sorted(other.circuits) != sorted(self.response.circuits) or len(covered) != len(domain):
            raise InputError("Its circuits or unknowns are not those of the other runs.")
        if ((common := domain.overlap(covered)).width <= 0).any():
            raise InputError("Its sweep does not reach the range of the other runs.")
        theta = common.spread(_NODES)
        expected = self._probabilities(other, theta)
        start = np.median(domain.difference(self._likelihood.nearest_node(shots * expected), theta), axis=0)
        worth = shots / len(theta) / len(other.circuits) / max(dispersion(other), 1)
        fit = fit_shift_and_contrast(self.response, theta, worth * expected, common, start=start)
        if np.isinf(fit.variance[0]) or abs(fit.change[-1]) > 1:
            raise InputError("Its response has another shape, which no offset or contrast describes.")

        # The offset is taken out first, so that the end of the range does not cap the bias of a large one.
        aligned = self._middle - fit.change[:-1]
        aligned = np.clip(
            np.where(domain.circular, domain.confine(aligned), aligned), covered.low, covered.high
        )
        return ResponseChange(fit.change, np.sqrt(fit.variance), aligned, self._probabilities(other, aligned))

    def biases(self, runs: Sequence[ResponseChange]) -> Floats:
        """What the reference would get wrong on each run's counts, across its middle, shape (n, m, p).

        It is the offset, plus F⁻¹ Σ s P for the reference's scores s and the run's probabilities P. That is
        first order in the rest of the change, so that a steady drift gives a straight line, which can be
        extended.
        """
        domain, offsets = self.domain, np.array([run.change[:-1] for run in runs])[:, None]
        shifted = np.array([run.theta for run in runs]).reshape(len(runs), -1, len(domain)) + offsets
        theta = domain.confine(as_theta(shifted.reshape(-1, len(domain))))
        ours = circuit_probabilities(self.response, theta)
        scores = self.response.scores(theta).reshape(*ours.shape, -1)
        fisher = np.einsum("no,nop,noq->npq", ours, scores, scores)
        pull = np.einsum("no,nop->np", np.vstack([run.probabilities for run in runs]), scores)
        return offsets + (np.linalg.pinv(fisher) @ pull[..., None]).reshape(shifted.shape)

    def _probabilities(self, other: BaseResponse, theta: Floats) -> Floats:
        """In the reference's columns. A rare outcome may be missing from either."""
        parts = []
        for name, ours in self.response.circuits.items():
            theirs = other.circuits[name]
            position = {outcome: column for column, outcome in enumerate(theirs.outcomes)}
            columns = [position.get(outcome, -1) for outcome in ours.outcomes]
            part = np.pad(theirs.probabilities(theta), ((0, 0), (0, 1)))[:, columns]
            if part.sum(axis=1).mean() < 0.5:
                raise InputError("Its outcomes are not those of the other runs.")
            parts.append(part / part.sum(axis=1, keepdims=True))
        return np.hstack(parts)


def first_typical(calibrations: Sequence[Calibration]) -> int:
    """The index of the first whose shape and contrast most others share, or else of the most typical."""

    def apart(reference: Reference, other: Calibration) -> float:
        try:
            return abs(reference.change_to(other.response, 10_000).change[-1])
        except InputError:
            return np.inf

    medians = []
    for reference in map(Reference, calibrations):
        medians.append(np.median([apart(reference, other) for other in calibrations]))
        if medians[-1] < _TYPICAL:
            break
    return int(np.argmin(medians))
