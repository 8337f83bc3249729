"""Bias and MSE/CRB of an estimator at one number of shots, from held-out vectors or from the response."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Bools, Floats, Ints

Predict = Callable[[Ints], Floats]

SHOTS = (10, 100, 1_000, 10_000, 100_000, 1_000_000)
# Sizes that set the work and the number of dots in a figure. The standard errors allow for them.
_ANGLES = 20
_MAX_BINS, _LEAST_IN_A_BIN = 25, 8
_FEW_COUNTS = 25  # a margin: five standard errors from zero


@dataclass(frozen=True, eq=False)
class Accuracy:
    """How one estimator does with ν shots for each estimate. The arrays have shape (k,).

    Attributes:
        estimator: "mlp", "direct", "map", "mle" or "ideal".
        shots: ν.
        measured: True if from held-out shots. False if predicted from the fitted response.
        estimates: How many estimates the score rests on.
        score: MSE/CRB, averaged over the middle of the range (see `middle`). 1 is the limit.
        score_stderr: Its standard error.
        rms_error: The root-mean-square error over the same angles, in units of θ.
        rms_stderr: Its standard error.
        theta: The true values. Where measured, each is the mean of a few neighbouring grid points.
        bias: The mean of estimate minus true value.
        ratio: MSE/CRB at each θ. Near an end of the range, which limits the error, it may fall below 1.
        fisher: The Fisher information that the estimator achieves, (∂⟨Θ⟩/∂θ)² / (ν Var Θ).
    """

    estimator: str
    shots: int
    measured: bool
    estimates: int
    score: float
    score_stderr: float
    rms_error: float
    rms_stderr: float
    theta: Floats
    bias: Floats
    bias_stderr: Floats
    ratio: Floats
    ratio_stderr: Floats
    fisher: Floats
    fisher_stderr: Floats


def middle_range(theta_range: tuple[float, float]) -> tuple[float, float]:
    """The middle three fifths of a range: by convention, clear of the ends where F may vanish."""
    low, high = theta_range
    return low + (high - low) / 5, high - (high - low) / 5


def middle(theta: Floats, theta_range: tuple[float, float]) -> Bools:
    """Whether each θ is in the `middle_range`, or on its edge but for rounding."""
    (low, high), slack = middle_range(theta_range), 1e-9 * np.ptp(theta_range)
    return (theta >= low - slack) & (theta <= high + slack)


def angles_across(theta_range: tuple[float, float]) -> Floats:
    """Where accuracy is predicted: evenly spaced, but off the round fractions where grid points lie."""
    return theta_range[0] + np.ptp(theta_range) * (np.arange(_ANGLES) + 0.47) / _ANGLES


def touches_zero(response: Response, theta: Floats) -> Bools:
    """Whether, at each θ, the calibration's counts cannot tell some outcome's probability from zero."""
    return response.probabilities(theta).min(axis=1) < _FEW_COUNTS * response.calibration_variance(theta)


def vectors_to_test(outcomes: int) -> int:
    """How many vectors to spend on each ν. Fewer where outcomes are many, so that the work stays the same."""
    return int(np.clip(250_000 // outcomes, 400, 5_000))


def measured_accuracy(
    name: str,
    estimates: Floats,
    truth: Floats,
    *,
    shots: int,
    response: Response,
    theta_range: tuple[float, float],
) -> Accuracy:
    """From estimates (n,) of known values (n,), each made from ``shots`` shots that it was not trained on.

    The score is the mean of ν F(θ) (Θ - θ)² over the estimates Θ of values θ in the `middle`.
    """
    errors = estimates - truth
    points, point = np.unique(truth, return_inverse=True)
    fisher = response.fisher(points)[point]
    ratios = errors**2 * shots * fisher
    central = middle(truth, theta_range)
    near, where = truth[central], point[central]
    # All estimates share the calibration's error, which is twice as large in one from half the shots.
    doubt = shots * _doubt(response, near, 2 * response.calibration_variance(near)).mean()
    shared = doubt / max(ratios[central].mean(), 1)
    # The fit's errors in F mostly cancel along the range, but to be safe they are taken to add up.
    of_fisher = response.fisher_stderr(near).mean() / fisher[central].mean()
    score, score_stderr = _mean_square(ratios[central], where, bound=1, shared=np.hypot(shared, of_fisher))
    bound = np.mean(1 / (shots * fisher[central] + np.ptp(theta_range) ** -2))
    rms, rms_stderr = _root(*_mean_square(errors[central] ** 2, where, bound=bound, shared=shared))

    bins = _bins(point)
    sizes = np.bincount(bins)

    def mean(values: Floats) -> Floats:
        return np.bincount(bins, values) / sizes

    def variance(values: Floats) -> Floats:
        return mean((values - mean(values)[bins]) ** 2) * sizes / np.maximum(sizes - 1, 1)

    theta, bias, spread = mean(truth), mean(errors), variance(errors)
    # With the variance of Student's t, since a bin may hold only a few estimates.
    bias_stderr = np.sqrt(spread / sizes * (sizes - 1) / np.maximum(sizes - 3, 1))
    ratio_stderr = np.sqrt(np.maximum(variance(ratios), 2 * np.maximum(mean(ratios), 1) ** 2) / sizes)
    slope, slope_stderr = _slopes(theta, bias, bias_stderr)
    # The inverse of a sample variance is too large by (n - 1) / (n - 3) on average.
    precision = np.maximum(sizes - 3, 1) / np.maximum((sizes - 1) * shots * spread, 1e-300) * (spread > 0)
    achieved = slope**2 * precision
    # The relative error of a variance is √((kurtosis - 1) / n), and normal errors have a kurtosis of 3.
    tails = np.maximum(variance((errors - bias[bins]) ** 2) / (spread**2 + 1e-300), 2)
    return Accuracy(
        estimator=name,
        shots=shots,
        measured=True,
        estimates=int(central.sum()),
        score=score,
        score_stderr=score_stderr,
        rms_error=rms,
        rms_stderr=rms_stderr,
        theta=theta,
        bias=bias,
        bias_stderr=bias_stderr,
        ratio=mean(ratios),
        ratio_stderr=np.hypot(ratio_stderr, shots * mean(errors**2) * response.fisher_stderr(theta)),
        fisher=achieved,
        fisher_stderr=np.hypot(achieved * np.sqrt(tails / sizes), 2 * slope * slope_stderr * precision),
    )


@dataclass(frozen=True, eq=False)
class Trials:
    """Count vectors drawn from a response: t of them at each of the k `angles_across` a range.

    Attributes:
        counts: Shape (k t, D), angle by angle.
        ideal_errors: The errors of a locally unbiased estimator at the CRB, shape (k, t).
    """

    response: Response
    theta_range: tuple[float, float]
    theta: Floats
    shots: int
    counts: Ints
    ideal_errors: Floats

    @classmethod
    def draw(
        cls, response: Response, theta_range: tuple[float, float], *, shots: int, rng: np.random.Generator
    ) -> Trials:
        theta, trials = angles_across(theta_range), vectors_to_test(len(response.outcomes)) // _ANGLES
        counts = rng.multinomial(shots, response.probabilities(theta)[:, None], size=(len(theta), trials))
        scores = np.einsum("ktd,kd->kt", counts, response.scores(theta))
        ideal = scores / (shots * response.fisher(theta)[:, None] + 1e-100)
        return cls(response, theta_range, theta, shots, counts.reshape(-1, counts.shape[-1]), ideal)

    def accuracy(self, name: str, predict: Predict, *, variance: Floats) -> Accuracy:
        """What the draws predict, once the scatter and a calibration's ``variance`` (k,) are added.

        The part of each error that follows the ideal one has a known mean and variance, so only the rest is
        left to chance. A few hundred trials then do the work of many thousands.
        """
        ideal, trials = self.ideal_errors, self.ideal_errors.shape[1]
        fisher = self.response.fisher(self.theta) + 1e-100
        errors = predict(self.counts).reshape(ideal.shape) - self.theta[:, None]
        centred = ideal - ideal.mean(axis=1, keepdims=True)
        # By the score identity, this regression coefficient is ∂⟨Θ⟩/∂θ.
        slope = (errors * centred).sum(axis=1) / ((centred**2).sum(axis=1) + 1e-300)
        rest = errors - slope[:, None] * ideal
        bias, information = rest.mean(axis=1), self.shots * fisher
        squares = rest**2 * information[:, None]
        # It counts even where it is not significant: at many shots it can still be most of the error.
        scatter = self.response.excess_variance(self.theta) - self.response.calibration_variance(self.theta)
        ratio = slope**2 * (1 + self.shots * (scatter + variance)) + squares.mean(axis=1)
        # However wrong the calibration, estimates stay in the range. At worst they fall on its two ends.
        worst = information * np.mean((self.theta[:, None] - self.theta_range) ** 2, axis=1)
        ratio = np.minimum(ratio, np.maximum(worst, slope**2 + squares.mean(axis=1)))
        by_trial = squares + 2 * (slope * information)[:, None] * ideal * rest
        ratio_stderr = by_trial.std(axis=1) / np.sqrt(trials)
        noise = slope**2 * (1 + self.shots * scatter) + rest.var(axis=1) * information
        efficiency = slope**2 / (noise + 1e-300)
        doubt = self.shots * slope**2 * _doubt(self.response, self.theta, variance)
        # Near a zero, the errors beyond the ideal ones depend on a probability that the fit cannot resolve.
        doubt += touches_zero(self.response, self.theta) * rest.var(axis=1) * information / 2
        central = middle(self.theta, self.theta_range)
        of_fisher = self.response.fisher_stderr(self.theta)[central].mean() / fisher[central].mean()

        def mean_ratio(weights: Floats) -> tuple[float, float]:
            """Over the middle. The draws err apart at each angle, and the calibration at all together."""
            mean = float(weights @ ratio)
            parts = [np.linalg.norm(weights * ratio_stderr), weights @ doubt, mean * of_fisher]
            return mean, float(min(np.linalg.norm(parts), weights @ worst))

        score, score_stderr = mean_ratio(central / central.sum())
        rms, rms_stderr = _root(*mean_ratio(central / central.sum() / information))
        return Accuracy(
            estimator=name,
            shots=self.shots,
            measured=False,
            estimates=int(central.sum() * trials),
            score=score,
            score_stderr=score_stderr,
            rms_error=rms,
            rms_stderr=rms_stderr,
            theta=self.theta,
            bias=bias,
            bias_stderr=rest.std(axis=1) / np.sqrt(trials),
            ratio=ratio,
            ratio_stderr=ratio_stderr,
            fisher=efficiency * fisher,
            fisher_stderr=efficiency * self.response.fisher_stderr(self.theta),
        )


def _doubt(response: Response, theta: Floats, variance: Floats) -> Floats:
    """How far the excess variance that estimates really meet may lie from the one expected, shape (n,).

    A calibration's squared error is one draw from its ``variance``, with a few degrees of freedom, and so is
    as uncertain as it is large. The overdispersion may rest on a few shards, and is given the error of a
    variance with four degrees of freedom. ``scripts/validate verdicts`` checks both margins.
    """
    overdispersion = response.excess_variance(theta) - response.calibration_variance(theta)
    return np.hypot(variance, overdispersion * np.sqrt(2 / 4))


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


def _root(mean_square: float, stderr: float) -> tuple[float, float]:
    """The root of a mean square, and its standard error."""
    return mean_square**0.5, stderr / (2 * mean_square**0.5 or 1)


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
