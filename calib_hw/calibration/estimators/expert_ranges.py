"""A domain cut into cells, on each of which the response is simple enough for one small network."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.domain import Domain

# Fisher distances ∫√F dθ: the longest axis that one network serves, and the length of a cell on a longer one.
# Many short cells train faster than a few long ones. `scripts/validate many_fringes` measures what they give.
_LONGEST_AXIS, _CELL_LENGTH = 8.0, 2.4
_OVERLAP = 0.12  # of a cell, to either side: a coarse node may send counts to the cell beside their peak's


@dataclass(frozen=True)
class Cells:
    """Equal cells, ``sides`` of them along each axis of the domain."""

    domain: Domain
    sides: tuple[int, ...]

    @classmethod
    def cut(cls, response: BaseResponse, domain: Domain) -> Cells:
        """A circle is always cut, because no continuous function gives its angle."""
        points = domain.centres([round(256 ** (1 / len(domain)))] * len(domain))
        speeds = [
            np.sqrt(np.einsum("no,no...->n...", p, s**2)).mean(axis=0)
            for p, s in (circuit.with_scores(points) for circuit in response.circuits.values())
        ]
        lengths = np.max(speeds, axis=0) * domain.width
        whole = (lengths <= _LONGEST_AXIS) & ~domain.circular
        sides = np.where(whole, 1, np.maximum(np.ceil(lengths / _CELL_LENGTH), 3))
        return cls(domain, tuple(sides.astype(int).tolist()))

    def __len__(self) -> int:
        return int(np.prod(self.sides))

    @property
    def padded(self) -> list[Domain]:
        """Each cell with its overlap, which on a circle may pass the domain's ends."""
        domain = self.domain
        centres = domain.centres(self.sides).reshape(len(self), -1)
        reach = (0.5 + _OVERLAP) * domain.width / self.sides
        slack = np.where(domain.circular, np.inf, 0)
        low, high = (
            np.maximum(centres - reach, domain.low - slack),
            np.minimum(centres + reach, domain.high + slack),
        )
        return [domain.over(*corners) for corners in zip(low, high, strict=True)]

    def index(self, points: Floats) -> Ints:
        """The cell of each point, as a position in `padded`."""
        shares = (points.reshape(len(points), -1) - self.domain.low) / self.domain.width
        return np.ravel_multi_index(tuple((shares * self.sides).astype(int).T), self.sides, mode="clip")
