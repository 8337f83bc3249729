"""Training a small tanh network to a fraction of a standard error, by Levenberg-Marquardt.

An estimator that is efficient at 100,000 shots must be right to a part in 10,000 of its range. Adam stalls
far above that; a second-order method on a few hundred weights gets there in under a second. Each round
works on a batch of the examples that are fitted worst, which is what teaches the network the sharp turns
where an outcome's probability touches zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from sklearn.neural_network import MLPRegressor

from calib_hw.calibration.estimators.weights import assemble
from calib_hw.data.arrays import Ints

# Single precision doubles the speed, and rounds to a thousandth of the smallest tolerance.
Singles = NDArray[np.float32]

_STEPS_A_ROUND = 8
_BATCH_A_WEIGHT = 5
_FIRST_DAMPING = 0.1
_DAMPING_TRIES = 12
_PROBE = 0.3  # of a step: where the curvature along it is measured
_OUTLIER = 3  # tolerances: an example that is further out is no likelier to join a batch


@dataclass(frozen=True)
class Examples:
    """What the network is to learn.

    Attributes:
        inputs: Standardised features, one column for each example, shape (features, n).
        labels: In [-1, 1], shape (n,). Any output beyond an end matches a label at that end.
        tolerances: The error in each label that counts as one unit of misfit, shape (n,).
    """

    inputs: Singles
    labels: Singles
    tolerances: Singles

    def take(self, chosen: Ints) -> Examples:
        return Examples(self.inputs.take(chosen, axis=1), self.labels[chosen], self.tolerances[chosen])

    def residuals(self, outputs: Singles) -> Singles:
        beyond_its_end = (np.abs(self.labels) >= 1) & (outputs * self.labels > 1)
        return np.where(beyond_its_end, 0, (outputs - self.labels) / self.tolerances)


def misfit(residuals: Singles) -> float:
    """The mean square for small residuals, but linear in large ones (pseudo-Huber).

    The likelihood's maximum jumps where two angles fit equally well, and no smooth network can follow it.
    """
    return 2 * float(np.mean(np.sqrt(1 + residuals.astype(float) ** 2) - 1))


def train(
    examples: Examples, layers: Sequence[int], *, rounds: int, goal: float, rng: np.random.Generator
) -> tuple[MLPRegressor, Singles]:
    """The best network found in ``rounds``, or the first with a misfit below ``goal``, and its residuals."""
    shape = _Shape((len(examples.inputs), *layers, 1))
    weights, damping = shape.random_weights(rng), _FIRST_DAMPING
    residuals = examples.residuals(shape.forward(weights, examples.inputs)[-1][0])
    best = misfit(residuals), weights, residuals
    for _ in range(rounds):
        batch = examples.take(_worst_fitted(residuals, _BATCH_A_WEIGHT * len(weights), rng))
        weights, damping = _descend(shape, weights, batch, damping)
        residuals = examples.residuals(shape.forward(weights, examples.inputs)[-1][0])
        best = min(best, (misfit(residuals), weights, residuals), key=lambda entry: entry[0])
        if best[0] < goal:
            break
    matrices = shape.matrices(best[1])
    return assemble([m[:, :-1].T for m in matrices], [m[:, -1] for m in matrices], "tanh"), best[2]


@dataclass(frozen=True)
class _Shape:
    """The layers' widths, which say how one flat vector of weights is read."""

    widths: tuple[int, ...]

    def matrices(self, weights: Singles) -> list[Singles]:
        """Views of shape (units, inputs + 1, ...) for each layer. The last column is the bias."""
        views, start = [], 0
        for inputs, units in pairwise(self.widths):
            stop = start + units * (inputs + 1)
            views.append(weights[start:stop].reshape(units, inputs + 1, *weights.shape[1:]))
            start = stop
        return views

    def random_weights(self, rng: np.random.Generator) -> Singles:
        """Hidden units that already bend, under an output that is nearly flat."""
        layers = [rng.normal(0, 2 / np.sqrt(n + 1), units * (n + 1)) for n, units in pairwise(self.widths)]
        return np.concatenate([*layers[:-1], layers[-1] / 10], dtype=np.float32)

    def forward(self, weights: Singles, inputs: Singles) -> list[Singles]:
        """The activity of every layer, from the inputs to the output, each of shape (width, n)."""
        activities = [inputs]
        for matrix in self.matrices(weights):
            signal = matrix[:, :-1] @ activities[-1]
            signal += matrix[:, -1:]
            activities.append(
                np.tanh(signal, out=signal) if len(activities) < len(self.widths) - 1 else signal
            )
        return activities

    def jacobian(self, weights: Singles, activities: list[Singles], scale: Singles) -> Singles:
        """The derivative of ``scale`` × output by each weight, shape (weights, n)."""
        jacobian = np.empty((len(weights), len(scale)), dtype=np.float32)
        sensitivity = scale[None]
        layers = zip(self.matrices(weights), self.matrices(jacobian), activities[:-1], strict=True)
        for matrix, block, below in reversed(list(layers)):
            np.multiply(sensitivity[:, None], below, out=block[:, :-1])
            block[:, -1] = sensitivity
            sensitivity = (matrix[:, :-1].T @ sensitivity) * (1 - below**2)
        return jacobian


def _worst_fitted(residuals: Singles, size: int, rng: np.random.Generator) -> Ints:
    """About ``size`` examples: half of them chosen by their error, half at random."""
    errors = np.minimum(np.abs(residuals), _OUTLIER)
    chances = size * (errors / errors.sum() + 1 / len(errors)) / 2
    return np.flatnonzero(rng.random(len(errors)) < chances)


def _descend(shape: _Shape, weights: Singles, batch: Examples, damping: float) -> tuple[Singles, float]:
    """One round of steps with geodesic acceleration (Transtrum and Sethna, arXiv:1201.5885)."""
    activities = shape.forward(weights, batch.inputs)
    identity = np.eye(len(weights), dtype=np.float32)
    for _ in range(_STEPS_A_ROUND):
        outputs = activities[-1][0]
        residuals = batch.residuals(outputs)
        robustness = (residuals != 0) / np.sqrt(np.sqrt(1 + residuals**2))
        scale = robustness / batch.tolerances
        jacobian = shape.jacobian(weights, activities, scale)
        curvature, gradient = jacobian @ jacobian.T, jacobian @ (robustness * residuals)
        unit, before = float(curvature.diagonal().mean()), misfit(residuals)
        for _ in range(_DAMPING_TRIES):
            try:
                factor = cho_factor((curvature + damping * unit * identity).T, check_finite=False)
            except LinAlgError:
                damping *= 3
                continue
            velocity = -cho_solve(factor, gradient, check_finite=False)
            probed = shape.forward(weights + _PROBE * velocity, batch.inputs)[-1][0]
            bend = ((probed - outputs) * scale / _PROBE - velocity @ jacobian) / _PROBE
            trial = weights + velocity - cho_solve(factor, jacobian @ bend, check_finite=False)
            tried = shape.forward(trial, batch.inputs)
            if misfit(batch.residuals(tried[-1][0])) < before:
                weights, activities, damping = trial, tried, damping / 3
                break
            damping *= 3
        else:
            return weights, _FIRST_DAMPING
    return weights, damping
