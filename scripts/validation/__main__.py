"""Run one validation study with its options, or all of them: scripts/validate STUDY|all [--quick]"""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts.validation.limits import SKIPPED, print_header, print_row, study_parser

_RESULTS = {0: "passed", SKIPPED: "skipped"}


def studies(folder: Path) -> list[str]:
    """The modules of a folder that can be run."""
    modules = sorted(folder.glob("[!_]*.py"))
    return [module.stem for module in modules if '__name__ == "__main__"' in module.read_text("utf-8")]


def run_study(module: str, options: Sequence[str]) -> int:
    """Each study has its own process, so that a crash or a patched function cannot reach the next."""
    return subprocess.run([sys.executable, "-m", module, *options], check=False).returncode


def run_all(package: str, names: Sequence[str], options: Sequence[str]) -> int:
    """Run every study, whatever became of those before it. The exit code is 1 if any failed."""
    rows = []
    for name in names:
        print(f"\n## {name}", flush=True)
        start = _cpu_seconds_of_children()
        result = _RESULTS.get(run_study(f"{package}.{name}", options), "FAILED")
        rows.append((name, result, round(_cpu_seconds_of_children() - start)))
    print_header("Study", "Result", "CPU seconds")
    for row in rows:
        print_row(*row)
    return 1 if any(result == "FAILED" for _, result, _ in rows) else 0


def _cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main(argv: Sequence[str]) -> int:
    names = studies(Path(__file__).parent)
    if not argv or argv[0] not in ("all", *names):
        print(f"Name a study, or all: {', '.join(names)}", file=sys.stderr)
        return 2
    name, *options = argv
    if name != "all":
        return run_study(f"{__package__}.{name}", options)
    study_parser(__doc__, quick="a smaller sample in every study").parse_args(options)
    return run_all(__package__, names, options)


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1:]))
