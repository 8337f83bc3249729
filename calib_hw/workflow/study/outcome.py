"""How one run of a study ended. A run that fails does not stop the others."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from calib_hw.errors import CalibError, IncompleteError
from calib_hw.jobs.lock import StoppedError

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
