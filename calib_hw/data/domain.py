"""What is known about a sweep beside its counts."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.errors import InputError

if TYPE_CHECKING:
    from calib_hw.data.tally import Readout


@dataclass(frozen=True)
class Sweep:
    """The swept quantity and the sensor that responded to it.

    Attributes:
        name: What was swept. It need not be an angle.
        unit: Its unit. Angles are always held in "rad".
        readout: How bitstrings were merged into outcomes.
        period: The response's period, where theory or the user states it.
        theta_range: The range on which theory says that the sensor is identifiable.
        sql: Fisher information per shot at the standard quantum limit, where the generator is known or
            declared. It is N for a collective rotation of N qubits.
        collective: Whether the encoding is known to be a collective rotation of ``sql`` qubits.
        device: The backend's name, where known.
        source: Where the counts came from. Every output labels simulated counts.
        angle_tolerance: The most by which the slope of the true angle against the programmed one may differ
            from 1, such as 0.02. It is 0 where the angle is exact, as in a simulation, and None if unknown.
    """

    name: str = "theta"
    unit: str = "rad"
    readout: Readout = "bitstring"
    period: float | None = None
    theta_range: tuple[float, float] | None = None
    sql: float | None = None
    collective: bool = False
    device: str | None = None
    source: Literal["measured", "simulated", "imported"] = "imported"
    angle_tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.angle_tolerance is not None:
            object.__setattr__(self, "angle_tolerance", checked_angle_tolerance(self.angle_tolerance))
        elif self.source == "simulated":
            object.__setattr__(self, "angle_tolerance", 0.0)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Sweep:
        """The inverse of ``dataclasses.asdict`` after a trip through JSON."""
        limits = fields.get("theta_range")
        return cls(**{**fields, "theta_range": limits and tuple(limits)})


def checked_angle_tolerance(tolerance: Any) -> float:
    """`Sweep.angle_tolerance` as a user states it. The limit catches a percentage given as a fraction."""
    if isinstance(tolerance, bool) or not isinstance(tolerance, Real) or not 0 <= float(tolerance) <= 0.5:
        raise InputError(
            f"The angle tolerance must be a fraction from 0 to 0.5, not {tolerance!r:.40}; write 0.02 for 2%."
        )
    return float(tolerance)


@dataclass(frozen=True, eq=False)
class ResponseTable:
    """A circuit's exact response, tabulated finely enough for a spline. Analyses read it without Qiskit.

    Attributes:
        theta: Increasing, shape (g,).
        outcomes: Labels after the readout's reduction, D of them.
        probabilities: Shape (g, D).
        fisher: Classical Fisher information per shot, shape (g,).
    """

    theta: Floats
    outcomes: tuple[str, ...]
    probabilities: Floats
    fisher: Floats

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> ResponseTable:
        theta, probabilities, fisher = (np.array(fields[key]) for key in ("theta", "probabilities", "fisher"))
        return cls(theta, tuple(fields["outcomes"]), probabilities, fisher)
