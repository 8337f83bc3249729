"""Names, times and lists as people type them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from calib_hw.errors import InputError

SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "ps": 1e-12}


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


def positions_named(given: str | Iterable[int | str], labels: Sequence[str], noun: str) -> list[int]:
    """The positions of the labels that a list such as ``"0-9,12"`` names, once each and in the list's order.

    A range names whichever numbers lie within it, ends included. An entry that names nothing is refused.
    """
    chosen: list[int] = []
    for entry in [*(given.split(",") if isinstance(given, str) else given)] or [""]:
        word = str(entry).strip()
        found = [labels.index(word)] if word in labels else []
        if not found and (ends := re.fullmatch(r"(\d{1,18})\s*-\s*(\d{1,18})", word)):
            numbers = range(int(ends[1]), int(ends[2]) + 1)
            found = [
                place for place, label in enumerate(labels) if label.isdecimal() and int(label) in numbers
            ]
        if not found:
            raise InputError(f"There is no {noun} {word!r}; they run from {labels[0]!r} to {labels[-1]!r}.")
        chosen += found
    return list(dict.fromkeys(chosen))


def dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values of nested tables, each with a key such as "sensor.qubits"."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
