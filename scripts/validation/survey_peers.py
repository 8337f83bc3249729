"""qiskit-experiments' T1, T2Hahn and LayerFidelity beside a survey, on lines of the same wandering device.

Both meet the device in the same state, with 4 kHz of ZZ on every coupler. The peer runs all qubits of a line
at once, as IBM's own survey does. The study is skipped unless qiskit-experiments is installed.
"""

import os
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import pairwise
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import calib_hw
from calib_hw.circuits import fake_device
from calib_hw.circuits.device.simulated_device import SimulatedDevice
from calib_hw.data.planted import site_named
from calib_hw.report.page import VERDICT_ONLY
from scripts.validation.limits import SKIPPED, Limits, print_header, print_row, study_parser
from scripts.validation.survey import DEVICE, MOST_ERROR, WANDERING, errors_met, job, true_value

LINES = (range(4, 9), range(24, 29), range(48, 53))
DELAYS = np.arange(1, 21) * 48e-6
LENGTHS = (2, 20, 60, 150, 300)
SAMPLES = 6
SHOTS = 200


def peer_values(
    device: SimulatedDevice, line: Sequence[int]
) -> Iterator[tuple[str, tuple[int, ...], float, int]]:
    """The quantity, the site, the value, and the shots that the experiment took."""
    from qiskit_experiments.framework import ParallelExperiment
    from qiskit_experiments.library import T1, LayerFidelity, T2Hahn

    def results(experiment: Any, name: str) -> Iterator[tuple[Any, float, int]]:
        experiment.analysis.set_options(**({"plot": False} if "plot" in experiment.analysis.options else {}))
        data = experiment.run(device, backend_run=True, shots=SHOTS, seed_simulator=1).block_for_results()
        for row in data.analysis_results(name, dataframe=True).itertuples():
            site = tuple(sorted(component.index for component in row.components))
            yield site, row.value.nominal_value, SHOTS * len(data.data())

    for quantity, kind in (("t1", T1), ("t2", T2Hahn)):
        together = ParallelExperiment([kind([qubit], DELAYS, backend=device) for qubit in line], device)
        for site, value, shots in results(together, quantity.upper()):
            yield quantity, site, value, shots
    pairs = list(pairwise(line))
    layers = LayerFidelity(
        line, [pairs[::2], pairs[1::2]], LENGTHS, device, SAMPLES, seed=1, two_qubit_gate="cz"
    )
    for site, fidelity, shots in results(layers, "ProcessFidelity"):
        if len(site) == 2:
            # From the process fidelity of a layer to an average infidelity.
            yield "cz_error", site, 0.8 * (1 - fidelity), shots


def main(argv: Sequence[str] | None = None) -> int:
    options = study_parser(__doc__, quick="one line of five qubits, not three").parse_args(argv)
    if not find_spec("qiskit_experiments"):
        print("Skipped: install qiskit-experiments.")
        return SKIPPED
    os.environ[VERDICT_ONLY] = "1"
    lines = LINES[:1] if options.quick else LINES
    with TemporaryDirectory() as folder:
        result = calib_hw.run(job(WANDERING, [qubit for line in lines for qubit in line]), folder)
        errors = errors_met(folder)
    groups = {name: len(part.signal.groups) for name, part in result.signal.parts.items()}
    rows = [
        ("calib-hw", row.quantity, site_named(row.qubits), row.value, row.shots * groups[row.quantity])
        for row in result.signal.table.itertuples()
        if row.quantity in MOST_ERROR
    ]
    device = SimulatedDevice(fake_device(DEVICE), measured=errors)
    rows += [("qiskit-experiments", *row) for line in lines for row in peer_values(device, list(line))]
    table = pd.DataFrame(rows, columns=["tool", "quantity", "site", "value", "shots"])
    table["ratio"] = [row.value / true_value(errors, row.quantity, row.site) for row in table.itertuples()]
    limits = Limits()
    print_header("Quantity", "Tool", "Parts", "Shots in all", "Median of measured / true", "RMS error")
    for (name, tool), part in table.groupby(["quantity", "tool"]):
        squares = (part.ratio - 1) ** 2
        rms = np.sqrt(squares.mean())
        print_row(name, tool, len(part), f"{part.shots.max():,}", f"{part.ratio.median():.2f}", f"{rms:.1%}")
        if tool == "calib-hw":
            limits.at_most(f"{name}: RMS error", rms, MOST_ERROR[name], stderr=squares.sem() / (2 * rms))
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
