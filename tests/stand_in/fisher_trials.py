"""Repeated runs of a Fisher job, drawn from outcome probabilities that are simulated once."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from qiskit.providers import BackendV2

from calib_hw.circuits.device.compilation import compile_circuits
from calib_hw.circuits.sensors import Sensor
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.data.domain import Sweep
from calib_hw.data.experiment import Experiment
from calib_hw.data.tally import Tally
from calib_hw.fisher.measured.measurement import JobCounts
from calib_hw.fisher.measured.result import FisherResult, analyse_counts
from calib_hw.job_file.fisher import FisherTable
from calib_hw.kinds.fisher.build import exact_references, plan_measurement


class Trials:
    """The product's own design, compilation, simulation and analysis, without the store between them."""

    def __init__(
        self,
        sensor: Sensor,
        backend: BackendV2 | None = None,
        *,
        qubits: Sequence[int] | None = None,
        angle_tolerance: float | None = 0.0,
        **table: object,
    ) -> None:
        self.sensor, self.table = sensor, FisherTable.read(table)
        self._sweep, self._noisy = (
            Sweep(source="measured", angle_tolerance=angle_tolerance),
            backend is not None,
        )
        self._plan = partial(
            plan_measurement, sensor, self.table, noisy=self._noisy, exact_angle=angle_tolerance == 0
        )
        circuits, settings, self._recipe = self._plan(seed=0)
        compiled, sites = compile_circuits(circuits, backend, qubits=qubits)
        self.experiment = Experiment(compiled, settings, sites)
        self.references = exact_references(sensor, self.table, self.experiment, backend)
        self._simulations = {name: Simulation(each, sites, backend) for name, each in compiled.items()}

    def run(self, seed: int, *, replan: bool = False, rotation: float = 1.0, scale: int = 1) -> FisherResult:
        """One run. ``replan`` draws new random settings; ``rotation`` multiplies angles, ``scale`` shots."""
        settings, recipe = self.experiment.settings, self._recipe
        if replan:
            _, settings, recipe = self._plan(seed=seed)
        tallies, ordered = [], []
        streams = np.random.SeedSequence(seed).spawn(len(self._simulations))
        for (name, simulation), stream in zip(self._simulations.items(), streams, strict=True):
            own = [setting for setting in settings if setting.circuit == name]
            values = rotation * np.array([setting.values for setting in own])
            tallies += simulation.sample(values, [scale * setting.shots for setting in own], stream)
            ordered += own
        counts = JobCounts(
            ordered, Tally.stack(tallies), self.references.wiring, self._sweep, self._noisy, seed=seed
        )
        return analyse_counts(recipe, counts, self.references)
