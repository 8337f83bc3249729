"""The verbs that prepare, take and watch over shots: init, plan, run, status, cancel and measure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from calib_hw.cli.options import Copy, Figures, Folder, JobFile, NoWait, Out, Scheduler, option
from calib_hw.cli.output import Json, emit, emit_result, shot_progress

if TYPE_CHECKING:
    from calib_hw.workflow.status import JobStatus, Status


def init(
    example: Annotated[
        str, typer.Argument(help="Which example, such as qubit, ghz or whole_chip.")
    ] = "twin_fock",
    as_json: Json = False,
) -> None:
    """Write a commented job file to start from."""
    from calib_hw.workflow.init import init

    paths = init(example)
    emit({"files": paths}, f"Wrote {' and '.join(map(str, paths))}. Next: calib-hw run {paths[0]}", as_json)


def plan(
    job: JobFile,
    out: Out = None,
    precision: Annotated[float | None, option("A target RMS error: say what grid it takes.", "ERROR")] = None,
    estimate_shots: Annotated[int | None, option("The shots of one estimate, for --precision.", "N")] = None,
    as_json: Json = False,
) -> None:
    """Show the shards, the QPU seconds and the accuracy to expect. Spends nothing."""
    from calib_hw.workflow.plan import plan

    expected = plan(job, out, precision=precision, estimate_shots=estimate_shots)
    emit(expected.summary(), str(expected), as_json)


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


def status(folder: Folder, as_json: Json = False) -> None:
    """Show a run's progress, jobs and QPU seconds, as last seen. Needs no network."""
    from calib_hw.workflow.status import status as read_status

    result = read_status(folder)
    emit(result, describe(result), as_json)


def describe(run: Status) -> str:
    state = "running" if run.running else "complete" if run.complete else "incomplete"
    shards = f"{run.shards} shard{'' if run.shards == 1 else 's'}"
    lines = [f"{run.folder}: {state}, {run.delivered:,} of {run.wanted:,} shots in {shards}."]
    if run.max_qpu_seconds is not None:
        lines.append(
            f"QPU seconds: {run.qpu_seconds:.1f} billed and {run.reserved_qpu_seconds:g} reserved, "
            f"of {run.max_qpu_seconds:g}."
        )
    if run.jobs:
        rows = [("Job", "State", "Shots", "QPU s", "Since (UTC)", ""), *map(_row, run.jobs)]
        width = max(len(row[0]) for row in rows)
        lines += [
            "  {:{width}}  {:10}  {:>10}  {:>8}  {:16}  {}".format(*r, width=width).rstrip() for r in rows
        ]
    if run.open_jobs and not run.running:
        lines.append("States are as last seen; the command that submitted the jobs also collects them.")
    return "\n".join([*lines, *map(describe, run.measurements)])


def _row(job: JobStatus) -> tuple[str, ...]:
    seconds = f"<= {job.max_qpu_seconds}" if job.qpu_seconds is None else f"{job.qpu_seconds:.1f}"
    return (
        job.job_id or job.tag,
        job.state,
        f"{job.shots:,}",
        seconds,
        f"{job.since:%Y-%m-%d %H:%M}",
        job.reason,
    )


def cancel(folder: Folder, as_json: Json = False) -> None:
    """Cancel a run's open jobs, and keep the shots of those that finished."""
    from calib_hw.workflow.cancel import cancel as cancel_run

    result = cancel_run(folder)
    emit(result, describe(result), as_json)


def measure(
    folder: Folder,
    at: Annotated[
        str | None,
        option(
            "The angles: '0.3,pi/5' or 'start:stop:points'. For several unknowns, points: "
            "'0.5,0.7; 1,1.2'. By default, a few that decide.",
            "VALUES",
        ),
    ] = None,
    shots: Annotated[
        int | None, option("At each point, for each circuit. By default they share 10,000.", "N")
    ] = None,
    tolerance: Annotated[
        str | None,
        option(
            "The bias that matters, or one for each unknown. By default, about 5 standard errors.", "BIAS"
        ),
    ] = None,
    copy: Copy = None,
    max_qpu_seconds: Annotated[float | None, option("Its budget, which a device requires.", "S")] = None,
    no_wait: NoWait = False,
    new: Annotated[
        bool,
        typer.Option("--new", help="With --no-wait: take fresh shots, and do not repeat the last verdict."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Take fresh shots at known angles, and say whether the calibration still holds."""
    from calib_hw.workflow.measure import measure

    with shot_progress() as progress:
        measured = measure(
            folder,
            at,
            shots,
            tolerance=tolerance,
            copy=copy,
            max_qpu_seconds=max_qpu_seconds,
            wait=not no_wait,
            new=new,
            progress=progress,
        )
    emit_result(measured, as_json)
