"""Disturb every verb that writes or pays, and check that nothing is lost, bought twice or left unusable.

A lab holds a sweep, a tracked signal or a study. Before each trial its job may be edited or respelled, its
folder copied, restored, emptied or deleted, and IBM may lose a job or be slow to list new ones. The trial is
one command, or two at once, which may be killed or interrupted, run from another directory, or meet a clock
that jumps. Then what the stand-in has sold is compared with what was asked for, and any refusal's advice is
followed. After ten trials, every folder must finish, and hold exactly the counts that the stand-in sent.

The real Runtime client talks to the tests' loopback stand-in, and every other address is blocked. Reports are
written without their figures, which would take most of the time.
"""

import argparse
import logging
import multiprocessing
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest

import calib_hw
from scripts.soaking.jobs import COMMANDS
from scripts.soaking.lab import Lab
from tests.stand_in.fixtures import skip_drawing
from tests.stand_in.isolation import redirected
from tests.stand_in.server import StandIn

TRIALS_IN_A_LAB = 10


def warm_up(root: Path, ibm: StandIn) -> None:
    """Have the forks start with all that the verbs import, so that kills land in the work itself."""
    for kind in COMMANDS:
        Lab(root / kind, ibm, np.random.default_rng(0), kind, Counter()).settle()
    # The names travel in one argument of a command line, which Linux limits to 128 kB.
    names = [name for name in sys.modules if name.startswith("calib_hw") or name.count(".") <= 2]
    multiprocessing.set_forkserver_preload([name for name in names if not name.endswith("main__")])


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--quick", action="store_const", const=30, dest="trials", help="30 trials")
    parser.add_argument("--seed", type=int, default=0, help="of the first lab")
    options = parser.parse_args(argv)
    logging.getLogger("qiskit_ibm_runtime").setLevel(logging.ERROR)
    seen: Counter[str] = Counter()
    failed = 0
    labs = -(-options.trials // TRIALS_IN_A_LAB)
    home = Path(tempfile.mkdtemp(prefix="soak-"))
    with StandIn() as ibm, redirected(ibm.url, home), pytest.MonkeyPatch.context() as patch:
        skip_drawing(patch)
        patch.setenv("QISKIT_IBM_RUNTIME_LOG_LEVEL", "ERROR")
        ibm.save_account()
        ibm.planted = {"detuning": {1: 2e4}}
        warm_up(home / "warm", ibm)
        for seed in range(options.seed, options.seed + labs):
            kind = list(COMMANDS)[seed % len(COMMANDS)]
            lab = Lab(home / f"lab-{seed}", ibm, np.random.default_rng(seed), kind, seen)
            try:
                for _ in range(TRIALS_IN_A_LAB):
                    seen["trials"] += 1
                    seen[f"trials of a {kind}"] += 1
                    lab.trial()
                lab.settle()
                seen["jobs paid for"] += len(ibm.paid)
                shutil.rmtree(lab.root)
                print(f"Lab {seed}, a {kind}, is sound.", flush=True)
            except (AssertionError, calib_hw.CalibError, OSError) as error:
                failed += 1
                jobs = [
                    f"{job.id} {job.status} {job.executions} {job.request['tags'][2:]}"
                    for job in ibm.jobs.values()
                ]
                (story := lab.root / "story.txt").write_text(
                    "\n".join([*lab.history, *jobs, traceback.format_exc()])
                )
                print(f"Lab {seed}, a {kind}, failed: {error}. See {story}.", flush=True)
    if not failed:
        shutil.rmtree(home)
    print(*(f"{number:5} {name}" for name, number in seen.most_common()), sep="\n")
    print(f"{failed} of {labs} labs lost something, passed a budget, bought twice, or were left unusable.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
