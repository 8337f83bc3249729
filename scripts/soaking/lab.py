"""A user's directory, what befalls it, and what that user has asked for."""

import io
import re
import shlex
import shutil
import signal
import time
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pytest
from qiskit import qasm3

import calib_hw
from calib_hw.cli import main as command_line
from scripts.soaking.checks import (
    budget_in,
    by_budget,
    check_purchases,
    check_store,
    is_measurement,
    tag,
    usable,
)
from scripts.soaking.jobs import COMMANDS, LISTING_DELAY, POINTS, TO_IMPORT, JobFile
from tests.stand_in import runner
from tests.stand_in.commands import Command, execute
from tests.stand_in.fixtures import skip_long_sleeps
from tests.stand_in.server import Fate, Fault, Job, StandIn

# Long enough for the next commands to come while a job is still not listed.
_SLOW_LISTING_SECONDS = 15
# What a verb says when it comes before the run that it needs. Its advice is the next trial's to follow.
_TOO_EARLY = r"holds no|no calibration|saves a calibration|is empty, so|has no sweep|holds run folders"


class Lab:
    def __init__(
        self, root: Path, ibm: StandIn, rng: np.random.Generator, kind: str, seen: Counter[str]
    ) -> None:
        self.root = root
        self.ibm = ibm
        self.rng = rng
        self.seen = seen
        self.first = root / "runs" / "j"
        self.copy = root / "copy"
        self.backup = root / "backup"
        self.history: list[str] = []
        self._budgets_allowed = 1
        self._fresh_measurements = 0
        self._imported: set[str] = set()
        self._clock = 0.0  # Seconds ahead of the true time.
        # With neither IBM's record of a job nor this machine's, nobody could know its bill.
        self._trusts_ibm = rng.random() < 0.25
        ibm.jobs.clear()
        ibm.faults.clear()
        ibm.fates.clear()
        shutil.rmtree(Path.home() / ".calib-hw", ignore_errors=True)
        (root / "cron").mkdir(parents=True)
        self.file = JobFile(root, kind, budget=int(rng.choice([10, 16, 25, 200])))
        self.file.write_inputs()
        self.file.write()
        # Most mishaps need a folder, and a measurement needs a calibration.
        self._give("run j.toml" if kind == "sweep" and rng.random() < 0.7 else "run j.toml --no-wait")

    def trial(self) -> None:
        """Mishaps to the folders, the job or the service, then one or two commands that may be stopped."""
        self._clock += self.rng.choice([30, 600], p=[0.2, 0.8])
        is_slow = not self._trusts_ibm and self.rng.random() < 0.2
        self._let_the_service_work(is_slow)
        # Most edits ask for more, so that there is something to buy.
        if self.rng.random() < 0.4:
            self.file.edit(self.rng)
            self.seen["jobs edited"] += 1
            self.history.append(f"edited: {self.file}")
        for _ in range(self.rng.integers(3)):
            self._befall()
        if not self.first.exists() and not self._has_been_bought():
            self._budgets_allowed += 1
        # A job that is unlisted for longer than listing_seconds after an unclear answer may be bought again.
        commands = [self._draw(k, may_stop=not is_slow) for k in range(1 + (self.rng.random() < 0.3))]
        processes = [
            runner.start(self.ibm, command, work=execute, mishap=runner.kill, step=command.step)
            for command in commands
        ]
        for command, process in zip(commands, processes, strict=True):
            process.join(600)
            code = process.exitcode
            process.kill()
            self._note(command, code, in_pair=len(commands) > 1)
        self._check()
        if len(commands) == 1 and code is not None and 0 <= code <= 3:
            with chdir(command.directory):
                self._check_what_was_said(command.line, code, (command.directory / command.log).read_text())
            self._check()
        self.seen["pairs of commands"] += len(commands) > 1

    def settle(self) -> None:
        """Raise the budget, do what the messages advise, and compare the stores with what was sent."""
        self.ibm.faults.clear()
        self.ibm.fates.clear()
        self.file.budget = 500
        self.file.write()
        held, budgets = set(), set()
        # A folder that is named yields to an unfinished one of its series, so the dated ones go first.
        for folder in sorted(self._folders(), key=lambda folder: not folder.name.endswith("Z")):
            line = f"run {self.root}/j.toml --out {folder}"
            code, text = self._give(line)
            for _ in range(3):
                # One copy stops when it finds that the other has cancelled a job of theirs.
                if code and (self._follow_advice(line, text) or "run again to order its shots" in text):
                    code, text = self._give(line)
            assert code == 0, f"{folder} cannot be finished"
            self._check_what_was_said(line, code, text)
            self._check_what_was_said(f"cancel {folder}", *self._give(f"cancel {folder}"))
            budgets.add(budget_in(folder))
            runs = (
                [folder / name for name in calib_hw.status(folder).runs]
                if self.file.kind == "study"
                else [folder]
            )
            for run in runs:
                # The store of a value that was removed may have stayed lost.
                if run == folder or (run / "counts.sqlite").stat().st_size:
                    held.update(check_store(self.ibm, run, has_sweep=self.file.kind != "night"))
        for job in usable(self.ibm):
            is_wanted = self.file.kind != "study" or job.bits in self.file.values
            if is_wanted and tag(job, "budget") in budgets:
                assert job.id in held or self._follows_a_lost_job(job), (
                    f"{job.id} was paid for, and is in no store"
                )
        self._check()
        self._check_files()

    def _follows_a_lost_job(self, job: Job) -> bool:
        """A copy that lacked a lost round has chosen its own, and the other's later rounds do not fit it."""
        jobs = by_budget(self.ibm.jobs.values())[tag(job, "budget")]
        return self.file.kind == "night" and any(other.is_lost for other in jobs)

    def _befall(self) -> None:
        mishaps = {
            "jobs respelled": (2, self.file.respell),
            "backups made": (1 if self.backup.exists() else 5, lambda: _replace(self.backup, self.first)),
            "backups restored": (3, lambda: _replace(self.first, self.backup)),
            "folders copied": (1 if self.copy.exists() else 3, lambda: _replace(self.copy, self.first)),
            "stores emptied": (1, self._empty_a_store),
            "folders deleted": (0.7, self._delete_a_folder),
            "journals deleted": (2 * self._trusts_ibm, self._delete_the_journal),
            "jobs lost by IBM": (2 * (not self._trusts_ibm), self._lose_a_job),
        }
        weights = np.array([weight for weight, _ in mishaps.values()])
        name = str(self.rng.choice(list(mishaps), p=weights / weights.sum()))
        # One that finds nothing to act on returns False.
        if mishaps[name][1]() is not False:
            self.seen[name] += 1
            self.history.append(f"{name}: {self.file}")

    def _empty_a_store(self) -> bool:
        stores = sorted([*self.first.glob("counts.sqlite"), *self.first.glob("*/counts.sqlite")])
        if stores:
            stores[self.rng.integers(len(stores))].write_bytes(b"")
        return bool(stores)

    def _delete_a_folder(self) -> bool:
        folders = [self.first, *sorted(path.parent for path in self.first.glob("*/tags.json"))]
        if exists := self.first.exists():
            shutil.rmtree(folders[self.rng.integers(len(folders))])
        return exists

    def _delete_the_journal(self) -> None:
        """As on another machine, which knows only what IBM lists."""
        time.sleep(LISTING_DELAY)
        shutil.rmtree(Path.home() / ".calib-hw", ignore_errors=True)

    def _lose_a_job(self) -> bool:
        if jobs := [job for job in usable(self.ibm) if not job.open]:
            self.ibm.lose(jobs[self.rng.integers(len(jobs))])
        return bool(jobs)

    def _let_the_service_work(self, is_slow: bool) -> None:
        ibm, rng = self.ibm, self.rng
        for job in ibm.jobs.values():
            if job.open and rng.random() < 0.5:
                ibm.finish(job)
        delay = _SLOW_LISTING_SECONDS if is_slow else LISTING_DELAY
        ibm.fates.clear()
        ibm.fates.extend(Fate(waits=("Queued",) * rng.integers(3), listed_after=delay) for _ in range(8))
        ibm.faults.clear()
        if not is_slow and rng.random() < 0.15:
            ibm.faults["submit"].append(Fault(504, acts=int(rng.integers(2))))
        self.seen["slow listings"] += is_slow

    def _draw(self, number: int, *, may_stop: bool) -> Command:
        rng = self.rng
        lines = {
            line: weight
            for line, weight in COMMANDS[self.file.kind].items()
            if self.copy.exists() or "{copy}" not in line
        }
        weights = np.array(list(lines.values()))
        line = str(rng.choice(list(lines), p=weights / weights.sum()))
        mishaps = ["", "killed at a write", "killed", "interrupted"]
        mishap = str(rng.choice(mishaps, p=[0.5, 0.2, 0.2, 0.1])) if may_stop else ""
        jumps = rng.choice([0, 180, -180, 3e7, -3e7], 2) if rng.random() < 0.25 else np.zeros(2)
        self.seen["commands under a jumping clock"] += bool(jumps.any())
        longest = {"run": 40, "measure": 24}.get(line.split()[0], 6)
        return Command(
            line.format(lab=self.root, run=self.first, copy=self.copy),
            self.root / "cron" if rng.random() < 0.15 else self.root,
            mishap,
            int(rng.integers(longest)) if mishap == "killed at a write" else -1,
            rng.uniform(0.005, 0.015 * longest),
            tuple((jumps + self._clock).tolist()),
            log=f"{len(self.history)}-{number}.log",
        )

    def _note(self, command: Command, code: int | None, *, in_pair: bool) -> None:
        words = command.line.split()
        said = (command.directory / command.log).read_text()
        self.history.append(f"{command} -> {code}, in a pair: {in_pair}\n{said}")
        assert "Traceback" not in said and code in (0, 1, 2, 3, 130, -signal.SIGKILL, -signal.SIGPROF), (
            "a command crashed"
        )
        self._budgets_allowed += "--new" in words
        self._fresh_measurements += words[0] == "measure" and "--no-wait" not in words
        if words[0] == "import" and code == 0:
            self._imported.add(Path(words[1]).stem)
        self.seen[" ".join([words[0], *(word for word in words if word in ("--update", "--rebuild"))])] += 1
        self.seen["commands killed"] += code < 0
        self.seen["commands interrupted"] += "Interrupted" in said or code == 130
        self.seen["commands from another directory"] += command.directory != self.root

    def _give(self, line: str) -> tuple[int, str]:
        """A command that nothing disturbs."""
        text = io.StringIO()
        directory = Path.cwd() if Path.cwd().is_relative_to(self.root) else self.root
        with (
            pytest.MonkeyPatch.context() as patch,
            chdir(directory),
            redirect_stdout(text),
            redirect_stderr(text),
        ):
            skip_long_sleeps(patch, ahead=self._clock)
            code = command_line(line.split())
        self.history.append(f"{line} -> {code}\n{text.getvalue()}")
        return code, text.getvalue()

    def _check_what_was_said(self, line: str, code: int, text: str) -> None:
        verb = line.split()[0]
        if code == 0 and verb in ("run", "cancel"):
            self._check_nothing_is_left_open(line, text)
        elif code == 3 and "--new" in line and re.search("run again (later|then)", text):
            folders = self._folders()
            self._give(line)
            assert self._folders() == folders, "the same command again started another run"
        elif self._follow_advice(line, text):
            self.seen["advice followed"] += 1
        elif code in (1, 2):
            assert verb != "run" and re.search(_TOO_EARLY, text), (
                "a refusal gave no advice that can be followed"
            )

    def _follow_advice(self, line: str, text: str) -> bool:
        """Do what a refusal says, and see that it works. False if there is no such advice."""
        run = f"run {self.root}/j.toml" if not line.startswith("run") else line.replace(" --rebuild", "")
        if advised := re.search(r"give --out (\S+)\. ", text):
            steps = [f"{run} --out {shlex.split(advised[1])[0]}"]
        elif "with --rebuild" in text or "--rebuild' fetches" in text:
            steps = [f"{run.replace(' --new', '')} --rebuild", run]
        elif "'calib-hw cancel' writes it off" in text:
            steps = [*(f"cancel {folder}" for folder in self._folders()), line]
        elif "anew with a fresh --out" in text:
            assert not self._has_been_bought(budget_in(self._folder_of(line))), "a rebuild missed IBM's jobs"
            # The user gives up the folder, and buys the shots in its place.
            shutil.rmtree(folder := self._folder_of(line), ignore_errors=True)
            self._budgets_allowed += 1
            steps = [f"run {self.root}/j.toml --no-wait --out {folder}"]
        else:
            return False
        for step in steps:
            code, said = self._give(step)
            if code in (1, 2) and not step.startswith("cancel"):
                # One refusal may hide another, but never itself.
                assert said != text and self._follow_advice(step, said), "the advice did not work"
                break
        self._budgets_allowed += "--new" in line
        return True

    def _folder_of(self, line: str) -> Path:
        named = re.findall(r"--out (\S+)", line)
        return Path(named[-1]) if named else self.first

    def _check_nothing_is_left_open(self, line: str, text: str) -> None:
        if line.startswith("cancel"):
            folder = Path(line.split()[1])
        else:
            folder = Path(re.search(r"Report: (\S+)", text)[1]).parent
            if self._trusts_ibm:
                return  # A finished run does not ask IBM, so only the journal tells it of a copy's jobs.
        if budget := budget_in(folder):
            for job in self.ibm.jobs.values():
                of_measurement = line.startswith("cancel") and budget.rpartition("-")[2] in tag(job, "run")
                if job.open and (tag(job, "budget") == budget or of_measurement):
                    assert re.search(rf"{job.id}\b|{job.request['tags'][1]}", text), (
                        f"{job.id} is open, and unnamed"
                    )

    def _has_been_bought(self, budget: str | None = None) -> bool:
        return any(
            not is_measurement(job)
            and budget in (None, tag(job, "budget"))
            and (self.file.kind != "study" or job.bits in self.file.values)
            for job in usable(self.ibm)
        )

    def _folders(self) -> list[Path]:
        accounts = [*self.root.glob("**/runs/*/account.json"), *self.copy.glob("account.json")]
        return sorted(path.parent for path in accounts)

    def _check(self) -> None:
        check_purchases(self.ibm, self.file)
        runs = [job for job in usable(self.ibm) if not is_measurement(job)]
        assert len(by_budget(runs)) <= self._budgets_allowed, "a run was bought again under another budget"
        measurements = list(filter(is_measurement, usable(self.ibm)))
        different = {tag(job, "experiment") for job in measurements}
        # An update is taken again once the calibration has newer shots.
        newer = [job for job in runs if measurements and (job.open or job.ended > measurements[0].arrived)]
        assert len(measurements) <= len(different) + self._fresh_measurements + len(newer), (
            "a measurement was bought again"
        )

    def _check_files(self) -> None:
        """What was imported is there, and every file that exists is whole."""
        folder = self.root / "imported"
        if self._imported:
            assert calib_hw.load(folder).shots.min() >= sum(TO_IMPORT[name] for name in self._imported)
        if folder.exists():
            calib_hw.import_counts([self.root / f"{name}.csv" for name in TO_IMPORT], folder)
            assert calib_hw.load(folder).shots.tolist() == [sum(TO_IMPORT.values())] * 3
        if (exported := self.root / "exported.csv").exists():
            assert calib_hw.import_counts(exported, self.root / "again").shots % POINTS == 0
        if (self.root / "probe_designed.toml").exists():
            assert qasm3.loads((self.root / "probe_designed.qasm").read_text()).num_parameters == 1
        for directory in (self.root, self.root / "cron"):
            with chdir(directory):
                calib_hw.init("own_circuit")


def _replace(folder: Path, source: Path) -> bool:
    if exists := (source / "account.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(source, folder)
    return exists
