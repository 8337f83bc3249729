"""A series of calibrations: how each differs from a typical one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.drift.response_changes import BaselineCalibration, first_typical
from calib_hw.calibration.response.fitting import response_from_json
from calib_hw.calibration.saved_file import reading_fields, update_file
from calib_hw.workflow.run_folder.saved_checks import SavedCheck
from calib_hw.workflow.series.saved_run import FISHER, Reading, SavedRun, skipping

DAY = timedelta(days=1)
_PER_DAY = {"day": 1, "hour": 24, "minute": 1440, "second": 86_400}
_CANDIDATES = 7  # for the reference, spread over the series. Each is set against all the others.


class History:
    """The calibrations of one copy, from ``runs`` in order of time.

    Attributes:
        origin: The run from which offsets and contrasts are measured, where that is not the first.
    """

    def __init__(self, runs: Sequence[SavedRun], copy: int, skipped: dict[Path, str]) -> None:
        self.copy, self._skipped = copy, skipped
        self.origin: SavedRun | None = None
        self._reference: BaselineCalibration | None = None
        calibrated, loaded = [run for run in runs if run.summary.get("calibration")], {}
        for run in calibrated[:: len(calibrated) // _CANDIDATES + 1]:
            with skipping(run.folder, {}):  # `readings` gives the reason
                loaded[run] = Calibration.load(run.calibration_file(copy))
        if loaded:
            index = first_typical(list(loaded.values()))
            run = list(loaded)[index]
            self._reference, self.origin = (
                BaselineCalibration(loaded[run]),
                None if run is calibrated[0] else run,
            )

    def readings(self, run: SavedRun, checks: Sequence[SavedCheck]) -> list[Reading]:
        """Of the run, then of each update that its ``checks`` made."""
        readings = run.readings(self.copy)
        if not run.summary["calibration"]:
            return readings
        path, shots = run.calibration_file(self.copy), run.summary["provenance"]["shots"]
        readings = [
            *self._change(path, shots, run.time),
            *(each for each in readings if each.quantity == FISHER),
        ]
        for check in checks:
            if (update := update_file(path, check.folder.name)).is_file():
                with skipping(update, self._skipped):
                    readings += self._change(update, check.shots, check.time)
        return readings

    def _change(self, path: Path, shots: int, time: datetime | None) -> Iterator[Reading]:
        reference = self._reference = self._reference or BaselineCalibration(Calibration.load(path))
        with reading_fields(path) as fields:
            response = response_from_json(fields["response"])
        found, axes = reference.change_to(response, shots), reference.domain.axes
        for axis, value, stderr in zip(axes, found.change, found.stderr, strict=False):
            yield Reading(
                "offset" + f" of {axis.name}" * (len(axes) > 1), value, stderr, axis.unit, time=time
            )
        if np.isfinite(found.stderr[-1]):
            yield Reading(
                "change of contrast", 100 * found.change[-1], 100 * found.stderr[-1], "%", time=time
            )


def time_unit(days: float) -> tuple[str, int]:
    """The longest unit of which so many ``days`` make two or more, and how many of it make a day."""
    return next((unit for unit in _PER_DAY.items() if days * unit[1] >= 2), ("second", _PER_DAY["second"]))
