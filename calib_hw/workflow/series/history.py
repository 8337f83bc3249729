"""A series of calibrations: how each differs from a typical one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.drift.response_changes import BaselineCalibration, first_typical
from calib_hw.calibration.response.fitting import response_from_json
from calib_hw.calibration.saved_file import reading_fields, update_file
from calib_hw.values import FISHER, Value
from calib_hw.workflow.run_folder.saved_checks import SavedCheck
from calib_hw.workflow.series.saved_run import SavedRun, skipping

_CANDIDATES = 7  # for the baseline, spread over the series. Each is set against all the others.


class History:
    """The calibrations of one copy, from ``runs`` in order of time.

    Attributes:
        calibrated: Those of the runs that have a calibration.
        origin: The run from which offsets and contrasts are measured, where that is not the first.
    """

    def __init__(self, runs: Sequence[SavedRun], copy: int, skipped: dict[Path, str]) -> None:
        self.copy = copy
        self.calibrated = [run for run in runs if any(value.quantity == FISHER for value in run.values)]
        self.origin: SavedRun | None = None
        self._skipped = skipped
        self._baseline: BaselineCalibration | None = None
        candidates = {}
        for run in self.calibrated[:: len(self.calibrated) // _CANDIDATES + 1]:
            with skipping(run.folder, {}):  # `values` gives the reason
                candidates[run] = Calibration.load(run.calibration_file(copy))
        if candidates:
            typical = list(candidates)[first_typical(list(candidates.values()))]
            self._baseline = BaselineCalibration(candidates[typical])
            if typical is not self.calibrated[0]:
                self.origin = typical

    def values(self, run: SavedRun, checks: Sequence[SavedCheck]) -> list[Value]:
        """Of the run. A calibration gives its changes and its F, and then the changes of each update."""
        measured = run.measured(self.copy)
        if run not in self.calibrated:
            return measured
        path = run.calibration_file(self.copy)
        values = list(self._changes(path, run.summary["provenance"]["shots"], run.time))
        values += [value for value in measured if value.quantity == FISHER]
        for check in checks:
            if (update := update_file(path, check.folder.name)).is_file():
                with skipping(update, self._skipped):
                    values += self._changes(update, check.shots, check.time)
        return values

    def _changes(self, path: Path, shots: int, time: datetime | None) -> Iterator[Value]:
        self._baseline = self._baseline or BaselineCalibration(Calibration.load(path))
        with reading_fields(path) as fields:
            response = response_from_json(fields["response"])
        fitted, axes = self._baseline.change_to(response, shots), self._baseline.domain.axes
        for axis, offset, stderr in zip(axes, fitted.change, fitted.stderr, strict=False):
            quantity = f"offset of {axis.name}" if len(axes) > 1 else "offset"
            yield Value(offset, stderr, unit=axis.unit, quantity=quantity, time=time)
        percent, stderr = 100 * fitted.change[-1], 100 * fitted.stderr[-1]
        if np.isfinite(stderr):
            yield Value(percent, stderr, unit="%", quantity="change of contrast", time=time)
