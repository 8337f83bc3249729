"""A scikit-learn `MLPRegressor` to and from its plain weights, so that saving one needs no pickle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.neural_network import MLPRegressor

from calib_hw.data.arrays import Floats

Perceptron = TypeVar("Perceptron", bound=MLPRegressor)
_BLOCK_CELLS = 500_000  # the activities of a layer that are held at once


def with_weights(
    network: Perceptron,
    weights: Sequence[ArrayLike],
    biases: Sequence[ArrayLike],
    *,
    inputs: tuple[Any, Any] = (0.0, 1.0),
    outputs: tuple[Any, Any] = (0.0, 1.0),
) -> Perceptron:
    """``network``, given the weights, shape (inputs, units), and the biases that each layer has learnt.

    Args:
        inputs: If they were learnt on (x − centre) / spread, that centre and spread. The scaling is folded
            into the first layer, so that ``predict`` takes x itself.
        outputs: The same for the labels, which is folded into the last layer.
    """
    coefs, intercepts = ([np.array(a, dtype=float, order="C") for a in part] for part in (weights, biases))
    coefs[0] /= np.reshape(inputs[1], (-1, 1))
    intercepts[0] -= (np.reshape(inputs[0], (-1, 1)) * coefs[0]).sum(axis=0)
    coefs[-1] *= outputs[1]
    intercepts[-1] = outputs[0] + intercepts[-1] * outputs[1]
    network.set_params(hidden_layer_sizes=tuple(map(len, intercepts[:-1])))
    network.coefs_, network.intercepts_, network.out_activation_ = coefs, intercepts, "identity"
    network.n_features_in_, network.n_outputs_ = len(coefs[0]), len(intercepts[-1])
    network.n_layers_ = len(coefs) + 1
    return network


def weights_to_json(network: MLPRegressor) -> dict[str, Any]:
    return {
        "weights": [layer.tolist() for layer in network.coefs_],
        "biases": [layer.tolist() for layer in network.intercepts_],
    }


def predict(network: Any, features: Callable[[Any], Floats], counts: np.ndarray) -> Floats:
    """``network.predict(features(counts))`` for counts (n, D), in blocks, so that memory stays bounded."""
    rows = _BLOCK_CELLS // max((counts.shape[1], *getattr(network, "hidden_layer_sizes", ()))) + 1
    return np.concatenate(
        [network.predict(features(counts[at : at + rows])) for at in range(0, len(counts), rows)]
    )
