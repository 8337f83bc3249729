"""A basis in several unknowns: products of Legendre polynomials, or of harmonics on a circle."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import mul

import numpy as np
from numpy.polynomial import legendre

from calib_hw.calibration.response.regression import PriorFeature
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.domain import Axis, Domain
from calib_hw.data.trigonometric import trig_basis


@dataclass(frozen=True)
class ProductBasis:
    """Every product of one function for each axis whose orders add up to ``degree`` at most.

    The order of a polynomial is its degree, and that of a harmonic its number.
    """

    domain: Domain
    degree: int

    @cached_property
    def indices(self) -> Ints:
        """The function that each column takes from each axis, shape (K, p). The constant comes first."""
        sizes = [(1 + axis.circular) * self.degree + 1 for axis in self.domain.axes]
        every = np.indices(sizes).reshape(len(sizes), -1).T
        return every[self._orders(every).sum(axis=1) <= self.degree]

    def columns(self, points: Floats) -> Floats:
        """The basis at each point, shape (n, K)."""
        factors = (
            self._functions(axis, values).T[chosen]
            for axis, values, chosen in zip(self.domain.axes, points.T, self.indices.T, strict=True)
        )
        return reduce(mul, factors).T

    def derivative(self, axis: int) -> Floats:
        """The matrix (K, K) that takes a function's coefficients to those of its derivative along an axis."""
        along, own = self.domain.axes[axis], self.indices[:, axis]
        if along.circular:
            turning = np.kron(np.diag(np.arange(1.0, self.degree + 1)), [[0, 1], [-1, 0]])
            alone = np.pad(turning, (1, 0)) * 2 * np.pi / along.width
        else:
            alone = np.pad(legendre.legder(np.eye(self.degree + 1)), ((0, 1), (0, 0))) * 2 / along.width
        others = np.delete(self.indices, axis, axis=1)
        return alone[np.ix_(own, own)] * (others[:, None] == others).all(axis=2)

    def prior_features(self) -> list[PriorFeature]:
        """A smooth function's coefficients fall with the order along each axis, and ever faster.

        How fast is learnt for each axis, so that an unknown with a nearly linear effect costs few shots. The
        even orders have a feature of their own, since they nearly vanish on a range centred on a fringe's
        slope.
        """
        orders = self._orders(self.indices)
        beyond = np.maximum(orders - 1, 0).T
        return [
            *(PriorFeature(along, -1, 3) for along in beyond),
            *(PriorFeature(along * (along - 1) / 2, -1, 2) for along in beyond),
            *(PriorFeature(along % 2, -1, 3) for along in beyond),
            PriorFeature(np.maximum(orders.sum(axis=1) - 1, 0), -0.5, 2),
        ]

    def _orders(self, indices: Ints) -> Ints:
        return np.where(self.domain.circular, (indices + 1) // 2, indices)

    def _functions(self, axis: Axis, values: Floats) -> Floats:
        shares = (values - axis.low) / axis.width
        if axis.circular:
            return trig_basis(2 * np.pi * shares, np.arange(1, self.degree + 1))
        return np.asarray(legendre.legvander(2 * shares - 1, self.degree), dtype=float)
