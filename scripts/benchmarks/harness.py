"""Time the product beside its peers, and print the tables of docs/benchmarks.md.

Every module of this folder lists its `Case`s in ``CASES``. Each of our measurements runs in a process of its
own, so that its peak memory is its own. That process is a fork of one that has imported the module.
"""

import argparse
import importlib
import os
import resource
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

# A process inherits its parent's peak memory, so a command is started from a parent that has next to none.
_LAUNCHER = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(usage.ru_maxrss)
sys.exit(status > 0)
"""

# The headings of docs/benchmarks.md, and the modules under each. Any other module comes last, under its name.
SECTIONS = {
    "Verbs": ("verbs", "device"),
    "Signals": ("signals",),
    "Wide sensors and many outcomes": ("simulation",),
    "Calibration": ("estimators", "calibration"),
    "Fisher information": ("exact", "measured"),
    "Probes": ("probes",),
    "Import and export": ("importing",),
    "States and circuits": ("states",),
}
_HEADER = """| What | Input | Seconds | Peak MB | Peer or baseline | Its seconds | Ratio |
|---|---|--:|--:|---|--:|--:|"""

Prepare = Callable[[Any, Path], Callable[[], object]]


@dataclass(frozen=True)
class Case:
    """One verb or function.

    Attributes:
        name: What is timed.
        sizes: Inputs by their description: a small one, a large one, and ten times the large one.
        prepare: From an input and an empty folder, builds the call to time. Building is not timed. The
            folder's parent lasts through the whole benchmark, and may keep inputs that are slow to make.
        peer: The name of the peer or baseline.
        prepare_peer: As ``prepare``, for the peer.
        peer_sizes: The peer runs on this many of the first sizes, because it may be too slow for all.
        repeat: Whether the call can be made again. If so, a short one is scored by its best time.
    """

    name: str
    sizes: Mapping[str, Any]
    prepare: Prepare
    peer: str = ""
    prepare_peer: Prepare | None = None
    peer_sizes: int = 3
    repeat: bool = True


class Peak(float):
    """The peak memory of a command, in the units of ``ru_maxrss``."""


def command(*arguments: object) -> Callable[[], Peak]:
    """A call of ``calib-hw`` in a new process, start-up included."""
    line = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, "-m", "calib_hw", *map(str, arguments)]
    return lambda: Peak(subprocess.run(line, check=True, capture_output=True).stdout)


def cases_of(area: str) -> list[Case]:
    return getattr(importlib.import_module(f"scripts.benchmarks.{area}"), "CASES", [])


def best_seconds(call: Callable[[], object], *, repeat: bool) -> tuple[float, object]:
    """The least time of a call, and what it returned. A quick one is made three times, or for 50 ms."""
    seconds: list[float] = []
    while True:
        start = perf_counter()
        outcome = call()
        seconds.append(perf_counter() - start)
        # A function's first call may import libraries. A command always does, so it gains less from repeats.
        is_slow = min(seconds) > (2 if isinstance(outcome, Peak) else 5)
        if not repeat or is_slow or (len(seconds) >= 3 and sum(seconds[1:]) > 0.05):
            return min(seconds), outcome


def measure(area: str, index: int, sizes: list[str], peer: bool, root: str) -> list[tuple[float, float]]:
    """For each size: seconds, and the peak megabytes of the command, or else of this process so far."""
    case, results = cases_of(area)[index], []
    prepare = case.prepare_peer if peer and case.prepare_peer else case.prepare
    for size in sizes:
        with tempfile.TemporaryDirectory(dir=root) as folder:
            seconds, outcome = best_seconds(prepare(case.sizes[size], Path(folder)), repeat=case.repeat)
        peak = outcome if isinstance(outcome, Peak) else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        results.append((seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)))
    return results


def in_process(method: str, function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, mp_context=get_context(method)) as process:
        return process.submit(function, *arguments).result()


def rows_of(area: str, index: int, options: argparse.Namespace, root: str) -> Iterator[str]:
    case = cases_of(area)[index]
    sizes = list(case.sizes)[: 1 if options.quick else None]
    compared = [] if options.no_peers or not case.peer else sizes[: case.peer_sizes]
    theirs = in_process("fork", measure, area, index, compared, True, root) if compared else []
    for position, size in enumerate(sizes):
        [(seconds, megabytes)] = in_process("fork", measure, area, index, [size], False, root)
        cells = ["" if position else case.name, size, figure(seconds), f"{megabytes:.0f}", "", "", ""]
        if size in compared:
            cells[4:] = case.peer, figure(theirs[position][0]), figure(theirs[position][0] / seconds)
        yield f"| {' | '.join(cells)} |"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_area(area: str, heading: str, options: argparse.Namespace, root: str) -> tuple[str, list[str]]:
    """Print the chosen cases under ``heading``. Returns the heading if it is still due, and what failed."""
    failed = []
    for index, case in enumerate(cases_of(area)):
        wanted, skipped = (
            any(word == area or word in case.name for word in words)
            for words in (options.words, options.skip)
        )
        if skipped or (options.words and not wanted):
            continue
        print(heading, end="", flush=True)
        heading = ""
        try:
            for row in rows_of(area, index, options, root):
                print(row, flush=True)
        except Exception as error:  # One broken case should not cost the minutes that the others took.
            traceback.print_exc()
            print(getattr(error, "stderr", b"").decode(), file=sys.stderr)
            failed.append(case.name)
    return heading, failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="time only these modules, and cases whose name holds one")
    parser.add_argument("--skip", action="append", default=[], help="leave out such a module or case")
    parser.add_argument("--quick", action="store_true", help="only the smallest size")
    parser.add_argument("--no-peers", action="store_true", help="only the product")
    options = parser.parse_args()
    # Without cached bytecode, a command's start-up would be mostly compilation.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    modules = {path.stem for path in Path(__file__).parent.glob("*.py")} - {"harness"}
    others = {name.capitalize(): (name,) for name in sorted(modules.difference(*SECTIONS.values()))}
    start, failed = perf_counter(), []
    with tempfile.TemporaryDirectory() as root:
        for title, areas in (SECTIONS | others).items():
            heading = f"\n## {title}\n\n{_HEADER}\n"
            for area in areas:
                # Words that all name modules spare the import of the other modules.
                if not options.words or area in options.words or not modules.issuperset(options.words):
                    heading, broken = in_process("spawn", print_area, area, heading, options, root)
                    failed += broken
    print(
        f"\nThat took {(perf_counter() - start) / 60:.1f} minutes on {os.cpu_count()} cores.", file=sys.stderr
    )
    sys.exit(f"These failed: {'; '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    # Under its own name, so that the cases and the harness share one `Peak`.
    importlib.import_module("scripts.benchmarks.harness").main()
