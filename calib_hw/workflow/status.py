"""Where a run or a study stands, from what this machine has seen. It needs no network."""

from pathlib import Path

from calib_hw.workflow.run_folder.paths import is_study
from calib_hw.workflow.run_folder.status import Status, run_status


def status(folder: str | Path) -> Status:
    """The progress of a run and of its measurements. Job states are those that a runner last saw."""
    if is_study(folder := Path(folder)):
        from calib_hw.workflow.study.status import study_status

        return study_status(folder)
    return run_status(folder)
