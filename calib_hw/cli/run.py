"""``calib-hw run``."""

from typing import Annotated

import typer

from calib_hw.cli.options import Figures, JobFile, NoWait, Out, Scheduler
from calib_hw.cli.output import Json, emit_result, shot_progress


def run(
    job: JobFile,
    out: Out = None,
    no_wait: NoWait = False,
    new: Annotated[
        bool, typer.Option("--new", help="Start a dated folder on the same circuit and qubits.")
    ] = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Fetch a lost store's shots from IBM. Buys nothing.")
    ] = False,
    figures: Figures = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Collect what is missing, analyse it and report. Running it again resumes."""
    from calib_hw.parallel import on_cluster
    from calib_hw.workflow.run import run

    with on_cluster(scheduler), shot_progress() as progress:
        result = run(job, out, wait=not no_wait, new=new, rebuild=rebuild, progress=progress)
    if figures:
        result.save_figures(figures)
    emit_result(result, as_json)
