"""The ``[grid]`` table of a job file: the angles, delays or counts at which a sensor is calibrated."""

import re
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from calib_hw.calibration.inference.priors import share_shots
from calib_hw.data.angles import parse_angle, refuse_possible_degrees
from calib_hw.data.experiment import Setting
from calib_hw.errors import InputError, naming
from calib_hw.job_file.base import JobTable, ShotCount
from calib_hw.job_file.estimator import PriorTable

MIN_POINTS, MAX_POINTS = 3, 20_000
_SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "ps": 1e-12}
_TIME = re.compile(rf"\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d\d?)?)\s*({'|'.join(_SECONDS_IN)})\s*")


def _as_far_as_known(value: Any) -> Any:
    """A number, but for a time or a large whole number, whose meaning the circuit has yet to decide."""
    typed = isinstance(value, int | str) and len(str(value)) < 100
    if typed and (_TIME.fullmatch(str(value)) or re.fullmatch(r"\s*[+-]?\d{2,9}\s*", str(value))):
        return value
    return parse_angle(value)


def _in_unit(value: float | str, unit: str) -> float:
    """A point of the grid as a value of a parameter that has this unit."""
    if time := _TIME.fullmatch(str(value)):
        if unit not in _SECONDS_IN:
            kind = {"rad": "an angle", "": "a number of repetitions"}.get(unit, f"a delay in {unit}")
            raise InputError(f"{value!r} is a time, but the circuit's parameter is {kind}; give a number.")
        return float(time[1]) * (_SECONDS_IN[time[2]] / _SECONDS_IN[unit])
    if unit == "rad":
        refuse_possible_degrees(value)
    return float(value)


Point = Annotated[float | int | str, BeforeValidator(_as_far_as_known)]


class GridTable(JobTable):
    """Evenly spaced ``points`` from ``start`` to ``stop``, both included, or the list ``theta``.

    ``shots`` is for each point. With a ``prior`` it is their mean, and the prior shares them out.
    """

    start: Point | None = None
    stop: Point | None = None
    points: Annotated[int, Field(ge=MIN_POINTS, le=MAX_POINTS)] = 50
    theta: Annotated[tuple[Point, ...], Field(min_length=MIN_POINTS, max_length=MAX_POINTS)] | None = None
    shots: ShotCount = 10_000
    prior: PriorTable | None = None

    @model_validator(mode="after")
    def _is_given_one_way(self) -> Self:
        if self.theta and (both := sorted({"start", "stop", "points"} & self.model_fields_set)):
            raise InputError(f"'theta' lists the points, so '{both[0]}' has no use; remove one of them.")
        return self

    def settings(
        self, circuit: str, default_range: tuple[float, float] | None, unit: str = "rad"
    ) -> tuple[Setting, ...]:
        """One setting for each point, in ``unit``. An end that is not given comes from ``default_range``."""
        with naming("grid"):
            if self.theta:
                theta = np.unique([_in_unit(value, unit) for value in self.theta])
            else:
                theta = np.linspace(*self._ends(default_range, unit), self.points)
        shots = np.full(len(theta), self.shots)
        if self.prior:
            shots = share_shots(theta, int(shots.sum()), self.prior.build())
        return tuple(Setting(circuit, (float(at),), int(n)) for at, n in zip(theta, shots, strict=True) if n)

    def _ends(self, default_range: tuple[float, float] | None, unit: str) -> tuple[float, float]:
        low, high = default_range or (0.0, None)
        start = low if self.start is None else _in_unit(self.start, unit)
        stop = high if self.stop is None else _in_unit(self.stop, unit)
        if stop is None:
            raise InputError("This circuit has no default range; give 'start' and 'stop'.")
        if start >= stop:
            raise InputError(f"It runs from {start:g} to {stop:g}; make 'stop' greater than 'start'.")
        return start, stop
