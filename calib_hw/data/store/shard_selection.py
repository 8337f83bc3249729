"""Choosing shards by label or by time, as after a drift."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from calib_hw.data.parsing import positions_named, utc_time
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
        chosen = list(range(len(labels)))
        if self.labels is not None:
            chosen = sorted(positions_named(self.labels, labels, "shard"))
        if self.since is not None or self.until is not None:
            known = {position: time for position in chosen if (time := times[position])}
            if len(known) < len(chosen):
                raise InputError("These shards carry no times; choose them by label instead.")
            since, until = utc_time(self.since or datetime.min), utc_time(self.until or datetime.max)
            if not (chosen := [position for position, time in known.items() if since <= time < until]):
                raise InputError(
                    "No shard lies in that time; choose one that meets "
                    f"{min(known.values()):%Y-%m-%dT%H:%M:%S} to {max(known.values()):%Y-%m-%dT%H:%M:%S} "
                    "UTC."
                )
        return chosen
