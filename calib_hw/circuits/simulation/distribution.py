"""The exact outcome probabilities of a circuit whose measurements all come last, and draws from them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from scipy import sparse

from calib_hw.circuits.gate_angles import placed
from calib_hw.circuits.simulation.chain import Chain
from calib_hw.circuits.simulation.exact_methods import exact_method
from calib_hw.circuits.simulation.spectrum import spectrum
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.bit_arrays import MAX_LABEL_BITS
from calib_hw.data.tally import Readout, Tally
from calib_hw.errors import InputError

# Past this degree, a grid usually has fewer points than the polynomial has nodes, unless the sensor is wider.
_MAX_DEGREE = 100
# Probabilities at the nodes (512 MB), and those kept for single points (2 GB).
_NODE_ENTRIES, _KEPT_ENTRIES = 2**26, 2**28
# A chain's shots are drawn from a table of all its outcomes up to this many bits, and beyond it bit by bit.
_TABULATED_BITS = 12


class Distribution:
    """P(outcome | parameter values). Outcomes are those of the written bits, numbered as by `OutcomeMap`.

    Args:
        circuit: One copy's instructions, on their physical qubits.
        clbits: The positions of the classical bits that make the outcome, the least significant first.
        backend: Whose noise applies, the decay of idle qubits included. None for no noise.

    Attributes:
        method: What computes the probabilities. If it is None they are out of reach, and nothing else works.
    """

    def __init__(self, circuit: QuantumCircuit, clbits: Sequence[int], backend: BackendV2 | None) -> None:
        # Every copy of the sensor has a distribution, and they share the memory.
        self._width, self._room = len(clbits), _KEPT_ENTRIES * len(clbits) // max(circuit.num_clbits, 1)
        source = {s.clbits[0]: s.qubits[0] for s in placed(circuit) if s.instruction.name == "measure"}
        self._written = [place for place, clbit in enumerate(clbits) if clbit in source]
        self.bits = len(self._written)
        self.method = exact_method(circuit, [source[clbits[place]] for place in self._written], backend)
        self._spectrum = spectrum(circuit)
        self._at_nodes: dict[Readout, Floats] = {}
        self._known: dict[tuple[Readout, bytes], Floats] = {}

    def __call__(self, values: Floats, readout: Readout = "bitstring") -> Floats:
        """Shape (n, outcomes) for values of shape (n, parameters)."""
        found, outcomes = self._spectrum, 1 << self.bits if readout == "bitstring" else self.bits + 1
        most = max(_MAX_DEGREE, self.bits)
        if found and found.degree <= most and len(found.nodes) * outcomes <= _NODE_ENTRIES:
            if readout not in self._at_nodes:
                self._at_nodes[readout] = self._simulate(found.nodes[:, None], readout)
            probabilities = found.weights(values[:, 0]) @ self._at_nodes[readout]
        else:
            probabilities = self._remembered(values, readout)
        # Rounding must not decide whether an outcome can occur, or seeded draws would not repeat.
        probabilities[probabilities < 1e-14] = 0
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def draw(self, values: Floats, shots: Ints, rng: np.random.Generator) -> Tally:
        """``shots[i]`` shots at ``values[i]``, at a cost that grows with the fewer of shots and outcomes."""
        if self.bits > _TABULATED_BITS and shots.any() and isinstance(self.method, Chain):
            return self._draw_bit_by_bit(self.method, values, shots, rng)
        size = 1 << self.bits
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
        counts = sparse.vstack(blocks, format="csr")
        seen = np.unique(counts.indices)
        return Tally(self.bitstrings(seen), counts[:, seen])

    def _draw_bit_by_bit(self, chain: Chain, values: Floats, shots: Ints, rng: np.random.Generator) -> Tally:
        most = MAX_LABEL_BITS // self._width
        if np.minimum(shots, 2.0**self.bits).sum() > most:
            raise InputError(
                f"A shard of {shots.sum():,} bitstrings of {self._width} bits is too large to hold; "
                f"take fewer shots, or set shard_shots = {most // len(shots):_} under [backend]."
            )
        batches = [
            (np.full(len(counts), row), self._labels(bits), counts)
            for row, product in enumerate(chain.products(values))
            for bits, counts in product.draw(shots[row], rng)
        ]
        rows, labels, counts = map(np.concatenate, zip(*batches, strict=True))
        return Tally.from_entries(rows, labels, counts, rows=len(shots))

    def bitstrings(self, outcomes: Ints) -> np.ndarray:
        """The labels of these numbered outcomes."""
        return self._labels(outcomes[:, None] >> np.arange(self.bits) & 1)

    def _labels(self, bits: NDArray[np.integer]) -> np.ndarray:
        """From a row of the written bits for each, the least significant first. The other bits read 0."""
        digits = np.full((len(bits), self._width), ord("0"), dtype=np.uint32)
        digits[:, ::-1][:, self._written] = bits + ord("0")
        return digits.view(f"U{self._width}").ravel()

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
