import re

import numpy as np
import pytest

from calib_hw import Dataset, InputError, calibrate
from calib_hw.calibration import Response, fit_response
from scripts.validation.coarse_grids import KINDS, assess
from scripts.validation.hard_sweeps import binary
from scripts.validation.overdispersion import fisher_covered

DELAYS = np.arange(60.0)


def sampled(chance, shots=2000):
    return Dataset.from_counts(
        DELAYS, np.random.default_rng(0).multinomial(shots, binary(chance)(DELAYS)), unit="us"
    )


@pytest.mark.parametrize(
    "name", ["Lorentzian, 2 points wide", "A decay on 7 points", "Phase estimation on 8 to 16 points"]
)
def test_a_coarse_grid_widens_the_intervals_until_they_cover(name):
    rows = assess(KINDS[name], calibrations=3)
    *covered, _, coarse = rows.mean(axis=0)
    refused = 3 - len(rows)
    assert min(covered) > 0.88
    assert coarse > 0.5
    assert not refused


@pytest.mark.parametrize("centre", [20.45, 20.5])
def test_the_error_of_f_covers_a_narrow_line_that_falls_between_two_points(centre):
    curve, grid = binary(lambda f: 0.06 + 0.7 * 2 ** -((2 * (f - centre) / 1.5) ** 2)), np.arange(41.0)
    counts = np.random.default_rng(0).multinomial(5000, curve(grid))
    calibration = calibrate(Dataset.from_counts(grid, counts, unit=""), "mle")
    assert fisher_covered(calibration, curve, centre + np.linspace(0.2, 1.5, 50)) > 0.9


def test_a_beat_is_right_between_the_points():
    def chance(time):
        return 0.5 + np.exp(-time / 80) * (0.25 * np.cos(1.05 * time) + 0.2 * np.cos(1.62 * time))

    response = fit_response(sampled(chance))
    assert response.description.startswith("a beat of 2 tones")
    assert response.probabilities(DELAYS[:-1] + 0.5)[:, 0] == pytest.approx(
        chance(DELAYS[:-1] + 0.5), abs=0.03
    )
    assert Response.from_json(response.to_json()).average == response.average


def test_a_tone_that_may_be_a_harmonics_alias_leaves_the_response_uncertain():
    def chance(time):
        return 0.5 + 0.4 * np.cos(1.3 * time) + 0.04 * np.cos(3.9 * time)

    response, between = fit_response(sampled(chance)), DELAYS[:-1] + 0.5
    errors = (response.probabilities(between)[:, 0] - chance(between)) ** 2 / (
        chance(between) * (1 - chance(between))
    )
    assert np.mean(errors < 1.96**2 * response.calibration_variance(between)) > 0.9


def test_counts_that_vary_with_no_curve_are_refused_for_their_grid():
    with pytest.raises(InputError, match=r"vary far beyond shot noise.*closer points"):
        calibrate(sampled(lambda time: 0.5 + 0.3 * np.sin(1e4 * time**2)), "mle")


def test_the_period_of_a_decaying_fringe_comes_with_its_error():
    response = fit_response(
        sampled(lambda time: 0.5 + 0.4 * np.exp(-time / 25) * np.sin(2 * np.pi * time / 9.3))
    )
    period, error = map(float, re.search(r"fitted period (\S+) ± (\S+)", response.description).groups())
    assert abs(period - 9.3) < 3 * error < 0.1


def test_a_chirp_is_given_no_period():
    response = fit_response(sampled(lambda time: 0.5 + 0.4 * np.cos(0.5 * time + 0.002 * time**2)))
    assert "varying period" in response.description
