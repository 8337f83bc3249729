"""Whether intervals cover on sweeps that barely resolve their response, and whether a fitted period is right.

Every calibration draws a new sensor of its kind, so that no result rests on where the points happen to fall.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import sem

from calib_hw import Dataset, InputError, calibrate
from calib_hw.calibration import fit_response
from calib_hw.data.arrays import Floats
from scripts.validation.hard_sweeps import Curve, binary, ideal_twin_fock
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from scripts.validation.overdispersion import SHOTS, fisher_covered

PI = np.pi
# From a random generator to a response and its grid.
Kind = Callable[[np.random.Generator], tuple[Curve, Floats]]


def beat(tones: int) -> Kind:
    """Decaying tones of unequal size, with 3 to 12 points a period."""

    def sensor(rng: np.random.Generator) -> tuple[Curve, Floats]:
        frequencies, sizes = 2 * PI / rng.uniform(3, 12, tones), 0.45 * rng.dirichlet(np.full(tones, 6))
        return binary(
            lambda t: 0.5 + np.exp(-t / 120) * (np.cos(np.outer(t, frequencies)) @ sizes)
        ), np.arange(80.0)

    return sensor


def line(shape: Callable[[Floats], Floats], points: float) -> Kind:
    """A resonance with so many points in its full width at half maximum."""

    def sensor(rng: np.random.Generator) -> tuple[Curve, Floats]:
        centre = rng.uniform(14, 26)
        return binary(lambda f: 0.06 + 0.7 * shape(2 * (f - centre) / points)), np.arange(41.0)

    return sensor


def step(rng: np.random.Generator) -> tuple[Curve, Floats]:
    centre = rng.uniform(14, 26)
    return binary(lambda v: 0.5 + 0.43 * np.tanh((v - centre) / 1.5)), np.arange(41.0)


def decay(rng: np.random.Generator) -> tuple[Curve, Floats]:
    lifetime = rng.uniform(0.7, 2)
    return binary(lambda t: 0.05 + 0.88 * np.exp(-t / lifetime)), np.arange(7.0)


def gap(rng: np.random.Generator) -> tuple[Curve, Floats]:
    centre, width = rng.uniform(-3, 3), rng.uniform(5, 12)
    return binary(lambda v: 0.5 + 0.3 * np.arctan((v - centre) / width)), np.r_[-20:-7, 8:21] * 1.0


def twin_fock(rng: np.random.Generator) -> tuple[Curve, Floats]:
    ideal, noise = ideal_twin_fock(12), rng.uniform(0.05, 0.3)
    return lambda theta: (1 - noise) * ideal(theta) + noise / 13, np.linspace(0, PI / 2, rng.integers(6, 10))


def phase_estimation(rng: np.random.Generator) -> tuple[Curve, Floats]:
    """Three bits, on 8 to 16 phases. It takes 15 to determine the response."""
    levels, noise, points = np.arange(8), rng.uniform(0.1, 0.5), rng.integers(8, 17)

    def curve(theta: Floats) -> Floats:
        amplitudes = np.fft.fft(np.exp(1j * np.outer(theta, levels))) / 8
        return (1 - noise) * np.abs(amplitudes) ** 2 + noise / 8

    return curve, 2 * PI * np.arange(points) / points


KINDS: dict[str, Kind] = {
    "A beat of two tones": beat(2),
    "A beat of three tones": beat(3),
    "Lorentzian, 4 points wide": line(lambda x: 1 / (1 + x**2), 4),
    "Lorentzian, 2 points wide": line(lambda x: 1 / (1 + x**2), 2),
    "Gaussian, 1.5 points wide": line(lambda x: 2 ** -(x**2), 1.5),
    "A step, 3 points wide": step,
    "A decay on 7 points": decay,
    "A gap of 16 steps": gap,
    "Twin-Fock 12 on 6 to 9 points": twin_fock,
    "Phase estimation on 8 to 16 points": phase_estimation,
}


def assess(kind: Kind, *, calibrations: int, seed: int = 0) -> Floats:
    """The shares covered at each of `SHOTS` and of F covered, and whether the grid is called too coarse.

    There is a row for each calibration that was not refused.
    Estimates are made over the chosen range, more often where the response is steep. A flagged estimate that
    misses counts as a miss.
    """
    rng, rows = np.random.default_rng(seed), []
    for _ in range(calibrations):
        curve, grid = kind(rng)
        try:
            calibration = calibrate(
                Dataset.from_counts(grid, rng.multinomial(5000, curve(grid)), unit=""), "mle", wander=False
            )
        except InputError:
            continue
        fine = np.linspace(*calibration.theta_range, 2001)
        steepness = np.abs(np.diff(curve(fine), axis=0)).sum(axis=1)
        theta = rng.choice(fine[1:], 200, p=steepness / steepness.sum())
        found = [calibration.estimate(rng.multinomial(shots, curve(theta))) for shots in SHOTS]
        covered = [np.mean((e.low <= theta) & (theta <= e.high)) for e in found]
        rows.append(
            [*covered, fisher_covered(calibration, curve, theta), "too coarse" in " ".join(calibration.notes)]
        )
    return np.array(rows)


def periods(lifetime: float, *, calibrations: int, seed: int = 0) -> tuple[int, float, float]:
    """On 60 points of 500 shots: how many fits state a period, its RMS error, and its coverage."""
    rng, delay, rows = np.random.default_rng(seed), np.arange(60.0), []
    for _ in range(calibrations):
        period, phase = rng.uniform(5, 20), rng.uniform(0, 2 * PI)
        ones = rng.binomial(
            500, 0.5 + 0.42 * np.exp(-delay / lifetime) * np.cos(2 * PI * delay / period + phase)
        )
        response = fit_response(Dataset.from_counts(delay, np.c_[500 - ones, ones], unit="us"))
        if stated := re.search(r"fitted period (\S+) ± ([\d.]+)", response.description):
            rows.append([float(stated[1]) / period - 1, float(stated[2]) / period])
    errors, stderrs = np.transpose(rows)
    return len(rows), np.sqrt(np.mean(errors**2)), np.mean(np.abs(errors) < 1.96 * stderrs)


def main(argv: Sequence[str] | None = None) -> int:
    quick = study_parser(__doc__, quick="4 calibrations a row, not 20").parse_args(argv).quick
    calibrations = 4 if quick else 20
    limits = Limits()
    print_header(
        "Sweep", "Covered at ν = 1,000, %", "10,000", "100,000", "F covered", "Called too coarse", "Refused"
    )
    for seed, (name, kind) in enumerate(KINDS.items(), start=200):
        rows = assess(kind, calibrations=calibrations, seed=seed)
        refused = calibrations - len(rows)
        print_row(name, *(f"{100 * share:.0f}" for share in (*rows.mean(axis=0), refused / calibrations)))
        for shots, covered in zip(SHOTS, rows.T, strict=False):
            limits.at_least(f"{name}: covered at {shots:,}", covered.mean(), 0.93, stderr=sem(covered))
        limits.at_least(f"{name}: F covered", rows[:, 3].mean(), 0.9, stderr=sem(rows[:, 3]))
        limits.share_at_most(f"{name}: refused", refused, calibrations, 0.05)
    print_header("Lifetime, in sweeps", "Periods stated", "RMS error, %", "Covered, %")
    for lifetime in (np.inf, 1, 0.3):
        stated, error, covered = periods(60 * lifetime, calibrations=calibrations)
        print_row(str(lifetime), f"{stated} of {calibrations}", f"{100 * error:.2f}", f"{100 * covered:.0f}")
        limits.share_at_least(
            f"Lifetime {lifetime}: period covered", round(covered * stated), calibrations, 0.95
        )
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
