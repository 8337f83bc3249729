"""The ``[estimator]`` table of a job file."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from calib_hw.calibration.estimators.methods import check_options
from calib_hw.calibration.inference.priors import Prior
from calib_hw.errors import InputError
from calib_hw.job_file.base import Angle, JobTable, ShotCount

_PRIOR_KEYS = {
    "flat": (),
    "gaussian": ("mean", "width"),
    "step": ("low", "high"),
    "weights": ("theta", "weights"),
}


class PriorTable(JobTable):
    """A prior, as in ``prior = { kind = "gaussian", mean = "0.4*pi", width = 0.1 }``."""

    kind: Literal["flat", "gaussian", "step", "weights"]
    mean: Angle | None = None
    width: Angle | None = None
    low: Angle | None = None
    high: Angle | None = None
    theta: tuple[Angle, ...] | None = None
    weights: tuple[float, ...] | None = None

    @model_validator(mode="after")
    def _has_the_keys_of_its_kind(self) -> PriorTable:
        wanted, given = _PRIOR_KEYS[self.kind], self.model_dump(exclude_none=True, exclude={"kind"})
        if set(given) != set(wanted):
            raise InputError(
                f"A {self.kind} prior was given {' and '.join(given) or 'no other key'}; "
                f"give it {' and '.join(wanted) or 'no other key'}."
            )
        self.build()
        return self

    def build(self) -> Prior:
        makers: dict[str, Any] = {
            "flat": Prior,
            "gaussian": Prior.gaussian,
            "step": Prior.step,
            "weights": Prior.from_weights,
        }
        return makers[self.kind](*(getattr(self, key) for key in _PRIOR_KEYS[self.kind]))


class EstimatorTable(JobTable):
    """Which estimator to fit. The keys from ``vector_shots`` on are those of `DirectNetwork`."""

    method: Literal["mlp", "direct", "mle", "map"] = "mlp"
    range: tuple[Angle, Angle] | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    prior: PriorTable | None = None
    vector_shots: ShotCount | None = None
    vectors: int | None = None
    bootstrap: bool | None = None
    layers: tuple[int, ...] | None = None
    batch_size: int | None = None
    epochs: int | None = None
    stop_early: bool | None = None
    models: int | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> EstimatorTable:
        if self.range and self.range[0] >= self.range[1]:
            raise InputError(
                f"The range runs from {self.range[0]:g} to {self.range[1]:g}; put the low end first."
            )
        own = self.model_dump(exclude={"method", "range", "seed", "prior"}, exclude_none=True)
        check_options(self.method, self.options()["prior"], own)
        return self

    def options(self) -> dict[str, Any]:
        """Keywords for `calibrate`."""
        prior = self.prior.build() if self.prior else None
        given = self.model_dump(exclude={"range", "prior"}, exclude_none=True)
        return given | {"theta_range": self.range, "prior": prior}
