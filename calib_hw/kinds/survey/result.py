"""What a survey found: the tables of its quantities as one, and the parts that it names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from calib_hw.data.planted import Site, reported_in, site_named
from calib_hw.data.signal import Signal
from calib_hw.data.store.store import Store
from calib_hw.signals.health import BAD, DEAD, OUTPUTS, finding, is_bad, times_worse
from calib_hw.signals.result import SignalResult
from calib_hw.values import Value


@dataclass(frozen=True, eq=False, repr=False)
class SurveyResult:
    """It has the tables of a `SignalResult`, with the rows of all its quantities.

    Attributes:
        parts: The result of each quantity, by its name.
    """

    parts: Mapping[str, SignalResult]

    @classmethod
    def of(cls, store: Store, survey: Signal, shards: Sequence[int]) -> Self:
        return cls({part.quantity: SignalResult.of(store, part, shards) for part in survey.parts})

    @cached_property
    def table(self) -> pd.DataFrame:
        """``finding`` says which parts are dead, bad, or worse than reported."""
        table = _joined(part.table for part in self.parts.values())
        tests = max(sum(OUTPUTS[name].bad is not None for name in table.quantity[table.ok]), 1)
        findings = [finding(_value(row), self._expected(row), tests) for row in table.itertuples()]
        return table.assign(finding=findings)

    @cached_property
    def series(self) -> pd.DataFrame:
        return _joined(part.series for part in self.parts.values())

    @cached_property
    def allan(self) -> pd.DataFrame:
        return _joined(part.allan.assign(quantity=name) for name, part in self.parts.items())

    @property
    def events(self) -> pd.DataFrame:
        return _joined(part.events.assign(quantity=name) for name, part in self.parts.items())

    @cached_property
    def named(self) -> pd.DataFrame:
        """One row of the table for each part that has a finding, with the worst first.

        A fault of one qubit spoils its other quantities and its couplers. So a qubit's row is that of its
        bad value, or else of the one furthest from what is reported, and its couplers have none.

        ``is_news`` is false where the device already reports a bad value of that part, and the measured one
        is not twice as bad.
        """
        rows = self.table[self.table.finding != ""]
        pairs = zip(rows.itertuples(), rows.reported, strict=True)
        rows = rows.assign(times=[times_worse(_value(row), reported) for row, reported in pairs])
        is_known = [is_bad(row.quantity, row.reported) and not row.times > 2 for row in rows.itertuples()]
        is_news = ~rows.qubits.isin(rows.loc[is_known].qubits)
        rows = rows.assign(is_news=is_news, is_dead=rows.finding == DEAD, is_bad=rows.finding == BAD)
        rows = rows.sort_values(["is_bad", "ok", "times"], ascending=False).drop_duplicates("qubits")
        qubits = {site_named(name) for name in rows.qubits}
        is_explained = [
            len(site) > 1 and any((qubit,) in qubits for qubit in site)
            for site in map(site_named, rows.qubits)
        ]
        rows = rows.drop(index=rows.index[is_explained])
        return rows.sort_values(["is_news", "is_dead", "times"], ascending=False).drop(
            columns=["is_dead", "is_bad"]
        )

    def summary(self) -> dict[str, Any]:
        """What summary.json holds of it: the keys of one signal, with every quantity's rows."""
        summaries = {name: part.summary() for name, part in self.parts.items()}
        summary: dict[str, Any] = {"quantity": list(self.parts)}
        for key in next(iter(summaries.values())).keys() - {"quantity", "rounds", "groups"}:
            summary[key] = [row for single in summaries.values() for row in single[key]]
        for key in ("rounds", "groups"):
            summary[key] = {name: single[key] for name, single in summaries.items()}
        named = self.named[["qubits", "quantity", "finding", "is_news"]]
        return dict(sorted(summary.items())) | {
            "rows": self.table.to_dict("records"),
            "named": named.to_dict("records"),
        }

    def _expected(self, row: Any) -> float:
        """The reported value, unless it is an sx error that the qubit's reported lifetimes rule out.

        A gate that lasts a time t has at least the infidelity t (1/T1 + 2/T2) / 6.
        """
        if row.quantity != "sx_error":
            return row.reported
        t1, t2 = (self._reported.get((name, site_named(row.qubits)), np.inf) for name in ("t1", "t2"))
        seconds = self.parts["sx_error"].signal.unit_seconds
        return max(row.reported, seconds * (1 / t1 + 2 / min(t2, 2 * t1)) / 6)

    @cached_property
    def _reported(self) -> dict[tuple[str, Site], float]:
        return reported_in(self.parts["sx_error"].rounds[0].shards[0].provenance)

    def _repr_html_(self) -> str:
        return self.table.drop(columns=["time", "shots"])._repr_html_()

    def __repr__(self) -> str:
        return repr(self.table.drop(columns=["time", "shots", "reason"]))


def _joined(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(list(tables), ignore_index=True)


def _value(row: Any) -> Value:
    return Value(row.value, row.stderr, row.low, row.high, row.unit, row.reason, quantity=row.quantity)
