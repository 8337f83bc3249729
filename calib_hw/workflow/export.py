"""``export``: a folder's counts, compiled circuit or fitted curves, as one file."""

from __future__ import annotations

from pathlib import Path
from typing import TextIO

import numpy as np

from calib_hw.data.atomic_write import replacing
from calib_hw.data.formats.export import write_counts, write_curves
from calib_hw.data.store.angle_tolerance import read_sweep
from calib_hw.data.store.loading import SENSOR, check_copy, stored_shards
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError

CURVE_POINTS = 501
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def export(
    folder: str | Path,
    file: str | Path,
    *,
    curves: bool = False,
    copy: int | None = None,
    force: bool = False,
) -> Path:
    """Write counts (.csv, .tsv) or the compiled sensor (.qasm, .qpy), by the extension of ``file``.

    Args:
        curves: Write the saved calibration's response and Fisher information in place of the counts.
        copy: Which copy of the sensor, where several ran side by side.
        force: Replace ``file`` if it exists.
    """
    path = Path(file)
    suffix = path.suffix.lower()
    kinds = [*_SEPARATORS] if curves else [*_SEPARATORS, ".qasm", ".qpy"]
    if suffix not in kinds:
        raise InputError(
            f"{path} has no extension that can be written; end its name in {' or '.join(kinds)}."
        )
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}; make it, or write elsewhere.")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or replace it with --force.")
    with replacing(path) as draft:
        if suffix not in _SEPARATORS:
            with Store(folder) as store:
                draft.write_bytes(_circuit(store, suffix))
        elif curves:
            with draft.open("w", encoding="utf-8", newline="") as stream:
                _curves(folder, stream, copy, _SEPARATORS[suffix])
        else:
            with Store(folder) as store, draft.open("w", encoding="utf-8", newline="") as stream:
                _counts(store, stream, copy, _SEPARATORS[suffix])
    return path


def _counts(store: Store, stream: TextIO, copy: int | None, separator: str) -> None:
    stored_shards(store)
    if (sweep := read_sweep(store)) is None:
        raise InputError(f"{store.folder} holds a Fisher job, which has no sweep; read its summary.json.")
    write_counts(store, sweep, stream, copy=check_copy(store, copy), separator=separator)


def _curves(folder: str | Path, stream: TextIO, copy: int | None, separator: str) -> None:
    # Only curves need scikit-learn, which is slow to import.
    from calib_hw.workflow.estimate import load_calibration

    calibration = load_calibration(folder, copy=copy)
    response, (low, high) = calibration.response, calibration.theta_range
    theta = np.linspace(*response.span, CURVE_POINTS)
    probabilities = zip(response.outcomes, response.probabilities(theta).T, strict=True)
    columns = {
        "in_range": ((low <= theta) & (theta <= high)).astype(int),
        "fisher": response.fisher(theta),
        "fisher_stderr": response.fisher_stderr(theta),
        **{f"P({outcome})": curve for outcome, curve in probabilities},
    }
    write_curves(calibration.sweep, theta, columns, stream, separator=separator)


def _circuit(store: Store, suffix: str) -> bytes:
    if (stored := store.circuits().get(SENSOR)) is None:
        raise InputError(
            f"{store.folder} holds no sensor circuit; export one from a calibration made by 'run'."
        )
    if suffix == ".qpy":
        return stored
    from qiskit import qasm3

    from calib_hw.circuits.binding import needs_binding
    from calib_hw.circuits.circuit_files import read_qpy

    if needs_binding(circuit := read_qpy(stored, store.path)):
        raise InputError("Qiskit cannot write a swept delay or repetition as OpenQASM; export it as .qpy.")
    return qasm3.dumps(circuit).encode()
