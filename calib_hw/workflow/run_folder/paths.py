"""Which folder a run uses. A job's series is its own folder, then the dated ones that ``--new`` starts."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from calib_hw.data.store.database import FILE_NAME
from calib_hw.data.store.store import Store
from calib_hw.workflow.status import status

_STAMP = "%Y-%m-%dT%H%M%SZ"
_DATED = r"-\d{4}-\d\d-\d\dT\d{6}Z"


def has_store(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


def calibration_file(folder: Path, copy: int | None = None) -> Path:
    """Where a folder keeps its calibration, or that of one of several copies."""
    return folder / "calibration.json" if copy is None else folder / "copies" / f"calibration-{copy}.json"


def calibrated_copies(folder: Path) -> list[int]:
    """The copies whose calibrations a folder keeps. There are none where the sensor ran alone."""
    numbers = (path.stem.removeprefix("calibration-") for path in folder.glob("copies/calibration-*.json"))
    return sorted(int(number) for number in numbers if number.isdecimal())


def is_started(folder: Path) -> bool:
    """Whether its store holds anything. A run that is killed as it starts leaves one that does not."""
    if not has_store(folder):
        return False
    with Store(folder, create=True) as store:
        return bool(store.circuits() or store.shards())


def has_open_jobs(folder: Path) -> bool:
    return is_started(folder) and status(folder).open_jobs > 0


def current_folder(name: str, out: str | Path | None) -> Path:
    """The folder that a run continues: the newest of its series.

    So the ``run`` that follows ``run --new`` collects that run, and does not pay for another. A folder that
    is named and holds a store yields only to a newer one that is unfinished, and never if it is dated.
    """
    base = _base(name, out)
    dated = re.compile(re.escape(base.name) + _DATED)
    series = [folder for folder in base.parent.glob("*Z") if dated.fullmatch(folder.name)]
    newest = next(filter(is_started, sorted(series, reverse=True)), None)
    if out is None:
        return newest or base
    named = Path(out)
    if newest is None or dated.fullmatch(named.name) or (has_store(named) and status(newest).complete):
        return named
    return newest


def next_folder(name: str, out: str | Path | None) -> tuple[Path, int]:
    """A dated folder beside the job's own, and a number that gives it a random stream of its own."""
    base = _base(name, out)
    return dated_folder(base.parent, f"{base.name}-")


def dated_folder(parent: Path, prefix: str = "") -> tuple[Path, int]:
    """An unused path that ends in the time (UTC), and that time in seconds."""
    time = datetime.now(UTC)
    while (folder := parent / f"{prefix}{time:{_STAMP}}").exists():
        time += timedelta(seconds=1)
    return folder, int(time.timestamp())


def _base(name: str, out: str | Path | None) -> Path:
    folder = Path("runs", name) if out is None else Path(out)
    if folder.name in ("", ".."):
        folder = folder.resolve()
    return folder.parent / re.sub(f"{_DATED}$", "", folder.name)
