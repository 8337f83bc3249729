"""What the command line offers before any verb, and how it shows progress."""

import re
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

from calib_hw.cli import main
from calib_hw.cli.app import VERBS
from calib_hw.cli.output import shot_progress

ROOT = Path(__file__).parents[2]


def test_the_version_is_the_projects(capsys):
    release = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    assert (main(["--version"]), capsys.readouterr().out) == (0, f"calib-hw {release}\n")


def test_the_help_names_only_verbs_and_examples_that_exist(capsys):
    assert main(["--help"]) == 0
    text = capsys.readouterr().out
    assert set(re.findall(r": +calib-hw (\w+)", text)) < {verb.__name__.rstrip("_") for verb in VERBS}
    examples = re.findall(r"calib-hw init (\w+)", text)
    assert examples and all((ROOT / "jobs" / f"{name}.toml").exists() for name in examples)


def test_a_log_gets_a_line_of_progress_a_minute_and_the_last(capsys, monkeypatch):
    with shot_progress() as progress:
        for shard in range(101):
            monkeypatch.setattr("calib_hw.cli.output.time.monotonic", lambda now=shard: 1.5 * now)
            progress(shard, 100)
    assert capsys.readouterr().err.splitlines() == [f"{shots} of 100 shots" for shots in (0, 40, 80, 100)]


def test_the_package_reaches_its_public_subpackages():
    code = "import calib_hw; print(calib_hw.fisher.cramer_rao.__name__, calib_hw.circuits.__name__)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ["cramer_rao", "calib_hw.circuits"]


def test_ctrl_c_in_a_finaliser_stops_any_verb_without_a_traceback(capsys, monkeypatch):
    class Connection:
        def __del__(self):
            raise KeyboardInterrupt

    def status(_):
        Connection()
        for _ in range(200):
            time.sleep(0.01)

    monkeypatch.setattr("calib_hw.workflow.status.status", status)
    # A background job starts with Ctrl-C ignored.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main(["status", "anywhere"]) == 130
    finally:
        signal.signal(signal.SIGINT, usual)
    assert "Traceback" not in capsys.readouterr().err
