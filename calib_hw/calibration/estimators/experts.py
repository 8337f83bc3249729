"""Estimators that are trained on draws from the response, with one regressor for each cell of the domain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from calib_hw.calibration.estimators.base import Estimator
from calib_hw.calibration.estimators.expert_ranges import Cells
from calib_hw.calibration.estimators.features import Features
from calib_hw.calibration.estimators.levenberg_marquardt import pseudo_huber
from calib_hw.calibration.estimators.training_set import TrainingSet
from calib_hw.calibration.estimators.weights import predict, weights_to_json, with_weights
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.domain import Domain

# With fewer shots the likelihood's maximum jumps about, and a network does well not to follow it.
_JUDGED_FROM_SHOTS = 100
_THREADS = ThreadpoolController()


@dataclass(frozen=True, eq=False)
class Expert:
    """The fitted regressor of one cell.

    Attributes:
        features: The fixed map from counts (n, D) to its inputs.
        misfit: How far it stays from its labels on draws of 100 shots or more, in variances of an estimate.
        squared_errors: Its own and the MLE's, as `TrainingSet.squared_errors` gives them.
    """

    network: Any
    features: Features
    misfit: float
    squared_errors: Floats

    @classmethod
    def judged(cls, network: Any, drawn: TrainingSet, cell: Domain) -> Expert:
        estimates = np.clip(network.predict(drawn.inputs), cell.low, cell.high)
        residuals = ((estimates - drawn.labels) / drawn.tolerances)[drawn.shots >= _JUDGED_FROM_SHOTS]
        return cls(network, drawn.features, pseudo_huber(residuals), drawn.squared_errors(estimates))


def error_ratio(experts: Sequence[Expert]) -> float:
    """The mean square error of these experts together over the MLE's, at the worst number of shots."""
    ours, best = np.sum([expert.squared_errors for expert in experts], axis=0)
    return float(np.max(ours / np.maximum(best, 1e-300)))


class MixtureOfExperts(Estimator):
    """A simple sensor has one cell. Otherwise the likeliest coarse node of the likelihood chooses the cell.

    A subclass supplies `_expert` and `_unfitted`.

    Attributes:
        cells_: The `Cells`.
        experts_: The `Expert` of each.
        network_: The first one's regressor.
        features_: The first one's features.
        misfit_: Their mean misfit.
        error_ratio_: Their `error_ratio`.
    """

    @property
    def network_(self) -> Any:
        return self.experts_[0].network

    @property
    def features_(self) -> Features:
        return self.experts_[0].features

    @property
    def misfit_(self) -> float:
        return float(np.mean([expert.misfit for expert in self.experts_]))

    @property
    def error_ratio_(self) -> float:
        return error_ratio(self.experts_)

    def _expert(self, cell: Domain, rng: np.random.Generator) -> Expert:
        raise NotImplementedError

    def _unfitted(self) -> Any:
        """An `MLPRegressor` of the kind that `_expert` trains, to hold saved weights."""
        raise NotImplementedError

    def _train(self, counts: Ints, theta: Floats) -> None:
        rng = np.random.default_rng(self.seed)
        self.cells_ = Cells.cut(self.response_, self.domain_)
        self.experts_: list[Expert] = []
        # One thread is the fastest for such small matrices, and makes the result independent of the cores.
        with _THREADS.limit(limits=1):
            for cell in self.cells_.padded:
                self.experts_.append(self._expert(cell, rng))

    def _predict(self, counts: Ints) -> Floats:
        if len(self.experts_) == 1:
            return predict(self.network_, self.features_, counts)
        theta = self.likelihood_.nearest_node(counts)
        chosen = self.cells_.index(theta)
        for index, (expert, cell) in enumerate(zip(self.experts_, self.cells_.padded, strict=True)):
            if (rows := chosen == index).any():
                theta[rows] = np.clip(
                    predict(expert.network, expert.features, counts[rows]), cell.low, cell.high
                )
        return theta

    def _state(self) -> dict[str, Any]:
        experts = [
            vars(each) | {"network": weights_to_json(each.network), "features": each.features.to_json()}
            for each in self.experts_
        ]
        return {"sides": self.cells_.sides, "experts": experts}

    def _restore(self, state: dict[str, Any]) -> None:
        self.cells_, self.experts_ = Cells(self.domain_, tuple(state["sides"])), []
        for saved in state["experts"]:
            network = with_weights(self._unfitted(), saved["network"]["weights"], saved["network"]["biases"])
            features = Features.from_json(saved["features"])
            self.experts_.append(
                Expert(network, features, saved["misfit"], np.array(saved["squared_errors"]))
            )
