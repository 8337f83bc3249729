"""A calibrated sensor: the response, an estimator, and the error bars, in one object that can be saved."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calib_hw.calibration.diagnostics.notes import write_notes
from calib_hw.calibration.estimators.base import Estimator
from calib_hw.calibration.estimators.methods import check_options, estimator_class
from calib_hw.calibration.inference.identifiable_range import choose_range, named_range
from calib_hw.calibration.inference.intervals import ErrorBars, Estimate
from calib_hw.calibration.inference.priors import Prior
from calib_hw.calibration.response.response import Response, fit_response
from calib_hw.data.arrays import Floats
from calib_hw.data.atomic_write import replacing
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Sweep
from calib_hw.data.formats.objects import count_matrix
from calib_hw.errors import InputError
from calib_hw.wording import with_unit

FORMAT = 1
FILE_NAME = "calibration.json"


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What `calibrate` learnt about a sensor.

    Attributes:
        estimator: The fitted scikit-learn estimator.
        method: Its name: "mlp", "direct", "mle" or "map".
        sweep: What was swept, and where the counts came from.
        notes: Caveats that belong beside any result, in plain sentences.
    """

    estimator: Estimator
    method: str
    sweep: Sweep
    notes: tuple[str, ...]

    @property
    def response(self) -> Response:
        return self.estimator.response_

    @property
    def theta_range(self) -> tuple[float, float]:
        """The range to which estimates are limited."""
        return self.estimator.theta_range_

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The order of the columns in an array of counts."""
        return self.response.outcomes

    def fisher(self, theta: ArrayLike) -> Floats:
        """The classical Fisher information per shot at each θ. The CRB for ν shots is 1/(νF)."""
        return self.response.fisher(theta)

    def estimate(self, counts: Any) -> Estimate:
        """θ, with a standard error, a 95% interval and a flag, for each count vector.

        Args:
            counts: An (n, D) array in the order of `outcomes`, Qiskit count dictionaries, or a BitArray.
                Bitstrings are merged by the sensor's readout.
        """
        matrix, unseen = count_matrix(counts, self.outcomes, self.sweep.readout)
        return self._error_bars.around(self.estimator.predict, matrix, unseen)

    def save(self, path: str | Path) -> None:
        """Write one JSON file, from which `load` gives identical estimates."""
        fields = {
            "format": FORMAT,
            "method": self.method,
            "sweep": asdict(self.sweep),
            "notes": self.notes,
            "response": self.response.to_json(),
            "estimator": self.estimator.to_json(),
        }
        target = _file(path)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as draft:
                draft.write_text(json.dumps(fields, default=lambda value: value.tolist()), encoding="utf-8")
        except OSError as error:
            raise InputError(
                f"{target} cannot be written ({error.strerror}); choose another place."
            ) from error

    @classmethod
    def load(cls, path: str | Path) -> Calibration:
        """Read a saved calibration, given its file or the run folder that holds it."""
        source = _file(path)
        try:
            fields = json.loads(source.read_bytes())
            if (version := fields["format"]) == FORMAT:
                response = Response.from_json(fields["response"])
                estimator = estimator_class(fields["method"]).from_json(fields["estimator"], response)
                estimator.predict(np.ones(len(response.outcomes), dtype=int))
                return cls(
                    estimator, fields["method"], Sweep.from_json(fields["sweep"]), tuple(fields["notes"])
                )
        except OSError as error:
            raise InputError(
                f"{source} cannot be read ({error.strerror}); 'run' or 'replay' saves a calibration."
            ) from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{source} is damaged or is no calibration; 'replay' makes it again.") from error
        raise InputError(
            f"{source} has format {version!r}, and this version reads {FORMAT}; upgrade calib-hw."
        )

    def __repr__(self) -> str:
        low, high = self.theta_range
        typical = np.median(self.fisher(np.linspace(low, high, 201)))
        simulated = ", from simulated counts" * (self.sweep.source == "simulated")
        span = with_unit(f"{low:.4g} to {high:.4g}", self.sweep)
        verdict = (
            f"Calibration ({self.method}{simulated}) of {self.sweep.name} from {span}.",
            f"The response is {self.response.description}.",
            f"Its median Fisher information is {typical:.3g} a shot, so ν shots give at best "
            f"{with_unit(f'{typical**-0.5:.3g}/√ν', self.sweep)}.",
        )
        return "\n".join((*verdict, *self.notes))

    @cached_property
    def _error_bars(self) -> ErrorBars:
        return ErrorBars(self.response, self.theta_range)


def calibrate(
    data: Dataset,
    method: str = "mlp",
    theta_range: Sequence[float | str] | None = None,
    seed: int = 0,
    *,
    prior: Prior | None = None,
    **options: Any,
) -> Calibration:
    """Fit the response of a sweep, and train an estimator of θ on it.

    Args:
        data: Counts at known values of θ.
        method: "mlp" (a network trained on draws from the response), "direct" (the network of Nolan et al.,
            trained on the counts), "mle" or "map".
        theta_range: The range of the estimates. By default it is the widest identifiable branch. The response
            is fitted to every point either way.
        seed: For training.
        prior: What is believed about θ beforehand. "mle" takes none.
        options: Further parameters of the method's estimator.

    Raises:
        InputError: If the response is flat, the sweep has fewer than three points, or the range lies off it.
    """
    check_options(method, prior, options)
    named = named_range(theta_range, data.theta, data.sweep)
    response = fit_response(data, covering=named)
    chosen = choose_range(response, named, prior=prior, preferred=data.sweep.theta_range)
    measured = data.shots > 0
    estimator = estimator_class(method)(
        response=response, theta_range=chosen, prior=prior, seed=seed, **options
    )
    estimator.fit(data.counts[measured], data.theta[measured])
    notes = write_notes(data, response, chosen, named=bool(named)) + estimator.notes()
    return Calibration(estimator, method, data.sweep, notes)


def _file(path: str | Path) -> Path:
    return Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
