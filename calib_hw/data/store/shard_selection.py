"""Choosing shards by label or by time, as after a drift."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from calib_hw.errors import InputError


@dataclass(frozen=True)
class Selection:
    """The shards that meet every condition given.

    Attributes:
        labels: Such as ``"0-9,12"``, or a list. An imported repeat keeps its own label.
        since: The earliest time, included. A time with no zone is UTC.
        until: The latest time, not included.
    """

    labels: str | Iterable[int | str] | None = None
    since: datetime | str | None = None
    until: datetime | str | None = None

    def positions(self, labels: Sequence[str], times: Sequence[datetime | None]) -> list[int]:
        """Which of the shards with these labels and times are chosen. Choosing none is an error."""
        named = set(labels) if self.labels is None else _named(self.labels, labels)
        chosen = [position for position, label in enumerate(labels) if label in named]
        if self.since is not None or self.until is not None:
            known = {position: time for position in chosen if (time := times[position])}
            if len(known) < len(chosen):
                raise InputError("These shards carry no times; choose them by label instead.")
            since, until = _time(self.since or datetime.min), _time(self.until or datetime.max)
            if not (chosen := [position for position, time in known.items() if since <= time < until]):
                raise InputError(
                    "No shard lies in that time; choose one that meets "
                    f"{min(known.values()):%Y-%m-%dT%H:%M:%S} to {max(known.values()):%Y-%m-%dT%H:%M:%S} "
                    "UTC."
                )
        return chosen


def _named(given: str | Iterable[int | str], labels: Sequence[str]) -> set[str]:
    named: set[str] = set()
    for word in [str(word).strip() for word in (given.split(",") if isinstance(given, str) else given)] or [
        ""
    ]:
        found = {word}.intersection(labels)
        if not found and (ends := re.fullmatch(r"(\d+)\s*-\s*(\d+)", word)):
            found = {
                label for label in labels if label.isdecimal() and int(ends[1]) <= int(label) <= int(ends[2])
            }
        if not found:
            raise InputError(
                f"There is no shard {word!r}; the labels run from {labels[0]!r} to {labels[-1]!r}."
            )
        named |= found
    return named


def _time(given: datetime | str) -> datetime:
    try:
        time = datetime.fromisoformat(given.strip()) if isinstance(given, str) else given
    except ValueError:
        raise InputError(f"{given!r} is not a time; write it as 2027-01-31T22:00, in UTC.") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
