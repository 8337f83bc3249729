"""The rounds of a signal job so far, and every target's fits to them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from calib_hw.data.signal import Signal
from calib_hw.data.store.store import Store
from calib_hw.parallel import spread
from calib_hw.signals.counts import Round, TallyReader, stored_rounds, with_counts
from calib_hw.signals.fits import RoundFit, fit_rounds
from calib_hw.signals.quantities import QUANTITIES, Quantity
from calib_hw.signals.scans import Scan


class History:
    """No round is fitted twice. The search is step 0, and the readings that have shots are steps 1, 2, ...

    Attributes:
        search: Its rounds, with their counts.
        readings: The later rounds.
    """

    def __init__(self, signal: Signal, tallies: TallyReader = Store.tallies) -> None:
        self.signal = signal
        self.quantity = QUANTITIES[signal.quantity]
        self.scans = self.quantity.scans_of(signal)
        self.search: list[Round] = []
        self.readings: list[Round] = []
        self._tallies = tallies
        self._fits: list[list[RoundFit]] = [[] for _ in signal.targets]

    @property
    def rounds(self) -> list[Round]:
        return self.search + self.readings

    @property
    def fits(self) -> list[list[RoundFit]]:
        """For each target, the fit of each step."""
        if (fitted := len(self._fits[0])) <= len(self.readings):
            steps = [[reading] for reading in self.readings[max(fitted - 1, 0) :]]
            if not fitted:
                steps.insert(0, self.search)
            # A worker is sent only its own target's counts.
            counts = [
                [[taken.of_target(target) for taken in step] for step in steps]
                for target in range(len(self._fits))
            ]
            self._fits = list(spread(partial(_extended, self.quantity, self.scans), self._fits, counts))
        return self._fits

    def add(self, rounds: Iterable[Round]) -> None:
        for taken in rounds:
            if taken.is_reading:
                self.readings.append(taken)
            else:
                self.search.append(taken)
                self._fits = [[] for _ in self._fits]

    def read(self, store: Store, shards: Sequence[int] | None = None) -> None:
        """Take in the rounds that are new, from all shards or from those at the given positions."""
        counted = partial(with_counts, store, self.signal, tallies=self._tallies)
        last = max((taken.number for taken in self.search[-1:] + self.readings[-1:]), default=0)
        new = stored_rounds(store, self.signal, after=last, shards=shards)
        self.add(map(counted, new))


def _extended(
    quantity: Quantity, scans: Mapping[str, Scan], known: list[RoundFit], steps: Sequence[Sequence[Round]]
) -> list[RoundFit]:
    """One target's ``known`` fits, and then those of further steps."""
    fits = list(known)
    for rounds in steps:
        fits.append(fit_rounds(quantity, scans, rounds, fits))
    return fits
