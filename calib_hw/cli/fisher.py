"""The verbs that compute from a circuit, with no counts: fisher and design."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from calib_hw.cli.options import option
from calib_hw.cli.output import Json, emit


def fisher(
    circuit: Annotated[
        str, typer.Argument(help="An OpenQASM or QPY file, or a built-in probe such as twin_fock.")
    ],
    at: Annotated[
        list[str],
        option(
            "The parameters' values: 0.1,pi/4 in order, or a=0.1,b=pi/4. A value may be a scan, "
            "start:stop:points. Repeat the option for more points.",
            "VALUES",
        ),
    ],
    noise: Annotated[
        str | None, option("A fake device to compile for and take the noise of.", "fake_torino")
    ] = None,
    readout: Annotated[
        Literal["bitstring", "excitation", "parity", "flags"] | None,
        typer.Option(
            help="What is told apart; by default bitstrings, or the probe's own.", case_sensitive=False
        ),
    ] = None,
    weight: Annotated[str | None, option("The weight W: a diagonal 1,4 or rows '1,0;0,4'.", "W")] = None,
    shots: Annotated[int, option("The shots that the bounds are for.", "N")] = 1,
    qubits: Annotated[int | None, option("Of a built-in probe.", "N")] = None,
    excitations: Annotated[int | None, option("Of a dicke probe.", "K")] = None,
    as_json: Json = False,
) -> None:
    """Exact Fisher matrices of a circuit, with Cramér-Rao and Holevo bounds."""
    from calib_hw.workflow.fisher import exact_fisher

    result = exact_fisher(
        circuit,
        at,
        qubits=qubits,
        excitations=excitations,
        noise=noise,
        readout=readout,
        weight=weight,
        shots=shots,
    )
    emit(result, str(result), as_json)


def design(
    job: Annotated[
        Path, typer.Argument(help="A job file: it gives the number of qubits, the range of θ and the device.")
    ],
    out: Annotated[
        Path | None, option("The folder for the new circuit and job. By default the job's own.", "DIR")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace those files if they exist.")] = False,
    as_json: Json = False,
) -> None:
    """Tune a probe and its measurement to a device's noise. Spends no shots."""
    from calib_hw.workflow.design import design

    result = design(job, out, force=force, progress=lambda line: print(line, file=sys.stderr, flush=True))
    emit(result, str(result), as_json)
