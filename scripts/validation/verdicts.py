"""Whether the figures of a verdict cover their truth, and whether unentangled qubits are ever shown a gain.

The truth of an accuracy is that of the delivered calibration, on fresh counts from the true sensor. Its own
sampling error is added to an error bar where the two are of one size.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from scripts.validation.limits import Limits, print_header, print_row, study_parser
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
        return assess(
            data := self.counts(rng), calibrate(data, method, wander=False), seed=int(rng.integers(2**31))
        )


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


def figures(case: Case, assessment: Assessment, rng: np.random.Generator) -> Iterator[tuple[str, Floats]]:
    """Each kind of figure that has an error bar, with its distances from the truth in standard errors."""
    calibration, sensitivity, evaluation = (
        assessment.calibration,
        assessment.sensitivity,
        assessment.evaluation,
    )
    whole = np.linspace(*calibration.theta_range, 403)[1:-1]
    central = np.linspace(*middle_domain(calibration.theta_range).ranges, 4000)
    fisher, true = case.sensor.fisher(whole), case.sensor.fisher(central)
    yield "Mean F", (sensitivity.mean - true.mean()) / sensitivity.stderr
    yield "Peak F", (sensitivity.peak - fisher.max()) / sensitivity.peak_stderr
    yield "Band of F", (calibration.fisher(whole) - fisher) / calibration.response.fisher_stderr(whole)
    for shots in SHOTS:
        squares = (calibration.estimator.predict(case.draw(central, shots, rng)) - central) ** 2
        for accuracy in evaluation.results:
            if (accuracy.estimator, accuracy.shots) == (calibration.method, shots):
                basis = "held out" if accuracy.measured else "predicted"
                ratios, rms = squares * shots * true, np.sqrt(squares.mean())
                yield (
                    f"MSE/CRB, {basis}",
                    (accuracy.score - ratios.mean()) / np.hypot(accuracy.score_stderr, sem(ratios)),
                )
                yield (
                    f"RMS, {basis}",
                    (accuracy.rms_error - rms) / np.hypot(accuracy.rms_stderr, sem(squares) / (2 * rms)),
                )
        if assessment.gain and shots == assessment.gain.shots:
            yield (
                "Gain",
                np.log(assessment.gain.value * shots * squares.mean() * case.sql)
                / assessment.gain.relative_error,
            )

    def errors(theta: Floats, shots: int) -> Floats:
        repeated = np.repeat(theta, 400)
        return (calibration.estimator.predict(case.draw(repeated, shots, rng)) - repeated).reshape(-1, 400)

    if (dots := evaluation.headline).measured:
        fresh = errors(dots.theta, dots.shots)
        ratio = (fresh**2).mean(axis=1) * dots.shots * case.sensor.fisher(dots.theta)
        yield "Dots of bias", (dots.bias - fresh.mean(axis=1)) / dots.bias_stderr
        yield "Dots of MSE/CRB", (dots.ratio - ratio) / dots.ratio_stderr
    if (dots := achieved_fisher(assessment)).measured:
        fresh = errors(dots.theta, dots.shots)
        squares = (fresh - fresh.mean(axis=1, keepdims=True)) ** 2 + 1e-300
        achieved = (1 + np.gradient(fresh.mean(axis=1), dots.theta)) ** 2 / (
            dots.shots * squares.mean(axis=1)
        )
        sampled = achieved * sem(squares, axis=1) / squares.mean(axis=1)
        yield "Dots of F", (dots.fisher - achieved) / np.hypot(dots.fisher_stderr, sampled)
    if not (case.jitter or case.wander):
        drift = assessment.drift
        yield "Shards", np.r_[drift.shift / drift.shift_stderr, drift.contrast / drift.contrast_stderr]


def coverage(case: Case, *, runs: int, seed: int, method: str = "mle") -> dict[str, list[float]]:
    """For each kind of figure, the share in each run that lies within 1.96 standard errors of its truth."""
    rng, shares = np.random.default_rng(seed), defaultdict(list)
    for _ in range(runs):
        hits = defaultdict(list)
        for kind, distances in figures(case, case.assessed(rng, method), rng):
            hits[kind] += list(np.abs(np.ravel(distances)) < 1.96)
        for kind, covered in hits.items():
            shares[kind].append(np.mean(covered))
    return shares


def best_of(case: Case, copies: int, rng: np.random.Generator) -> Assessment:
    """The copy that a run would report on."""
    datasets = [case.counts(rng) for _ in range(copies)]
    best = ranked(calibrate_copies(datasets, [()] * copies, {"method": "mle", "wander": False}))[0]
    return assess(datasets[best.index], best.calibration, seed=int(rng.integers(2**31)), copies=copies)


def main(argv: Sequence[str] | None = None) -> int:
    parser = study_parser(__doc__, quick="2 runs a sensor, not 30, and the best of 10 copies, not 100")
    parser.add_argument("part", nargs="?", choices=("coverage", "gains"), help="by default, both")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)
    runs, copies = (2, 10) if options.quick else (30, 100)
    rng = np.random.default_rng(options.seed)
    limits = Limits()
    if options.part != "gains":
        by_case = [coverage(case, runs=runs, seed=options.seed) for case in CASES.values()]
        print_header("Covered, %", *CASES)
        for kind in by_case[3]:
            print_row(kind, *(f"{100 * np.mean(case[kind]):.0f}" if case[kind] else "" for case in by_case))
            pooled = np.concatenate([case[kind] for case in by_case])
            limits.at_least(f"{kind}: covered", pooled.mean(), 0.92, stderr=sem(pooled))
    if options.part != "coverage":
        print_header("Unentangled", "Runs", "Gain shown", "A range beats the SQL", "Mean F covered")
        groups = {name: (case, [case.assessed(rng) for _ in range(runs)]) for name, case in PRODUCTS.items()}
        pair = replace(PRODUCTS["1 qubit"], curve=product(2), sql=2, points=20)
        best = [best_of(pair, copies, rng) for _ in range(2 * runs // 3)]
        groups[f"2 qubits, best of {copies} copies"] = pair, best
        tallies = [(len(results), *_tally(case, results)) for case, results in groups.values()]
        for name, tally in zip(groups, tallies, strict=True):
            print_row(name, *tally)
        total, gains, ranges, covered = np.sum(tallies, axis=0)
        limits.share_at_most("A false gain is shown", gains, total, 0.025)
        limits.share_at_most("A range falsely beats the SQL", ranges, total, 0.025)
        limits.share_at_least("Mean F covered", covered, total, 0.95)
    return limits.report()


def _tally(case: Case, results: list[Assessment]) -> np.ndarray:
    rows = []
    for assessment in results:
        central = np.linspace(*middle_domain(assessment.calibration.theta_range).ranges, 400)
        true = case.sensor.fisher(central).mean()
        covered = abs(assessment.sensitivity.mean - true) < 1.96 * assessment.sensitivity.stderr
        rows.append((assessment.gain.significant, bool(assessment.gain.ranges), covered))
    return np.sum(rows, axis=0)


if __name__ == "__main__":
    raise SystemExit(main())
