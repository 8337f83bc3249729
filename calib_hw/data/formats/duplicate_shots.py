"""Recognising shots that are already stored, whatever file or format brings them again.

Two runs of an experiment can give equal counts by chance, above all with few shots. So equality is weighed
by its surprise: minus the log of the greatest chance that an independent run would give the same counts.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calib_hw.data.arrays import Bools, Floats, Ints
from calib_hw.data.tally import Tally

_CONVINCING = math.log(1e6)
# What a point with other counts takes from the evidence. It outweighs what chance agreements add.
_DISAGREEMENT = 3.0


@dataclass(frozen=True, eq=False)
class Overlap:
    """How a new shard meets the stored ones. Each mask has an entry for each of its points.

    Attributes:
        stored: The points whose counts are stored, beyond doubt.
        alike: The points of stored shards that the new one holds in full, whether or not by chance.
        changed: The points that differ from a stored shard of which the new one is otherwise a copy.
        moved: Whether a stored shard holds the same counts at other settings.
    """

    stored: Bools
    alike: Bools
    changed: Bools
    moved: bool


def fingerprints(tally: Tally) -> Ints:
    """A number for each row that tells its counts from others within this process. Zero if empty."""
    return tally.counts @ np.fromiter(map(hash, tally.outcomes.tolist()), np.int64, len(tally.outcomes))


def surprise(counts: sparse.csr_array) -> Floats:
    """Minus the log multinomial probability of each row at its own frequencies, which maximise it."""
    # A first import compares nothing, and need not wait for this module.
    from scipy.special import gammaln, xlogy

    def weight(number: Ints) -> Floats:
        return gammaln(number + 1) - xlogy(number, number)

    cells = sparse.csr_array((weight(counts.data), counts.indices, counts.indptr), shape=counts.shape)
    return cells.sum(axis=1) - weight(counts.sum(axis=1))


def repeated_rows(tally: Tally) -> tuple[int, int] | None:
    """Two rows whose counts are equal beyond chance, if there are any."""
    prints = fingerprints(tally).tolist()
    first: dict[int, int] = {}
    for row in np.flatnonzero(surprise(tally.counts) > _CONVINCING + 2 * math.log(len(prints))).tolist():
        if first.setdefault(prints[row], row) != row:
            return first[prints[row]], row
    return None


class StoredShards:
    """The fingerprints of stored shards, shape (shards, settings), to compare new shards with."""

    def __init__(self, prints: Ints, theta: Floats) -> None:
        self._prints = prints
        self._by_setting = np.ascontiguousarray(prints.T)
        self._order = np.argsort(theta)
        self._points = np.count_nonzero(prints, axis=1)
        self._totals = prints.sum(axis=1)
        self._convincing = _CONVINCING + math.log(len(prints))

    def overlap(self, rows: Ints, prints: Ints, evidence: Floats) -> Overlap:
        """Compare a shard that has the given fingerprints and surprises at ``rows``, in order of setting."""
        theirs = self._by_setting[rows]
        equal = theirs == prints[:, None]
        near = np.flatnonzero(equal.any(axis=0))
        equal, unequal = equal[:, near], ~equal[:, near] & (theirs[:, near] != 0)
        copies = evidence @ equal - _DISAGREEMENT * unequal.sum(axis=0) > self._convincing
        alike = equal[:, equal.sum(axis=0) == self._points[near]].any(axis=1)
        # A file that grew may have left pieces too small to convince on their own.
        stored = equal[:, copies].any(axis=1) | (alike & copies.any())
        return Overlap(
            stored=stored,
            alike=alike,
            changed=unequal[:, copies].any(axis=1) & ~stored,
            moved=not stored.all() and self._holds_elsewhere(prints, float(evidence.sum())),
        )

    def _holds_elsewhere(self, prints: Ints, evidence: float) -> bool:
        for shard in np.flatnonzero(self._totals == prints.sum()):
            theirs = self._prints[shard, self._order]
            theirs = theirs[theirs != 0]
            # In any order, chance has as many tries as there are permutations.
            tries = 0 if np.array_equal(theirs, prints) else math.lgamma(len(prints) + 1)
            if evidence - tries > self._convincing and np.array_equal(np.sort(theirs), np.sort(prints)):
                return True
        return False
