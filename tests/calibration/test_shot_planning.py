import numpy as np
import pytest

from calib_hw import InputError
from calib_hw.calibration import Prior, forecast, plan_purchase, regime_advice
from scripts.validation import forecasts
from tests.stand_in.known_sensors import simulated

QUBIT = forecasts.known_to_a_plan(simulated("qubit", 1))
GRID = np.linspace(0, np.pi, 50)


def advice(**options):
    return " ".join(regime_advice(QUBIT["response"], GRID, 10**6, theta_range=(0, np.pi), **options))


def test_a_forecast_is_the_crb_until_the_calibrations_error_takes_over():
    few, many = (forecast(theta=GRID, shots=shots, **QUBIT) for shots in (1000, 100_000))
    assert many[2].rms_error == pytest.approx(1 / np.sqrt(many[2].shots), rel=0.02)
    assert 30 < (few[-1].score - 1) / (many[-1].score - 1) < 300


def test_a_grid_that_would_show_no_response_has_no_forecast():
    assert forecast(theta=np.linspace(1.5, 1.51, 10), shots=10, **QUBIT | {"theta_range": (1.5, 1.51)}) == ()


def test_buying_what_the_plan_says_meets_the_target():
    _, errors = forecasts.errors_after_buying(simulated("qubit", 1, "fake_torino"), seeds=10)
    assert 0.85 < errors.mean() <= 1


def test_a_tighter_target_costs_more_shots():
    loose, tight = (plan_purchase(precision=p, estimate_shots=10_000, **QUBIT) for p in (0.02, 0.0105))
    assert tight.points * tight.shots > 10 * loose.points * loose.shots
    assert f"{tight.points} points of {tight.shots:,} shots" in tight.statement


def test_a_target_below_the_shot_noise_cannot_be_bought():
    purchase = plan_purchase(precision=0.001, estimate_shots=1000, **QUBIT)
    assert purchase.points is None
    assert purchase.least_estimate_shots == pytest.approx(10**6, rel=1e-3)
    assert "No calibration gives" in purchase.statement


@pytest.mark.parametrize(("precision", "shots"), [(0, 10), (np.nan, 10), (0.1, 0)])
def test_a_target_that_is_no_target_is_refused(precision, shots):
    with pytest.raises(InputError, match="cannot"):
        plan_purchase(precision=precision, estimate_shots=shots, **QUBIT)


def test_a_gaussian_prior_holds_the_inverse_of_its_variance():
    assert Prior.gaussian(1.5, 0.1).information((0, np.pi)) == pytest.approx(100, rel=1e-3)
    assert "worth about 100 shots" in advice(method="map", prior=Prior.gaussian(1.5, 0.1))


def test_the_grid_limits_only_the_papers_estimator():
    assert advice(method="mlp") == ""
    assert "up to about 240 shots" in advice(method="direct")  # (49 / π)² = 243
    assert "Eq. 20" not in advice(method="direct")


def test_short_vectors_cannot_use_a_fine_grid():
    assert "more than about 32 points" in advice(method="direct", vector_shots=100)  # π √100 + 1


def test_a_step_prior_is_said_to_rule_angles_out():
    assert "below 0.5 and above 1" in advice(method="mlp", prior=Prior.step(0.5, 1))
