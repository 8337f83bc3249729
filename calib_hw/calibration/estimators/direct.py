"""The estimator of Nolan, Pezzè and Smerzi: networks trained on the measured counts alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.neural_network import MLPRegressor
from sklearn.utils.validation import check_is_fitted

from calib_hw.calibration.accuracy.advice import default_vector_shots
from calib_hw.calibration.estimators.base import Estimator
from calib_hw.calibration.estimators.direct_training import (
    REACHED,
    FeatureVectors,
    TrainedNetwork,
    adam_regressor,
    train_model,
)
from calib_hw.calibration.estimators.methods import check_options
from calib_hw.calibration.estimators.weights import predict, weights_to_json, with_weights
from calib_hw.calibration.inference.priors import Prior, share_shots
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.resampling import cut_vectors, resample_vectors
from calib_hw.errors import InputError, TooFewShotsError
from calib_hw.parallel import spread

LAYERS = ((16, 16), (128, 128))
_CHOSEN_LAYERS = (32, 32)  # of the default recipe. A third layer gains nothing on the twin-Fock demo.
_VECTORS_A_POINT = 2_000  # in that recipe. A network of a thousand weights cannot learn so many by heart.
_MOST_VECTORS = 100_000  # in all, which train in about five seconds
_REACHED_AT_SMALL_M = 1.25  # of the bound. At so few shots as that recipe's m, the MLE is above it too.
_PAPERS_VECTORS = 50_000  # the most that the paper's recipe cuts by default
MAX_CELLS = 10**8  # of the feature vectors, and of the weights of all models
_FINDINGS = ("vector_shots_", "vectors_", "bound_", "disagreement_")


@dataclass(eq=False, repr=False, kw_only=True)
class DirectNetwork(Estimator):
    """The ``direct`` method: ReLU networks from relative frequencies to θ, trained by Adam.

    The response takes no part in training. It only supplies the Fisher information, for m and for the CRB.

    If none of the first three options is given, the recipe is chosen from the data: m is
    `default_vector_shots`, the vectors are resampled, and Adam is annealed. Otherwise it is the paper's.

    Args:
        vector_shots: The paper's m, the shots in each feature vector. In the paper's recipe it is by default
            the square root of a point's shots, which gives as many vectors as each has shots.
        vectors: The paper's M_j, as a mean over the points. They are shared as the prior says, or else as
            the shots are. Without ``bootstrap``, a point gives no more than its shots allow.
        bootstrap: Draw vectors with replacement, instead of cutting them from the counts.
        layers: Hidden widths. The paper's recipe takes the first of `LAYERS` to reach the bound, or the best.
        batch_size: Vectors in each step of Adam.
        epochs: The most passes over the vectors.
        stop_early: Stop once the cost reaches the bound, or no longer falls.
        models: Networks to train from different starts, through joblib. The estimate is their mean.

    Attributes:
        models_: Each network, with its cost after every epoch.
        vector_shots_: m as used.
        vectors_: The vectors trained on, in all.
        bound_: The phase-averaged CRB (Eq. 18) over the points where it is meaningful, or None.
        disagreement_: The models' root-mean-square spread on the training vectors, in units of θ.
    """

    vector_shots: int | None = None
    vectors: int | None = None
    bootstrap: bool | None = None
    layers: Sequence[int] | None = None
    batch_size: int = 128
    epochs: int = 400
    stop_early: bool = True
    models: int = 1

    @property
    def network_(self) -> MLPRegressor:
        """The first model's `MLPRegressor`, from relative frequencies to θ."""
        return self.models_[0].network

    @property
    def overfitted_(self) -> bool:
        """Whether any model's cost fell so far below the bound that it must have learnt the grid."""
        return any(model.overfitted for model in self.models_)

    @property
    def _from_data(self) -> bool:
        return self.vector_shots is None and self.vectors is None and self.bootstrap is None

    @property
    def _resampled(self) -> bool:
        return self._from_data or bool(self.bootstrap)

    def predict_each(self, counts: Any) -> Floats:
        """Every model's own estimates, shape (models, n). Their spread is what training leaves to chance."""
        check_is_fitted(self)
        return self._each(self._matrix(counts))

    def description(self) -> str:
        networks = "a neural network"
        if self.models > 1:
            networks = f"the mean of an ensemble of {self.models} neural networks"
        source = "resampled with replacement (a bootstrap)" if self._resampled else "cut without replacement"
        adam = "Adam with a falling learning rate" if self._from_data else "Adam"
        epochs = max(len(model.costs) for model in self.models_)
        return (
            f"{networks} with ReLU units, trained by {adam} for up to {epochs:,} epochs, "
            f"on {self.vectors_:,} frequency vectors of m = {self.vector_shots_:,} "
            f"shots, each {source} from the counts at one point and labelled with that point"
        )

    def notes(self) -> tuple[str, ...]:
        cost = float(np.mean([model.cost for model in self.models_]))
        layers = " × ".join(map(str, self.network_.hidden_layer_sizes))
        vectors = "resampled vectors" if self._resampled else "vectors"
        sentences = [
            f"The network ({layers} ReLU units) was trained on {self.vectors_:,} {vectors} of "
            f"{self.vector_shots_:,} shots."
        ]
        if self.overfitted_:
            sentences.append(
                "Its cost is well below the CRB: it is overfitted, and biased between the grid points. Add "
                "points, or use 'mlp'."
            )
        elif self.bound_ is None:
            sentences.append("With so few shots or points, the CRB cannot say whether it is well trained.")
        else:
            sentences.append(f"Its cost is {cost / self.bound_:.2f} times the phase-averaged CRB.")
            if cost > (_REACHED_AT_SMALL_M if self._from_data else REACHED) * self.bound_:
                sentences.append("More vectors, epochs or units may bring it nearer.")
        if self.models > 1:
            sentences.append(
                f"The {self.models} models differ by {self.disagreement_:.2g} (root mean square)."
            )
        return (" ".join(sentences),)

    def _train(self, counts: Ints, theta: Floats) -> None:
        self._check_options()
        cutting, *starts = np.random.SeedSequence(self.seed).spawn(self.models + 1)
        training = self._training_set(counts, theta, np.random.default_rng(cutting))
        train = partial(
            train_model,
            training,
            batch_size=self.batch_size,
            epochs=self.epochs,
            stop_early=self.stop_early,
            anneal=self._from_data,
        )
        sizes = [_CHOSEN_LAYERS] if self._from_data else LAYERS
        first = _first_to_reach(train, [self.layers] if self.layers else sizes, starts[0], training.bound)
        like_first = partial(train, first.network.hidden_layer_sizes)
        self.models_ = [first, *spread(like_first, starts[1:])]
        self.vectors_, self.bound_ = len(training.theta), training.bound
        sample = training.frequencies[:: len(training.theta) // 2000 + 1]
        variance = np.var([model.network.predict(sample) for model in self.models_], axis=0)
        self.disagreement_ = float(np.sqrt(variance.mean() * self.models / max(self.models - 1, 1)))

    def _check_options(self) -> None:
        if len(self.domain_) > 1 or self.domain_.circular[0] or len(self.response_.circuits) > 1:
            raise InputError(
                "The method 'direct' learns one unknown from one circuit, on a range that is no circle; use "
                "'mlp' or 'mle', or name a shorter range."
            )
        check_options("direct", self.prior, self._options())
        widths = [self.n_features_in_, *(self.layers or LAYERS[-1])]
        if self.models * sum(a * b for a, b in pairwise(widths)) > MAX_CELLS:
            raise InputError(
                f"The networks would hold over {MAX_CELLS:,} weights; use fewer models or units."
            )

    def _training_set(self, counts: Ints, theta: Floats, rng: np.random.Generator) -> FeatureVectors:
        low, high = self.theta_range_
        slack = 1e-9 * (high - low)
        inside = (theta >= low - slack) & (theta <= high + slack) & counts.any(axis=1)
        points, row = np.unique(theta[inside], return_inverse=True)
        pooled = np.zeros((len(points), counts.shape[1]), dtype=np.int64)
        np.add.at(pooled, row, counts[inside])
        if len(points) < 2:
            raise InputError(
                f"Fewer than two points lie between {low:.4g} and {high:.4g}, and 'direct' learns from those "
                "alone; widen the range, or use 'mlp'."
            )
        shots = pooled.sum(axis=1)
        self.vector_shots_ = self._vector_shots(points, shots)
        make = resample_vectors if self._resampled else cut_vectors
        vectors, point = make(pooled, shots=self.vector_shots_, vectors=self._share(points, shots), rng=rng)
        bounds = 1 / (self.vector_shots_ * self.response_.fisher(points) + 1e-300)
        return FeatureVectors(_frequencies(vectors), points[point], bounds[point], self.theta_range_)

    def _vector_shots(self, points: Floats, shots: Ints) -> int:
        if self._from_data:
            fisher = np.median(self.response_.fisher(self.domain_.grid(101)))
            return default_vector_shots(points, shots, float(fisher))
        return int(self.vector_shots or max(np.sqrt(np.median(shots)), shots.sum() / _PAPERS_VECTORS, 1))

    def _share(self, points: Floats, shots: Ints) -> Ints:
        """M_j: how many vectors each point gives."""
        available = shots // self.vector_shots_
        prior = self.prior if isinstance(self.prior, Prior) else Prior.from_weights(points, shots)
        shares = prior.shares(points)
        if self._from_data:
            total = min(
                _VECTORS_A_POINT * len(points), _MOST_VECTORS, MAX_CELLS // (10 * self.n_features_in_)
            )
        elif self.vectors:
            total = self.vectors * len(points)
        else:
            # As many as leave the prior's favourite point with none of its shots unused.
            total = round(available[shares.argmax()] / shares.max())
        vectors = share_shots(points, min(total, 10**15), prior)
        vectors = vectors if self._resampled else np.minimum(vectors, available)
        if np.count_nonzero(vectors) < 2:
            raise TooFewShotsError(
                f"Fewer than two points give a vector of {self.vector_shots_:,} shots (the fullest has "
                f"{shots.max():,}); lower 'vector_shots', widen the prior, or set 'bootstrap' and 'vectors'."
            )
        if vectors.sum() * self.n_features_in_ > MAX_CELLS:
            raise InputError(
                f"{vectors.sum():,} vectors of {self.n_features_in_} outcomes are more than {MAX_CELLS:,} "
                "numbers; lower 'vectors', or raise 'vector_shots'."
            )
        return vectors

    def _each(self, counts: Ints) -> Floats:
        estimates = [predict(model.network, _frequencies, counts) for model in self.models_]
        return np.clip(estimates, *self.theta_range_)

    def _predict(self, counts: Ints) -> Floats:
        return self._each(counts).mean(axis=0)

    def _state(self) -> dict[str, Any]:
        models = [
            {"network": weights_to_json(m.network), "costs": m.costs.tolist(), "overfitted": m.overfitted}
            for m in self.models_
        ]
        return {"models": models, **{name: getattr(self, name) for name in _FINDINGS}}

    def _restore(self, state: dict[str, Any]) -> None:
        self.models_ = []
        for saved in state["models"]:
            network = adam_regressor(self.batch_size)
            with_weights(network, saved["network"]["weights"], saved["network"]["biases"])
            self.models_.append(TrainedNetwork(network, np.array(saved["costs"]), saved["overfitted"]))
        for name in _FINDINGS:
            setattr(self, name, state[name])


def _first_to_reach(
    train: Callable[..., TrainedNetwork],
    sizes: Sequence[Sequence[int]],
    seed: np.random.SeedSequence,
    bound: float | None,
) -> TrainedNetwork:
    """The first of ``sizes`` that reaches the bound (the paper's Fig. 10), or else the best."""
    tried = []
    for layers in sizes:
        tried.append(train(layers, seed))
        if tried[-1].cost <= REACHED * (bound or 0):
            break
    return min(tried, key=lambda model: model.cost)


def _frequencies(counts: Ints) -> Floats:
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
