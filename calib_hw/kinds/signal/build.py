"""From a job's ``[signal]`` table to its targets on a device, their circuits, and the first round."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import lcm
from pathlib import Path
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from calib_hw.circuits.active_qubits import active_qubits, restrict
from calib_hw.circuits.circuit_files import load_circuit
from calib_hw.circuits.device.compilation import compile_circuits
from calib_hw.circuits.device.placement import Chip, apart
from calib_hw.circuits.device.properties import coupler_errors
from calib_hw.circuits.digests import circuits_digest
from calib_hw.circuits.lowering import REPEAT
from calib_hw.circuits.probe_with_process import overheads, senses_as_ghz, with_process
from calib_hw.circuits.sensors import Sensor
from calib_hw.circuits.signal_circuits import built_in_scans, own_circuit_scans, signal_circuits
from calib_hw.data.domain import SENSOR
from calib_hw.data.experiment import Experiment, Setting
from calib_hw.data.signal import APART, PROBE, Probe, Signal, Target, circuit_name, target_name
from calib_hw.data.store.records import SIGNAL, Record
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.job_file.job import Job
from calib_hw.job_file.signal import DEFAULTS, SignalTable
from calib_hw.jobs.collect import Rounds
from calib_hw.jobs.ibm.budget import fixed_shot_seconds
from calib_hw.jobs.stored_experiment import stored_experiment
from calib_hw.kinds.base import Part, PrecisionTarget, Prediction
from calib_hw.kinds.signal.forecast import rehearse, rounds_of
from calib_hw.signals.probe.strategy import strategy_of
from calib_hw.signals.quantities import MICRO, quantity_of
from calib_hw.verdict import Verdict
from calib_hw.wording import listed

_IDEAL_TICK = 1e-9  # seconds, for a simulator that has no clock
_MOST_IDEAL_QUBITS = 1000
# A gate takes about 50 bytes of a job's 50 MB, and hardly more slots than this are ever at the longest
# length.
_MOST_GATES, _SLOTS_AT_LONGEST = 900_000, 32

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SignalPart(Part):
    """A signal before a device is involved.

    Attributes:
        process: The user's own circuit, if that is the signal.
        sensor: The probe that senses it, if there is one.
    """

    job: Job
    table: SignalTable
    process: QuantumCircuit | None
    sensor: Sensor | None = None

    @classmethod
    def of(cls, job: Job) -> SignalPart:
        table = job.tables.signal
        assert table is not None
        process = table.quantity if table.name == "phase" else None
        if isinstance(process, str | Path):
            process = load_circuit(job.folder / Path(process).expanduser())
        if process is not None and process.layout:
            # A transpiled circuit is as wide as the device, and its layout says which qubits it is on.
            own = dict.fromkeys([*process.layout.initial_index_layout(True), *active_qubits(process)])
            process = restrict(process, [*own])
            if table.qubits is None and not job.tables.sensor:
                table = table.model_copy(update={"qubits": (tuple(own),)})
        sensors = job.sensors
        if len(sensors) > 1:
            raise InputError("The probe of a [signal] is one circuit; choose one such as ghz.")
        return cls(job, table, process, sensors.get(SENSOR))

    @property
    def width(self) -> int:
        """The qubits of one target."""
        return DEFAULTS[self.table.name].width if self.process is None else self.process.num_qubits

    @property
    def backend_table(self) -> BackendTable:
        return self.job.tables.backend

    def identity(self) -> dict[str, Any]:
        limits = self.table.limits()
        fields = {key: limits[key] for key in ("quantity", "range", "longest")}
        fields["qubits"] = self.table.targets(self.width) or "all"
        if self.sensor:
            # A probe's calibration is taken once, with its share of the shots.
            fields |= {key: limits[key] for key in ("shots", "rounds")}
        if self.process is not None:
            fields["quantity"] = circuits_digest([self.process])
        return {f"signal.{key}": value for key, value in fields.items()}

    def resumed(self, store: Store, settings: tuple[Setting, ...]) -> Experiment:
        return self.from_start(stored_experiment(store, store.settings()))

    def rounds(self, experiment: Experiment) -> Rounds:
        assert experiment.signal is not None
        return rounds_of(experiment.signal)

    def records(self, store: Store, experiment: Experiment, backend: BackendV2 | None) -> dict[Record, Any]:
        return {SIGNAL: experiment.signal}

    def predict(
        self,
        experiment: Experiment,
        backend: BackendV2 | None,
        stored: tuple[Setting, ...],
        target: PrecisionTarget | None,
    ) -> Prediction:
        if target:
            raise InputError("A signal has its own target; give 'precision' under [signal] instead.")
        settings, forecast = rehearse(experiment, self.backend_table, backend, stored)
        units = "qubits" if len(experiment.qubits[0]) == 1 else "pairs"
        return Prediction(Verdict("", notes=tuple(forecast.lines)), {"signal": forecast}, settings, units)

    def compiled(
        self, circuits: Mapping[str, QuantumCircuit], settings: tuple[Setting, ...], backend: BackendV2 | None
    ) -> Experiment:
        name, waits = self.table.name, DEFAULTS[self.table.name].waits
        if self.process is None:
            scans = built_in_scans(name, backend)
        else:
            scans = own_circuit_scans(self.process, backend, seed=self.backend_table.seed)
        probe, placed = self._compiled_probe(backend)
        targets, faulty = (tuple((qubit,) for qubit in placed), ()) if probe else self._targets(backend)
        # A simulator that lists no couplers counts as a line. No neighbour shifts a T1.
        line = [(qubit, qubit + 1) for qubit in range(max(map(max, targets)))]
        groups = apart(targets, [] if name == "t1" else (backend and coupler_errors(backend.target)) or line)
        separate = groups
        if probe:
            # They run together too, so that they shift each other as they do in the probe.
            probe |= signal_circuits({APART: next(iter(scans.values()))}, targets, groups, backend, bits=1)
            groups = (tuple(range(len(targets))),)
        circuits = signal_circuits(scans, targets, groups, backend, bits=DEFAULTS[name].width or 1)
        experiment = Experiment(circuits | probe, (), (placed,) if probe else targets)
        signal = Signal(
            targets=targets,
            groups=groups,
            faulty=faulty,
            # An echo waits twice, each time for a whole number of ticks.
            step=2 * _tick_seconds(backend) / MICRO if waits else 1,
            unit_seconds=MICRO if waits else self._repetition_seconds(experiment, backend),
            shot_seconds=fixed_shot_seconds(self.backend_table, backend),
            **self.table.limits(),
        )
        signal = signal if waits else self._small_enough(signal, circuits)
        return self.from_start(
            replace(experiment, signal=self._with_probe(signal, experiment, separate, backend))
        )

    def _compiled_probe(self, backend: BackendV2 | None) -> tuple[dict[str, QuantumCircuit], Target]:
        """The probe's circuit by its name, and its qubits. Both are empty if there is no probe."""
        if not self.sensor:
            return {}, ()
        circuit, table = with_process(self.sensor, self.process), self.backend_table
        largest = [self.table.limits()["longest"], 0]
        circuits, [placed] = compile_circuits(
            {PROBE: circuit}, backend, qubits=table.qubits, seed=table.seed, largest=largest
        )
        return circuits, placed

    def _with_probe(
        self,
        signal: Signal,
        experiment: Experiment,
        groups: Sequence[Sequence[int]],
        backend: BackendV2 | None,
    ) -> Signal:
        if not self.sensor:
            return signal
        target, longest = backend and backend.target, signal.step * int(signal.longest / signal.step + 1e-9)
        seconds, idle = overheads(experiment.circuits[PROBE], target, len(signal.targets))
        idle_share = idle / (longest * MICRO) if self.process is None else 0.0
        probe = Probe(
            self.sensor.readout,
            signal.shot_seconds + seconds,
            idle_share,
            senses_as_ghz(self.sensor),
            [*map(list, groups)],
        )
        return replace(signal, longest=longest, probe=probe)

    def _small_enough(self, signal: Signal, circuits: Mapping[str, QuantumCircuit]) -> Signal:
        """With no more repetitions than fit in one job. A later round must not be refused for its size."""

        def gates(trial: Signal) -> float:
            return _SLOTS_AT_LONGEST * sum(
                scan.longest * len(step.params[1])
                for name, scan in quantity_of(trial).scans.items()
                for group in range(len(trial.groups))
                for step in circuits[circuit_name(name, group)].get_instructions(REPEAT)
            )

        fitting = signal
        while gates(fitting) > _MOST_GATES and fitting.longest > 4:
            fitting = replace(fitting, longest=int(0.9 * fitting.longest))
        if fitting is not signal and self.table.longest is not None:
            raise InputError(
                f"With longest = {signal.longest:g}, a round would hold more gates than IBM takes in a job; "
                f"give at most {fitting.longest:g}, or fewer qubits."
            )
        return fitting

    def from_start(self, experiment: Experiment) -> Experiment:
        """The experiment under the job's present limits, with the settings of its first round."""
        assert experiment.signal is not None
        signal = replace(replace(experiment.signal, **self.table.limits()), longest=experiment.signal.longest)
        return replace(experiment, signal=signal, settings=strategy_of(signal).next_settings()[0])

    def _targets(self, backend: BackendV2 | None) -> tuple[tuple[Target, ...], tuple[Target, ...]]:
        """Those to measure, and those of "all" that the device reports as faulty."""
        named, device = self.table.targets(self.width), self.backend_table.device
        couplers = list(coupler_errors(backend.target)) if backend else []
        if named is None and (self.width > 2 or not couplers):
            if self.table.qubits == "all":
                cause = (
                    f"{device} has no chip"
                    if not couplers
                    else f"A circuit on {self.width} qubits fits in many ways"
                )
                raise InputError(
                    f'{cause}, so qubits = "all" says too little; list the qubits under [signal].'
                )
            named = (tuple(range(self.width)),)
        size = backend.num_qubits if backend else _MOST_IDEAL_QUBITS
        if named and (highest := max(map(max, named))) >= size:
            raise InputError(f"{device} has no qubit {highest}; choose from 0 to {size - 1}.")
        if backend is None:
            return named or (), ()
        chip, allowed = Chip.from_target(backend.target), set(self.backend_table.qubits or range(size))
        every = couplers if self.width == 2 else [(qubit,) for qubit in range(size)]
        targets = named or tuple(filter(allowed.issuperset, every))
        gated = self.table.name == "cz_phase" or (self.process is not None and not named and self.width == 2)
        if uncoupled := [target_name(pair) for pair in targets if len(pair) == 2 and not chip.wired[pair]]:
            if gated:
                raise InputError(f"Qubits {uncoupled[0]} of {device} are not coupled; choose a pair that is.")
            log.warning(
                "No coupler of %s joins qubits %s, so expect hardly any signal.", device, listed(uncoupled)
            )
        faulty = tuple(
            t for t in targets if not np.isfinite(chip.coupler[t] if gated else chip.readout[[*t]]).all()
        )
        if len(faulty) == len(targets):
            raise InputError(f"{device} has no working qubit or pair among those asked for; choose others.")
        return tuple(target for target in targets if target not in faulty), faulty

    def _repetition_seconds(self, experiment: Experiment, backend: BackendV2 | None) -> float:
        if backend is None:
            return 0.0
        from calib_hw.jobs.ibm.limits import shot_seconds

        name, circuit = next(iter(experiment.circuits.items()))
        settings = [Setting(name, (float(count),) * circuit.num_parameters, 1) for count in (1, 2)]
        return float(np.diff(shot_seconds(experiment, settings, self.backend_table, backend))[0])


def _tick_seconds(backend: BackendV2 | None) -> float:
    if backend is None or (target := backend.target).dt is None:
        return _IDEAL_TICK
    return lcm(target.pulse_alignment, target.acquire_alignment) * target.dt
