"""The verbs that compute from a circuit, with no counts: fisher and design."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from calib_hw.cli.options import option
from calib_hw.cli.output import Json, emit

if TYPE_CHECKING:
    from calib_hw.workflow.fisher import ExactFisher, FisherPoint

_LARGEST_SHOWN = 12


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
        Literal["bitstring", "excitation", "parity"] | None,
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
    emit(result, "\n\n".join(_paragraphs(result)), as_json)


def _paragraphs(result: ExactFisher) -> Iterator[str]:
    noise = (
        f"simulated noise of {result.noise} on qubits {list(result.qubits)}"
        if result.noise
        else "no device noise"
    )
    yield (
        f"{result.circuit}: {'mixed' if result.mixed else 'pure'} state, {noise}, {result.readout} readout.\n"
        f"Information is for one shot, and bounds are for {result.shots:,}."
    )
    if len(result.parameters) == 1 and len(result.points) > 1:
        header = [result.parameters[0], "quantum F", "classical I", "least stderr", "with this readout"]
        rows = (
            [*p.values, *p.quantum[0], *p.classical[0], *p.quantum_bound.stderr, *p.classical_bound.stderr]
            for p in result.points
        )
        yield _table([header, *rows])
    else:
        for point in result.points:
            yield from _point(point, result.parameters)
    yield from (f"Note: {note}" for note in result.notes)


def _point(point: FisherPoint, names: Sequence[str]) -> Iterator[str]:
    quantum, classical = point.quantum_bound, point.classical_bound
    header = ["Parameter", "value", "quantum F", "classical I", "least stderr", "with this readout"]
    columns = (
        point.values,
        point.quantum.diagonal(),
        point.classical.diagonal(),
        quantum.stderr,
        classical.stderr,
    )
    yield _table([header, *zip(names, *columns, strict=True)])
    if len(names) > _LARGEST_SHOWN:
        yield "Those are the diagonals; --json gives the whole matrices."
    elif len(names) > 1:
        for title, matrix in (("Quantum F", point.quantum), ("Classical I", point.classical)):
            # Rounding errors would hide the pattern of zeros.
            shown = matrix * (matrix**2 > 1e-20 * matrix.diagonal() * matrix.diagonal()[:, None]) + 0.0
            yield _table([[title, *names], *([name, *row] for name, row in zip(names, shown, strict=True))])
    yield _table(
        [
            ["Bound on Tr(W Cov)", ""],
            ["classical Cramér-Rao, this readout", classical.cost],
            ["Holevo, any measurement", "see the note" if point.holevo_bound is None else point.holevo_bound],
            ["quantum Cramér-Rao", quantum.cost],
        ]
    )
    if quantum.blind_names:
        yield _listed("No measurement can estimate a change along", quantum.blind_names)
    if classical.rank < quantum.rank:
        yield _listed("This readout cannot estimate a change along", classical.blind_names)


def _listed(title: str, directions: Sequence[str]) -> str:
    return "\n  ".join([f"{title}:", *directions])


def _table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[_cell(each) for each in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in cells
    )


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "infinite" if math.isinf(value) else f"{value:.6g}"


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
