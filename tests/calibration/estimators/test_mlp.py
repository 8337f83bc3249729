from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPRegressor

from calib_hw import Calibration, InputError, calibrate
from calib_hw.calibration import Network, Prior, Response
from calib_hw.calibration.estimators.features import Features
from calib_hw.likelihood.likelihood import Likelihood
from scripts.validation import many_fringes, networks
from tests.stand_in.known_sensors import simulated, yardstick

QUBIT = simulated("qubit", 1)


@pytest.fixture(scope="module")
def calibration():
    return calibrate(simulated("twin_fock", 4).sweep_counts(seed=0))


@pytest.fixture(scope="module")
def counts():
    return simulated("twin_fock", 4).draw(np.linspace(0.2, 1.4, 50), shots=1000, seed=1)


def test_the_network_learns_the_closed_form_mle_of_a_qubit():
    data = QUBIT.sweep_counts(shots=10**7, seed=0)
    zeros = np.arange(100, 10_000, 100)
    estimates = Network().fit(data.counts, data.theta).predict(np.c_[zeros, 10_000 - zeros])
    assert estimates == pytest.approx(2 * np.arccos(np.sqrt(zeros / 10_000)), abs=1e-3)


def test_the_network_is_near_the_bound_on_the_yardstick(shared):
    sensor = yardstick(shared / "reference" / "yardstick.json")
    network, _ = networks.scores(sensor, shots=10_000, seeds=2).mean(axis=1)
    assert (network[:3] <= [1.10, 1.05, 1.15]).all()


@pytest.mark.parametrize("qubits", [4, 6])
def test_the_network_matches_the_mle_where_probabilities_touch_zero(qubits):
    network, mle = networks.scores(simulated("twin_fock", qubits), shots=10_000, seeds=1, trials=300).mean(
        axis=1
    )
    assert (network <= networks.MOST_ABOVE_MLE * mle).all()


def test_an_estimate_is_the_regressors_prediction_and_needs_no_likelihood(calibration, counts, monkeypatch):
    monkeypatch.delattr(Likelihood, "peak")
    estimator = calibration.estimator
    assert isinstance(estimator.network_, MLPRegressor)
    assert (estimator.predict(counts) == estimator.network_.predict(estimator.features_(counts))).all()


def test_a_saved_network_gives_identical_estimates(calibration, counts, tmp_path):
    calibration.save(tmp_path)
    assert (Calibration.load(tmp_path).estimate(counts).theta == calibration.estimate(counts).theta).all()


def test_a_clone_is_unfitted_and_the_seed_decides_what_it_learns():
    data = QUBIT.sweep_counts(seed=0)
    fitted = Network(seed=3).fit(data.counts, data.theta)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(data.counts)
    same, other = (clone(fitted).set_params(seed=seed).fit(data.counts, data.theta) for seed in (3, 4))
    assert (same.predict(data.counts) == fitted.predict(data.counts)).all()
    assert (other.predict(data.counts) != fitted.predict(data.counts)).any()


def test_scikit_learn_can_cross_validate_it():
    data = QUBIT.sweep_counts(seed=0)
    folds = KFold(2, shuffle=True, random_state=0)
    assert cross_val_score(Network(theta_range=(0, np.pi)), data.counts, data.theta, cv=folds).min() > 0.999


@pytest.mark.parametrize("shots", [10, 100, 10_000])
def test_with_a_prior_it_learns_the_map_estimate(shots):
    data, prior = QUBIT.sweep_counts(seed=0), Prior.gaussian(1.0, 0.1)
    counts = QUBIT.draw(np.linspace(0.8, 1.3, 200), shots=shots, seed=1)
    network, posterior = (
        calibrate(data, method, prior=prior).estimate(counts).theta for method in ("mlp", "map")
    )
    assert np.sqrt(np.mean((network - posterior) ** 2)) < 0.15 / np.sqrt(shots + 100)


def test_a_sensor_in_other_units_is_learnt_as_well():
    data = QUBIT.sweep_counts(seed=0)
    hertz = replace(
        data, theta=5e9 + 1e3 * data.theta, sweep=replace(data.sweep, period=None, theta_range=None)
    )
    estimator = calibrate(hertz).estimator
    assert QUBIT.score(lambda counts: (estimator.predict(counts) - 5e9) / 1e3, shots=1000, seed=1) < 1.08


def test_outcomes_that_respond_alike_share_a_feature():
    sensor, ones = simulated("twin_fock", 4), np.bitwise_count(np.arange(16))
    by_bitstring = (
        sensor.probabilities(theta := np.linspace(0, np.pi / 2, 65))[:, ones] / np.bincount(ones)[ones]
    )
    groups = Features.of(Response.from_table(theta, by_bitstring, tuple(map(str, range(16)))), theta).groups
    distance = np.abs(ones.astype(int) - 2)
    assert ((groups[:, None] == groups) == (distance[:, None] == distance)).all()


def test_a_network_too_small_for_its_sensor_says_so():
    assert any(
        "strays" in note
        for note in calibrate(simulated("twin_fock", 4).sweep_counts(seed=0), layers=[1]).notes
    )


@pytest.mark.parametrize(("layers", "message"), [([128, 128], "2,000 weights"), (16, "list hidden widths")])
def test_layers_that_cannot_be_trained_are_refused(layers, message):
    with pytest.raises(InputError, match=message):
        calibrate(QUBIT.sweep_counts(seed=0), layers=layers)


def test_on_many_fringes_a_network_for_each_cell_follows_the_mle():
    chosen, _, ratios = many_fringes.error_ratios(*many_fringes.twin_fock(14, 0.005), seed=0, trials=3000)
    assert chosen.endswith("× mlp")
    assert ratios.max() < networks.MOST_ABOVE_MLE


def test_where_the_network_fails_its_check_the_default_is_the_likelihood_and_says_so(monkeypatch):
    monkeypatch.setattr("calib_hw.calibration.estimators.mlp.LAYERS", ((1,), (1,)))
    calibration = calibrate(simulated("twin_fock", 4).sweep_counts(seed=0))
    assert calibration.method == "mle"
    assert "likelihood's own peak and not a network's" in calibration.notes[-1]
