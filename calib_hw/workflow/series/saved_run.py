"""What a finished run wrote in its folder. Nothing is fitted again, so hundreds are read in seconds."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Any

from calib_hw.calibration.accuracy.information_and_gain import Gain, sensitivity_bound
from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.saved_file import calibration_file
from calib_hw.data.experiment import CircuitSize
from calib_hw.data.parsing import dotted
from calib_hw.data.signal import target_name
from calib_hw.data.store.loading import Origin
from calib_hw.data.store.store import Store
from calib_hw.errors import CalibError, InputError
from calib_hw.jobs.collect import Collection
from calib_hw.report.methods.paragraph import Description, RunFacts
from calib_hw.report.provenance import Provenance
from calib_hw.report.series_figures import BOUND, SENSITIVITY
from calib_hw.workflow.run_folder.paths import SUMMARY, has_store, run_folders

FISHER = "Fisher information"


@dataclass(frozen=True)
class Reading:
    """One number of one run. ``qubits`` is empty unless it belongs to a qubit or pair, as a signal does."""

    quantity: str
    value: float
    stderr: float
    unit: str = ""
    qubits: str = ""
    time: datetime | None = None


@dataclass(frozen=True, eq=False)
class SavedRun:
    """A complete run.

    Attributes:
        summary: Its summary.json.
        job: The keys of its job by their dotted names, such as "sensor.qubits", and the folder's "name".
        time: Midway between its first and last shots, where known.
    """

    folder: Path
    origin: Origin
    summary: Mapping[str, Any]
    job: Mapping[str, Any]
    time: datetime | None

    @classmethod
    def read(cls, folder: Path) -> SavedRun:
        """Raises `InputError`, with the folder's state in words, unless it has a full result."""
        if not has_store(folder):
            raise InputError("It is no run folder." if folder.exists() else "It does not exist.")
        with Store(folder) as store, store.snapshot():
            origin, shots = Origin.of(store), Collection.of(store)
        if not shots.complete:
            raise InputError(
                f"It is partial, with {shots.wanted - shots.missing:,} of {shots.wanted:,} shots."
            )
        summary = json.loads((folder / SUMMARY).read_bytes()) if (folder / SUMMARY).is_file() else None
        if summary is None or summary["shots"]["delivered"] != shots.delivered:
            raise InputError("Its analysis failed or has not run; 'replay' makes it, or says why it cannot.")
        provenance = summary["provenance"]
        job = {
            key: json.dumps(value) if isinstance(value, list) else value
            for key, value in dotted(provenance["job"])
        }
        if job:
            job["backend.name"] = origin.device
        if "sensor.probe" in job:
            job.setdefault("sensor.qubits", len(provenance["qubits"]))
        if isinstance(targets := provenance["job"].get("signal", {}).get("qubits"), list):
            job["signal.qubits"] = " ".join(map(target_name, targets))
        job["name"] = folder.resolve().name
        first, last = (_time(provenance[key]) for key in ("first_time", "last_time"))
        return cls(folder, origin, summary, job, first + (last - first) / 2 if first and last else None)

    def facts(self) -> RunFacts | None:
        """What the methods say of the run. None if its summary has no methods."""
        if not (saved := self.summary.get("methods")):
            return None
        origin = self.summary["provenance"]
        with Store(self.folder) as store:
            shards = [shard for shard in store.shards() if shard.label in origin["shards"]]
        sizes = {name: CircuitSize(**size) for name, size in origin["circuits"].items()}
        provenance = Provenance(origin["job"], origin["qubits"], shards, origin["analysis"], sizes)
        parts = {name: part for name, part in saved.items() if name != "text"}
        return RunFacts(self.origin, provenance, Description(**parts))

    def calibration_file(self, copy: int) -> Path:
        return calibration_file(self.folder, copy if self.summary["copies"] else None)

    def readings(self, copy: int | None, *, precision: bool = False) -> list[Reading]:
        """What the run found. Of several copies, ``copy`` is by default the one that its report shows.

        With ``precision``, the bound, the sensitivity and the gain of a calibration are included.
        """
        summary = self.summary
        copy = summary["copy"] if copy is None else copy
        found = [*self._information(copy), *(self._precision(copy) if precision else ())]
        found += [*self._fisher(), *self._fit()]
        for row in (summary.get("signal") or {}).get("rows", ()):
            if row["ok"]:
                numbers = row["value"], row["stderr"]
                found.append(
                    Reading(row["quantity"], *numbers, row["unit"], row["qubits"], _time(row.get("time")))
                )
        found = [each for each in found if each.value is not None and each.stderr is not None]
        if not found:
            raise InputError("It failed: its report has no value that can be used.")
        return found

    def _information(self, copy: int) -> Iterator[Reading]:
        if not (own := self.summary["calibration"]):
            return
        shown, copies = copy == self.summary["copy"], {each["copy"]: each for each in self.summary["copies"]}
        if not (fisher := own["fisher"] if shown else copies.get(copy, {}).get("fisher")):
            raise InputError(f"It has no calibration of copy {copy}.")
        unit = own["unit"] * (len(own.get("unknowns", ())) < 2)
        yield Reading(FISHER, fisher["mean"], fisher["stderr"], unit and f"1/{unit}²")

    def _precision(self, copy: int) -> Iterator[Reading]:
        if not (own := self.summary["calibration"]):
            return
        score, single = own["mse_over_crb"], len(own.get("unknowns", ())) < 2
        if single:
            yield Reading(
                BOUND, *sensitivity_bound(Calibration.load(self.calibration_file(copy))), own["unit"]
            )
        if copy != self.summary["copy"]:
            return
        # The first release gave the error no error bar, and called F/SQL the gain, which overstates it.
        is_first_release = "rms_stderr" not in score
        if single and not is_first_release:
            root = score["shots"] ** 0.5
            yield Reading(SENSITIVITY, root * score["rms_error"], root * score["rms_stderr"], own["unit"])
        yield Reading("MSE/CRB", score["score"], score["score_stderr"])
        if (saved := own["gain_over_sql"]) and not is_first_release:
            gain = Gain(*(saved[each.name] for each in fields(Gain)))
            yield Reading("gain over the SQL", *gain.decibels, "dB")

    def _fisher(self) -> Iterator[Reading]:
        for method, found in (self.summary["fisher"] or {}).get("values", {}).items():
            if len(found["value"]) == 1:
                yield Reading(f"{found['quantity']} ({method})", found["value"][0][0], found["stderr"][0][0])

    def _fit(self) -> Iterator[Reading]:
        for name, found in (self.summary.get("fit") or {}).get("parameters", {}).items():
            if found["ok"]:
                yield Reading(f"fitted {name}", found["value"], found["stderr"], found["unit"])


def read_runs(folders: Iterable[Path], skipped: dict[Path, str]) -> list[SavedRun]:
    """Each folder once. One that holds run folders, as a study's does, stands for them."""
    found: dict[Path, Path] = {}
    for given in folders:
        inside = [] if has_store(given) else run_folders(given)
        found |= {folder.resolve(): folder for folder in inside or [given]}
    runs = []
    for folder in found.values():
        with skipping(folder, skipped):
            runs.append(SavedRun.read(folder))
    return runs


@contextmanager
def skipping(folder: Path, skipped: dict[Path, str]) -> Iterator[None]:
    """Around the reading of a folder's files. If that fails, the reason is noted and the rest go on."""
    try:
        yield
    except (CalibError, OSError) as error:
        skipped[folder] = str(error)
    except (ValueError, LookupError, TypeError, AttributeError):
        skipped[folder] = f"Its {SUMMARY} is damaged; 'replay' makes it again."


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
