"""A series of calibrations: how each differs from a typical one, and how long the newest lasts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.drift.check_design import choose_tolerance
from calib_hw.calibration.drift.response_changes import Reference, first_typical
from calib_hw.calibration.drift.trend import LEAST_READINGS, Lifetime, forecast_lifetime
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.calibration.response.fitting import response_from_json
from calib_hw.calibration.saved_file import reading_fields, update_file
from calib_hw.errors import InputError
from calib_hw.wording import two_digits, with_unit
from calib_hw.workflow.run_folder.saved_checks import SavedCheck
from calib_hw.workflow.series.saved_run import FISHER, Reading, SavedRun, skipping

DAY = timedelta(days=1)
_PER_DAY = {"day": 1, "hour": 24, "minute": 1440, "second": 86_400}
_CANDIDATES = 7  # for the reference, spread over the series. Each is set against all the others.
_MOST_FADING = 0.5  # a calibration whose contrast differs more from the newest's says nothing of its future


@dataclass(frozen=True, eq=False)
class _Saved:
    time: Any
    path: Path
    response: BaseResponse
    shots: int


class History:
    """The calibrations of one copy, from ``runs`` in order of time.

    Attributes:
        origin: The run from which offsets and contrasts are measured, where that is not the first.
    """

    def __init__(self, runs: Sequence[SavedRun], copy: int, skipped: dict[Path, str]) -> None:
        self.copy, self._skipped = copy, skipped
        self.origin: SavedRun | None = None
        self._reference: Reference | None = None
        self._saved: list[_Saved] = []
        calibrated, loaded = [run for run in runs if run.summary.get("calibration")], {}
        for run in calibrated[:: len(calibrated) // _CANDIDATES + 1]:
            with skipping(run.folder, {}):  # `readings` gives the reason
                loaded[run] = Calibration.load(run.calibration_file(copy))
        if loaded:
            index = first_typical(list(loaded.values()))
            run = list(loaded)[index]
            self._reference, self.origin = Reference(loaded[run]), None if run is calibrated[0] else run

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

    def outlook(self, tolerance: Any, *, changing: bool) -> tuple[Lifetime | None, list[str]]:
        """The lifetime of the newest calibration, if the sensor is ``changing``, and a sentence on it."""
        if len({each.time for each in self._saved}) < LEAST_READINGS:
            return None, []
        saved = sorted(self._saved, key=lambda each: each.time)
        newest = Calibration.load(saved[-1].path)
        allowed = choose_tolerance(newest, tolerance)
        if not changing:
            return None, ["The readings agree within shot noise, so there is no drift to forecast from."]
        # A drift biases a calibration more as its contrast fades, so only the newest's own bias will do.
        reference, changes = Reference(newest), {}
        for each in saved:
            with suppress(InputError):
                if abs((found := reference.change_to(each.response, each.shots)).change[-1]) < _MOST_FADING:
                    changes[each.time] = found
        if len(changes) < LEAST_READINGS:
            return None, ["The newest calibration is too unlike the others for a forecast."]
        days = np.array([(time - saved[0].time) / DAY for time in changes])
        biases = reference.biases(list(changes.values())) / allowed
        lifetime = forecast_lifetime(days, biases.reshape(len(days), -1))
        amounts = " and ".join(map(with_unit, (f"{each:g}" for each in allowed), newest.domain.axes))
        return lifetime, [_on_lifetime(lifetime, saved[-1].time, amounts)]

    def _change(self, path: Path, shots: int, time: datetime | None) -> Iterator[Reading]:
        reference = self._reference = self._reference or Reference(Calibration.load(path))
        with reading_fields(path) as fields:
            response = response_from_json(fields["response"])
        found, axes = reference.change_to(response, shots), reference.domain.axes
        self._saved.append(_Saved(time, path, response, shots))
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


def _on_lifetime(lifetime: Lifetime, made: datetime, tolerance: str) -> str:
    subject = f"If the changes go on, the bias of the newest calibration ({made:%Y-%m-%d %H:%M} UTC)"
    earliest, median, latest = lifetime.earliest, lifetime.median, lifetime.latest
    if median == 0:
        return f"{subject} is likely to exceed {tolerance} at once, since the runs scatter by more than that."
    if np.isinf(earliest):
        return (
            f"{subject} should stay within {tolerance} for over {_duration(lifetime.horizon)}, with 95% "
            "confidence. The series is too short to see further."
        )
    soonest = f"after {_duration(earliest)}" if earliest else "at once"
    beyond = f"more than {_duration(lifetime.horizon)}, which is as far as the series can see"
    if np.isinf(median):
        return f"{subject} has a 5% chance to exceed {tolerance} {soonest}. More likely it takes {beyond}."
    return (
        f"{subject} is expected to exceed {tolerance} after {_duration(median)}, around "
        f"{made + median * DAY:%Y-%m-%d %H:%M}. At the earliest that happens {soonest}, and at the "
        f"latest after {beyond if np.isinf(latest) else _duration(latest)} (90% confidence)."
    )


def _duration(days: float) -> str:
    name, per_day = time_unit(days)
    return f"{two_digits(days * per_day)} {name}s"
