"""``import``: counts from files or from finished jobs, into a run folder."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calib_hw.data.arrays import Floats
from calib_hw.data.domain import SENSOR, Axis, Sweep
from calib_hw.data.formats.columns import QUBIT, key_of
from calib_hw.data.formats.duplicate_shots import repeated_rows
from calib_hw.data.formats.files import JobDescriptionError, read_file, read_json
from calib_hw.data.formats.merge import Merge, Source
from calib_hw.data.formats.vectors import Hints, Vectors
from calib_hw.data.parsing import refuse_possible_degrees
from calib_hw.data.store.database import FILE_NAME
from calib_hw.data.store.store import Store
from calib_hw.data.swept_quantity import ANGLE_NAMES, describe_sweep, parse_grid, radians_in
from calib_hw.data.tally import Tally
from calib_hw.errors import InputError, naming
from calib_hw.jobs.lock import locked
from calib_hw.verdict import Shown, Verdict
from calib_hw.wording import counted
from calib_hw.workflow.run_folder.paths import refuse_study

# Long enough for another import of the largest file to finish.
_LOCK_WAIT_SECONDS = 120


@dataclass(frozen=True, repr=False)
class Imported(Shown):
    """What a folder holds after `import_counts`.

    Attributes:
        span: The lowest and the highest setting. Where several quantities were swept, it is the first one's.
        circuits: Their names, where the counts give any.
        added_shots: The shots that were new.
        repeated_shots: The shots that were already there, and were left out.
        ignored_columns: The columns of tables that were not read.
    """

    sweep: Sweep
    span: tuple[float, float]
    points: int
    shards: int
    outcomes: int
    shots: int
    added_shots: int
    repeated_shots: int
    folder: Path
    ignored_columns: tuple[str, ...]
    circuits: tuple[str, ...] = ()

    @property
    def findings(self) -> Verdict:
        headline = f"Imported {self.added_shots:,} shots."
        if self.repeated_shots:
            headline += f" Left out {self.repeated_shots:,} that were already there."
        totals = {"shot": self.shots, "point": self.points, "shard": self.shards, "outcome": self.outcomes}
        held = ", ".join(counted(number, noun) for noun, number in totals.items())
        axes = self.sweep.axes or [Axis(*self.span, self.sweep.name, self.sweep.unit)]
        spans = (f"{axis.name} runs from {axis.low:g} to {axis.high:g} {axis.unit}".strip() for axis in axes)
        notes = [f"{self.folder} holds {held}; {', and '.join(spans)}."]
        if self.circuits:
            notes.append(f"Circuits: {', '.join(self.circuits)}.")
        if self.ignored_columns:
            notes.append(f"Columns not read: {', '.join(map(repr, self.ignored_columns))}.")
        return Verdict(headline, notes=tuple(notes))

    @property
    def closing(self) -> tuple[str, ...]:
        command = f"Next: calib-hw replay {shlex.quote(self.folder.as_posix())}"
        if QUBIT in map(key_of, self.sweep.names):
            return (f"{command} --fit MODEL",)
        return (command,) if self.points > 1 else ()


def import_counts(
    files: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    jobs: Sequence[str] = (),
    service: Any = None,
    at: str | ArrayLike | None = None,
    repeats: int = 1,
    pubs: str | Sequence[int] | None = None,
    register: str | None = None,
    bits: int | None = None,
    shots: int | None = None,
    outcomes: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    name: str | None = None,
    unit: str | None = None,
    readout: str | None = None,
    period: str | float | None = None,
    sql: float | None = None,
    angle_tolerance: float | None = None,
) -> Imported:
    """Add counts to the folder ``out``, for `replay` and `load`. If anything is refused, nothing changes.

    Counts that the folder already holds are left out.

    Args:
        files: Tables (CSV, TSV, .xlsx) or JSON.
        jobs: The ids of finished IBM Runtime jobs.
        service: The ``QiskitRuntimeService`` that knows them. By default, that of the saved account.
        at: The settings of counts that come with none: values, ``"0,pi/4,pi/2"``, or ``"start:stop:points"``.
            They serve all such files in turn, or each of them if each fills the grid.
        repeats: How many times in a row those counts run through ``at``.
        pubs: The PUBs to keep, such as ``"72-79"``.
        register: The classical register to read, where there are several.
        bits: The width of outcomes that are written as numbers, or that lost their leading zeros.
        shots: The number of shots at each point, for files that hold fractions.
        outcomes: The columns of a wide table that hold counts.
        columns: New headings for a table's columns, such as ``["N=shots", "depth=ignore"]``, or all its
            headings if it has none.
        name: What was swept, and its column in a table. Several are parted by commas, as are then their
            units and periods.
        unit: The unit of the settings and of ``period``. Degrees are converted to radians.
        readout: How to merge bitstrings. The folder keeps them in full.
        period: The response's period, where it is known.
        sql: Fisher information per shot at the standard quantum limit, per unit² (rad² for an angle).
        angle_tolerance: How far the true angle's slope may differ from the programmed one, such as 0.02.
            Without it no gain over the SQL is claimed.
    """
    paths = [Path(files)] if isinstance(files, str | Path) else [Path(file) for file in files]
    names = [part.strip() for part in name.split(",")] if name and "," in name else []
    name = None if names else name
    said = {"name": name, "unit": unit, "readout": readout and readout.lower(), "period": period, "sql": sql}
    said["angle_tolerance"] = angle_tolerance
    describe_sweep({**said, "period": None})
    hints = Hints(name, unit, outcomes, shots, pubs, register, columns or (), names)
    theta = None if at is None else parse_grid(at, scale=radians_in(unit) or 1.0)
    sources = [*_read_files(paths, hints), *(_read_job(job, service, hints) for job in jobs)]
    if not sources:
        raise InputError("There is nothing to import; give files of counts, or a job's id with --job.")
    sources = _with_settings(sources, theta, repeats)
    for source in sources:
        _refuse_degrees_without_unit(source, name, unit)
    refuse_study(folder := Path(out))
    # Counts for a new folder are checked before it is made, so a refusal leaves nothing to remove.
    alone = None if (folder / FILE_NAME).exists() else Merge(None).add(sources, said, bits=bits)
    with locked(folder, wait=_LOCK_WAIT_SECONDS), Store(folder, create=True) as store, store.transaction():
        stored = Merge(store)
        merge = alone if alone and stored.sweep is None else stored.add(sources, said, bits=bits)
        merge.write(store)
    assert merge.sweep is not None
    return Imported(
        merge.sweep,
        span=(float(merge.theta[:, 0].min()), float(merge.theta[:, 0].max())),
        points=len({point for (_, point), shots in zip(merge.rows, merge.shots, strict=True) if shots}),
        shards=merge.prints.shape[1],
        outcomes=sum(map(len, merge.outcomes.values())),
        circuits=tuple(name for name in merge.outcomes if name != SENSOR),
        shots=int(merge.shots.sum()),
        added_shots=merge.added,
        repeated_shots=merge.repeated,
        folder=folder,
        ignored_columns=tuple(dict.fromkeys(name for source in sources for name in source.vectors.ignored)),
    )


def _refuse_degrees_without_unit(source: Source, name: str | None, unit: str | None) -> None:
    vectors = source.vectors
    quantities = vectors.sweep.get("axes") or [{"name": name or "theta", **vectors.sweep}]
    for stated, largest in zip(quantities, np.abs(vectors.points).max(axis=0).tolist(), strict=True):
        is_bare = stated["name"].casefold() in ANGLE_NAMES and unit is None and stated.get("unit") is None
        # Multiples of π are written with more decimals than degrees are.
        if is_bare and round(largest, 3) == largest:
            with naming(source.name):
                refuse_possible_degrees(round(largest), "give --unit deg or --unit rad")


def _read_files(paths: list[Path], hints: Hints) -> list[Source]:
    """IBM's ``X-info.json`` holds no counts, but names the device of ``X-result.json``."""
    read: dict[Path, Vectors] = {}
    descriptions: dict[Path, JobDescriptionError] = {}
    for path in paths:
        try:
            read[path] = read_file(path, hints)
        except JobDescriptionError as error:
            descriptions[path.with_name(path.name.replace("-info", "-result"))] = error
    for path, description in descriptions.items():
        if path not in read:
            raise description
        read[path] = replace(read[path], sweep={"device": description.device})
    return [Source(str(path), read[path], {"file": path.name}) for path in paths if path in read]


def _read_job(job_id: str, service: Any, hints: Hints) -> Source:
    # Only here is Qiskit needed, which is slow to import.
    from calib_hw.jobs.ibm.client import fetch_finished

    text, device = fetch_finished(job_id, service=service)
    with naming(f"job {job_id}"):
        vectors = read_json(text.encode(), hints)
    return Source(job_id, replace(vectors, sweep={"device": device}), {"job_id": job_id})


def _with_settings(sources: list[Source], theta: Floats | None, repeats: int) -> list[Source]:
    bare = [source for source in sources if source.vectors.theta is None]
    if repeats < 1 or (not bare and (theta is not None or repeats != 1)):
        raise InputError(
            "--at and --repeats, of 1 or more, are for counts that come with no settings; leave them out."
        )
    if not bare:
        return sources
    total = sum(len(source.vectors) for source in bare)
    if theta is None:
        raise InputError(
            f"{bare[0].name} has no column 'theta' or other settings; give those of the "
            f"{counted(total, 'count vector')} with --at, as '0,pi/4,...' or 'start:stop:points', "
            "or name their column with --name."
        )
    if any(len(source.vectors) != len(theta) * repeats for source in bare):
        if total != len(theta) * repeats:
            raise InputError(
                f"There are {total} count vectors for {len(theta) * repeats} settings; "
                "correct --at, choose vectors with --pubs, or give --repeats if they run through it again."
            )
        _refuse_shell_order([source.name for source in bare], theta)
        bare = [_joined(bare)]
    placed = [source for source in sources if source.vectors.theta is not None]
    for source in bare:
        vectors = source.vectors.at(np.tile(theta, repeats))
        if repeats > 1:
            vectors = vectors.repeated(np.repeat(np.arange(repeats), len(theta)))
        placed.append(replace(source, vectors=vectors))
    return placed


def _joined(parts: list[Source]) -> Source:
    """Files that each hold a part of the grid, as one source."""
    tally = Tally.stack([part.vectors.tally for part in parts])
    owner = np.repeat(np.arange(len(parts)), [len(part.vectors) for part in parts])
    if len({part.name for part in parts}) < len(parts):
        raise InputError("A file or job is named twice, which would count it twice; name each once.")
    if twins := repeated_rows(tally):
        first, second = (parts[owner[row]].name for row in twins)
        raise InputError(
            f"{first} and {second} hold the same counts, which would count twice; give one of them."
        )
    sweep: dict[str, Any] = {}
    for part in parts:
        if part.vectors.repeat is not None:
            raise InputError(f"{part.name} has repeats but no settings; add a column 'theta'.")
        for key, value in part.vectors.sweep.items():
            if value is not None and sweep.setdefault(key, value) != value:
                raise InputError(f"{part.name} has the {key} {value!r}, not {sweep[key]!r}; import it apart.")
    times = [time for part in parts for time in part.vectors.times.values()]
    vectors = Vectors(
        tally,
        times={"": min(times)} if times else {},
        sweep=sweep,
        ignored=[column for part in parts for column in part.vectors.ignored],
    )
    kinds = {kind for part in parts for kind in part.provenance}
    provenance = {
        kind: ", ".join(filter(None, (part.provenance.get(kind) for part in parts))) for kind in kinds
    }
    return Source(f"{parts[0].name} to {parts[-1].name}", vectors, provenance)


def _refuse_shell_order(names: list[str], theta: Floats) -> None:
    """A shell lists point10 before point2, which would silently put counts at the wrong settings."""
    steps = np.diff(theta)
    if len({re.sub(r"[\d.]+", "", name) for name in names}) > 1 or ((steps < 0).any() and (steps > 0).any()):
        return
    numbers = [[float(number) for number in re.findall(r"\d+(?:\.\d+)?", name)] for name in names]
    if numbers == sorted(numbers, reverse=True):
        return
    for position in range(1, len(names)):
        if numbers[position] < numbers[position - 1] and len(names[position]) < len(names[position - 1]):
            raise InputError(
                f"{names[position - 1]} comes before {names[position]}, as in a shell's alphabetical list; "
                "give the files in the order of --at, as with point{1..12}.csv."
            )
