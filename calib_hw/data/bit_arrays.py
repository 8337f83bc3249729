"""Single shots as Qiskit's samplers pack them, and their tally."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from calib_hw.data.tally import Tally
from calib_hw.errors import InputError

MAX_LABEL_BITS = 250_000_000


@dataclass(frozen=True, eq=False)
class Shots:
    """The shots of one classical register at several points.

    Attributes:
        packed: Shape (points, shots, bytes), laid out as a ``BitArray``: bit 0 is lowest in the last byte.
        bits: The register's width.
    """

    packed: NDArray[np.uint8]
    bits: int

    @classmethod
    def from_packed(cls, packed: NDArray[np.uint8], bits: int) -> Shots:
        """From a ``BitArray``'s array. Its leading axes are flattened, the last running fastest."""
        if packed.dtype != np.uint8 or packed.ndim < 2 or packed.shape[-1] != (bits + 7) // 8:
            raise InputError(
                f"An array of shape {packed.shape} cannot hold shots of {bits} bits; fetch the result again."
            )
        if not packed.size:
            raise InputError("The result holds no shots; check that the circuit measures its qubits.")
        return cls(packed.reshape(-1, *packed.shape[-2:]), bits)

    @classmethod
    def from_bits(cls, bits: NDArray[np.uint8]) -> Shots:
        """From zeros and ones of shape (..., shots, bits), with bit 0 first."""
        return cls.from_packed(np.packbits(bits, axis=-1, bitorder="little")[..., ::-1], bits.shape[-1])

    @classmethod
    def join(cls, registers: Sequence[Shots]) -> Shots:
        """Several registers as one, with the first on the right."""
        if len(registers) == 1:
            return registers[0]
        return cls.from_bits(np.concatenate([register._unpacked() for register in registers], axis=-1))

    def select(self, bits: Sequence[int]) -> Shots:
        """Only ``bits``, the first of which becomes bit 0."""
        byte, place = np.divmod(np.asarray(bits), 8)
        return Shots.from_bits((self.packed[..., -1 - byte] >> place.astype(np.uint8)) & np.uint8(1))

    def tally(self, *, held: int = 0) -> Tally:
        """A row for each point, over the bitstrings that occurred.

        Args:
            held: The number of other labels of the same result, which count towards the limit.
        """
        points, shots, size = self.packed.shape
        flat = np.ascontiguousarray(self.packed).reshape(-1, size)
        if size <= 2:
            # Counting in a table of every value needs no sort.
            values = flat.view(f">u{size}").ravel()
            occurs = np.bincount(values) > 0
            distinct, column = np.flatnonzero(occurs).astype(f">u{size}"), (occurs.cumsum() - 1)[values]
        else:
            distinct, column = np.unique(flat.view(f"S{size}").ravel(), return_inverse=True)
        check_labels(held + len(distinct), self.bits)
        digits = np.unpackbits(distinct.view(np.uint8).reshape(-1, size), axis=1)[:, -self.bits :]
        labels = (digits + ord("0")).astype(np.uint32).view(f"U{self.bits}").ravel()
        entries = (np.ones(len(column), dtype=np.int64), column, np.arange(points + 1) * shots)
        counts = sparse.csr_array(entries, shape=(points, len(labels)))
        counts.sum_duplicates()
        # The copy lets go of the buffers that had an entry for every shot.
        return Tally(labels, counts.copy())

    def _unpacked(self) -> NDArray[np.uint8]:
        return np.unpackbits(self.packed[..., ::-1], axis=-1, count=self.bits, bitorder="little")


def check_labels(outcomes: int, width: int) -> None:
    """Refuse outcomes whose labels would not fit in memory."""
    if outcomes * width > MAX_LABEL_BITS:
        raise InputError(
            f"The distinct outcomes exceed the limit of {MAX_LABEL_BITS:,} bits in all; "
            "choose fewer PUBs, or a narrower register."
        )
