"""Arguments that several verbs share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

JobFile = Annotated[Path, typer.Argument(help="A job file.", metavar="JOB")]
Folder = Annotated[Path, typer.Argument(help="A run folder.", metavar="DIR")]
Out = Annotated[Path | None, typer.Option(help="The run folder; by default runs/<job name>.", metavar="DIR")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Submit and exit. Run again to collect.")]
Copy = Annotated[int | None, typer.Option(help="Which copy of the sensor, where several ran.", metavar="K")]
Figures = Annotated[
    Literal["pdf", "svg", "png"] | None,
    typer.Option(help="Also save each figure in the folder's figures/.", case_sensitive=False),
]
Scheduler = Annotated[
    str | None, typer.Option(help="Send parallel work to this Dask scheduler.", metavar="ADDRESS")
]
Columns = Annotated[
    str | None,
    typer.Option(
        help="Rename columns, as 'N=shots,depth=ignore', or name all if there is no header.", metavar="LIST"
    ),
]
