"""The bases of functions of θ in which a response is expanded. All outcomes share one basis.

One unknown has a `HarmonicBasis` or a `SmoothBasis`, and several have a `ProductBasis`.

Each column has a few features, such as its harmonic number, from which `regression` learns the prior
variance of its coefficient. Terms that the counts do not call for so fade out, and cost no shots.

The means and widths of the hyperpriors are conventions, and wide enough for the counts to overrule. The
studies `coverage` and `hard_sweeps` in scripts/validation check them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import mul

import numpy as np
from numpy.polynomial import legendre

from calib_hw.calibration.response.regression import PriorFeature
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.domain import Axis, Domain
from calib_hw.data.trigonometric import trig_basis

# A basis is offered more terms once the counts, and not the prior, determine this share of its last ones.
_IN_USE = 0.1


@dataclass(frozen=True)
class HarmonicBasis:
    """P_j(x) cos kωθ and P_j(x) sin kωθ, for Legendre polynomials P_j of the position x in the sweep.

    It is what a rotation gives, with the weak extra harmonics and the decay that devices add.

    Attributes:
        span: The first and last θ swept.
        frequency: The fundamental ω, in radians per unit of θ.
        strong: Harmonics up to this k are expected to be large.
        harmonics: The last k.
        envelope: The last j. If it is zero, k takes half-integer values too, because noise breaks
            symmetries that halve the period.
        fitted: Whether the frequency was fitted, as opposed to stated.
        tones: Further frequencies that beat with the fundamental, each as a multiple of it. They share its
            prior, and the envelope takes up their error.
    """

    span: tuple[float, float]
    frequency: float
    strong: int
    harmonics: int
    envelope: int = 0
    fitted: bool = False
    tones: tuple[float, ...] = ()

    @property
    def highest_frequency(self) -> float:
        return self.frequency * max((self.harmonics, *self.tones)) + 2 * self.envelope / np.ptp(self.span)

    @property
    def reach(self) -> float | None:
        """The change of a fitted frequency that turns the last strong harmonic by a radian over the span."""
        return min(1 / (np.ptp(self.span) * self.strong), self.frequency / 4) if self.fitted else None

    def moved(self, change: float) -> HarmonicBasis:
        return replace(self, frequency=float(self.frequency + change))

    def columns(self, theta: Floats) -> Floats:
        frequencies = self.frequency * np.append(self._orders, self.tones)
        oscillations = trig_basis(theta - sum(self.span) / 2, frequencies)
        if not self.envelope:
            return oscillations
        envelopes = legendre.legvander(centred(theta, self.span), self.envelope)
        return (envelopes[:, :, None] * oscillations[:, None, :]).reshape(len(theta), -1)

    def prior_features(self) -> list[PriorFeature]:
        """Weak and half-integer harmonics are expected at e⁻⁴, or 2%, of the strong ones' amplitude."""
        order, degree = self.labels()
        beyond = np.maximum(order - self.strong, 0)
        features = [
            PriorFeature(np.clip(order, 1, self.strong) - 1, 0, 2),
            PriorFeature(np.sign(beyond), -8, 5),
            PriorFeature(np.maximum(beyond - 1, 0), -2, 2),
        ]
        if self.envelope:
            return [*features, PriorFeature(degree, -3, 3), PriorFeature(degree**2 / self.envelope, -1, 2)]
        return [*features, PriorFeature(np.sign(order % 1), -8, 5)]

    def grown(self, determined: Floats) -> HarmonicBasis:
        """With more terms wherever the last ones are in use, by `Posterior.determined`."""
        order, degree = self.labels()
        more = max(1 if self.envelope else 4, self.harmonics // 2)
        harmonics, envelope = self.harmonics, self.envelope
        if determined[order == harmonics].max() > _IN_USE:
            harmonics += more
        if determined[degree == envelope].max() > _IN_USE:
            envelope *= 2
        return replace(self, harmonics=harmonics, envelope=envelope)

    def below(self, ceiling: float) -> HarmonicBasis:
        """Without the weak harmonics past `last_harmonic`. Under an envelope none may pass ``ceiling``."""
        last = ceiling / self.frequency if self.envelope else last_harmonic(self.frequency, ceiling)
        return replace(self, harmonics=int(np.clip(last, self.strong, self.harmonics)))

    def envelope_columns(self, theta: Floats, harmonic: int) -> np.ndarray:
        """The complex columns (n, K) that give A(θ), where this harmonic k is Re A(θ) exp(ikωθ)."""
        order, degree = self.labels()
        cosine_then_sine = np.tile(
            np.r_[0, [1, -1j] * (len(self._orders) + len(self.tones))], self.envelope + 1
        )
        envelopes = legendre.legvander(centred(theta, self.span), self.envelope)
        return envelopes[:, degree.astype(int)] * cosine_then_sine * (order == harmonic)

    def labels(self) -> tuple[Floats, Floats]:
        """Each column's k and j. A tone counts as k = 1."""
        order = np.concatenate([[0], self._orders.repeat(2), np.ones(2 * len(self.tones))])
        return np.tile(order, self.envelope + 1), np.repeat(np.arange(self.envelope + 1.0), len(order))

    @property
    def _orders(self) -> Floats:
        step = 1.0 if self.envelope else 0.5
        return np.arange(step, self.harmonics + step, step)


@dataclass(frozen=True)
class SmoothBasis:
    """Any smooth curve: a Gaussian process with the spectrum kᵃ exp(−bk²), whose a and b are learnt.

    Attributes:
        span: The first and last θ swept.
        size: How many frequencies k = 1, 2, ... stand for the spectrum. The slowest has a period of three
            spans, so that the two ends of the sweep are not tied together.
        corner: A fitted θ₀ at which the slope may jump, by the terms |θ − θ₀| (θ − θ₀)ʲ for j = 0 to 3.
    """

    span: tuple[float, float]
    size: int
    corner: float | None = None

    @property
    def highest_frequency(self) -> float:
        return self.size * 2 * np.pi / (3 * np.ptp(self.span))

    @property
    def reach(self) -> float | None:
        """The longest step in the search for the corner: about the spacing at which it was first sought."""
        return None if self.corner is None else np.ptp(self.span) / 20

    def moved(self, change: float) -> SmoothBasis:
        return replace(self, corner=float((self.corner or 0) + change))

    def columns(self, theta: Floats) -> Floats:
        smooth = trig_basis(centred(theta, self.span), np.pi / 3 * np.arange(1, self.size + 1))
        if self.corner is None:
            return smooth
        return np.hstack([smooth, corner_columns(theta, self.corner, self.span)])

    def prior_features(self) -> list[PriorFeature]:
        k = self._orders()
        return [PriorFeature(np.log(k), -1, 3), PriorFeature(10 * ((k - 1) / self.size) ** 2, -1.5, 5)]

    def grown(self, determined: Floats) -> SmoothBasis:
        """Twice the size if the last terms are in use. Three frequencies share what one could resolve."""
        in_use = determined[self._orders() == self.size].max() > _IN_USE / 3
        return replace(self, size=2 * self.size) if in_use else self

    def _orders(self) -> Floats:
        """Each column's k. A corner's terms count as the slowest."""
        return np.r_[1.0, np.repeat(np.arange(1, self.size + 1), 2), np.ones(0 if self.corner is None else 4)]


SweepBasis = HarmonicBasis | SmoothBasis


def corner_columns(theta: Floats, corner: float, span: tuple[float, float]) -> Floats:
    """|θ − θ₀| (θ − θ₀)ʲ for j = 0 to 3, in units of the span. Shape (n, 4)."""
    distance = (theta - corner) / (span[1] - span[0])
    return np.abs(distance)[:, None] * np.vander(2 * distance, 4, increasing=True)


def last_harmonic(frequency: float, ceiling: float) -> float:
    """The highest harmonic that a steady fringe may have, given the highest frequency that can be trusted.

    A harmonic above the Nyquist frequency equals a slower wave at every point. Many of them can so stand in
    for any tone, and be wrong between all the points, which leaving points out does not show. The first four
    are too few to meet a tone by chance, and sensors do have them.
    """
    return max(ceiling / frequency, 4)


def centred(theta: Floats, span: tuple[float, float]) -> Floats:
    """The position x in the sweep: θ with the span mapped to [-1, 1]."""
    return (2 * theta - span[0] - span[1]) / (span[1] - span[0])


@dataclass(frozen=True)
class ProductBasis:
    """Every product of one function for each axis whose orders add up to ``degree`` at most.

    The functions are Legendre polynomials, or harmonics on a circle.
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
        along = self.domain.axes[axis]
        functions = self.indices[:, axis]
        if along.circular:
            turning = np.kron(np.diag(np.arange(1.0, self.degree + 1)), [[0, 1], [-1, 0]])
            alone = np.pad(turning, (1, 0)) * 2 * np.pi / along.width
        else:
            alone = np.pad(legendre.legder(np.eye(self.degree + 1)), ((0, 1), (0, 0))) * 2 / along.width
        others = np.delete(self.indices, axis, axis=1)
        return alone[np.ix_(functions, functions)] * (others[:, None] == others).all(axis=2)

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
