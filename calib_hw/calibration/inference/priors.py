"""What is believed about θ before any shot, and how that belief shares out shots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.domain import Range, by_unknown
from calib_hw.errors import InputError

_NODES = 4097  # of an integral over the range, which resolve a prior a thousandth as wide


@dataclass(frozen=True)
class Prior:
    """A density over θ, up to a constant factor. ``Prior()`` is flat; the class methods make the others.

    Attributes:
        kind: Which family.
        theta: A Gaussian's mean and standard deviation, a step's two edges, or the knots of ``weights``.
        weights: The density at each knot, for a step and for the user's own weights.
    """

    kind: Literal["flat", "gaussian", "step", "weights"] = "flat"
    theta: tuple[float, ...] = ()
    weights: tuple[float, ...] = ()

    @classmethod
    def gaussian(cls, mean: float, width: float) -> Prior:
        """exp(-(θ - mean)² / 2 width²)."""
        if not (np.isfinite(mean) and 0 < width < np.inf):
            raise InputError(
                f"A Gaussian prior cannot have mean {mean} and width {width}; give a finite mean and a "
                "positive width."
            )
        return cls("gaussian", (float(mean), float(width)))

    @classmethod
    def step(cls, low: float, high: float) -> Prior:
        """Flat from ``low`` to ``high``, both included, and zero outside."""
        if not -np.inf < low < high < np.inf:
            raise InputError(f"A step prior cannot run from {low} to {high}; give a low below the high.")
        return cls("step", (float(low), float(high)), (1.0, 1.0))

    @classmethod
    def from_weights(cls, theta: ArrayLike, weights: ArrayLike) -> Prior:
        """The given weights at the given θ, joined by straight lines, and zero outside them."""
        knots, heights = np.asarray(theta, dtype=float), np.asarray(weights, dtype=float)
        if knots.ndim != 1 or knots.shape != heights.shape or len(knots) < 2:
            raise InputError(
                f"The prior has {heights.size} weights for {knots.size} values of theta; give one weight "
                "each, for two values or more."
            )
        order = np.argsort(knots)
        if not (np.isfinite(knots).all() and (np.diff(knots[order]) > 0).all()):
            raise InputError("The prior's values of theta are not distinct and finite; list each one once.")
        if not (np.isfinite(heights).all() and heights.min() >= 0 and heights.any()):
            raise InputError("The prior's weights are negative or all zero; give some a positive weight.")
        return cls("weights", tuple(knots[order].tolist()), tuple(heights[order].tolist()))

    @property
    def support(self) -> tuple[float, float]:
        """The narrowest range outside which the density is zero."""
        if not self.weights:
            return -np.inf, np.inf
        (positive,) = np.nonzero(np.array(self.weights))
        return self.theta[max(positive[0] - 1, 0)], self.theta[min(positive[-1] + 1, len(self.theta) - 1)]

    def log_density(self, theta: ArrayLike) -> Floats:
        """The logarithm of `density`: minus infinity where the prior rules θ out."""
        values = np.asarray(theta, dtype=float)
        if self.kind == "flat":
            return np.zeros_like(values)
        if self.kind == "gaussian":
            mean, width = self.theta
            return -(((values - mean) / width) ** 2) / 2
        # A grid point that is meant to sit on an edge may miss it by a rounding error.
        slack = 1e-12 * (self.theta[-1] - self.theta[0])
        inside = (values >= self.theta[0] - slack) & (values <= self.theta[-1] + slack)
        with np.errstate(divide="ignore"):
            return np.log(np.interp(values, self.theta, self.weights) * inside)

    def density(self, theta: ArrayLike) -> Floats:
        """The density at each θ, not normalised."""
        return np.exp(self.log_density(theta))

    def shares(self, theta: ArrayLike) -> Floats:
        """The prior as a distribution over the given points, P(θ_j) in Nolan et al. It sums to 1."""
        logarithm = self.log_density(theta)
        if not np.isfinite(logarithm).any():
            raise InputError(
                f"The prior is zero at every point from {np.min(theta):.4g} to {np.max(theta):.4g}; "
                "move it onto that range, or widen it."
            )
        density = np.exp(logarithm - logarithm.max())
        return density / density.sum()

    def information(self, theta_range: Range) -> float:
        """∫ (∂P/∂θ)² / P dθ over the part of the range that it allows. A step's edges do not count."""
        least, most = self.support
        theta = np.linspace(max(theta_range[0], least), min(theta_range[1], most), _NODES)
        return float(4 * np.sum(np.diff(np.sqrt(self.shares(theta))) ** 2) / (theta[1] - theta[0]) ** 2)

    def quantiles(self, theta_range: Range, shares: ArrayLike) -> Floats:
        """The values below which lie these shares of it, within the range."""
        edges = np.linspace(*theta_range, _NODES)
        below = np.r_[0, np.cumsum(self.shares((edges[1:] + edges[:-1]) / 2))]
        return np.interp(np.asarray(shares), below, edges)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Prior:
        return cls(fields["kind"], tuple(fields["theta"]), tuple(fields["weights"]))


@dataclass(frozen=True)
class JointPrior:
    """Independent priors on several unknowns, in the order of the domain's axes."""

    priors: tuple[Prior, ...]

    def log_density(self, theta: Floats) -> Floats:
        """From points (n, p) to shape (n,)."""
        pairs = zip(self.priors, theta.T, strict=True)
        return np.sum([prior.log_density(values) for prior, values in pairs], axis=0)

    def to_json(self) -> list[dict[str, Any]]:
        return [prior.to_json() for prior in self.priors]


def prior_on(prior: Any, names: Sequence[str]) -> Prior | JointPrior | None:
    """A user's prior: one `Prior` for one unknown, or else one for each, in order or by name."""
    if prior is None or isinstance(prior, JointPrior):
        return prior
    priors = [Prior() if given is None else given for given in by_unknown(prior, names, "prior")]
    if not all(isinstance(given, Prior) for given in priors):
        raise InputError(f"{prior!r:.60} is not a prior; give one such as Prior.gaussian(1.0, 0.1).")
    return priors[0] if len(names) == 1 else JointPrior(tuple(priors))


def marginals(prior: Prior | JointPrior | None, unknowns: int) -> tuple[Prior, ...]:
    """The prior of each unknown, which is flat where none was given."""
    return prior.priors if isinstance(prior, JointPrior) else (prior or Prior(),) * unknowns


def prior_from_json(fields: Any) -> Prior | JointPrior | None:
    if isinstance(fields, list):
        return JointPrior(tuple(map(Prior.from_json, fields)))
    return fields and Prior.from_json(fields)


def share_shots(theta: ArrayLike, total: int, prior: Prior) -> Ints:
    """Whole numbers in proportion to the prior at each θ, which add up to ``total``. Some may be zero."""
    exact = total * prior.shares(theta)
    shots = np.floor(exact).astype(np.int64)
    largest_remainders = np.argsort(shots - exact, kind="stable")[: total - shots.sum()]
    shots[largest_remainders] += 1
    return shots
