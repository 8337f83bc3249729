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
_READING_SHARE, _LEAST_READING = 0.1, 1_000
_LEAST_ROUND = 500
# For any one scan, in the first round and in a whole search or reading. With fewer, a fringe is missed or
# mistaken about one time in a hundred.
_LEAST_LADDER, _LEAST_FOR_SCAN = 300, 500


def search_shots(signal: Signal, spent: Sequence[int], values: Sequence[Value]) -> dict[str, float]:
    """The next round's shots by scan, or none if the search is over.

    Args:
        spent: The shots of each round so far.
        values: Each target's signal, from those rounds.
    """
    number, left, scans = len(spent) + 1, float(signal.shots - sum(spent)), quantity_of(signal).scans
    if number == 1 and signal.rounds > 1:
        total = min(signal.shots, _TYPICAL_SHOTS) if signal.precision else signal.shots
        shares = _shares(signal, total)
        return {
            name: max(_early(_A_RUNG * scan.rungs, shares[name] * total), _LEAST_LADDER)
            for name, scan in scans.items()
        }
    if signal.precision and spent:
        left = min(left, _to_reach(signal, spent, values))
    if left <= 0 or (number > signal.rounds and left < _LEAST_ROUND) or number >= FIRST_READING:
        return {}
    if number < signal.rounds:
        left = min(
            max(_early(_MIDDLE, left + sum(spent)), _LEAST_ROUND),
            left / 2 if left > 2 * _LEAST_ROUND else left,
        )
    shares = _shares(signal, sum(spent) + left if signal.precision else signal.shots)
    return {name: share * left for name, share in shares.items()}


def shots_of_reading(signal: Signal, spent: Sequence[int]) -> dict[str, float]:
    """By scan, after a search whose rounds took ``spent``."""
    return {
        name: share * reading_shots(spent) for name, share in _shares(signal, reading_shots(spent)).items()
    }


def reading_shots(spent: Sequence[int]) -> int:
    return max(int(_READING_SHARE * sum(spent)), _LEAST_READING)


def shots_to_come(signal: Signal, spent: Sequence[int], number: int, shots: int) -> int:
    """About how many follow round ``number``, which takes ``shots``. ``spent`` holds the earlier ones'."""
    if number >= FIRST_READING:
        return (FIRST_READING + signal.readings - 1 - number) * shots
    left = max(signal.shots - sum(spent) - shots, 0)
    left = min(left, shots) if signal.precision else left * (number < signal.rounds)
    return left + signal.readings * reading_shots([*spent, shots, left])


def _shares(signal: Signal, total: float) -> dict[str, float]:
    wanted = {
        name: max(scan.share * total, _LEAST_FOR_SCAN) for name, scan in quantity_of(signal).scans.items()
    }
    return {name: shots / sum(wanted.values()) for name, shots in wanted.items()}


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
