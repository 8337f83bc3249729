"""Calibrate, with the defaults, on simulated sweeps that are no textbook fringe.

Each estimate takes a fiftieth of the calibration's shots, as on the yardstick at ν = 10,000, so a fit that
costs as much as five well-placed terms scores MSE/CRB = 1.1.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import sem

from calib_hw import Calibration, Dataset, calibrate
from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Sweep
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.known_sensors import KnownSensor

PI = np.pi
Curve = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class HardSweep:
    """A true response, how it is swept, and the range on which it is calibrated and tested.

    Attributes:
        jitter: The standard deviation of the true θ about the one asked for, anew for each count vector.
    """

    curve: Curve
    theta: Floats
    shots: ArrayLike
    theta_range: tuple[float, float]
    sweep: dict[str, Any] = field(default_factory=dict)
    repeats: int = 1
    jitter: float = 0.0

    @property
    def sensor(self) -> KnownSensor:
        return KnownSensor("", (), self.curve, Sweep(theta_range=self.theta_range))

    def draw(self, theta: Floats, shots: ArrayLike, rng: np.random.Generator) -> np.ndarray:
        return rng.multinomial(shots, self.sensor.probabilities(rng.normal(theta, self.jitter)))

    def calibration(self, rng: np.random.Generator) -> Calibration:
        counts = np.vstack([self.draw(self.theta, self.shots, rng) for _ in range(self.repeats)])
        repeat = np.repeat(range(self.repeats), len(self.theta))
        data = Dataset.from_counts(np.tile(self.theta, self.repeats), counts, repeat=repeat, **self.sweep)
        return calibrate(data, "mle", self.theta_range, wander=False)

    def assess(self, *, calibrations: int, seed: int = 0) -> Floats:
        """For each calibration: MSE/CRB, the shares covered and flagged, and whether it is too coarse."""
        rng, theta = np.random.default_rng(seed), np.repeat(self.sensor.test_angles, 40)
        shots = int(np.broadcast_to(self.shots, self.theta.shape).sum()) * self.repeats // 50
        results = []
        for _ in range(calibrations):
            calibration = self.calibration(rng)
            estimate = calibration.estimate(self.draw(theta, shots, rng))
            score = np.mean((estimate.theta - theta) ** 2 * shots * self.sensor.fisher(theta))
            covered = np.mean((estimate.low <= theta) & (theta <= estimate.high))
            results.append(
                (score, covered, estimate.flagged.mean(), "too coarse" in " ".join(calibration.notes))
            )
        return np.array(results)


def binary(chance: Curve) -> Curve:
    return lambda theta: np.column_stack([chance(theta), 1 - chance(theta)])


def ideal_twin_fock(qubits: int) -> Curve:
    """The squares of the middle column of Wigner's d matrix."""
    spin = qubits / 2
    levels = np.arange(-spin, spin)
    energies, states = np.linalg.eigh(np.diag(np.sqrt(spin * (spin + 1) - levels * (levels + 1)) / 2, -1))
    return lambda theta: (
        np.abs((np.exp(1j * np.outer(theta, energies)) * states[qubits // 2]) @ states.T) ** 2
    )


def with_rare_outcomes(theta: Floats) -> Floats:
    """Four outcomes that follow a fringe, and 96 that take a twentieth of the shots between them."""
    common = (1 + 0.9 * np.outer(np.cos(theta), [1, 1, -1, -1])) / 4
    rare = np.geomspace(1, 1e-3, 96) * (1 + 0.5 * np.cos(theta[:, None] + np.arange(96)))
    return np.hstack([common, 0.0035 * rare])


fringe = binary(lambda theta: 0.51 + 0.46 * np.cos(theta - 0.05))
_rng = np.random.default_rng(0)
HARD_SWEEPS = {
    "Uneven, unsorted grid": HardSweep(fringe, _rng.uniform(0, PI, 20), 4000, (0.3, 2.9)),
    "Totals from 10 to 100,000": HardSweep(
        fringe, np.linspace(0, PI, 30), _rng.permutation(np.geomspace(10, 1e5, 30).astype(int)), (0.1, 3.1)
    ),
    "10 shots a point": HardSweep(fringe, np.linspace(0, 2 * PI, 150), 10, (0.1, 3.1)),
    "10 million shots on a 1% outcome": HardSweep(
        binary(lambda theta: 0.01 + 0.004 * np.cos(theta) + 1e-4 * np.sin(2 * theta)),
        np.linspace(0, PI, 30),
        10**7,
        (0.1, 3.0),
    ),
    "20 periods of unknown length": HardSweep(
        binary(lambda theta: 0.5 + 0.45 * np.cos(2.37 * theta)),
        np.linspace(0, 53, 120),
        2000,
        (0, 1.32),
        {"unit": "us"},
    ),
    "One point a branch, period stated": HardSweep(
        fringe, 2.9 * np.arange(30), 4000, (0.1, 3.1), {"period": 2 * PI}
    ),
    "One point a branch, over-rotated 1%": HardSweep(
        lambda theta: fringe(1.01 * theta), 2.9 * np.arange(30), 4000, (0.1, 3.1), {"period": 2 * PI}
    ),
    "Harmonics that theory lacks": HardSweep(
        binary(
            lambda theta: 0.5 + 0.42 * np.cos(theta) + 0.03 * np.sin(2 * theta) + 0.01 * np.cos(5 * theta)
        ),
        np.linspace(0, 2 * PI, 40),
        10_000,
        (0.3, 2.8),
        {"period": 2 * PI},
    ),
    "Decaying fringe": HardSweep(
        binary(lambda time: 0.5 + 0.47 * np.exp(-time / 8) * np.cos(2 * time)),
        np.linspace(0, 20, 80),
        4000,
        (0, 1.5),
        {"unit": "us"},
    ),
    "Chirped fringe": HardSweep(
        binary(lambda time: 0.5 + 0.45 * np.cos(2 * time + 0.05 * time**2)),
        np.linspace(0, 12, 80),
        4000,
        (0, 1.5),
        {"unit": "us"},
    ),
    "A corner": HardSweep(
        binary(lambda theta: 0.1 + 0.7 * np.abs(np.sin((theta - 1.3) / 2))),
        np.linspace(0, PI, 40),
        10_000,
        (1.3, PI),
    ),
    "A corner in every period": HardSweep(
        binary(lambda theta: 0.1 + 0.7 * np.abs(np.sin(theta / 2))),
        np.linspace(0, 6 * PI, 100),
        4000,
        (0, 2.6),
    ),
    "A resonance line": HardSweep(
        binary(lambda hertz: 0.05 + 0.8 / (1 + ((hertz - 5.1e9) / 2e6) ** 2)),
        np.linspace(5.08e9, 5.11e9, 60),
        4000,
        (5.1e9, 5.105e9),
        {"unit": "Hz"},
    ),
    "100 outcomes, most rare": HardSweep(with_rare_outcomes, np.linspace(0, PI, 30), 1000, (0, PI)),
    "Phase jitter between repeats": HardSweep(
        fringe, np.linspace(0, PI, 30), 2000, (0.1, 3.1), repeats=5, jitter=0.02
    ),
    "Phase jitter, no repeats": HardSweep(fringe, np.linspace(0, PI, 50), 5000, (0.1, 3.1), jitter=0.03),
    "Noiseless twin-Fock 10": HardSweep(ideal_twin_fock(10), np.linspace(0, PI / 2, 50), 10_000, (0, PI / 2)),
    "Noiseless twin-Fock 20": HardSweep(ideal_twin_fock(20), np.linspace(0, PI / 2, 50), 10_000, (0, PI / 2)),
    "Five points on a fringe": HardSweep(fringe, np.linspace(0, PI, 5), 10_000, (0.1, 3.1)),
    "Twin-Fock 10 on six points": HardSweep(
        ideal_twin_fock(10), np.linspace(0, PI / 2, 6), 10_000, (0, PI / 2)
    ),
    "A gap in the grid": HardSweep(
        binary(lambda volts: 0.5 + 0.4 * np.tanh(3 * volts)),
        np.r_[np.linspace(-1, -0.5, 12), np.linspace(0.5, 1, 12)],
        10_000,
        (-0.6, 0.6),
        {"unit": "V"},
    ),
}


def main(argv: Sequence[str] | None = None) -> int:
    quick = study_parser(__doc__, quick="4 calibrations a sweep, not 10").parse_args(argv).quick
    limits = Limits()
    print_header("Sweep", "MSE/CRB", "Covered, %", "Flagged, %", "Called too coarse, %")
    for name, sweep in HARD_SWEEPS.items():
        score, covered, flagged, coarse = sweep.assess(calibrations=4 if quick else 10).T
        shares = (f"{100 * share.mean():.1f}" for share in (covered, flagged, coarse))
        print_row(name, f"{score.mean():.2f}", *shares)
        limits.at_least(f"{name}: covered", covered.mean(), 0.93, stderr=sem(covered))
        limits.at_most(f"{name}: flagged", flagged.mean(), 0.02, stderr=sem(flagged))
        # Only a jitter, or a grid that the user is warned of, excuses an error far above the bound.
        if not (sweep.jitter or coarse.all()):
            limits.at_most(f"{name}: MSE/CRB", score.mean(), 1.8, stderr=sem(score))
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
