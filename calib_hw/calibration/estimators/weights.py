"""A scikit-learn `MLPRegressor` to and from its plain weights, so that saving one needs no pickle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.neural_network import MLPRegressor

from calib_hw.data.arrays import Floats
from calib_hw.errors import InputError

_BLOCK_CELLS = 500_000


def is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0


def checked_layers(layers: Any) -> tuple[int, ...]:
    """A user's hidden widths as a tuple."""
    if not isinstance(layers, Sequence) or not layers or not all(map(is_count, layers)):
        raise InputError(f"The option 'layers' cannot be {layers!r}; list hidden widths, such as [16, 16].")
    return tuple(map(int, layers))


def assemble(weights: Sequence[np.ndarray], biases: Sequence[np.ndarray], activation: str) -> MLPRegressor:
    """A fitted regressor with the given weights, shape (inputs, units), and biases for each layer."""
    network = MLPRegressor(hidden_layer_sizes=tuple(map(len, biases[:-1])), activation=activation)
    network.coefs_ = [np.array(layer, dtype=float, order="C") for layer in weights]
    network.intercepts_ = [np.array(layer, dtype=float) for layer in biases]
    network.n_features_in_ = len(weights[0])
    network.n_layers_ = len(weights) + 1
    network.n_outputs_ = 1
    network.out_activation_ = "identity"
    return network


def in_raw_units(
    network: MLPRegressor, *, centre: Floats, spread: Floats, theta_range: tuple[float, float]
) -> MLPRegressor:
    """The same function with its scalings folded into the weights.

    ``network`` maps (features - centre) / spread to θ on a scale where the range is [-1, 1]. The result maps
    the features themselves to θ itself.
    """
    low, high = theta_range
    weights, biases = list(network.coefs_), list(network.intercepts_)
    weights[0] = weights[0] / spread[:, None]
    biases[0] = biases[0] - centre @ weights[0]
    weights[-1] = weights[-1].astype(float) * (high - low) / 2
    biases[-1] = low + (biases[-1].astype(float) + 1) * (high - low) / 2
    return assemble(weights, biases, network.activation)


def predict(network: MLPRegressor, features: Callable[[Any], Floats], counts: np.ndarray) -> Floats:
    """``network.predict(features(counts))`` for counts (n, D), in blocks, so that memory stays bounded."""
    rows = _BLOCK_CELLS // max(counts.shape[1], *network.hidden_layer_sizes) + 1
    theta = np.empty(len(counts))
    for start in range(0, len(counts), rows):
        theta[start : start + rows] = network.predict(features(counts[start : start + rows]))
    return theta


def network_to_json(network: MLPRegressor) -> dict[str, Any]:
    return {
        "activation": network.activation,
        "weights": [layer.tolist() for layer in network.coefs_],
        "biases": [layer.tolist() for layer in network.intercepts_],
    }


def network_from_json(fields: dict[str, Any]) -> MLPRegressor:
    return assemble(fields["weights"], fields["biases"], fields["activation"])
