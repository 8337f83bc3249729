"""The next round of a signal job, as a pure function of the counts so far.

The first round is a ladder over the whole range. Later ones go where `design` finds most information, or
repeat the ladder for a target whose signal has not been found. Short readings may follow, to track it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from calib_hw.data.experiment import FIRST_READING, Setting
from calib_hw.data.signal import Signal
from calib_hw.data.store.store import Store
from calib_hw.models.result import Fit
from calib_hw.parallel import spread
from calib_hw.signals.counts import Batch, Round, read_rounds, settings_of
from calib_hw.signals.optimal_design import best_slots, useful_length
from calib_hw.signals.quantities import Quantity, quantity_of
from calib_hw.signals.readings import Reading, found_fits, read
from calib_hw.signals.scans import Scan, Slots
from calib_hw.signals.shot_schedule import search_shots, shots_of_reading, shots_to_come
from calib_hw.signals.values import is_found

_SLOTS = 32  # of a later round: enough to share the shots to within 3%
_LEAST_A_SLOT = 25  # shots, below which a round has fewer slots
_UNITS_TRIED = 100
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
        self._best = partial(best_slots, shot_seconds=signal.shot_seconds)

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
        leading = [own[0].values[signal.quantity] for own in self.readings if own] if signal.precision else []
        if not taken and (shots := search_shots(signal, spent, leading)):
            number, batch = len(spent) + 1, self._search
        elif taken < signal.readings:
            number, batch, shots = FIRST_READING + taken, self._reading, shots_of_reading(signal, spent)
        else:
            return 0, {}
        return number, _in_equal_parts(
            {name: batch(name, scans[name], shots[name], number) for name in scans}
        )

    def _search(self, name: str, scan: Scan, shots: float, number: int) -> Batch:
        if number == 1:
            ladder = scan.ladder(scan.rungs, number)
            if self.signal.rounds == 1:
                ladder += scan.ladder(_ONE_ROUND_RUNGS, number, low=scan.longest / (8 if scan.waits else 2))
            return Batch([ladder] * len(self.readings), max(int(shots / len(ladder)), 1))
        count = max(min(_SLOTS, 2 * int(shots / _LEAST_A_SLOT / 2)), 2 * scan.rungs)
        each, slots = max(int(shots / count), 1), []
        for [search] in self.readings:
            if (fit := search.fits[name]) and is_found(fit):
                guards = _checks(scan, fit, number)
                slots.append(self._best(scan, fit, guards, count, each, spread=_stderr(fit), pooled=True))
            else:
                slots.append(scan.ladder(count // 2, number))
        return Batch(slots, each)

    def _reading(self, name: str, scan: Scan, shots: float, number: int) -> Batch:
        count = max(_SLOTS, 4 * scan.rungs)
        each, slots = max(int(shots / count), 1), []
        for readings in self.readings:
            if not is_found(readings[-1].fits[name]):
                slots.append(scan.ladder(count // 2, number))
                continue
            guide, doubt = _expected(found_fits(readings, name))
            if scan.kind == "decay":
                guards = _checks(scan, guide, number)
            else:
                top = max(_best_length(scan, guide, doubt) / _READING_RATIO, scan.shortest)
                rungs = 1 + int(np.ceil(np.log(top / scan.shortest) / np.log(_READING_RATIO)))
                rungs = max(rungs, min(_LEAST_GUARD_SHOTS // (2 * each), count // 4))
                guards = scan.ladder(rungs, number, low=scan.shortest, high=top)
            slots.append(self._best(scan, guide, guards, count, each, spread=doubt, pooled=False))
        return Batch(slots, each)


def _checks(scan: Scan, fit: Fit, number: int) -> Slots:
    """Slots that test the model, since the best ones are at too few lengths to do so."""
    length = _best_length(scan, fit, _stderr(fit))
    if scan.kind == "decay":
        return Slots.at(*scan.rounded(length * np.array([1 / 3, 3])))
    # A frequency may drift by a whole fringe between rounds, which only a shorter wait shows.
    return scan.ladder(1, number, low=length / 3, high=length / 3) if scan.waits else Slots.at()


def _best_length(scan: Scan, fit: Fit, spread: float) -> float:
    return min(useful_length(scan, fit, spread), fit.parameters["decay_time"].value)


def _in_equal_parts(batches: Mapping[str, Batch]) -> dict[str, Batch]:
    """With shots that are multiples of one large unit, since a device runs a circuit once for each unit."""
    least = min(batch.shots for batch in batches.values())

    def lost(unit: int) -> int:
        return sum(batch.shots % unit * len(batch.slots[0]) for batch in batches.values())

    unit = min(range(least, max(least - _UNITS_TRIED, least // 2), -1), key=lost)
    return {name: replace(batch, shots=batch.shots // unit * unit) for name, batch in batches.items()}


def _readings(quantity: Quantity, rounds: Sequence[Round], known: list[Reading]) -> list[Reading]:
    """One target's readings of its ``rounds``. Those that are ``known`` stand, unless the search goes on."""
    later = [each for each in rounds if each.is_reading]
    readings = list(known) if known and later else [read(quantity, rounds[: len(rounds) - len(later)])]
    for counts in later[len(readings) - 1 :]:
        readings.append(read(quantity, [counts], readings))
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
    recent, period = [fit.theta[0] for fit in found[-11:]], first.curve.domain.axes[0].period
    steps = np.abs(np.diff(np.unwrap(recent, period=period) if period else recent))
    wander = 1.48 * np.median(steps) if len(steps) > 2 else 3 * _stderr(last)
    guide = replace(first, parameters=first.parameters | {name: last.parameters[name]})
    return guide, max(float(wander), _stderr(last))
