"""Training and evaluating the estimators, beside the recipe of Nolan, Pezzè and Smerzi."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from calib_hw import calibrate
from calib_hw.calibration import Response, evaluate, forecast, plan_purchase
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.resampling import cut_vectors
from scripts.benchmarks.harness import Case
from tests.stand_in.known_sensors import yardstick

VECTOR_SHOTS = 1_000


def paper_recipe(counts: Ints, theta: Floats, *, epochs: int = 400, seed: int = 0) -> MLPRegressor:
    """The network of the paper's Fig. 13, from counts (d, D) at θ (d,). It predicts from frequencies.

    It has two layers of 128 ReLU units, and takes 400 epochs of Adam on vectors of 1,000 shots.
    """
    rng = np.random.default_rng(seed)
    vectors, point = cut_vectors(
        counts, shots=VECTOR_SHOTS, vectors=counts.sum(axis=1) // VECTOR_SHOTS, rng=rng
    )
    network = MLPRegressor(
        hidden_layer_sizes=(128, 128),
        alpha=0,
        batch_size=128,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=seed,
    )
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        return network.fit(vectors / VECTOR_SHOTS, theta[point])


def sweep(size):
    points, shots = size
    return yardstick().sweep_counts(points=points, shots=shots, seed=0)


def calibrating(method):
    def prepare(size, _):
        data = sweep(size)
        return lambda: calibrate(data, method)

    return prepare


def following_the_paper(size, _):
    data = sweep(size)
    return lambda: paper_recipe(data.counts, data.theta)


def evaluating(size, _):
    calibration = calibrate(data := sweep(size))
    return lambda: evaluate(data, calibration)


def planning(size, _):
    sensor, (points, shots) = yardstick(), size
    fine, grid = (np.linspace(*sensor.sweep.theta_range, count) for count in (257, points))
    response = Response.from_table(fine, sensor.probabilities(fine), sensor.outcomes)
    known = {"theta_range": sensor.sweep.theta_range, "period": sensor.sweep.period}
    return lambda: (
        forecast(response, grid, shots, **known),
        plan_purchase(response, precision=0.005, estimate_shots=10_000, **known),
    )


SIZES = {
    "50 points × 10,000 shots": (50, 10_000),
    "50 points × 1,000,000 shots": (50, 1_000_000),
    "500 points × 1,000,000 shots": (500, 1_000_000),
}
CASES = [
    # At the paper's size, the second, its recipe takes minutes. The baseline of the whole run times it there.
    Case(
        "calibrate, mlp", SIZES, calibrating("mlp"), "the paper's recipe", following_the_paper, peer_sizes=1
    ),
    Case("calibrate, direct", SIZES, calibrating("direct")),
    Case("evaluate", SIZES, evaluating),
    Case("forecast and plan_purchase", SIZES, planning),
]
