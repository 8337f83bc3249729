"""Whether an experiment has been bought before, so that a run in another folder does not buy it again.

Two sources are asked. A list in the user's home names the folders, and knows of a run before IBM lists its
jobs. IBM's tags also know of runs from other machines, and of folders that are gone.
"""

from __future__ import annotations

import hashlib
import json
import logging
import re
import shlex
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from calib_hw.data.store.records import TAGS, RunTags
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.jobs.lock import locked
from calib_hw.workflow.run_folder.paths import is_started, is_study, read_note, saved_tags, write_note

if TYPE_CHECKING:
    from qiskit_ibm_runtime import IBMBackend

    from calib_hw.job_file.backend import Limits
    from calib_hw.jobs.ibm.client import Service
    from calib_hw.workflow.run_folder.experiment import UncompiledExperiment

_RUN, _EXPERIMENT, _FOLDER = "calib-hw-run-", "calib-hw-experiment-", "calib-hw-folder-"
# Another run of the experiment holds the lock while it opens the device and compiles.
_START_SECONDS = 600
_ON_PURPOSE = "To buy it again on purpose, give --new or a fresh --out."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EarlierRuns:
    """The runs of one experiment on a device.

    Attributes:
        tag: Made from the experiment's identity and its points. Shots and estimator do not count.
        listing: The file that lists its folders, or None where the user's home cannot be written.
    """

    tag: str
    listing: Path | None

    @classmethod
    @contextmanager
    def held(cls, uncompiled: UncompiledExperiment) -> Iterator[EarlierRuns]:
        """Within this, no other command of this user can start a run of the experiment."""
        facts = [uncompiled.identity, sorted({setting.key for setting in uncompiled.settings})]
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
        # Not under XDG_STATE_HOME, which a shell may set and cron does not.
        folder = Path.home() / ".calib-hw" / digest
        with ExitStack() as stack:
            listing: Path | None = folder / "folders.json"
            try:
                stack.enter_context(locked(folder, wait=_START_SECONDS))
            except InputError:
                log.warning("%s cannot be written, so only IBM is asked about earlier runs.", folder.parent)
                listing = None
            yield cls(_EXPERIMENT + digest, listing)

    def tags_for(self, folder: Path, known: RunTags | None) -> RunTags:
        """Those of a run in ``folder``."""
        return RunTags(known.run if known else _RUN + uuid.uuid4().hex, self.tag, _folder_tag(folder))

    def add(self, folder: Path) -> None:
        if self.listing and folder.resolve() not in (folders := self._folders()):
            write_note(self.listing, [*map(str, folders), str(folder.resolve())])

    def refuse_another(self, backend: IBMBackend, limits: Limits, *, remedy: str = "") -> None:
        """Raise if there is a run of the experiment, in any folder that can be learnt of."""
        from calib_hw.jobs.ibm.client import Service, instance_of, patiently

        for folder in reversed(self._folders()):
            if (tags := _tags_in(folder)) and tags.experiment == self.tag:
                remedy = remedy or f"To continue that run, give --out {shlex.quote(folder.as_posix())}."
                raise InputError(
                    f"This experiment already has a run in {folder}, so nothing was bought. "
                    f"{remedy} {_ON_PURPOSE}"
                )
        service = Service(backend.service, instance_of(backend), limits)
        if tags := patiently(lambda: self.newest_at(service), limits):
            remedy = remedy or "Give that folder with --out, or fetch its shots with --rebuild."
            raise InputError(
                f"IBM holds jobs of this experiment, bought for a folder named "
                f"'{tags.folder.removeprefix(_FOLDER)}', so nothing was bought. {remedy} {_ON_PURPOSE}"
            )

    def newest_at(self, service: Service, bought_for: Path | None = None) -> RunTags | None:
        """The last run of the experiment that has shots at IBM, or awaits some. By default, in any folder."""
        for job in reversed(service.find(self.tag)):
            run, folder = ([tag for tag in job.tags if tag.startswith(kind)] for kind in (_RUN, _FOLDER))
            if run and folder and not job.fruitless and (not bought_for or _folder_tag(bought_for) in folder):
                return RunTags(run[0], self.tag, folder[0])
        return None

    def _folders(self) -> list[Path]:
        names = self.listing and read_note(self.listing)
        return [Path(name) for name in names if isinstance(name, str)] if isinstance(names, list) else []


def lost_store_error(folder: Path) -> InputError:
    return InputError(
        f"{folder} has held a run, but its store is empty or gone, so nothing was bought. Restore it from a "
        f"copy, or fetch its shots from IBM with --rebuild. {_ON_PURPOSE}"
    )


def _folder_tag(folder: Path) -> str:
    """A study's run is named with its study, such as ``scaling.qubits_4``. IBM allows a tag 86 characters."""
    folder = folder.resolve()
    name = f"{folder.parent.name}.{folder.name}" if is_study(folder.parent) else folder.name
    return _FOLDER + re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-60:]


def _tags_in(folder: Path) -> RunTags | None:
    if (tags := saved_tags(folder)) or not is_started(folder):
        return tags
    with Store(folder) as store:
        return store.read(TAGS)
