"""Disturb every verb that writes or pays, and check that nothing is lost, bought twice or left unusable.

A trial is one command, or two at once, in a lab where earlier trials have left their traces. A command may be
killed or interrupted, run from another directory, or meet a clock that jumps. After each trial, what the
stand-in has sold is compared with what was asked for. After ten, the lab is settled: every folder must
resume, and hold exactly the counts that the stand-in sent.

The real Runtime client talks to the tests' loopback stand-in, and every other address is blocked. Reports are
written without their figures, which would take most of the time.
"""

import argparse
import io
import json
import logging
import multiprocessing
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import tomlkit
from qiskit import qasm3
from qiskit_ibm_runtime.decoders.defaults import DEFAULT_DECODERS

import calib_hw
from calib_hw.cli import main as command_line
from calib_hw.workflow.run_folder.paths import is_started
from tests.stand_in import runner
from tests.stand_in.commands import Command, execute
from tests.stand_in.fixtures import QUICK, skip_drawing
from tests.stand_in.isolation import redirected
from tests.stand_in.server import Fate, Fault, Job, StandIn

TRIALS_IN_A_LAB, POINTS, SHOTS, SHARD_SHOTS = 10, 5, 600, 200
LISTING_DELAY = 0.4
JOB = {
    "sensor": {"probe": "qubit"},
    "grid": {"points": POINTS, "shots": SHOTS},
    "backend": {
        "name": "ibm_manila",
        "shard_shots": SHARD_SHOTS,
        "max_qpu_seconds": 200,
        "limits": QUICK | {"listing_seconds": 2 * LISTING_DELAY, "outage_seconds": 30},
    },
    "estimator": {"method": "mle"},
}
TO_DESIGN = {"sensor": {"probe": "ghz", "qubits": 1}, "grid": {"start": 0.5, "stop": 1.5}}
TO_IMPORT = {"a": 100, "b": 1000}
MEASURE = "measure {run} --at 0.5,1 --shots 100 --max-qpu-seconds 20"
# Each command with its weight. {run} is the lab's first run folder.
COMMANDS = {
    "run {lab}/j.toml": 2,
    "run {lab}/j.toml --no-wait": 2,
    "run {lab}/renamed.toml": 1,
    "run {lab}/j.toml --new": 1,
    "run {lab}/j.toml --new --no-wait": 1,
    "run {lab}/j.toml --out {run} --rebuild": 1,
    MEASURE: 2,
    MEASURE + " --no-wait": 2,
    "cancel {run}": 2,
    "replay {run}": 0.5,
    "replay {run} --range 0.5,2.5": 0.5,
    "import {lab}/a.csv --out {lab}/imported": 0.7,
    "import {lab}/b.csv --out {lab}/imported": 0.7,
    "export {run} {lab}/exported.csv --force": 0.7,
    "design {lab}/probe.toml --force": 0.2,
    "init own_circuit": 0.2,
}


class Lab:
    """A user's directory, and the account of what that user has asked for."""

    def __init__(self, root: Path, ibm: StandIn, rng: np.random.Generator) -> None:
        self.root, self.ibm, self.rng = root, ibm, rng
        self.runs_allowed, self.measurements_allowed, self.imported = 1, 1, set[str]()
        self.history: list[str] = []
        self._started: list[Path] = []
        self._emptied: set[Path] = set()
        ibm.jobs.clear()
        shutil.rmtree(Path.home() / ".calib-hw", ignore_errors=True)
        (root / "cron").mkdir(parents=True)
        for name, tables in {"j": JOB, "renamed": JOB, "probe": TO_DESIGN}.items():
            (root / f"{name}.toml").write_text(tomlkit.dumps(tables))
        for name, shots in TO_IMPORT.items():
            rows = (f"{k},0,{shots // 10 * k}\n{k},1,{shots // 10 * (10 - k)}\n" for k in range(3))
            (root / f"{name}.csv").write_text("theta,outcome,count\n" + "".join(rows))
        self.first = root / "runs" / "j"
        if rng.random() < 0.5:
            # Half of the labs have a calibration to begin with, which most verbs need.
            ibm.faults.clear()
            calib_hw.run(root / "j.toml", self.first)
            self._started.append(self.first)

    def trial(self, seen: Counter[str]) -> None:
        self._let_the_service_work()
        commands = [self._draw() for _ in range(1 + (self.rng.random() < 0.35))]
        if "--rebuild" in commands[0].line and self._lose_the_store():
            seen["stores emptied"] += 1
            # Half of the time the user has yet to notice.
            commands = commands if self.rng.random() < 0.5 else [self._draw()]
        # In a pair, the other command may settle the run first.
        unsettled = self._unsettled_series() if len(commands) == 1 else set()
        processes = [
            runner.start(self.ibm, each, work=execute, mishap=runner.kill, step=each.step)
            for each in commands
        ]
        for command, process in zip(commands, processes, strict=True):
            process.join(300)
            code = process.exitcode
            process.kill()
            self.history.append(f"{command} -> {code}{' (in a pair)' * (len(commands) > 1)}")
            # Code 1 is the refusal of a folder that the other command holds.
            assert code in (0, 2, 3, -signal.SIGKILL, -signal.SIGPROF, 130) or (
                code == 1 and len(commands) > 1
            )
            self._account_for(command, code, may_start=command.directory not in unsettled)
            seen[command.line.split()[0]] += 1
            seen["commands killed"] += code < 0
            seen["commands interrupted"] += command.mishap == "interrupted" and code in (3, 130)
            seen["commands from another directory"] += command.directory != self.root
            seen["commands under a jumping clock"] += any(command.jumps)
        seen["pairs"] += len(commands) > 1
        self._started += [folder for folder in self._run_folders() if folder not in self._started]
        self._check_purchases()
        # Leave to start a run lapses if it was not used.
        self.runs_allowed = min(self.runs_allowed, max(1, len(self._started)))

    def settle(self) -> None:
        """Do what the messages advise, undisturbed, and compare every store with what the stand-in sent."""
        self.ibm.faults.clear()
        time.sleep(LISTING_DELAY)
        held = []
        # A folder that is named yields to an unfinished one of its series, so the dated ones go first.
        for folder in sorted(self._run_folders(), key=lambda folder: not folder.name.endswith("Z")):
            job = self.root / "j.toml"
            if not is_started(folder):
                calib_hw.run(job, folder, rebuild=True)
            result = calib_hw.run(job, folder)
            assert result.complete and result.folder == folder, result
            status = calib_hw.status(folder)
            if any(not each.complete for each in status.measurements):
                assert calib_hw.measure(folder, "0.5,1", 100, max_qpu_seconds=20).complete
            status = calib_hw.cancel(folder)
            for part in (status, *status.measurements):
                ids = [job.job_id for job in part.jobs if job.state == "stored"]
                sent = sum(counts_of(self.ibm.jobs[job_id].result) for job_id in ids)
                assert np.array_equal(calib_hw.load(part.folder).counts, sent), f"{part.folder} lost counts"
                assert part.delivered == part.wanted, f"{part.folder} bought too much"
                held += ids
            calib_hw.Calibration.load(folder)
        assert sorted(held) == sorted(job.id for job in self.ibm.paid), "a paid job is in no store, or in two"
        self._check_files()

    def bought_runs(self) -> dict[str, list[Job]]:
        """The jobs that were sent for calibrations, by run."""
        runs = defaultdict(list)
        for job in self.ibm.jobs.values():
            for tag in job.request["tags"]:
                if tag.startswith("calib-hw-run-"):
                    runs[tag].append(job)
        return runs

    def _draw(self) -> Command:
        rng, weights = self.rng, np.array(list(COMMANDS.values()))
        if not (self.first / "calibration.json").exists():
            # The other verbs would only be refused, until a run has stored something.
            weights *= [2 if line.startswith("run") else 1 for line in COMMANDS]
        line = str(rng.choice(list(COMMANDS), p=weights / weights.sum()))
        mishap = str(rng.choice(["", "killed at a write", "killed", "interrupted"], p=[0.3, 0.3, 0.3, 0.1]))
        jumps = rng.choice([0, 180, -180, 3e7, -3e7], 2).tolist() if rng.random() < 0.3 else (0, 0)
        longest = {"run": 36, "measure": 24}.get(line.split()[0], 6)
        return Command(
            line.format(lab=self.root, run=self.first),
            self.root / "cron" if rng.random() < 0.2 else self.root,
            mishap,
            int(rng.integers(longest)) if mishap == "killed at a write" else -1,
            rng.uniform(0.005, 0.0125 * longest),
            tuple(jumps),
        )

    def _let_the_service_work(self) -> None:
        ibm, rng = self.ibm, self.rng
        for job in ibm.jobs.values():
            if job.open and rng.random() < 0.5:
                ibm.finish(job)
        ibm.fates.clear()
        ibm.fates.extend(Fate(waits=("Queued",) * rng.integers(3)) for _ in range(6))
        if rng.random() < 0.15:
            ibm.faults["submit"].append(Fault(504, acts=int(rng.integers(2))))
        bought = [folder for folder in self._run_folders() if (folder / "tags.json").exists()]
        if bought and not (self.first / "tags.json").exists():
            self.first = bought[0]

    def _lose_the_store(self) -> bool:
        tags = self.first / "tags.json"
        if not tags.exists() or json.loads(tags.read_text())["run"] not in self.bought_runs():
            return False
        time.sleep(LISTING_DELAY)
        (self.first / "counts.sqlite").write_bytes(b"")
        self._emptied.add(self.first)
        self.history.append(f"emptied {self.first}")
        return True

    def _run_folders(self) -> list[Path]:
        """Those that came as far as to order shots."""
        return sorted(path.parent for path in self.root.rglob("runs/*/tags.json"))

    def _unsettled_series(self) -> set[Path]:
        """The directories whose last run has open jobs or no report yet. --new must not buy there."""
        runs, unsettled = self.bought_runs(), set()
        for directory in (self.root, self.root / "cron"):
            own = [folder for folder in self._started if folder.parent.parent == directory]
            if own and own[-1].name != "renamed" and own[-1] not in self._emptied:
                jobs = runs.get(json.loads((own[-1] / "tags.json").read_text())["run"], [])
                if any(job.open for job in jobs) or (jobs and not (own[-1] / "summary.json").exists()):
                    unsettled.add(directory)
        return unsettled

    def _account_for(self, command: Command, code: int, *, may_start: bool) -> None:
        words = command.line.split()
        self.runs_allowed += "--new" in words and may_start
        self.measurements_allowed += words[0] == "measure" and "--no-wait" not in words
        if words[0] == "import" and code == 0:
            self.imported.add(Path(words[1]).stem)

    def _check_purchases(self) -> None:
        runs, paid = self.bought_runs(), self.ibm.paid
        assert len(runs) <= self.runs_allowed, "a run was bought again"
        for jobs in runs.values():
            assert sum(job.executions for job in jobs if job in paid) <= POINTS * SHOTS, (
                "a shard was bought again"
            )
        measured = len([job for job in paid if not any(job in jobs for jobs in runs.values())])
        summaries = self.root.rglob("measurements/*/summary.json")
        verdicts = sum(json.loads(path.read_text())["complete"] for path in summaries)
        assert measured <= min(self.measurements_allowed, verdicts + 1), "a measurement was bought again"

    def _check_files(self) -> None:
        """What was imported is there, and every file that exists is whole."""
        folder = self.root / "imported"
        if self.imported:
            assert calib_hw.load(folder).shots.min() >= sum(TO_IMPORT[name] for name in self.imported)
        if folder.exists():
            calib_hw.import_counts([self.root / f"{name}.csv" for name in TO_IMPORT], folder)
            assert calib_hw.load(folder).shots.tolist() == [sum(TO_IMPORT.values())] * 3
        if (exported := self.root / "exported.csv").exists():
            assert calib_hw.import_counts(exported, self.root / "again").shots % (POINTS * SHARD_SHOTS) == 0
        if (self.root / "probe_designed.toml").exists():
            assert qasm3.loads((self.root / "probe_designed.qasm").read_text()).num_parameters == 1
        for directory in (self.root, self.root / "cron"):
            with chdir(directory):
                calib_hw.init("own_circuit")


def counts_of(raw: str) -> np.ndarray:
    """Zeros and ones at each point, as the client's own decoders read what the stand-in sent."""
    [pub] = reduce(lambda result, decoder: decoder.decode(result), DEFAULT_DECODERS["executor"][:2], raw)
    bits = pub.join_data()
    ones = bits.bitcount().sum(axis=1, dtype=int)
    return np.column_stack([bits.num_shots - ones, ones])


def warm_up(root: Path, ibm: StandIn) -> None:
    """Have the forks start with all that the verbs import, so that kills land in the work itself."""
    Lab(root, ibm, np.random.default_rng(0))
    with chdir(root), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        for line in COMMANDS:
            if not line.startswith("design"):
                command_line(line.format(lab=root, run=root / "runs" / "j").split())
    multiprocessing.set_forkserver_preload([name for name in sys.modules if not name.endswith("main__")])


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--quick", action="store_const", const=20, dest="trials", help="20 trials")
    parser.add_argument("--seed", type=int, default=0, help="of the first lab")
    options = parser.parse_args(argv)
    for name in ("calib_hw", "qiskit_ibm_runtime"):
        logging.getLogger(name).propagate, logging.getLogger(name).handlers = False, [logging.NullHandler()]
    seen, failed, labs = Counter[str](), 0, -(-options.trials // TRIALS_IN_A_LAB)
    home = Path(tempfile.mkdtemp(prefix="soak-"))
    with StandIn() as ibm, redirected(ibm.url, home), pytest.MonkeyPatch.context() as patch:
        skip_drawing(patch)
        ibm.save_account()
        ibm.listing_delay = LISTING_DELAY
        warm_up(home / "warm", ibm)
        for seed in range(options.seed, options.seed + labs):
            lab = Lab(home / f"lab-{seed}", ibm, np.random.default_rng(seed))
            try:
                for _ in range(TRIALS_IN_A_LAB):
                    seen["trials"] += 1
                    lab.trial(seen)
                lab.settle()
                seen["jobs paid for"] += len(ibm.paid)
                shutil.rmtree(lab.root)
            except (AssertionError, calib_hw.CalibError):
                failed += 1
                print(
                    f"{lab.root} failed:", *lab.history, traceback.format_exc(limit=3), sep="\n", flush=True
                )
    if not failed:
        shutil.rmtree(home)
    print(*(f"{number:5} {name}" for name, number in seen.most_common()), sep="\n")
    print(f"{failed} of {labs} labs lost something, bought something twice, or were left unusable.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
