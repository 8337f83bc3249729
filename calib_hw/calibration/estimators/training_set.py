"""The default network's training set: counts drawn from the response, each labelled by its likeliest θ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from calib_hw.calibration.estimators.features import Features
from calib_hw.calibration.inference.likelihood import Likelihood, blocks
from calib_hw.calibration.inference.priors import Prior
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats, Ints

SHOT_RANGE = (10.0, 1e6)
_NODES = 1025
_AT_BENDS = 0.15  # the share of draws placed where the response bends
_BY_PRIOR = 0.4


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """n draws, at angles all over the range and numbers of shots all over `SHOT_RANGE`.

    Attributes:
        features: What turned the counts into ``inputs``.
        inputs: Shape (n, features).
        labels: The MLE of each draw, or its MAP given a prior. The true θ would be a far noisier label.
        tolerances: The standard error of each label, from shot noise and the calibration's own error. The
            network's errors are measured in it.
        shots: Shape (n,).
    """

    features: Features
    inputs: Floats
    labels: Floats
    tolerances: Floats
    shots: Ints


def draw_training_set(
    response: Response,
    theta_range: tuple[float, float],
    prior: Prior | None,
    *,
    draws: int,
    rng: np.random.Generator,
) -> TrainingSet:
    prior = prior or Prior()
    nodes = np.linspace(*theta_range, _NODES)
    curve, belief = response.probabilities(nodes), prior.shares(nodes)
    features = Features.for_curve(curve[::4], SHOT_RANGE if np.ptp(belief) else None)

    # In square roots, distance along the curve is half the statistical distance ∫√F dθ.
    chords = np.diff(np.sqrt(curve), axis=0)
    lengths = np.linalg.norm(chords, axis=1) + 1e-12
    theta = _angles(nodes, chords / lengths[:, None], belief, draws)
    shots = rng.permutation(np.geomspace(*SHOT_RANGE, num=draws)).astype(np.int64)
    likelihood = Likelihood(response, theta_range, prior)
    inputs, labels = [], []
    for block in blocks(draws, len(response.outcomes)):
        counts = rng.multinomial(shots[block], _plausible(response, theta[block], rng))
        inputs.append(features(counts))
        labels.append(likelihood.peak(counts))

    worth = 1 / (1 / shots + 1 / SHOT_RANGE[1] + response.calibration_variance(theta))
    errors = _standard_errors(nodes, np.r_[0, np.cumsum(2 * lengths)], theta, worth)
    prior_variance = belief @ (nodes - belief @ nodes) ** 2 + (nodes[1] - nodes[0]) ** 2
    tolerances = 1 / np.sqrt(1 / errors**2 + 1 / prior_variance)
    return TrainingSet(features, np.vstack(inputs), np.concatenate(labels), tolerances, shots)


def _plausible(response: Response, theta: Floats, rng: np.random.Generator) -> Floats:
    """Probabilities that the sensor may really have, shape (n, D).

    Near zero the fit holds an outcome at its floor, where the sensor may give it far less often, or more.
    """
    shifts = rng.normal(size=(len(theta), len(response.outcomes))) + 1.5 * rng.normal(size=(len(theta), 1))
    shifted = np.maximum(response.probabilities(theta) + shifts * response.floor, 1e-12)
    return shifted / shifted.sum(axis=1, keepdims=True)


def _angles(nodes: Floats, tangents: Floats, belief: Floats, draws: int) -> Floats:
    """Angles everywhere, with more where the prior expects them and where a probability touches zero."""
    bends = np.r_[0, np.linalg.norm(np.diff(tangents, axis=0), axis=1), 0] + 1e-12
    bends = np.convolve(bends, np.hanning(len(nodes) // 20), mode="same")
    density = (1 - _AT_BENDS - _BY_PRIOR) / len(nodes) + _AT_BENDS * bends / bends.sum() + _BY_PRIOR * belief
    cumulative = np.r_[0, np.cumsum(density[1:] + density[:-1])]
    return np.interp(np.linspace(0, cumulative[-1], draws), cumulative, nodes)


def _standard_errors(nodes: Floats, distance: Floats, theta: Floats, shots: Floats) -> Floats:
    """1/√(νF), with √F averaged over the reach of the shot noise, so that it is finite where F is zero."""
    reach = 1 / np.sqrt(shots)
    here = np.interp(theta, nodes, distance)
    below, above = np.maximum(here - reach, 0), np.minimum(here + reach, distance[-1])
    return reach * (np.interp(above, distance, nodes) - np.interp(below, distance, nodes)) / (above - below)
