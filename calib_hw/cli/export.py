"""``calib-hw export``."""

from pathlib import Path
from typing import Annotated

import typer

from calib_hw.cli.options import Copy, Folder
from calib_hw.cli.output import Json, emit


def export(
    folder: Folder,
    file: Annotated[
        Path,
        typer.Argument(help="A .csv or .tsv file for counts, or .qasm or .qpy for the compiled circuit."),
    ],
    curves: Annotated[
        bool,
        typer.Option("--curves", help="Write the fitted response and Fisher information, not the counts."),
    ] = False,
    copy: Copy = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    as_json: Json = False,
) -> None:
    """Write a folder's counts, compiled circuit or fitted curves to a file."""
    from calib_hw.workflow.export import export

    path = export(folder, file, curves=curves, copy=copy, force=force)
    emit({"file": path}, f"Wrote {path}.", as_json)
