"""``calib-hw estimate``."""

from pathlib import Path
from typing import Annotated

import typer

from calib_hw.cli.options import Columns, Copy
from calib_hw.cli.output import Json, emit


def estimate(
    folder: Annotated[Path, typer.Argument(help="A run folder, or a saved calibration.", metavar="DIR")],
    counts: Annotated[Path, typer.Argument(help="Count vectors, in any format that import reads.")],
    copy: Copy = None,
    pubs: Annotated[
        str | None, typer.Option(help="The PUBs to keep, such as '0,4-7'.", metavar="LIST")
    ] = None,
    register: Annotated[str | None, typer.Option(help="The classical register.", metavar="NAME")] = None,
    shots: Annotated[int | None, typer.Option(help="Shots in a vector, for fractions.", metavar="N")] = None,
    columns: Columns = None,
    as_json: Json = False,
) -> None:
    """Give angles with 95% intervals for new counts."""
    from calib_hw.workflow.estimate import estimate

    headings = columns.split(",") if columns else None
    found = estimate(folder, counts, copy=copy, pubs=pubs, register=register, shots=shots, columns=headings)
    emit(found.summary() if as_json else None, "" if as_json else str(found), as_json)
