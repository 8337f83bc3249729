"""New counts, as users hold them, in the columns of a calibration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Ints
from calib_hw.data.formats.objects import count_matrix
from calib_hw.data.tally import Readout
from calib_hw.errors import InputError, naming, suggest


def count_columns(counts: Any, response: BaseResponse, readout: Readout) -> tuple[Ints, Ints]:
    """The counts over the response's outcomes, shape (n, D), and each row's other shots, shape (n,).

    For several circuits, ``counts`` maps each circuit's name to its counts, and may leave circuits out. A
    list of such mappings gives one estimate each. An array holds all D columns.
    """
    circuits = response.circuits
    if len(circuits) == 1 or isinstance(counts, np.ndarray):
        return count_matrix(counts, response.outcomes, readout)
    if isinstance(counts, Sequence) and counts and all(isinstance(each, Mapping) for each in counts):
        matrices, unseen = zip(*(count_columns(each, response, readout) for each in counts), strict=True)
        return np.vstack(matrices), np.concatenate(unseen)
    if not isinstance(counts, Mapping) or not counts:
        raise InputError(
            f"This sensor has {len(circuits)} circuits; give a dictionary from their names to their counts, "
            f"such as {{'{next(iter(circuits))}': counts}}."
        )
    found = {}
    for label, own in counts.items():
        name = str(label)
        if name not in circuits:
            raise InputError(f"The sensor has no circuit '{name}'; {suggest(name, circuits)}")
        if isinstance(own, Mapping) and not own and len(counts) > 1:
            continue
        with naming(f"Circuit '{name}'"):
            found[name] = count_matrix(own, circuits[name].outcomes, readout)
    if len(rows := {len(matrix) for matrix, _ in found.values()}) != 1:
        raise InputError(f"The circuits have {sorted(rows)} count vectors; give each one for every estimate.")
    blocks = [
        found[name][0] if name in found else np.zeros((*rows, len(circuit.outcomes)), dtype=np.int64)
        for name, circuit in circuits.items()
    ]
    return np.hstack(blocks), np.sum([other for _, other in found.values()], axis=0)
