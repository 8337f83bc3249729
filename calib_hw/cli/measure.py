"""``calib-hw measure``."""

from typing import Annotated

import typer

from calib_hw.cli.options import Copy, Folder, NoWait
from calib_hw.cli.output import Json, emit_result, shot_progress


def measure(
    folder: Folder,
    at: Annotated[
        str | None,
        typer.Option(
            help="The angles: '0.3,pi/5' or 'start:stop:points'. By default, five that decide.",
            metavar="VALUES",
        ),
    ] = None,
    shots: Annotated[int, typer.Option(help="At each angle.", metavar="N")] = 10_000,
    tolerance: Annotated[
        str | None,
        typer.Option(help="The bias that matters. By default, about 5 standard errors.", metavar="BIAS"),
    ] = None,
    copy: Copy = None,
    max_qpu_seconds: Annotated[
        float | None, typer.Option(help="Its budget, which a device requires.", metavar="S")
    ] = None,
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
