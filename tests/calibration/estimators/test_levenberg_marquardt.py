import numpy as np
import pytest
from sklearn.base import clone
from sklearn.neural_network import MLPRegressor

from calib_hw import Calibration, calibrate
from calib_hw.calibration import LevenbergMarquardtRegressor
from calib_hw.calibration.estimators.levenberg_marquardt import _Shape
from tests.stand_in.known_sensors import simulated

X = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
Y = np.c_[np.sin(2 * X[:, 0]) + X[:, 1], 1e6 + 100 * X.prod(axis=1)]


def test_it_learns_several_outputs_to_the_tolerance_that_the_weights_ask_for():
    tolerances = np.array([1e-2, 1.0])
    network = LevenbergMarquardtRegressor((10,)).fit(X[:1000], Y[:1000], np.tile(tolerances**-2, (1000, 1)))
    assert (np.std(network.predict(X[1000:]) - Y[1000:], axis=0) < 0.2 * tolerances).all()


def test_the_default_network_reports_how_it_was_trained_and_a_clone_learns_again(tmp_path):
    calibrate(simulated("qubit", 1).sweep_counts(seed=0)).save(tmp_path)
    network = Calibration.load(tmp_path).estimator.network_
    assert isinstance(network, MLPRegressor)
    assert network.solver == "levenberg-marquardt"
    assert not hasattr(network, "partial_fit")
    assert network.hidden_layer_sizes == tuple(map(len, network.intercepts_[:-1]))
    assert clone(network).fit(X, Y[:, 0]).score(X, Y[:, 0]) > 0.9999


def test_every_parameter_changes_what_is_learnt():
    usual = {"hidden_layer_sizes": (4,), "max_iter": 3, "tol": 0.0, "censored": False, "random_state": 0}
    other = {"hidden_layer_sizes": (5,), "max_iter": 1, "tol": 30.0, "censored": True, "random_state": 1}
    assert usual.keys() == LevenbergMarquardtRegressor().get_params().keys()

    def learnt(**changes):
        return LevenbergMarquardtRegressor(**usual | changes).fit(X, Y[:, 0].clip(-1, 1)).predict(X)

    assert all((learnt(**{name: value}) != learnt()).any() for name, value in other.items())


def test_the_jacobian_agrees_with_finite_differences():
    shape, rng = _Shape((3, 4, 2, 2)), np.random.default_rng(0)
    weights, inputs = shape.random_weights(rng).astype(float), rng.normal(size=(3, 5))
    steps = 1e-6 * np.eye(len(weights))
    ahead, behind = (
        [shape.forward(weights + sign * step, inputs)[-1].ravel() for step in steps] for sign in (1, -1)
    )
    jacobian = shape.jacobian(weights, shape.forward(weights, inputs), np.ones((2, 5)))
    assert jacobian == pytest.approx((np.array(ahead) - behind) / 2e-6, abs=1e-6)
