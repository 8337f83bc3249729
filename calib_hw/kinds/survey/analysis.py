"""A survey's result, as a run shows and saves it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import pandas as pd

from calib_hw.data.store.records import QUBITS, SIGNAL
from calib_hw.data.store.store import Store
from calib_hw.kinds.base import Analysis, Run
from calib_hw.kinds.signal.alerts import alert_verdict, tripped
from calib_hw.kinds.signal.analysis import SignalAnalysis, save_tables
from calib_hw.kinds.survey.page import survey_sections
from calib_hw.kinds.survey.result import SurveyResult
from calib_hw.kinds.survey.verdict import survey_verdict
from calib_hw.report.methods.paragraph import Description
from calib_hw.report.page import Section
from calib_hw.signals.health import FALSE_NAME, NOTABLE
from calib_hw.values import Value
from calib_hw.verdict import Verdict


@dataclass(frozen=True, eq=False)
class SurveyAnalysis(Analysis):
    run: Run
    result: SurveyResult

    @classmethod
    def of(cls, store: Store, run: Run) -> Self:
        with store.snapshot():
            result = SurveyResult.of(store, store.require(SIGNAL), run.shards)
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
        return Verdict.joined([survey_verdict(self.result), alert_verdict(self.alerts)])

    def values(self) -> Iterator[Value]:
        return chain.from_iterable(single.values() for single in self._singles)

    def summary(self) -> dict[str, Any]:
        return {"signal": self.result.summary() | {"alerts": self.alerts.to_dict("records")}}

    def sections(self) -> Iterator[Section]:
        yield from survey_sections(self.result, self.run.chip)

    def description(self) -> Description:
        parts = self.result.parts.values()
        shots = (
            f"{sum(taken.shots for taken in part.search):,} for the {part.quantity.leading.words}"
            for part in parts
        )
        sentences = {
            "selection": "All quantities shared the same jobs.",
            "analysis": f"A part counts as worse than reported if it is over {NOTABLE:g} times so, at a "
            f"false-alarm rate of {FALSE_NAME:.0%} for the whole survey, by Bonferroni's rule.",
        }
        shared = self._singles[0].description().sentences
        sentences |= {topic: shared[topic] for topic in ("estimator", "intervals")}
        definitions = " ".join(f"{part.quantity.definition} {part.quantity.method}" for part in parts)
        size = f"The shots on each qubit or pair were {', '.join(shots)}."
        return Description(definitions, sentences, {"selection": size})

    def save(self, folder: Path) -> None:
        result = self.result
        save_tables((result.table, result.series, result.allan, result.events), self.run, folder)

    @property
    def _singles(self) -> list[SignalAnalysis]:
        return [SignalAnalysis(self.run, part) for part in self.result.parts.values()]
