"""Undoing readout errors that flip each qubit's bit independently, with rates measured in the same job.

If a qubit reads 1 for 0 at the rate e₀ and 0 for 1 at e₁, then (bit − e₀)/(1 − e₀ − e₁) has the mean of the
true bit. Any function of the bits is linear in each of them, so putting these numbers in their place gives
an unbiased estimate of its mean without readout errors.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from calib_hw.data.arrays import Bools, Floats, Ints, Seed
from calib_hw.data.resampling import deal
from calib_hw.data.tally import Readout, Tally, bit_weights, outcome_labels, outcome_numbers

# A margin: undoing a readout of less contrast, 1 − e₀ − e₁, would multiply the variance by over 16.
_LEAST_CONTRAST = 0.25
_PERFECT = 10**8 * np.eye(2, dtype=np.int64)


def bits_of(bitstrings: NDArray[np.str_]) -> Bools:
    """Shape (outcomes, bits) for bitstrings of one length, with classical bit k in column k."""
    width = len(bitstrings[0])
    return bitstrings.astype(f"U{width}").view("U1").reshape(-1, width)[:, ::-1] == "1"


@dataclass(frozen=True, eq=False)
class ReadoutCalibration:
    """How often each qubit was misread.

    Attributes:
        counts: By physical qubit, shape (prepared bit, read bit). Qubits that are missing stay uncorrected.
        wiring: For each circuit, the physical qubit that each bit reads.
    """

    counts: Mapping[int, NDArray]
    wiring: Mapping[str, Sequence[int]]

    @classmethod
    def of(
        cls, runs: Sequence[tuple[str, int, Tally]], wiring: Mapping[str, list[int]]
    ) -> ReadoutCalibration:
        """From circuits that prepare one bit on every qubit: each one's name, that bit, and its one row."""
        counts: dict[int, Ints] = {}
        for circuit, prepared, tally in runs:
            [ones], [shots] = tally.counts @ bits_of(tally.outcomes).astype(np.int64), tally.shots
            for qubit, seen in zip(wiring[circuit], ones, strict=True):
                counts.setdefault(qubit, np.zeros((2, 2), dtype=np.int64))[prepared] += shots - seen, seen
        usable = {
            qubit: confusion
            for qubit, confusion in counts.items()
            if confusion.any(axis=1).all() and 1 - _error_rates(confusion).sum() >= _LEAST_CONTRAST
        }
        return cls(usable, wiring)

    def covers(self, circuit: str) -> bool:
        return any(qubit in self.counts for qubit in self.wiring.get(circuit, ()))

    def by_bit(self, circuit: str) -> Ints:
        """Shape (bits, prepared bit, read bit)."""
        return np.array([self.counts.get(qubit, _PERFECT) for qubit in self.wiring[circuit]])

    def true_bits(self, circuit: str, outcomes: NDArray[np.str_]) -> Floats:
        """Unbiased estimates of the bits before readout, shape (outcomes, bits)."""
        for_zero, for_one = _error_rates(self.by_bit(circuit)).T
        return (bits_of(outcomes) - for_zero) / (1 - for_zero - for_one)

    def perturbed(self) -> Iterator[ReadoutCalibration]:
        """With each error rate in turn raised by its standard error, for carrying those errors through."""
        for (qubit, confusion), bit in product(self.counts.items(), (0, 1)):
            moved = confusion.astype(float)
            shift = np.sqrt(np.prod(confusion[bit] + 0.5) / confusion[bit].sum())
            moved[bit, [bit, 1 - bit]] += -shift, shift
            yield replace(self, counts={**self.counts, qubit: moved})

    def split(self, seed: Seed) -> tuple[ReadoutCalibration, ReadoutCalibration]:
        """Two independent halves."""
        rng = np.random.default_rng(seed)
        first = {
            qubit: deal(confusion, confusion.sum(axis=1) // 2, rng)
            for qubit, confusion in self.counts.items()
        }
        second = {qubit: confusion - first[qubit] for qubit, confusion in self.counts.items()}
        return replace(self, counts=first), replace(self, counts=second)


def unfolding(true_bits: Floats, outcomes: NDArray[np.str_], readout: Readout) -> Floats:
    """What a shot of each bitstring adds to each true outcome's count, shape (bitstrings, true outcomes).

    With the readout "bitstring", the true outcomes are the ``outcomes`` that were seen.
    """
    if readout != "bitstring":
        # Each bit leaves a shot's outcome as it is with the weight 1 − b, and moves it on with the weight b.
        size = len(outcome_labels(true_bits.shape[1], readout))
        weights = np.tile(np.eye(1, size), (len(outcomes), 1))
        for bit, step in zip(true_bits.T[..., None], bit_weights(true_bits.shape[1], readout), strict=True):
            moves = outcome_numbers(np.arange(size) + step, readout)[:, None] == np.arange(size)
            weights = (1 - bit) * weights + bit * weights @ moves
        return weights
    weights = np.ones((len(outcomes), len(outcomes)))
    for bit, wanted in zip(true_bits.T[..., None], bits_of(outcomes).T, strict=True):
        weights *= np.where(wanted, bit, 1 - bit)
    return weights


def _error_rates(counts: Floats | Ints) -> Floats:
    """(e₀, e₁) from counts of shape (..., prepared bit, read bit)."""
    return counts[..., [0, 1], [1, 0]] / counts.sum(axis=-1)
