"""Repeated runs of a Fisher job, drawn from outcome probabilities that are simulated once."""

import numpy as np
from qiskit.providers import BackendV2

from calib_hw.circuits.device.compilation import compile_circuits
from calib_hw.circuits.sensors import Sensor
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.data.experiment import Experiment
from calib_hw.data.tally import Tally
from calib_hw.fisher.measured.result import FisherResult, analyse_counts
from calib_hw.job_file.fisher import FisherTable
from calib_hw.workflow.run_folder.fisher_experiment import exact_references, plan_measurement


class Trials:
    """The product's own design, compilation, simulation and analysis, without the store between them."""

    def __init__(self, sensor: Sensor, backend: BackendV2 | None = None, **table: object) -> None:
        self.sensor, self.table = sensor, FisherTable.read(table)
        circuits, settings, self._recipe = plan_measurement(sensor, self.table, seed=0)
        compiled, qubits = compile_circuits(circuits, backend)
        self.experiment = Experiment(compiled, settings, qubits)
        self.references = exact_references(sensor, self.table, self.experiment, backend)
        self._simulations = {name: Simulation(each, qubits, backend) for name, each in compiled.items()}

    def run(self, seed: int, *, replan: bool = False, rotation: float = 1.0) -> FisherResult:
        """One run. ``replan`` draws new random settings; ``rotation`` scales every angle applied."""
        settings, recipe = self.experiment.settings, self._recipe
        if replan:
            _, settings, recipe = plan_measurement(self.sensor, self.table, seed=seed)
        tallies, ordered = [], []
        streams = np.random.SeedSequence(seed).spawn(len(self._simulations))
        for (name, simulation), stream in zip(self._simulations.items(), streams, strict=True):
            own = [setting for setting in settings if setting.circuit == name]
            values = rotation * np.array([setting.values for setting in own])
            tallies += simulation.sample(values, [setting.shots for setting in own], stream)
            ordered += own
        return analyse_counts(recipe, ordered, Tally.stack(tallies), self.references, seed=seed)
