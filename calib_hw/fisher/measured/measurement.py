"""What every ``[fisher]`` method takes and gives: its counts, and a measured quantity with its error bar."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from calib_hw.data.arrays import Bools, Floats
from calib_hw.data.tally import Tally
from calib_hw.fisher.measured.certificate import Certificate

Kind = Literal["lower bound", "pure-state estimate", "estimate"]
Shape = Literal["matrix", "direction", "squeezing"]
# A setting without its shots: a circuit's name, and its parameters' values.
Point = tuple[str, tuple[float, ...]]


@dataclass(frozen=True, eq=False)
class MethodCounts:
    """One method's counts.

    Attributes:
        tally: A row for each of the method's settings.
        seed: For the analyses that split the shots.
        wiring: For each compiled circuit, the physical qubit that each bit reads.
    """

    tally: Tally
    seed: int
    wiring: Mapping[str, list[int]]

    @property
    def shots(self) -> int:
        return int(self.tally.shots.sum())


@dataclass(frozen=True, eq=False)
class Measurement:
    """What one method found.

    Attributes:
        quantity: What was measured, in words.
        kind: A lower bound on the prepared state's quantum Fisher information F; an estimate of F that
            assumes a pure state, and may err either way otherwise; or an estimate of something else.
        value: Shape (p, p) in the order of the circuit's parameters, or (1, 1) for a single number.
        stderr: The standard error of each entry.
        shots: How many it took.
        notes: Its assumptions, and what the counts show about them.
        shape: Whether ``value`` is a matrix over the parameters, vᵀFv along the job's direction, or ξ².
        freedom: The degrees of freedom of ``stderr``, where it comes from the scatter of a few samples.
        slack: How much further the interval reaches on one side, where ``value`` tends to fall short.
    """

    quantity: str
    kind: Kind
    value: Floats
    stderr: Floats
    shots: int
    notes: tuple[str, ...] = ()
    shape: Shape = "matrix"
    freedom: float = np.inf
    slack: Floats | float = 0.0

    @property
    def low(self) -> Floats:
        """The lower end of each entry's 95% interval."""
        return self._end(0.025, np.minimum(self.slack, 0))

    @property
    def high(self) -> Floats:
        """The upper end of each entry's 95% interval."""
        return self._end(0.975, np.maximum(self.slack, 0))

    def summary(self) -> dict[str, Any]:
        """For JSON."""
        arrays = {name: getattr(self, name).tolist() for name in ("value", "stderr", "low", "high")}
        words = {"quantity": self.quantity, "kind": self.kind, "shape": self.shape}
        return {**words, **arrays, "shots": self.shots, "notes": list(self.notes)}

    def _end(self, quantile: float, slack: Floats) -> Floats:
        end = self.value + stdtrit(self.freedom, quantile) * self.stderr + slack
        # The true diagonal is never negative, though an unbiased estimate of it can be.
        np.fill_diagonal(end, np.maximum(end.diagonal(), 0))
        return end


@dataclass(frozen=True, eq=False)
class Finding:
    """A method's measurement, any that come with it (by the suffix of their name), and its certificate."""

    measurement: Measurement
    others: Mapping[str, Measurement] = field(default_factory=dict)
    certificate: Certificate | None = None


def bits_of(bitstrings: NDArray[np.str_]) -> Bools:
    """Shape (outcomes, bits) for bitstrings of one length, with classical bit k in column k."""
    width = len(bitstrings[0])
    return bitstrings.astype(f"U{width}").view("U1").reshape(-1, width)[:, ::-1] == "1"
