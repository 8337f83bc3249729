"""Arguments that several verbs share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar)


JobFile = Annotated[Path, typer.Argument(help="A job file.", metavar="JOB")]
Folder = Annotated[Path, typer.Argument(help="A run folder.", metavar="DIR")]
Out = Annotated[Path | None, option("The run folder; by default runs/<job name>.", "DIR")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Submit and exit. Run again to collect.")]
Copy = Annotated[int | None, option("Which copy of the sensor, where several ran.", "K")]
Figures = Annotated[
    Literal["pdf", "svg", "png"] | None,
    typer.Option(
        help="Also save figures at journal widths, with their data, tables and methods.", case_sensitive=False
    ),
]
Scheduler = Annotated[str | None, option("Send parallel work to this Dask scheduler.", "ADDRESS")]
Columns = Annotated[
    str | None,
    option("Rename columns, as 'N=shots,depth=ignore', or name all if there is no header.", "LIST"),
]
Tolerance = Annotated[
    str | None,
    option("The bias that matters, or one for each unknown. By default, about 5 standard errors.", "BIAS"),
]
