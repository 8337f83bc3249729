"""One writer at a time in a folder. A runner also has a log, and an orderly way to stop."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from calib_hw.errors import CalibError, IncompleteError, InputError
from calib_hw.interrupts import stopped_by_signals

LOG_NAME = "run.log"
LOCK_NAME = "run.lock"
# Long enough to outlast `is_claimed`, which holds the lock for an instant.
_LOCK_WAIT_SECONDS = 0.5

# The logs of the work in hand. A study holds many folders at once, and each run has a context of its own.
_OWN_LOGS: ContextVar[tuple[Path, ...]] = ContextVar("own_logs", default=())

log = logging.getLogger("calib_hw")


class StoppedError(IncompleteError):
    """Ctrl-C or SIGTERM ended the run. A script that carries on past failures should not pass this one."""


def busy_error(folder: str | Path) -> CalibError:
    return CalibError(
        f"Another calib-hw is working in {folder}; let it finish, or stop it with Ctrl-C or SIGTERM."
    )


@contextmanager
def locked(folder: str | Path, *, wait: float = _LOCK_WAIT_SECONDS) -> Iterator[None]:
    """Hold the folder's lock, as every writer must. The system frees it however the process ends.

    The folder is created if need be. Another holder is waited for, for ``wait`` seconds.
    """
    with ExitStack() as stack:
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(Path(folder, LOCK_NAME), timeout=wait))
        except Timeout:
            raise busy_error(folder) from None
        except OSError as error:
            raise InputError(
                f"Cannot write in {folder} ({error.strerror}); choose another folder."
            ) from error
        yield


@contextmanager
def claim(folder: str | Path) -> Iterator[None]:
    """As `locked`, for a runner: what it does is logged, and a signal stops it with advice on resuming."""
    with locked(folder), _logging_to(Path(folder, LOG_NAME)):
        try:
            with stopped_by_signals():
                yield
        except KeyboardInterrupt:
            log.info("Interrupted.")
            raise StoppedError(
                f"Interrupted; {folder} keeps every stored shot and submitted job, "
                "so run the same command again to resume."
            ) from None
        except CalibError as error:
            log.info("Stopped: %s", error)
            raise


def is_claimed(folder: Path) -> bool:
    """Whether a runner is at work in the folder."""
    if (folder / LOCK_NAME).exists():
        try:
            with FileLock(folder / LOCK_NAME, blocking=False):
                pass
        except OSError as error:
            return isinstance(error, Timeout)
    return False


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Stay silent on a full disk, which the store reports in one line."""


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    formatter = logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = _LogFile(path, encoding="utf-8")
    handler.setFormatter(formatter)
    handler.addFilter(lambda _: path in _OWN_LOGS.get())
    level, earlier_logs = log.level, _OWN_LOGS.set((*_OWN_LOGS.get(), path))
    log.setLevel(min(logging.INFO, log.getEffectiveLevel()))
    log.addHandler(handler)
    try:
        yield
    finally:
        _OWN_LOGS.reset(earlier_logs)
        log.removeHandler(handler)
        log.setLevel(level)
        # Closing flushes, which fails again on a full disk.
        with suppress(OSError):
            handler.close()
