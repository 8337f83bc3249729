"""All that is known of one calibrated sensor: its information, its estimators' accuracy and its drift."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from calib_hw.calibration.accuracy.accuracy import SHOTS, Accuracy, useful_shots
from calib_hw.calibration.accuracy.advice import regime_advice
from calib_hw.calibration.accuracy.blind_spots import blind_spots
from calib_hw.calibration.accuracy.compare_estimators import EstimatorComparison, evaluate
from calib_hw.calibration.accuracy.information_and_gain import (
    Gain,
    Sensitivity,
    gain_over_sql,
    sql_per_shot,
)
from calib_hw.calibration.accuracy.tested_points import (
    diagonal,
    dispersion,
    information,
    middle_domain,
    variance_bounds,
)
from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.drift.shard_drift import Drift, shard_drift
from calib_hw.calibration.inference.priors import marginals
from calib_hw.data.arrays import Floats
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Domain
from calib_hw.data.store.records import QuantumBounds
from calib_hw.fisher.measured.certificate import Certificate, certify_sweep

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


@dataclass(frozen=True, eq=False)
class Assessment:
    """A calibration, and the tests of it on the counts that it was made from.

    Attributes:
        evaluation: The estimator's accuracy, beside that of its references.
        gain: None where the SQL is unknown, or the angle is not known well enough to claim one.
        certificate: None unless the encoding is a known collective rotation, in one circuit.
        advice: The regime conditions that apply, and the drifts that the sensor cannot see.
    """

    data: Dataset
    calibration: Calibration
    sensitivity: Sensitivity
    evaluation: EstimatorComparison
    gain: Gain | None
    weighted_error: WeightedError
    drift: Drift
    certificate: Certificate | None
    advice: tuple[str, ...]

    @property
    def useful_shots(self) -> float | None:
        """The shots of an estimate beyond which more help little. None if a million still help."""
        predictions = [
            result for result in self.evaluation.later(self.calibration.method) if result.shots in SHOTS
        ]
        return useful_shots(predictions, self.calibration.domain.width**-2)

    def summary(self) -> dict[str, Any]:
        """For scripts. docs/reference/stored-formats.md lists the fields."""
        sweep = self.data.sweep
        return {
            "method": self.calibration.method,
            "name": sweep.name,
            "unit": sweep.unit,
            "unknowns": [asdict(axis) | {"circular": axis.circular} for axis in self.calibration.domain.axes],
            "circuits": list(self.calibration.response.circuits),
            "theta_range": self.calibration.theta_range,
            "fisher": asdict(self.sensitivity),
            "precision_per_shot": self.sensitivity.mean**-0.5,
            "sql": sql_per_shot(self.calibration),
            "gain_over_sql": self.gain and self.gain.summary(),
            "mse_over_crb": _scores(self.evaluation.headline),
            "weighted_error": asdict(self.weighted_error),
            "accuracy": [_scores(result) for result in self.evaluation.results],
            "wander": self.calibration.wander is not None,
            "accuracy_after_wander": [_scores(result) for result in self.evaluation.wandering],
            "useful_shots": self.useful_shots,
            "certificate": self.certificate and asdict(self.certificate),
            "drift": self.drift.summary(),
            "response": self.calibration.response.description,
            "dispersion": dispersion(self.calibration.response),
            "notes": self.calibration.notes,
            "advice": self.advice,
        }


def assess(
    data: Dataset,
    calibration: Calibration,
    *,
    seed: int = 0,
    copies: int = 1,
    bounds: QuantumBounds | None = None,
    shots: int | None = None,
) -> Assessment:
    """Test a calibration on the dataset that it was made from, as one chosen from this many ``copies``.

    ``bounds`` are those of the noiseless circuit, where it is known and has several unknowns. ``shots``
    is the ν at which to judge it.
    """
    single = len(calibration.domain) == 1
    regimes: tuple[str, ...] = ()
    if single:
        regimes = regime_advice(
            calibration.response,
            data.theta,
            data.shots,
            theta_range=calibration.theta_range,
            method=calibration.method,
            prior=marginals(calibration.estimator.prior, 1)[0],
            vector_shots=getattr(calibration.estimator, "vector_shots_", None),
        )
    sensitivity = Sensitivity.of(calibration, copies=copies)
    evaluation = evaluate(data, calibration, seed=seed, shots=shots)
    return Assessment(
        data=data,
        calibration=calibration,
        sensitivity=sensitivity,
        evaluation=evaluation,
        gain=gain_over_sql(calibration, evaluation.headline, sensitivity, copies=copies),
        weighted_error=WeightedError.of(
            calibration, evaluation.headline, evaluation.tested, data.domain, bounds
        ),
        drift=shard_drift(data, calibration.response),
        certificate=certify_sweep(data, seed=seed, copies=copies) if single and not data.circuits else None,
        advice=(*regimes, *blind_spots(calibration)),
    )


def _scores(result: Accuracy) -> dict[str, Any]:
    fields = (
        "estimator",
        "shots",
        "measured",
        "estimates",
        "score",
        "score_stderr",
        "rms_error",
        "rms_stderr",
    )
    return {name: getattr(result, name) for name in fields}
