"""Nights of 48 readings of the planted qubit's detuning, ten minutes apart, with an hour missed.

A night with jumps has two, each of 1.2 to 50 fringes of 8 kHz, at random times.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from calib_hw.signals.time_series import Track, false_alarm
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from scripts.validation.signals import Score
from tests.stand_in.planted_qubit import Qubit, measure, signal_of

READINGS = 48
ROUNDS = 3
FRINGE = 8e3
CHIP = 156
# The relative error of a reading of T1 that follows a search of 20,000 shots.
T1_ERROR = 0.055
# The walk's RMS step in ten minutes in Hz, the number of jumps, and the greatest RMS error of a reading.
NIGHTS = {
    "steady": (0, 0, 185),
    "walk of 200 Hz, two jumps": (200, 2, 205),
    "walk of 600 Hz, two jumps": (600, 2, 220),
    "walk of 2 kHz": (2_000, 0, 320),
}


@dataclass(frozen=True)
class Night:
    """What one night gave.

    Attributes:
        rows: Each reading's value, with its ``truth``.
        true_jumps: How many of the planted jumps were marked.
        share: The most shots of a reading, over those of the search.
    """

    rows: pd.DataFrame
    true_jumps: int
    false_jumps: int
    allan: list[dict[str, float]]
    share: float


def night(walk: float, jump_count: int, rng: Generator) -> Night:
    gaps = np.where(np.arange(READINGS) == rng.integers(5, 40), 7, 1)
    steps = walk * rng.normal(0, np.sqrt(gaps))
    when = 2 + 2 * rng.choice(22, jump_count, replace=False)
    steps[when] += FRINGE * rng.choice([-1, 1], jump_count) * 1.2 * 42 ** rng.random(jump_count)
    truth = rng.uniform(-1e6, 1e6) + np.r_[np.zeros(ROUNDS), steps.cumsum()]
    signal = signal_of("detuning", 20_000, readings=READINGS, every=600)
    history = measure(signal, lambda done: Qubit(detuning=truth[done]), rng)

    rows = pd.DataFrame(fit.values["detuning"].row() for fit in history.fits[0][1:])
    rows = rows.assign(truth=truth[ROUNDS:], seconds=600.0 * gaps.cumsum())
    good = rows[rows.ok]
    seconds, values, errors, widenings = good[["seconds", "value", "stderr", "widening"]].to_numpy().T
    track = Track(seconds, values, errors, shot_noise=errors / widenings)
    is_planted = np.isin(np.arange(len(good)), np.searchsorted(good.index, when))
    share = max(taken.shots for taken in history.readings) / sum(taken.shots for taken in history.search)
    true_jumps = int((track.jumps & is_planted).sum())
    return Night(rows, true_jumps, int(track.jumps.sum()) - true_jumps, list(track.allan()), share)


def check_steady(limits: Limits, nights: Sequence[Night], rms: float) -> None:
    """White noise of that RMS has the Allan deviation rms/√m, for means of m readings."""
    for power in range(3):
        theory = rms / np.sqrt(2**power)
        allan = pd.DataFrame(steady.allan[power] for steady in nights)
        ratio = np.sqrt((allan.deviation**2).mean()) / theory
        line = np.sqrt((allan.shot_noise**2).mean()) / theory
        print(f"Means of {2**power}: the Allan deviation is {ratio:.2f} of the theory, its line {line:.2f}.")
        stderr = allan.stderr.mean() / theory / np.sqrt(len(nights))
        limits.between(f"Allan deviation over theory, means of {2**power}", ratio, 0.95, 1.05, stderr=stderr)
    limits.at_most("A reading's shots over the search's", max(steady.share for steady in nights), 0.1)


def chip_night(rng: Generator, *, dip: bool, queue: bool) -> list[Track]:
    """Readings of T1 on 156 qubits, drawn with their errors and not fitted, so that many nights are quick.

    Each T1 wanders by 20% with a memory of 30 minutes. A ``queue`` adds a median of 3 minutes to a gap.
    """
    gaps = 600 + rng.lognormal(np.log(180), 1.3, READINGS) if queue else np.full(READINGS, 600.0)
    logarithms = [rng.normal(size=CHIP)]
    for kept in np.exp(-gaps[1:] / 1800):
        logarithms.append(kept * logarithms[-1] + np.sqrt(1 - kept**2) * rng.normal(size=CHIP))
    values = np.exp(0.2 * np.array(logarithms) + rng.normal(0, T1_ERROR, (READINGS, CHIP)))
    if dip:
        values[20:22] /= 3
    return [
        Track(gaps.cumsum(), t1, T1_ERROR * t1, T1_ERROR * t1, false_alarm(CHIP), is_scale=True)
        for t1 in values.T
    ]


def check_chip(limits: Limits, nights: int, rng: Generator) -> None:
    print_header("A chip whose T1 wanders", "Nights with a false event", "Dips that are seen")
    for label, queue, least_seen in (("on time", False, 0.9), ("through a queue", True, 0.75)):
        quiet = (chip_night(rng, dip=False, queue=queue) for _ in range(nights))
        false = sum(any(track.events for track in tracks) for tracks in quiet)
        dipped = [
            track for _ in range(max(nights // 20, 1)) for track in chip_night(rng, dip=True, queue=queue)
        ]
        seen = sum(any({20, 22} & {*event.edges} for event in track.events) for track in dipped)
        print_row(label, f"{false} of {nights}", f"{seen} of {len(dipped)}")
        limits.share_at_most(f"Chip, {label}: nights with a false event", false, nights, 0.05)
        limits.share_at_least(f"Chip, {label}: dips seen", seen, len(dipped), least_seen)


def main(argv: Sequence[str] | None = None) -> int:
    parser = study_parser(__doc__, quick="4 nights a row, not 50; and 20 of a chip, not 500")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--nights", type=int, default=50, help="For a row. A chip has ten times as many.")
    options = parser.parse_args(argv)
    rng = np.random.default_rng(options.seed)
    count = 4 if options.quick else options.nights
    limits = Limits()
    nights, scores = {}, {}
    print_header("Night", "Marked ok", "RMS error (Hz)", "Covered", "Wrong", "Jumps found", "False jumps")
    for label, (walk, jump_count, most_rms) in NIGHTS.items():
        taken = nights[label] = [night(walk, jump_count, rng) for _ in range(count)]
        score = scores[label] = Score.of(pd.concat(one.rows for one in taken))
        planted = jump_count * len(taken)
        marked = sum(one.true_jumps for one in taken)
        false = sum(one.false_jumps > 0 for one in taken)
        print_row(label, *score.cells, f"{marked} of {planted}", false)
        limits.share_at_least(f"{label}: marked ok", score.ok, score.jobs, 0.995)
        limits.share_at_least(f"{label}: covered", score.covered, score.ok, 0.95)
        limits.share_at_most(f"{label}: wrong", score.wrong, score.ok, 0.001)
        limits.at_most(f"{label}: RMS error", score.rms, most_rms, stderr=score.rms_stderr)
        limits.share_at_most(f"{label}: nights with a false jump", false, len(taken), false_alarm(1))
        if planted:
            limits.share_at_least(f"{label}: jumps found", marked, planted, 0.99)
    check_steady(limits, nights["steady"], scores["steady"].rms)
    check_chip(limits, 20 if options.quick else 10 * count, rng)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
