"""All that is known of one calibrated sensor, in numbers and in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.diagnostics.accuracy import SHOTS, Accuracy, middle
from calib_hw.calibration.diagnostics.blind_spots import blind_spots
from calib_hw.calibration.diagnostics.compare_estimators import EstimatorComparison, evaluate
from calib_hw.calibration.diagnostics.regimes import regime_advice
from calib_hw.calibration.diagnostics.shard_drift import Drift, shard_drift
from calib_hw.data.dataset import Dataset
from calib_hw.fisher.measured.certificate import Certificate, certify_sweep
from calib_hw.wording import with_error

ESTIMATOR_NAMES = {
    "mlp": "network",
    "direct": "direct network",
    "mle": "MLE",
    "map": "MAP estimator",
    "ideal": "ideal model",
}


@dataclass(frozen=True)
class Sensitivity:
    """A calibration's Fisher information per shot, in a few numbers.

    Attributes:
        mean: Over the middle three fifths of the range.
        stderr: Of the mean. Errors along the range are taken to add up, which overstates it a little.
        peak: The greatest running median over a tenth of the range, reached at ``best_theta``, with
            ``peak_stderr``.
        good_range: From the first to the last θ at which that median is at least half the peak.
        dips: The lowest point of each stretch between them on which the fit is below half the peak.
    """

    mean: float
    stderr: float
    peak: float
    peak_stderr: float
    best_theta: float
    good_range: tuple[float, float]
    dips: tuple[float, ...]

    @classmethod
    def of(cls, calibration: Calibration) -> Sensitivity:
        theta = np.linspace(*calibration.theta_range, 401)
        fisher, errors = calibration.fisher(theta), calibration.response.fisher_stderr(theta)
        central = middle(theta, calibration.theta_range)
        # Where a probability nears zero the fit has narrow spikes and notches, which a median passes over.
        smooth = np.median(sliding_window_view(np.pad(fisher, 20, mode="edge"), 41), axis=1)
        best = int(np.argmax(smooth))
        good = np.flatnonzero(smooth >= smooth[best] / 2)
        above = good[fisher[good] >= smooth[best] / 2]
        gaps = [slice(before, after) for before, after in pairwise(above) if after > before + 1]
        return cls(
            mean=float(fisher[central].mean()),
            stderr=float(errors[central].mean()),
            peak=float(smooth[best]),
            peak_stderr=float(errors[best]),
            best_theta=float(theta[best]),
            good_range=(float(theta[good[0]]), float(theta[good[-1]])),
            dips=tuple(float(theta[gap][fisher[gap].argmin()]) for gap in gaps),
        )


@dataclass(frozen=True, eq=False)
class Assessment:
    """A calibration, and the tests of it on the counts that it was made from.

    Attributes:
        certificate: None unless the encoding is a known collective rotation.
        advice: The regime conditions that apply, and the drifts that the sensor cannot see.
    """

    data: Dataset
    calibration: Calibration
    sensitivity: Sensitivity
    evaluation: EstimatorComparison
    drift: Drift
    certificate: Certificate | None
    advice: tuple[str, ...]

    @property
    def verdict(self) -> tuple[str, ...]:
        """The range, the precision, the distance from the CRB, the gain over the SQL, then the caveats."""
        return (
            *self._on_sensitivity(),
            self._on_accuracy(),
            *self._on_sql(),
            *([self.drift.statement] if self.drift.detected else []),
            *self.calibration.notes,
        )

    def summary(self) -> dict[str, Any]:
        """The same for scripts. docs/formats.md lists the fields."""
        found, sweep = self.sensitivity, self.data.sweep
        return {
            "method": self.calibration.method,
            "name": sweep.name,
            "unit": sweep.unit,
            "theta_range": self.calibration.theta_range,
            "fisher": asdict(found),
            "precision_per_shot": found.mean**-0.5,
            "sql": sweep.sql,
            "gain_over_sql": sweep.sql
            and {"value": found.mean / sweep.sql, "stderr": found.stderr / sweep.sql},
            "mse_over_crb": _scores(self.evaluation.headline),
            "accuracy": [_scores(result) for result in self.evaluation.results],
            "certificate": self.certificate and asdict(self.certificate),
            "drift": self.drift.summary(),
            "response": self.calibration.response.description,
            "dispersion": self.calibration.response.dispersion,
            "notes": self.calibration.notes,
            "advice": self.advice,
        }

    def _on_sensitivity(self) -> Iterator[str]:
        found, (low, high) = self.sensitivity, self.calibration.theta_range
        name, unit = self.data.sweep.name, f" {self.data.sweep.unit}".rstrip()
        sharpest = ""
        if found.good_range != (low, high):
            sharpest = ", and keeps at least half its peak information from {:.3g} to {:.3g}".format(
                *found.good_range
            )
        if found.dips:
            places = ", ".join(f"{dip:.3g}" for dip in found.dips[:6]) + ", ..." * (len(found.dips) > 6)
            sharpest += f", but for {'dips' if found.dips[1:] else 'a dip'} near {places}"
        yield f"The sensor reads {name} from {low:.4g} to {high:.4g}{unit}{sharpest}."
        expected = self.evaluation.series(self.calibration.method, measured=False)[SHOTS.index(1000)]
        per = "" if unit in ("", " rad") else f" /{unit}²"
        yield (
            f"Its Fisher information per shot is {with_error(found.mean, found.stderr)}{per} in mid-range, "
            f"and {with_error(found.peak, found.peak_stderr)} at its peak. That is a precision of "
            f"{found.mean**-0.5:.3g}{unit} per shot. Estimates from 1,000 shots are predicted to err by "
            f"{expected.rms_error:.2g}{unit} (RMS)."
        )

    def _on_accuracy(self) -> str:
        result, method = self.evaluation.headline, self.calibration.method
        basis = "measured on held-out shots" if result.measured else "predicted from the fitted response"
        score = (
            with_error(result.score, result.score_stderr) if result.measured else f"about {result.score:,.1f}"
        )
        sentence = (
            f"With {result.shots:,} shots an estimate, the {ESTIMATOR_NAMES[method]}'s mean square error is "
            f"{score} times the Cramér-Rao bound ({basis})."
        )
        predicted = self.evaluation.series(method, measured=False)
        limited = [each for each in predicted if each.shots > result.shots and each.score > 1.5]
        if limited and limited[0].shots < SHOTS[-1]:
            sentence += f" At {limited[0].shots:,} shots it is predicted to be {limited[0].score:,.1f} times."
        return sentence

    def _on_sql(self) -> Iterator[str]:
        if (sql := self.data.sweep.sql) is None:
            remedy = (
                "import again with --sql"
                if self.data.sweep.source == "imported"
                else "set sql under [sensor]"
            )
            yield f"No comparison with the standard quantum limit, which is unknown here; {remedy}."
            return
        found = self.sensitivity
        mean, peak = (
            with_error(found.mean / sql, found.stderr / sql),
            with_error(found.peak / sql, found.peak_stderr / sql),
        )
        yield (
            f"In mid-range the information is {mean} times the standard quantum limit of {sql:g} "
            f"({10 * np.log10(found.mean / sql):+z.1f} dB), and at its peak {peak} times."
        )
        if self.certificate:
            yield self.certificate.statement


def assess(data: Dataset, calibration: Calibration, *, seed: int = 0) -> Assessment:
    """Test a calibration on the dataset that it was made from."""
    options = calibration.estimator.get_params()
    regimes = regime_advice(
        calibration.response,
        data.theta,
        data.shots,
        theta_range=calibration.theta_range,
        method=calibration.method,
        prior=options["prior"],
        vector_shots=options.get("vector_shots"),
    )
    return Assessment(
        data=data,
        calibration=calibration,
        sensitivity=Sensitivity.of(calibration),
        evaluation=evaluate(data, calibration, seed=seed),
        drift=shard_drift(data, calibration.response),
        certificate=certify_sweep(data, seed=seed),
        advice=(*regimes, *blind_spots(calibration)),
    )


def _scores(result: Accuracy) -> dict[str, Any]:
    fields = ("estimator", "shots", "measured", "estimates", "score", "score_stderr", "rms_error")
    return {name: getattr(result, name) for name in fields}
