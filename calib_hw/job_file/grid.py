"""The ``[grid]`` table of a job file: the angles at which a sensor is calibrated."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from calib_hw.calibration.inference.priors import share_shots
from calib_hw.data.experiment import Setting
from calib_hw.errors import InputError
from calib_hw.job_file.base import Angle, JobTable, ShotCount
from calib_hw.job_file.estimator import PriorTable

MIN_POINTS, MAX_POINTS = 3, 20_000


class GridTable(JobTable):
    """Evenly spaced ``points`` from ``start`` to ``stop``, both included, or the list ``theta``.

    ``shots`` is for each point. With a ``prior`` it is their mean, and the prior shares them out.
    """

    start: Angle | None = None
    stop: Angle | None = None
    points: Annotated[int, Field(ge=MIN_POINTS, le=MAX_POINTS)] = 50
    theta: Annotated[tuple[Angle, ...], Field(min_length=MIN_POINTS, max_length=MAX_POINTS)] | None = None
    shots: ShotCount = 10_000
    prior: PriorTable | None = None

    @model_validator(mode="after")
    def _is_given_one_way(self) -> Self:
        if self.theta and (both := sorted({"start", "stop", "points"} & self.model_fields_set)):
            raise InputError(f"'theta' lists the points, so '{both[0]}' has no use; remove one of them.")
        return self

    def settings(self, circuit: str, default_range: tuple[float, float] | None) -> tuple[Setting, ...]:
        """One setting for each point. An end that is not given comes from ``default_range``."""
        theta = np.unique(self.theta) if self.theta else np.linspace(*self._ends(default_range), self.points)
        shots = np.full(len(theta), self.shots)
        if self.prior:
            shots = share_shots(theta, int(shots.sum()), self.prior.build())
        return tuple(Setting(circuit, (float(at),), int(n)) for at, n in zip(theta, shots, strict=True) if n)

    def _ends(self, default_range: tuple[float, float] | None) -> tuple[float, float]:
        low, high = default_range or (0.0, None)
        start, stop = low if self.start is None else self.start, high if self.stop is None else self.stop
        if stop is None:
            raise InputError("grid: This circuit has no default range; give 'start' and 'stop'.")
        if start >= stop:
            raise InputError(f"grid: It runs from {start:g} to {stop:g}; make 'stop' greater than 'start'.")
        return start, stop
