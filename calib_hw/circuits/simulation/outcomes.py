"""How the simulators number one copy's outcomes, and how counts of those numbers become bitstrings."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from calib_hw.circuits.gate_angles import Placed
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.tally import Tally


class WrittenBits:
    """The classical bits of a copy that its measurements write. They spell an outcome's number.

    Args:
        steps: The circuit's instructions.
        clbits: The positions of all the copy's bits, the least significant first. Unwritten ones read 0.

    Attributes:
        qubits: The qubit that each written bit is last read from, the least significant first.
        width: The length of a bitstring, which includes the unwritten bits.
    """

    def __init__(self, steps: Iterable[Placed], clbits: Sequence[int]) -> None:
        source = {step.clbits[0]: step.qubits[0] for step in steps if step.instruction.name == "measure"}
        self._places = [place for place, clbit in enumerate(clbits) if clbit in source]
        self.qubits, self.width = [source[clbits[place]] for place in self._places], len(clbits)

    def tally(self, counts: Ints | sparse.csr_array) -> Tally:
        """From counts of shape (n, 2**written bits), with a column for each outcome's number."""
        seen = np.unique(counts.nonzero()[1])
        return Tally(self.bitstrings(seen), sparse.csr_array(counts[:, seen]))

    def bitstrings(self, outcomes: Ints) -> np.ndarray:
        """The bitstrings of these numbered outcomes."""
        return self.spelt(outcomes[:, None] >> np.arange(len(self.qubits)) & 1)

    def spelt(self, bits: NDArray[np.integer]) -> np.ndarray:
        """A bitstring for each row of written bits. A row has its least significant bit first."""
        digits = np.full((len(bits), self.width), ord("0"), dtype=np.uint32)
        digits[:, ::-1][:, self._places] = bits + ord("0")
        return digits.view(f"U{self.width}").ravel()


def normalised(probabilities: Floats) -> Floats:
    """Rows that sum to 1, with zero in place of what is only rounding error.

    Rounding must not decide whether an outcome can occur, or seeded draws would not repeat.
    """
    cleaned = np.where(probabilities < 1e-14, 0.0, probabilities)
    cleaned /= cleaned.sum(axis=1, keepdims=True)
    return cleaned
