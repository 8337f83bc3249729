"""The three jobs of the soak, with the commands that are given for each and the edits that it may meet."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tomlkit

from tests.stand_in.fixtures import QUICK

POINTS = 5
SEARCH_ROUNDS = 2
MEASURE_BUDGET = 20
LISTING_DELAY = 0.3
# A study's values. Circuit k has k qubits, by which the checks know its jobs.
CIRCUITS = (1, 2, 3)
TO_IMPORT = {"a": 100, "b": 1000}

_LIMITS = QUICK | {"listing_seconds": 5 * LISTING_DELAY, "outage_seconds": 4}
_CHECK = f"measure {{run}} --at 0.5,1 --shots 100 --max-qpu-seconds {MEASURE_BUDGET}"
_UPDATE = f"measure {{run}} --update --max-qpu-seconds {MEASURE_BUDGET}"
# Each command with its weight. {run} is the lab's first folder, and {copy} a copy of it.
_FOR_ALL = {
    "run {lab}/j.toml": 1.5,
    "run {lab}/j.toml --no-wait": 3,
    "run {lab}/j.toml --no-wait --out {copy}": 2,
    "run {lab}/renamed.toml --no-wait": 0.5,
    "run {lab}/j.toml --new": 0.3,
    "run {lab}/j.toml --new --no-wait": 0.5,
    "run {lab}/j.toml --out {run} --rebuild": 0.7,
    "cancel {run}": 1.5,
}
COMMANDS = {
    "sweep": _FOR_ALL
    | {
        _CHECK: 0.7,
        f"{_CHECK} --no-wait": 1.5,
        _UPDATE: 0.7,
        f"{_UPDATE} --no-wait": 1.5,
        "replay {run} --range 0.5,2.5": 0.5,
        "import {lab}/a.csv --out {lab}/imported": 0.4,
        "import {lab}/b.csv --out {lab}/imported": 0.4,
        "export {run} {lab}/exported.csv --force": 0.4,
        "design {lab}/probe.toml --force": 0.1,
        "init own_circuit": 0.1,
    },
    "night": _FOR_ALL | {"replay {run}": 0.3},
    "study": _FOR_ALL,
}


@dataclass
class JobFile:
    """A lab's job as it now stands, with the most that it has ever allowed.

    Attributes:
        kind: A "sweep", a "night" that tracks a signal, or a "study" of sweeps.
        size: The shots at each point, in hundreds, or the readings of a night.
        spelling: Which of two ways its values are written in.
    """

    root: Path
    kind: str
    budget: int
    size: int = 4
    values: list[int] = field(default_factory=lambda: list(CIRCUITS[:2]))
    spelling: int = 0
    greatest_size: int = 0

    def write(self) -> None:
        self.greatest_size = max(self.greatest_size, self.size)
        for name in ("j", "renamed"):
            (self.root / f"{name}.toml").write_text(tomlkit.dumps(self._tables()))

    def edit(self, rng: np.random.Generator) -> None:
        """The budget only ever rises, since a lower one cannot take back what is spent."""
        if self.kind == "study" and rng.random() < 0.6:
            self.values = sorted(rng.choice(CIRCUITS, rng.integers(1, 4), replace=False).tolist())
        if rng.random() < 0.8:
            self.size = max(self.size + int(rng.choice([2, 2, 4, -2])), 2)
        if rng.random() < 0.5:
            self.budget += 6
        self.write()

    def respell(self) -> None:
        self.spelling = 1 - self.spelling
        self.write()

    def write_inputs(self) -> None:
        """The files beside the job: circuits in two places, counts to import, and a probe to design."""
        for width in CIRCUITS:
            gates = "".join(f"ry(theta) q[{k}]; c[{k}] = measure q[{k}];" for k in range(width))
            head = (
                f'OPENQASM 3.0; include "stdgates.inc"; input float theta; qubit[{width}] q; bit[{width}] c;'
            )
            for folder in (self.root, self.root / "moved"):
                folder.mkdir(exist_ok=True)
                (folder / f"c{width}.qasm").write_text(head + gates)
        for name, shots in TO_IMPORT.items():
            rows = (f"{k},0,{shots // 10 * k}\n{k},1,{shots // 10 * (10 - k)}\n" for k in range(3))
            (self.root / f"{name}.csv").write_text("theta,outcome,count\n" + "".join(rows))
        design = {"sensor": {"probe": "ghz", "qubits": 1}, "grid": {"start": 0.5, "stop": 1.5}}
        (self.root / "probe.toml").write_text(tomlkit.dumps(design))

    def _tables(self) -> dict:
        backend = {"name": "ibm_manila", "max_qpu_seconds": self.budget, "limits": _LIMITS}
        if self.kind == "night":
            longest, every = (("100 us", "10 min"), ("0.1 ms", "600 s"))[self.spelling]
            search = {"quantity": "detuning", "qubits": [1], "shots": 2000, "rounds": SEARCH_ROUNDS}
            tracking = {"longest": longest, "every": every, "readings": self.size}
            return {"signal": search | tracking, "backend": backend}
        place = ("", "moved/")[self.spelling]
        tables = {
            "grid": {"stop": ("pi", "180 deg")[self.spelling], "points": POINTS, "shots": 100 * self.size},
            "backend": backend | {"shard_shots": 200 if self.kind == "sweep" else 400},
            "estimator": {"method": "mle", "wander": False},
        }
        if self.kind == "sweep":
            return tables | {"sensor": {"probe": f"{place}c1.qasm"}}
        return tables | {"study": {"sensor.probe": [f"{place}c{width}.qasm" for width in self.values]}}
