import numpy as np
import pytest
from scipy.special import softmax

from calib_hw.calibration.drift.trend import fit_trends
from scripts.validation.trends import DRIFTS, draw, trend_rates


def test_the_filter_agrees_with_generalised_least_squares():
    days, values = draw((0.3, 1, 1), 9, 1, np.random.default_rng(0))
    stderr = np.linspace(0.5, 2, 9)
    fit = fit_trends(days[:, None], values, stderr[:, None])
    design, slopes, evidence = np.column_stack([np.ones(9), days]), [], []
    for walk, scatter in zip(fit.walks[:, 0], fit.scatters[:, 0], strict=True):
        inverse = np.linalg.inv(walk * np.minimum.outer(days, days) + np.diag(scatter + stderr**2))
        normal = design.T @ inverse @ design
        line = np.linalg.solve(normal, design.T @ inverse @ values[:, 0])
        rest = values[:, 0] - design @ line
        slopes.append(line[1])
        evidence.append(np.linalg.slogdet(inverse)[1] - np.linalg.slogdet(normal)[1] - rest @ inverse @ rest)
    assert fit.slopes[:, 0] == pytest.approx(slopes)
    assert fit.weights[:, 0] == pytest.approx(softmax(np.array(evidence) / 2))


def test_a_short_series_beside_a_long_one_gives_what_it_gives_alone():
    days, values = draw((1, 1, 0), 12, 2, np.random.default_rng(0))
    columns = np.array([np.column_stack([days, days]), values, np.ones_like(values)])
    columns[:, 6:, 1] = np.nan
    together, alone = fit_trends(*columns), fit_trends(*columns[:, :6, 1:])
    assert (together.slope[1], together.stderr[1]) == pytest.approx((alone.slope[0], alone.stderr[0]))


def test_a_random_walk_is_no_trend_and_a_slope_is():
    assert trend_rates(DRIFTS["walk 3"], 30, 200)[0] <= 0.08
    seen, covered = trend_rates(DRIFTS["slope 1"], 30, 200)
    assert (seen, covered > 0.93) == (1, True)
