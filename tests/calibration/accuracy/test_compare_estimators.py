from dataclasses import replace

import numpy as np
import pytest

from calib_hw import Dataset, calibrate
from calib_hw.calibration import MaximumLikelihood, Prior, Response, evaluate
from calib_hw.calibration.accuracy.accuracy import SHOTS, Trials
from calib_hw.calibration.accuracy.held_out_accuracy import measured_accuracy
from calib_hw.data.domain import ResponseTable
from tests.stand_in.known_sensors import simulated

QUBIT = simulated("qubit", 1)
FINE = np.linspace(0, np.pi, 257)
EXACT = Response.from_table(FINE, QUBIT.probabilities(FINE), QUBIT.outcomes)
IDEAL = ResponseTable(FINE, QUBIT.outcomes, QUBIT.probabilities(FINE), np.ones(len(FINE)))
OFFSET = 0.05


def evaluated(data, method="mle", **options):
    return evaluate(data, calibrate(data, method, **options))


def in_shards(offsets, shots):
    grid = np.linspace(0, np.pi, 30)
    counts = [QUBIT.draw(grid + offset, shots=shots, seed=seed) for seed, offset in enumerate(offsets)]
    repeat = np.repeat(np.arange(len(offsets)), len(grid))
    return Dataset.from_counts(np.tile(grid, len(offsets)), np.vstack(counts), repeat=repeat)


def ideal_mle(counts):
    return 2 * np.arccos(np.sqrt(counts[:, 0] / counts.sum(axis=1)))


@pytest.fixture(scope="module")
def evaluation():
    data = QUBIT.miscalibrated(offset=OFFSET).sweep_counts(shots=100_000, seed=0)
    return evaluated(replace(data, ideal_response=IDEAL), "mlp")


def test_figures_are_measured_as_far_as_held_out_shots_reach_and_predicted_throughout(evaluation):
    assert evaluation.estimators == ("mlp", "mle", "ideal")
    assert [result.shots for result in evaluation.series("mlp", measured=True)] == [10, 100, 1000, 10_000]
    assert tuple(result.shots for result in evaluation.series("mlp", measured=False)) == SHOTS
    assert not evaluation.at("mlp", 100_000).measured
    assert "random half of each point's shots" in evaluation.methods


def test_the_headline_of_a_good_calibration_is_at_the_bound(evaluation):
    headline = evaluation.headline
    assert (headline.estimator, headline.shots, headline.measured) == ("mlp", 1000, True)
    assert headline.score_stderr == pytest.approx(np.sqrt(2 / headline.estimates), rel=0.2)
    assert headline.score == pytest.approx(1, abs=3 * headline.score_stderr)


@pytest.mark.parametrize("measured", [True, False])
def test_the_ideal_model_pays_for_a_phase_offset(evaluation, measured):
    result = evaluation.series("ideal", measured=measured)[SHOTS.index(1000)]
    assert result.score == pytest.approx(1 + 1000 * OFFSET**2, rel=0.06)
    assert np.median(result.bias) == pytest.approx(OFFSET, rel=0.06)


def test_no_estimator_is_tested_on_shots_that_it_was_fitted_to():
    """Each half is shifted against the other, so only a held-out test sees the whole shift."""
    evaluation = evaluated(in_shards([0.03, -0.03], shots=20_000))
    assert evaluation.held_out == "alternate shards"
    assert evaluation.at("mle", 1000).score == pytest.approx(1 + 1000 * 0.06**2, rel=0.12)


def test_shards_are_pooled_into_longer_vectors_only_if_they_agree():
    steady, drifting = (evaluated(in_shards(drift * np.sin(np.arange(40)), shots=500)) for drift in (0, 0.05))
    assert steady.at("mle", 1000).measured
    assert not drifting.at("mle", 1000).measured


def test_predictions_include_the_calibrations_own_error():
    data = QUBIT.sweep_counts(shots=1000, seed=0)
    assert evaluated(data).at("mle", 10**6).score > 10**6 / data.shots.sum()


def test_no_error_is_predicted_beyond_the_range_however_wrong_the_calibration():
    trials = Trials.draw(EXACT, (1.0, 2.0), shots=1000, rng=np.random.default_rng(0))
    found = trials.accuracy("mle", ideal_mle, variance=np.full(len(trials.theta), 100.0))
    # Estimates that fall on either end of a unit range, for true values uniform over its middle.
    assert found.rms_error == pytest.approx(np.sqrt(1 / 4 + 0.6**2 / 12), rel=0.01)


def test_ten_shots_a_point_are_measured_on_held_out_points():
    evaluation = evaluated(QUBIT.sweep_counts(points=150, shots=10, seed=0), "mlp")
    assert (evaluation.held_out, evaluation.at("mlp", 10).measured) == ("alternate grid points", True)
    assert evaluation.at("mlp", 10).score == pytest.approx(1.25, abs=0.5)


def test_the_headline_is_not_one_that_the_range_alone_would_earn():
    evaluation = evaluated(QUBIT.sweep_counts(shots=10**6, seed=0), theta_range=(1.5, 1.65))
    assert evaluation.at("mle", 100).score < 0.6
    assert evaluation.headline.shots == 10_000
    assert evaluation.headline.score == pytest.approx(1, abs=0.25)


def test_an_estimator_that_is_right_only_on_the_grid_does_not_get_its_measured_score_quoted():
    data = QUBIT.sweep_counts(points=4, shots=40_000, seed=0)
    options = {"vector_shots": 100, "layers": [64, 64], "batch_size": 16, "epochs": 20, "stop_early": False}
    evaluation = evaluated(data, "direct", theta_range=(0, np.pi), **options)
    assert evaluation.at("direct", 100).score < 1 < evaluation.headline.score
    assert not evaluation.headline.measured


def test_an_estimator_with_a_prior_is_tested_where_the_prior_expects_theta():
    evaluation = evaluated(QUBIT.sweep_counts(seed=0), "map", prior=Prior.gaussian(1, 0.1))
    assert evaluation.tested.ranges == pytest.approx((0.86, 1.14), abs=0.005)
    assert evaluation.headline.score == pytest.approx(1, abs=0.15)


def test_too_few_shots_to_hold_out_leave_only_predictions():
    evaluation = evaluated(QUBIT.sweep_counts(points=8, shots=25, seed=0), "mlp")
    assert not any(result.measured for result in evaluation.results)
    assert "every figure is a prediction" in evaluation.methods
    assert np.isfinite(evaluation.headline.score)


def test_direct_is_only_predicted_if_its_vectors_do_not_fit_in_half_the_shots():
    data = QUBIT.sweep_counts(shots=1000, seed=0)
    assert evaluated(data, "direct", vector_shots=1000, layers=[4], epochs=1).held_out is None
    assert evaluated(data, "direct", vector_shots=100, layers=[4], epochs=1).held_out


def test_the_same_seed_gives_the_same_figures():
    data = QUBIT.sweep_counts(seed=0)
    first, second = (evaluated(data).results for _ in range(2))
    assert [result.score for result in first] == [result.score for result in second]


def test_an_estimator_that_ignores_half_its_shots_achieves_half_the_information():
    rng = np.random.default_rng(0)

    def wasteful(counts):
        zeros = rng.hypergeometric(counts[:, 0], counts[:, 1], 500)
        # Shrinking every estimate changes its variance, but not the information in it.
        return 0.8 * ideal_mle(np.c_[zeros, 500 - zeros])

    trials = Trials.draw(EXACT, (0.5, 2.5), shots=1000, rng=rng)
    predicted = trials.accuracy("wasteful", wasteful, variance=np.zeros(len(trials.theta)))
    truth = np.repeat(trials.theta, len(trials.counts) // len(trials.theta))
    measured = measured_accuracy(
        "wasteful", wasteful(trials.counts), truth, shots=1000, response=EXACT, theta_range=(0.5, 2.5)
    )
    assert predicted.fisher.mean() == pytest.approx(0.5, abs=0.03)
    assert measured.fisher.mean() == pytest.approx(0.5, abs=0.03)


def test_a_few_hundred_trials_predict_what_many_thousands_measure():
    sensor, theta = simulated("twin_fock", 4), np.linspace(0, np.pi / 2, 257)
    response = Response.from_table(theta, sensor.probabilities(theta), sensor.outcomes)
    mle = MaximumLikelihood(response=response, theta_range=(0, np.pi / 2)).fit(
        sensor.draw(theta, shots=1, seed=0), theta
    )
    trials = Trials.draw(response, (0, np.pi / 2), shots=100, rng=np.random.default_rng(0))
    predicted = trials.accuracy("mle", mle.predict, variance=np.zeros(len(trials.theta)))
    truth = np.repeat(trials.theta, 4000)
    ratio = (
        ((mle.predict(sensor.draw(truth, shots=100, seed=1)) - truth) ** 2 * 1200)
        .reshape(-1, 4000)
        .mean(axis=1)
    )
    assert np.all(np.abs(predicted.ratio - ratio) < 4 * predicted.ratio_stderr + 0.1)
