"""What every reader is told, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from calib_hw.data.arrays import Bools, Floats, Ints
from calib_hw.data.bit_arrays import check_labels
from calib_hw.data.domain import MAX_UNKNOWNS, SENSOR, Sweep
from calib_hw.data.experiment import setting_key
from calib_hw.data.outcomes import in_order
from calib_hw.data.parsing import parse_angle, positions_named
from calib_hw.data.swept_quantity import (
    describe_axis,
    describe_sweep,
    for_each_unknown,
    parse_settings,
    radians_in,
)
from calib_hw.data.tally import Tally
from calib_hw.errors import InputError

MAX_COUNT = 10**12
MAX_POINTS = 100_000
MAX_CIRCUITS = 64
MAX_REPEATS = 10_000
MAX_VECTORS = 20_000_000
# The columns in which an exported table describes its sweep and dates its repeats.
SWEEP_PREFIX = "sweep."
TIME_HEADING = "repeat.time"
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Hints:
    """What a user can say of counts that the counts do not say themselves.

    Attributes:
        name: The swept quantity, which is also the name of its column.
        unit: The unit in which it is written.
        outcomes: The labels of an array's columns, or the names of a wide table's columns of counts.
        shots: The number of shots behind each vector of fractions.
        pubs: The PUBs, or the entries of a list, to keep: positions, or text such as ``"0,4,72-79"``.
        register: The classical register to read. ``"a,b"`` joins two, with a on the right.
        columns: New headings for a table's columns, as ``"n=count"``, or all of them if it has none.
        names: In place of ``name``, the columns of several swept quantities. ``unit`` may then be a list.
        from_file: Whether the counts are from a file, where a key that is not known may be anything.
        known: The outcomes of the calibration that the counts are for.
        circuits: Its circuits, where it has several.
        unknowns: Its unknowns, where it has several. Their columns label the vectors together.
        settings: Whether the values of the swept quantity are wanted. If not, they only label the vectors.
    """

    name: str | None = None
    unit: str | None = None
    outcomes: Sequence[str] | None = None
    shots: int | None = None
    pubs: str | Sequence[int] | None = None
    register: str | None = None
    columns: Sequence[str] = ()
    names: Sequence[str] = ()
    from_file: bool = False
    known: Sequence[str] = ()
    circuits: Sequence[str] = ()
    unknowns: Sequence[str] = ()
    settings: bool = True

    def __post_init__(self) -> None:
        if self.shots is not None and not (isinstance(self.shots, Integral) and 0 < self.shots <= MAX_COUNT):
            raise InputError(f"{self.shots!r} is not a number of shots; give a whole number above zero.")

    def rename(self, headings: list[str]) -> list[str]:
        pairs = (entry.rpartition("=") for entry in self.columns)
        new = {old.strip(): name.strip() for old, _, name in pairs if old}
        return [new.get(heading, heading) for heading in headings]

    def choose(self, items: Sequence[_Item]) -> list[_Item]:
        """The items that ``pubs`` names, in its order."""
        if self.pubs is None or not items:
            return list(items)
        return [items[place] for place in positions_named(self.pubs, [*map(str, range(len(items)))], "PUB")]


@dataclass(frozen=True, eq=False)
class Vectors:
    """Count vectors as one source holds them.

    Attributes:
        tally: A row for each vector. Outcomes are labelled as the source wrote them.
        theta: Each vector's setting, where the source has them: shape (n,) or (n, p), with angles in radians.
        circuit: Each vector's circuit, where the source names them.
        repeat: Each vector's position in ``repeats``, where the source has repeats.
        repeats: Their names.
        times: When each repeat was taken, by name. Under "", when the whole source was.
        labels: What the source calls each vector, where it has names.
        sweep: The fields of `Sweep` that the source states. Its axes are mappings of the fields of `Axis`.
        scales: For each swept quantity, the factor that took the source's unit to the sweep's.
        ignored: The names of columns that were not read.
    """

    tally: Tally
    theta: Floats | None = None
    circuit: NDArray[np.str_] | None = None
    repeat: Ints | None = None
    repeats: Sequence[str] = ()
    times: Mapping[str, datetime] = field(default_factory=dict)
    labels: Sequence[str] | None = None
    sweep: Mapping[str, Any] = field(default_factory=dict)
    scales: Sequence[float] = (1.0,)
    ignored: Sequence[str] = ()

    def __len__(self) -> int:
        return int(self.tally.counts.shape[0])

    def at(self, theta: Floats) -> Vectors:
        """With settings that the user gives."""
        stated = self.theta
        if stated is not None and not (theta.shape == stated.shape and np.allclose(theta, stated)):
            raise InputError("The counts come with other settings than those given; give the counts alone.")
        if len(theta) != len(self):
            raise InputError(f"There are {len(theta)} settings for {len(self)} count vectors; give one each.")
        return replace(self, theta=theta)

    def repeated(self, labels: ArrayLike, codes: Ints | slice = slice(None)) -> Vectors:
        """With a repeat's label for each vector, which is ``labels[codes]``."""
        names = [*map(str, np.ravel(labels).tolist())]
        position = {name: index for index, name in enumerate(dict.fromkeys(names))}
        if len(repeat := np.array([position[name] for name in names])[codes]) != len(self):
            raise InputError(f"There are {len(repeat)} repeats for {len(self)} count vectors; give one each.")
        return replace(self, repeat=repeat, repeats=list(position))

    def describe(self, given: Mapping[str, Any]) -> Sweep:
        """The sweep, from what the source states and what the user adds. Their numbers share a unit."""
        said = {key: value for key, value in given.items() if value is not None}
        if "axes" in self.sweep:
            return self._describe_axes(said)
        scale = radians_in(said.get("unit")) or self.scales[0]
        if "period" in said:
            said["period"] = parse_angle(said["period"], scale=scale)
        if "theta_range" in said:
            said["theta_range"] = parse_settings(said["theta_range"], scale=scale).tolist()
        # A table has already weighed the user's name against its own heading.
        named = {"name": self.sweep["name"]} if "name" in self.sweep else {}
        return describe_sweep({**self.sweep, **said, **named})

    def _describe_axes(self, said: dict[str, Any]) -> Sweep:
        stated = self.sweep["axes"]
        periods = for_each_unknown(said.pop("period", None), [axis["name"] for axis in stated], "period")
        axes = []
        for axis, period, scale, values in zip(stated, periods, self.scales, self.points.T, strict=True):
            turn = axis.get("period") if period is None else parse_angle(period, scale=scale)
            ends = [axis[end] for end in ("low", "high") if end in axis]
            axes.append(describe_axis(np.append(values, ends), axis["name"], axis["unit"], turn))
        return describe_sweep({**self.sweep, **said, "name": None, "unit": None, "axes": tuple(axes)})

    @property
    def points(self) -> Floats:
        """The settings with shape (n, p)."""
        if self.theta is None:
            raise InputError("The counts come with no settings; give one value of theta for each vector.")
        return self.theta.reshape(len(self), -1)

    def by_circuit(self) -> dict[str, Vectors]:
        """The vectors that have shots, of each circuit. Circuits may differ in their outcomes."""
        points = self.points
        if not (filled := self.tally.shots > 0).any():
            raise InputError("Every count is zero; give counts that hold shots.")
        if self.circuit is None and filled.all():
            return {SENSOR: self}
        parts = {}
        for name in [SENSOR] if self.circuit is None else dict.fromkeys(self.circuit[filled].tolist()):
            if self.circuit is None:
                rows = np.flatnonzero(filled)
                tally = Tally(self.tally.outcomes, self.tally.counts[rows])
            else:
                rows = np.flatnonzero(filled & (self.circuit == name))
                tally = self.tally.select(rows)
            repeat = None if self.repeat is None else self.repeat[rows]
            parts[name] = replace(self, tally=tally, theta=points[rows], repeat=repeat, circuit=None)
        return parts

    def time_of(self, repeat: str) -> datetime | None:
        return self.times.get(repeat, self.times.get(""))

    def by_shard_and_point(self, point: Ints, points: int) -> tuple[list[str], Tally]:
        """Arrange the vectors, given which of d ``points`` each is at.

        Returns:
            The names of the s repeats, which is [""] if there are none, and s·d rows of counts, in which the
            point runs fastest.
        """
        repeat = np.zeros(len(self), dtype=np.int64) if self.repeat is None else self.repeat
        names, used = self.repeats or [""], np.flatnonzero(np.bincount(repeat)).tolist()
        # Numbered repeats go by number, except in an export, which lists shards in their order.
        if all(name.isdecimal() for name in names) and "source" not in self.sweep:
            used.sort(key=lambda position: int(names[position][:18]))
        check_grid(len(used), points)
        shard = np.zeros(len(names), dtype=np.int64)
        shard[used] = np.arange(len(used))
        grouped = self.tally.regroup(shard[repeat] * points + point, rows=len(used) * points)
        return [names[i] for i in used], grouped


def check_limit(size: int, limit: int, unit: str, remedy: str = "split the file by repeat") -> None:
    if size > limit:
        raise InputError(f"This exceeds the limit of {limit:,} {unit}; {remedy}.")


def check_grid(shards: int, points: int) -> None:
    check_limit(points, MAX_POINTS, "settings", "round the settings, so that near ones are pooled")
    check_limit(shards, MAX_REPEATS, "repeats", "pool some of them")
    check_limit(shards * points, MAX_VECTORS, "settings times repeats", "round the settings, or pool repeats")


def check_circuits(names: Collection[str]) -> None:
    """Refuse too many circuits, and two whose names differ only as a slip in typing would make them."""
    check_limit(len(names), MAX_CIRCUITS, "circuits", "check their labels")
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
            raise InputError(
                f"The circuits {other!r} and {name!r} may be one; spell them alike, or give them plainly "
                "different names."
            )


def check_unknowns(unknowns: int) -> None:
    check_limit(unknowns, MAX_UNKNOWNS, "swept quantities", "hold some fixed")


def distinct_points(points: Floats) -> tuple[Floats, Ints]:
    """The distinct rows of ``points`` (n, p), sorted, and each row's position among them."""
    values, position = _distinct(points[:, 0])
    grid = values[:, None]
    for values, index in map(_distinct, points.T[1:]):
        pairs, position = np.unique(position * len(values) + index, return_inverse=True)
        grid = np.column_stack([grid[pairs // len(values)], values[pairs % len(values)]])
    return grid, position


def _distinct(theta: Floats) -> tuple[Floats, Ints]:
    """As ``numpy.unique``, but values with the same `setting_key` are one."""
    values, position = np.unique(theta + 0.0, return_inverse=True)
    starts = np.ones(len(values), dtype=bool)
    for near in np.flatnonzero(np.isclose(values[:-1], values[1:], rtol=1e-10, atol=0)).tolist():
        starts[near + 1] = setting_key(values[near]) != setting_key(values[near + 1])
    return values[starts], (starts.cumsum() - 1)[position]


def tally_of(vector: Ints, code: Ints, count: Ints, labels: Sequence[str]) -> Tally:
    """From entries that each give a count of the outcome ``labels[code]`` to a vector."""
    order = in_order({*labels})
    check_labels(len(order), max(map(len, order)))
    position = {label: column for column, label in enumerate(order)}
    # Indices of 32 bits halve the memory of every later copy of the counts.
    column = np.array([position[label] for label in labels], dtype=np.int32)[code]
    return Tally(np.array(order), sparse.csr_array((count, (vector.astype(np.int32), column))))


def whole_counts(
    values: Floats, vector: Ints, shots: Floats | int | None, place: Callable[[int], str]
) -> Ints:
    """Counts from counts, or from the fractions or percentages of a known number of shots.

    Args:
        values: Shape (entries,).
        vector: The count vector to which each entry belongs.
        shots: The total that each entry's vector should have, where known.
        place: Where an entry stands, for a refusal.
    """

    def require(holds: Bools, cause: str) -> None:
        if not holds.all():
            value = values[entry := int(holds.argmin())]
            raise InputError(f"{place(entry)}: {'the value' if np.isnan(value) else f'{value:.10g}'} {cause}")

    require(np.isfinite(values), "is not a count; write a number of shots.")
    require(values >= 0, "is negative, as only quasi-probabilities are; give the raw counts.")
    require(values <= MAX_COUNT, f"exceeds the limit of {MAX_COUNT:,} shots; check the column.")
    if shots is None or ((totals := np.bincount(vector, values)[vector]) == shots).all():
        cause = (
            "is not a whole number; give raw counts with no thousands marks, or for fractions give --shots."
        )
        if ((integers := values.astype(np.int64)) == values).all():
            return integers
        require(np.abs(values - np.rint(values)) < 1e-6, cause)
        return np.rint(values).astype(np.int64)

    # A written fraction is off by up to half of its last decimal.
    decimals = next((k for k in range(12) if np.abs(values - values.round(k)).max() < 1e-13), 12)
    rounding = 0.5 * 10.0**-decimals if decimals else 0.0
    slack = rounding * np.bincount(vector)[vector] + 1e-6
    whole = next((whole for whole in (1, 100) if abs(totals[0] - whole) <= min(slack[0], whole / 10)), None)
    expected = np.broadcast_to(whole or shots, values.shape)
    if (wrong := np.abs(totals - expected) > slack * bool(whole)).any():
        entry = int(wrong.argmax())
        raise InputError(
            f"{place(entry)}: the values add up to {totals[entry]:.10g}, not {expected[entry]:.10g}; "
            "give every outcome, or give raw counts and no number of shots."
        )
    factor = shots / expected
    counts = np.rint(values * factor)
    cause = "is no whole number of shots, so it is not a raw frequency; check the shots, or give raw counts."
    require(np.abs(values * factor - counts) <= rounding * factor + 1e-3, cause)
    return counts.astype(np.int64)
