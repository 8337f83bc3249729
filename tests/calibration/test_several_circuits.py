from dataclasses import replace

import numpy as np
import pytest

from calib_hw import Calibration, Dataset, InputError, calibrate
from calib_hw.calibration import Prior
from calib_hw.data.domain import Sweep
from scripts.validation.ladder import TURN, KnownCircuits


def fringe(size, shift, gain=1.0):
    return lambda theta: (1 + np.outer(0.95**size * np.cos(gain * size * theta - shift), [1, -1])) / 2


def rungs(*sizes, gain=1.0):
    quadratures = {"cos": 0.1, "sin": 0.1 + np.pi / 2}
    return KnownCircuits(
        {f"{q}{n}": fringe(n, shift, gain) for n in sizes for q, shift in quadratures.items()}
    )


PAIR, LADDER = rungs(1), rungs(1, 2, 4, 8)
THETA = np.random.default_rng(0).uniform(0, TURN, 3000)


@pytest.fixture(scope="module")
def pair():
    return calibrate(PAIR.sweep_counts(seed=0))


@pytest.fixture(scope="module")
def ladder():
    return calibrate(LADDER.sweep_counts(seed=0), wander=False)


def test_two_quadratures_give_the_arctangent_all_round_the_circle(pair):
    assert pair.theta_range == (0, TURN)
    counts = {name: np.rint(1e5 * curve(THETA)).astype(int) for name, curve in PAIR.curves.items()}
    cos, sin = (own[:, 0] - own[:, 1] for own in counts.values())
    gaps = pair.estimate(counts).theta - np.arctan2(sin, cos) - 0.1
    assert np.abs(np.sin(gaps / 2)).max() < 0.01


@pytest.mark.parametrize("shots", [[100, 100], [700, 300], [1000, 200]])
def test_an_estimate_is_efficient_however_the_shots_are_split(pair, shots):
    score, covered, flagged = PAIR.score(pair, THETA, shots, seed=1)
    assert score < 1.13
    assert 0.93 < covered < 0.98
    assert flagged < 0.015


@pytest.mark.parametrize("shots", [[30] * 8, [1000] * 8, [30] * 6 + [1000] * 2, [100] * 4 + [0] * 4])
def test_a_ladder_meets_the_bound(ladder, shots):
    score, covered, flagged = LADDER.score(ladder, THETA, shots, seed=1)
    assert score < 1.13
    assert 0.93 < covered < 0.98
    assert flagged < 0.015


def test_a_few_shots_on_the_low_rungs_choose_the_fringe_of_very_many_on_the_top(ladder):
    counts = {
        name: np.rint((10**6 if "8" in name else 30) * curve(THETA[:300])).astype(int)
        for name, curve in LADDER.curves.items()
    }
    assert np.abs(np.sin((ladder.estimate(counts).theta - THETA[:300]) / 2)).max() < 0.005


@pytest.mark.parametrize("shots", [[0] * 6 + [500] * 2, [500] + [0] * 7])
def test_leaving_out_the_circuits_that_choose_the_fringe_widens_the_interval(ladder, shots):
    assert LADDER.score(ladder, THETA[:1000], shots, seed=1)[1] > 0.92


def test_an_interval_across_zero_is_in_order_and_passes_the_end(ladder):
    theta = np.array([-1e-3, 1e-3])
    found = ladder.estimate({name: np.rint(100 * curve(theta)) for name, curve in LADDER.curves.items()})
    assert ((found.low < found.theta) & (found.theta < found.high) & (found.high - found.low < 0.1)).all()
    assert ((found.low < 0) | (found.high > TURN)).all()
    assert not found.truncated.any()


def test_circuits_that_disagree_are_flagged(ladder):
    theta = {name: np.array([1.0 + 0.3 * ("4" in name)]) for name in LADDER.curves}
    counts = {name: np.rint(500 * curve(theta[name])) for name, curve in LADDER.curves.items()}
    assert ladder.estimate(counts).flagged.all()


def test_one_circuit_that_holds_both_quadratures_is_a_circle_too():
    def quadratures(theta):
        return (1 + 0.9 * np.cos(theta[:, None] + np.pi / 2 * np.arange(4))) / 4

    rng, grid = np.random.default_rng(0), np.linspace(0, TURN, 50)
    calibration = calibrate(Dataset.from_counts(grid, rng.multinomial(10_000, quadratures(grid))))
    assert calibration.method == "mlp"
    theta = rng.uniform(5.75, 6.25, 2000)
    found = calibration.estimate(rng.multinomial(100, quadratures(theta)))
    assert 0.93 < np.mean((theta - found.low) % TURN <= found.high - found.low) < 0.98
    assert np.abs(np.sin((found.theta - theta) / 2)).max() < 0.35


@pytest.mark.parametrize(
    ("sensor", "turn"),
    [(rungs(1, gain=1.05), TURN / 1.05), (rungs(1, gain=0.97), TURN / 0.97), (rungs(4), TURN / 4)],
)
def test_the_circle_is_as_long_as_the_counts_show(sensor, turn):
    [axis] = calibrate(sensor.sweep_counts(seed=0), "mle").domain.axes
    assert axis.circular
    assert axis.width == pytest.approx(turn, abs=0.02)


def test_a_prior_reaches_across_zero():
    calibration = calibrate(PAIR.sweep_counts(seed=0), "map", prior=Prior.gaussian(0.1, 0.2))
    counts = {name: np.rint(1e4 * curve(np.array([-0.2]))) for name, curve in PAIR.curves.items()}
    assert calibration.estimate(counts).theta == pytest.approx(TURN - 0.2, abs=0.02)


def test_circuits_may_differ_in_their_bits_and_a_saved_one_gives_the_same(tmp_path):
    theta = np.linspace(0, 1.5, 12)
    one = [{"0": round(1e4 * p), "1": round(1e4 * (1 - p))} for p in fringe(1, 0)(theta)[:, 0]]
    two = [{"11": round(1e4 * p), "01": round(1e4 * (1 - p))} for p in fringe(2, 0)(theta)[:, 0]]
    data = Dataset.from_counts([*theta, *theta], one + two, circuit=["one"] * 12 + ["two"] * 12)
    assert (data.outcomes, data.circuits) == (("0", "1", "01", "11"), ("one", "one", "two", "two"))
    (calibration := calibrate(data)).save(tmp_path)
    new = [{"one": one[5], "two": two[5]}, {"two": two[7]}]
    assert calibration.estimate(new).theta == pytest.approx(theta[[5, 7]], abs=0.01)
    assert (Calibration.load(tmp_path).estimate(new).high == calibration.estimate(new).high).all()


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"0": 5, "1": 5}, "no circuit '0'"),
        ({"cos1": [[5, 5]], "sin1": [[5, 5], [4, 6]]}, r"\[1, 2\] count vectors"),
        ([[5, 5]], "dictionary from their names"),
    ],
)
def test_counts_that_do_not_say_their_circuit_are_refused(pair, counts, message):
    with pytest.raises(InputError, match=message):
        pair.estimate(counts)


def test_direct_says_that_it_is_for_one_circuit():
    with pytest.raises(InputError, match="one unknown from one circuit"):
        calibrate(PAIR.sweep_counts(seed=0), "direct")


@pytest.mark.parametrize("prior", [Prior.step(-0.3, 0.3), Prior.gaussian(-0.5, 0.3)])
def test_a_prior_that_lies_below_zero_keeps_the_angles_there(prior):
    calibration = calibrate(PAIR.sweep_counts(seed=0), prior=prior)
    assert PAIR.score(calibration, np.linspace(-0.28, 0, 500), [100, 100], seed=1)[1] > 0.92


def test_a_sweep_that_stops_a_step_short_of_a_turn_needs_no_stated_period():
    data = PAIR.sweep_counts(points=24, seed=0)
    assert calibrate(replace(data, sweep=Sweep())).theta_range == (0, TURN)


def test_circuits_may_be_numbered_and_an_empty_one_is_left_out():
    data = PAIR.sweep_counts(seed=0)
    calibration = calibrate(replace(data, circuits=("1", "1", "2", "2")))
    alone, beside_nothing = (calibration.estimate({1: {"0": 70, "1": 30}} | more) for more in ({}, {2: {}}))
    assert alone.high == beside_nothing.high


def test_circuits_that_jitter_independently_are_flagged_only_once_one_has_shifted():
    sound, shifted = rungs(1, 2).flag_rates(0.02, calibrations=3)
    assert sound < 0.015
    assert shifted > 0.4


def test_a_jitter_that_each_circuit_shows_faintly_is_found_from_all_together():
    rng, sensor, errors = np.random.default_rng(0), rungs(1, 2, 4), []
    grid, shard = np.tile(np.linspace(0, TURN, 24, endpoint=False), 4), np.repeat(range(4), 24)
    for _ in range(4):
        true = grid + rng.normal(0, 0.01, len(grid))
        parts = {
            name: Dataset.from_counts(grid, rng.multinomial(1000, curve(true)), repeat=shard, period=TURN)
            for name, curve in sensor.curves.items()
        }
        counts = {name: np.rint(1e7 * curve(THETA[:50])) for name, curve in sensor.curves.items()}
        errors.append(calibrate(Dataset.join(parts)).estimate(counts).stderr.mean())
    assert 0.009 < np.mean(errors) < 0.016
