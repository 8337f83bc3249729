"""The shapes that a response may take.

A form is a basis of functions of θ, which all outcomes share, and a few traits of each function, such as
its harmonic number. The logarithm of a coefficient's prior variance is a weighted sum of its traits, and
`regression` learns the weights. Terms that the counts do not call for so fade out, and cost no shots.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from calib_hw.data.arrays import Floats

MAX_COLUMNS = 200
# A term counts as used once the counts, and not its prior, settle this share of it.
_USED = 0.1


class PriorFeature(NamedTuple):
    """Its value for each column, the weight expected of it, and by how much that weight may well differ."""

    values: Floats
    expected: float
    spread: float


@dataclass(frozen=True)
class HarmonicBasis:
    """Harmonics of one frequency: what a rotation gives, with the weak extra terms that devices add.

    Attributes:
        span: The first and last θ swept.
        frequency: The fundamental, in radians per unit of θ.
        strong: Harmonics up to this one are expected to be large.
        harmonics: The last harmonic in the basis.
        envelope: The degree of the polynomial that multiplies each harmonic. Zero is no decay; the basis
            then holds half harmonics too, because noise breaks symmetries that halve the period.
        fitted: Whether the frequency was fitted, as opposed to stated.
    """

    span: tuple[float, float]
    frequency: float
    strong: int
    harmonics: int
    envelope: int = 0
    fitted: bool = False

    @property
    def highest_frequency(self) -> float:
        return self.frequency * self.harmonics + 2 * self.envelope / (self.span[1] - self.span[0])

    def columns(self, theta: Floats) -> Floats:
        """The basis at each θ, shape (n, K). The first column is the constant."""
        oscillations = waves(theta - np.mean(self.span), self.frequency * self._orders)
        envelopes = np.polynomial.legendre.legvander(_centred(theta, self.span), self.envelope)
        return (envelopes[:, :, None] * oscillations[:, None, :]).reshape(len(theta), -1)

    def prior_features(self) -> list[PriorFeature]:
        order, degree = self._labels()
        beyond = np.maximum(order - self.strong, 0)
        traits = [
            PriorFeature(np.clip(order, 1, self.strong) - 1, 0, 2),
            PriorFeature(np.sign(beyond), -8, 5),
            PriorFeature(np.maximum(beyond - 1, 0), -2, 2),
        ]
        if self.envelope:
            return [*traits, PriorFeature(degree, -3, 3), PriorFeature(degree**2 / self.envelope, -1, 2)]
        return [*traits, PriorFeature(np.sign(order % 1), -8, 5)]

    def grown(self, use: Floats) -> HarmonicBasis | None:
        """A larger form if the last terms of this one are in use, given the use of each column (0 to 1)."""
        order, degree = self._labels()
        larger = self
        if use[order == self.harmonics].max() > _USED:
            larger = replace(
                larger, harmonics=self.harmonics + max(4 - 3 * bool(self.envelope), self.harmonics // 2)
            )
        if self.envelope and use[degree == self.envelope].max() > _USED:
            larger = replace(larger, envelope=2 * self.envelope)
        return larger if larger != self and len(larger._labels()[0]) <= MAX_COLUMNS else None

    def describe(self, use: Floats) -> str:
        order, _ = self._labels()
        weak = (use > 0.5) & ((order > self.strong) | (order % 1 > 0))
        return (
            f"{f'{self.strong} harmonics' if self.strong > 1 else 'one harmonic'} of the "
            f"{'fitted ' if self.fitted else ''}period {2 * np.pi / self.frequency:.4g}"
            f"{' under a smooth envelope' if self.envelope else ''}"
            f"{', with weaker ones' if weak.any() else ''}"
        )

    @property
    def _orders(self) -> Floats:
        step = 1.0 if self.envelope else 0.5
        return np.arange(step, self.harmonics + step, step)

    def _labels(self) -> tuple[Floats, Floats]:
        """Each column's harmonic number and envelope degree."""
        order = np.r_[0, np.repeat(self._orders, 2)]
        return np.tile(order, self.envelope + 1), np.repeat(np.arange(self.envelope + 1.0), len(order))


@dataclass(frozen=True)
class SmoothBasis:
    """Any smooth curve: a Gaussian process whose spectrum is learnt.

    Attributes:
        span: The first and last θ swept.
        size: How many frequencies stand for the spectrum. The slowest has a period of three spans, so
            that the two ends of the sweep are not tied together.
        corner: Where the slope may jump.
    """

    span: tuple[float, float]
    size: int
    corner: float | None = None

    @property
    def highest_frequency(self) -> float:
        return self.size * 2 * np.pi / (3 * (self.span[1] - self.span[0]))

    def columns(self, theta: Floats) -> Floats:
        """The basis at each θ, shape (n, K). The first column is the constant."""
        smooth = waves(_centred(theta, self.span), np.pi / 3 * np.arange(1, self.size + 1))
        if self.corner is None:
            return smooth
        distance = (theta - self.corner)[:, None] / (self.span[1] - self.span[0])
        return np.hstack([smooth, np.abs(distance) * (2 * distance) ** np.arange(4)])

    def prior_features(self) -> list[PriorFeature]:
        order = self._orders()
        return [
            PriorFeature(np.log(order), -1, 3),
            PriorFeature(10 * ((order - 1) / self.size) ** 2, -1.5, 5),
        ]

    def grown(self, use: Floats) -> SmoothBasis | None:
        """A larger form if the last terms of this one are in use, given the use of each column (0 to 1)."""
        wanted = use[self._orders() == self.size].max() > _USED / 3
        return replace(self, size=2 * self.size) if wanted and 4 * self.size < MAX_COLUMNS else None

    def describe(self, use: Floats) -> str:
        corner = "" if self.corner is None else f" with a corner at {self.corner:.4g}"
        return f"a smooth curve{corner}"

    def _orders(self) -> Floats:
        """Each column's frequency number. A corner's terms count as the slowest."""
        return np.r_[1.0, np.repeat(np.arange(1, self.size + 1), 2), np.ones(0 if self.corner is None else 4)]


Basis = HarmonicBasis | SmoothBasis


def waves(theta: Floats, frequencies: np.ndarray) -> Floats:
    """A constant, then the cosine and sine of each frequency, shape (n, 1 + 2 len(frequencies))."""
    phase = np.outer(theta, frequencies)
    columns = np.ones((len(theta), 1 + 2 * len(frequencies)))
    columns[:, 1::2], columns[:, 2::2] = np.cos(phase), np.sin(phase)
    return columns


def form_to_json(form: Basis) -> dict[str, Any]:
    return {"kind": "fringe" if isinstance(form, HarmonicBasis) else "curve", **asdict(form)}


def form_from_json(fields: dict[str, Any]) -> Basis:
    arguments = {**fields, "span": tuple(fields["span"])}
    kind = HarmonicBasis if arguments.pop("kind") == "fringe" else SmoothBasis
    return kind(**arguments)


def _centred(theta: Floats, span: tuple[float, float]) -> Floats:
    """θ with the span mapped to [-1, 1]."""
    return (2 * theta - span[0] - span[1]) / (span[1] - span[0])
