"""Whether plans and reports tell the truth: their figures against those of fresh shots from the sensor."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import sem

from calib_hw import calibrate
from calib_hw.calibration import Response, evaluate, forecast, plan_purchase
from calib_hw.calibration.accuracy.accuracy import SHOTS
from calib_hw.data.arrays import Floats
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.known_sensors import KnownSensor, simulated

PROBES = (("qubit", 1), ("twin_fock", 4), ("twin_fock", 6), ("ghz", 4))
ESTIMATE_SHOTS = 10_000
# The target, over the precision that a perfect calibration would give.
TARGET = 1.2


def known_to_a_plan(sensor: KnownSensor) -> dict:
    theta = np.linspace(*sensor.sweep.theta_range, 257)
    response = Response.from_table(theta, sensor.probabilities(theta), sensor.outcomes)
    return {"response": response, "theta_range": sensor.sweep.theta_range, "period": sensor.sweep.period}


def claimed_and_true(sensor: KnownSensor, *, seeds: int) -> Floats:
    """MSE/CRB of each calibration from 50 points of 10,000 shots: held out and true at ν = 1,000, then
    forecast, predicted and true at ν = 100,000."""
    grid = np.linspace(*sensor.sweep.theta_range, 50)
    planned = forecast(theta=grid, shots=10_000, **known_to_a_plan(sensor))[SHOTS.index(100_000)].score
    rows = []
    for seed in range(seeds):
        calibration = calibrate(data := sensor.sweep_counts(seed=seed), seed=seed)
        evaluation = evaluate(data, calibration, seed=seed)
        claimed = [evaluation.at("mlp", nu).score for nu in (1_000, 100_000)]
        true = [
            sensor.score(calibration.estimator.predict, shots=nu, seed=[seed, nu]) for nu in (1_000, 100_000)
        ]
        rows.append([claimed[0], true[0], planned, claimed[1], true[1]])
    return np.array(rows)


def errors_after_buying(sensor: KnownSensor, *, seeds: int) -> tuple[str, Floats]:
    """What `plan_purchase` says to buy, and each such calibration's RMS error over the target."""
    precision = TARGET * np.sqrt(np.mean(1 / (ESTIMATE_SHOTS * sensor.fisher(sensor.test_angles))))
    purchase = plan_purchase(precision=precision, estimate_shots=ESTIMATE_SHOTS, **known_to_a_plan(sensor))
    theta, errors = np.repeat(sensor.test_angles, 300), []
    for seed in range(seeds):
        data = sensor.sweep_counts(points=purchase.points, shots=purchase.shots, seed=seed)
        estimates = calibrate(data, seed=seed).estimate(
            sensor.draw(theta, shots=ESTIMATE_SHOTS, seed=[seed, 1])
        )
        errors.append(np.sqrt(np.mean((estimates.theta - theta) ** 2)))
    return f"{purchase.points} × {purchase.shots:,}", np.array(errors) / precision


def main(argv: Sequence[str] | None = None) -> int:
    quick = (
        study_parser(__doc__, quick="3 calibrations of two sensors, not 20 of four").parse_args(argv).quick
    )
    seeds = 3 if quick else 20
    sensors = [simulated(*probe, "fake_torino") for probe in PROBES[: 2 if quick else None]]
    limits = Limits()
    print_header("MSE/CRB", "Held out, ν = 1,000", "True", "Forecast, ν = 100,000", "Predicted", "True")
    for sensor in sensors:
        rows = claimed_and_true(sensor, seeds=seeds)
        print_row(sensor.name, *rows.mean(axis=0))
        held_out, true, _, predicted, true_when_long = rows.T
        gap, margin = held_out - true, predicted - true_when_long
        limits.between(f"{sensor.name}: held out less true", gap.mean(), -0.05, 0.05, stderr=sem(gap))
        limits.at_least(f"{sensor.name}: predicted less true", margin.mean(), 0, stderr=sem(margin))
    print_header("Sensor", "Points × shots to buy", "Mean error / target", "Calibrations on target")
    for sensor in sensors:
        purchase, errors = errors_after_buying(sensor, seeds=seeds)
        print_row(sensor.name, purchase, errors.mean(), f"{np.count_nonzero(errors <= 1)} of {seeds}")
        limits.at_most(f"{sensor.name}: mean error / target", errors.mean(), 1, stderr=sem(errors))
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
