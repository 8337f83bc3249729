"""What the likelihood needs to know of a sensor: its circuits' responses, side by side on one domain."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Protocol

import numpy as np

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.domain import Domain

_BLOCK_CELLS = 2_000_000  # the numbers in one working array, which keeps it to 16 MB


class CircuitResponse(Protocol):
    """The part of `calib_hw.calibration.Response` that the likelihood reads."""

    @property
    def outcomes(self) -> tuple[str, ...]: ...
    def probabilities(self, theta: Floats) -> Floats: ...
    def with_scores(self, theta: Floats) -> tuple[Floats, Floats]: ...
    def calibration_variance(self, theta: Floats) -> Floats: ...
    def excess_variance(self, theta: Floats) -> Floats: ...


class Density(Protocol):
    def log_density(self, theta: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Model:
    """C circuits with D outcomes between them, which share the p unknowns of a domain."""

    circuits: tuple[CircuitResponse, ...]
    domain: Domain
    prior: Density | None = None

    @cached_property
    def circuit_of(self) -> Ints:
        """The circuit of each outcome, shape (D,)."""
        return np.repeat(np.arange(len(self.circuits)), [len(circuit.outcomes) for circuit in self.circuits])

    def by_circuit(self, values: np.ndarray) -> Floats:
        """Sums over each circuit's outcomes, from (n, D) to (n, C)."""
        return values @ np.eye(len(self.circuits))[self.circuit_of]

    def by_outcome(self, values: Floats) -> Floats:
        """Each circuit's value for all of its outcomes, from (n, C) to what broadcasts with (n, D)."""
        return values if len(self.circuits) == 1 else values[:, self.circuit_of]

    def probabilities(self, theta: Floats) -> Floats:
        """Shape (n, D). Each circuit's add up to one."""
        return np.hstack([circuit.probabilities(theta) for circuit in self.circuits])

    def with_scores(self, theta: Floats) -> tuple[Floats, Floats]:
        """The probabilities, and the scores ∂ log P / ∂θ, shape (n, D, p)."""
        probabilities, scores = zip(*(circuit.with_scores(theta) for circuit in self.circuits), strict=True)
        joined = np.hstack(probabilities)
        return joined, np.hstack(scores).reshape(*joined.shape, len(self.domain))

    def log_prior(self, theta: Floats) -> Floats:
        """Shape (n,), and finite. On a circle the prior counts from its image that is nearest to θ."""
        if self.prior is None:
            return np.zeros(len(theta))
        shifts = product(
            *((-axis.width, 0, axis.width) if axis.circular else (0,) for axis in self.domain.axes)
        )
        images = [self.prior.log_density(theta + np.array(shift)) for shift in shifts]
        return np.maximum(np.max(images, axis=0), -1e300)

    def noise(self, theta: Floats) -> Floats:
        """Each circuit's calibration variance, overdispersion and Fisher information, shape (3, n, C).

        The information is the trace of the Fisher matrix, with each unknown in units of its range.
        """
        variance = np.column_stack([circuit.calibration_variance(theta) for circuit in self.circuits])
        excess = np.column_stack([circuit.excess_variance(theta) for circuit in self.circuits])
        probabilities, scores = self.with_scores(theta)
        fisher = self.by_circuit(probabilities * (scores**2 @ self.domain.width**2))
        return np.array([variance, np.maximum(excess - variance, 0), fisher])


def blocks(rows: int, outcomes: int, nodes: int = 64) -> Iterator[slice]:
    """Runs of rows that are small enough to work on at once, with a number for each outcome and node."""
    size = max(_BLOCK_CELLS // (outcomes + nodes), 1)
    return (slice(start, start + size) for start in range(0, rows, size))
