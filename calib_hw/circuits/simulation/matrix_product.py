"""A distribution of bitstrings as a matrix product, P(s₁, ..., s_N) = A₁[s₁] A₂[s₂] ··· A_N[s_N]."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.tally import Readout

# Numbers that are worked on at a time (32 MB).
BATCH_ENTRIES = 2**22


@dataclass(frozen=True, eq=False)
class MatrixProduct:
    """The distribution at one point.

    Attributes:
        sites: Each A has shape (left bond, 2, right bond). A qubit that is not read has 1 in place of the 2.
        positions: For each bit of the outcome, the least significant first: how many bits precede its site.
    """

    sites: Sequence[Floats]
    positions: Sequence[int]

    def probabilities(self, readout: Readout) -> Floats:
        """Of the outcomes, which are numbered by their bits, by excitation number, or by parity."""
        bits = len(self.positions)
        # A row for each value that the readout can have on the sites so far.
        left: Floats = np.eye({"bitstring": 1, "excitation": bits + 1, "parity": 2}[readout], 1)
        for site in self.sites:
            if readout == "bitstring":
                left = (left @ site.reshape(len(site), -1)).reshape(-1, site.shape[-1])
            else:
                left = left @ site[:, 0] + np.roll(left @ site[:, 1:].sum(axis=1), 1, axis=0)
        if readout == "bitstring":
            left = left.reshape((2,) * bits).transpose(self.positions[::-1])
        return left.ravel()

    def draw(self, shots: int, rng: np.random.Generator) -> Iterator[tuple[NDArray[np.uint8], Ints]]:
        """In batches: a row of bits for each distinct bitstring, the least significant first, and its count.

        The shots that agree so far are split binomially by the next bit's conditional probability. So the
        draw is exact, and its cost grows with the fewer of the shots and the outcomes.
        """
        # Each site's right bond, with the outcomes of all later sites summed over.
        rest = [np.ones(1)]
        for site in reversed(self.sites[1:]):
            rest.append(site.sum(axis=1) @ rest[-1])
        most = BATCH_ENTRIES // max(len(self.sites), *map(len, rest))
        for taken in range(0, shots, most):
            yield self._batch(min(most, shots - taken), rest[::-1], rng)

    def _batch(
        self, shots: int, rest: list[Floats], rng: np.random.Generator
    ) -> tuple[NDArray[np.uint8], Ints]:
        left, counts, history = np.ones((1, 1)), np.array([shots]), []
        for site, right in zip(self.sites, rest, strict=True):
            if site.shape[1] == 1:
                left = left @ site[:, 0]
                continue
            chances = left @ (site @ right)
            # Rounding must not decide a draw, or seeded draws would not repeat.
            one = (chances[:, 1] / (chances[:, 0] + chances[:, 1])).round(10).clip(0, 1)
            ones = rng.binomial(counts, one)
            split = np.column_stack([counts - ones, ones]).ravel()
            history.append(kept := np.flatnonzero(split))
            branches = (left @ site.reshape(len(site), -1)).reshape(len(split), -1)
            left, counts = branches.take(kept, axis=0) / chances.take(kept)[:, None], split[kept]
        # Branch 2i + s continued row i with the bit s, so the bits are read off backwards.
        bits, rows = np.empty((len(history), len(counts)), dtype=np.uint8), np.arange(len(counts))
        for position, kept in reversed(list(enumerate(history))):
            branch = kept[rows]
            rows, bits[position] = branch >> 1, branch & 1
        return bits[list(self.positions)].T, counts
