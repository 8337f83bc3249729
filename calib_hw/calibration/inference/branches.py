"""Where a response identifies θ: its branches, and the angles on other branches that look the same.

Distances are in the Fisher metric, in which ν shots resolve 1/√ν. Two angles are confusable when the
straight distance between their distributions is a small part of the arc length along the response.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Bools, Floats
from calib_hw.data.domain import Range
from calib_hw.likelihood.likelihood import Likelihood

# Two angles are confusable where the straight distance is below this share of the arc length, or of 1. It is
# a convention: at 0.4, telling them apart takes six times the shots that the Fisher information promises.
NEAR = 0.4
# A fold is real once it is this many of the calibration's own standard errors deep.
DEPTH = 3.0


def confusable(straight: Floats, along: Floats, variance: Floats) -> Bools:
    """Whether points are near, though apart along the response by more than the calibration's error."""
    return (straight < NEAR * np.minimum(along, 1)) & (along > 2 * DEPTH * np.sqrt(variance))


def find_branches(response: BaseResponse, within: Range) -> list[Range]:
    """``within``, cut wherever the response turns back on itself or comes round again."""
    share = (within[1] - within[0]) / response.domain.width[0]
    nodes = max(len(circuit.grid) for circuit in response.circuits.values())
    theta = np.linspace(*within, max(int(2 * share * nodes), 257))
    points, arc = fisher_path(response, theta)
    variance = response.calibration_variance(theta)
    cuts, start = [within[0]], 0
    for end in range(2, len(theta)):
        along = arc[end] - arc[start:end]
        straight = np.linalg.norm(points[start:end] - points[end], axis=1)
        (twins,) = np.nonzero(confusable(straight, along, np.minimum(variance[start:end], variance[end])))
        if len(twins):
            between = np.linspace(theta[start + twins[-1]], theta[end], 259)[1:-1]
            fisher = response.fisher(between)
            turns = along[twins[-1]] < 1 or fisher.min() < NEAR**2 * fisher.max()
            cuts.append(float(between[fisher.argmin()] if turns else theta[end - 1]))
            start = int(np.searchsorted(theta, cuts[-1]))
    return list(pairwise([*cuts, within[1]]))


def widest_branch(response: BaseResponse, branches: list[Range], preferred: Range | None = None) -> Range:
    """The widest branch with a fair signal. Of near equals, the first of those most in ``preferred``."""
    lengths = np.array([fisher_path(response, np.linspace(*branch, 33))[1][-1] for branch in branches])
    low, high = np.array(branches).T
    widths = (high - low) * (lengths >= lengths.max() / 2)
    overlap = np.zeros(len(branches))
    if preferred:
        overlap = np.maximum(np.minimum(high, preferred[1]) - np.maximum(low, preferred[0]), 0)
    return branches[int(np.where(widths >= 0.93 * widths.max(), overlap, -1).argmax())]


def twins_on_branches(response: BaseResponse, branches: list[Range], theta: Floats) -> Floats:
    """For each θ, the angle on each other branch that gives much the same counts, or NaN. Shape (n, b)."""
    probabilities = response.probabilities(theta)
    aliases = np.full((len(theta), len(branches)), np.nan)
    for column, (low, high) in enumerate(branches):
        if not (elsewhere := (theta < low) | (theta > high)).any():
            continue
        twin = Likelihood(response, (low, high)).mean_peak(probabilities)
        straight = 2 * np.linalg.norm(np.sqrt(response.probabilities(twin)) - np.sqrt(probabilities), axis=1)
        between = np.linspace(min(low, theta.min(initial=low)), max(high, theta.max(initial=high)), 1025)
        arc = fisher_path(response, between)[1]
        along = np.abs(np.interp(twin, between, arc) - np.interp(theta, between, arc))
        # A branch cut short by the end of the sweep offers its last angle, which is no twin.
        reached = (twin > low) & (twin < high) | (
            straight**2 < DEPTH**2 * response.calibration_variance(twin)
        )
        alike = elsewhere & reached & (straight < NEAR * np.minimum(along, 1))
        aliases[alike, column] = twin[alike]
    return aliases


def fisher_path(response: BaseResponse, theta: Floats) -> tuple[Floats, Floats]:
    """Points (n, D) whose distances are Fisher distances, and the arc length along them (n,)."""
    points = 2 * np.sqrt(response.probabilities(theta))
    return points, np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]
