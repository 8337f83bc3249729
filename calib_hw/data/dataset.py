"""The counts of one sensor along a sweep: the input of every calibration."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.domain import ResponseTable, Sweep
from calib_hw.data.formats.objects import as_vectors
from calib_hw.data.formats.vectors import Hints
from calib_hw.data.outcomes import tidy_outcomes
from calib_hw.data.swept_quantity import parse_settings, radians_in
from calib_hw.errors import InputError

MAX_CELLS = 250_000_000


@dataclass(frozen=True, eq=False)
class Dataset:
    """Counts at d known values of θ, over D outcomes, in s shards.

    Attributes:
        theta: Distinct and increasing, shape (d,).
        outcomes: The label of each column.
        shard_counts: Shape (s, d, D). A shard may have no shots at some points.
        shard_labels: A name for each shard: its number, or the repeat that it was imported as.
        shard_times: When each shard was taken (UTC), where known.
        sweep: What was swept, and what is known about the sensor.
        ideal_response: The noiseless response, where the circuit is known.
    """

    theta: Floats
    outcomes: tuple[str, ...]
    shard_counts: Ints
    shard_labels: tuple[str, ...]
    shard_times: tuple[datetime | None, ...]
    sweep: Sweep = field(default_factory=Sweep)
    ideal_response: ResponseTable | None = None

    @classmethod
    def from_counts(
        cls,
        theta: Any,
        counts: Any = None,
        *,
        repeat: ArrayLike | None = None,
        outcomes: Sequence[str] | None = None,
        shots: int | None = None,
        pubs: str | Sequence[int] | None = None,
        register: str | None = None,
        bits: int | None = None,
        **sweep: Any,
    ) -> Dataset:
        """A dataset from one count vector for each value in ``theta``, in any order.

        A data frame that has a column for the swept quantity, long or wide, is given alone, as is a
        dictionary from settings to count dictionaries.

        Args:
            theta: Shape (n,): numbers, or text such as ``"pi/4"``. Vectors with one value and repeat add up.
            counts: An (n, D) array or data frame, n count dictionaries, or a ``PrimitiveResult``,
                ``BitArray`` or ``Result`` of n parameter sets in all.
            repeat: A label for each vector. Each distinct label becomes a shard.
            outcomes: Labels for the columns of an array, or the columns to read from a wide data frame.
            shots: The number of shots behind each vector, if ``counts`` holds fractions.
            pubs: The positions of the PUBs to keep.
            register: The classical register to read, where there are several.
            bits: The width of outcomes that are written as hexadecimal or decimal numbers.
            sweep: Fields of `Sweep`, such as ``readout="parity"``, ``period`` or ``sql``. With
                ``unit="deg"``, ``theta`` and ``period`` are converted to radians.
        """
        if counts is None:
            theta, counts = None, theta
        columns = None if outcomes is None else [*map(str, outcomes)]
        hints = Hints(sweep.get("name"), sweep.get("unit"), columns, shots, pubs, register)
        found = as_vectors(counts, hints)
        if theta is not None:
            found = found.at(parse_settings(theta, scale=radians_in(hints.unit) or 1.0))
        if repeat is not None:
            found = found.repeated(repeat)
        description = found.describe(sweep)
        tally = tidy_outcomes(found.tally, bits=bits).reduce(description.readout)
        grid, labels, grouped = replace(found, tally=tally).by_shard_and_point()
        shape = (len(labels), len(grid), len(tally.outcomes))
        check_cells(shape)
        return cls(
            theta=grid,
            outcomes=tuple(tally.outcomes.tolist()),
            shard_counts=grouped.counts.toarray().reshape(shape),
            shard_labels=tuple(label or "0" for label in labels),
            shard_times=tuple(map(found.time_of, labels)),
            sweep=description,
        )

    @cached_property
    def counts(self) -> Ints:
        """All shards pooled, shape (d, D)."""
        return self.shard_counts.sum(axis=0)

    @property
    def shots(self) -> Ints:
        """Shots at each point, shape (d,)."""
        return self.counts.sum(axis=1)

    def select_shards(self, positions: Sequence[int]) -> Dataset:
        """The shards at ``positions``, without the points at which they have no shots."""
        shard_counts = self.shard_counts[list(positions)]
        covered = shard_counts.any(axis=(0, 2))
        return replace(
            self,
            theta=self.theta[covered],
            shard_counts=shard_counts[:, covered],
            shard_labels=tuple(self.shard_labels[position] for position in positions),
            shard_times=tuple(self.shard_times[position] for position in positions),
        )


def check_cells(shape: tuple[int, int, int]) -> None:
    """Refuse a dataset of so many shards, points and outcomes that it would not fit in memory."""
    if math.prod(shape) > MAX_CELLS:
        raise InputError(
            f"{' x '.join(map(str, shape))} shards, points and outcomes exceed the limit of {MAX_CELLS:,} "
            "counts; merge outcomes with the readout 'excitation' or 'parity'."
        )
