"""A job whose probe grows on the chip: its tree is chosen once, and then travels with its circuits."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, replace

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from calib_hw.circuits.device.tree_search import Tree, choose_tree
from calib_hw.errors import InputError
from calib_hw.job_file.job import Job
from calib_hw.signals.quantities.base import MICRO
from calib_hw.verdict import Table

# A key of a compiled circuit's metadata. So a resumed, a repeated and a rebuilt run all find the tree.
_TREE = "tree"


def chosen_tree(job: Job, backend: BackendV2 | None) -> Tree | None:
    """None if the job's probe does not grow on the chip, or there is no chip."""
    sensor, signal = job.tables.sensor, job.tables.signal
    if not (sensor and sensor.grows_on_chip):
        return None
    size = None if sensor.qubits == "best" else sensor.qubits
    if backend is None:
        if size is None:
            raise InputError(
                'The ideal simulator has no errors, so no size is "best"; give a number of qubits, or a '
                'device such as name = "fake_boston" under [backend].'
            )
        return None
    wait = signal.limits()["longest"] * MICRO if signal and signal.name == "detuning" else 0.0
    return choose_tree(backend, size, allowed=job.tables.backend.qubits, wait=wait)


def keep_tree(tree: Tree, circuits: Iterable[QuantumCircuit]) -> None:
    for circuit in circuits:
        circuit.metadata = circuit.metadata | {_TREE: asdict(tree)}


def kept_tree(circuits: Iterable[QuantumCircuit]) -> Tree | None:
    if not (kept := next(iter(circuits)).metadata.get(_TREE)):
        return None
    return Tree(tuple(kept["qubits"]), tuple(kept["parents"]), tuple(map(tuple, kept["gains"])))


def on_tree(job: Job, tree: Tree) -> Job:
    return replace(job.with_keys("sensor", qubits=len(tree.parents)), tree=tree.parents)


def gain_by_size(tree: Tree) -> Table:
    rows = [["qubits", "F/N", "dB", ""]]
    for size, gain in tree.gains:
        mark = "chosen" if size == len(tree.parents) else ""
        rows.append([str(size), f"{gain:.1f}", f"{10 * np.log10(gain):z.1f}", mark])
    caption = (
        "Gain over the SQL at the steepest angle, simulated from the device's errors, with θ programmed:"
    )
    return Table(caption, rows)
