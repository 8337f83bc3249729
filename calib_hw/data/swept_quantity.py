"""The swept quantity: its name and unit as users write them, and the check of a sweep's description."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from numbers import Real
from typing import Any

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Axis, Sweep, by_unknown
from calib_hw.data.parsing import angle_or_nan, parse_angle
from calib_hw.data.tally import READOUTS
from calib_hw.errors import InputError, suggest

ANGLE_NAMES = ("theta", "θ", "angle", "phi", "φ", "phase")
_RADIANS_IN = {
    **dict.fromkeys(("rad", "radian", "radians"), 1.0),
    **dict.fromkeys(("deg", "degree", "degrees", "°"), math.pi / 180),
    **dict.fromkeys(("pi", "π", "pi rad", "π rad"), math.pi),
}
_HEADING = re.compile(
    r"(.+?)(?:\s*\((.*)\)|\s*\[(.*)\]|\s*/\s*([\w° ]+(?:/\w+)?)"
    r"|[ _](?:in )?(rad|radians|deg|degrees|°|[munµμ]?s|[kMG]?Hz|[mu]?[VAT]|(?-i:[mu]?K)))",
    re.IGNORECASE,
)


def split_heading(heading: str) -> tuple[str, str | None]:
    """The name and the unit in ``time (us)``, ``time [us]``, ``time / us`` or ``time_us``."""
    if len(heading) > 200 or not (match := _HEADING.fullmatch(heading)):
        return heading, None
    return match[1], match[match.lastindex or 0].strip()


def radians_in(unit: str | None) -> float | None:
    """The size of a unit of angle. None for any other unit."""
    return _RADIANS_IN.get((unit or "").lower())


def parse_settings(values: Any, *, scale: float = 1.0) -> Floats:
    """Settings from a sequence of numbers or of text such as ``pi/4``. Plain numbers are scaled."""
    cells = np.atleast_1d(np.asarray(values, dtype=None if hasattr(values, "dtype") else object))
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if cells.ndim != 1:
        raise InputError(f"The settings have shape {cells.shape}; give one number for each count vector.")
    if cells.dtype.kind in "iuf" and np.isfinite(cells).all():
        return cells.astype(float) * scale
    theta = np.array([angle_or_nan(cell, scale=scale) for cell in cells.tolist()])
    if not (finite := np.isfinite(theta)).all():
        position = int(finite.argmin())
        raise InputError(
            f"Setting {position} is {cells.tolist()[position]!r:.40}; write a number or a multiple of pi."
        )
    return theta


def parse_grid(grid: Any, *, scale: float = 1.0) -> Floats:
    """Settings from values, from ``"0,pi/4,pi/2"``, or from ``"start:stop:points"``, ends included."""
    if not isinstance(grid, str):
        return parse_settings(grid, scale=scale)
    if ":" not in grid:
        return parse_settings(re.split(r"[,\n]", grid.strip(", \n")), scale=scale)
    *ends, points = grid.split(":")
    if len(ends) != 2 or not re.fullmatch(r"\s*[1-9]\d{0,5}\s*", points):
        raise InputError(f"{grid[:40]!r} is not a grid; write start:stop:points, such as 0:pi:50.")
    start, stop = parse_settings(ends, scale=scale)
    return np.linspace(start, stop, int(points))


def for_each_unknown(given: Any, names: Sequence[str], what: str) -> list[Any]:
    """A value for each unknown, from one for all, a mapping by name, a list, or text such as ``"ns,V"``."""
    if isinstance(given, str) and "," in given:
        given = [part.strip() or None for part in given.split(",")]
    if np.iterable(given) and not isinstance(given, str):
        return by_unknown(given, names, what)
    return [given] * len(names)


def describe_axis(values: Floats, name: str, unit: str | None, period: float | None) -> Axis:
    """One of several swept quantities, checked as `describe_sweep` checks one."""
    checked = describe_sweep({"name": name, "unit": unit, "period": period})
    return Axis(float(values.min()), float(values.max()), name, checked.unit, checked.period)


def describe_sweep(given: Mapping[str, Any]) -> Sweep:
    """Check what a user or a file says of a sweep. Angles must already be in radians."""
    known = [field.name for field in fields(Sweep)]
    if unknown := next((key for key in given if key not in known), None):
        raise InputError(f"A sweep has no field {unknown!r}; {suggest(unknown, known)}")
    said = {key: value for key, value in given.items() if value is not None}
    for key in ("name", "unit", "device"):
        text = said.get(key, "")
        if not isinstance(text, str) or re.search(r"[\x00-\x1f]", text) or len(text) > 200:
            raise InputError(f"The {key} {str(text)[:40]!r} is not one short line of text; correct it.")
    for key, choices in (("readout", READOUTS), ("source", ("measured", "simulated", "imported"))):
        if key in said and said[key] not in choices:
            raise InputError(f"The {key} {said[key]!r} is unknown; {suggest(str(said[key]), choices)}")
    unit = said.get("unit", "rad" if said.get("name", "theta").casefold() in ANGLE_NAMES else "")
    said["unit"] = "rad" if radians_in(unit) else unit
    said |= {key: _positive(key, said[key]) for key in ("period", "sql") if key in said}
    if "theta_range" in said:
        limits = tuple(parse_settings(said["theta_range"]).tolist())
        if len(limits) != 2 or limits[0] >= limits[1]:
            raise InputError(f"The range {limits} is not a start and a larger stop; give those two.")
        said["theta_range"] = limits
    return Sweep(**said)


def _positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(
            f"The {name} must be a number above zero, not {value!r}; correct it or leave it out."
        )
    return float(value)


def parse_tolerance(given: Any) -> Any:
    """The bias that matters: a number, or several as a list or by name."""
    if isinstance(given, Mapping):
        return {name: parse_angle(value) for name, value in given.items()}
    if given is None:
        return None
    values = parse_grid(given).tolist()
    return values[0] if len(values) == 1 else values
