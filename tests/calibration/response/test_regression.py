from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag, null_space
from scipy.stats import multivariate_normal

from calib_hw.calibration.response.bases import HarmonicBasis, SmoothBasis
from calib_hw.calibration.response.candidates import periodogram
from calib_hw.calibration.response.regression import LinearModel, Observations, Regression, keep_positive

THETA = np.linspace(0, 3, 9)
BASIS = HarmonicBasis((0, 3), 1.0, strong=1, harmonics=2)


@pytest.fixture(scope="module")
def observed():
    probabilities = np.column_stack([0.4 + 0.3 * np.cos(THETA), 0.4 - 0.3 * np.cos(THETA), 0.2 + 0 * THETA])
    return Observations.of(THETA, np.random.default_rng(0).multinomial(500, probabilities))


def dense_regression(observed, fit):
    """The same model with the constraint built into one joint prior: its covariance, design and noise."""
    size, outcomes = len(fit.scale), len(observed.mean)
    free = null_space(np.tile(np.eye(size), outcomes))
    prior = free @ np.linalg.inv(free.T @ np.diag(np.repeat(1 / observed.power, size)) @ free) @ free.T
    design = block_diag(*[BASIS.columns(THETA) * fit.scale] * outcomes)
    return prior, design, np.diag(1 / observed.weights.T.ravel())


def test_the_posterior_equals_one_dense_regression_under_the_constraint(observed):
    fit = Regression(BASIS, observed).solve(LinearModel(BASIS, (0, 0, -3, -1, -4)))
    prior, design, noise = dense_regression(observed, fit)
    gain = prior @ design.T @ np.linalg.inv(design @ prior @ design.T + noise)
    assert fit.coefficients.ravel() == pytest.approx(gain @ observed.deviations.T.ravel(), abs=1e-9)
    assert fit.curves(np.array([0.7, 5.0])).sum(axis=1) == pytest.approx(1)

    weights = np.array([[1.0, -2.0, 0.5]])
    direction = np.kron(weights[0], BASIS.columns(np.array([0.7]))[0] * fit.scale)
    variance = direction @ (prior - gain @ design @ prior) @ direction
    assert fit.variance((fit.columns(np.array([0.7])), weights)) == pytest.approx(variance)


def test_the_evidence_is_the_marginal_likelihood(observed):
    def both(amplitude):
        fit = Regression(BASIS, observed).solve(LinearModel(BASIS, (amplitude, 0, -3, -1, -4)))
        prior, design, noise = dense_regression(observed, fit)
        normal = multivariate_normal(cov=design @ prior @ design.T + noise)
        return np.array([fit.evidence, normal.logpdf(observed.deviations.T.ravel())])

    # The two amplitudes are equally likely beforehand.
    ours, dense = both(2) - both(-2)
    assert ours == pytest.approx(dense)


@pytest.mark.parametrize("basis", [BASIS, SmoothBasis((0, 3), 12)])
def test_learning_reaches_the_peak_of_the_evidence(observed, basis):
    regression = Regression(basis, observed)
    fit = regression.learn()
    for step in -np.eye(len(fit.model.hyperparameters)):
        nearby = LinearModel(basis, tuple(fit.model.hyperparameters + step), fit.model.dispersion)
        assert regression.solve(nearby).evidence < fit.evidence + 0.1


def test_the_floor_lifts_only_what_is_near_zero():
    lifted = keep_positive(np.array([-0.5, 0, 0.5]), np.array(1e-9))
    assert lifted == pytest.approx([2e-18, 1e-9, 0.5], rel=1e-6, abs=0)


def test_the_periodogram_is_the_gain_of_a_least_squares_sinusoid():
    rng = np.random.default_rng(1)
    theta, shots = np.sort(rng.uniform(0, 30, 60)), rng.integers(100, 5000, 60)
    ones = rng.binomial(shots, 0.5 + 0.3 * np.cos(2.2 * theta))
    observed = Observations.of(theta, np.column_stack([ones, shots - ones]))
    frequencies, gains = periodogram(observed, 0.1, 6)
    assert frequencies[gains.argmax()] == pytest.approx(2.2, abs=0.02)

    phase = frequencies[gains.argmax()] * theta
    design = np.sqrt(shots)[:, None] * np.column_stack([phase**0, np.cos(phase), np.sin(phase)])
    values = np.sqrt(shots)[:, None] * observed.deviations / np.sqrt(observed.mean)
    assert gains.max() == pytest.approx(
        (values**2).sum() - np.linalg.lstsq(design, values)[1].sum(), rel=0.02
    )


def test_leaving_a_point_out_moves_the_curve_as_a_new_fit_without_it_would():
    chance = 0.5 + 0.3 * np.cos(THETA)
    observed = Observations.of(THETA, np.random.default_rng(0).multinomial(500, np.c_[chance, 1 - chance]))
    model = LinearModel(BASIS, (0, 0, -3, -1, -4))
    fit = Regression(BASIS, observed).solve(model)
    _, moves = fit.leave_one_out(observed, np.tile([1.0, -1.0], (9, 1)))

    # A point that expects a vast variance has no weight.
    without = replace(observed, expected=np.where(THETA[:, None] == THETA[3], 1e12, observed.expected))
    change = (fit.curves(THETA) - Regression(BASIS, without).solve(model).curves(THETA))[3, 0]
    assert moves[3] == pytest.approx(change / np.sqrt(observed.expected[3].prod()), rel=1e-3)
