"""The values that the unknowns may take, and what else is known about a sweep beside its counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from calib_hw.data.arrays import Bools, Floats
from calib_hw.errors import InputError, suggest

if TYPE_CHECKING:
    from calib_hw.data.tally import Readout

Range = tuple[float, float]
MAX_UNKNOWNS = 4
SENSOR = "sensor"  # the name of a sensor's circuit, where it has only one


@dataclass(frozen=True)
class Axis:
    """One unknown, from ``low`` to ``high`` in its unit. An axis that spans its period is a circle."""

    low: float
    high: float
    name: str = "theta"
    unit: str = "rad"
    period: float | None = None

    @property
    def range(self) -> Range:
        return self.low, self.high

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def circular(self) -> bool:
        return self.period is not None and abs(self.width / self.period - 1) < 1e-9

    def over(self, low: float, high: float) -> Axis:
        """The same quantity on another range."""
        return replace(self, low=float(low), high=float(high))


@dataclass(frozen=True)
class Domain:
    """The p unknowns of a sensor. Points have shape (n, p), or (n,) where p is 1."""

    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, ranges: Domain | Range | Sequence[Range]) -> Domain:
        """From one range, or one for each unknown. A domain is returned as it is."""
        if isinstance(ranges, Domain):
            return ranges
        return cls(tuple(Axis(low, high) for low, high in np.reshape(ranges, (-1, 2)).tolist()))

    @classmethod
    def from_json(cls, axes: Sequence[dict[str, Any]]) -> Domain:
        return cls(tuple(Axis(**axis) for axis in axes))

    def __len__(self) -> int:
        return len(self.axes)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def ranges(self) -> Range:
        """(low, high) for one unknown, and a tuple of those for several."""
        return self.axes[0].range if len(self) == 1 else cast(Range, tuple(axis.range for axis in self.axes))

    @cached_property
    def low(self) -> Floats:
        return np.array([axis.low for axis in self.axes])

    @cached_property
    def high(self) -> Floats:
        return np.array([axis.high for axis in self.axes])

    @cached_property
    def width(self) -> Floats:
        return self.high - self.low

    @cached_property
    def circular(self) -> Bools:
        return np.array([axis.circular for axis in self.axes])

    def over(self, low: Floats, high: Floats) -> Domain:
        """The same quantities between other corners, each of shape (p,)."""
        return Domain(tuple(axis.over(*ends) for axis, *ends in zip(self.axes, low, high, strict=True)))

    def overlap(self, other: Domain) -> Domain:
        """The part that lies in ``other`` too. If there is none, some ``width`` is zero or negative."""
        return self.over(np.maximum(self.low, other.low), np.minimum(self.high, other.high))

    def keeping_circles_of(self, other: Domain) -> Domain:
        """With each axis a circle only where it is one in ``other`` too, and no wider than that circle."""
        pairs = zip(self.axes, other.axes, strict=True)
        return Domain(
            tuple(
                theirs if theirs.circular and ours.width >= theirs.width else replace(ours, period=None)
                for ours, theirs in pairs
            )
        )

    def at(self, shares: Floats) -> Floats:
        """The points at ``shares`` (n, p) of the way from each low end to its high end."""
        return as_theta(self.low + shares * self.width)

    def grid(self, side: int) -> Floats:
        """``side`` points along each axis, its ends included. The last axis varies fastest."""
        return self.at(np.indices([side] * len(self)).reshape(len(self), -1).T / (side - 1))

    def centres(self, sides: Sequence[int]) -> Floats:
        """The centres of a grid of cells, with ``sides`` of them along each axis. The last varies fastest."""
        return self.at((np.indices(sides).reshape(len(self), -1).T + 0.5) / sides)

    def spread(self, count: float) -> Floats:
        """About ``count`` `centres`, with equally many along each axis and at least two."""
        return self.centres([max(round(count ** (1 / len(self))), 2)] * len(self))

    def contains(self, points: Floats) -> Bools:
        """Whether each point lies within the ends of every axis. A circle has no ends."""
        points = points.reshape(len(points), -1)
        return np.all((self.low <= points) & (points <= self.high) | self.circular, axis=1)

    def confine(self, points: Floats) -> Floats:
        """Points wrapped onto each circle, and held within the ends of every other axis."""
        if self.circular.any():
            points = np.where(self.circular, self.low + (points - self.low) % self.width, points)
        return np.clip(points, self.low, self.high)

    def difference(self, points: Floats, others: Floats) -> Floats:
        """``points − others``, the short way round each circle."""
        gaps = points - others
        return gaps - self.circular * self.width * np.rint(gaps / self.width) if self.circular.any() else gaps

    def at_end(self, points: Floats, *, towards: Floats) -> Bools:
        """Whether each coordinate is at the end to which ``towards`` points. A circle has no ends."""
        return np.where(towards < 0, points <= self.low, points >= self.high) & ~self.circular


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
        least_period: The ideal circuit's shortest period, where it is known.
        mirror: An angle about which the ideal circuit's response is symmetric, if there is one.
        axes: Where several quantities were swept, each one's name, unit and period. The fields ``name``,
            ``unit``, ``period`` and ``theta_range`` then say nothing.
        circuit_sql: Where there are several circuits, each one's name and its own ``sql``, if all are known.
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
    least_period: float | None = None
    mirror: float | None = None
    axes: tuple[Axis, ...] = ()
    circuit_sql: tuple[tuple[str, float], ...] = ()

    def __post_init__(self) -> None:
        if self.angle_tolerance is not None:
            object.__setattr__(self, "angle_tolerance", checked_angle_tolerance(self.angle_tolerance))
        elif self.source == "simulated":
            object.__setattr__(self, "angle_tolerance", 0.0)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Sweep:
        """The inverse of ``dataclasses.asdict`` after a trip through JSON."""
        limits = fields.get("theta_range")
        axes = Domain.from_json(fields.get("axes", ())).axes
        circuit_sql = tuple(map(tuple, fields.get("circuit_sql", ())))
        return cls(
            **{**fields, "theta_range": limits and tuple(limits), "axes": axes, "circuit_sql": circuit_sql}
        )

    @property
    def names(self) -> tuple[str, ...]:
        """Of every swept quantity."""
        return tuple(axis.name for axis in self.axes) or (self.name,)

    def domain(self, points: Floats) -> Domain:
        """The swept quantities over the extent of ``points``.

        A sweep that stops within two steps of a whole stated period is extended to it.
        """
        quantities, axes = self.axes or [Axis(0, 0, self.name, self.unit, self.period)], []
        for axis, values in zip(quantities, points.reshape(len(points), -1).T, strict=True):
            low, high = values.min(), values.max()
            step = np.diff(np.unique(values)).max(initial=0)
            if axis.period and 0.75 * axis.period <= high - low and low + axis.period <= high + 2 * step:
                high = low + axis.period if self.axes else max(high, low + axis.period)
            axes.append(axis.over(low, high))
        return Domain(tuple(axes))


def as_theta(points: Floats) -> Floats:
    """Points (n, p) in the shape that analyses take, which is (n,) for one unknown."""
    return points[:, 0] if points.shape[1] == 1 else points


def by_unknown(given: Any, names: Sequence[str], what: str) -> list[Any]:
    """One value for each unknown, from a sequence in order or a mapping by name. One left out is None."""
    if isinstance(given, Mapping):
        if unknown := [name for name in given if name not in names]:
            raise InputError(
                f"There is a {what} for '{unknown[0]}', which is not swept; {suggest(str(unknown[0]), names)}"
            )
        return [given.get(name) for name in names]
    if len(names) == 1:
        return [given]
    if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != len(names):
        raise InputError(f"Give a {what} for each of {', '.join(names)}, in that order or by name.")
    return list(given)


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
        circuits: Where there are several, the circuit of each column. Each circuit's probabilities add up to
            one, and ``fisher`` has a column for each circuit.
    """

    theta: Floats
    outcomes: tuple[str, ...]
    probabilities: Floats
    fisher: Floats
    circuits: tuple[str, ...] = ()

    def of_circuit(self, name: str) -> ResponseTable:
        columns = np.equal(self.circuits, name)
        fisher = self.fisher[:, list(dict.fromkeys(self.circuits)).index(name)]
        return ResponseTable(
            self.theta, tuple(compress(self.outcomes, columns)), self.probabilities[:, columns], fisher
        )

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> ResponseTable:
        theta, probabilities, fisher = (np.array(fields[key]) for key in ("theta", "probabilities", "fisher"))
        return cls(theta, tuple(fields["outcomes"]), probabilities, fisher, tuple(fields.get("circuits", ())))
