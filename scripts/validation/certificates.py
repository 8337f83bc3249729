"""How often a certificate claims too much. At 95% confidence that may happen in at most 5% of runs.

A claim is too much if its bound exceeds the prepared state's exact quantum Fisher information. For a product
state that includes every claim of entanglement. Noiseless sensors are the hardest test, because their counts
hold all of the information, so no slack is left.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
from scipy.stats import binom

from calib_hw import Dataset
from calib_hw.circuits import build_sensor, fake_device
from calib_hw.data.arrays import Floats
from calib_hw.fisher import Certificate, certify_sweep, outcome_derivatives
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.fisher_trials import Trials

SWEEP_SHOTS = (20, 100, 1_000, 9_000, 1_000_000)
CALIBRATION_SHOTS = (10, 200, 10_000)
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
        data = (Dataset.from_counts(theta, copy, sql=qubits, collective=True, **sweep) for copy in counts)
        yield max((certify_sweep(copy, seed=rng, copies=copies) for copy in data), key=lambda c: c.bound or 0)


def overclaims(certificates: Sequence[Certificate], exact: float) -> int:
    return sum((certificate.bound or 0) > exact + 1e-9 for certificate in certificates)


def judge(limits: Limits, label: str, certificates: Sequence[Certificate], exact: float) -> None:
    """Print a row, and hold it to the certificate's confidence."""
    runs, wrong = len(certificates), overclaims(certificates, exact)
    bounds = [certificate.bound for certificate in certificates if certificate.bound is not None]
    above = np.mean([certificate.beats_sql for certificate in certificates])
    median = f"{np.median(bounds):.2f}" if bounds else ""
    shares = (f"{share:.1%}" for share in (above, 1 - len(bounds) / runs, wrong / runs))
    print_row(label, f"{exact:.2f}", median, *shares)
    limits.share_at_most(f"Too much: {label}", wrong, runs, 0.05)


def sound(limits: Limits, runs: int, *, quick: bool) -> None:
    """Sensors that turn as they are told. The test of the fit may withhold 1% of their certificates."""
    certificates: list[Certificate] = []
    for name in ("4 unentangled", "twin-Fock 4, FakeTorino") if quick else SENSORS:
        for shots in (100, 9_000) if quick else SWEEP_SHOTS:
            of_jobs, exact = from_jobs(name, shots=shots, runs=runs)
            judge(limits, f"{name}, sweep of {shots:,} shots", of_jobs, exact)
            certificates += of_jobs
            if (name, shots) == ("twin-Fock 4, FakeTorino", 9_000):
                gains = sum(certificate.beats_sql for certificate in of_jobs)
                limits.share_at_least(f"Above the SQL: {name}, {shots:,} shots", gains, runs, 0.98)
        for shots in (200,) if quick else CALIBRATION_SHOTS:
            of_sweeps = from_calibrations(name, shots=shots, runs=runs)
            judge(limits, f"{name}, calibration of {shots:,} shots", of_sweeps, exact)
            certificates += of_sweeps
    withheld = sum(certificate.bound is None for certificate in certificates)
    limits.share_at_most("Sound counts withheld", withheld, len(certificates), 0.01)


def distorted(limits: Limits, runs: int, *, quick: bool) -> None:
    """Unentangled qubits under each distortion, with no tolerance and with the true one."""
    for (name, (distort, slope)), stated in product(DISTORTIONS.items(), (False, True)):
        # With no tolerance, anything less than a turn is withheld whatever the counts.
        theta = np.linspace(0, np.pi if stated else 2 * np.pi, 50)
        tolerance = slope if stated else None
        told = "tolerance stated" if stated else "full turn"
        for qubits, shots in ((3, 30_000),) if quick else ((2, 300), (3, 30_000), (6, 3_000)):
            certificates = unentangled(
                qubits, theta, distort(theta), shots=shots, runs=runs, angle_tolerance=tolerance
            )
            judge(limits, f"{qubits} unentangled, {name}, {told}, {shots:,} shots", [*certificates], qubits)
    for rotation, tolerance in product((1.01, 1.2), (None, 0.2)):
        label = f"4 unentangled, sweep at the rate {rotation}, tolerance {tolerance}"
        told = {"rotation": rotation, "angle_tolerance": tolerance}
        judge(limits, label, *from_jobs("4 unentangled", shots=9_000, runs=runs, **told))
    for tolerance in (None, 0.02):
        name = "twin-Fock 4, FakeTorino"
        label = f"{name}, sweep, tolerance {tolerance}"
        judge(limits, label, *from_jobs(name, shots=4_000, runs=runs, angle_tolerance=tolerance))


def best_of_many(limits: Limits, runs: int, *, copies: int) -> None:
    theta = np.linspace(0, np.pi, 25)
    for qubits, shots in ((2, 10_000), (3, 200)):
        best = unentangled(qubits, theta, theta, shots=shots, runs=runs, copies=copies, source="simulated")
        judge(limits, f"{qubits} unentangled, best of {copies} copies, {shots:,} shots", [*best], qubits)


def main(argv: Sequence[str] | None = None) -> int:
    quick = (
        study_parser(__doc__, quick="fewer sensors and sizes, and a tenth of the runs").parse_args(argv).quick
    )
    limits = Limits()
    print_header("Counts", "Exact F", "Median bound", "Above SQL", "Withheld", "Too much")
    sound(limits, 100 if quick else 1000, quick=quick)
    distorted(limits, 5 if quick else 50, quick=quick)
    best_of_many(limits, 10 if quick else 100, copies=30 if quick else 100)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
