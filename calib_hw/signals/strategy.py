"""The next round of a signal job, as a pure function of the counts so far.

The first round is a ladder over the whole range. Later ones go where `design` finds most information, or
repeat the ladder for a target whose signal has not been found. Short readings may follow, to track it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from calib_hw.data.experiment import FIRST_READING, Setting
from calib_hw.data.signal import Signal
from calib_hw.data.store.store import Store
from calib_hw.models.result import Fit
from calib_hw.parallel import spread
from calib_hw.signals.counts import Batch, Round, read_rounds, settings_of
from calib_hw.signals.design import best_slots, useful_length
from calib_hw.signals.quantities import Quantity, quantity_of
from calib_hw.signals.readings import STEADY, Reading, found_fits, later_reading, search_reading
from calib_hw.signals.scans import Scan, Slots
from calib_hw.signals.shot_schedule import reading_shots, search_shots, shots_to_come
from calib_hw.signals.values import is_found

_SLOTS = 32  # of a later round: enough to share the shots to within 3%
_ONE_ROUND_RUNGS = 18  # that a lone round adds among the long lengths, where the information usually is
_READING_RATIO = 2.7  # between the rungs that let a reading tell one fringe from every other
_LEAST_GUARD_SHOTS = 250  # on those rungs, which also show that there is a fringe at all


class Strategy:
    """Holds the rounds that it has been shown, so that none is fitted twice."""

    def __init__(self, signal: Signal) -> None:
        self.signal, self.quantity = signal, quantity_of(signal)
        self.rounds: list[Round] = []
        self._readings: list[list[Reading]] = [[] for _ in signal.targets]
        self._fitted = 0

    def __call__(self, store: Store) -> tuple[tuple[Setting, ...], int]:
        """The next round's settings, or none; and about how many shots will be wanted after those."""
        self.add(read_rounds(store, self.signal, after=self.rounds[-1].number if self.rounds else 0))
        return self.next_settings()

    def add(self, rounds: Iterable[Round]) -> None:
        self.rounds += rounds

    @property
    def readings(self) -> list[list[Reading]]:
        """For each target, the search and then every later reading."""
        if self._fitted < len(self.rounds):
            # A worker is sent only its own target's counts.
            own = [[each.of_target(target) for each in self.rounds] for target in range(len(self._readings))]
            self._readings = list(spread(partial(_readings, self.quantity), own, self._readings))
            self._fitted = len(self.rounds)
        return self._readings

    def next_settings(self) -> tuple[tuple[Setting, ...], int]:
        number, batches = self.next_round()
        spent = [each.shots for each in self.rounds if not each.is_reading]
        shots = sum(batch.shots * len(batch.slots[0]) for batch in batches.values())
        later = shots_to_come(self.signal, spent, number, shots) if batches else 0
        return settings_of(self.signal, batches, number), later * len(self.signal.groups)

    def next_round(self) -> tuple[int, dict[str, Batch]]:
        """Its number and its slots by scan. There are no slots when the job is done."""
        signal, scans = self.signal, self.quantity.scans
        spent = [each.shots for each in self.rounds if not each.is_reading]
        taken = len(self.rounds) - len(spent)
        leading = (
            [next(iter(each[0].values.values())) for each in self.readings if each]
            if signal.precision
            else []
        )
        if not taken and (shots := search_shots(signal, spent, leading)):
            number = len(spent) + 1
            return number, {
                name: self._search(name, scan, shots[name], number) for name, scan in scans.items()
            }
        if taken < signal.readings:
            number, shots_each = FIRST_READING + taken, reading_shots(spent)
            tracked = ((name, scan) for name, scan in scans.items() if scan.tracked)
            return number, {name: self._reading(name, s, s.share * shots_each, number) for name, s in tracked}
        return 0, {}

    def _search(self, name: str, scan: Scan, shots: float, number: int) -> Batch:
        if number == 1:
            ladder = scan.ladder(scan.rungs, number)
            if self.signal.rounds == 1:
                ladder += scan.ladder(_ONE_ROUND_RUNGS, number, low=scan.longest / (8 if scan.waits else 2))
            return Batch([ladder] * len(self.readings), max(int(shots / len(ladder)), 1))
        count = max(_SLOTS, 2 * scan.rungs)
        each, slots = max(int(shots / count), 1), []
        for [search] in self.readings:
            if not ((fit := search.fits[name]) and is_found(fit)):
                slots.append(scan.ladder(count // 2, number))
                continue
            doubt, guards = _stderr(fit), Slots(np.empty(0), np.empty(0))
            if scan.kind == "ramsey" and scan.waits:
                # A frequency may drift by a whole fringe between rounds, which only a shorter wait shows.
                length = min(useful_length(scan, fit, doubt), fit.parameters["decay_time"].value) / 3
                guards = scan.ladder(1, number, low=length, high=length)
            slots.append(self._best(scan, fit, guards, count, each, spread=doubt, pooled=True))
        return Batch(slots, each)

    def _reading(self, name: str, scan: Scan, shots: float, number: int) -> Batch:
        count = max(_SLOTS, 4 * scan.rungs)
        each, slots = max(int(shots / count), 1), []
        for readings in self.readings:
            if not is_found(readings[-1].fits[name]):
                slots.append(scan.ladder(count // 2, number))
                continue
            guide, doubt = _expected(found_fits(readings, name))
            guards = Slots(np.empty(0), np.empty(0))
            if scan.kind != "decay":
                top = (
                    min(useful_length(scan, guide, doubt), guide.parameters["decay_time"].value)
                    / _READING_RATIO
                )
                rungs = 1 + int(np.ceil(np.log(max(top / scan.shortest, 1)) / np.log(_READING_RATIO)))
                rungs = max(rungs, min(_LEAST_GUARD_SHOTS // (2 * each), count // 4))
                guards = scan.ladder(rungs, number, low=scan.shortest, high=max(top, scan.shortest))
            slots.append(self._best(scan, guide, guards, count, each, spread=doubt, pooled=False))
        return Batch(slots, each)

    @property
    def _best(self) -> partial[Slots]:
        return partial(best_slots, shot_seconds=self.signal.shot_seconds)


def _readings(quantity: Quantity, rounds: Sequence[Round], known: list[Reading]) -> list[Reading]:
    """One target's readings of its ``rounds``. Those that are ``known`` stand, unless the search goes on."""
    later = [each for each in rounds if each.is_reading]
    readings = (
        list(known) if known and later else [search_reading(quantity, rounds[: len(rounds) - len(later)])]
    )
    for counts in later[len(readings) - 1 :]:
        readings.append(later_reading(quantity, counts, readings))
    return readings


def _stderr(fit: Fit) -> float:
    """Of the first fitted coordinate: a frequency, or a rate of decay."""
    first = fit.parameters[fit.curve.names[0]]
    return first.stderr / (first.value**2 if fit.curve.reciprocal[0] else 1)


def _expected(found: Sequence[Fit]) -> tuple[Fit, float]:
    """What the next reading should see, and how far the signal may have moved by then.

    That is the search's fit with the last value, and the robust standard deviation of the recent steps.
    """
    first, last, name = found[0], found[-1], found[0].curve.names[0]
    steady = {key: replace(first.parameters[key], stderr=0) for key in STEADY if key in first.parameters}
    steps = np.abs(np.diff([fit.theta[0] for fit in found[-11:]]))
    wander = 1.48 * np.median(steps) if len(steps) > 2 else 3 * _stderr(last)
    guide = replace(first, parameters=first.parameters | steady | {name: last.parameters[name]})
    return guide, max(float(wander), _stderr(last))
