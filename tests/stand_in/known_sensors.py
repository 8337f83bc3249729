"""The sensors on which the studies run. Each has an exact response, from which any counts can be drawn."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from calib_hw import Dataset
from calib_hw.circuits.device.compilation import compile_circuits
from calib_hw.circuits.device.properties import fake_device
from calib_hw.circuits.sensors import build_sensor
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.data.arrays import Floats, Ints, Seed
from calib_hw.data.domain import Sweep
from calib_hw.data.trigonometric import trig_basis

PROBES = (("qubit", 1), ("twin_fock", 2), ("twin_fock", 4), ("twin_fock", 6), ("ghz", 4))
DEVICES = ("ideal", "fake_torino", "fake_sherbrooke")


@dataclass(frozen=True, eq=False)
class KnownSensor:
    """A sensor whose true response is known.

    Attributes:
        curve: From θ (n,) to probabilities (n, D).
        sweep: What a run would know of it. ``sweep.theta_range`` is the grid that is swept.
        turn: The sensor really turns by ``turn[0] * θ + turn[1]``.
    """

    name: str
    outcomes: tuple[str, ...]
    curve: Callable[[Floats], Floats]
    sweep: Sweep
    turn: tuple[float, float] = (1.0, 0.0)

    def probabilities(self, theta: ArrayLike) -> Floats:
        values = np.maximum(self.curve(self.turn[0] * np.asarray(theta, dtype=float) + self.turn[1]), 0)
        return values / values.sum(axis=1, keepdims=True)

    def fisher(self, theta: Floats) -> Floats:
        slopes = (self.probabilities(theta + 1e-6) - self.probabilities(theta - 1e-6)) / 2e-6
        return (slopes**2 / (self.probabilities(theta) + 1e-14)).sum(axis=1)

    def angles(self, shares: ArrayLike) -> Floats:
        """The θ at these shares (0 to 1) of the part of the grid that is identifiable."""
        low, high = self.sweep.theta_range
        start, stop = ((end - self.turn[1]) / self.turn[0] for end in (low, high))
        return np.interp(shares, (0, 1), (max(low, start), min(high, stop)))

    @property
    def test_angles(self) -> Floats:
        """13 angles over the middle three fifths of the range, off the grid: where scores are taken."""
        return self.angles(np.linspace(0.2, 0.8, 13))

    def draw(self, theta: ArrayLike, *, shots: int, seed: Seed) -> Ints:
        """A count vector at each θ."""
        return np.random.default_rng(seed).multinomial(shots, self.probabilities(theta))

    def sweep_counts(self, *, points: int = 50, shots: int = 10_000, seed: Seed) -> Dataset:
        """A calibration sweep, with ``shots`` at each point."""
        theta = np.linspace(*self.sweep.theta_range, points)
        counts = self.draw(theta, shots=shots, seed=seed)
        return replace(Dataset.from_counts(theta, counts, outcomes=self.outcomes), sweep=self.sweep)

    def score(
        self, predict: Callable[[Ints], Floats], *, shots: int, trials: int = 1000, seed: Seed
    ) -> float:
        """MSE/CRB of ``predict`` on vectors of ``shots`` shots, averaged over `test_angles`."""
        theta = np.repeat(self.test_angles, trials)
        errors = predict(self.draw(theta, shots=shots, seed=seed)) - theta
        return float(np.mean(errors**2 * shots * self.fisher(theta)))

    def miscalibrated(self, *, over_rotation: float = 0.0, offset: float = 0.0) -> KnownSensor:
        """The same sensor, turning by (1 + over_rotation) θ + offset."""
        faults = [f"over-rotated {over_rotation:.0%}"] * bool(over_rotation) + [f"offset {offset:g}"] * bool(
            offset
        )
        return replace(self, name=", ".join([self.name, *faults]), turn=(1 + over_rotation, offset))


@cache
def simulated(probe: str, qubits: int, device: str = "ideal") -> KnownSensor:
    """A built-in probe, compiled and simulated as a run would."""
    sensor = build_sensor(probe, qubits=qubits)
    backend = None if device == "ideal" else fake_device(device)
    circuits, layout = compile_circuits({"sensor": sensor.circuit}, backend)
    # The response is a trigonometric polynomial of degree N, so 2N + 1 angles give it exactly.
    nodes, orders = np.linspace(0, 2 * np.pi, 2 * qubits + 1, endpoint=False), np.arange(1, qubits + 1)
    outcomes, values = Simulation(circuits["sensor"], layout, backend).response(
        nodes[:, None], sensor.readout
    )
    coefficients = np.linalg.solve(trig_basis(nodes, orders), values)
    sweep = Sweep(
        readout=sensor.readout, period=sensor.period, theta_range=sensor.theta_range, source="simulated"
    )
    name = f"{probe}{f' {qubits}' * (qubits > 1)}, {device}"
    return KnownSensor(name, outcomes, lambda theta: trig_basis(theta, orders) @ coefficients, sweep)


def yardstick(table: Path | None = None) -> KnownSensor:
    """The 4-qubit twin-Fock sensor under FakeTorino noise.

    Args:
        table: A JSON file that gives its response in place of the product's own circuit, with a row for each
            of 1, cos θ … cos 4θ, sin θ … sin 4θ and a column for each excitation number.
    """
    if table is None:
        return simulated("twin_fock", 4, "fake_torino")
    coefficients = np.array(json.loads(table.read_text()))[[0, 1, 5, 2, 6, 3, 7, 4, 8]]
    sweep = Sweep(readout="excitation", period=2 * np.pi, theta_range=(0, np.pi / 2), source="simulated")
    return KnownSensor(
        table.stem, tuple("01234"), lambda theta: trig_basis(theta, np.arange(1, 5)) @ coefficients, sweep
    )


def all_sensors() -> list[KnownSensor]:
    """Five probes, ideal and on two devices, then three with over-rotation or a phase offset."""
    return [
        *(simulated(*probe, device) for probe in PROBES for device in DEVICES),
        simulated("qubit", 1, "fake_torino").miscalibrated(over_rotation=0.05, offset=-0.1),
        simulated("twin_fock", 4, "fake_torino").miscalibrated(over_rotation=0.03),
        simulated("ghz", 4, "fake_sherbrooke").miscalibrated(offset=0.05),
    ]
