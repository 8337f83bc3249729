"""A signal's result, as a run shows and saves it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import pandas as pd

from calib_hw.data.atomic_write import write_whole
from calib_hw.data.store.records import QUBITS, SIGNAL
from calib_hw.data.store.store import Store
from calib_hw.kinds.base import Analysis, Run
from calib_hw.kinds.signal import SignalKind
from calib_hw.kinds.signal.alerts import alert_verdict, tripped
from calib_hw.kinds.signal.methods import signal_description
from calib_hw.kinds.signal.verdict import signal_verdict
from calib_hw.report.methods.paragraph import Description
from calib_hw.report.page import Section
from calib_hw.report.printing.tables import csv_text
from calib_hw.signals.result import SignalResult
from calib_hw.values import Value
from calib_hw.verdict import Verdict

_COLUMNS = ["value", "stderr", "low", "high", "unit", "reason", "widening", "quantity", "qubits", "time"]
_COLUMNS += ["moved", "next_low", "next_high"]


@dataclass(frozen=True, eq=False)
class SignalAnalysis(Analysis):
    run: Run
    result: SignalResult

    @classmethod
    def of(cls, store: Store, run: Run, result_type: type[SignalResult]) -> Self:
        with store.snapshot():
            result = result_type.of(store, store.require(SIGNAL), run.shards)
            qubits = tuple(dict.fromkeys(chain(*store.require(QUBITS))))
        return cls(replace(run, provenance=replace(run.provenance, qubits=qubits)), result)

    @property
    def fields(self) -> Mapping[str, Any]:
        return {"signal": self.result}

    @cached_property
    def alerts(self) -> pd.DataFrame:
        return tripped(self.result.table, self.result.series, self.run.provenance.job)

    @property
    def findings(self) -> Verdict:
        return Verdict.joined([signal_verdict(self.result), alert_verdict(self.alerts)])

    def values(self) -> Iterator[Value]:
        """Those of the search."""
        return (Value(**row) for row in self.result.table[_COLUMNS].to_dict("records"))

    def summary(self) -> dict[str, Any]:
        return {"signal": self.result.summary() | {"alerts": self.alerts.to_dict("records")}}

    def sections(self) -> Iterator[Section]:
        from calib_hw.kinds.signal.page import signal_sections  # Deferred, with Matplotlib.

        yield from signal_sections(self.result, self.run.chip)

    def description(self) -> Description:
        return signal_description(self.result)

    def save(self, folder: Path) -> None:
        result = self.result
        save_tables((result.table, result.series, result.allan, result.events), self.run, folder)


def save_tables(tables: Sequence[pd.DataFrame], run: Run, folder: Path) -> None:
    """As the kind's files, in their order."""
    for name, table in zip(SignalKind.files, tables, strict=True):
        if table.empty:
            (folder / name).unlink(missing_ok=True)
        else:
            write_whole(folder / name, csv_text(table.assign(source=run.origin.source)))
