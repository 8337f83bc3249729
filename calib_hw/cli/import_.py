"""``calib-hw import``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from calib_hw.cli.options import Columns
from calib_hw.cli.output import Json, emit


def _option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar)


def import_(
    out: Annotated[Path, _option("The folder to make, or to add to.", "DIR")],
    files: Annotated[
        list[Path] | None, typer.Argument(help="Tables (CSV, TSV, .xlsx) or JSON.", metavar="FILE")
    ] = None,
    job: Annotated[list[str] | None, _option("A finished IBM Runtime job. May be repeated.", "ID")] = None,
    at: Annotated[
        str | None,
        _option("Settings for files that hold none: '0,pi/4,pi/2' or 'start:stop:points'.", "VALUES"),
    ] = None,
    repeats: Annotated[int, _option("How many times the counts run through --at.", "N")] = 1,
    pubs: Annotated[str | None, _option("The PUBs to keep, such as '0,4,72-79'.", "LIST")] = None,
    register: Annotated[str | None, _option("The classical register; 'a,b' joins two.", "NAME")] = None,
    bits: Annotated[int | None, _option("The width of outcomes written as numbers.", "N")] = None,
    shots: Annotated[int | None, _option("Shots at each point, for files of fractions.", "N")] = None,
    outcomes: Annotated[str | None, _option("The columns of counts in a wide table.", "LIST")] = None,
    columns: Columns = None,
    name: Annotated[str | None, _option("What was swept, and its column.", "TEXT")] = None,
    unit: Annotated[
        str | None, _option("The unit of the settings and the period, such as deg.", "TEXT")
    ] = None,
    readout: Annotated[str | None, _option("bitstring (the default), excitation or parity.", "WORD")] = None,
    period: Annotated[str | None, _option("The response's period, where it is known.", "VALUE")] = None,
    sql: Annotated[float | None, _option("Fisher information per shot at the SQL.", "NUMBER")] = None,
    angle_tolerance: Annotated[
        float | None, _option("How far the true angle's slope may be off, such as 0.02 for 2%.", "FRACTION")
    ] = None,
    as_json: Json = False,
) -> None:
    """Bring counts from files or finished jobs into a folder, for replay."""
    from calib_hw.workflow.import_ import import_counts

    result = import_counts(
        files or [],
        out,
        jobs=job or [],
        at=at,
        repeats=repeats,
        pubs=pubs,
        register=register,
        bits=bits,
        shots=shots,
        outcomes=[label.strip() for label in outcomes.split(",")] if outcomes else None,
        columns=columns.split(",") if columns else None,
        name=name,
        unit=unit,
        readout=readout,
        period=period,
        sql=sql,
        angle_tolerance=angle_tolerance,
    )
    emit(result, str(result), as_json)
