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
    # The fit's errors in F mostly cancel along the range, but to be safe they are taken to add up.
    of_fisher = np.mean(response.fisher_stderr(truth[central])) / np.mean(fisher[central])
    score = ratios[central].mean()
    score_stderr = np.hypot(ratios[central].std(ddof=1) / np.sqrt(central.sum()), score * of_fisher)

    bins = _bins(point)
    sizes = np.bincount(bins)

    def mean(values: Floats) -> Floats:
        return np.bincount(bins, values) / sizes

    def variance(values: Floats) -> Floats:
        return mean((values - mean(values)[bins]) ** 2) * sizes / np.maximum(sizes - 1, 1)

    theta, bias, spread = mean(truth), mean(errors), variance(errors)
    bias_stderr = np.sqrt(spread / sizes)
    slope, slope_stderr = _slopes(theta, bias, bias_stderr)
    # The inverse of a sample variance is too large by (n - 1) / (n - 3) on average.
    precision = np.maximum(sizes - 3, 1) / np.maximum((sizes - 1) * shots * spread, 1e-300) * (spread > 0)
    achieved = slope**2 * precision
    return Accuracy(
        estimator=name,
        shots=shots,
        measured=True,
        estimates=int(central.sum()),
        score=float(score),
        score_stderr=float(score_stderr),
        rms_error=float(np.sqrt(np.mean(errors[central] ** 2))),
        theta=theta,
        bias=bias,
        bias_stderr=bias_stderr,
        ratio=mean(ratios),
        ratio_stderr=np.sqrt(variance(ratios) / sizes),
        fisher=achieved,
        fisher_stderr=np.hypot(achieved * np.sqrt(2 / sizes), 2 * slope * slope_stderr * precision),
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
        scatter = self.response.excess_variance(self.theta) - self.response.calibration_variance(self.theta)
        ratio = slope**2 * (1 + self.shots * (scatter + variance)) + squares.mean(axis=1)
        ratio_stderr = (squares + 2 * (slope * information)[:, None] * ideal * rest).std(axis=1) / np.sqrt(
            trials
        )
        noise = slope**2 * (1 + self.shots * scatter) + rest.var(axis=1) * information
        efficiency = slope**2 / (noise + 1e-300)
        central = middle(self.theta, self.theta_range)
        of_draws = np.linalg.norm(ratio_stderr[central]) / central.sum()
        # This calibration's own error is one sample, of about four degrees of freedom, from that variance.
        of_calibration = np.sqrt(2 / 4) * self.shots * np.mean((slope**2 * variance)[central])
        return Accuracy(
            estimator=name,
            shots=self.shots,
            measured=False,
            estimates=int(central.sum() * trials),
            score=float(ratio[central].mean()),
            score_stderr=float(np.hypot(of_draws, of_calibration)),
            rms_error=float(np.sqrt(np.mean((ratio / information)[central]))),
            theta=self.theta,
            bias=bias,
            bias_stderr=rest.std(axis=1) / np.sqrt(trials),
            ratio=ratio,
            ratio_stderr=ratio_stderr,
            fisher=efficiency * fisher,
            fisher_stderr=efficiency * self.response.fisher_stderr(self.theta),
        )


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
