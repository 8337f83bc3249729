import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import xlogy

from calib_hw.calibration import Response
from calib_hw.calibration.inference.priors import Prior
from calib_hw.likelihood.likelihood import Likelihood
from scripts.validation.hard_sweeps import binary, ideal_twin_fock


def exact(curve, stop):
    theta = np.linspace(0, stop, 201)
    return Response.from_table(theta, curve(theta), tuple(map(str, range(curve(theta).shape[1]))))


QUBIT = exact(binary(lambda theta: np.cos(theta / 2) ** 2), np.pi)


def test_the_peak_for_a_qubit_is_the_closed_form():
    zeros = np.arange(1001)
    peak = Likelihood(QUBIT, QUBIT.span).peak(np.column_stack([zeros, 1000 - zeros]))
    assert peak == pytest.approx(2 * np.arccos(np.sqrt(zeros / 1000)), abs=2e-5)


@pytest.mark.parametrize("shots", [100, 10**4, 10**8])
def test_the_interval_is_where_the_deviance_reaches_its_quantile(shots):
    counts = np.array([0.3, 0.7]) * shots
    best = 2 * np.arccos(np.sqrt(0.3))

    def excess(theta):
        return (
            2 * xlogy(counts, counts / shots / [np.cos(theta / 2) ** 2, np.sin(theta / 2) ** 2]).sum()
            - 3.841459
        )

    _, low, high = Likelihood(QUBIT, QUBIT.span).interval(counts[None].astype(int))
    assert [*low, *high] == pytest.approx(
        [brentq(excess, 0.1, best), brentq(excess, best, 3)], abs=0.02 / shots**0.5
    )


def test_the_higher_of_two_peaks_about_a_zero_is_found():
    response, zero = exact(ideal_twin_fock(4), np.pi / 2), np.arccos(3**-0.5)
    counts = np.random.default_rng(0).multinomial(
        10**5, ideal_twin_fock(4)(zero + np.linspace(-0.02, 0.02, 200))
    )
    fine = zero + np.linspace(-0.03, 0.03, 20_001)
    logs = np.log(response.probabilities(fine))
    peak = Likelihood(response, response.span).peak(counts)
    heights = (counts * np.log(response.probabilities(peak))).sum(axis=1)
    assert ((counts @ logs.T).max(axis=1) - heights).max() < 0.5


def test_a_gaussian_prior_pulls_the_peak_by_its_weight():
    # The counts say π/2 with variance 1/10,000, and so does the prior of 1.6.
    peak = Likelihood(QUBIT, QUBIT.span, Prior.gaussian(1.6, 0.01)).peak(np.array([[5000, 5000]]))
    assert peak == pytest.approx((np.pi / 2 + 1.6) / 2, abs=1e-5)


def test_a_step_prior_stops_the_peak_at_its_edge():
    peak = Likelihood(QUBIT, QUBIT.span, Prior.step(2, 3)).peak(np.array([[5000, 5000]]))
    assert peak == pytest.approx(2, abs=2e-3)
