"""From the populations of basis states to the probabilities of what is recorded."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from calib_hw.data.arrays import Floats
from calib_hw.data.tally import READOUTS, Readout, bit_weights, outcome_numbers
from calib_hw.errors import InputError, suggest


class OutcomeMap:
    """The linear map of a measurement: keep the measured wires, misread them, merge by the readout.

    Outcomes are numbered by the measured bits (the first is the least significant), or by the
    `outcome_numbers` of a readout that merges them.

    Args:
        wires: How many wires the state has.
        sources: The wire that each bit is read from.
        confusions: P(read | true) for each bit, indexed [true, read].

    Attributes:
        size: The number of outcomes.
    """

    def __init__(self, wires: int, sources: Sequence[int], confusions: Sequence[Floats], readout: Readout):
        if readout not in READOUTS:
            raise InputError(f"Unknown readout '{readout}'; {suggest(str(readout), READOUTS)}")
        self.size = 2**wires
        self._maps: list[sparse.csr_array | tuple[int, Floats]] = []
        if list(sources) != list(range(wires)):
            states = np.arange(2**wires)
            spelt = sum((states >> wire & 1) << bit for bit, wire in enumerate(sources))
            self._merge(np.asarray(spelt), 2 ** len(sources))
        self._maps += [(bit, flips) for bit, flips in enumerate(confusions) if flips[0, 1] or flips[1, 0]]
        if readout != "bitstring":
            sums = np.zeros(1, dtype=np.int64)
            for weight in bit_weights(len(sources), readout):
                sums = np.concatenate([sums, sums + weight])
            numbers = outcome_numbers(sums, readout)
            self._merge(numbers, int(numbers.max()) + 1)

    def _merge(self, outcome: np.ndarray, outcomes: int) -> None:
        entries = (np.ones(len(outcome)), outcome, np.arange(len(outcome) + 1))
        self._maps.append(sparse.csr_array(entries, shape=(len(outcome), outcomes)))
        self.size = outcomes

    def forward(self, populations: Floats) -> Floats:
        """Populations, or their derivatives, (..., D) as those of the outcomes (..., K)."""
        rows = populations.reshape(-1, populations.shape[-1])
        for stage in self._maps:
            rows = _on_bit(rows, *stage) if isinstance(stage, tuple) else rows @ stage
        return rows.reshape(*populations.shape[:-1], rows.shape[-1])

    def backward(self, weights: Floats) -> Floats:
        """The mean of the outcomes' weights (K,) for each basis state, (D,)."""
        row = weights[None]
        for stage in reversed(self._maps):
            row = _on_bit(row, stage[0], stage[1].T) if isinstance(stage, tuple) else row @ stage.T
        return row[0]


def _on_bit(rows: Floats, bit: int, confusion: Floats) -> Floats:
    split = rows.reshape(-1, 2, 2**bit)
    return (split[:, :1] * confusion[0, :, None] + split[:, 1:] * confusion[1, :, None]).reshape(rows.shape)
