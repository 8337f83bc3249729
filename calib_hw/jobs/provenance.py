"""What is stored beside the counts of every shard."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from itertools import chain
from typing import TYPE_CHECKING, Any

from calib_hw.circuits.device.properties import device_errors

if TYPE_CHECKING:
    from qiskit.transpiler import Target


def provenance(target: Target | None, qubits: Sequence[Sequence[int]]) -> dict[str, Any]:
    """The libraries' versions, and the errors that the device reports on the qubits of every copy."""
    if target is None:
        return {"versions": _versions()}
    return {"versions": _versions(), "device_errors": device_errors(target, chain(*qubits))}


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("calib-hw", "qiskit", "qiskit-aer", "qiskit-ibm-runtime")}
