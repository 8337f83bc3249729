"""The dated calibrations that `measure --update` leaves beside a run's own."""

import json
import logging

from calib_hw.calibration.saved_file import ANY_DATE
from calib_hw.data.strict_json import to_json
from calib_hw.workflow.run_folder.paths import SUMMARY, dated_folder, read_note
from calib_hw.workflow.run_folder.result import Result

_BASIS = ("shots", "shards", "analysis")  # of a calibration, in its summary's provenance

log = logging.getLogger(__name__)


def set_updates_aside(result: Result) -> None:
    """Before a calibration from other shots or options is saved, since its updates would hide it.

    A run that is merely repeated, as by cron, keeps them.
    """
    folder, pattern = result.folder, f"calibration*-{ANY_DATE}.json"
    updates = [*folder.glob(pattern), *folder.glob(f"copies/{pattern}")]
    if not (updates and result.assessment):
        return
    before, after = read_note(folder / SUMMARY), json.loads(to_json(result.summary()["provenance"]))
    known = before["provenance"] if isinstance(before, dict) and before.get("calibration") else after
    if any(known[key] != after[key] for key in _BASIS):
        (kept := dated_folder(folder / "superseded")).mkdir(parents=True)
        for path in updates:
            path.rename(kept / path.name)
        log.warning("The calibration is made anew, so its updates are moved to %s. Update it again.", kept)
