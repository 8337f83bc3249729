"""A wide but shallow `TensorNetwork`, contracted into a `MatrixProduct` with one site for each qubit:

    P(s₁, ..., s_N) = A₁[s₁] A₂[s₂] ··· A_N[s_N].

The size of the matrices, the bond dimension, is set by the gates that cross each cut of the chain, and not by
the number of qubits. A CZ gate multiplies it by 4, or by 5 with a device's noise.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from opt_einsum import contract
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from calib_hw.circuits.simulation.tensor_network import GROUND, Block, TensorNetwork
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.tally import Readout

# Numbers that are worked on at a time (32 MB).
BATCH_ENTRIES = 2**22
# Singular values of a transfer matrix are of order 1, so one below this is rounding error.
_NO_WEIGHT = 1e-13
# The names of two axes of a tensor.
_POINT = "point"
_OUTCOME = "outcome"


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


class _Tensor(NamedTuple):
    """An array, the name of each of its axes, and the position in the chain of the site that takes it."""

    array: Floats
    indices: tuple[Hashable, ...]
    site: int


class Chain:
    """A network's qubits in a row, in the narrower of two arrangements.

    Attributes:
        bond: The largest bond dimension. Memory grows as its square, and so does the time of a shot.
    """

    def __init__(self, network: TensorNetwork) -> None:
        self._network = network
        blocks, effects = network.at(None)
        options = [arrange(blocks, list(effects)) for arrange in (_along_couplings, _along_time)]
        bonds = [max(map(_size, _cuts(_tensors(blocks, effects, *option)))) for option in options]
        self.bond = min(bonds)
        self._order, self._places = options[bonds.index(self.bond)]
        read = [qubit for qubit in self._order if qubit in network.measured]
        self._positions = [read.index(qubit) for qubit in network.measured]

    def probabilities(self, values: Floats, readout: Readout) -> Floats:
        """Shape (n, outcomes) for values of shape (n, parameters)."""
        return np.array([product.probabilities(readout) for product in self.products(values)])

    def products(self, values: Floats) -> Iterator[MatrixProduct]:
        """The distribution at each point."""
        step = max(1, BATCH_ENTRIES // (len(self._order) * self.bond**2))
        for start in range(0, len(values), step):
            points = values[start : start + step]
            tensors = _tensors(*self._network.at(points), self._order, self._places)
            cuts = _cuts(tensors)
            by_site = defaultdict(list)
            for tensor in tensors:
                by_site[tensor.site].append(tensor)
            sites = [_site(by_site[j], cuts[j], cuts[j + 1], len(points)) for j in range(len(self._order))]
            yield from (MatrixProduct(point, self._positions) for point in zip(*sites, strict=True))


def _along_couplings(blocks: Sequence[Block], qubits: list[int]) -> tuple[list[int], list[list[int]]]:
    """The qubits in order, and the site of each wire of each block. A qubit keeps its half of each gate.

    This suits a few layers of gates on a line or a ring.
    """
    coupled = np.zeros((len(qubits), len(qubits)), dtype=bool)
    for block in blocks:
        ends = [qubits.index(wire) for wire in block.wires]
        coupled[ends, ends[::-1]] = len(ends) > 1
    order = [qubits[node] for node in reverse_cuthill_mckee(sparse.csr_array(coupled), symmetric_mode=True)]
    return order, [[order.index(wire) for wire in block.wires] for block in blocks]


def _along_time(blocks: Sequence[Block], qubits: list[int]) -> tuple[list[int], list[list[int]]]:
    """As `_along_couplings`, with the qubits in the order in which their gates end.

    A whole gate goes to the site of the first qubit in that order whose outcome it affects.
    This suits a circuit that works on few qubits at a time, as when one qubit entangles each of the others.
    """
    last = {wire: time for time, block in enumerate(blocks) for wire in block.wires}
    order = sorted(qubits, key=lambda qubit: last.get(qubit, -1))
    first_affected, places = {qubit: site for site, qubit in enumerate(order)}, []
    for block in reversed(blocks):
        places.append([min(first_affected[wire] for wire in block.wires)] * len(block.wires))
        first_affected.update(zip(block.wires, places[-1], strict=True))
    return order, places[::-1]


def _tensors(
    blocks: Sequence[Block], effects: dict[int, Floats], order: list[int], places: list[list[int]]
) -> list[_Tensor]:
    """The network as tensors: each qubit's ground state, the halves of its gates, and last its effect."""
    tensors: list[_Tensor] = []
    fresh, wire_index = count(), dict[int, int]()

    def extend(qubit: int, array: Floats, indices: tuple[Hashable, ...], site: int) -> None:
        """Join the last axis of ``array`` to the qubit's state."""
        if qubit not in wire_index:
            wire_index[qubit] = next(fresh)
            tensors.append(_Tensor(GROUND, (wire_index[qubit],), site))
        tensors.append(_Tensor(array, (_POINT, *indices, wire_index[qubit])[-array.ndim :], site))

    for block, sites in zip(blocks, places, strict=True):
        bond = next(fresh)
        for qubit, half, site in zip(block.wires, _halves(block), sites, strict=True):
            extend(qubit, half, (bond, after := next(fresh)), site)
            wire_index[qubit] = after
    for site, qubit in enumerate(order):
        extend(qubit, effects[qubit], (_OUTCOME,), site)
    return tensors


def _halves(block: Block) -> list[Floats]:
    """R = Σ_k A_k ⊗ B_k in the fewest terms: for each wire, an array of shape (..., terms, 4, 4)."""
    points = block.matrix.shape[:-2]
    if len(block.wires) == 1:
        return [block.matrix[..., None, :, :]]
    by_wire = block.matrix.reshape(*points, 4, 4, 4, 4).swapaxes(-2, -3).reshape(*points, 16, 16)
    second, weights, first = np.linalg.svd(by_wire)
    terms = (weights > _NO_WEIGHT).sum(axis=-1).max()
    halves = (np.sqrt(weights[..., None]) * vectors for vectors in (first, second.swapaxes(-1, -2)))
    return [half[..., :terms, :].reshape(*points, terms, 4, 4) for half in halves]


def _cuts(tensors: Sequence[_Tensor]) -> list[dict[Hashable, int]]:
    """The indices that pass before each site, and after the last, with their dimensions."""
    cuts: list[dict[Hashable, int]] = [{} for _ in range(tensors[-1].site + 2)]
    seen_at: dict[Hashable, int] = {}
    for array, indices, site in tensors:
        for index, size in zip(indices, array.shape, strict=True):
            if index not in (_POINT, _OUTCOME):
                low, high = sorted((seen_at.setdefault(index, site), site))
                for cut in cuts[low + 1 : high + 1]:
                    cut[index] = size
    return cuts


def _size(cut: dict[Hashable, int]) -> int:
    return prod(cut.values())


def _site(
    tensors: list[_Tensor], left: dict[Hashable, int], right: dict[Hashable, int], points: int
) -> Floats:
    """Shape (points, left bond, outcomes, right bond)."""
    operands = [(np.ones(points), [_POINT]), *((array, indices) for array, indices, _ in tensors)]
    # An index that only passes this site is carried across by an identity.
    operands += [(np.eye(size), [index, (index,)]) for index, size in left.items() if index in right]
    kept = [_POINT, *left, _OUTCOME, *((index,) if index in left else index for index in right)]
    flat = [part for array, indices in operands for part in (array, [*map(str, indices)])]
    site = contract(*flat, [*map(str, kept)], optimize="greedy")
    return site.reshape(points, _size(left), -1, _size(right))
