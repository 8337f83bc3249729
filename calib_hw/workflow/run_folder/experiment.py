"""From a job to an experiment, and an experiment to and from its store."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from calib_hw.calibration.inference.identifiable_range import allowed_range, named_range
from calib_hw.calibration.response.limits import check_sweep_size
from calib_hw.circuits.binding import check_values, needs_binding, parameter_unit, runnable_values
from calib_hw.circuits.circuit_files import read_qpy, write_qpy
from calib_hw.circuits.device.compilation import compile_circuits
from calib_hw.circuits.device.gate_counts import circuit_sizes
from calib_hw.circuits.device.noise import is_noisy
from calib_hw.circuits.device.properties import chip_layout
from calib_hw.circuits.sensors import Sensor
from calib_hw.circuits.simulation.sampling import Simulation, check_width
from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Sweep
from calib_hw.data.experiment import Experiment, Setting, without_auxiliary
from calib_hw.data.store.loading import SENSOR
from calib_hw.data.store.records import (
    CHIP,
    CIRCUIT_SIZES,
    IDEAL_RESPONSE,
    IDENTITY,
    JOB,
    QUBITS,
    STREAM,
    SWEEP,
    VIRTUAL_ANGLES,
    Record,
)
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.fisher.measured.recipe import RECIPE, REFERENCES, Recipe
from calib_hw.job_file.estimator import EstimatorTable
from calib_hw.job_file.grid import MIN_POINTS
from calib_hw.job_file.job import Job
from calib_hw.workflow.run_folder.exact_response import can_tabulate, ideal_response
from calib_hw.workflow.run_folder.fisher_experiment import exact_references, plan_job
from calib_hw.workflow.run_folder.identity import identity, refuse_change
from calib_hw.workflow.run_folder.paths import is_started


@dataclass(frozen=True, eq=False)
class UncompiledExperiment:
    """A job's sensor, circuits and settings, before a device is involved."""

    job: Job
    sensor: Sensor
    circuits: dict[str, QuantumCircuit]
    settings: tuple[Setting, ...]
    recipe: Recipe | None

    @classmethod
    def of(cls, job: Job) -> UncompiledExperiment:
        tables = job.tables
        sensor = tables.sensor.build(job.folder)
        circuits: dict[str, QuantumCircuit] = {}
        settings: tuple[Setting, ...] = ()
        recipe = None
        if tables.sweep:
            _check_one_parameter(sensor)
            circuits[SENSOR] = sensor.circuit
            settings = tables.sweep.settings(SENSOR, sensor.theta_range, parameter_unit(sensor.circuit))
            check_values(sensor.circuit, runnable_values(sensor.circuit, sweep_points(settings)))
            _check_estimator(tables.estimator, settings, sensor)
        if tables.fisher:
            more, wanted, recipe = plan_job(sensor, tables)
            circuits, settings = circuits | dict(more), settings + wanted
        if tables.backend.simulated:
            check_width(max(circuit.num_qubits for circuit in circuits.values()))
        return cls(job, sensor, circuits, settings, recipe)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return identity(self.job.tables, self.sensor, without_auxiliary(self.circuits))

    @property
    def span(self) -> tuple[float, float]:
        """The ends of the sweep."""
        return _span(self.settings)

    def continuing(self, folder: Path) -> Experiment | None:
        """The experiment on the circuits compiled for ``folder``, or None if it has none yet."""
        if not is_started(folder):
            return None
        with Store(folder) as store:
            refuse_change(store.read(IDENTITY), self.identity, folder)
            return self._checked(stored_experiment(store, self.settings))

    def compiled(self, backend: BackendV2 | None) -> Experiment:
        """The experiment of a new run. A sweep that could show nothing, or is too large, is refused."""
        _check_size(self.sensor, [setting for setting in self.settings if setting.circuit == SENSOR])
        ideal = ideal_response(self.sensor, *self.span) if SENSOR in self.circuits else None
        if ideal and np.ptp(ideal.probabilities, axis=0).max() < 1e-9:
            raise InputError(
                f"The outcomes of {self.sensor.name} do not depend on its parameter, so the response would "
                "be flat; check the gates that follow it, and the readout."
            )
        sensor, table = self.job.tables.sensor, self.job.tables.backend
        circuits, qubits = compile_circuits(
            self.circuits,
            backend,
            qubits=table.qubits,
            copies=sensor.copies,
            spacing=sensor.spacing,
            seed=table.seed,
            largest=self._largest,
        )
        experiment = self._checked(Experiment(circuits, _runnable(self.settings, circuits), qubits))
        if needs_binding(self.sensor.circuit) and not is_noisy(backend):
            simulation = Simulation(circuits[SENSOR], qubits, None)
            if can_tabulate(simulation, self.sensor.readout):
                _, expected = simulation.response(sweep_points(experiment.settings), self.sensor.readout)
                if np.ptp(expected, axis=0).max() < 1e-9:
                    raise InputError(
                        f"Without noise the outcomes of {self.sensor.name} do not depend on its parameter; "
                        'run it on a device, or on a snapshot such as name = "fake_torino" under [backend].'
                    )
        return experiment

    @property
    def _largest(self) -> float:
        """The longest delay or the most repetitions, where one of those is swept."""
        if not needs_binding(self.sensor.circuit):
            return 1
        return runnable_values(self.sensor.circuit, sweep_points(self.settings)).max()

    def _checked(self, experiment: Experiment) -> Experiment:
        """The experiment, unless rounding has left its sweep too few points."""
        left = len(sweep_points(experiment.settings))
        if left < min(MIN_POINTS, len(sweep_points(self.settings))):
            raise InputError(
                f"grid: Rounded to whole repetitions or to the device's clock, it has {left} of the "
                f"{MIN_POINTS} points that a sweep needs; widen it, and check its unit."
            )
        return experiment

    def record(self, store: Store, experiment: Experiment, backend: BackendV2 | None, stream: int) -> None:
        """Store all that a resume and an analysis need, so that neither depends on the job file."""
        tables = self.job.tables
        records: dict[Record, Any] = {JOB: self.job.stored(), CIRCUIT_SIZES: circuit_sizes(experiment)}
        if tables.sweep:
            records |= self._sweep_records(store)
        if tables.fisher:
            records[RECIPE] = self.recipe
            if self.is_new_recipe(store):
                records[REFERENCES] = exact_references(self.sensor, tables.fisher, experiment, backend)
        if backend is not None and len(experiment.qubits) > 1:
            records[CHIP] = chip_layout(backend)
        with store.transaction():
            if store.circuits():
                # Another runner may have started this folder since it was last looked at.
                refuse_change(store.read(IDENTITY), self.identity, store.folder)
            else:
                keep_experiment(store, experiment, stream)
                records[IDENTITY] = self.identity
            store.want(experiment.settings)
            for record, value in records.items():
                store.write(record, value)

    def is_new_recipe(self, store: Store) -> bool:
        """Whether the exact values beside a Fisher job have yet to be computed, which takes the backend."""
        stored = store.read(RECIPE)
        return self.recipe is not None and (stored is None or stored.at != self.recipe.at)

    def _sweep_records(self, store: Store) -> dict[Record, Any]:
        sensor, backend = self.sensor, self.job.tables.backend
        sweep = Sweep(
            name=sensor.circuit.parameters[0].name,
            unit=parameter_unit(sensor.circuit),
            readout=sensor.readout,
            period=sensor.period,
            theta_range=sensor.theta_range,
            sql=sensor.sql,
            collective=sensor.collective,
            device=backend.device,
            source="simulated" if backend.simulated else "measured",
        )
        span = _span(self.settings + store.settings())
        known = store.read(SWEEP)
        if known and known.readout == sweep.readout and span == _span(store.settings()):
            return {SWEEP: sweep}
        return {SWEEP: sweep, IDEAL_RESPONSE: ideal_response(sensor, *span)}


def keep_experiment(store: Store, experiment: Experiment, stream: int) -> None:
    """Store the compiled circuits and their qubits. ``stream`` separates folders that share a seed."""
    for name, circuit in experiment.circuits.items():
        store.add_circuit(name, write_qpy(circuit))
    store.write(QUBITS, experiment.qubits)
    store.write(STREAM, stream)
    steps = (step for circuit in experiment.circuits.values() for step in circuit.data)
    store.write(VIRTUAL_ANGLES, all(step.name == "rz" for step in steps if step.is_parameterized()))


def stored_experiment(store: Store, settings: tuple[Setting, ...]) -> Experiment:
    """``settings``, on the stored circuits that they use and on the stored qubits."""
    used = {setting.circuit for setting in settings}
    circuits = {name: read_qpy(data, store.path) for name, data in store.circuits().items() if name in used}
    # A run that was started without an auxiliary circuit continues without it.
    kept = tuple(setting for setting in settings if setting.circuit in circuits)
    return Experiment(circuits, _runnable(kept, circuits), store.require(QUBITS))


def _runnable(settings: tuple[Setting, ...], circuits: dict[str, QuantumCircuit]) -> tuple[Setting, ...]:
    """A swept delay or count at the values that will really run. Points that then coincide become one."""
    if SENSOR not in circuits or not needs_binding(circuits[SENSOR]):
        return settings
    values = runnable_values(circuits[SENSOR], sweep_points(settings))
    check_values(circuits[SENSOR], values)
    rounded = (replace(each, values=(value,)) for each, value in zip(settings, values.tolist(), strict=True))
    return tuple({setting.key: setting for setting in rounded}.values())


def sweep_points(settings: tuple[Setting, ...]) -> Floats:
    """The values of the swept parameter."""
    return np.array([setting.values[0] for setting in settings if setting.circuit == SENSOR])


def _span(settings: tuple[Setting, ...]) -> tuple[float, float]:
    theta = sweep_points(settings)
    return float(theta.min()), float(theta.max())


def _check_estimator(table: EstimatorTable, settings: tuple[Setting, ...], sensor: Sensor) -> None:
    """What would fail after the shots are spent must fail before."""
    named = named_range(
        table.range, sweep_points(settings), Sweep(unit=parameter_unit(sensor.circuit), period=sensor.period)
    )
    allowed_range(named or _span(settings), table.options()["prior"])
    if not table.bootstrap and (table.vector_shots or 0) > (most := max(each.shots for each in settings)):
        raise InputError(f"estimator.vector_shots is more than the {most:,} shots of a point; lower it.")


def _check_size(sensor: Sensor, sweep: list[Setting]) -> None:
    """Noise can give any bitstring, so only the shots limit how many outcomes a sweep comes to have."""
    bits = len({bit for instruction in sensor.circuit.data for bit in instruction.clbits})
    outcomes = {"bitstring": 2**bits, "excitation": bits + 1, "parity": 2}[sensor.readout]
    check_sweep_size(len(sweep), min(outcomes, sum(setting.shots for setting in sweep)))


def _check_one_parameter(sensor: Sensor) -> None:
    if not (names := [parameter.name for parameter in sensor.circuit.parameters]):
        raise InputError(f"The circuit {sensor.name} has no parameter; leave the angle to sweep unbound.")
    if len(names) > 1:
        raise InputError(
            f"The circuit {sensor.name} has {len(names)} parameters ({', '.join(names[:5])}), and a sweep "
            "needs exactly one; bind the others, or measure it with a [fisher] table."
        )
