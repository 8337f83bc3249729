"""``calib-hw plan``."""

from typing import Annotated

import typer

from calib_hw.cli.options import JobFile, Out
from calib_hw.cli.output import Json, emit


def plan(
    job: JobFile,
    out: Out = None,
    precision: Annotated[
        float | None, typer.Option(help="A target RMS error: say what grid it takes.", metavar="ERROR")
    ] = None,
    estimate_shots: Annotated[
        int | None, typer.Option(help="The shots of one estimate, for --precision.", metavar="N")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the shards, the QPU seconds and the accuracy to expect. Spends nothing."""
    from calib_hw.workflow.plan import plan

    expected = plan(job, out, precision=precision, estimate_shots=estimate_shots)
    emit(expected.summary(), str(expected), as_json)
