"""What every response offers: probabilities and their derivatives on a domain, with their uncertainty."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.domain import Domain, Range
from calib_hw.errors import TooFewShotsError

if TYPE_CHECKING:
    from calib_hw.data.dataset import Dataset


class BaseResponse(ABC):
    """The probability of each of D outcomes as a smooth function of θ.

    θ has shape (n,) for one unknown. For p unknowns it has shape (n, p), and each derivative adds an axis of
    length p to a result. Fisher information is per shot, in units of 1/θ².

    Attributes:
        outcomes: The label of each column.
        description: The fitted model, in words.
    """

    outcomes: tuple[str, ...]
    description: str

    @property
    @abstractmethod
    def circuits(self) -> Mapping[str, Any]:
        """The response of each of the sensor's circuits alone, by name."""

    @property
    @abstractmethod
    def domain(self) -> Domain:
        """The values of θ that the response covers."""

    @property
    @abstractmethod
    def flat(self) -> bool:
        """Whether the counts showed no dependence on θ."""

    @abstractmethod
    def probabilities(self, theta: ArrayLike) -> Floats:
        """Shape (n, D). All are positive, and each row adds up to one."""

    @abstractmethod
    def with_scores(self, theta: ArrayLike) -> tuple[Floats, Floats]:
        """`probabilities` and `scores`, from one evaluation."""

    @abstractmethod
    def calibration_variance(self, theta: ArrayLike) -> Floats:
        """The calibration's own error, Var(Σ s δp) / F for scores s and errors δp of the fit, shape (n,).

        It adds ν times this to an estimate's MSE/CRB, so its inverse is the shots that it is worth at θ.
        """

    @abstractmethod
    def excess_variance(self, theta: ArrayLike) -> Floats:
        """The calibration's error plus overdispersion, shape (n,). An estimate's variance is (1/ν + it)/F."""

    @abstractmethod
    def refit(self, data: Dataset, span: Range | None = None) -> Self:
        """The same models fitted to other counts of the same outcomes, at a fraction of a new fit's cost.

        Args:
            span: For one unknown, another range to cover.
        """

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    def require_signal(self) -> None:
        """Refuse a response that can give no estimate."""
        if self.flat:
            raise TooFewShotsError(
                "The response is flat: the counts follow no curve along the sweep, so they cannot give an "
                "angle; check that the swept parameter reaches the readout, or take more shots or closer "
                "points."
            )

    def scores(self, theta: ArrayLike) -> Floats:
        """∂ log P / ∂θ, shape (n, D) or (n, D, p)."""
        return self.with_scores(theta)[1]

    def derivatives(self, theta: ArrayLike) -> Floats:
        """∂P / ∂θ, shape (n, D) or (n, D, p)."""
        probabilities, scores = self.with_scores(theta)
        return (probabilities.T * scores.T).T

    def fisher(self, theta: ArrayLike) -> Floats:
        """The classical Fisher information Σ ∂P ∂Pᵀ / P, shape (n,) or (n, p, p). The CRB is (νF)⁻¹."""
        probabilities, scores = self.with_scores(theta)
        if scores.ndim == probabilities.ndim:
            return (probabilities * scores**2).sum(axis=-1)
        return np.einsum("no,nop,noq->npq", probabilities, scores, scores)


def unseen_chance(counts: Ints) -> float:
    """The Good-Turing chance of an outcome that counts (d, D) lack: (outcomes seen once + 1) / shots."""
    return float((np.count_nonzero(counts.sum(axis=0) == 1) + 1) / counts.sum())
