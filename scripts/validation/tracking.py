"""Nights of 48 readings of the planted qubit's detuning, ten minutes apart, with an hour missed.

A night with jumps has two, each of 1.2 to 50 fringes of 8 kHz, at random times.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from calib_hw.signals.time_series import allan_deviation, jumps
from tests.stand_in.planted_qubit import Qubit, measure, signal_of

READINGS, ROUNDS, FRINGE = 48, 3, 8e3
# The walk's RMS step in ten minutes, in Hz, and the number of jumps.
NIGHTS = {
    "steady": (0, 0),
    "walk of 200 Hz, two jumps": (200, 2),
    "walk of 600 Hz, two jumps": (600, 2),
    "walk of 2 kHz": (2_000, 0),
}


@dataclass(frozen=True)
class Night:
    """Each array has one entry for each reading that is ok."""

    lost: int
    errors: np.ndarray
    covered: np.ndarray
    stderr: np.ndarray
    found: int
    false: int
    allan: dict[str, np.ndarray]
    share: float


def night(walk: float, jump_count: int, rng: Generator, **faults: object) -> Night:
    gaps = np.where(np.arange(READINGS) == rng.integers(5, 40), 7, 1)
    steps, when = walk * rng.normal(0, np.sqrt(gaps)), 2 + 2 * rng.choice(22, jump_count, replace=False)
    steps[when] += FRINGE * rng.choice([-1, 1], jump_count) * 1.2 * 42 ** rng.random(jump_count)
    truth = rng.uniform(-1e6, 1e6) + np.r_[np.zeros(ROUNDS), steps.cumsum()]
    signal = signal_of("detuning", 20_000, readings=READINGS, every=600)
    run = measure(signal, lambda done: Qubit(detuning=truth[done], **faults), rng)
    values = [each.values["detuning"] for each in run.readings[0][1:]]
    ok = np.flatnonzero([each.ok for each in values])
    value, stderr, low, high, widening = np.array(
        [(v.value, v.stderr, v.low, v.high, v.widening) for v in values]
    )[ok].T
    seconds, true = 600.0 * gaps.cumsum()[ok], truth[ROUNDS:][ok]
    seen, planted = jumps(seconds, value, stderr), np.isin(np.arange(len(ok)), np.searchsorted(ok, when))
    shots = [each.shots for each in run.rounds]
    return Night(
        READINGS - len(ok),
        value - true,
        (low <= true) & (true <= high),
        stderr,
        int((seen & planted).sum()),
        int((seen & ~planted).sum()),
        allan_deviation(seconds, value, stderr / widening),
        max(shots[ROUNDS:]) / sum(shots[:ROUNDS]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print(
        "| Night | Lost | RMS error (Hz) | Covered | Wrong | Jumps found | False jumps "
        "|\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for label, (walk, count) in NIGHTS.items():
        nights = [night(walk, count, rng) for _ in range(options.nights)]
        errors, covered, stderr = (
            np.concatenate([getattr(n, key) for n in nights]) for key in ("errors", "covered", "stderr")
        )
        lost, found, false = (sum(getattr(n, key) for n in nights) for key in ("lost", "found", "false"))
        print(
            f"| {label} | {lost / READINGS / len(nights):.1%} | {np.sqrt(np.mean(errors**2)):.0f} | "
            f"{covered.mean():.1%} | {(abs(errors) > 8 * stderr).sum()} | {found} of {count * len(nights)} | "
            f"{false} |",
            flush=True,
        )
        if not walk:
            steady, variance = nights, np.mean(errors**2)
    for k in range(3):
        allan, line = (np.mean([n.allan[key][k] ** 2 for n in steady]) for key in ("deviation", "shot_noise"))
        print(
            f"Steady, means of {2**k}: the Allan deviation is {np.sqrt(allan / line):.2f} times the line "
            f"that is drawn, and {np.sqrt(allan * 2**k / variance):.2f} times the true RMS error over "
            f"√{2**k}."
        )
    print(f"A reading takes at most {max(n.share for n in steady):.1%} of the search's shots.")


if __name__ == "__main__":
    main()
