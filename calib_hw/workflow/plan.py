"""What a job would cost and what it would give, worked out without spending anything."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from calib_hw.calibration.accuracy.accuracy import Accuracy
from calib_hw.calibration.accuracy.advice import regime_advice
from calib_hw.calibration.inference.priors import Prior, prior_on
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.calibration.shot_planning import GridAdvice, forecast, plan_purchase
from calib_hw.calibration.shot_sharing import ShotShares, share_among_circuits
from calib_hw.circuits.device.compilation import circuit_sizes
from calib_hw.data.domain import Domain, Range, as_theta
from calib_hw.data.experiment import CircuitSize, Experiment, Setting, wanted_shots
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.job_file.job import JobSource, read_job
from calib_hw.job_file.study import read_study
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.cost import Plan, plan_shards, with_device_cost
from calib_hw.kinds.signal.forecast import SignalForecast, rehearse
from calib_hw.kinds.sweep.build import UncompiledSweep
from calib_hw.kinds.sweep.exact_response import ExactResponse
from calib_hw.wording import aligned, counted, heading, with_unit
from calib_hw.workflow.run_folder.dictionary_jobs import named_apart, study_named_apart
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment
from calib_hw.workflow.run_folder.paths import current_folder

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

    from calib_hw.workflow.study.plan import StudyForecast

_SHARED_SHOTS = [100, 1_000, 10_000]


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """The cost of a job, and the accuracy predicted from the device's reported errors.

    Attributes:
        plan: The shards that are still to be taken, with their shots and QPU seconds.
        qubits: The physical qubits of each copy.
        circuits: The gates and depth of each compiled circuit, by name.
        signal: The errors to expect of a signal job.
        domain: On which the sensor is expected to be identifiable.
        accuracy: Of the first copy, for several numbers of shots in one estimate, with equal shares of them
            for each circuit.
        shares: The best split of an estimate's shots, where there are several circuits and one unknown.
        purchase: What a target precision takes, if one was given.
    """

    folder: Path
    device: str
    simulated: bool
    settings: int
    qubits: tuple[tuple[int, ...], ...]
    plan: Plan
    circuits: dict[str, CircuitSize]
    signal: SignalForecast | None = None
    domain: Domain | None = None
    accuracy: tuple[Accuracy, ...] = ()
    shares: tuple[ShotShares, ...] = ()
    purchase: GridAdvice | None = None
    advice: tuple[str, ...] = ()

    @property
    def theta_range(self) -> Range | None:
        """The ends of ``domain``: two numbers, or two for each unknown."""
        return self.domain.ranges if self.domain else None

    def summary(self) -> dict[str, Any]:
        accuracy = [{"shots": a.shots, "rms_error": a.rms_error, "score": a.score} for a in self.accuracy]
        fields = {name: value for name, value in vars(self).items() if name != "plan"}
        return fields | self.plan.summary() | {"accuracy": accuracy, "theta_range": self.theta_range}

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        plan, copies = self.plan, len(self.qubits)
        several = "copies" if not self.signal else "qubits" if len(self.qubits[0]) == 1 else "pairs"
        where = f"{copies} {several}" if copies > 1 else f"qubits {', '.join(map(str, self.qubits[0]))}"
        yield f"{self.device}{' (simulated)' * self.simulated}, {where}, {self.settings:,} settings."
        yield from (f"Compiled {name}: {size}." for name, size in self.circuits.items())
        if plan.held_shots:
            yield f"{self.folder} holds or awaits {plan.held_shots:,} of the shots."
        if self.simulated:
            yield f"To simulate: {plan.shots:,} shots."
        else:
            yield f"To take: {plan.shots:,} shots, for about {plan.qpu_seconds:,.0f} QPU seconds."
        for shard, alike in groupby(plan.shards):
            seconds = "" if self.simulated else f", {shard.qpu_seconds:,.1f} QPU seconds"
            yield (
                f"  {counted(len(list(alike)), 'shard')} of {shard.shots:,} shots "
                f"(up to {shard.shots_per_setting:,} a setting{seconds})"
            )
        if plan.on_device:
            yield f"The real device would take about {plan.qpu_seconds:,.0f} QPU seconds in all."
        if self.signal:
            yield from self.signal.lines
        if self.accuracy and self.domain:
            yield from self._accuracy_table(self.domain)
        if self.shares and self.domain:
            yield from self._shares_table(self.domain)
        yield from (*plan.notes, *self.advice, *([self.purchase.statement] if self.purchase else ()))

    def _accuracy_table(self, domain: Domain) -> Iterator[str]:
        spans = [with_unit(f"{axis.low:.4g} to {axis.high:.4g}", axis) for axis in domain.axes]
        if several := len(domain) > 1:
            each_range = (f"{name} from {span}" for name, span in zip(domain.names, spans, strict=True))
            yield f"Predicted accuracy in mid-range, for {' and '.join(each_range)}:"
        elif domain.circular.all():
            yield f"Predicted accuracy round the circle, from {spans[0]}:"
        else:
            yield f"Predicted accuracy in mid-range, for the range {spans[0]}:"
        errors = [heading(f"RMS error of {a.name}" if several else "RMS error", a) for a in domain.axes]
        rows = [
            [f"{each.shots:,}", *(f"{error:.2g}" for error in np.ravel(each.rms_error)), f"{each.score:.2f}"]
            for each in self.accuracy
        ]
        yield from aligned([["shots an estimate", *errors, "MSE/CRB"], *rows])
        yield "This assumes no scatter beyond shot noise. A run allows for any that it cannot rule out."

    def _shares_table(self, domain: Domain) -> Iterator[str]:
        yield "The table is for equal shares of the shots. With an exact calibration, the best split is:"
        header = ["shots", *self.shares[0].shots, heading("RMS error", domain.axes[0]), "if equal"]
        rows = [
            [f"{shots:,}" for shots in (sum(each.shots.values()), *each.shots.values())]
            + [f"{each.rms_error:.2g}", f"{each.equal_rms_error:.2g}"]
            for each in self.shares
        ]
        yield from aligned([header, *rows])


def plan(
    job: JobSource,
    out: str | Path | None = None,
    *,
    precision: float | None = None,
    estimate_shots: int | None = None,
    service: Any = None,
) -> Forecast | StudyForecast:
    """What `run` would do with the same job and folder. Nothing is submitted or written.

    Args:
        precision: A target RMS error in the parameter's unit, for which to say what grid to buy.
        estimate_shots: The shots ν of one estimate, which goes with ``precision``.
    """
    if (precision is None) != (estimate_shots is None):
        raise InputError("A target has two parts; give both --precision and --estimate-shots.")
    if study := read_study(job):
        from calib_hw.workflow.study.plan import plan_study

        if precision is not None:
            raise InputError("A target is for one sensor; leave out --precision, or the [study] table.")
        if isinstance(job, Mapping) and out is None:
            study = study_named_apart(study)
        return plan_study(study, out, service)
    uncompiled = UncompiledExperiment.of(read_job(job))
    if isinstance(job, Mapping) and out is None:
        uncompiled = named_apart(uncompiled)
    table = uncompiled.job.tables.backend
    if uncompiled.job.tables.signal and precision is not None:
        raise InputError("A signal has its own target; give 'precision' under [signal] instead.")
    backend = open_backend(table, service=service)
    expected, experiment = costed(uncompiled, current_folder(uncompiled.job.name, out), backend)
    target = {} if precision is None else {"precision": precision, "estimate_shots": estimate_shots}
    sweep, response = uncompiled.sweep, None
    if sweep and (exact := ExactResponse.of(experiment, sweep.description.readout, backend)):
        response = exact.on(sweep.domain(experiment.settings), experiment.settings)
    if not (sweep and response):
        if target:
            raise InputError("A target needs a [grid] whose response can be computed; leave out --precision.")
        advice = ("The response is too large to compute, so no accuracy is predicted.",)
        return replace(expected, advice=advice if sweep else ())
    try:
        domain = sweep.identifiable(response, experiment.settings)
    except InputError as error:
        # A delay or a repetition is swept for what a device does not report, such as a detuning.
        if table.simulated or not sweep.needs_binding:
            raise
        return replace(expected, advice=(f"The device's reported errors alone predict no accuracy. {error}",))
    return _with_accuracy(replace(expected, domain=domain), sweep, experiment.settings, response, target)


def costed(
    uncompiled: UncompiledExperiment, folder: Path, backend: BackendV2 | None
) -> tuple[Forecast, Experiment]:
    """The forecast without a sweep's accuracy, and the experiment that it is for."""
    table, stored = uncompiled.job.tables.backend, uncompiled.continuing(folder)
    experiment, signal = stored or uncompiled.compiled(backend), None
    with Store(folder) if stored else nullcontext() as store:
        if experiment.signal:
            rounds, signal = rehearse(experiment, table, backend, store.settings() if store else ())
            experiment = replace(experiment, settings=rounds)
        shards = plan_shards(experiment, table, backend, store=store)
    if table.device.startswith("fake"):
        shards = with_device_cost(shards, experiment, table, backend)
    settings, sizes = len(experiment.settings), circuit_sizes(experiment)
    where = folder, table.device, table.simulated
    return Forecast(*where, settings, experiment.qubits, shards, sizes, signal), experiment


def _with_accuracy(
    expected: Forecast,
    sweep: UncompiledSweep,
    settings: Sequence[Setting],
    response: BaseResponse,
    target: dict[str, Any],
) -> Forecast:
    """``target`` holds the precision and the shots for `plan_purchase`, or nothing."""
    assert expected.domain is not None
    domain, options, several = expected.domain, sweep.tables.estimator.options(), len(sweep.sensors) > 1
    own = [setting for setting in settings if setting.circuit == next(iter(sweep.sensors))]
    theta, shots = as_theta(np.array([setting.values for setting in own])), wanted_shots(own)
    period = sweep.description.period
    periods = [axis.period for axis in sweep.description.axes] or period
    accuracy = forecast(response, theta, shots, theta_range=domain, period=periods)
    advice: tuple[str, ...] = ()
    if len(domain) == 1:
        advice = regime_advice(
            response,
            theta,
            shots,
            theta_range=domain.ranges,
            method=options["method"],
            prior=cast(Prior, prior_on(options["prior"], domain.names)),
            vector_shots=options.get("vector_shots"),
        )
    if options["method"] == "direct":
        advice = ("That accuracy is the MLE's, which 'direct' reaches only within these limits.", *advice)
    if not accuracy:
        advice += ("These shots are too few to show the response; raise 'shots' under [grid].",)
    if several and len(domain) == 1:
        expected = replace(expected, shares=tuple(share_among_circuits(response, domain, _SHARED_SHOTS)))
    if target:
        # A ladder's fringes are too fast for as few points as it has terms, so it keeps the job's.
        least = {"least_points": len(own)} if several else {}
        purchase = plan_purchase(response, **target, theta_range=domain, period=period, **least)
        expected = replace(expected, purchase=purchase)
    return replace(expected, accuracy=accuracy, advice=advice)
