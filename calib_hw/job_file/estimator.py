"""The ``[estimator]`` table of a job file."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, model_validator

from calib_hw.calibration.inference.priors import Prior
from calib_hw.errors import InputError
from calib_hw.job_file.base import Angle, ShotCount, Table

_PRIOR_KEYS = {
    "flat": (),
    "gaussian": ("mean", "width"),
    "step": ("low", "high"),
    "weights": ("theta", "weights"),
}
_DIRECT_KEYS = ("vector_shots", "vectors", "bootstrap", "layers", "batch_size", "epochs", "models")


class PriorTable(Table):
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


class EstimatorTable(Table):
    """Which estimator to fit. The keys from ``vector_shots`` on are those of `DirectNetwork`."""

    method: Literal["mlp", "direct", "mle", "map"] = "mlp"
    range: tuple[Angle, Angle] | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    prior: PriorTable | None = None
    vector_shots: ShotCount | None = None
    vectors: PositiveInt | None = None
    bootstrap: bool | None = None
    layers: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] | None = None
    batch_size: PositiveInt | None = None
    epochs: PositiveInt | None = None
    models: PositiveInt | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> EstimatorTable:
        if self.range and self.range[0] >= self.range[1]:
            raise InputError(
                f"The range runs from {self.range[0]:g} to {self.range[1]:g}; put the low end first."
            )
        if self.method != "direct" and (stray := self._direct_options()):
            raise InputError(
                f"'{next(iter(stray))}' is an option of the method 'direct', not of '{self.method}'; "
                "remove it, or change the method."
            )
        if self.method == "map" and self.prior is None:
            raise InputError("The method 'map' needs a prior; add one, or use 'mle'.")
        if self.method == "mle" and self.prior is not None:
            raise InputError("The method 'mle' takes no prior; remove it, or use 'map'.")
        return self

    def options(self) -> dict[str, Any]:
        """Keywords for `calibrate`."""
        prior = self.prior.build() if self.prior else None
        shared = {"method": self.method, "theta_range": self.range, "seed": self.seed, "prior": prior}
        return shared | self._direct_options()

    def _direct_options(self) -> dict[str, Any]:
        return self.model_dump(include=set(_DIRECT_KEYS), exclude_none=True)
