"""The circuits and settings of each ``[fisher]`` method, with the recipe that `analyses` follows.

Circuits take gate angles as their parameters, so they do not depend on the point, and settings do not depend
on the shots. A run can therefore move to another point, or top up its shots, on the circuits that it stored.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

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
from calib_hw.data.arrays import Floats
from calib_hw.data.experiment import Setting
from calib_hw.errors import InputError, naming
from calib_hw.fisher.measured import randomised
from calib_hw.fisher.measured.methods import MAX_SAMPLES, OVERLAPS
from calib_hw.fisher.measured.shift_rules import (
    Knobs,
    Term,
    merged_gates,
    shift_rule,
    single_gates,
    sweep_rule,
)
from calib_hw.fisher.measured.trig_fit import sweep_shifts
from calib_hw.fisher.spsa import spsa_shifts
from calib_hw.fisher.squeezing import spin_squeezing

MAX_SETTINGS = 12_000
SHIFTED = "shifted"
_SAMPLES = 100


@dataclass(frozen=True, eq=False)
class Request:
    """A sensor, the point at which to measure it, and the options of the ``[fisher]`` table."""

    sensor: Sensor
    at: Floats
    direction: Floats | None
    shots: int
    step: float
    samples: int | None
    seed: int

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

    def unit_direction(self) -> Floats:
        if self.direction is None:
            raise InputError(f"With {len(self.at)} parameters it needs 'direction'; give a number for each.")
        return self.direction


@dataclass
class Design:
    """One method's circuits, its distinct settings, and its recipe, whose rows count those settings."""

    shots: int
    circuits: dict[str, QuantumCircuit] = field(default_factory=dict)
    settings: list[Setting] = field(default_factory=list)
    recipe: dict[str, Any] = field(default_factory=dict)
    _rows: dict[object, int] = field(default_factory=dict)

    def row(self, circuit: str, *values: ArrayLike, shots: int | None = None) -> int:
        """The row of a setting, which is added if it is new."""
        rounded = tuple((np.concatenate(values).round(12) + 0.0).tolist())
        setting = Setting(circuit, rounded, shots or self.shots)
        if (row := self._rows.setdefault(setting.key, len(self.settings))) == len(self.settings):
            self.settings.append(setting)
        if row >= MAX_SETTINGS:
            raise InputError(f"It takes over {MAX_SETTINGS:,} settings; use SPSA, or one direction.")
        return row


def design_method(method: str, request: Request) -> Design:
    """The design of one of `METHODS`."""
    design = Design(request.shots)
    name, _, rule = method.partition(".")
    with naming(f"fisher: '{method}'"):
        if name in OVERLAPS:
            _overlaps(design, request, name, rule or "sweep")
        else:
            _DESIGNS[name](design, request)
    return design


def _sweep(design: Design, request: Request) -> None:
    angles, knobs = request.whole.angles(request.at), _knobs(merged_gates, request.whole, request.at)
    design.circuits[SHIFTED] = request.whole.circuit
    # Only a single parameter can be set against the SQL, so only then are surplus shifts worth their shots.
    single = len(request.at) == 1
    lines = []
    for step, degree in zip(knobs.steps, knobs.degrees.tolist(), strict=True):
        shifts = sweep_shifts(degree, surplus=single)
        rows = [design.row(SHIFTED, angles + shift * step) for shift in shifts]
        lines.append({"rows": rows, "shifts": shifts.tolist(), "degree": degree})
    design.recipe = {
        "analysis": "sweep",
        "readout": request.sensor.readout,
        "lines": lines,
        "jacobian": knobs.jacobian.tolist(),
        "at": request.at.tolist(),
        "sql": request.sensor.sql if single else None,
        "collective": request.sensor.collective and len(lines) == 1,
    }


def _parameter_shift(design: Design, request: Request) -> None:
    angles, knobs = request.whole.angles(request.at), _knobs(single_gates, request.whole, request.at)
    shifts = np.pi / 2 * knobs.steps
    _differences(design, request, angles + shifts, angles - shifts, knobs.jacobian.T / 2)


def _finite_difference(design: Design, request: Request) -> None:
    unit = np.eye(len(request.at))
    ahead, behind = (request.whole.angles(request.at + sign * request.step * unit) for sign in (1, -1))
    _differences(design, request, ahead, behind, unit / (2 * request.step))
    design.recipe["step"] = request.step


def _differences(design: Design, request: Request, ahead: Floats, behind: Floats, weights: Floats) -> None:
    """Derivatives as ``weights`` (p, k) times k differences of probabilities, with the point itself first."""
    design.circuits[SHIFTED] = request.whole.circuit
    design.row(SHIFTED, request.whole.angles(request.at))
    pairs = [[design.row(SHIFTED, angles) for angles in pair] for pair in zip(ahead, behind, strict=True)]
    slope = np.zeros((len(weights), len(design.settings)))
    for (plus, minus), weight in zip(pairs, weights.T, strict=True):
        slope[:, plus] += weight
        slope[:, minus] -= weight
    design.recipe = {"analysis": "classical", "readout": request.sensor.readout, "slope": slope.tolist()}


def _overlaps(design: Design, request: Request, circuit: str, rule: str) -> None:
    state, at, step = request.state, request.at, request.step
    angles = state.angles(at)
    design.circuits[circuit] = getattr(overlaps, circuit)(state.circuit)
    design.recipe = {"analysis": "overlaps", "circuit": circuit, "rule": rule}

    def row(other: Floats) -> int:
        return design.row(circuit, angles, other)

    def weigh(terms: Iterable[Term], jacobian: Floats) -> None:
        row(angles)
        design.recipe["terms"] = [[t.first, t.second, row(angles + t.shift), t.weight] for t in terms]
        design.recipe["jacobian"] = jacobian.tolist()

    if rule == "sweep":
        knobs = _knobs(merged_gates, state, at)
        weigh(sweep_rule(knobs), knobs.jacobian)
    elif rule == "parameter_shift":
        knobs = _knobs(single_gates, state, at)
        weigh(shift_rule(knobs), knobs.jacobian)
    elif rule == "direction":
        # Eq. 37 on both sides. The measured overlap at zero, in place of 1, removes its noise floor.
        shifts = state.angles(at + step * np.outer([0, 1, -1], request.unit_direction())) - angles
        weights = np.array([4, -2, -2]) / step**2
        weigh((Term(0, 0, *term) for term in zip(shifts, weights.tolist(), strict=True)), np.eye(1))
    else:
        draws = np.random.default_rng(request.seed).random((request.samples or _SAMPLES, 2, len(at)))
        directions = np.where(draws < 0.5, -1.0, 1.0)
        shifted = state.angles(at + spsa_shifts(directions[:, 0], directions[:, 1], step))
        design.recipe["rows"] = [[row(other) for other in four] for four in shifted]
        design.recipe["directions"] = directions.astype(int).tolist()
    if rule in ("direction", "spsa"):
        design.recipe["step"] = step


def _generator_variance(design: Design, request: Request) -> None:
    state = request.state
    angles, jacobian = state.angles(request.at), state.jacobian(request.at)
    layers = []
    for layer in np.unique(state.layers).tolist():
        name = f"layer_{layer}"
        design.circuits[name], generators = before_layer(state, layer)
        design.row(name, angles[[parameter.index for parameter in design.circuits[name].parameters]])
        layers.append({"generators": generators, "jacobian": jacobian[state.layers == layer].tolist()})
    design.recipe = {"analysis": "generators", "layers": layers}


def _randomised(design: Design, request: Request) -> None:
    state, qubits = request.state, request.state.circuit.num_qubits
    if qubits > randomised.MAX_QUBITS:
        raise InputError(f"It takes up to {randomised.MAX_QUBITS} qubits, not {qubits}; use 'sweep'.")
    samples = request.samples or int(np.clip(3**qubits, _SAMPLES, MAX_SAMPLES))
    axes = randomised.random_axes(qubits, samples, seed=request.seed)
    design.circuits = {"axes": along_axes(state.circuit), "readout": along_axes(QuantumCircuit(qubits))}
    for own in axes:
        design.row("axes", state.angles(request.at), axis_angles(own))
    # The readout's calibration enters every shadow, so it gets a fifth of the shots.
    shots = int(np.clip(request.shots * len(axes) // 8, 2000, 10**8))
    for polar in (0, np.pi):
        design.row("readout", [polar, 0] * qubits, shots=shots)
    generator = _generator(state, request.at, request.unit_direction())
    parts = np.stack([generator.real, generator.imag], axis=-1)
    parts[np.abs(parts) < 1e-9 * np.abs(parts).max()] = 0
    design.recipe = {"analysis": "randomised", "axes": axes.tolist(), "generator": parts.tolist()}


def _generator(state: GateAngles, at: Floats, direction: Floats) -> Any:
    """G = i(∂U)U† along a direction: what generates the change, seen from the end of the encoding."""
    _, encoding, rest = split_stages(state.circuit)
    encoding.compose(rest, inplace=True)
    if any(
        not isinstance(step.operation, Gate) and step.name not in ("barrier", "delay") for step in encoding
    ):
        raise InputError("It needs an encoding made of gates alone; use 'sweep'.")
    angles, rates = state.angles(at), state.jacobian(at) @ direction
    half = 1e-5 / (np.abs(rates).max() or 1)
    behind, ahead = (Operator(encoding.assign_parameters(angles + s * half * rates)).data for s in (-1, 1))
    change = ahead @ behind.conj().T
    return 1j * (change - change.conj().T) / (4 * half)


def _squeezing(design: Design, request: Request) -> None:
    state, angles = request.state.circuit, request.state.angles(request.at)
    ideal = spin_squeezing(state.assign_parameters(angles))
    if not ideal.implied_fisher:
        raise InputError("The probe has no mean spin, so ξ² is infinite; use 'sweep'.")
    design.circuits["axes"] = along_axes(state)
    for axis in (ideal.mean_axis, -ideal.mean_axis, ideal.squeezed_axis):
        design.row("axes", angles, axis_angles(np.tile(axis, (state.num_qubits, 1))))
    noiseless = {"parameter": ideal.parameter, "fisher": ideal.fisher}
    design.recipe = {"analysis": "squeezing", "qubits": state.num_qubits, "noiseless": noiseless}


def _knobs(group: Callable[[Floats], Knobs], gates: GateAngles, at: Floats) -> Knobs:
    jacobian = gates.jacobian(at)
    if not jacobian.any():
        raise InputError("No gate moves with the parameters here, so the information is 0; move 'at'.")
    return group(jacobian)


_DESIGNS: dict[str, Callable[[Design, Request], None]] = {
    "sweep": _sweep,
    "parameter_shift": _parameter_shift,
    "finite_difference": _finite_difference,
    "generator_variance": _generator_variance,
    "randomised": _randomised,
    "squeezing": _squeezing,
}
