"""``export``: a folder's counts, compiled circuit or fitted curves, as one file."""

from __future__ import annotations

from itertools import combinations_with_replacement
from pathlib import Path
from typing import TextIO

from calib_hw.data.atomic_write import replacing
from calib_hw.data.formats.export import write_curves
from calib_hw.data.store.loading import sensor_circuit, stored_shards
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError, suggest
from calib_hw.kinds import kinds_in

# The points of exported curves along each axis, for one to four unknowns.
CURVE_POINTS = (501, 71, 21, 11)
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def export(
    folder: str | Path,
    file: str | Path,
    *,
    curves: bool = False,
    copy: int | None = None,
    circuit: str | None = None,
    force: bool = False,
) -> Path:
    """Write counts (.csv, .tsv) or the compiled sensor (.qasm, .qpy), by the extension of ``file``.

    Args:
        curves: Write the saved calibration's response and Fisher information in place of the counts.
        copy: Which copy of the sensor, where several ran side by side.
        circuit: Which circuit to write, where the sensor has several.
        force: Replace ``file`` if it exists.
    """
    path = Path(file)
    suffix = path.suffix.lower()
    suffixes = [*_SEPARATORS] if curves else [*_SEPARATORS, ".qasm", ".qpy"]
    if suffix not in suffixes:
        raise InputError(
            f"{path} has no extension that can be written; end its name in {' or '.join(suffixes)}."
        )
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}; make it, or write elsewhere.")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or replace it with --force.")
    with replacing(path) as draft:
        if suffix not in _SEPARATORS:
            with Store(folder) as store:
                draft.write_bytes(_circuit(store, circuit, suffix))
        elif curves:
            with draft.open("w", encoding="utf-8", newline="") as stream:
                _curves(folder, stream, copy, _SEPARATORS[suffix])
        else:
            with Store(folder) as store, draft.open("w", encoding="utf-8", newline="") as stream:
                _counts(store, stream, copy, _SEPARATORS[suffix])
    return path


def _counts(store: Store, stream: TextIO, copy: int | None, separator: str) -> None:
    stored_shards(store)
    kinds_in(store)[0].write_counts(store, stream, copy, separator)


def _curves(folder: str | Path, stream: TextIO, copy: int | None, separator: str) -> None:
    # Only curves need scikit-learn, which is slow to import.
    from calib_hw.workflow.estimate import load_calibration

    calibration = load_calibration(folder, copy=copy)
    response, domain, names = calibration.response, calibration.domain, calibration.sweep.names
    theta = response.domain.grid(CURVE_POINTS[len(names) - 1])
    fisher = response.fisher(theta)
    columns = {"in_range": domain.contains(theta).astype(int)}
    if len(names) == 1:
        columns |= {"fisher": fisher, "fisher_stderr": response.fisher_stderr(theta)}
    else:
        pairs = combinations_with_replacement(range(len(names)), 2)
        columns |= {f"fisher({names[i]} {names[j]})": fisher[:, i, j] for i, j in pairs}
    for name, part in response.circuits.items():
        given = f" | {name}" if len(response.circuits) > 1 else ""
        curves = zip(part.outcomes, part.probabilities(theta).T, strict=True)
        columns |= {f"P({outcome}{given})": curve for outcome, curve in curves}
    write_curves(calibration.sweep, theta, columns, stream, separator=separator)


def _circuit(store: Store, chosen: str | None, suffix: str) -> bytes:
    circuits = {name: qpy for key, qpy in store.circuits().items() if (name := sensor_circuit(key))}
    if not circuits:
        raise InputError(
            f"{store.folder} holds no sensor circuit; export one from a calibration made by 'run'."
        )
    if chosen is None and len(circuits) > 1:
        raise InputError(f"The sensor has several circuits; with --circuit, {suggest('', circuits)}")
    if (stored := circuits.get(chosen or next(iter(circuits)))) is None:
        raise InputError(f"The sensor has no circuit {chosen!r}; {suggest(chosen or '', circuits)}")
    if suffix == ".qpy":
        return stored
    from qiskit import qasm3

    from calib_hw.circuits.binding import needs_binding
    from calib_hw.circuits.circuit_files import read_qpy

    if needs_binding(circuit := read_qpy(stored, store.path)):
        raise InputError("Qiskit cannot write a swept delay or repetition as OpenQASM; export it as .qpy.")
    return qasm3.dumps(circuit).encode()
