"""How a signal job's shots are shared among its rounds. All shots here are those of one target."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from calib_hw.data.experiment import FIRST_READING
from calib_hw.data.signal import Signal
from calib_hw.signals.quantities import quantity_of
from calib_hw.signals.values import Value

# Of N shots, the first round takes 0.85 √N for each rung of its ladder, and each middle round 30 √N, but
# never over 30%. A search grows more slowly than N, because a fringe that has been found stays found.
_A_RUNG, _MIDDLE, _MOST_SHARE = 0.85, 30, 0.3
_TYPICAL_SHOTS = 20_000  # sizes the first round when only a precision is given
_LADDER_WORTH = 0.2  # of a well-placed shot, roughly
# Conventions for reaching a precision: the shots to spare, the rounds that may be added, and how many times
# the median target's shots may be spent for the sake of a poor one.
_SPARE, _EXTRA_ROUNDS, _MOST_FOR_WORST = 1.1, 2, 10
_READING_SHARE, _LEAST_READING = 0.1, 300
_LEAST_ROUND = 500


def search_shots(signal: Signal, spent: Sequence[int], values: Sequence[Value]) -> dict[str, float]:
    """The next round's shots by scan, or none if the search is over.

    Args:
        spent: The shots of each round so far.
        values: Each target's signal, from those rounds.
    """
    number, left, scans = len(spent) + 1, float(signal.shots - sum(spent)), quantity_of(signal).scans
    if number == 1 and signal.rounds > 1:
        total = min(signal.shots, _TYPICAL_SHOTS) if signal.precision else signal.shots
        return {name: _early(_A_RUNG * scan.rungs, scan.share * total) for name, scan in scans.items()}
    if signal.precision and spent:
        left = min(left, _to_reach(signal, spent, values))
    if left <= 0 or (number > signal.rounds and left < _LEAST_ROUND) or number >= FIRST_READING:
        return {}
    if number < signal.rounds:
        left = min(
            max(_early(_MIDDLE, left + sum(spent)), _LEAST_ROUND),
            left / 2 if left > 2 * _LEAST_ROUND else left,
        )
    return {name: scan.share * left for name, scan in scans.items()}


def reading_shots(spent: Sequence[int]) -> int:
    return max(int(_READING_SHARE * sum(spent)), _LEAST_READING)


def shots_to_come(signal: Signal, spent: Sequence[int], number: int, shots: int) -> int:
    """About how many follow round ``number``, which takes ``shots``. ``spent`` holds the earlier ones'."""
    if number >= FIRST_READING:
        return (FIRST_READING + signal.readings - 1 - number) * shots
    left = max(signal.shots - sum(spent) - shots, 0)
    left = min(left, shots) if signal.precision else left * (number < signal.rounds)
    return left + signal.readings * reading_shots([*spent, shots, left])


def _early(factor: float, total: float) -> float:
    return min(_MOST_SHARE * total, factor * np.sqrt(total))


def _to_reach(signal: Signal, spent: Sequence[int], values: Sequence[Value]) -> int:
    """The further shots that the precision takes, since a variance falls as one over the shots."""
    assert signal.precision is not None
    if len(spent) >= signal.rounds + _EXTRA_ROUNDS:
        return 0
    # An interval that is widened may be so by chance, or for a drift that no shots would cure. So the planned
    # rounds are sized for shot noise, and an added one at most doubles the shots.
    planned = len(spent) < signal.rounds
    errors = [each.stderr / (each.widening if planned else 1) for each in values if each.ok]
    ratios = (np.array(errors) / signal.precision) ** 2
    # A signal that has not been found gets more of the ladder, for as long as the planned rounds last.
    searching = 4 * spent[-1] * (len(ratios) < len(values) and planned)
    worst = ratios[ratios <= _MOST_FOR_WORST * np.median(ratios)].max() if len(ratios) else 0
    worth = sum(spent) - (1 - _LADDER_WORTH) * spent[0]
    needed = np.clip(worth * (_SPARE * worst - 1), _LEAST_ROUND, np.inf if planned else sum(spent))
    return int(max(searching, needed * (worst > 1)))
