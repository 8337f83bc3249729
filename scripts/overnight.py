"""Run several job files unattended, carry on past a failed one, and end with a summary.

Every job is submitted before any is waited for, so that they queue together. The exit code is 0 if all are
done, 1 if any failed, and 3 if the rest can be had by running this again without --new.
"""

import argparse
import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import calib_hw
from calib_hw.jobs.lock import StoppedError
from calib_hw.workflow.run_folder.paths import current_folder


def attempt(job: Path, *, wait: bool, new: bool) -> tuple[str, str]:
    """How the job ended, and the report or the reason."""
    try:
        result = calib_hw.run(job, wait=wait, new=new)
    except StoppedError:
        raise
    except calib_hw.IncompleteError as error:
        return "incomplete", str(error)
    except (calib_hw.CalibError, OSError) as error:
        return "failed", str(error)
    except Exception as error:
        logging.exception("%s failed unexpectedly.", job)
        return "failed", repr(error)
    if isinstance(result, calib_hw.StudyResult):
        state = "done" if result.complete else "failed" if result.failed else "incomplete"
        return state, str(result.folder)
    if not result.complete:
        return "incomplete", result.collection.reason
    return "done", str(result.folder / "report.html")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", type=Path, metavar="JOB")
    parser.add_argument("--new", action="store_true", help="start a dated folder for each job")
    options = parser.parse_args(argv)
    outcomes = dict.fromkeys(options.jobs, ("incomplete", "The script was interrupted; run it again."))
    folders = {job: current_folder(job.stem, None) for job in options.jobs}
    with suppress(StoppedError, KeyboardInterrupt):
        for wait in (False, True):
            for job in [job for job, (state, _) in outcomes.items() if state == "incomplete"]:
                print(f"{'Waiting for' if wait else 'Starting'} {job}", file=sys.stderr, flush=True)
                # An outage may have stopped the first pass before it made the new folder.
                new = options.new and current_folder(job.stem, None) == folders[job]
                outcomes[job] = attempt(job, wait=wait, new=new)
    for job, (state, detail) in outcomes.items():
        print(f"{state:10}  {job}  {detail}")
    states = {state for state, _ in outcomes.values()}
    return 1 if "failed" in states else 3 if "incomplete" in states else 0


if __name__ == "__main__":
    sys.exit(main())
