"""Sparse counts: rows of shots against the outcomes that occurred."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from calib_hw.data.arrays import Ints
from calib_hw.errors import InputError

Readout = Literal["bitstring", "excitation", "parity"]
READOUTS: tuple[Readout, ...] = get_args(Readout)


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts that take no room for outcomes that never occurred.

    Attributes:
        outcomes: Distinct labels, shape (D,). Bitstrings have classical bit 0 on the right.
        counts: Shape (rows, D). What a row is (a setting, a count vector) is the holder's business.
    """

    outcomes: NDArray[np.str_]
    counts: sparse.csr_array

    @classmethod
    def from_entries(cls, row: ArrayLike, outcome: ArrayLike, count: ArrayLike, *, rows: int) -> Tally:
        """From three columns of equal length. Entries for the same row and outcome add up."""
        outcomes, column = np.unique(np.asarray(outcome, dtype=np.str_), return_inverse=True)
        entries = (np.asarray(count, dtype=np.int64), (np.asarray(row, dtype=np.int64), column))
        return cls(outcomes, sparse.csr_array(entries, shape=(rows, len(outcomes))))

    @classmethod
    def stack(cls, tallies: Sequence[Tally]) -> Tally:
        """The rows of every tally in turn, over all their outcomes."""
        outcomes = np.unique(np.concatenate([tally.outcomes for tally in tallies]))
        # Looking each tally's labels up in the sorted whole keeps the cost linear in the number of tallies.
        parts = [
            tally.counts @ _routing(np.searchsorted(outcomes, tally.outcomes), len(outcomes))
            for tally in tallies
        ]
        return cls(outcomes, sparse.vstack(parts, format="csr"))

    @property
    def shots(self) -> Ints:
        """Total of each row."""
        return np.asarray(self.counts.sum(axis=1), dtype=np.int64)

    def regroup(self, row: ArrayLike, *, rows: int) -> Tally:
        """Move row i to ``row[i]``. Rows that meet add up."""
        return Tally(self.outcomes, _routing(np.asarray(row), rows).T.tocsr() @ self.counts)

    def select(self, rows: Ints) -> Tally:
        """The given rows. If that leaves rows out, the outcomes that the given ones never show go too."""
        counts = self.counts[rows]
        if len(rows) == self.counts.shape[0]:
            return Tally(self.outcomes, counts)
        seen = np.flatnonzero(counts.sum(axis=0))
        return Tally(self.outcomes[seen], counts[:, seen])

    def relabel(self, labels: Sequence[str]) -> Tally:
        """Give the outcomes new labels, one each. Outcomes that meet add up."""
        position = {label: column for column, label in enumerate(dict.fromkeys(labels))}
        column = np.array([position[label] for label in labels], dtype=np.int64)
        return Tally(np.array(list(position)), self.counts @ _routing(column, len(position)))

    def reduce(self, readout: Readout) -> Tally:
        """Merge bitstrings by excitation number or by parity."""
        if readout == "bitstring":
            return self
        outcomes, column = reduce_outcomes(self.outcomes, readout)
        return Tally(outcomes, self.counts @ _routing(column, len(outcomes)))

    def over(self, outcomes: ArrayLike) -> sparse.csr_array:
        """The counts with one column for each of ``outcomes``, in that order. Others are left out."""
        wanted = {label: column for column, label in enumerate(np.asarray(outcomes).tolist())}
        column = np.array([wanted.get(label, -1) for label in self.outcomes.tolist()], dtype=np.int64)
        return self.counts @ _routing(column, len(wanted))


def reduce_outcomes(bitstrings: NDArray[np.str_], readout: Readout) -> tuple[NDArray[np.str_], Ints]:
    """The labels that a readout tells apart, and which of them each bitstring counts as.

    Excitation numbers are labelled "0" to "n" for n bits, and parities "even" and "odd". Outcomes that
    already have such labels keep them.
    """
    if readout == "bitstring":
        return bitstrings, np.arange(len(bitstrings))
    ones, lengths = np.strings.count(bitstrings, "1"), np.strings.str_len(bitstrings)
    if (other := ones + np.strings.count(bitstrings, "0") != lengths).any():
        if readout == "parity" and np.isin(bitstrings, ["even", "odd"]).all():
            return np.array(["even", "odd"]), (bitstrings == "odd").astype(np.int64)
        if readout == "excitation" and np.strings.isdecimal(bitstrings).all() and lengths.max() <= 3:
            numbers = bitstrings.astype(np.int64)
            return np.array([str(number) for number in range(numbers.max() + 1)]), numbers
        raise InputError(
            f"The outcome '{bitstrings[other][0]}' is not a bitstring, so it has no {readout}; "
            "give bitstrings, or use the readout 'bitstring' to keep outcomes as they are."
        )
    if readout == "parity":
        return np.array(["even", "odd"]), ones % 2
    return np.array([str(number) for number in range(lengths.max(initial=0) + 1)]), ones


def are_bitstrings(labels: NDArray[np.str_]) -> bool:
    """Whether the labels are all zeros and ones, and of one width."""
    digits = np.strings.count(labels, "0") + np.strings.count(labels, "1")
    return bool(labels.size and (digits == max(1, np.strings.str_len(labels).max())).all())


def bitstrings_of(numbers: ArrayLike, bits: int) -> NDArray[np.str_]:
    """Bitstrings of non-negative integers below 2**63, with bit 0 on the right."""
    digits = (np.asarray(numbers, dtype=np.int64)[:, None] >> np.arange(bits - 1, -1, -1)) & 1
    return (digits + ord("0")).astype(np.uint32).view(f"U{bits}").ravel()


def _routing(destination: Ints, size: int) -> sparse.csr_array:
    """The 0/1 matrix that sends position i to ``destination[i]``, or nowhere if that is negative."""
    (source,) = np.nonzero(destination >= 0)
    entries = (np.ones(len(source), dtype=np.int64), (source, destination[source]))
    return sparse.csr_array(entries, shape=(len(destination), size))
