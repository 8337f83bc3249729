import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.stats import binom

from calib_hw import Dataset, InputError, fit
from scripts.validation.physical_models import CASES, DELAYS, TURN, measured, study


def sweep(excited, x=DELAYS, seed=0, **options):
    return measured(np.random.default_rng(seed), x, excited, **options)


def fringe(frequency, t=DELAYS, decay_time=60, phase=0):
    return (1 + np.exp(-t / decay_time) * np.cos(TURN * frequency * t + phase)) / 2


def covers(parameter, truth):
    return parameter.ok and abs(parameter.value - truth) < 3.5 * parameter.stderr


@pytest.mark.parametrize(
    "case",
    [
        *("ramsey", "ramsey, X and Y", "rabi", "rabi, perfect readout", "t1", "resonance", "ladder"),
        *("chevron", "own function", "Gaussian decay", "Gaussian line", "drift of frequency"),
    ],
)
def test_each_model_finds_the_truth_with_no_starting_values(case):
    ok, covered, _ = study(case, 15, seed=5)
    assert ok >= 13
    assert min(map(np.mean, covered.values())) >= 0.8


def test_the_value_and_interval_are_those_of_the_binomial_likelihood():
    data = sweep(np.exp(-DELAYS / 40), shots=200, flips=(0.05, 0.1))

    def cost(decay_time, offset, amplitude):
        return -binom.logpmf(data.counts[:, 1], 200, offset + amplitude * np.exp(-DELAYS / decay_time)).sum()

    def profile(decay_time):
        return minimize(lambda levels: cost(decay_time, *levels), [0.05, 0.85], method="Nelder-Mead").fun

    best = minimize(lambda p: cost(*p), [40, 0.05, 0.85], method="Nelder-Mead")
    ends = [brentq(lambda t: profile(t) - best.fun - 1.92, best.x[0], end, xtol=0.01) for end in (30, 55)]
    found = fit(data, "t1", bounds={"exponent": 1})
    t1, widening = found.parameters["decay_time"], np.sqrt(max(found.dispersion, 1))
    assert t1.value == pytest.approx(best.x[0], abs=0.05)
    assert np.subtract([t1.low, t1.high], t1.value) == pytest.approx(widening * (ends - best.x[0]), rel=0.03)


def test_the_covariance_is_that_of_repeated_experiments():
    fits = [
        fit(sweep(fringe(0.07), seed=seed), "ramsey", bounds={"exponent": 1, "slope": 0})
        for seed in range(100)
    ]
    values = np.array([[each.value for each in found.parameters.values()] for found in fits])[:, :5]
    covariance = np.mean([found.covariance for found in fits], axis=0)
    assert not covariance[5:].any()
    errors = np.sqrt(covariance.diagonal()[:5])
    assert np.cov((values / errors).T) == pytest.approx(
        covariance[:5, :5] / np.outer(errors, errors), abs=0.35
    )


@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_units_do_not_matter(scale):
    one, other = (fit(sweep(fringe(0.07), DELAYS * k), "ramsey").parameters for k in (1, scale))
    assert other["frequency"].low * scale == pytest.approx(one["frequency"].low, rel=1e-5)
    assert other["decay_time"].high / scale == pytest.approx(one["decay_time"].high, rel=1e-3)


@pytest.mark.parametrize("frequency", [-0.06, 0.0, 0.11])
@pytest.mark.parametrize(
    ("names", "phases"), [(["X", "Y"], None), (["0", "pi/2"], None), (["a", "b"], {"a": 0, "b": np.pi / 2})]
)
def test_analysis_phases_give_the_frequency_its_sign(frequency, names, phases):
    excited = np.r_[fringe(frequency), fringe(frequency, phase=-np.pi / 2)]
    data = sweep(excited, np.tile(DELAYS, 2), circuit=np.repeat(names, len(DELAYS)))
    assert covers(fit(data, "ramsey", phases=phases).parameters["frequency"], frequency)


@pytest.mark.parametrize(
    ("excited", "model", "bounds", "reason"),
    [
        (np.full(51, 0.3), "ramsey", None, "No signal"),
        (np.zeros(51), "t1", None, "No signal"),
        ((fringe(0.06) + fringe(0.09)) / 2, "ramsey", None, "A second tone"),
        (fringe(0.28), "ramsey", None, "Perhaps an alias"),
        (fringe(0.4), "ramsey", {"frequency": (0, 0.5)}, "An alias"),
        (fringe(0.002), "ramsey", None, "Less than one fringe"),
        (np.exp(-DELAYS / 900), "t1", None, "No decay seen"),
        (np.where(DELAYS == 40, 0.6, 0), "resonance", None, "narrower than a step"),
        (fringe(0.05), "t1", None, "does not describe"),
        (1 / (1 + ((DELAYS - 110) / 20) ** 2), "resonance", None, "do not fix centre"),
    ],
)
def test_a_result_that_cannot_be_trusted_says_why(excited, model, bounds, reason):
    found = fit(sweep(excited), model, bounds=bounds)
    assert not found.ok
    assert reason in found.reason
    assert found.findings.rows[0].meaning == "do not use"


def test_a_qubit_that_gives_one_outcome_is_dead():
    assert "No signal" in fit(Dataset.from_counts(DELAYS, [{"0": 100}] * 51), "rabi").reason


def test_a_frequency_stays_usable_where_no_decay_is_seen():
    found = fit(sweep(fringe(0.07, decay_time=1e6)), "ramsey")
    decay_time = found.parameters["decay_time"]
    assert covers(found.parameters["frequency"], 0.07)
    assert (found.ok, decay_time.ok, decay_time.high) == (False, False, np.inf)
    assert decay_time.low > 300


def test_three_delays_fix_a_decay_but_cannot_test_it():
    delays = np.array([0, 200, 1500])
    found = fit(sweep(np.exp(-delays / 150), delays), "t1")
    assert covers(found.parameters["decay_time"], 150)
    assert "too few to test" in found.notes[0]


def test_one_analysis_phase_cannot_tell_an_x_gates_error_from_its_negative():
    n = np.arange(30)
    data = sweep((1 + np.sin(n * (np.pi + 0.1))) / 2, n)
    assert "alias" in fit(data, "ladder").reason
    found = fit(data, "ladder", bounds={"angle": (2, 4), "phase": -np.pi / 2})
    assert covers(found.parameters["angle"], np.pi + 0.1)


def test_bounds_choose_among_aliases():
    found = fit(sweep(fringe(0.4)), "ramsey", bounds={"frequency": (0.3, 0.45)})
    assert covers(found.parameters["frequency"], 0.4)


def test_a_stray_point_is_left_out_and_named():
    found = fit(sweep(np.r_[0.5, fringe(0.07)[1:]], name="delay"), "ramsey")
    assert covers(found.parameters["decay_time"], 60)
    assert found.left_out.x.tolist() == [0]
    assert "delay = 0." in found.notes[0]


def test_the_pi_pulse_allows_for_a_dead_time_and_either_outcome():
    data = sweep((1 - np.cos(np.pi * (DELAYS - 3) / 20)) / 2)
    assert all(covers(fit(data, "rabi", outcome=outcome).parameters["pi_pulse"], 23) for outcome in "01")


def test_a_smooth_misfit_widens_an_interval_far_more_than_its_scatter_does():
    # The decay is the sum of two, which one decay misses by about the shot noise of each point.
    t = np.linspace(0, 100, 201)
    data = sweep(0.88 * np.exp(-t / 40) + 0.12 * np.exp(-t / 5), t)
    result = fit(data, "t1", bounds={"exponent": 1})
    assert result.dispersion < 3
    assert result.parameters["decay_time"].widening > 3 * np.sqrt(result.dispersion)


def test_drift_between_shards_is_measured():
    shifts = np.linspace(-1e-3, 1e-3, 6)
    excited = np.concatenate([fringe(0.07 + shift) for shift in shifts])
    found = fit(sweep(excited, np.tile(DELAYS, 6), repeat=np.arange(6).repeat(51)), "ramsey")
    assert found.parameters["frequency"].stderr > shifts.std() / np.sqrt(6)
    assert "The shards differ in frequency by 0.0007" in found.notes[0]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("ramsy", {}, "did you mean 'ramsey'"),
        ("chevron", {}, "needs two swept quantities"),
        ("t1", {"bounds": {"decay": (1, 2)}}, "did you mean 'decay_time'"),
        ("t1", {"bounds": {"decay_time": (0, 2)}}, "above zero"),
        ("t1", {"bounds": {"offset": (1, 0)}}, "is no range"),
        ("t1", {"outcome": "2"}, "no outcome '2'"),
        ("ramsey", {"bounds": {"frequency": (0, 1e9)}}, "narrower bounds"),
        (lambda t, rate: np.exp(-rate * t), {}, "range for each parameter"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(model, options, message):
    with pytest.raises(InputError, match=message):
        fit(CASES["ramsey"].draw(np.random.default_rng(0)).data, model, **options)
