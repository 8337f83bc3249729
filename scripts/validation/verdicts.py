"""Whether the figures of a verdict cover their truth, and whether unentangled qubits are ever shown a gain.

The truth of an accuracy is that of the delivered calibration, on fresh counts from the true sensor. Its own
sampling error is added to an error bar where the two are of one size.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import binom, sem

from calib_hw import Dataset, calibrate
from calib_hw.calibration.accuracy.accuracy import SHOTS
from calib_hw.calibration.accuracy.assessment import Assessment, assess
from calib_hw.calibration.accuracy.tested_points import middle_domain
from calib_hw.calibration.copies import calibrate_copies, ranked
from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Sweep
from calib_hw.kinds.sweep.sensor_figures import achieved_fisher
from scripts.validation.hard_sweeps import Curve, binary, ideal_twin_fock
from tests.stand_in.known_sensors import KnownSensor

PI = np.pi


@dataclass(frozen=True)
class Case:
    """A true response and its sweep, which is taken in ten shards.

    Attributes:
        jitter: The standard deviation of the true θ, anew for each count vector.
        wander: The same, anew for each shard and for each later estimate.
    """

    curve: Curve
    stop: float
    points: int = 50
    shots: int = 10_000
    sql: float = 1
    period: float | None = None
    jitter: float = 0.0
    wander: float = 0.0
    tolerance: float = 0.0

    @property
    def sensor(self) -> KnownSensor:
        return KnownSensor("", (), self.curve, Sweep())

    def draw(self, theta: Floats, shots: int, rng: np.random.Generator) -> np.ndarray:
        return self.sensor.draw(rng.normal(theta, np.hypot(self.jitter, self.wander)), shots=shots, seed=rng)

    def counts(self, rng: np.random.Generator) -> Dataset:
        theta, repeat = np.tile(np.linspace(0, self.stop, self.points), 10), np.repeat(range(10), self.points)
        sweep = {"sql": self.sql, "period": self.period, "angle_tolerance": self.tolerance}
        true = rng.normal(theta + rng.normal(0, self.wander, 10)[repeat], self.jitter)
        counts = self.sensor.draw(true, shots=self.shots // 10, seed=rng)
        return Dataset.from_counts(theta, counts, repeat=repeat, **sweep)

    def assessed(self, rng: np.random.Generator, method: str = "mle") -> Assessment:
        return assess(data := self.counts(rng), calibrate(data, method), seed=int(rng.integers(2**31)))


def twin_fock(qubits: int, flips: float) -> Curve:
    """Each bit is misread with the chance ``flips``."""
    ideal = ideal_twin_fock(qubits)
    confusion = [
        np.convolve(*(binom.pmf(range(n + 1), n, p) for n, p in ((ones, 1 - flips), (qubits - ones, flips))))
        for ones in range(qubits + 1)
    ]
    return lambda theta: ideal(theta) @ confusion


def product(qubits: int, *, rate: float = 1.0, wobble: float = 0.0) -> Curve:
    """Noiseless unentangled qubits, which sit exactly at the SQL, turned by rate θ + wobble sin 2θ."""
    return lambda theta: binom.pmf(
        np.arange(qubits + 1), qubits, np.sin((rate * theta + wobble * np.sin(2 * theta))[:, None] / 2) ** 2
    )


CASES = {
    "Qubit, 30,000 shots": Case(binary(lambda t: 0.51 + 0.46 * np.cos(t)), PI, 30, 1000, period=2 * PI),
    "Qubit, 20 mrad jitter": Case(binary(lambda t: 0.5 + 0.45 * np.cos(t)), PI, period=2 * PI, jitter=0.02),
    "Twin-Fock 2, 10 mrad wander": Case(twin_fock(2, 0.02), PI / 2, sql=2, period=2 * PI, wander=0.01),
    "Twin-Fock 4, noiseless": Case(twin_fock(4, 0), PI / 2, sql=4, period=2 * PI),
    "Twin-Fock 8, 3% misread": Case(twin_fock(8, 0.03), PI / 2, sql=8, period=2 * PI),
    "Twin-Fock 12, 1% misread": Case(twin_fock(12, 0.01), PI / 2, sql=12, period=2 * PI),
    "Decaying fringe": Case(binary(lambda t: 0.5 + 0.47 * np.exp(-t / 8) * np.cos(2 * t)), 20, 80, 2000),
    "Resonance line": Case(binary(lambda t: 0.04 + 0.45 / (1 + ((t - 5.3) / 0.5) ** 2)), 10),
    "Sharp step": Case(binary(lambda t: 0.5 + 0.45 * np.tanh((t - 0.52) / 0.04)), 1),
}
PRODUCTS = {
    "1 qubit": Case(product(1), PI, period=2 * PI),
    "3 qubits, 20,000 shots": Case(product(3), PI, 20, 1000, sql=3, period=2 * PI),
    "4 qubits, 20% too far, tolerance 0.2": Case(
        product(4, rate=1.2), PI, sql=4, period=2 * PI, tolerance=0.2
    ),
    "2 qubits, 0.02 sin 2θ, tolerance 0.04": Case(
        product(2, wobble=0.02), PI, sql=2, period=2 * PI, tolerance=0.04
    ),
}


def figures(case: Case, found: Assessment, rng: np.random.Generator) -> Iterator[tuple[str, Floats]]:
    """Each kind of figure that has an error bar, with its distances from the truth in standard errors."""
    calibration, sensitivity, evaluation = found.calibration, found.sensitivity, found.evaluation
    whole = np.linspace(*calibration.theta_range, 403)[1:-1]
    central = np.linspace(*middle_domain(calibration.theta_range).ranges, 4000)
    fisher, true = case.sensor.fisher(whole), case.sensor.fisher(central)
    yield "Mean F", (sensitivity.mean - true.mean()) / sensitivity.stderr
    yield "Peak F", (sensitivity.peak - fisher.max()) / sensitivity.peak_stderr
    yield "Band of F", (calibration.fisher(whole) - fisher) / calibration.response.fisher_stderr(whole)
    for shots in SHOTS:
        squares = (calibration.estimator.predict(case.draw(central, shots, rng)) - central) ** 2
        for each in evaluation.results:
            if (each.estimator, each.shots) == (calibration.method, shots):
                basis = "held out" if each.measured else "predicted"
                ratios, rms = squares * shots * true, np.sqrt(squares.mean())
                yield (
                    f"MSE/CRB, {basis}",
                    (each.score - ratios.mean()) / np.hypot(each.score_stderr, sem(ratios)),
                )
                yield (
                    f"RMS, {basis}",
                    (each.rms_error - rms) / np.hypot(each.rms_stderr, sem(squares) / (2 * rms)),
                )
        if found.gain and shots == found.gain.shots:
            yield (
                "Gain",
                np.log(found.gain.value * shots * squares.mean() * case.sql) / found.gain.relative_error,
            )

    def errors(theta: Floats, shots: int) -> Floats:
        repeated = np.repeat(theta, 400)
        return (calibration.estimator.predict(case.draw(repeated, shots, rng)) - repeated).reshape(-1, 400)

    if (dots := evaluation.headline).measured:
        fresh = errors(dots.theta, dots.shots)
        ratio = (fresh**2).mean(axis=1) * dots.shots * case.sensor.fisher(dots.theta)
        yield "Dots of bias", (dots.bias - fresh.mean(axis=1)) / dots.bias_stderr
        yield "Dots of MSE/CRB", (dots.ratio - ratio) / dots.ratio_stderr
    if (dots := achieved_fisher(found)).measured:
        fresh = errors(dots.theta, dots.shots)
        squares = (fresh - fresh.mean(axis=1, keepdims=True)) ** 2 + 1e-300
        achieved = (1 + np.gradient(fresh.mean(axis=1), dots.theta)) ** 2 / (
            dots.shots * squares.mean(axis=1)
        )
        own = achieved * sem(squares, axis=1) / squares.mean(axis=1)
        yield "Dots of F", (dots.fisher - achieved) / np.hypot(dots.fisher_stderr, own)
    if not (case.jitter or case.wander):
        drift = found.drift
        yield "Shards", np.r_[drift.shift / drift.shift_stderr, drift.contrast / drift.contrast_stderr]


def coverage(case: Case, *, runs: int, seed: int, method: str = "mle") -> dict[str, float]:
    """For each kind of figure, the share that lies within 1.96 standard errors of its truth."""
    rng, hits = np.random.default_rng(seed), defaultdict(list)
    for _ in range(runs):
        for kind, distances in figures(case, case.assessed(rng, method), rng):
            hits[kind] += list(np.abs(np.ravel(distances)) < 1.96)
    return {kind: float(np.mean(each)) for kind, each in hits.items()}


def best_of(case: Case, copies: int, rng: np.random.Generator) -> Assessment:
    """The copy that a run would report on."""
    datasets = [case.counts(rng) for _ in range(copies)]
    best = ranked(calibrate_copies(datasets, [()] * copies, {"method": "mle"}))[0]
    return assess(datasets[best.index], best.calibration, seed=int(rng.integers(2**31)), copies=copies)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("coverage", "gains"), help="by default, both")
    parser.add_argument("--quick", action="store_true", help="10 runs a sensor, not 30")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)
    runs, rng = 10 if options.quick else 30, np.random.default_rng(options.seed)
    if options.part != "gains":
        found = [coverage(case, runs=runs, seed=options.seed) for case in CASES.values()]
        print(f"| Covered, % | {' | '.join(CASES)} |\n|---|{'--:|' * len(CASES)}")
        for kind in found[3]:
            cells = (f"{100 * each[kind]:.0f}" if kind in each else "" for each in found)
            print(f"| {kind} | {' | '.join(cells)} |", flush=True)
    if options.part != "coverage":
        print("\n| Unentangled | Runs | Gain shown | A range beats the SQL | Mean F covered |")
        print("|---|--:|--:|--:|--:|")
        groups = {name: (case, [case.assessed(rng) for _ in range(runs)]) for name, case in PRODUCTS.items()}
        pair = replace(PRODUCTS["1 qubit"], curve=product(2), sql=2, points=20)
        groups["2 qubits, best of 100 copies"] = pair, [best_of(pair, 100, rng) for _ in range(2 * runs // 3)]
        for name, (case, results) in groups.items():
            print(f"| {name} | {len(results)} | {' | '.join(map(str, _tally(case, results)))} |")


def _tally(case: Case, results: list[Assessment]) -> np.ndarray:
    rows = []
    for each in results:
        central = np.linspace(*middle_domain(each.calibration.theta_range).ranges, 400)
        true = case.sensor.fisher(central).mean()
        covered = abs(each.sensitivity.mean - true) < 1.96 * each.sensitivity.stderr
        rows.append((each.gain.significant, bool(each.gain.ranges), covered))
    return np.sum(rows, axis=0)


if __name__ == "__main__":
    main()
