"""How often a certificate claims too much. At 95% confidence that may happen in at most 5% of runs.

A claim is too much if its bound exceeds the prepared state's exact quantum Fisher information. For a product
state that includes every claim of entanglement. Noiseless sensors are the hardest test, because their counts
hold all of the information, so no slack is left. The p-value is of a binomial test against 5%.
"""

import argparse
from collections.abc import Sequence

import numpy as np
from scipy.stats import binomtest

from calib_hw import Dataset
from calib_hw.circuits import build_sensor, fake_device
from calib_hw.fisher import Certificate, certify_sweep, outcome_derivatives
from scripts.validation.fisher_trials import Trials

SHOTS = (20, 100, 1_000, 9_000, 1_000_000)
SENSORS = {
    "1 qubit": ("qubit", 1, None),
    "4 unentangled": ("qubit", 4, None),
    "4 unentangled, FakeTorino": ("qubit", 4, "fake_torino"),
    "twin-Fock 4": ("twin_fock", 4, None),
    "twin-Fock 4, FakeTorino": ("twin_fock", 4, "fake_torino"),
    "GHZ 4, FakeTorino": ("ghz", 4, "fake_torino"),
}


def from_jobs(name: str, *, shots: int, runs: int, rotation: float = 1.0) -> tuple[list[Certificate], float]:
    """The certificates of repeated ``sweep`` jobs, and the exact value."""
    probe, qubits, device = SENSORS[name]
    trials = Trials(build_sensor(probe, qubits=qubits), device and fake_device(device), shots=shots)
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
    for excess in (0.001, 0.002, 0.005, 0.02, 0.1):
        certificates, exact = from_jobs("4 unentangled", shots=9_000, runs=runs, rotation=1 + excess)
        print(row(f"4 unentangled | sweep, turned {excess:.1%} too far | 9,000", certificates, exact))


if __name__ == "__main__":
    main()
