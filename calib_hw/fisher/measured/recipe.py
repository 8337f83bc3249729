"""What a Fisher job stores beside its counts, so that they can be analysed with no circuit at hand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, TypeAdapter

from calib_hw.data.store.records import Record, T
from calib_hw.errors import naming
from calib_hw.fisher.measured.differences import DifferenceRecipe
from calib_hw.fisher.measured.generator_variance import GeneratorRecipe
from calib_hw.fisher.measured.methods import OVERLAPS
from calib_hw.fisher.measured.overlap_curvature import OverlapRecipe
from calib_hw.fisher.measured.randomised import RandomisedRecipe
from calib_hw.fisher.measured.spin_squeezing import SqueezingRecipe
from calib_hw.fisher.measured.sweep import SweepRecipe

if TYPE_CHECKING:
    from calib_hw.fisher.measured.planner import Planner

MethodRecipe = (
    SweepRecipe | DifferenceRecipe | OverlapRecipe | GeneratorRecipe | RandomisedRecipe | SqueezingRecipe
)

_PLANS: dict[str, Callable[[Planner], MethodRecipe]] = {
    "sweep": SweepRecipe.plan,
    "parameter_shift": DifferenceRecipe.parameter_shift,
    "finite_difference": DifferenceRecipe.finite_difference,
    "generator_variance": GeneratorRecipe.plan,
    "randomised": RandomisedRecipe.plan,
    "squeezing": SqueezingRecipe.plan,
}


@dataclass(frozen=True)
class Recipe:
    """What a job's settings mean. The first four fields are those of `FisherResult`."""

    parameters: list[str]
    at: list[float]
    direction: list[float] | None
    sql: float | None
    methods: dict[str, Annotated[MethodRecipe, Field(discriminator="analysis")]]


@dataclass(frozen=True)
class ExactValues:
    """What the analysis needs to know of the compiled circuits.

    Attributes:
        exact: Computed matrices, as in `FisherResult`.
        wiring: For each circuit, the physical qubit that each of the first copy's bits reads.
        not_computed: Why a matrix is missing from ``exact``, by its name.
    """

    exact: dict[str, list[list[float]]] = field(default_factory=dict)
    wiring: dict[str, list[int]] = field(default_factory=dict)
    not_computed: dict[str, str] = field(default_factory=dict)


def plan_method(method: str, planner: Planner) -> MethodRecipe:
    """Ask ``planner`` for the settings of one of `METHODS`, and return how to analyse them."""
    name, _, rule = method.partition(".")
    with naming(f"fisher: '{method}'"):
        return (
            OverlapRecipe.plan(planner, name, rule or "sweep") if name in OVERLAPS else _PLANS[name](planner)
        )


def _record(name: str, kind: type[T]) -> Record[T]:
    adapter = TypeAdapter(kind)
    return Record(name, adapter.validate_python, partial(adapter.dump_python, mode="json"))


RECIPE = _record("recipe", Recipe)
REFERENCES = _record("references", ExactValues)
