"""``design``: tune a probe to a device's noise, and write a job that runs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tomlkit
from qiskit import qasm3
from qiskit.providers import BackendV2

from calib_hw.calibration.inference.branches import find_branches
from calib_hw.calibration.response.response import Response
from calib_hw.circuits.device.compilation import compile_circuits
from calib_hw.circuits.sensors import PROBES, Sensor, build_sensor
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.data.atomic_write import replacing
from calib_hw.data.domain import SENSOR, Range
from calib_hw.errors import InputError
from calib_hw.fisher.probe_design.search import search_probe
from calib_hw.job_file.job import Job, JobSource, read_job
from calib_hw.job_file.study import read_study
from calib_hw.jobs.backends import open_backend, to_compile_for
from calib_hw.jobs.lock import locked
from calib_hw.verdict import Shown, Table, Verdict

if TYPE_CHECKING:
    from qiskit_ibm_runtime import QiskitRuntimeService


@dataclass(frozen=True)
class ProbeScore:
    """A probe's predicted Fisher information per shot, over a range as wide as the user's.

    Attributes:
        theta_range: The user's range for the designed probe, and a standard probe's own best range. None,
            as are ``worst`` and ``mean``, if the probe cannot identify θ on it.
    """

    name: str
    two_qubit_gates: int
    theta_range: Range | None = None
    worst: float | None = None
    mean: float | None = None


@dataclass(frozen=True, repr=False)
class Design(Shown):
    """What `design` wrote, for which physical ``qubits``, and the scores, the designed probe's first."""

    circuit_file: Path
    job_file: Path
    device: str
    qubits: tuple[int, ...]
    theta_range: Range
    sql: float
    scores: tuple[ProbeScore, ...]

    @property
    def findings(self) -> Verdict:
        rows = [["Probe", "Two-qubit gates", "Worst", "Mean"]]
        for score in self.scores:
            figures = (
                [f"{score.worst:.2f}", f"{score.mean:.2f}"] if score.theta_range else ["not identifiable", ""]
            )
            rows.append([score.name, str(score.two_qubit_gates), *figures])
        low, high = self.theta_range
        caption = (
            f"The design is scored on [{low:.4g}, {high:.4g}], and the others on their best range as wide."
        )
        return Verdict(
            f"Fisher information per shot, predicted from the errors of {self.device} "
            f"(simulated, not measured). The SQL is {self.sql:g}.",
            tables=(Table(caption, rows, left=[0]),),
        )

    @property
    def closing(self) -> tuple[str, ...]:
        return f"Wrote {self.circuit_file} and {self.job_file}.", f"Next: calib-hw run {self.job_file}"


def design(
    job: JobSource,
    out: str | Path | None = None,
    *,
    force: bool = False,
    service: QiskitRuntimeService | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Design:
    """Find the probe and measurement with the best worst-case Fisher information. No shots are spent.

    The job's ``[sensor]`` gives the number of qubits, its ``[grid]`` the range of θ, and its ``[backend]``
    the noise and the seed.

    Args:
        out: The folder for ``<job>_designed.qasm`` and ``<job>_designed.toml``; by default the job's own.
        force: Whether to replace those files.
    """
    if read_study(job):
        raise InputError("design tunes one probe, not a study; give it a job file without [study].")
    given = read_job(job)
    tables = given.tables
    size, theta_range = _request(given)
    assert tables.sensor is not None
    folder = given.folder if out is None else Path(out)
    circuit_file, job_file = (folder / f"{given.name}_designed{suffix}" for suffix in (".qasm", ".toml"))
    protected = () if force else (circuit_file, job_file)
    _refuse_to_replace(protected)
    folder.mkdir(parents=True, exist_ok=True)

    backend = to_compile_for(tables.backend, open_backend(tables.backend, service=service))
    readout = tables.sensor.readout or "bitstring"
    allowed = tables.backend.qubits
    seed = tables.backend.seed
    circuit, qubits = search_probe(
        size, theta_range, backend, readout=readout, allowed=allowed, seed=seed, progress=progress
    )
    scores = [_score("designed", build_sensor(circuit, readout=readout), backend, qubits, theta_range)]
    if scores[0].theta_range is None:
        raise InputError(
            f"No probe was found that identifies θ on all of [{theta_range[0]:g}, {theta_range[1]:g}]; "
            "narrow the grid, or add qubits."
        )
    pinned = qubits if backend is not None and tables.sensor.copies == 1 else allowed
    with locked(folder):
        # Another design may have ended during the search.
        _refuse_to_replace(protected)
        with replacing(job_file) as job_draft, replacing(circuit_file) as circuit_draft:
            circuit_draft.write_text(qasm3.dumps(circuit), encoding="utf-8")
            job_draft.write_text(_job_text(given, circuit_file.name, theta_range, pinned), encoding="utf-8")
    for name, sensor in _standard(size).items():
        scores.append(_score(name, sensor, backend, allowed, theta_range, slide=True))
    return Design(circuit_file, job_file, tables.backend.device, qubits, theta_range, size, tuple(scores))


def _refuse_to_replace(paths: tuple[Path, ...]) -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists, and a run may rest on it; pass --force, or another --out.")


def _request(job: Job) -> tuple[int, Range]:
    """The number of qubits, and the range of θ."""
    if not job.tables.sensor or job.tables.sensor.built_in not in PROBES:
        raise InputError(
            'design builds its own circuit; give a built-in probe and a size, such as probe = "ghz" and '
            "qubits = 6, or tune your own ansatz with calib_hw.fisher.optimise_probe."
        )
    if job.tables.sweep is None:
        raise InputError("design needs a range of θ; add a [grid] table with start and stop.")
    [sensor] = job.tables.sensor.build(job.folder).values()
    theta = [setting.values[0] for setting in job.tables.sweep.settings(SENSOR, sensor.theta_range)]
    if max(theta) - min(theta) >= 2 * np.pi:
        raise InputError("No probe can tell θ from θ + 2π; make the grid narrower than that.")
    return sensor.circuit.num_qubits, (min(theta), max(theta))


def _standard(size: int) -> dict[str, Sensor]:
    probes = {"product": build_sensor("qubit", qubits=size)}
    if size > 1:
        probes["GHZ"] = build_sensor("ghz", qubits=size)
        balanced = "Dicke" if size % 2 else "twin-Fock"
        probes[balanced] = build_sensor("dicke", qubits=size, excitations=size // 2)
    return probes


def _score(
    name: str,
    sensor: Sensor,
    backend: BackendV2 | None,
    qubits: tuple[int, ...] | None,
    theta_range: Range,
    *,
    slide: bool = False,
) -> ProbeScore:
    """From the circuit, the simulation and the test for branches that ``run`` uses.

    A known offset of θ costs nothing, so with ``slide`` the range may lie anywhere in the period.
    """
    circuits, placed = compile_circuits({SENSOR: sensor.circuit}, backend, qubits=qubits)
    within = (0.0, 2 * np.pi) if slide else theta_range
    theta = np.linspace(*within, 2001)
    outcomes, table = Simulation(circuits[SENSOR], placed, backend).response(theta[:, None], sensor.readout)
    response = Response.from_table(theta, table, outcomes)
    width = theta_range[1] - theta_range[0]
    windows = [
        np.linspace(start, start + width, 201)
        for low, high in find_branches(response, within)
        if high - low >= width
        for start in np.linspace(low, high - width, 101 if slide else 1)
    ]
    gates = circuits[SENSOR].num_nonlocal_gates()
    if not windows:
        return ProbeScore(name, gates)
    best = max(windows, key=lambda window: response.fisher(window).min())
    fisher = response.fisher(best)
    ends = float(best[0]), float(best[-1])
    return ProbeScore(name, gates, ends, float(fisher.min()), float(fisher.mean()))


def _job_text(job: Job, circuit_name: str, theta_range: Range, qubits: tuple[int, ...] | None) -> str:
    """The user's job with the new circuit, and with what the old probe implied spelt out."""
    tables: dict[str, Any] = dict(job.stored().tables)
    kept = {key: value for key, value in tables["sensor"].items() if key in ("readout", "copies", "spacing")}
    tables["sensor"] = {"probe": circuit_name, **kept}
    grid = tables.setdefault("grid", {})
    if not (grid.get("theta") or grid.get("axes")):
        grid |= {"start": theta_range[0], "stop": theta_range[1]}
    if qubits:
        tables.setdefault("backend", {})["qubits"] = list(qubits)
    given = {
        name: {key: value for key, value in table.items() if value is not None}
        for name, table in tables.items()
        if table is not None
    }
    return (
        "# Written by calib-hw design. The circuit is tuned to this range and this device.\n\n"
        + tomlkit.dumps(given)
    )
