"""The default estimator: a small `MLPRegressor` trained on draws from the fitted response."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from calib_hw.calibration.estimators.base import Estimator
from calib_hw.calibration.estimators.features import Features
from calib_hw.calibration.estimators.levenberg_marquardt import LevenbergMarquardtRegressor, pseudo_huber
from calib_hw.calibration.estimators.methods import check_options
from calib_hw.calibration.estimators.training_set import draw_training_set
from calib_hw.calibration.estimators.weights import predict, weights_to_json, with_weights
from calib_hw.data.arrays import Floats, Ints
from calib_hw.errors import InputError

# Each is tried only if the one before it fell short. The first is for two outcomes, which are one number.
LAYERS = ((6, 6), (12, 8, 8), (20, 12, 8))
MAX_WEIGHTS = 2_000
# Misfits, in variances of an estimate: above the first a larger size is tried, above the second a note warns.
_ACCEPTABLE, _POOR = 0.03, 0.1
# With fewer shots the likelihood's maximum jumps about, and a network does well not to follow it.
_JUDGED_FROM_SHOTS = 100
_THREADS = ThreadpoolController()


@dataclass(eq=False, repr=False, kw_only=True)
class Network(Estimator):
    """The ``mlp`` method. An estimate is ``network_.predict(features_(counts))``, held within the range.

    The network learns from draws between the grid points and over five decades of shots, so the grid does
    not limit the shots of an estimate as it does for `DirectNetwork`.

    Args:
        layers: Hidden widths. By default, the first of `LAYERS` that is enough.

    Attributes:
        network_: The trained `LevenbergMarquardtRegressor`, which is an `MLPRegressor`.
        features_: The fixed map from counts (n, D) to its inputs.
        misfit_: How far it stays from its labels on draws of 100 shots or more, in variances of an estimate.
            It is about what the network adds to the MLE's MSE/CRB.
    """

    layers: Sequence[int] | None = None

    def notes(self) -> tuple[str, ...]:
        if self.misfit_ <= _POOR:
            return ()
        return (
            f"The network strays from the likelihood's peak by about {np.sqrt(self.misfit_):.2g} standard "
            "errors, as the response is intricate or ambiguous; a narrower range, or 'mle', avoids that.",
        )

    def _train(self, counts: Ints, theta: Floats) -> None:
        rng = np.random.default_rng(self.seed)
        self.misfit_ = np.inf
        # One thread is the fastest for such small matrices, and makes the result independent of the cores.
        with _THREADS.limit(limits=1):
            for layers in self._sizes():
                draws = _draws(layers, self.n_features_in_)
                drawn = draw_training_set(self.response_, self.theta_range_, self.prior, draws=draws, rng=rng)
                network = LevenbergMarquardtRegressor(layers, censored=True, random_state=rng)
                network.fit(drawn.inputs, drawn.labels, drawn.tolerances**-2)
                errors = np.clip(network.predict(drawn.inputs), *self.theta_range_) - drawn.labels
                misfit = pseudo_huber((errors / drawn.tolerances)[drawn.shots >= _JUDGED_FROM_SHOTS])
                if misfit < self.misfit_:
                    self.network_, self.features_, self.misfit_ = network, drawn.features, misfit
                if self.misfit_ <= _ACCEPTABLE:
                    break

    def _sizes(self) -> Sequence[Sequence[int]]:
        if self.layers is None:
            return LAYERS if self.n_features_in_ == 2 else LAYERS[1:]
        check_options("mlp", self.prior, self._options())
        layers = tuple(self.layers)
        if _weights(layers) > MAX_WEIGHTS:
            raise InputError(
                f"Layers of {list(layers)} have more than the {MAX_WEIGHTS:,} weights that 'mlp' can train; "
                "use fewer units, or the method 'direct'."
            )
        return [layers]

    def _predict(self, counts: Ints) -> Floats:
        return predict(self.network_, self.features_, counts)

    def _state(self) -> dict[str, Any]:
        network, features = weights_to_json(self.network_), self.features_.to_json()
        return {"network": network, "features": features, "misfit": self.misfit_}

    def _restore(self, state: dict[str, Any]) -> None:
        network = LevenbergMarquardtRegressor(censored=True, random_state=self.seed)
        self.network_ = with_weights(network, state["network"]["weights"], state["network"]["biases"])
        self.features_ = Features.from_json(state["features"])
        self.misfit_ = state["misfit"]


def _weights(layers: Sequence[int]) -> int:
    """About how many weights a network has, whatever its features."""
    return sum((inputs + 1) * units for inputs, units in pairwise((8, *layers, 1)))


def _draws(layers: Sequence[int], outcomes: int) -> int:
    """Sixty for each weight, or as few as fifteen where many outcomes make each draw dear."""
    return int(np.clip(5_000_000 // outcomes, 15 * _weights(layers), 60 * _weights(layers)))
