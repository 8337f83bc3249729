"""Names, times, lists and angles as people type them. Text is matched, and never evaluated."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from numbers import Real
from pathlib import Path
from typing import Any

from calib_hw.errors import InputError

SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "ps": 1e-12}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_ANGLE = re.compile(
    rf"(?P<sign>[+-])?\s*(?P<factor>{_NUMBER})?\s*(?:\*?\s*(?P<pi>(?:np\.|math\.)?pi|π)(?:\s*\*\s*(?P<times>{_NUMBER}))?)?"
    rf"\s*(?:/\s*(?P<divisor>{_NUMBER}))?\s*(?P<unit>deg|degrees|°|rad)?"
)


def as_keyword(name: str) -> str:
    """A name in lower case with underscores, so that ``Twin-Fock`` and ``twin fock`` are ``twin_fock``."""
    return "_".join(name.lower().replace("-", " ").split())


def utc_time(given: datetime | str) -> datetime:
    """A time, or its text in ISO 8601. One that names no zone is in UTC."""
    try:
        time = datetime.fromisoformat(given.strip()) if isinstance(given, str) else given
    except ValueError:
        raise InputError(f"{given!r:.42} is not a time; write it as 2027-01-31T22:00, in UTC.") from None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def time_in(text: str) -> datetime | None:
    """The time that a file gives as a date in ISO 8601, or in seconds since 1970. Other text gives None."""
    if re.fullmatch(r"[1-3]\d{9}(\.\d*)?", text):  # from 2001 to 2096
        return datetime.fromtimestamp(float(text), UTC)
    with suppress(InputError, OverflowError):
        return utc_time(text.removesuffix(" UTC")) if re.match(r"\d{4}-\d\d-\d\d", text) else None
    return None


def typed_path(given: str | Path, folder: str | Path) -> Path:
    """A path within ``folder``, unless it is absolute or starts with ``~``."""
    try:
        return Path(folder) / Path(given).expanduser()
    except RuntimeError:
        raise InputError(f"{given} starts with a user who is not known here; write the whole path.") from None


def positions_named(given: str | Iterable[int | str], labels: Sequence[str], noun: str) -> list[int]:
    """The positions of the labels that a list such as ``"0-9,12"`` names, once each and in the list's order.

    A range names whichever numbers lie within it, ends included. An entry that names nothing is refused.
    """
    chosen: list[int] = []
    for entry in [*(given.split(",") if isinstance(given, str) else given)] or [""]:
        word = str(entry).strip()
        named = [labels.index(word)] if word in labels else []
        if not named and (ends := re.fullmatch(r"(\d{1,18})\s*-\s*(\d{1,18})", word)):
            numbers = range(int(ends[1]), int(ends[2]) + 1)
            named = [
                place for place, label in enumerate(labels) if label.isdecimal() and int(label) in numbers
            ]
        if not named:
            raise InputError(f"There is no {noun} {word!r}; they run from {labels[0]!r} to {labels[-1]!r}.")
        chosen += named
    return list(dict.fromkeys(chosen))


def dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values of nested tables, each with a key such as "sensor.qubits"."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def parse_angle(value: str | float, *, scale: float = 1.0) -> float:
    """Radians from a number, or from text such as ``0.3``, ``pi/4``, ``-3*pi/8``, ``0.2π`` or ``45 deg``.

    A plain number, with no π and no unit, is multiplied by ``scale``.
    """
    if not math.isfinite(angle := angle_or_nan(value, scale=scale)):
        raise InputError(
            f"{value!r:.60} is not an angle; write a number or a multiple of pi, such as 3*pi/8."
        )
    return angle


def angle_or_nan(value: object, *, scale: float = 1.0) -> float:
    """As `parse_angle`, for callers that word their own refusal."""
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value) * scale if not isinstance(value, int) or abs(value) < 2**1000 else math.nan
    if not isinstance(value, str) or len(value) > 100:
        return math.nan
    match = _ANGLE.fullmatch(" ".join(value.lower().replace("−", "-").split()))
    if not match or not (match["factor"] or match["pi"]):
        return math.nan
    angle = float(match["factor"] or 1) * float(match["times"] or 1) * (math.pi if match["pi"] else 1)
    angle /= float(match["divisor"] or 1) or math.nan
    if match["unit"] not in (None, "rad"):
        angle = math.radians(angle)
    elif not (match["unit"] or match["pi"]):
        angle *= scale
    return -angle if match["sign"] == "-" else angle


def refuse_possible_degrees(value: object, remedy: str | None = None) -> None:
    """Refuse a bare whole number of 30 or more, which is common in degrees and rare in radians."""
    if re.fullmatch(r"\s*[+-]?\d{2,9}\s*", text := str(value)) and abs(int(text)) >= 30:
        remedy = remedy or f'write "{value} deg", or {value}.0 for radians'
        raise InputError(f"The angle {value} may be in degrees; {remedy}.")
