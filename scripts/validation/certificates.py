"""How often a certificate claims too much. At 95% confidence that may happen in at most 5% of runs.

A claim is too much if its bound exceeds the prepared state's exact quantum Fisher information. For a product
state that includes every claim of entanglement. Noiseless sensors are the hardest test, because their counts
hold all of the information, so no slack is left. The p-value is of a binomial test against 5%.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
from scipy.stats import binom, binomtest

from calib_hw import Dataset
from calib_hw.circuits import build_sensor, fake_device
from calib_hw.data.arrays import Floats
from calib_hw.fisher import Certificate, certify_sweep, outcome_derivatives
from tests.stand_in.fisher_trials import Trials

SHOTS = (20, 100, 1_000, 9_000, 1_000_000)
SENSORS = {
    "1 qubit": ("qubit", 1, None),
    "4 unentangled": ("qubit", 4, None),
    "4 unentangled, FakeTorino": ("qubit", 4, "fake_torino"),
    "twin-Fock 4": ("twin_fock", 4, None),
    "twin-Fock 4, FakeTorino": ("twin_fock", 4, "fake_torino"),
    "GHZ 4, FakeTorino": ("ghz", 4, "fake_torino"),
}
# The true angle for each programmed one, and the most by which its slope exceeds 1.
DISTORTIONS: dict[str, tuple[Callable[[Floats], Floats], float]] = {
    "2% too far": (lambda theta: 1.02 * theta, 0.02),
    "5% too far": (lambda theta: 1.05 * theta, 0.05),
    "20% too far": (lambda theta: 1.2 * theta, 0.2),
    "0.02 sin 2θ": (lambda theta: theta + 0.02 * np.sin(2 * theta), 0.04),
    "0.03 sin(5θ + 1)": (lambda theta: theta + 0.03 * np.sin(5 * theta + 1), 0.15),
    "0.05 sin 3θ": (lambda theta: theta + 0.05 * np.sin(3 * theta), 0.15),
    "7% and 0.08 cos θ": (lambda theta: 1.07 * theta + 0.08 * np.cos(theta), 0.15),
    "0.01 θ²": (lambda theta: theta + 0.01 * theta**2, 0.13),
}


def from_jobs(
    name: str, *, shots: int, runs: int, rotation: float = 1.0, angle_tolerance: float | None = 0.0
) -> tuple[list[Certificate], float]:
    """The certificates of repeated ``sweep`` jobs, and the exact value."""
    probe, qubits, device = SENSORS[name]
    trials = Trials(
        build_sensor(probe, qubits=qubits),
        device and fake_device(device),
        shots=shots,
        angle_tolerance=angle_tolerance,
    )
    exact = trials.references.exact["noisy" if device else "noiseless"][0][0]
    return [trials.run(seed, rotation=rotation).certificate for seed in range(runs)], exact


def from_calibrations(name: str, *, shots: int, runs: int) -> list[Certificate]:
    """The certificates of repeated calibrations, with 50 points on the sensor's own range."""
    probe, qubits, device = SENSORS[name]
    sensor, rng = build_sensor(probe, qubits=qubits), np.random.default_rng(0)
    theta = np.linspace(*sensor.theta_range, 50)
    chances, _ = outcome_derivatives(sensor.circuit, theta[:, None], noise=device, readout=sensor.readout)
    chances /= chances.sum(axis=1, keepdims=True)
    sweeps = (
        Dataset.from_counts(
            theta, rng.multinomial(shots, chances), sql=qubits, collective=True, source="simulated"
        )
        for _ in range(runs)
    )
    return [certify_sweep(data, seed=rng) for data in sweeps]


def unentangled(
    qubits: int, theta: Floats, angle: Floats, *, shots: int, runs: int, copies: int = 1, **sweep: object
) -> Iterator[Certificate]:
    """Noiseless qubits that turn by ``angle`` when told ``theta``. Each run gives the best of its copies."""
    chances = binom.pmf(np.arange(qubits + 1), qubits, np.sin(angle / 2)[:, None] ** 2)
    rng = np.random.default_rng(qubits + shots)
    for _ in range(runs):
        counts = rng.multinomial(shots, chances, (copies, len(theta)))
        data = (Dataset.from_counts(theta, own, sql=qubits, collective=True, **sweep) for own in counts)
        yield max((certify_sweep(each, seed=rng, copies=copies) for each in data), key=lambda c: c.bound or 0)


def misbehaving(runs: int) -> None:
    """Unentangled qubits under each distortion, with no tolerance and with the true one; then many copies."""
    for (name, (distort, slope)), stated in product(DISTORTIONS.items(), (False, True)):
        # With no tolerance, anything less than a turn is withheld whatever the counts.
        theta = np.linspace(0, np.pi if stated else 2 * np.pi, 50)
        for qubits, shots in ((2, 300), (3, 30_000), (6, 3_000)):
            tolerance = slope if stated else None
            found = unentangled(
                qubits, theta, distort(theta), shots=shots, runs=runs, angle_tolerance=tolerance
            )
            label = (
                f"{qubits} unentangled | {name}, {'tolerance stated' if stated else 'full turn'} | {shots:,}"
            )
            print(row(label, list(found), qubits), flush=True)
    for rotation, tolerance in product((1.01, 1.2), (None, 0.2)):
        certificates, exact = from_jobs(
            "4 unentangled", shots=9_000, runs=runs, rotation=rotation, angle_tolerance=tolerance
        )
        print(
            row(f"4 unentangled | sweep, rate {rotation}, tolerance {tolerance} | 9,000", certificates, exact)
        )
    for tolerance in (None, 0.02):
        found, exact = from_jobs("twin-Fock 4, FakeTorino", shots=4_000, runs=runs, angle_tolerance=tolerance)
        print(row(f"twin-Fock 4, FakeTorino | sweep, tolerance {tolerance} | 4,000", found, exact))
    theta = np.linspace(0, np.pi, 25)
    for qubits, shots in ((2, 10_000), (3, 200)):
        best = unentangled(qubits, theta, theta, shots=shots, runs=2 * runs, copies=100, source="simulated")
        print(row(f"{qubits} unentangled | best of 100 copies | {shots:,}", list(best), qubits), flush=True)


def overclaims(certificates: Sequence[Certificate], exact: float) -> int:
    return sum(each.bound is not None and each.bound > exact + 1e-9 for each in certificates)


def row(label: str, certificates: Sequence[Certificate], exact: float) -> str:
    runs, wrong = len(certificates), overclaims(certificates, exact)
    bounds = [each.bound for each in certificates if each.bound is not None]
    p_value = binomtest(wrong, runs, 0.05, alternative="greater").pvalue
    above = np.mean([each.beats_sql for each in certificates])
    median = f"{np.median(bounds):.2f}" if bounds else ""
    shares = f"{above:.1%} | {1 - len(bounds) / runs:.1%} | {wrong / runs:.1%}"
    return f"| {label} | {exact:.2f} | {median} | {shares} | {p_value:.2f} |"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100 runs, not 1,000")
    runs = 100 if parser.parse_args(argv).quick else 1000
    print(
        "| Sensor | Counts | Shots a setting | Exact F | Median bound | Above SQL | Withheld | Too much | p |"
    )
    print(f"|---|---{'|--:' * 7}|")
    for name in SENSORS:
        for shots in SHOTS:
            certificates, exact = from_jobs(name, shots=shots, runs=runs)
            print(row(f"{name} | sweep | {shots:,}", certificates, exact), flush=True)
        for shots in (10, 200, 10_000):
            certificates = from_calibrations(name, shots=shots, runs=runs)
            print(row(f"{name} | calibration | {shots:,}", certificates, exact), flush=True)
    misbehaving(runs // 20)


if __name__ == "__main__":
    main()
