"""Calibrate under one of a device's reports, and estimate under the later ones of that week.

The folder holds a week of ibm_fez's reports (the SuperconducTED contributors, MIT), as ``qubits.csv`` and
``couplers.csv``. Each sensor lies on a random line of qubits that look good in a random report of the first
half of the week. It is calibrated there from 500,000 shots, which `device_week` simulates gate by gate. Every
estimate is of a random point in the middle three fifths of the range, under a random later report.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit
from scipy.stats import sem

from calib_hw import Calibration, Dataset, calibrate
from calib_hw.calibration import MaximumLikelihood
from calib_hw.circuits import dicke_state, ghz_state, twin_fock_state
from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Domain
from calib_hw.data.tally import Readout
from calib_hw.data.trigonometric import trig_basis
from scripts.validation.device_week import Week
from scripts.validation.limits import SKIPPED, Limits, print_header, print_row, study_parser
from scripts.validation.real_sweeps import DATA
from scripts.validation.verdicts import twin_fock

SHOTS = (100, 1_000, 10_000, 100_000)
TRIALS = 500  # estimates of each sensor at each ν
# By ν, the most mean square error that the default may have over the steady likelihood's: later in the week
# for twin-Fock states, and on any sensor that has not moved.
MOST_LATER = {10_000: 0.6, 100_000: 0.25}
MOST_STEADY = {10_000: 1.06, 100_000: 1.15}
MOST_SILENT = 0.2  # of the estimates may miss with no flag, under a change that the model lacks


def turn_about_y(angle: float) -> Floats:
    return np.array([[np.cos(angle / 2), -np.sin(angle / 2)], [np.sin(angle / 2), np.cos(angle / 2)]])


def phase_read_in_x(angle: float) -> np.ndarray:
    return np.array([[1, 1], [1, -1]]) / np.sqrt(2) * np.exp([-0.5j * angle, 0.5j * angle])


@dataclass(frozen=True)
class Probe:
    """A state whose qubits fall into equal groups, each of which is turned by one of the unknowns."""

    preparation: QuantumCircuit
    domain: Domain
    readout: Readout = "excitation"
    turn: Callable[[float], np.ndarray] = turn_about_y

    def response(self, week: Week, line: tuple[int, ...]) -> Callable[[Floats, np.ndarray], Floats]:
        """From points, and the report under which each is taken, to probabilities (n, D).

        With m qubits in a group, they are a trigonometric polynomial of degree m, which 2m + 1 angles fix.
        """
        group = len(line) // len(self.domain)
        nodes = Domain.of([(0, 2 * np.pi)] * len(self.domain)).spread((2 * group + 1) ** len(self.domain))

        def basis(points: Floats) -> Floats:
            factors = [trig_basis(angles, np.arange(1, group + 1)) for angles in np.atleast_2d(points.T)]
            return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), factors)

        turns = np.array([reduce(np.kron, map(self.turn, np.repeat(node, group))) for node in nodes])
        ones = np.bitwise_count(np.arange(2 ** len(line)))
        outcome = {"excitation": ones, "parity": ones % 2}.get(self.readout, np.arange(len(ones)))
        at_nodes = week.bitstrings(self.preparation, line, turns) @ np.eye(outcome.max() + 1)[outcome]
        coefficients = np.linalg.solve(basis(nodes), at_nodes)
        return lambda points, reports: np.einsum("nk,nko->no", basis(points), coefficients[reports])

    def sweep(self, points: Floats, counts: np.ndarray) -> Dataset:
        qubits = self.preparation.num_qubits
        labels = [
            f"{k:0{qubits}b}" if self.readout == "bitstring" else str(k) for k in range(counts.shape[1])
        ]
        names = ["a", "b"] if points.ndim > 1 else None
        # What a run on a device knows of its sweep.
        known = {"sql": qubits, "collective": True} if names is None else {"names": names}
        return Dataset.from_counts(
            points,
            counts,
            outcomes=labels,
            readout=self.readout,
            period=2 * np.pi,
            source="measured",
            **known,
        )


PROBES = {
    "Twin-Fock 4": Probe(twin_fock_state(4), Domain.of((0, np.pi / 2))),
    "Twin-Fock 6": Probe(twin_fock_state(6), Domain.of((0, np.pi / 2))),
    "Dicke, 1 of 4": Probe(dicke_state(4, 1), Domain.of((0, np.pi))),
    "Two unknowns": Probe(twin_fock_state(4), Domain.of([(0.3, 1.2)] * 2), "bitstring"),
    "GHZ 4, parity": Probe(ghz_state(4), Domain.of((0, np.pi / 4)), "parity", phase_read_in_x),
    "GHZ 6, parity": Probe(ghz_state(6), Domain.of((0, np.pi / 6)), "parity", phase_read_in_x),
}


def try_sensor(probe: Probe, week: Week, seed: Sequence[int]) -> tuple[bool, Floats]:
    """Whether the default is a network, and figures of shape (2, 3, 4, 4).

    They are for later reports and for the calibration's own; of the default, the likelihood with wander and
    the steady likelihood; at each of `SHOTS`: the mean square error, the shares covered and flagged, and the
    mean width.
    """
    rng = np.random.default_rng(seed)
    report = int(rng.integers(len(week) // 2))
    lines = week.good_lines(probe.preparation.num_qubits, report)
    response = probe.response(week, lines[rng.integers(len(lines))])
    grid = probe.domain.grid(50 if len(probe.domain) == 1 else 15)
    data = probe.sweep(
        grid, rng.multinomial(500_000 // len(grid), response(grid, np.full(len(grid), report)))
    )
    default = calibrate(data, theta_range=probe.domain.ranges)
    calibrations = [default]
    for wander in (default.wander, None):
        likelihood = MaximumLikelihood(response=default.response, theta_range=default.domain, wander=wander)
        calibrations.append(Calibration(likelihood.fit(data.counts, data.theta), "mle", data.sweep, ()))

    truth = probe.domain.at(rng.uniform(0.2, 0.8, (len(SHOTS) * TRIALS, len(probe.domain))))
    figures = []
    for reports in (rng.integers(report + 1, len(week), len(truth)), np.full(len(truth), report)):
        counts = rng.multinomial(np.repeat(SHOTS, TRIALS), response(truth, reports))
        for calibration in calibrations:
            estimate = calibration.estimate(counts)
            covered = (estimate.low <= truth) & (truth <= estimate.high)
            columns = (estimate.theta - truth) ** 2, covered, estimate.flagged, estimate.high - estimate.low
            figures.append(np.transpose([column.reshape(len(SHOTS), -1).mean(axis=1) for column in columns]))
    return default.method == "mlp", np.reshape(figures, (2, 3, len(SHOTS), 4))


def ratio_of_means(above: Floats, below: Floats) -> tuple[float, float]:
    """Over the sensors, with its standard error by the delta method."""
    ratio = above.mean() / below.mean()
    return ratio, sem(above - ratio * below) / below.mean()


def report_probe(name: str, figures: Floats, networks: np.ndarray, limits: Limits) -> None:
    """Print a row for each ν, from the `try_sensor` of each sensor, and check what the docs claim of it."""
    for index, shots in enumerate(SHOTS):
        (default, likelihood, steady), unmoved = np.moveaxis(figures[:, :, :, index], 0, -1)
        errors, covered, flagged, widths = default
        later, later_stderr = ratio_of_means(errors, steady[0])
        cost, cost_stderr = ratio_of_means(unmoved[0, 0], unmoved[2, 0])
        network, network_stderr = ratio_of_means(errors, likelihood[0])
        cells = [
            f"{1000 * np.sqrt(mse.mean()):.1f} | {100 * hits.mean():.0f} | {100 * flags.mean():.1f}"
            for mse, hits, flags, _ in (steady, default)
        ]
        width = f"{widths.mean() / steady[3].mean():.2f}"
        print_row(
            name,
            f"{shots:,}",
            *cells,
            f"{later:.2f} ± {later_stderr:.2f}",
            width,
            f"{cost:.2f}",
            f"{network:.2f}",
        )

        case = f"{name}, ν = {shots:,}"
        limits.at_least(f"{case}: covered", covered.mean(), 0.9, stderr=sem(covered))
        limits.at_most(f"{case}: flagged", flagged.mean(), 0.05, stderr=sem(flagged))
        limits.at_most(f"{case}: default / likelihood", network, 1.1, stderr=network_stderr)
        if shots in MOST_STEADY:
            limits.at_most(f"{case}: cost if steady", cost, MOST_STEADY[shots], stderr=cost_stderr)
        if shots in MOST_LATER and name.startswith("Twin-Fock"):
            limits.at_most(f"{case}: default / steady", later, MOST_LATER[shots], stderr=later_stderr)
    print_row(name, f"a network in {networks.sum()} of {len(networks)}")


def with_crosstalk(probabilities: Floats, chance: float) -> Floats:
    """Of an excitation number, after each 0 is read as 1 with ``chance`` times the share of the other qubits
    that are 1. The model of wander has no such direction."""
    qubits = probabilities.shape[1] - 1
    ones = np.arange(qubits + 1)
    moved = probabilities * chance * ones * (qubits - ones) / (qubits - 1)
    return probabilities - moved + np.roll(moved, 1, axis=1)


def crosstalk_rates(qubits: int, chances: Sequence[float], seed: int) -> Floats:
    """The shares of estimates from 100,000 shots that are flagged, and that miss with no flag.

    They are for each of the ``chances``, and for the steady likelihood and that with wander: shape (c, 2, 2).
    """
    rng, curve = np.random.default_rng(seed), twin_fock(qubits, 0.02)
    grid, theta = np.linspace(0, np.pi / 2, 50), rng.uniform(0.1, 0.4, TRIALS) * np.pi
    labels = [str(ones) for ones in range(qubits + 1)]
    data = Dataset.from_counts(
        grid, rng.multinomial(10_000, curve(grid)), outcomes=labels, readout="excitation"
    )
    calibrations = [calibrate(data, "mle", (0, np.pi / 2), wander=wander) for wander in (False, True)]
    rates = []
    for chance in chances:
        counts = rng.multinomial(100_000, with_crosstalk(curve(theta), chance))
        for estimate in (calibration.estimate(counts) for calibration in calibrations):
            missed = (theta < estimate.low) | (theta > estimate.high)
            rates.append([estimate.flagged.mean(), (missed & ~estimate.flagged).mean()])
    return np.reshape(rates, (len(chances), 2, 2))


def report_crosstalk(limits: Limits) -> None:
    titles = (
        title
        for who in ("Steady", "With wander")
        for title in (f"{who}: flagged, %", "Misses with no flag, %")
    )
    print_header("Twin-Fock qubits", "Crosstalk, %", *titles)
    chances = (0.02, 0.05)
    for qubits in (2, 4, 6):
        rates = np.array([crosstalk_rates(qubits, chances, seed) for seed in range(4)]).swapaxes(0, 1)
        for chance, rows in zip(chances, rates, strict=True):
            print_row(
                qubits, f"{100 * chance:g}", *(f"{100 * share:.0f}" for share in rows.mean(axis=0).ravel())
            )
            silent = rows[:, 1, 1]
            limits.at_most(
                f"Twin-Fock {qubits}, {chance:.0%} crosstalk: misses with no flag",
                silent.mean(),
                MOST_SILENT,
                stderr=sem(silent),
            )


def main(argv: Sequence[str] | None = None) -> int:
    parser = study_parser(__doc__, quick="8 sensors of twin-Fock 4 and of GHZ 4, not 40 of every probe")
    parser.add_argument("folder", type=Path, nargs="?", default=DATA / "ibm-fez-week", help="of the reports")
    parser.add_argument("--seed", type=int, default=2026)
    options = parser.parse_args(argv)
    if not (options.folder / "qubits.csv").is_file():
        print(f"Skipped: {options.folder} holds no reports.")
        return SKIPPED
    week = Week.read(options.folder)
    limits = Limits()
    print_header(
        "Probe",
        "ν",
        *(
            title
            for who in ("Steady", "Default")
            for title in (f"{who}: error, mrad", "Covered, %", "Flagged, %")
        ),
        "MSE / steady",
        "Width / steady",
        "MSE / steady, if unmoved",
        "MSE / likelihood's",
    )
    for number, (name, probe) in enumerate(PROBES.items()):
        if options.quick and name not in ("Twin-Fock 4", "GHZ 4, parity"):
            continue
        seeds = [(options.seed, number, sensor) for sensor in range(8 if options.quick else 40)]
        networks, figures = map(
            np.array, zip(*(try_sensor(probe, week, seed) for seed in seeds), strict=True)
        )
        report_probe(name, figures, networks, limits)
    report_crosstalk(limits)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
