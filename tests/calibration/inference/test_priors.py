import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from calib_hw import InputError
from calib_hw.calibration import Prior, share_shots

PRIORS = [Prior(), Prior.gaussian(1, 0.3), Prior.step(0.5, 1), Prior.from_weights([2, 0, 1], [1, 0, 3])]


def test_a_gaussian_has_the_normal_density():
    theta = np.linspace(0, 2, 9)
    assert Prior.gaussian(1, 0.3).shares(theta) == pytest.approx(
        norm.pdf(theta, 1, 0.3) / norm.pdf(theta, 1, 0.3).sum()
    )


def test_weights_are_joined_by_lines_and_vanish_outside():
    assert PRIORS[3].density([-1, 0.5, 1, 1.5, 2.1]) == pytest.approx([0, 1.5, 3, 2, 0])


def test_the_support_leaves_out_stretches_of_zero_weight():
    assert Prior.from_weights([0, 1, 2, 3, 4], [0, 0, 1, 0, 0]).support == (1, 3)


def test_a_step_keeps_a_point_that_misses_its_edge_by_rounding():
    assert share_shots([0.1, 0.2, 0.1 + 0.2, 0.4], 9, Prior.step(0.1, 0.3)).tolist() == [3, 3, 3, 0]


def test_a_gaussian_far_narrower_than_the_grid_picks_the_nearest_point():
    assert share_shots([0, 1, 2], 10, Prior.gaussian(1.2, 1e-6)).tolist() == [0, 10, 0]


@given(st.sampled_from(PRIORS), st.integers(0, 10**12), st.integers(4, 200))
def test_shares_add_up_and_are_within_one_shot_of_proportion(prior, total, points):
    theta = np.linspace(0, 2, points)
    shots = share_shots(theta, total, prior)
    assert shots.sum() == total
    assert np.abs(shots - total * prior.shares(theta)).max() <= 1


@pytest.mark.parametrize("prior", PRIORS)
def test_a_prior_survives_json(prior):
    assert Prior.from_json(json.loads(json.dumps(prior.to_json()))) == prior


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Prior.gaussian(0, 0), "positive width"),
        (lambda: Prior.step(2, 1), "from 2 to 1"),
        (lambda: Prior.from_weights([0, 1], [1]), "1 weights for 2 values"),
        (lambda: Prior.from_weights([0, 0], [1, 1]), "not distinct"),
        (lambda: Prior.from_weights([0, 1], [1, -1]), "negative"),
        (lambda: share_shots([0, 1], 10, Prior.step(2, 3)), "zero at every point"),
    ],
)
def test_a_prior_that_makes_no_sense_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
