"""The circuits and settings that a ``[fisher]`` method asks for. Only this part of a method needs Qiskit.

Circuits take gate angles as their parameters, so they do not depend on the point, and settings do not depend
on the shots. A run can therefore move to another point, or top up its shots, on the circuits that it stored.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Gate
from qiskit.quantum_info import Operator

from calib_hw.circuits import overlaps
from calib_hw.circuits.gate_angles import GateAngles, separate_angles
from calib_hw.circuits.measurement_bases import along_axes, axis_angles, before_layer
from calib_hw.circuits.sensors import Sensor
from calib_hw.circuits.stages import split_stages
from calib_hw.data.arrays import Complexes, Floats
from calib_hw.data.experiment import Setting
from calib_hw.errors import InputError
from calib_hw.fisher.measured.measurement import ALL_BITS, REVERSED_COPIES, REVERSED_SENSOR, SHIFTED, Point
from calib_hw.fisher.measured.methods import MIN_SHOTS
from calib_hw.fisher.squeezing import Squeezing, spin_squeezing

MAX_SETTINGS = 12_000


@dataclass(frozen=True, eq=False)
class Request:
    """A sensor, the point at which to measure it, and the options of the ``[fisher]`` table.

    Attributes:
        noisy: Whether the backend has errors that auxiliary settings should measure.
        exact_angle: False where the angle may be distorted.
    """

    sensor: Sensor
    at: Floats
    direction: Floats | None
    shots: int
    step: float
    samples: int | None
    seed: int
    noisy: bool
    exact_angle: bool

    @cached_property
    def measures_only_at_end(self) -> bool:
        unmeasured = self.sensor.circuit.remove_final_measurements(inplace=False)
        return not any(step.clbits or step.is_control_flow() for step in unmeasured.data)

    @cached_property
    def whole(self) -> GateAngles:
        """The sensor with its own readout."""
        return separate_angles(self.sensor.circuit)

    @cached_property
    def state(self) -> GateAngles:
        """The sensor up to the end of its encoding."""
        preparation, encoding, _ = split_stages(self.sensor.circuit)
        if preparation.num_clbits or encoding.num_clbits:
            raise InputError("This method needs a circuit that measures only at its end; use 'sweep'.")
        preparation.barrier()
        return separate_angles(preparation.compose(encoding))

    @cached_property
    def angles(self) -> Floats:
        """The gate angles at the point, for `whole` and `state` alike."""
        return self.whole.angles(self.at)

    def unit_direction(self) -> Floats:
        if self.direction is None:
            raise InputError(f"With {len(self.at)} parameters it needs 'direction'; give a number for each.")
        return self.direction

    def generator(self) -> Complexes:
        """G = i(∂U)U† along the direction: what generates the change, seen from the end of the encoding."""
        _, encoding, rest = split_stages(self.state.circuit)
        encoding.compose(rest, inplace=True)
        if not _only_gates(encoding):
            raise InputError("It needs an encoding made of gates alone; use 'sweep'.")
        rates = self.state.jacobian(self.at) @ self.unit_direction()
        half = 1e-5 / (np.abs(rates).max() or 1)
        behind, ahead = (
            Operator(encoding.assign_parameters(self.angles + sign * half * rates)).data for sign in (-1, 1)
        )
        change = ahead @ behind.conj().T
        return 1j * (change - change.conj().T) / (4 * half)

    def noiseless_squeezing(self) -> Squeezing:
        return spin_squeezing(self.state.circuit.assign_parameters(self.angles))


class Planner:
    """Collects one method's circuits and distinct settings. Asking for a setting returns its row."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.circuits: dict[str, QuantumCircuit] = {}
        self.settings: list[Setting] = []
        self.auxiliary: list[Setting] = []
        self._rows: dict[object, int] = {}

    @property
    def points(self) -> list[Point]:
        return [(setting.circuit, setting.values) for setting in self.settings]

    def shifted(self, angles: Floats) -> int:
        """The sensor, read in its own way, at these gate angles."""
        return self._row(SHIFTED, lambda: self.request.whole.circuit, angles)

    def overlap(self, test: str, angles: Floats) -> int:
        """A circuit of `calib_hw.circuits.overlaps`, between the point and these gate angles."""
        request = self.request
        return self._row(test, lambda: getattr(overlaps, test)(request.state.circuit), request.angles, angles)

    def along_axes(self, axes: Floats) -> int:
        """The state, with each qubit read along its row of ``axes``."""
        request = self.request
        return self._row("axes", lambda: along_axes(request.state.circuit), request.angles, axis_angles(axes))

    def readout_calibration(self, shots: int) -> None:
        """All qubits read as |0⟩, and then as |1⟩."""
        qubits = self.request.state.circuit.num_qubits
        for polar in (0, np.pi):
            self._row("readout", lambda: along_axes(QuantumCircuit(qubits)), [polar, 0] * qubits, shots=shots)

    def check_readout(self, circuit: str) -> None:
        """Auxiliary settings that calibrate the readout of the qubits on which ``circuit`` starts."""
        if self.request.noisy:
            width = self.circuits[circuit].num_qubits
            for bit, prefix in enumerate(ALL_BITS):
                self.circuits[name := f"{prefix}{width}"] = prepared = QuantumCircuit(width)
                if bit:
                    prepared.x(range(width))
                prepared.measure_all()
                self.auxiliary.append(Setting(name, (), self.request.shots))

    def check_copies(self, test: str) -> None:
        """Auxiliary settings: a two-copy test's shifts by compute-and-reverse, on sensor and copies."""
        state = self.request.state.circuit
        if not (self.request.noisy and _only_gates(state)):
            return
        single = overlaps.compute_and_reverse(state)
        width = single.num_qubits
        both = QuantumCircuit(self.circuits[test].num_qubits, 2 * width)
        for copy in (range(width), range(width, 2 * width)):
            both.compose(single, copy, copy, inplace=True)
        # Compute-and-reverse has a quarter of the variance of a two-copy test, so it needs fewer shots.
        shots = max(self.request.shots // 2, MIN_SHOTS)
        for name, circuit in ((REVERSED_SENSOR, single), (REVERSED_COPIES + test, both)):
            self.circuits[name] = circuit
            self.auxiliary += [Setting(name, setting.values, shots) for setting in self.settings]

    def generators(self, layer: int) -> list[tuple[list[int], bool]]:
        """The state before a layer of rotations, read in their generators' bases. As `before_layer`."""
        circuit, generators = before_layer(self.request.state, layer)
        earlier = [parameter.index for parameter in circuit.parameters]
        self._row(f"layer_{layer}", lambda: circuit, self.request.angles[earlier])
        return generators

    def _row(self, name: str, build: Callable[[], QuantumCircuit], *values: ArrayLike, shots: int = 0) -> int:
        if name not in self.circuits:
            self.circuits[name] = build()
        # Shifts that cancel leave 1e-17, which `Setting.key` would tell from 0.
        rounded = tuple((np.concatenate(values).round(12) + 0.0).tolist())
        setting = Setting(name, rounded, shots or self.request.shots)
        if (row := self._rows.setdefault(setting.key, len(self.settings))) == len(self.settings):
            self.settings.append(setting)
        if row >= MAX_SETTINGS:
            raise InputError(f"It takes over {MAX_SETTINGS:,} settings; use SPSA, or one direction.")
        return row


def _only_gates(circuit: QuantumCircuit) -> bool:
    return all(isinstance(step.operation, Gate) or step.name in ("barrier", "delay") for step in circuit.data)
