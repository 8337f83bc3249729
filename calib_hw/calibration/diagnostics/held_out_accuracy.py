"""An estimator's accuracy as measured on count vectors that it was not trained on."""

import numpy as np

from calib_hw.calibration.diagnostics.accuracy import Accuracy, excess_doubt
from calib_hw.calibration.diagnostics.tested_points import (
    diagonal,
    information,
    middle,
    relative_fisher_error,
)
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.domain import Domain, Range

# These set the number of dots in a figure. The standard errors allow for them.
_MAX_BINS, _LEAST_IN_A_BIN = 25, 8
_BY_ANGLE = ("theta", "bias", "bias_stderr", "ratio", "ratio_stderr", "fisher", "fisher_stderr")


def measured_accuracy(
    name: str,
    estimates: Floats,
    truth: Floats,
    *,
    shots: int,
    response: Response,
    theta_range: Domain | Range,
) -> Accuracy:
    """From n estimates of known values, each made from ``shots`` shots.

    The score is the mean of ν eᵀFe / p over the errors e at values in the `middle`.
    """
    domain = Domain.of(theta_range)
    errors = domain.difference(estimates, truth).reshape(len(truth), -1)
    points, point = np.unique(truth, axis=0, return_inverse=True)
    fisher, central = shots * information(response, points)[point], middle(truth, domain)
    ratios = np.einsum("np,npq,nq->n", errors, fisher, errors) / len(domain)
    near, where = truth[central], point[central]
    # All estimates share the calibration's error, which is twice as large in one from half the shots.
    doubt = shots * excess_doubt(response, near, 2 * response.calibration_variance(near)).mean()
    shared = doubt / max(ratios[central].mean(), 1)
    with_fisher = np.hypot(shared, relative_fisher_error(response, near))
    score, score_stderr = _mean_square(ratios[central], where, bound=1, shared=with_fisher)
    bounds = diagonal(np.linalg.inv(fisher[central] + np.diag(domain.width**-2))).mean(axis=0)
    each = zip(errors[central].T ** 2, bounds, strict=True)
    by_unknown = [_mean_square(own, where, bound=bound, shared=shared) for own, bound in each]
    mse, mse_stderr = np.transpose(by_unknown)
    by_angle = [np.empty(0)] * len(_BY_ANGLE)
    if len(domain) == 1:
        by_angle = _by_angle(errors[:, 0], ratios, truth, _bins(point), shots=shots, response=response)
    return Accuracy(name, shots, True, int(central.sum()), score, score_stderr, mse, mse_stderr, *by_angle)


def _mean_square(squares: Floats, point: Ints, *, bound: float, shared: float) -> tuple[float, float]:
    """The mean of n squared errors, and its standard error.

    Args:
        point: The grid point of each. Estimates from one point may err together, as a cluster.
        bound: The mean that an estimator at the CRB has. A lucky sample must not shrink its own error bar,
            so that is at least the one of normal errors, √(2/n) times the larger of the mean and this.
        shared: A relative error that all of the squares share.
    """
    mean = squares.mean()
    clustered = (np.bincount(point, squares - mean) ** 2).sum() / len(squares)
    variance = max(clustered, squares.var(ddof=1), 2 * max(mean, bound) ** 2) / len(squares)
    return float(mean), float(np.sqrt(variance + (shared * mean) ** 2))


def _by_angle(
    errors: Floats, ratios: Floats, truth: Floats, bins: Ints, *, shots: int, response: Response
) -> list[Floats]:
    """For one unknown: the fields `_BY_ANGLE` of an `Accuracy`, with an entry for each bin."""
    sizes = np.bincount(bins)

    def mean(values: Floats) -> Floats:
        return np.bincount(bins, values) / sizes

    def variance(values: Floats) -> Floats:
        return mean((values - mean(values)[bins]) ** 2) * sizes / np.maximum(sizes - 1, 1)

    theta, bias, spread = mean(truth), mean(errors), variance(errors)
    # With the variance of Student's t, since a bin may hold only a few estimates.
    bias_stderr = np.sqrt(spread / sizes * (sizes - 1) / np.maximum(sizes - 3, 1))
    sampled = np.sqrt(np.maximum(variance(ratios), 2 * np.maximum(mean(ratios), 1) ** 2) / sizes)
    ratio_stderr = np.hypot(sampled, shots * mean(errors**2) * response.fisher_stderr(theta))
    slope, slope_stderr = _slopes(theta, bias, bias_stderr)
    # The inverse of a sample variance is too large by (n - 1) / (n - 3) on average.
    precision = np.maximum(sizes - 3, 1) / np.maximum((sizes - 1) * shots * spread, 1e-300) * (spread > 0)
    achieved = slope**2 * precision
    # The relative error of a variance is √((kurtosis - 1) / n), and normal errors have a kurtosis of 3.
    tails = np.maximum(variance((errors - bias[bins]) ** 2) / (spread**2 + 1e-300), 2)
    achieved_stderr = np.hypot(achieved * np.sqrt(tails / sizes), 2 * slope * slope_stderr * precision)
    return [theta, bias, bias_stderr, mean(ratios), ratio_stderr, achieved, achieved_stderr]


def _bins(point: Ints) -> Ints:
    """Runs of neighbouring points with about equally many estimates each, as a bin for every estimate."""
    sizes = np.bincount(point)
    count = np.clip(len(point) // _LEAST_IN_A_BIN, 1, _MAX_BINS)
    position = (np.cumsum(sizes) - sizes / 2) / len(point)
    return np.unique((position * count).astype(np.int64), return_inverse=True)[1][point]


def _slopes(theta: Floats, bias: Floats, bias_stderr: Floats) -> tuple[Floats, Floats]:
    """∂⟨Θ⟩/∂θ from each bin's two neighbours, with its standard error. There are at least two bins."""
    index = np.arange(len(theta))
    left, right = np.maximum(index - 1, 0), np.minimum(index + 1, index[-1])
    run = theta[right] - theta[left]
    return 1 + (bias[right] - bias[left]) / run, np.hypot(bias_stderr[left], bias_stderr[right]) / run
