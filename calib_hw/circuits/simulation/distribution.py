"""The exact outcome probabilities of a circuit whose measurements all come last, and draws from them."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from scipy import sparse

from calib_hw.circuits.gate_angles import Placed, placed
from calib_hw.circuits.simulation.chain import Chain
from calib_hw.circuits.simulation.exact_methods import exact_method
from calib_hw.circuits.simulation.spectrum import spectrum
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.bit_arrays import MAX_LABEL_BITS
from calib_hw.data.tally import Readout, Tally
from calib_hw.errors import InputError

# A response of degree K is simulated at 2K + 1 nodes, and interpolated. Past this degree that is usually more
# points than the grid has. A sensor with more bits than this may have a degree as high as their number.
_MAX_DEGREE = 100
# Probabilities at the nodes (512 MB).
_NODE_ENTRIES = 2**26
# Probabilities that are kept for single points (2 GB).
_KEPT_ENTRIES = 2**28
# A chain's shots are drawn from a table of all its outcomes up to this many bits, and beyond it bit by bit.
_TABULATED_BITS = 12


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


class Distribution:
    """P(outcome | parameter values). Outcomes are those of the written bits, numbered as by `OutcomeMap`.

    Args:
        circuit: One copy's instructions, on their physical qubits.
        clbits: The positions of the classical bits that make the outcome, the least significant first.
        backend: Whose noise applies, the decay of idle qubits included. None for no noise.

    Attributes:
        method: What computes the probabilities. If it is None they are out of reach, and the distribution can
            be neither called nor drawn from.
    """

    def __init__(self, circuit: QuantumCircuit, clbits: Sequence[int], backend: BackendV2 | None) -> None:
        self.written = WrittenBits(placed(circuit), clbits)
        self.method = exact_method(circuit, self.written.qubits, backend)
        self._bits = len(self.written.qubits)
        # Every copy of the sensor has a distribution, and they share the memory.
        self._room = _KEPT_ENTRIES * len(clbits) // max(circuit.num_clbits, 1)
        self._spectrum = spectrum(circuit)
        self._at_nodes: dict[Readout, Floats] = {}
        self._known: dict[tuple[Readout, bytes], Floats] = {}

    def __call__(self, values: Floats, readout: Readout = "bitstring") -> Floats:
        """Shape (n, outcomes) for values of shape (n, parameters)."""
        harmonics = self._spectrum
        outcomes = 1 << self._bits if readout == "bitstring" else self._bits + 1
        most = max(_MAX_DEGREE, self._bits)
        if harmonics and harmonics.degree <= most and len(harmonics.nodes) * outcomes <= _NODE_ENTRIES:
            if readout not in self._at_nodes:
                self._at_nodes[readout] = self._simulate(harmonics.nodes[:, None], readout)
            probabilities = harmonics.weights(values[:, 0]) @ self._at_nodes[readout]
        else:
            probabilities = self._remembered(values, readout)
        return normalised(probabilities)

    def draw(self, values: Floats, shots: Ints, rng: np.random.Generator) -> Tally:
        """``shots[i]`` shots at ``values[i]``, at a cost that grows with the fewer of shots and outcomes."""
        if self._bits > _TABULATED_BITS and shots.any() and isinstance(self.method, Chain):
            return self._draw_bit_by_bit(self.method, values, shots, rng)
        size = 1 << self._bits
        step = max(1, 2**23 // size)
        blocks = []
        for start in range(0, len(values), step):
            probabilities, wanted = self(values[start : start + step]), shots[start : start + step]
            if wanted.max() * 4 > size:
                blocks.append(sparse.csr_array(rng.multinomial(wanted, probabilities)))
                continue
            draws = [rng.choice(size, n, p=p) for n, p in zip(wanted, probabilities, strict=True)]
            row, column = np.repeat(np.arange(len(wanted)), wanted), np.concatenate(draws)
            entries = (np.ones(len(column), dtype=np.int64), (row, column))
            blocks.append(sparse.csr_array(entries, shape=probabilities.shape))
        return self.written.tally(sparse.vstack(blocks, format="csr"))

    def _draw_bit_by_bit(self, chain: Chain, values: Floats, shots: Ints, rng: np.random.Generator) -> Tally:
        most = MAX_LABEL_BITS // self.written.width
        if np.minimum(shots, 2.0**self._bits).sum() > most:
            raise InputError(
                f"A shard of {shots.sum():,} bitstrings of {self.written.width} bits is too large to hold; "
                f"take fewer shots, or set shard_shots = {most // len(shots):_} under [backend]."
            )
        batches = [
            (np.full(len(counts), row), self.written.spelt(bits), counts)
            for row, product in enumerate(chain.products(values))
            for bits, counts in product.draw(shots[row], rng)
        ]
        rows, labels, counts = map(np.concatenate, zip(*batches, strict=True))
        return Tally.from_entries(rows, labels, counts, rows=len(shots))

    def _remembered(self, values: Floats, readout: Readout) -> Floats:
        """Every shard asks for the same points, so keep them while they fit."""
        keys = [(readout, row.tobytes()) for row in values]
        fresh: dict[tuple[Readout, bytes], Floats] = {}
        if new := {key: row for key, row in zip(keys, values, strict=True) if key not in self._known}:
            fresh.update(zip(new, self._simulate(np.array([*new.values()]), readout), strict=True))
            if sum(map(len, [*self._known.values(), *fresh.values()])) <= self._room:
                self._known |= fresh
        return np.array([fresh[key] if key in fresh else self._known[key] for key in keys])

    def _simulate(self, values: Floats, readout: Readout) -> Floats:
        assert self.method is not None
        return self.method.probabilities(values, readout)
