"""A distribution of bitstrings as a product of small tensors, one for each qubit. On a line it is

    P(s₁, ..., s_N) = A₁[s₁] A₂[s₂] ··· A_N[s_N],

and on a tree a site has one more index, or bond, for each further branch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.tally import Readout, bit_weights, outcome_numbers

# Numbers that are worked on at a time (32 MB).
BATCH_ENTRIES = 2**22


@dataclass
class _Shots:
    """Shots in rows. Those of one row agree in all the bits that have been drawn."""

    counts: Ints
    rng: np.random.Generator
    history: list[Ints] = field(default_factory=list)

    def split(self, chances: Floats) -> Ints:
        """By one more bit, with chances (rows, 2). Each new row is 2i + s, for row i with the bit s."""
        # Rounding must not decide a draw, or seeded draws would not repeat.
        one = (chances[:, 1] / (chances[:, 0] + chances[:, 1])).round(10).clip(0, 1)
        ones = self.rng.binomial(self.counts, one)
        split = np.column_stack([self.counts - ones, ones]).ravel()
        kept = np.flatnonzero(split)
        self.counts = split[kept]
        self.history.append(kept)
        return kept

    def bits(self) -> NDArray[np.uint8]:
        """Shape (bits, rows), in the order in which they were drawn."""
        bits = np.empty((len(self.history), len(self.counts)), dtype=np.uint8)
        rows = np.arange(len(self.counts))
        for position, kept in reversed(list(enumerate(self.history))):
            rows, bits[position] = np.divmod(kept[rows], 2)
        return bits


@dataclass(frozen=True, eq=False)
class MatrixProduct:
    """The distribution at one point.

    Attributes:
        sites: Depth first from the root. Each has the shape (bond to its parent, 2, *bonds to its children).
            A qubit that is not read has 1 in place of the 2.
        children: Those of each site. Drawing is quickest if the largest branch comes last.
        read: The site of each bit of the outcome, the least significant first.
    """

    sites: Sequence[Floats]
    children: Sequence[Sequence[int]]
    read: Sequence[int]

    def probabilities(self, readout: Readout) -> Floats:
        """Of the outcomes, by their `outcome_numbers`."""
        weights = dict(zip(self.read, bit_weights(len(self.read), readout), strict=True))
        # For each branch: the outcomes that its bits can make, and for each a column over its bond.
        branches: dict[int, tuple[Ints, Floats]] = {}
        for site, table in reversed(list(enumerate(self.sites))):
            bond = len(table)
            sums = weights.get(site, 0) * np.arange(table.shape[1])
            for axis, child in enumerate(self.children[site], 2):
                numbers, columns = branches.pop(child)
                table = (table.swapaxes(axis, -1) @ columns).swapaxes(axis, -1)
                sums = np.add.outer(sums, numbers)
            merged = outcome_numbers(sums.ravel(), readout)
            order = np.argsort(merged)
            numbers, starts = np.unique(merged[order], return_index=True)
            branches[site] = numbers, np.add.reduceat(table.reshape(bond, -1)[:, order], starts, axis=1)
        return branches[0][1].ravel()

    def draw(self, shots: int, rng: np.random.Generator) -> Iterator[tuple[NDArray[np.uint8], Ints]]:
        """In batches: a row of bits for each distinct bitstring, the least significant first, and its count.

        The shots that agree so far are split binomially by the next bit's conditional probability. So the
        draw is exact, and its cost grows with the fewer of the shots and the outcomes.
        """
        most = BATCH_ENTRIES // max(len(self.sites), *(tensor[0, 0].size for tensor in self.sites))
        positions = np.argsort(np.argsort(self.read))
        for taken in range(0, shots, most):
            batch = _Shots(np.array([min(most, shots - taken)]), rng)
            site, above = 0, np.ones((1, 1))
            # Nothing is drawn after a last branch, so the walk down the last branches need not come back.
            while self.children[site]:
                vectors, _ = self._draw(site, above, self.children[site][:-1], batch)
                above = _open_at(len(vectors) - 1, self.sites[site], vectors)
                site = self.children[site][-1]
            self._draw(site, above, (), batch)
            yield batch.bits()[positions].T, batch.counts

    def _draw(
        self, site: int, above: Floats, branches: Sequence[int], shots: _Shots
    ) -> tuple[list[Floats], Ints]:
        """Draw the site's bit, and then all the bits of ``branches``, which are its first children.

        Args:
            above: For each row of the shots, all that lies beyond the site's parent bond, contracted.

        Returns:
            What is now known beyond each axis of the site, and the row that each new row came from.
        """
        tensor = self.sites[site]
        vectors = self._undrawn(site, above, self._marginals)
        origin = np.arange(len(above))
        if tensor.shape[1] == 2:
            chances = _open_at(1, tensor, vectors)
            kept = shots.split(chances)
            origin = kept >> 1
            vectors[0] = above.take(origin, axis=0) / chances.take(kept)[:, None]
            vectors[1] = np.eye(2).take(kept & 1, axis=0)
        for axis, child in enumerate(branches, 2):
            beyond, rows = self._draw(child, _open_at(axis, tensor, vectors), self.children[child], shots)
            vectors = [vector[rows] if vector.ndim == 2 else vector for vector in vectors]
            vectors[axis] = _open_at(0, self.sites[child], beyond)
            origin = origin[rows]
        return vectors, origin

    def _undrawn(self, site: int, above: Floats, marginals: dict[int, Floats]) -> list[Floats]:
        """A vector for each axis of the site, which sums over its own bit and all those below it."""
        return [above, np.ones(self.sites[site].shape[1]), *map(marginals.__getitem__, self.children[site])]

    @cached_property
    def _marginals(self) -> dict[int, Floats]:
        """The bond from each site to its parent, with all the outcomes of its branch summed over."""
        marginals: dict[int, Floats] = {}
        for site, tensor in reversed(list(enumerate(self.sites))):
            marginals[site] = _open_at(0, tensor, self._undrawn(site, np.ones(1), marginals))
        return marginals


def _open_at(open_axis: int, tensor: Floats, vectors: Sequence[Floats]) -> Floats:
    """The tensor contracted with a vector on every axis but one. A vector may have a leading axis of rows."""
    closed = [axis for axis in range(tensor.ndim) if axis != open_axis]
    shared = [axis for axis in closed if vectors[axis].ndim == 1]
    # The longest goes first, since that step is one product of matrices and leaves the least behind.
    by_row = sorted(set(closed) - set(shared), key=lambda axis: -tensor.shape[axis])
    result = tensor.transpose(*shared, *by_row, open_axis)
    for axis in [*shared, *by_row[:1]]:
        result = vectors[axis] @ result.reshape(tensor.shape[axis], -1)
    for axis in by_row[1:]:
        result = np.einsum("ri,rij->rj", vectors[axis], result.reshape(len(result), tensor.shape[axis], -1))
    return result
