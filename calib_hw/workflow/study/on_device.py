"""Collecting many runs at once, so that their jobs wait in the queue together.

Each run goes through the same loop as a run that is alone. Where that would sleep, another run has its turn.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from qiskit_ibm_runtime import QiskitRuntimeService

from calib_hw.errors import InputError, naming
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.collect import collecting
from calib_hw.jobs.ibm.budget import SharedBudget
from calib_hw.jobs.ibm.client import patiently, service_for
from calib_hw.workflow.run import started
from calib_hw.workflow.run_folder.earlier_runs import EarlierRuns
from calib_hw.workflow.study.folder import Outcome, Runs, attempted, device_jobs, note_on_device

# Each run that waits holds three files open, and some systems allow a process no more than 256.
MOST_AT_ONCE = 64
_IF_BOUGHT = "If that is part of this study, give the study's folder with --out, and --rebuild if it is lost."

Turns = Generator[float, None, str]

log = logging.getLogger(__name__)


@dataclass
class _Waiting:
    """A run between two turns. Its context tells the logs whose turn it is."""

    folder: Path
    turns: Turns
    context: Context
    due: float = 0.0


def accounts(runs: Runs, service: QiskitRuntimeService | None) -> dict[Path, QiskitRuntimeService]:
    """Each run's account. Runs that name the same instance sign in once."""
    opened: dict[Any, QiskitRuntimeService] = {}
    found = {}
    for folder, run in runs.items():
        table = run.job.tables.backend
        if (key := table.instance if isinstance(table.name, str) else folder) not in opened:
            opened[key] = patiently(partial(service_for, table, service), table.limits)
        found[folder] = opened[key]
    return found


def refuse_bought(runs: Runs, services: Mapping[Path, QiskitRuntimeService]) -> None:
    """Raise if a run of a new study was bought elsewhere, as when cron starts in another directory."""
    for folder, run in runs.items():
        table = run.job.tables.backend
        try:
            backend = open_backend(table, service=services[folder])
        except InputError:
            continue  # The run fails by itself when its turn comes.
        with EarlierRuns.held(run) as earlier, naming(folder.name):
            earlier.refuse_another(backend, table.limits, remedy=_IF_BOUGHT)


def collect_together(
    runs: Runs,
    services: Mapping[Path, QiskitRuntimeService],
    *,
    study: Path,
    previous: Path,
    wait: bool,
    progress: Callable[[Path, int, int], None],
) -> Iterator[Outcome]:
    """Each run's outcome, as it ends. A new run takes the circuits and qubits that it had in ``previous``."""
    wanted = {folder: sum(setting.shots for setting in run.settings) for folder, run in runs.items()}
    shared = SharedBudget(device_jobs(study), wanted)

    def turns(folder: Path) -> Turns:
        run, service = runs[folder], services[folder]
        with ExitStack() as held:
            with EarlierRuns.held(run) as earlier:
                start = started(run, folder, earlier, service, new=False, like=previous / folder.name)
                store, experiment, backend = held.enter_context(start)
            note_on_device(folder)
            wanted[folder] = int(store.wanted().sum())  # A signal has no settings until it has started.
            collection = yield from collecting(
                store,
                experiment,
                run.job.tables.backend,
                backend,
                rounds=run.rounds(experiment),
                service=service,
                wait=wait,
                progress=partial(progress, folder),
                shared=shared,
            )
        return collection.reason

    for outcome in _in_turn(list(runs), turns, shared.active):
        del shared.wanted[outcome.folder]
        yield outcome


def _in_turn(folders: Sequence[Path], turns: Callable[[Path], Turns], active: set[Path]) -> Iterator[Outcome]:
    """Serve whichever run is due, until all have ended. ``active`` is kept as those that are under way."""
    pending, waiting = list(reversed(folders)), list[_Waiting]()
    with ExitStack() as stack:
        while pending or waiting:
            while pending and len(waiting) < MOST_AT_ONCE:
                folder, context = pending.pop(), copy_context()
                waiting.append(_Waiting(folder, turns(folder), context))
                stack.callback(context.run, waiting[-1].turns.close)
                active.add(folder)
            run = min(waiting, key=lambda each: each.due)
            time.sleep(max(run.due - time.monotonic(), 0))
            if outcome := attempted(run.folder, _take_turn, run):
                waiting.remove(run)
                active.remove(run.folder)
                yield outcome


def _take_turn(run: _Waiting) -> Outcome | None:
    try:
        run.due = run.context.run(next, run.turns) + time.monotonic()
    except StopIteration as end:
        return Outcome(run.folder, "partial" if end.value else "complete", end.value)
    return None
