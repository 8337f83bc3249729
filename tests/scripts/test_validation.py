"""The limits of the validation studies can fail, and a failure reaches the exit code."""

import re
from pathlib import Path

import numpy as np
import pytest

from scripts.validation import __main__ as runner
from scripts.validation.limits import Limits


@pytest.mark.parametrize(
    ("method", "figures", "stderr", "code"),
    [
        ("at_most", (1.1, 1.1), 0.0, 0),
        ("at_most", (1.11, 1.1), 0.0, 1),
        ("at_most", (1.13, 1.1), 0.01, 0),
        ("at_most", (1.14, 1.1), 0.01, 1),
        ("at_most", (np.nan, 1.1), 0.0, 1),
        ("at_most", (2.0, 1.1), np.inf, 1),
        ("at_least", (0.87, 0.9), 0.01, 0),
        ("at_least", (0.86, 0.9), 0.01, 1),
        ("between", (1.0, 0.9, 1.1), 0.0, 0),
        ("between", (0.8, 0.9, 1.1), 0.0, 1),
    ],
)
def test_a_figure_may_pass_its_limit_only_by_chance(method, figures, stderr, code):
    limits = Limits()
    getattr(limits, method)("figure", *figures, stderr=stderr)
    assert limits.report() == code


@pytest.mark.parametrize(
    ("method", "count", "trials", "limit", "code"),
    [
        ("share_at_least", 90, 100, 0.95, 0),
        ("share_at_least", 900, 1000, 0.95, 1),
        ("share_at_least", 80, 100, 0.95, 1),
        ("share_at_least", 99, 100, 1.0, 1),
        ("share_at_least", 2, 2, 0.95, 1),
        ("share_at_least", 0, 0, 0.95, 1),
        ("share_at_most", 10, 100, 0.05, 0),
        ("share_at_most", 100, 1000, 0.05, 1),
        ("share_at_most", 0, 100, 0.0, 0),
        ("share_at_most", 1, 100, 0.0, 1),
    ],
)
def test_a_share_is_allowed_what_its_sample_allows(method, count, trials, limit, code):
    limits = Limits()
    getattr(limits, method)("share", count, trials, limit)
    assert limits.report() == code


def test_one_miss_fails_a_study_and_is_named(capsys):
    limits = Limits()
    assert limits.report() == 1
    limits.require("Sound", True)
    limits.require("Withheld", False)
    assert limits.report() == 1
    assert "| Withheld | no | yes | yes | MISSED |" in capsys.readouterr().out


def test_all_goes_on_past_a_crash_and_then_fails(tmp_path, monkeypatch, capfd):
    bodies = {"a": "1 / 0", "b": "raise SystemExit(77)", "c": "import sys; print('given', sys.argv[1:])"}
    folder = tmp_path / "toys"
    folder.mkdir()
    (folder / "shared.py").write_text("")
    for name, body in bodies.items():
        (folder / f"{name}.py").write_text(f'if __name__ == "__main__":\n    {body}\n')
    monkeypatch.chdir(tmp_path)

    assert runner.run_all("toys", runner.studies(folder), ["--quick"]) == 1
    printed = capfd.readouterr().out
    assert all(row in printed for row in ("| a | FAILED", "| b | skipped", "| c | passed"))
    assert "given ['--quick']" in printed
    assert "shared" not in printed
    assert runner.run_all("toys", ["b", "c"], []) == 0


def test_imports_run_from_the_tests_to_the_scripts_to_the_stand_in():
    root = Path(__file__).parents[2]
    forbidden = {"scripts": r"tests(?!\.stand_in)", "tests/stand_in": r"scripts|tests(?!\.stand_in)"}
    for folder, modules in forbidden.items():
        for path in (root / folder).rglob("*.py"):
            assert not re.search(rf"^\s*(from|import) ({modules})\b", path.read_text("utf-8"), re.M), path
