"""Snapshots of IBM devices, what a device reports about itself, and those errors as a noise model."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

import rustworkx
from qiskit.circuit import Operation
from qiskit.providers import BackendV2
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from calib_hw.data.store.records import ChipLayout
from calib_hw.errors import InputError, suggest


def fake_device(name: str) -> BackendV2:
    """The snapshot called ``name``, such as ``fake_torino`` or ``FakeTorino``. It is loaded once."""
    from qiskit_ibm_runtime import fake_provider

    snapshots = {
        kind.backend_name: kind for kind in vars(fake_provider).values() if hasattr(kind, "backend_name")
    }
    for known, kind in snapshots.items():
        if name.strip().lower() in (known, kind.__name__.lower()):
            return _load(kind)
    raise InputError(f"There is no fake device called '{name}'; {suggest(name, snapshots)}")


@cache
def _load(kind: type[BackendV2]) -> BackendV2:
    return kind()


def reported_errors(target: Target, names: Iterable[str]) -> dict[tuple[int, ...], float]:
    """The least error among the named operations, for each qubit or ordered pair that has one of them.

    An operation whose error is not reported counts as perfect.
    """
    errors: dict[tuple[int, ...], float] = {}
    for name in sorted(set(names) & set(target.operation_names)):
        for qubits, properties in target[name].items():
            if qubits is not None:
                error = float(getattr(properties, "error", None) or 0)
                errors[qubits] = min(error, errors.get(qubits, 1.0))
    return errors


def pulse_errors(target: Target) -> dict[int, float]:
    """The error of one physical rotation, by qubit. Rotations about z are frame changes, and free."""
    return {qubit: error for (qubit,), error in reported_errors(target, ("sx", "u2", "u", "rx")).items()}


def readout_errors(target: Target) -> dict[int, float]:
    return {qubit: error for (qubit,), error in reported_errors(target, ["measure"]).items()}


def lifetimes(target: Target, qubit: int) -> tuple[float | None, float | None]:
    """T1 and T2 in seconds, where they are reported."""
    reported = target.qubit_properties[qubit] if target.qubit_properties else None
    return (reported.t1, reported.t2) if reported else (None, None)


def dephasing_rates(target: Target) -> list[float]:
    """1/T2 of each qubit, per second. T2 is at most 2·T1, and if not reported it is the chip's worst."""
    reported = (lifetimes(target, qubit) for qubit in range(target.num_qubits))
    rates = [1 / min(t2, 2 * (t1 or t2)) if t2 else 0.0 for t1, t2 in reported]
    return [rate or max(rates) for rate in rates]


def coupler_errors(target: Target) -> dict[tuple[int, int], float]:
    """The two-qubit gate error of each coupled pair, lower qubit first."""
    errors: dict[tuple[int, int], float] = {}
    names = [name for name in target.operation_names if any(len(on or ()) == 2 for on in target[name])]
    for pair, error in reported_errors(target, names).items():
        coupler = min(pair), max(pair)
        errors[coupler] = min(error, errors.get(coupler, 1.0))
    return dict(sorted(errors.items()))


def device_errors(target: Target, qubits: Iterable[int]) -> dict[str, Any]:
    """What the device reports for these qubits, as JSON.

    Returns:
        ``qubits``: for each, its ``qubit``, ``gate_error``, ``readout_error``, and ``t1`` and ``t2`` in
        seconds. ``couplers``: for each pair among them, its ``qubits`` and ``gate_error``.
    """
    chosen = dict.fromkeys(map(int, qubits))
    pulses, readouts = pulse_errors(target), readout_errors(target)
    return {
        "qubits": [
            {
                "qubit": qubit,
                "gate_error": pulses.get(qubit),
                "readout_error": readouts.get(qubit),
                "t1": lifetimes(target, qubit)[0],
                "t2": lifetimes(target, qubit)[1],
            }
            for qubit in chosen
        ],
        "couplers": [
            {"qubits": list(pair), "gate_error": error}
            for pair, error in coupler_errors(target).items()
            if pair[0] in chosen and pair[1] in chosen
        ],
    }


def chip_layout(backend: BackendV2) -> ChipLayout:
    """The device's own drawing of its chip, or else one made from its couplers."""
    edges = list(coupler_errors(backend.target))
    configuration = backend.configuration() if hasattr(backend, "configuration") else None
    coordinates = getattr(configuration, "coords", None)
    if not coordinates or len(coordinates) != backend.num_qubits:
        graph = rustworkx.PyGraph()
        graph.add_nodes_from(range(backend.num_qubits))
        graph.add_edges_from_no_data(edges)
        positions = rustworkx.spring_layout(graph, num_iter=500, seed=0)
        coordinates = [positions[qubit] for qubit in range(backend.num_qubits)]
    return ChipLayout([[float(x), float(y)] for x, y in coordinates], [list(edge) for edge in edges])


def device_noise(backend: BackendV2 | None, qubits: Collection[int]) -> NoiseModel | None:
    """A simulator's own model, or Aer's model of the errors that a device reports. None if it is ideal.

    Only the physical ``qubits`` are modelled, since a whole chip takes seconds.
    """
    if backend is None or not is_noisy(backend):
        return None
    if has_own_noise(backend):
        return backend.options.noise_model
    whole = backend.target
    used = set(qubits)
    part = Target(num_qubits=whole.num_qubits, dt=whole.dt, qubit_properties=whole.qubit_properties)
    for name, instances in whole.items():
        kept = {on: reported for on, reported in instances.items() if on and reported and used.issuperset(on)}
        if isinstance(operation := whole.operation_from_name(name), Operation):
            part.add_instruction(operation, kept, name=name)
    return NoiseModel.from_backend(AerSimulator(target=part))


def is_noisy(backend: BackendV2 | None) -> bool:
    return backend is not None and (has_own_noise(backend) or bool(backend.target.qubit_properties))


def has_own_noise(backend: BackendV2 | None) -> bool:
    """Whether this is a user's simulator whose noise is a model of its own, and not its reported errors."""
    return isinstance(backend, AerSimulator) and backend.options.noise_model is not None
