"""What every estimator of θ shares, and the two that maximise the likelihood."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from calib_hw.calibration.inference.identifiable_range import choose_range, named_range
from calib_hw.calibration.inference.likelihood import Likelihood
from calib_hw.calibration.inference.priors import Prior
from calib_hw.calibration.response.response import Response, fit_response
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.dataset import Dataset
from calib_hw.data.formats.objects import count_matrix

_SHARED = ("response", "theta_range", "prior", "seed")


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(RegressorMixin, BaseEstimator):
    """A scikit-learn regressor from count vectors to θ.

    A subclass adds its own parameters as fields, and supplies `_predict`. If it learns
    anything beyond the response, it supplies `_train`, `_state` and `_restore` too.

    Args:
        response: The response to build on. By default `fit` fits one.
        theta_range: The range of the estimates. By default it is the widest identifiable branch.
        prior: What is believed about θ beforehand.
        seed: For whatever is random in training.

    Attributes:
        response_: The response in use.
        theta_range_: The range in use.
    """

    response: Response | None = None
    theta_range: tuple[float, float] | None = None
    prior: Prior | None = None
    seed: int = 0

    def fit(self, counts: Any, theta: ArrayLike) -> Self:
        """Learn from count vectors (an (n, D) array, or n dictionaries) taken at known θ, shape (n,)."""
        if self.response is None:
            data = Dataset.from_counts(theta, counts)
            named = named_range(self.theta_range, data.theta, data.sweep)
            self.response_ = fit_response(data, covering=named)
        else:
            named, self.response_ = self.theta_range, self.response
        self.theta_range_ = choose_range(self.response_, named, prior=self.prior)
        self.n_features_in_ = len(self.response_.outcomes)
        self._train(self._matrix(counts), np.asarray(theta, dtype=float))
        return self

    def predict(self, counts: Any) -> Floats:
        """θ for each count vector, shape (n,), inside the range. Unknown outcomes are left out."""
        check_is_fitted(self)
        return np.clip(self._predict(self._matrix(counts)), *self.theta_range_)

    def notes(self) -> tuple[str, ...]:
        """Caveats about the training, in plain sentences."""
        return ()

    def to_json(self) -> dict[str, Any]:
        """All that `from_json` needs beside the response."""
        return {
            "parameters": self._options() | {"seed": self.seed},
            "theta_range": self.theta_range_,
            "prior": self.prior and self.prior.to_json(),
            "state": self._state(),
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any], response: Response) -> Self:
        """The fitted estimator that `to_json` described."""
        low, high = fields["theta_range"]
        prior = fields["prior"] and Prior.from_json(fields["prior"])
        estimator = cls(response=response, theta_range=(low, high), prior=prior, **fields["parameters"])
        estimator.response_, estimator.theta_range_ = response, (low, high)
        estimator.n_features_in_ = len(response.outcomes)
        estimator._restore(fields["state"])
        return estimator

    def _options(self) -> dict[str, Any]:
        """The parameters that a subclass adds."""
        return {name: value for name, value in self.get_params(deep=False).items() if name not in _SHARED}

    def _matrix(self, counts: Any) -> Ints:
        return count_matrix(counts, self.response_.outcomes, "bitstring")[0]

    def _train(self, counts: Ints, theta: Floats) -> None:
        """Learn from counts (n, D) at θ (n,). ``response_`` and ``theta_range_`` are set by now."""

    def _predict(self, counts: Ints) -> Floats:
        """θ for counts (n, D). A row may hold no shots."""
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        """What `_train` learnt, as JSON."""
        return {}

    def _restore(self, state: dict[str, Any]) -> None:
        """The inverse of `_state`."""


class MaximumLikelihood(Estimator):
    """The θ under which the counts are most likely (``mle``), or most probable given a prior (``map``)."""

    def _train(self, counts: Ints, theta: Floats) -> None:
        self._restore({})

    def _restore(self, state: dict[str, Any]) -> None:
        self.likelihood_ = Likelihood(self.response_, self.theta_range_, self.prior)

    def _predict(self, counts: Ints) -> Floats:
        return self.likelihood_.peak(counts)
