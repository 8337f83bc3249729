"""A study's folder: one run folder for each combination, and a note of what belongs to the study.

How one run of a study ended. A run that fails does not stop the others.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from calib_hw.data.store.store import Store
from calib_hw.errors import CalibError, IncompleteError, InputError
from calib_hw.jobs.ibm.ledger import DeviceJob, Ledger
from calib_hw.jobs.lock import StoppedError
from calib_hw.workflow.run_folder.paths import (
    STUDY,
    has_store,
    is_started,
    read_note,
    run_folders,
    write_note,
)

if TYPE_CHECKING:
    from calib_hw.workflow.run_folder.experiment import UncompiledExperiment

Runs = Mapping[Path, "UncompiledExperiment"]


@dataclass
class StudyNote:
    """What study.json holds.

    Attributes:
        runs: The names of the combinations, as the job file last gave them.
        on_device: Every run that was ever started on a device. Their stores hold what has been spent.
        failed: Why each run failed, when it was last tried.
        unreported: Whether the last command has yet to give its result. To repeat it is then to resume it.
    """

    keys: list[str] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    max_qpu_seconds: float | None = None
    on_device: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    unreported: bool = False

    @classmethod
    def read(cls, folder: Path) -> StudyNote:
        return cls(**read_note(folder / STUDY) or {})

    @classmethod
    def update(cls, folder: Path, **changes: Any) -> None:
        """The caller holds the folder's lock."""
        write_note(folder / STUDY, asdict(replace(cls.read(folder), **changes)))


def note_on_device(run: Path) -> None:
    """Before the run's first job is sent."""
    StudyNote.update(run.parent, on_device=sorted({*StudyNote.read(run.parent).on_device, run.name}))


def check_continues(folder: Path, keys: tuple[str, ...]) -> None:
    """Refuse a folder whose runs this study would not recognise, and so would buy again."""
    if has_store(folder):
        raise InputError(f"{folder} holds a single run, which no study continues; give another --out.")
    if (before := StudyNote.read(folder).keys) and set(before) != set(keys) and run_folders(folder):
        raise InputError(
            f"{folder} holds a study of {' and '.join(before)}. Its lists of values may change, and its keys "
            "may not; change them back, or give another --out."
        )


def device_jobs(folder: Path) -> dict[Path, list[DeviceJob]]:
    """All that the study has sent, by run. Without a run's store, what is left of the budget is unknown."""
    for name in StudyNote.read(folder).on_device:
        if not is_started(folder / name):
            raise InputError(
                f"{folder / name} has held a run, but its store is empty or gone, so what the study has "
                "spent is unknown and nothing was bought. Restore it from a copy, or fetch it with --rebuild."
            )
    jobs = {}
    for run in filter(is_started, run_folders(folder)):
        with Store(run) as store:
            jobs[run] = Ledger(store).jobs
    return jobs


T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """Running the study again continues a "partial" run, and tries a "failed" one again."""

    folder: Path
    state: Literal["complete", "partial", "failed"]
    reason: str = ""


def attempted(folder: Path, work: Callable[..., T], *arguments: Any, **options: Any) -> T | Outcome:
    """What ``work`` returns for the run in ``folder``, or else why it stopped. Ctrl-C stops the study."""
    try:
        return work(*arguments, **options)
    except StoppedError:
        raise KeyboardInterrupt from None
    except IncompleteError as error:
        return Outcome(folder, "partial", str(error))
    except (CalibError, OSError) as error:
        return Outcome(folder, "failed", str(error))
    except Exception as error:
        # Even a fault of the program's own must not cost the other runs their night.
        log.exception("%s failed unexpectedly.", folder.name)
        return Outcome(folder, "failed", f"It failed unexpectedly ({error!r}).")
