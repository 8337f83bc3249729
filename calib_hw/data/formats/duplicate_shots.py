"""Recognising shots that are already stored, whatever file or format brings them again.

Counts are copies if an independent run would match them with a chance below one in a million. That chance is
at most the multinomial probability of the counts at their own frequencies, times the number of ways in which
the match could have been found.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from calib_hw.data.arrays import Bools, Floats, Ints
from calib_hw.data.tally import Tally
from calib_hw.errors import InputError

# A convention: a nightly import would mistake new counts for a copy less than once in 2,700 years.
_LOG_ODDS = math.log(1e6)


def fingerprints(tally: Tally) -> Ints:
    """A number for each row that tells its counts from others within this process. Zero if empty."""
    return tally.counts @ np.fromiter(map(hash, tally.outcomes.tolist()), np.int64, len(tally.outcomes))


def surprisal(counts: sparse.csr_array) -> Floats:
    """For each row of counts k with total n, −ln[n! Π (k/n)^k / k!]."""
    # A first import compares nothing, and need not wait for this module.
    from scipy.special import gammaln, xlogy

    cells, totals = counts.astype(float), counts.sum(axis=1)
    cells.data = gammaln(counts.data + 1) - xlogy(counts.data, counts.data)
    return cells.sum(axis=1) - gammaln(totals + 1) + xlogy(totals, totals)


def repeated_rows(tally: Tally) -> tuple[int, int] | None:
    """Two rows whose counts are equal beyond chance, if there are any."""
    prints = fingerprints(tally).tolist()
    first: dict[int, int] = {}
    for row in np.flatnonzero(surprisal(tally.counts) > _LOG_ODDS + 2 * math.log(len(prints))).tolist():
        if first.setdefault(prints[row], row) != row:
            return first[prints[row]], row
    return None


def unseen_points(tally: Tally, stored: Ints, rows: Ints, theta: Floats) -> Bools:
    """Which of the new counts are not stored yet, shape (repeats, points).

    Args:
        tally: The new counts, with the point running fastest.
        stored: The fingerprints of the stored shards, shape (settings, shards).
        rows: Each point's row in ``stored``.
        theta: The point of each row, shape (settings, p).
    """
    prints = fingerprints(tally).reshape(-1, len(rows))
    evidence = surprisal(tally.counts).reshape(prints.shape)
    needed = _LOG_ODDS + math.log(stored.shape[1])
    sizes, totals = np.count_nonzero(stored, axis=0), stored.sum(axis=0)
    unseen, only_copies = prints != 0, True
    for repeat, filled in enumerate(map(np.flatnonzero, prints)):
        ours, weight, theirs = prints[repeat, filled], evidence[repeat, filled], stored[rows[filled]]
        near = np.flatnonzero((theirs == ours[:, None]).any(axis=0))
        equal = theirs[:, near] == ours[:, None]
        unequal = ~equal & (theirs[:, near] != 0)
        # There are at most (points)^k ways to choose the k points that differ.
        original = weight @ equal - unequal.sum(axis=0) * math.log(len(ours)) > needed
        contained = equal[:, equal.sum(axis=0) == sizes[near]].any(axis=1)
        # A file that grew may have left shards too small to convince on their own.
        fresh = unseen[repeat, filled] = ~(equal[:, original].any(axis=1) | (contained & original.any()))
        if len(changed := theta[rows[filled[fresh & unequal[:, original].any(axis=1)]]]):
            setting = ", ".join(f"{value:g}" for value in changed[0])
            raise InputError(
                f"These counts are already stored, but differ at the setting {setting}; "
                "import a corrected file into another folder."
            )
        for shard in stored.T[(totals == ours.sum()) & fresh.any()]:
            before = shard[shard != 0]
            orders = 0 if np.array_equal(before, ours) else math.lgamma(len(ours) + 1)
            if weight.sum() - orders > needed and np.array_equal(np.sort(before), np.sort(ours)):
                raise InputError("These counts are already stored at other settings; use another folder.")
        only_copies &= not (fresh & ~contained).any()
        if fresh.any():
            unseen[repeat, filled] &= ~_pooled_from(theirs, ours, weight)
    if unseen.any(axis=1).sum() > 1:
        # The store may hold the sum of these repeats.
        pooled = tally.regroup(np.where(unseen, np.arange(len(rows)), -1).ravel(), rows=len(rows))
        unseen &= ~_pooled_from(stored[rows], fingerprints(pooled), surprisal(pooled.counts))
    # Too few shots prove nothing point by point, but a source that brings nothing else is a copy.
    return unseen & (not only_copies)


def _pooled_from(stored: Ints, prints: Ints, evidence: Floats) -> Bools:
    """The points (d,) that the store knows, if their counts are the sum of consecutive shards. Else none.

    Fingerprints add up as their counts do. Those of the ``stored`` shards have shape (d, shards).
    """
    known = (prints != 0) & stored.any(axis=1)
    if evidence[known].sum() > _LOG_ODDS + 2 * math.log(stored.shape[1]):
        stored, prints = stored[known], prints[known]
        running = np.r_[0, stored.sum(axis=0).cumsum()]
        _, starts, stops = np.intersect1d(running + prints.sum(), running, return_indices=True)
        for start, stop in zip(starts, stops, strict=True):
            if np.array_equal(stored[:, start:stop].sum(axis=1), prints):
                return known
    return np.zeros_like(known)
