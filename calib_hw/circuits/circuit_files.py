"""Circuits that users bring as files."""

from __future__ import annotations

import io
import re
from contextlib import redirect_stderr
from pathlib import Path

from qiskit import QuantumCircuit, qasm3, qpy

from calib_hw.errors import InputError


def load_circuit(path: str | Path) -> QuantumCircuit:
    """The one circuit in an OpenQASM 3 or QPY file, named after the file."""
    path = Path(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the circuit file {path} ({error.strerror}); check its path."
        ) from error
    circuit = read_qpy(content, path) if content.startswith(b"QISKIT") else _from_qasm(content, path)
    if not circuit.num_qubits:
        raise InputError(f"{path} declares no qubits; give an OpenQASM 3 or QPY file that holds a circuit.")
    circuit.name = path.stem
    return circuit


def read_qpy(content: bytes, path: Path) -> QuantumCircuit:
    """The one circuit in QPY bytes. ``path`` is where they came from."""
    try:
        circuits = qpy.load(io.BytesIO(content))
    except Exception as error:  # Damage shows as whatever error the next field happens to raise.
        raise InputError(f"{path} is not readable QPY ({_cause(error)}); save it again.") from error
    if len(circuits) != 1:
        raise InputError(f"{path} holds {len(circuits)} circuits; save the one you mean on its own.")
    return circuits[0]


def _from_qasm(content: bytes, path: Path) -> QuantumCircuit:
    if not content.strip():
        raise InputError(f"{path} is empty; give an OpenQASM 3 or QPY file that holds a circuit.")
    try:
        with redirect_stderr(io.StringIO()):  # The parser also prints some of its errors.
            return qasm3.loads(content.decode("utf-8-sig"))
    except Exception as error:  # The parser and the importer share no base class.
        raise InputError(
            f"{path} is not readable OpenQASM 3 ({_cause(error)}); correct it, or give QPY."
        ) from error


def _cause(error: Exception) -> str:
    # The parser says only "parse failed", and keeps the place in the error that it caught.
    for detail in getattr(error.__cause__, "args", ()):
        if token := getattr(detail, "offendingToken", None):
            return f"line {token.line}: unexpected {token.text!r}"
    message = str(getattr(error, "message", error)).strip() or type(error).__name__
    return re.sub(r"^L?(\d+)[,:]C?\d+:", r"line \1:", message.splitlines()[0][:160])
