"""Signal jobs on a simulated chip, beside qiskit-experiments."""

from functools import partial
from pathlib import Path

import numpy as np

from scripts.benchmarks.harness import Case, command

_JOB = """
[signal]
quantity = "detuning"
qubits = {qubits}
shots = 25_000
{more}
[backend]
name = "fake_torino"
planted.detuning = {{ from = "-50 kHz", to = "50 kHz" }}
"""
_FAULTY = 86


def job(count: int, folder: Path, more: str = "") -> Path:
    qubits = [qubit for qubit in range(133) if qubit != _FAULTY][:count]
    (path := folder / "job.toml").write_text(_JOB.format(qubits=qubits, more=more), encoding="utf-8")
    return path


def analysis(count: int, folder: Path, *, report: bool):
    import calib_hw
    from calib_hw.data.store.store import Store
    from calib_hw.workflow.replay import analyse_store

    calib_hw.run(job(count, folder), folder / "run")

    def table():
        with Store(folder / "run") as store:
            return analyse_store(store).signal.table

    return (lambda: calib_hw.replay(folder / "run")) if report else table


def peer_analysis(count: int, _: Path, *, report: bool):
    """A parallel T2Ramsey with its documented delays and the same shots, from counts that are in memory."""
    from qiskit_experiments.framework import ExperimentData, ParallelExperiment
    from qiskit_experiments.library import T2Ramsey

    rng, delays = np.random.default_rng(0), np.arange(1, 50, 2) * 1e-6
    parts = [T2Ramsey([qubit], delays, osc_freq=1e5) for qubit in range(count)]
    for part in parts:
        part.analysis.set_options(plot=report)
    experiment, frequencies, results = ParallelExperiment(parts), rng.uniform(5e4, 15e4, count), []
    for circuit, delay in zip(experiment.circuits(), delays, strict=True):
        ones = 0.49 + 0.48 * np.exp(-delay / 100e-6) * np.cos(2 * np.pi * frequencies * delay)
        shots = ["".join(row) for row in np.where(rng.random((1000, count)) < ones, "1", "0")]
        counts = dict(zip(*(each.tolist() for each in np.unique(shots, return_counts=True)), strict=True))
        results.append({"counts": counts, "shots": 1000, "metadata": circuit.metadata})

    def analyse():
        (data := ExperimentData(experiment=experiment)).add_data(results)
        found = (
            experiment.analysis.run(data).block_for_results().analysis_results("Frequency", dataframe=True)
        )
        assert len(found) == count

    return analyse


_SIZES = {"10 qubits": 10, "100 qubits": 100}
CASES = [
    *(
        Case(
            name,
            _SIZES,
            partial(analysis, report=report),
            "qiskit-experiments",
            partial(peer_analysis, report=report),
        )
        for name, report in (
            ("Detunings, from counts to the table", False),
            ("Detunings, with figures", True),
        )
    ),
    Case(
        "`calib-hw run`, a detuning map",
        {"1 qubit": 1, "132 qubits": 132},
        lambda count, folder: command("run", job(count, folder), "--out", folder / "run"),
        repeat=False,
    ),
    Case(
        "`calib-hw run`, tracking a qubit",
        {"48 readings": 48, "480 readings": 480},
        lambda count, folder: command(
            "run", job(1, folder, f'every = "1 min"\nreadings = {count}'), "--out", folder / "run"
        ),
        repeat=False,
    ),
]
