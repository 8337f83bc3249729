"""The verbs of the main job, as commands and from Python. The baseline is the paper's way of doing it."""

import json
import shutil
import subprocess
import sys
import zlib
from collections.abc import Callable
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import calib_hw
from scripts.benchmarks.harness import Case, command
from scripts.validation.trends import write_nights
from tests.stand_in.known_sensors import yardstick

Call = Callable[[], object]


def job(probe: str, qubits: int, device: str, points: int, shots: int, **more: Any) -> dict[str, Any]:
    return {
        "sensor": {"probe": probe, "qubits": qubits, "copies": more.pop("copies", 1)},
        "grid": {"points": points, "shots": shots},
        "backend": {"name": device, **more},
    }


def write(tables: dict[str, Any], folder: Path) -> Path:
    lines = [
        line
        for name, table in tables.items()
        for line in (f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items()))
    ]
    (path := folder / "job.toml").write_text("\n".join(lines))
    return path


def run_command(tables: dict[str, Any], folder: Path) -> Call:
    path, attempt = write(tables, folder), count()
    return lambda: command("run", path, "--out", folder / str(next(attempt)))()


def compare_nights(nights: int, folder: Path) -> Call:
    template = calib_hw.run(job("twin_fock", 4, "fake_torino", 50, 10_000), folder / "template").folder
    drifting = (yardstick().miscalibrated(offset=1e-4 * night) for night in range(nights))
    sweeps = (sensor.sweep_counts(seed=night) for night, sensor in enumerate(drifting))
    return command("compare", *write_nights(template, sweeps, folder), "--out", folder / "comparison")


def run_python(tables: dict[str, Any], folder: Path) -> Call:
    attempt = count()
    calib_hw.run(job("qubit", 1, "fake_manila", 5, 100), folder / "imports")
    return lambda: calib_hw.run(tables, folder / str(next(attempt)))


def collect_only(tables: dict[str, Any], folder: Path) -> Call:
    """Loading the device, compiling, simulating and storing, with no analysis."""
    from calib_hw.data.store.store import Store
    from calib_hw.job_file.job import read_job
    from calib_hw.jobs.backends import open_backend
    from calib_hw.jobs.collect import collect
    from calib_hw.workflow.run_folder.experiment import UncompiledExperiment

    def call() -> None:
        uncompiled = UncompiledExperiment.of(read_job(tables))
        backend = open_backend(table := uncompiled.job.tables.backend)
        with Store(folder, create=True) as store:
            uncompiled.record(store, experiment := uncompiled.compiled(backend), backend, stream=0)
            collect(store, experiment, table, backend, rounds=uncompiled.rounds(experiment))

    return call


def paper_way(tables: dict[str, Any], folder: Path) -> Call:
    """Aer's sampler under the device's noise, on our own short circuit, then the paper's training."""
    from qiskit import transpile
    from qiskit_aer.primitives import SamplerV2

    from calib_hw.circuits.device.properties import fake_device
    from calib_hw.circuits.sensors import build_sensor
    from scripts.benchmarks.estimators import paper_recipe

    def call() -> None:
        sensor = build_sensor(tables["sensor"]["probe"], qubits=tables["sensor"]["qubits"])
        device, width = fake_device(tables["backend"]["name"]), sensor.circuit.num_qubits
        circuit, sampler = (
            transpile(sensor.circuit, device, seed_transpiler=0),
            SamplerV2.from_backend(device),
        )
        theta = np.linspace(*sensor.theta_range, tables["grid"]["points"])
        [result] = sampler.run([(circuit, theta[:, None])], shots=tables["grid"]["shots"]).result()
        counts = np.array(
            [np.bincount(row, minlength=width + 1) for row in result.join_data().bitcount().astype(int)]
        )
        start = perf_counter()
        paper_recipe(counts, theta)
        print(f"The baseline's training took {perf_counter() - start:.0f} s.", file=sys.stderr)

    return call


def after_run(verb: Callable[[Path, Path], Call]) -> Callable[[dict[str, Any], Path], Call]:
    """Time ``verb(job file, run folder)`` on a finished run, which another process makes once."""

    def prepare(tables: dict[str, Any], folder: Path) -> Call:
        path = write(tables, folder)
        if not (finished := folder.parent / f"run-{zlib.crc32(path.read_bytes())}").exists():
            command("run", path, "--out", finished)()
        return verb(path, shutil.copytree(finished, folder / "run"))

    return prepare


def estimate_command(vectors: int, folder: Path) -> Call:
    theta, rng = np.linspace(0.1, 3, 30), np.random.default_rng(0)
    probabilities = np.array([np.cos(theta / 2) ** 4, np.sin(theta) ** 2 / 2, np.sin(theta / 2) ** 4]).T
    data = calib_hw.Dataset.from_counts(theta, rng.multinomial(5000, probabilities), outcomes=["a", "b", "c"])
    calib_hw.calibrate(data).save(folder)
    counts = rng.multinomial(1000, probabilities[rng.integers(30, size=vectors)])
    np.savetxt(folder / "new.csv", counts, fmt="%d", delimiter=",", header="a,b,c", comments="")
    return command("estimate", folder, folder / "new.csv")


def python(code: str) -> Callable[[Any, Path], Call]:
    return lambda *_: lambda: subprocess.run([sys.executable, "-c", code], check=True)


SWEEPS = {
    "3-qubit GHZ, 20 points, 10 shards": job("ghz", 3, "fake_fez", 20, 2000),
    "10-qubit twin-Fock, 100 points, 100 shards": job("twin_fock", 10, "aer", 100, 10**5, shard_shots=1000),
    "the same, 1,000 points": job("twin_fock", 10, "aer", 1000, 10**5, shard_shots=1000),
}
SMALL = dict(list(SWEEPS.items())[:1])

CASES = [
    Case("--help", {"-": None}, lambda *_: command("--help")),
    Case("init", {"-": None}, lambda _, folder: lambda: calib_hw.init("ghz", folder)),
    Case(
        "run, at the paper's size",
        {"4-qubit twin-Fock, 50 points of 1,000,000 shots": job("twin_fock", 4, "fake_torino", 50, 10**6)},
        run_command,
        "Aer's SamplerV2, then the paper's training",
        paper_way,
    ),
    Case("run", SWEEPS, run_command),
    Case("calib_hw.run", SMALL, run_python),
    Case(
        "run, on copies",
        {
            f"{n} one-qubit sensor{'s' * (n > 1)}": job("qubit", 1, "fake_torino", 30, 4000, copies=n)
            for n in (1, 10, 100)
        },
        run_command,
    ),
    Case(
        "collect",
        {
            "8-qubit twin-Fock on fake_torino, 50 points": job("twin_fock", 8, "fake_torino", 50, 10_000),
            "20-qubit twin-Fock without noise, 50 points": job("twin_fock", 20, "aer", 50, 10_000),
        },
        collect_only,
        repeat=False,
    ),
    Case("replay", SWEEPS, after_run(lambda _, run: command("replay", run))),
    Case("calib_hw.replay", SMALL, after_run(lambda _, run: lambda: calib_hw.replay(run))),
    Case("calib_hw.load", SWEEPS, after_run(lambda _, run: lambda: calib_hw.load(run))),
    Case("plan", SWEEPS, lambda tables, folder: command("plan", write(tables, folder))),
    Case("measure", SMALL, after_run(lambda _, run: command("measure", run, "--at", "0.1:1:10"))),
    Case("compare", SWEEPS, after_run(lambda _, run: command("compare", run, run))),
    Case("compare", {"365 nightly folders": 365}, compare_nights),
    Case(
        "estimate",
        {f"{n:,} vectors": n for n in (10, 100_000, 1_000_000)},
        estimate_command,
        "importing scikit-learn's MLPRegressor",
        python("import sklearn.neural_network"),
        peer_sizes=1,
    ),
]
