"""The weighted mean square error Σ MSE / width² of an estimator, beside the bounds on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from calib_hw.calibration.accuracy.accuracy import Accuracy
from calib_hw.calibration.accuracy.tested_points import (
    diagonal,
    information,
    middle_domain,
    variance_bounds,
)
from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.inference.priors import marginals
from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Domain
from calib_hw.data.store.records import QuantumBounds

_NODES = 400  # over which the information is averaged


@dataclass(frozen=True)
class WeightedError:
    """Values of ν tr(W C), for the errors' second moments C and the weight W = diag(1 / width²) of the sweep.

    Attributes:
        shots: ν.
        achieved: By the estimator, over the middle of the ranges, with its ``stderr``.
        classical: The Cramér-Rao bound of the fitted response, the mean of tr(W F⁻¹) over the middle.
        van_trees: With a prior, ν tr(W (ν ⟨F⟩ + I)⁻¹), for the prior's own information I. It bounds the error
            of any estimator, as a mean over the prior, if the prior fades before the ends of the ranges.
        holevo: The least that any measurement on the noiseless probe allows, over the middle of the sweep.
        quantum: tr(W Q⁻¹) for the quantum Fisher matrix Q. It is at most ``holevo``.
        note: Why either of those two is missing, for a known circuit.
    """

    shots: int
    achieved: float
    stderr: float
    classical: float
    van_trees: float | None = None
    holevo: float | None = None
    quantum: float | None = None
    note: str = ""

    @classmethod
    def of(
        cls,
        calibration: Calibration,
        accuracy: Accuracy,
        tested: Domain,
        swept: Domain,
        bounds: QuantumBounds | None,
    ) -> WeightedError:
        weight, shots = swept.width**-2, accuracy.shots
        classical = variance_bounds(calibration.response, middle_domain(tested).spread(_NODES))
        bounds = bounds or QuantumBounds(np.empty(0))
        quantum = None if bounds.fisher is None else diagonal(np.linalg.pinv(bounds.fisher)).mean(axis=0)
        return cls(
            shots=shots,
            achieved=float(shots * weight @ accuracy.mse),
            # The unknowns' errors may be correlated, so they are added up.
            stderr=float(shots * weight @ accuracy.mse_stderr),
            classical=float(weight @ classical.mean(axis=0)),
            van_trees=_van_trees(calibration, weight, shots),
            holevo=None if bounds.holevo is None else float(bounds.holevo.mean()),
            quantum=None if quantum is None else float(weight @ quantum),
            note=bounds.note,
        )


def _van_trees(calibration: Calibration, weight: Floats, shots: int) -> float | None:
    if calibration.estimator.prior is None:
        return None
    axes = calibration.domain.axes
    priors = marginals(calibration.estimator.prior, len(axes))
    # Points at even quantiles of the prior, so that a plain mean is one over the prior however narrow it is.
    shares = Domain.of([(0, 1)] * len(axes)).spread(_NODES).reshape(-1, len(axes))
    columns = [
        prior.quantiles(axis.range, share) for prior, axis, share in zip(priors, axes, shares.T, strict=True)
    ]
    mean = information(calibration.response, np.column_stack(columns).squeeze()).mean(axis=0)
    of_prior = [prior.information(axis.range) for prior, axis in zip(priors, axes, strict=True)]
    return float(shots * weight @ diagonal(np.linalg.inv(shots * mean + np.diag(of_prior))))
