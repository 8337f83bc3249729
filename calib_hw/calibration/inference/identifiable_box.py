"""Where a response identifies several unknowns, and which combination of them it cannot identify at all."""

from __future__ import annotations

import numpy as np

from calib_hw.calibration.inference.branches import DEPTH, confusable
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Domain
from calib_hw.errors import InputError, TooFewShotsError
from calib_hw.likelihood.model import Model
from calib_hw.likelihood.scoring import climb

_TRIALS = 1500  # pairs of a point and a start, from which its twin is sought
_CUTS = np.linspace(0.02, 0.8, 40)  # the shares of a side that one step may cut away
_MOST_STEPS = 16


def refuse_blind_combination(response: BaseResponse, domain: Domain) -> None:
    """Refuse a response whose Fisher matrix is singular over most of the domain, and name its null direction.

    An eigenvalue counts as zero below a millionth of the largest, or where crossing the whole domain along
    its eigenvector moves the counts by less than the calibration can tell from its own error.
    """
    points = domain.centres([5] * len(domain))
    values, vectors = np.linalg.eigh(response.fisher(points) * np.outer(domain.width, domain.width))
    noise = (4 * DEPTH) ** 2 * response.calibration_variance(points)
    if np.mean(values[:, 0] > np.maximum(1e-6 * values[:, -1], noise)) >= 0.5:
        return
    null = vectors[len(points) // 2, :, 0]
    moved = np.flatnonzero(np.abs(null) > 0.1)
    steps = (null * domain.width)[moved]
    if len(moved) == 1:
        change = f"changing {domain.names[moved[0]]}"
    else:
        ratio = " : ".join(f"{step / steps[0]:.2g}" for step in steps)
        change = f"changing {' and '.join(domain.names[axis] for axis in moved)} in the ratio {ratio}"
    raise (TooFewShotsError if np.median(noise) > 1e-9 else InputError)(
        f"The sensor cannot tell {', '.join(domain.names)} apart: {change} leaves the counts as they are. "
        f"Add a circuit or a readout that responds to that change, or hold one of the unknowns fixed."
    )


def find_twins(response: BaseResponse, domain: Domain) -> Floats:
    """Pairs of distant points that give much the same counts, shape (m, 2, p).

    The likelihood of a point's own probabilities is climbed from a random start. It ends at the point
    itself, at a twin, or at a lesser peak whose counts differ.
    """
    model = Model(tuple(response.circuits.values()), domain)
    points, starts = domain.at(np.random.default_rng(0).random((2, _TRIALS, len(domain))))
    twins = climb(model, 1e4 * model.probabilities(points), starts)
    line = points + np.linspace(0, 1, 9)[:, None, None] * domain.difference(twins, points)
    roots = np.array([2 * np.sqrt(response.probabilities(domain.confine(step))) for step in line])
    along = np.linalg.norm(np.diff(roots, axis=0), axis=2).sum(axis=0)
    straight = np.linalg.norm(roots[-1] - roots[0], axis=1)
    alike = confusable(straight, along, response.calibration_variance(points) + 1e-6)
    return np.stack([points, twins], axis=1)[alike]


def widest_box(response: BaseResponse, domain: Domain) -> Domain:
    """A part of ``domain`` that holds no twins. Each cut parts the most pairs for its size."""
    for _ in range(_MOST_STEPS):
        if not len(twins := find_twins(response, domain)):
            return domain
        shares = (twins - domain.low) / domain.width
        # A pair is parted by a cut from one side if just one of its points is cut away.
        depths = np.stack([shares, 1 - shares])[..., None] < _CUTS
        parted = (depths[:, :, 0] ^ depths[:, :, 1]).mean(axis=1)
        side, axis, cut = np.unravel_index((parted**2 / np.sqrt(_CUTS)).argmax(), parted.shape)
        corners = np.array([domain.low, domain.high])
        corners[side, axis] += (1 - 2 * side) * _CUTS[cut] * domain.width[axis]
        domain = domain.over(*corners)
    raise InputError(
        f"{describe_twins(domain, twins)}; sweep a smaller region, or name a range for each unknown."
    )


def describe_twins(domain: Domain, twins: Floats) -> str:
    farthest = np.linalg.norm((twins[:, 0] - twins[:, 1]) / domain.width, axis=1).argmax()
    one, other = (", ".join(f"{value:.4g}" for value in point) for point in twins[farthest])
    return f"({', '.join(domain.names)}) = ({one}) and ({other}) give much the same counts"
