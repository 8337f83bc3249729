import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from calib_hw import Calibration, Dataset, InputError, calibrate
from calib_hw.calibration import Prior
from calib_hw.data.domain import Domain
from scripts.validation.several_unknowns import KnownSurface, independent_bits, sensors, unknown_contrast
from tests.stand_in.known_sensors import simulated

BELL = sensors(2)[0]
POINTS = BELL.domain.at(np.random.default_rng(0).uniform(0.2, 0.8, (20, 2)))


@pytest.fixture(scope="module")
def data():
    return BELL.sweep_counts(seed=0)


@pytest.fixture(scope="module")
def network(data):
    return calibrate(data)


@pytest.fixture(scope="module")
def mle(data):
    return calibrate(data, "mle")


def fringes(name, ranges, *angles):
    return KnownSurface(
        name, Domain.of(ranges), lambda x: independent_bits(*(0.5 - 0.45 * np.cos(f(x.T)) for f in angles))
    )


def test_the_default_is_a_network_of_two_outputs_near_the_bound(network):
    assert (network.method, network.estimator.network_.n_outputs_) == ("mlp", 2)
    score, covered, flagged = BELL.score(network, shots=1000, trials=5000, seed=1)
    assert score < 1.07
    assert 0.93 < covered < 0.98
    assert flagged < 0.01


def test_the_fitted_fisher_matrix_and_the_covariance_agree_with_the_closed_form(mle):
    assert mle.fisher(POINTS) == pytest.approx(BELL.fisher(POINTS), abs=0.06)
    found = mle.estimate(np.rint(1000 * BELL.probabilities(POINTS)))
    assert found.covariance == pytest.approx(np.linalg.inv(1000 * BELL.fisher(POINTS)), abs=1.5e-4)
    assert found.high - found.low == pytest.approx(2 * 1.96 * found.stderr, rel=1e-3)


def test_the_peak_is_scipys_also_at_the_edges(mle):
    counts = BELL.draw(np.vstack([POINTS[:5], [[0.3, 1.0], [1.7, 1.7]]]), shots=200, seed=1)
    found = mle.estimate(counts)
    for row, theta in zip(counts, found.theta, strict=True):
        best = minimize(
            lambda x, row=row: -row @ np.log(mle.response.probabilities(x)[0]), [1, 1], bounds=mle.theta_range
        )
        assert theta == pytest.approx(best.x, abs=3e-3)
    assert found.truncated[-2:].tolist() == [[True, False], [True, True]]


def test_a_saved_calibration_gives_identical_estimates(network, tmp_path):
    network.save(tmp_path)
    counts = BELL.draw(POINTS, shots=500, seed=1)
    before, after = (each.estimate(counts) for each in (network, Calibration.load(tmp_path)))
    assert (before.theta == after.theta).all()
    assert (before.covariance == after.covariance).all()
    assert "a from 0.4 to 1.6 rad and b from" in repr(network)


def test_counts_off_the_surface_are_flagged(mle):
    assert mle.estimate([[500, 200, 200, 100]]).flagged.all()


def test_a_prior_on_one_unknown_pulls_it_by_its_weight(data, mle):
    counts = np.rint(1000 * BELL.probabilities(np.array([[1.0, 1.0]])))
    plain = mle.estimate(counts).theta[0]
    information, belief = 1000 * mle.fisher(plain)[0], np.diag([1 / 0.04**2, 0])
    expected = np.linalg.solve(information + belief, information @ plain + belief @ [1.05, 0])
    pulled = calibrate(data, "map", prior={"a": Prior.gaussian(1.05, 0.04)}).estimate(counts).theta[0]
    assert pulled == pytest.approx(expected, abs=2e-3)


def test_a_phase_on_a_circle_beside_an_unknown_contrast():
    sensor = KnownSurface("", Domain.of([(0, 2 * np.pi * 14 / 15), (0.5, 0.95)]), unknown_contrast)
    flat = sensor.sweep_counts(seed=0)
    data = Dataset.from_counts(
        flat.theta, flat.counts, names=["phase", "contrast"], unit=["rad", ""], period={"phase": 2 * np.pi}
    )
    calibration = calibrate(data, "mle")
    assert calibration.domain.circular.tolist() == [True, False]
    found = calibration.estimate(sensor.draw(np.tile([6.27, 0.7], (2000, 1)), shots=500, seed=1))
    assert 0.93 < np.mean((6.27 - found.low[:, 0]) % (2 * np.pi) <= (found.high - found.low)[:, 0]) < 0.98


@pytest.mark.parametrize(
    ("angles", "message"),
    [
        ([lambda x: x[0] + 2 * x[1], lambda x: x[0] + 2 * x[1] + 1], "a and b in the ratio 1 : -0.5"),
        ([lambda x: x[0], lambda x: x[0] + 1], "changing b leaves"),
    ],
)
def test_a_combination_that_cannot_be_identified_is_named(angles, message):
    with pytest.raises(InputError, match=message):
        calibrate(fringes("", [(0.2, 1.0), (0.1, 0.5)], *angles).sweep_counts(seed=0))


def test_a_fold_is_cut_away_or_refused_where_the_user_names_it():
    data = fringes("", [(0.5, 4.2), (0.5, 2.5)], lambda x: x[0], lambda x: x[1]).sweep_counts(seed=0)
    calibration = calibrate(data, "mle")
    assert np.ravel(calibration.theta_range) == pytest.approx([0.5, np.pi, 0.5, 2.5], abs=0.15)
    assert "limited to a from" in calibration.notes[0]
    with pytest.raises(InputError, match="give much the same counts"):
        calibrate(data, "mle", {"a": (2, 4.2)})


def test_several_circuits_and_several_unknowns_together():
    curves = {
        "x": fringes("", [(0.5, 2.5)] * 2, lambda x: x[0]),
        "y": fringes("", [(0.5, 2.5)] * 2, lambda x: x[1]),
    }
    parts = [sensor.sweep_counts(seed=0) for sensor in curves.values()]
    calibration = calibrate(Dataset.join(dict(zip(curves, parts, strict=True))), "mle")
    point = np.array([[1.0, 2.0]])
    counts = {name: np.rint(1e4 * sensor.probabilities(point)) for name, sensor in curves.items()}
    assert calibration.estimate(counts).theta == pytest.approx(point, abs=0.02)
    [[known, unknown]] = calibration.estimate({"x": counts["x"]}).stderr
    assert known < 0.05
    assert unknown > 0.3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_stock_mlp_regressor_is_trained_by_its_own_fit_and_saved(data, tmp_path):
    stock = MLPRegressor(hidden_layer_sizes=(16,), max_iter=30)
    (calibration := calibrate(data, stock)).save(tmp_path)
    assert not hasattr(stock, "coefs_")
    assert calibration.estimator.network_.solver == "adam"
    score, covered, _ = BELL.score(calibration, shots=100, trials=1000, seed=1)
    assert score < 1.5
    assert covered > 0.9
    counts = BELL.draw(POINTS, shots=500, seed=1)
    assert (Calibration.load(tmp_path).estimate(counts).theta == calibration.estimate(counts).theta).all()


@pytest.mark.parametrize("regressor", [KNeighborsRegressor(), SVR(epsilon=0.3)])
def test_another_regressor_estimates_but_cannot_be_saved(data, regressor, tmp_path):
    calibration = calibrate(data, regressor)
    assert calibration.estimate(np.rint(1e4 * BELL.probabilities(POINTS))).theta == pytest.approx(
        POINTS, abs=0.15
    )
    with pytest.raises(InputError, match="without a pickle"):
        calibration.save(tmp_path)


def test_a_poor_regressor_is_scored_and_its_intervals_still_cover():
    sensor = simulated("qubit", 1)
    calibration = calibrate(sensor.sweep_counts(seed=0), Ridge(alpha=1e3))
    found = calibration.estimate(sensor.draw(np.full(1000, 0.7), shots=10**4, seed=1))
    assert calibration.estimator.error_ratio_ > 10
    assert np.mean((found.low < 0.7) & (found.high > 0.7)) > 0.93


@pytest.mark.parametrize("gain", [0.97, 1.03])
def test_a_stated_period_that_the_counts_deny_makes_no_circle(gain):
    sensor = KnownSurface(
        "", Domain.of([(0, 2 * np.pi), (0.5, 0.95)]), lambda x: unknown_contrast(x * [gain, 1])
    )
    flat = sensor.sweep_counts(seed=0)
    calibration = calibrate(Dataset.from_counts(flat.theta, flat.counts, period=[2 * np.pi, None]), "mle")
    assert not calibration.domain.circular.any()
    (low, high), _ = calibration.theta_range
    points = np.c_[np.linspace(low, high, 2000), np.full(2000, 0.7)]
    found = calibration.estimate(sensor.draw(points, shots=3000, seed=1))
    assert np.mean((found.low <= points) & (points <= found.high)) > 0.92


def test_a_nuisance_that_few_shots_hardly_determine_is_covered():
    sensor = KnownSurface("", Domain.of([(0.3, 2.6), (0.85, 0.95)]), unknown_contrast)
    points = sensor.domain.at(np.random.default_rng(0).uniform(0.1, 0.9, (1000, 2)))
    found = calibrate(sensor.sweep_counts(seed=0), "mle").estimate(sensor.draw(points, shots=100, seed=1))
    assert (((found.low <= points) & (points <= found.high)).mean(axis=0) > 0.91).all()


def test_what_is_known_of_one_unknown_narrows_its_error(data):
    calibration = calibrate(data, "map", prior={"b": Prior.gaussian(1.0, 0.005)})
    found = calibration.estimate(BELL.draw(np.array([[0.9, 1.0]]), shots=100, seed=1))
    assert found.stderr[0, 1] == pytest.approx(0.005, rel=0.02)
