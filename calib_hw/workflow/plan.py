"""What a job would cost and what it would give, worked out without spending anything."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from qiskit.providers import BackendV2

from calib_hw.calibration.diagnostics.accuracy import Accuracy
from calib_hw.calibration.diagnostics.regimes import regime_advice
from calib_hw.calibration.inference.identifiable_range import choose_range
from calib_hw.calibration.response.response import Response
from calib_hw.calibration.shot_planning import ShotPlan, forecast, plan_purchase
from calib_hw.circuits.binding import needs_binding, parameter_unit
from calib_hw.circuits.device.gate_counts import circuit_sizes
from calib_hw.circuits.simulation.sampling import MAX_SIMULATED_QUBITS, Simulation
from calib_hw.data.experiment import CircuitSize, Experiment
from calib_hw.data.store.loading import SENSOR
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.job_file.job import JobSource, read_job
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.cost import Plan, plan_shards
from calib_hw.workflow.run_folder.exact_response import can_tabulate, tabulate
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment, sweep_points
from calib_hw.workflow.run_folder.paths import current_folder


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """The cost of a job, and the accuracy predicted from the device's reported errors.

    Attributes:
        plan: The shards that are still to be taken, with their shots and QPU seconds.
        qubits: The physical qubits of each copy.
        circuits: The gates and depth of each compiled circuit, by name.
        unit: Of the swept parameter.
        theta_range: On which the sensor is expected to be identifiable.
        accuracy: Of the first copy, for several numbers of shots in one estimate.
        purchase: What a target precision takes, if one was given.
    """

    folder: Path
    device: str
    simulated: bool
    settings: int
    qubits: tuple[tuple[int, ...], ...]
    plan: Plan
    circuits: dict[str, CircuitSize]
    unit: str = "rad"
    theta_range: tuple[float, float] | None = None
    accuracy: tuple[Accuracy, ...] = ()
    purchase: ShotPlan | None = None
    advice: tuple[str, ...] = ()

    def summary(self) -> dict[str, Any]:
        accuracy = [{"shots": a.shots, "rms_error": a.rms_error, "score": a.score} for a in self.accuracy]
        fields = {name: value for name, value in vars(self).items() if name != "plan"}
        return fields | self.plan.summary() | {"accuracy": accuracy}

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        plan, copies = self.plan, len(self.qubits)
        where = f"{copies} copies" if copies > 1 else f"qubits {', '.join(map(str, self.qubits[0]))}"
        yield f"{self.device}{' (simulated)' * self.simulated}, {where}, {self.settings:,} settings."
        yield from (f"Compiled {name}: {size}." for name, size in self.circuits.items())
        if plan.held_shots:
            yield f"{self.folder} holds or awaits {plan.held_shots:,} of the shots."
        cost = "no QPU time" if self.simulated else f"about {plan.qpu_seconds:,.0f} QPU seconds"
        yield f"To take: {plan.shots:,} shots, for {cost}."
        for shard, alike in groupby(plan.shards):
            count, seconds = (
                len(list(alike)),
                f", {shard.qpu_seconds:,.1f} QPU seconds" * (not self.simulated),
            )
            yield (
                f"  {count} shard{'s' * (count > 1)} of {shard.shots:,} shots "
                f"(up to {shard.shots_per_setting:,} a setting{seconds})"
            )
        if self.accuracy and self.theta_range:
            (low, high), error = self.theta_range, f"RMS error ({self.unit})" if self.unit else "RMS error"
            span = f"{low:.4g} to {high:.4g} {self.unit}".rstrip()
            yield f"Predicted accuracy in mid-range, for the range {span}:"
            yield f"  shots an estimate  {error:>15}  MSE/CRB"
            for each in self.accuracy:
                yield f"  {each.shots:>17,}  {each.rms_error:>15.2g}  {each.score:>7.2f}"
        yield from (*plan.notes, *self.advice, *([self.purchase.statement] if self.purchase else ()))


def plan(
    job: JobSource,
    out: str | Path | None = None,
    *,
    precision: float | None = None,
    estimate_shots: int | None = None,
    service: Any = None,
) -> Forecast:
    """What `run` would do with the same job and folder. Nothing is submitted or written.

    Args:
        precision: A target RMS error in the parameter's unit, for which to say what grid to buy.
        estimate_shots: The shots ν of one estimate, which goes with ``precision``.
    """
    if (precision is None) != (estimate_shots is None):
        raise InputError("A target has two parts; give both --precision and --estimate-shots.")
    uncompiled = UncompiledExperiment.of(read_job(job))
    table, folder = uncompiled.job.tables.backend, current_folder(uncompiled.job.name, out)
    stored, backend = uncompiled.continuing(folder), open_backend(table, service=service)
    experiment = stored or uncompiled.compiled(backend)
    with Store(folder) if stored else nullcontext() as store:
        shards = plan_shards(experiment, table, backend, store=store)
    settings, sizes = len(experiment.settings), circuit_sizes(experiment)
    unit = parameter_unit(uncompiled.sensor.circuit)
    expected = Forecast(
        folder, table.device, table.simulated, settings, experiment.qubits, shards, sizes, unit
    )
    target = None if precision is None or estimate_shots is None else (precision, estimate_shots)
    if response := _predicted_response(uncompiled, experiment, backend):
        return _with_forecast(expected, replace(uncompiled, settings=experiment.settings), response, target)
    if target:
        raise InputError("A target needs a [grid] whose response can be computed; leave out --precision.")
    advice = ("The response is too large to compute, so no accuracy is predicted.",)
    return replace(expected, advice=advice if SENSOR in uncompiled.circuits else ())


def _predicted_response(
    uncompiled: UncompiledExperiment, experiment: Experiment, backend: BackendV2 | None
) -> Response | None:
    if SENSOR not in uncompiled.circuits or uncompiled.sensor.circuit.num_qubits > MAX_SIMULATED_QUBITS:
        return None
    simulation = Simulation(experiment.circuits[SENSOR], experiment.qubits, backend)
    readout, points = uncompiled.sensor.readout, sweep_points(experiment.settings)
    if needs_binding(simulation.circuit) and can_tabulate(simulation, readout):
        outcomes, probabilities = simulation.response(points, readout)
        return Response.from_table(points, probabilities, outcomes)
    table = tabulate(simulation, readout, *uncompiled.span)
    return Response.from_exact(table) if table else None


def _with_forecast(
    expected: Forecast, uncompiled: UncompiledExperiment, response: Response, target: tuple[float, int] | None
) -> Forecast:
    sensor, options = uncompiled.sensor, uncompiled.job.tables.estimator.options()
    theta, shots = np.transpose([(s.values[0], s.shots) for s in uncompiled.settings if s.circuit == SENSOR])
    chosen = choose_range(
        response, options["theta_range"], prior=options["prior"], preferred=sensor.theta_range
    )
    accuracy = forecast(response, theta, shots, theta_range=chosen, period=sensor.period)
    advice = regime_advice(
        response,
        theta,
        shots,
        theta_range=chosen,
        method=options["method"],
        prior=options["prior"],
        vector_shots=options.get("vector_shots"),
    )
    if options["method"] == "direct":
        advice = ("That accuracy is the MLE's, which 'direct' reaches only within these limits.", *advice)
    if not accuracy:
        advice += ("These shots are too few to show the response; raise 'shots' under [grid].",)
    purchase = target and plan_purchase(
        response, precision=target[0], estimate_shots=target[1], theta_range=chosen, period=sensor.period
    )
    return replace(expected, theta_range=chosen, accuracy=accuracy, purchase=purchase, advice=advice)
