from dataclasses import replace

import numpy as np
import pytest

from calib_hw import Dataset, InputError, calibrate
from calib_hw.calibration import Response, fit_response
from calib_hw.data.domain import ResponseTable
from calib_hw.likelihood.likelihood import Likelihood
from scripts.validation.hard_sweeps import HARD_SWEEPS, binary, ideal_twin_fock
from tests.stand_in.known_sensors import simulated, yardstick

PI = np.pi


def sampled(curve, theta, shots=10_000, **sweep):
    return Dataset.from_counts(
        theta, np.random.default_rng(0).multinomial(shots, curve(theta).clip(0, 1)), **sweep
    )


@pytest.fixture(scope="module")
def responses():
    return [fit_response(yardstick().sweep_counts(seed=seed)) for seed in range(20)]


def test_fisher_information_of_a_fringe_has_its_closed_form():
    response = fit_response(
        sampled(binary(lambda t: (1 + 0.9 * np.cos(t)) / 2), np.linspace(0, PI, 30), 10**6)
    )
    theta = np.linspace(0.3, 2.8, 9)
    assert response.fisher(theta) == pytest.approx(
        0.81 * np.sin(theta) ** 2 / (1 - 0.81 * np.cos(theta) ** 2), rel=0.01
    )
    assert response.description.startswith("one harmonic of the period 6.283")


@pytest.mark.parametrize("qubits", [2, 4, 20])
def test_noiseless_twin_fock_has_its_fisher_information_and_no_zero(qubits):
    response = fit_response(sampled(ideal_twin_fock(qubits), np.linspace(0, PI / 2, 50)))
    theta = np.linspace(0, PI / 2, 2001)
    assert np.median(response.fisher(theta)) == pytest.approx(qubits * (qubits / 2 + 1), rel=0.04)
    excess = response.fisher(theta) - qubits * (qubits / 2 + 1)
    assert (excess < 3 * response.fisher_stderr(theta)).all()
    assert response.probabilities(theta).min() > 0
    assert response.probabilities(theta).sum(axis=1) == pytest.approx(1)


def test_derivatives_agree_with_finite_differences_where_a_probability_touches_zero():
    response, theta = (
        fit_response(simulated("twin_fock", 4).sweep_counts(seed=0)),
        np.linspace(0, PI / 2, 301),
    )
    slopes = (response.probabilities(theta + 1e-7) - response.probabilities(theta - 1e-7)) / 2e-7
    assert response.derivatives(theta) == pytest.approx(slopes, abs=1e-6)


def test_the_fit_costs_few_shots_and_knows_its_own_error(responses):
    sensor = yardstick()
    theta, fisher = sensor.test_angles, sensor.fisher(sensor.test_angles)
    biases = [Likelihood(each, each.span).peak(sensor.probabilities(theta)) - theta for each in responses]
    actual = np.mean(np.square(biases) * fisher)
    assert 10_000 * actual < 0.11
    assert np.mean([each.calibration_variance(theta) for each in responses]) == pytest.approx(actual, rel=0.4)
    errors = [(each.fisher(theta) - fisher) / each.fisher_stderr(theta) for each in responses]
    assert 0.7 < np.std(errors) < 1.2


def test_shot_noise_alone_is_not_reported_as_overdispersion(responses):
    assert np.mean([each.dispersion for each in responses]) == pytest.approx(1, abs=0.07)
    assert sum(each.overdispersion.significant for each in responses) <= 1


def test_a_refit_keeps_the_form_and_follows_the_new_counts(responses):
    shifted = yardstick().miscalibrated(offset=0.02)
    again, theta = responses[0].refit(shifted.sweep_counts(seed=1)), shifted.test_angles
    assert again.average == responses[0].average
    assert again.probabilities(theta) == pytest.approx(shifted.probabilities(theta), abs=0.004)


def test_a_table_gives_an_exact_response():
    theta = np.linspace(0, PI / 2, 101)
    response = Response.from_table(theta, ideal_twin_fock(4)(theta), tuple("01234"))
    assert response.fisher([0.31, 0.7]) == pytest.approx(12, rel=1e-5)
    assert response.calibration_variance([0.31]) == 0


@pytest.mark.parametrize(
    "name", [name for name in HARD_SWEEPS if name not in ("Twin-Fock 10 on six points", "A gap in the grid")]
)
def test_hard_sweeps_calibrate_by_default(name):
    sweep = HARD_SWEEPS[name]
    score, covered, flagged, coarse = sweep.assess(calibrations=2 if sweep.jitter else 1).mean(axis=0)
    assert score < (6 if sweep.jitter else 2.2)
    assert covered > 0.85
    assert flagged < 0.02
    assert not coarse


@pytest.mark.parametrize("name", ["Twin-Fock 10 on six points", "A gap in the grid"])
def test_a_grid_too_coarse_is_called_so(name):
    *_, coarse = HARD_SWEEPS[name].assess(calibrations=2).mean(axis=0)
    assert coarse == 1


def test_the_noiseless_circuit_tells_a_fast_fringe_from_its_alias():
    fine = np.linspace(0, 2 * PI, 400)
    ideal = ResponseTable(fine, ("0", "1"), binary(lambda t: np.cos(4 * t) ** 2)(fine), np.full(400, 64.0))
    truth = binary(lambda t: 0.5 + 0.45 * np.cos(8 * t))
    data = replace(sampled(truth, np.linspace(0, 2 * PI, 10), period=2 * PI), ideal_response=ideal)
    assert fit_response(data).probabilities(fine) == pytest.approx(truth(fine), abs=0.02)


def test_a_wrong_period_gives_way_to_the_counts():
    truth, theta = binary(lambda t: 0.5 + 0.45 * np.cos(1.37 * t)), np.linspace(0, 20, 60)
    response = fit_response(sampled(truth, theta, period=2 * PI))
    assert response.probabilities(theta + 0.1) == pytest.approx(truth(theta + 0.1), abs=0.01)


def test_many_bitstrings_cost_no_more_shots_than_their_excitation_number():
    ones = np.bitwise_count(np.arange(256))

    def truth(theta):
        return 0.7 * ideal_twin_fock(8)(theta)[:, ones] / np.bincount(ones)[ones] + 0.3 / 256

    response, theta = fit_response(sampled(truth, np.linspace(0, PI / 2, 50))), np.linspace(0.3, 1.25, 13)
    bias = Likelihood(response, response.span).peak(truth(theta)) - theta
    assert 500_000 * np.mean(bias**2 * response.fisher(theta)) < 12


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_the_sweep_does_not_matter(unit):
    data = sampled(binary(lambda t: 0.5 + 0.4 * np.exp(-t / 9) * np.cos(t)), np.linspace(0, 9, 40), unit="s")
    plain, scaled = (
        calibrate(replace(data, theta=data.theta * factor), "mle").estimate([[300, 700]])
        for factor in (1, unit)
    )
    assert scaled.theta / unit == pytest.approx(plain.theta, abs=1e-3)
    assert scaled.stderr / unit == pytest.approx(plain.stderr, rel=0.01)


def test_points_without_shots_are_left_out():
    data = yardstick().sweep_counts(seed=0)
    data.shard_counts[0, [0, 7]] = 0
    assert fit_response(data).span == (data.theta[1], data.theta[-1])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Dataset.from_counts([0.5], [[9, 1]]), "3 or more values of theta, and this sweep has 1"),
        (Dataset.from_counts([0, 1, 2], [{"0": 9}] * 3), "Every shot gave the outcome '0'"),
        (Dataset.from_counts([0, 1, 2], [[9, 1]] * 3, period=1e-6), "2,000,000 periods"),
    ],
)
def test_a_sweep_that_can_give_no_response_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        fit_response(data)
