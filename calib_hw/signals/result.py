"""What a signal job found, as tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from calib_hw.data.arrays import Floats
from calib_hw.data.planted import Planted, is_mirrored
from calib_hw.data.signal import Signal, Target, target_name
from calib_hw.data.store.store import ShardRecord, Store
from calib_hw.errors import InputError
from calib_hw.signals.counts import Round, mean_time, read_rounds
from calib_hw.signals.quantities import Quantity
from calib_hw.signals.readings import Reading
from calib_hw.signals.strategy import Strategy
from calib_hw.signals.time_series import allan_deviation, jumps, step_limits
from calib_hw.signals.values import Value

MIRRORED = (
    "Release 0.2.0 began this rehearsal, so its detunings keep the sign that its job file gave them: a wait "
    "t acts here as RZ(−2πδt)."
)
_FAULTY = "Not measured, because the device reports it as faulty."


@dataclass(frozen=True, eq=False, repr=False)
class SignalResult:
    """The values of a signal, in Hz, seconds and radians.

    Attributes:
        readings: For each of ``signal.targets``, the search and then every later reading, with their fits.
    """

    signal: Signal
    quantity: Quantity
    rounds: Sequence[Round]
    readings: Sequence[Sequence[Reading]]

    @classmethod
    def of(cls, store: Store, signal: Signal, shards: Sequence[int]) -> SignalResult:
        """From the shards at these positions."""
        rounds, strategy = read_rounds(store, signal, shards=shards), Strategy(signal)
        if rounds[0].is_reading:
            raise InputError("The readings build on the search before them; choose its shards too.")
        strategy.add(rounds)
        return cls(signal, strategy.quantity, rounds, strategy.readings)

    @cached_property
    def table(self) -> pd.DataFrame:
        """What the search found, with a row for each qubit or pair and quantity."""
        search = [each for each in self.rounds if not each.is_reading]
        found = dict(zip(self.signal.targets, (own[0].values for own in self.readings), strict=True))
        unknown = {name: Value.unknown(each.unit, _FAULTY) for name, each in self.quantity.outputs.items()}
        every = sorted(found | dict.fromkeys(self.signal.faulty)) if self.signal.faulty else found
        rows = (row for target in every for row in _rows(target, found.get(target, unknown), search))
        return self._as_planted(pd.DataFrame(rows))

    @cached_property
    def series(self) -> pd.DataFrame:
        """The same for each reading. ``time`` is when its shots ran, and ``jump`` whether one preceded."""
        later = [each for each in self.rounds if each.is_reading]
        rows = (
            {"reading": number} | row
            for target, own in zip(self.signal.targets, self.readings, strict=True)
            for number, (counts, reading) in enumerate(zip(later, own[1:], strict=True), start=1)
            for row in _rows(target, reading.values, [counts])
        )
        series = pd.DataFrame(rows, columns=["reading", *self.table.columns]).assign(jump=False)
        series = self._as_planted(series)
        for _, own, seconds, values in self._tracks(series):
            series.loc[own.index, "jump"] = jumps(seconds, values, own.stderr.to_numpy())
        return series

    @cached_property
    def allan(self) -> pd.DataFrame:
        """The Allan deviation of each target's signal against the averaging time ``tau``, in seconds."""
        parts = [
            pd.DataFrame(
                {"qubits": name} | allan_deviation(seconds, values, (own.stderr / own.widening).to_numpy())
            )
            for name, own, seconds, values in self._tracks(self.series)
        ]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    @property
    def least_jump(self) -> float:
        """The size that a jump must exceed to be marked, as the median over readings and targets."""
        limits = [
            step_limits(at, values, own.stderr.to_numpy())[1]
            for _, own, at, values in self._tracks(self.series)
        ]
        return float(np.median(np.concatenate(limits))) if limits else np.inf

    def summary(self) -> dict[str, Any]:
        """What summary.json holds of it. The whole series is in its own file."""
        series = self.series
        return {
            "quantity": self.signal.quantity,
            "rows": self.table.to_dict("records"),
            "rounds": [{"time": mean_time(each.shards), "shots": each.shots} for each in self.rounds],
            "groups": [[target_name(self.signal.targets[k]) for k in group] for group in self.signal.groups],
            "latest": series[series.reading == series.reading.max()].to_dict("records"),
            "jumps": series[series.jump].to_dict("records"),
        }

    def _repr_html_(self) -> str:
        return self.table.drop(columns=["time", "shots"])._repr_html_()

    def __repr__(self) -> str:
        return repr(self.table.drop(columns=["time", "shots", "reason"]))

    @property
    def is_mirrored(self) -> bool:
        """Whether the signal is a detuning that was planted with the other sign."""
        return self.signal.quantity == "detuning" and is_mirrored(self.rounds[0].shards[0].provenance)

    def _as_planted(self, rows: pd.DataFrame) -> pd.DataFrame:
        if self.is_mirrored:
            detunings = rows.quantity == "detuning"
            mirrored = -rows.loc[detunings, ["value", "high", "low", "planted"]].to_numpy()
            rows.loc[detunings, ["value", "low", "high", "planted"]] = mirrored
        return rows

    def _tracks(self, series: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, Floats, Floats]]:
        """Each target's readings of the signal that are ok, with their seconds and their unwrapped values."""
        period = self.quantity.outputs[self.signal.quantity].period
        for name, own in series[series.ok & (series.quantity == self.signal.quantity)].groupby(
            "qubits", sort=False
        ):
            values = np.unwrap(own.value, period=period) if period else own.value.to_numpy()
            seconds = (own.time - own.time.iloc[0]).dt.total_seconds().to_numpy()
            yield str(name), own, seconds, values


def _rows(target: Target, values: Mapping[str, Value], rounds: Sequence[Round]) -> Iterator[dict[str, Any]]:
    shards = [shard for each in rounds for shard in each.shards]
    when = {"time": mean_time(shards), "shots": sum(each.shots for each in rounds)}
    for name, value in values.items():
        fields = asdict(value)
        verdict = {"ok": value.ok, "reason": fields.pop("reason"), "widening": fields.pop("widening")}
        yield (
            {"qubits": target_name(target), "quantity": name}
            | fields
            | verdict
            | when
            | _planted(name, target, shards)
        )


def _planted(quantity: str, target: Target, shards: Sequence[ShardRecord]) -> dict[str, float]:
    """The mean over the shots, if a rehearsal planted anything."""
    if not all(truths := [Planted.of(shard.provenance) for shard in shards]):
        return {}
    values = [each.value(quantity, target) if each and quantity in vars(each) else np.nan for each in truths]
    return {"planted": float(np.average(values, weights=[sum(shard.shots) for shard in shards]))}
