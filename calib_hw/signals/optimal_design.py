"""Choosing the circuits that teach most about a signal in a second of device time.

This is a locally optimal design. With the covariance Σ of all unknowns so far, n shots whose probability P
has the gradient g lower the weighted variance Σ_j a_j Σ_jj by

    n · Σ_j a_j (Σg)_j² / (P (1 − P) + n gᵀΣg).

Contrast, offset and decay are among the unknowns, so they get the shots that the signal needs them to have.
Each slot in turn goes to the circuit with the greatest such gain per second.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.models.formulas import TURN
from calib_hw.models.points import Points
from calib_hw.models.result import Fit
from calib_hw.signals.scans import Scan, Slots

# Radians of standard error in the fringe's phase. Longer circuits could land on the wrong slope.
_SAFE_PHASE = 0.6
# The lengths that are tried, as shares of the greatest that is of use. The gain is flat near its best.
_LENGTHS = np.r_[0, np.geomspace(1 / 32, 1, 21)]
_UNIFORM = 12.0  # the inverse variance of a uniform draw from a range of 1


def useful_length(scan: Scan, fit: Fit, spread: float) -> float:
    """The greatest length worth running, if the frequency is known to within ``spread`` cycles per unit."""
    reach = (8 if scan.kind == "decay" else 2) * fit.parameters["decay_time"].value
    safe = np.inf if scan.kind == "decay" else _SAFE_PHASE / (TURN * spread)
    return max(min(scan.longest, reach, safe), min(4 * scan.shortest, scan.longest))


def best_slots(
    scan: Scan,
    fit: Fit,
    given: Slots,
    count: int,
    shots: int,
    *,
    shot_seconds: float,
    spread: float,
    pooled: bool,
) -> Slots:
    """The ``given`` slots and the best others, ``count`` in all, each of ``shots`` shots.

    Args:
        shot_seconds: The time of a shot at length zero.
        spread: How well the first unknown is known, as a standard error of its fitted coordinate. The gain
            is averaged over that doubt.
        pooled: Whether the new counts will be fitted together with those of ``fit``.
    """
    curve, options = fit.curve, _candidates(scan, fit, useful_length(scan, fit, spread))
    old, domain = curve.points, curve.domain
    every = Slots(old.x, old.phases) + given + options
    held = np.r_[old.shots * pooled, np.full(len(given), shots)]
    counts = np.full((1, len(every), 2), shots)
    tried = replace(curve, points=Points(old.axes, every.lengths[:, None], every.phases, counts, old.outcome))
    thetas = fit.theta + np.outer([0, -1.2, 1.2], np.eye(len(domain))[0] * spread)
    if scan.kind != "decay":
        # A circuit that is too long loses more than one that is as much too short, so the decay is overrated.
        decay_time = fit.parameters["decay_time"]
        thetas[:, 1] += 0.5 * min(decay_time.stderr / decay_time.value**2, 1 / scan.longest + thetas[0, 1])
    p, slopes = tried.with_slopes(domain.confine(thetas))
    free = np.array([fit.parameters[name].stderr > 0 for name in curve.names])
    # Each unknown is in units of its range, and each gradient in standard errors of one shot.
    gradients = slopes * (domain.width * free) / np.sqrt(p * (1 - p))[:, :, None]
    known, new = gradients[:, : len(held)], gradients[:, len(held) :]
    information = (known.transpose(0, 2, 1) * held) @ known + _UNIFORM * np.eye(len(domain))
    aims = np.array([scan.aims.get(name, 0) for name in curve.names]) * domain.width**2
    seconds = shot_seconds + scan.unit_seconds * options.lengths
    chosen = _exchange(new * np.sqrt(shots), np.linalg.inv(information), aims, seconds, count - len(given))
    return given + Slots(options.lengths[chosen], options.phases[chosen])


def _candidates(scan: Scan, fit: Fit, longest: float) -> Slots:
    """At each length, both slopes of the fringe, its top and its bottom."""
    lengths = np.unique(scan.rounded(longest * _LENGTHS))
    if scan.kind == "ramsey":
        fringe = TURN * fit.parameters["frequency"].value * lengths + fit.parameters["phase"].value
        return Slots(np.repeat(lengths, 4), (fringe[:, None] + np.arange(4) * TURN / 4).ravel() % TURN)
    if scan.kind == "rabi":
        near = np.r_[(lengths[:, None] - np.arange(4)).ravel(), lengths[-1] - np.arange(16)]
        lengths = np.unique(scan.rounded(near))
    return Slots(lengths, np.zeros(len(lengths)))


def _exchange(gradients: Floats, covariance: Floats, aims: Floats, seconds: Floats, count: int) -> list[int]:
    """``count`` of the c candidates, whose gradients (d, c, p) are at d guesses of the unknowns.

    An early choice is made without knowing the later ones, so each is then taken out and made again.
    """

    def updated(candidate: int, sign: int) -> Floats:
        gradient = gradients[:, candidate, :, None]
        pull = covariance @ gradient
        return covariance - pull * pull.mT / (sign + gradient.mT @ pull)

    chosen: list[int] = []
    for _ in range(2 * count):
        if len(chosen) == count:
            covariance = updated(chosen.pop(0), -1)
        pulls = gradients @ covariance
        gains = pulls**2 @ aims / (1 + np.einsum("dcp,dcp->dc", pulls, gradients))
        chosen.append(int((gains.sum(axis=0) / seconds).argmax()))
        covariance = updated(chosen[-1], 1)
    return chosen
