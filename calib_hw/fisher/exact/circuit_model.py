"""A circuit, with its noise, as a family of states that can be evaluated many times."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from calib_hw.circuits.binding import refuse_unless_angles
from calib_hw.circuits.device.timeline import scheduled
from calib_hw.circuits.gate_angles import AngleMap, placed
from calib_hw.circuits.operators.channels import Channels
from calib_hw.circuits.operators.circuit_steps import CircuitSteps, on_density_matrix
from calib_hw.circuits.operators.linear_steps import Channel
from calib_hw.circuits.operators.propagation import CACHE_SIZE, Propagator
from calib_hw.circuits.operators.readout import OutcomeMap
from calib_hw.circuits.size_limits import check_circuit, walk
from calib_hw.data.arrays import Complexes, Floats
from calib_hw.data.tally import Readout
from calib_hw.errors import InputError, suggest
from calib_hw.wording import listed

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

Noise: TypeAlias = "NoiseModel | BackendV2 | str | None"
Values: TypeAlias = ArrayLike | Mapping[Any, ArrayLike]

MEMORY_LIMIT = 4e9
# Up to this width idle qubits stay in the state, so that it lines up with the user's own operators.
_KEPT_WIDTH = 8


class CircuitModel:
    """A circuit read once. Every exact function takes one in place of a circuit, and then skips the reading.

    Args:
        noise: An Aer noise model, which applies to the circuit as written; or a backend or a fake device's
            name, for which the circuit is first compiled unless it already is, and then scheduled.

    Attributes:
        names: Of the parameters, in the order of ``circuit.parameters``.
        qubits: The state's qubits, least significant first; physical ones on a device. A circuit of more than
            8 qubits loses its idle ones. Results of mid-circuit measurements follow as further wires.
        mixed: Whether states are density matrices, not vectors.
        steps: The gates and channels in time order, on those wires numbered from 0.
    """

    def __init__(self, circuit: QuantumCircuit, *, noise: Noise = None):
        if not isinstance(circuit, QuantumCircuit):
            raise InputError(
                f"Expected a QuantumCircuit, not {type(circuit).__name__}; "
                "read a file with calib_hw.circuits.load_circuit."
            )
        check_circuit(circuit)
        refuse_unless_angles(circuit)
        # Qiskit 2.3 lists a loop's counter among the parameters.
        counters = {step.params[1] for step in walk(circuit) if step.name == "for_loop"}
        parameters = [parameter for parameter in circuit.parameters if parameter not in counters]
        if not parameters:
            raise InputError("The circuit has no free parameter; leave the angles of interest unbound.")
        self.names = tuple(parameter.name for parameter in parameters)
        circuit, self._channels, physical = _under_noise(circuit, noise)
        linear = CircuitSteps(circuit, self._channels)
        _warn_of_missed_noise(circuit, linear, noise)
        self.qubits = tuple(physical or _kept_qubits(circuit, linear))
        self._wires = [*self.qubits, *range(circuit.num_qubits, linear.wires)]
        self._measured = [wire for _, wire in sorted(linear.measurements.items())] or self._wires
        self._own_wires = circuit.num_qubits
        self.mixed = any(isinstance(step, Channel) for step in linear.steps)
        self._check_size()

        place = {wire: index for index, wire in enumerate(self._wires)}
        steps: list[Any] = [step._replace(wires=tuple(place[w] for w in step.wires)) for step in linear.steps]
        self.steps = steps
        if self.mixed:
            steps = list(on_density_matrix(steps, len(place)))
        self.angle_map = AngleMap(linear.angles, parameters)
        self.propagator = Propagator(
            steps, len(place) * (1 + self.mixed), self.angle_map.pairs, len(parameters)
        )

    @property
    def dimension(self) -> int:
        return 2 ** len(self._wires)

    @property
    def _entries(self) -> int:
        return self.dimension ** (1 + self.mixed)

    def _check_size(self) -> None:
        # Working copies: half as much again for probabilities, four times as much for a density matrix.
        needed = 16 * self._entries * ((1 + len(self.names)) * (5 if self.mixed else 1.5) + 4)
        needed += 32 * len(self.names) ** 2
        if needed > MEMORY_LIMIT:
            kind, remedy = ("noisy ", ", drop the noise") if self.mixed else ("", "")
            raise InputError(
                f"{len(self._wires)} {kind}qubits with {len(self.names)} parameters need "
                f"{needed / 1e9:.3g} GB, over the limit of {MEMORY_LIMIT / 1e9:g} GB; "
                f"use fewer qubits{remedy} or bind some parameters."
            )

    def points(self, values: Values) -> tuple[Floats, tuple[int, ...]]:
        """The values as points (n, p), and the shape in front of p that they came with."""
        if isinstance(values, Mapping):
            values = self._in_order(values)
        try:
            array = np.atleast_1d(np.asarray(values).astype(float, casting="same_kind"))
        except (TypeError, ValueError) as error:
            raise InputError("Parameter values must be real numbers, one for each parameter.") from error
        if array.shape[-1] != len(self.names) or not array.size:
            raise InputError(
                f"Values of shape {array.shape} do not fit the circuit's parameters ({listed(self.names)}); "
                f"give {len(self.names)}, or shape (points, {len(self.names)})."
            )
        if not np.isfinite(array).all():
            raise InputError("A parameter value is NaN or infinite; give finite numbers.")
        return array.reshape(-1, len(self.names)), array.shape[:-1]

    def name_of(self, parameter: object) -> str:
        """The name of one of the circuit's parameters, given as itself or by that name."""
        if (name := str(parameter)) not in self.names:
            raise InputError(f"The circuit has no parameter '{name}'; {suggest(name, self.names)}")
        return name

    def _in_order(self, values: Mapping[Any, ArrayLike]) -> ArrayLike:
        named = {self.name_of(key): value for key, value in values.items()}
        for name in self.names:
            if name not in named:
                raise InputError(f"The parameter '{name}' has no value; give one for every parameter.")
        return np.stack(np.broadcast_arrays(*(named[name] for name in self.names)), axis=-1)

    def batches(self, points: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Gate angles and their slopes, for as many points at a time as are quick to work on together."""
        size = max(1, 2 * CACHE_SIZE // ((1 + len(self.names)) * self._entries))
        for first in range(0, len(points), size):
            yield self.angle_map.evaluate(points[first : first + size])

    def evolve(self, angles: Floats, slopes: Floats | None) -> tuple[Complexes, Complexes]:
        """States (n, D) or (n, D, D), and derivatives (n, p, ...). Without slopes there are none of those."""
        rows = self.propagator.run(angles, slopes)
        if self.mixed:
            rows = rows.reshape(*rows.shape[:2], self.dimension, self.dimension)
        return rows[:, 0], rows[:, 1:]

    def outcome_map(self, readout: Readout) -> OutcomeMap:
        """The circuit's own measurements, or else that of every qubit, with their errors."""
        confusions = [
            self._channels.confusion(wire) if wire < self._own_wires else np.eye(2) for wire in self._measured
        ]
        return OutcomeMap(len(self._wires), [*map(self._wires.index, self._measured)], confusions, readout)


Circuit: TypeAlias = QuantumCircuit | CircuitModel


def as_model(circuit: Circuit, noise: Noise) -> CircuitModel:
    if not isinstance(circuit, CircuitModel):
        return CircuitModel(circuit, noise=noise)
    if noise is not None:
        raise InputError("A CircuitModel already has its noise; pass the noise when you make it.")
    return circuit


def _kept_qubits(circuit: QuantumCircuit, linear: CircuitSteps) -> list[int]:
    used = {wire for step in linear.steps for wire in step.wires} | set(linear.measurements.values())
    if circuit.num_qubits <= _KEPT_WIDTH or not used:
        return list(range(min(circuit.num_qubits, _KEPT_WIDTH)))
    return [qubit for qubit in range(circuit.num_qubits) if qubit in used]


def _under_noise(circuit: QuantumCircuit, noise: Noise) -> tuple[QuantumCircuit, Channels, list[int]]:
    """The circuit to simulate, its errors, and on a device the physical qubits that it uses."""
    if noise is None or (isinstance(noise, str) and noise.lower() == "aer"):
        return circuit, Channels(circuit), []
    # Aer and the fake devices are slow to import, and pure states need neither.
    from qiskit_aer.noise import NoiseModel

    from calib_hw.circuits.device.properties import fake_device
    from calib_hw.circuits.operators.channels import DeviceChannels

    if isinstance(noise, NoiseModel):
        return circuit, Channels(circuit, noise), []
    if not isinstance(noise, str | BackendV2):
        raise InputError(
            f"The noise is a {type(noise).__name__}; give a NoiseModel, a backend or a fake device's name."
        )
    backend = fake_device(noise) if isinstance(noise, str) else noise
    compiled, qubits = _compiled(circuit, backend)
    return scheduled(compiled, backend), DeviceChannels(backend, qubits), qubits


def _compiled(circuit: QuantumCircuit, backend: BackendV2) -> tuple[QuantumCircuit, list[int]]:
    """The circuit in the device's gates, and the physical qubits that it uses."""
    from calib_hw.circuits.device.compilation import compile_circuits

    if circuit.layout is not None or circuit.num_qubits == backend.num_qubits:
        gates = {(step.instruction.name, step.qubits) for step in placed(circuit)}
        gates = {(name, qubits) for name, qubits in gates if name != "barrier"}
        if all(backend.target.instruction_supported(name, qubits) for name, qubits in gates):
            return circuit, sorted({qubit for _, qubits in gates for qubit in qubits})
    measured = circuit if "measure" in circuit.count_ops() else circuit.measure_all(inplace=False)
    compiled, (qubits,) = compile_circuits({"circuit": measured}, backend)
    return compiled["circuit"], list(qubits)


def _warn_of_missed_noise(circuit: QuantumCircuit, linear: CircuitSteps, noise: Noise) -> None:
    """A noise model says nothing of gates outside its basis, which then pass as perfect."""
    if not hasattr(noise, "noise_instructions"):
        return
    model: Any = noise
    foreign = {
        step.name
        for step in circuit.data
        if step.is_standard_gate() and (len(step.qubits) > 1 or not linear.noisy)
    } - set(model.basis_gates)
    if foreign and set(model.noise_instructions) - {"measure"}:
        warnings.warn(
            f"The noise model does not know the gates {', '.join(sorted(foreign))}, so they are taken as "
            "perfect; transpile the circuit to its basis_gates, or pass the device as the noise.",
            stacklevel=5,
        )
