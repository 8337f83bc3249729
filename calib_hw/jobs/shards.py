"""How the missing shots are cut into shards. Every shard covers all settings that miss any.

The next shard depends only on what is wanted and what is missing, so a run that is interrupted cuts the
same shards as one that is not.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from calib_hw.data.arrays import Ints
from calib_hw.data.experiment import Setting
from calib_hw.errors import InputError

SIMULATED_SHARDS = 10
MAX_SHARDS = 10_000
# A twirled point has at least this many random frames, and more where a frame would hold too many shots.
# The m shots of a frame share its bias b, which multiplies their variance by 1 + (m-1) var(b) / (p (1-p)).
# So m must not grow with the shots. Both numbers are those that IBM's client uses for 2,048 shots.
_LEAST_FRAMES = 32
SHOTS_PER_FRAME = 64
# Unequal shots are met to within this fraction of a setting's average.
_REPEATS_PER_SETTING = 64


@dataclass(frozen=True)
class Order:
    """One shard for a device, where all parameter sets of a job must have the same shots.

    Attributes:
        shots: For each parameter set.
        positions: Those of its settings in the store.
        repeats: How many parameter sets each of them gets.
        left_out: Why each copy that it does not measure is left out, by the copy's number.
    """

    shots: int
    positions: tuple[int, ...]
    repeats: tuple[int, ...]
    left_out: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, shots: int, repeats: Sequence[int] | Ints, left_out: Mapping[int, str] | None = None
    ) -> Order:
        """From the repeats of every setting, which are zero for those that it does not cover."""
        positions = np.flatnonzero(repeats)
        return cls(
            shots, tuple(positions.tolist()), tuple(np.take(repeats, positions).tolist()), left_out or {}
        )

    @property
    def executions(self) -> int:
        return self.shots * sum(self.repeats)

    def delivers(self, settings: int) -> Ints:
        """The shots for each of that many settings."""
        shots = np.zeros(settings, dtype=np.int64)
        shots[list(self.positions)] = np.multiply(self.shots, self.repeats)
        return shots

    def rows(self, settings: Sequence[Setting]) -> dict[str, Ints]:
        """The setting of each parameter set of the job, by circuit, in the order in which they are sent."""
        rows = np.repeat(self.positions, self.repeats)
        names = np.repeat([settings[position].circuit for position in self.positions], self.repeats)
        return {name: rows[names == name] for name in dict.fromkeys(names.tolist())}


@dataclass(frozen=True)
class Stop:
    """Why collecting stopped short.

    Attributes:
        reason: The cause and the remedy, as sentences.
        passes: Whether time alone will cure it, so that the same command will then go on.
    """

    reason: str
    passes: bool = False


def simulated_shards(wanted: Ints, missing: Ints, shard_shots: int | None) -> Iterator[Ints]:
    """The shots for each setting, a shard at a time. The setting that misses most gets ``shard_shots``."""
    size = shard_shots or math.ceil(wanted.max(initial=1) / SIMULATED_SHARDS)
    while most := missing.max(initial=0):
        shard = np.clip(np.rint(missing * (size / most)).astype(np.int64), missing > 0, missing)
        yield shard
        missing = missing - shard


def next_order(missing: Ints, *, executions: float, shard_shots: int | None, twirled: bool) -> Order:
    """An even part of ``missing``, in as few parts as ``executions`` and ``shard_shots`` allow."""
    unit = int(np.gcd.reduce(missing))
    most_rows = _REPEATS_PER_SETTING * np.count_nonzero(missing)
    if missing.sum() // unit > most_rows:
        unit = math.ceil(missing.sum() / most_rows)
    repeats = -(-missing // unit)
    most = min(executions // repeats.sum(), (shard_shots or math.inf) / repeats.max())
    step = _twirled_step(most) if twirled and most >= _LEAST_FRAMES else 1
    parts = math.ceil(unit / max(1, most // step * step))
    shots = math.ceil(unit / parts)
    if twirled:
        shots += -shots % _twirled_step(shots)
    return Order.of(shots, repeats)


def randomizations(shots: int) -> int:
    """How many random frames share a twirled parameter set's shots."""
    return max(min(_LEAST_FRAMES, shots), shots // SHOTS_PER_FRAME)


def _twirled_step(shots: float) -> int:
    """What that many twirled shots must be a multiple of, for all frames to be equal."""
    return SHOTS_PER_FRAME if shots > _LEAST_FRAMES * SHOTS_PER_FRAME else int(min(_LEAST_FRAMES, shots))


def check_shard_count(missing: Ints, shard_shots: int | None) -> None:
    if shard_shots and (most := int(missing.max(initial=0))) > shard_shots * MAX_SHARDS:
        raise InputError(
            f"shard_shots = {shard_shots:,} cuts {most:,} shots into more than {MAX_SHARDS:,} shards; "
            f"raise it to {math.ceil(most / MAX_SHARDS):,} or more, or leave it out."
        )
