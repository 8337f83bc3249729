"""Compiling an experiment's circuits for a device: once, on the same qubits, with parameters unbound."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import lcm
from typing import Literal

import numpy as np
from qiskit import QuantumCircuit, generate_preset_pass_manager
from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2
from qiskit.transpiler import CouplingMap, Target
from qiskit.utils import apply_prefix

from calib_hw.circuits.device.placement import Chip, Load, compact_patch, pack, placements
from calib_hw.circuits.lowering import PLAIN_GATES, to_plain_gates
from calib_hw.data.arrays import Bools, Ints
from calib_hw.errors import InputError

Circuits = dict[str, QuantumCircuit]
Copies = int | Literal["all"]


def compile_circuits(
    circuits: Mapping[str, QuantumCircuit],
    backend: BackendV2 | None,
    *,
    qubits: Sequence[int] | None = None,
    copies: Copies = 1,
    spacing: int = 0,
    seed: int = 0,
) -> tuple[Circuits, tuple[tuple[int, ...], ...]]:
    """Place circuits on the device's best qubits, and translate them into its gates.

    Circuits of one width start on the same qubits. SWAPs are added only if the circuits fit nowhere without.

    Args:
        circuits: With their measurements.
        backend: None for the ideal simulator.
        qubits: The physical qubits that may be used. If there are just enough, and the circuits fit on them
            in the order given, that order is kept.
        copies: How many disjoint copies run side by side; "all" for as many as fit.
        spacing: The least number of idle qubits between two copies.
        seed: For routing.

    Returns:
        The circuits, each with one classical register in which the copies follow one another; and the
        physical qubits of each copy, the best copy first unless ``qubits`` gave the order.
    """
    width = max(circuit.num_qubits for circuit in circuits.values())
    try:
        plain = {name: to_plain_gates(circuit) for name, circuit in circuits.items()}
        if backend is None:
            sites = _ideal_sites(width, copies)
            compiled = {name: _side_by_side(circuit, sites, sites.size) for name, circuit in plain.items()}
        else:
            plain, sites = _place(plain, width, backend, qubits, copies, spacing, seed)
            compiled = _to_device_gates(plain, sites, backend, seed)
    except QiskitError as error:
        device = "the simulator" if backend is None else backend.name
        cause = error.message.splitlines()[0][:200]
        raise InputError(
            f"The circuit cannot be compiled for {device} ({cause}); use standard gates."
        ) from error
    for name, circuit in compiled.items():
        circuit.name, circuit.global_phase = name, 0
        # A setting holds one value for each parameter, also for any that the optimiser found to do nothing.
        circuit.global_phase = sum(
            each for each in circuits[name].parameters if not circuit.has_parameter(each)
        )
    return compiled, tuple(map(tuple, sites.tolist()))


def _ideal_sites(width: int, copies: Copies) -> Ints:
    if copies == "all":
        raise InputError(
            'The ideal simulator has no chip for copies = "all" to fill; give a number of copies.'
        )
    return np.arange(copies * width).reshape(copies, width)


def _place(
    circuits: Circuits,
    width: int,
    backend: BackendV2,
    qubits: Sequence[int] | None,
    copies: Copies,
    spacing: int,
    seed: int,
) -> tuple[Circuits, Ints]:
    """The circuits, routed if they must be, and the physical qubits of each copy, shape (copies, width)."""
    chip = Chip.from_target(backend.target, qubits)
    # The narrowest circuits hold the sensor itself. They choose first, and wider ones take what lies around.
    narrowest = min(circuit.num_qubits for circuit in circuits.values())
    weights = [1.0 if each.num_qubits == narrowest else 0.02 for each in circuits.values()]
    load = Load.of(zip(circuits.values(), weights, strict=True), width, backend.target.dt)
    if qubits:
        _check_chosen(qubits, chip, backend)
        if len(qubits) % width == 0 and copies in ("all", len(qubits) // width) and not spacing:
            given, (a, b) = np.reshape(qubits, (-1, width)), np.nonzero(load.gates)
            if np.isfinite(chip.coupler[given[:, a], given[:, b]]).all():
                return circuits, given
    where = f"Qubits {list(qubits)} of {backend.name} hold" if qubits else f"{backend.name} holds"
    sites, costs = placements(load, chip)
    if not len(sites):
        shapes = _shapes(chip, width)
        if not shapes:
            remedy = "choose qubits that are coupled" if qubits else "use a larger device or a smaller probe"
            raise InputError(f"{where} no {width} working qubits that are connected; {remedy}.")
        circuits = min((_route(circuits, shape, seed) for shape in shapes), key=_two_qubit_gates)
        load = Load.of(zip(circuits.values(), weights, strict=True), width, backend.target.dt)
        sites, costs = placements(load, chip)
    sites = pack(sites, costs, chip, copies=None if copies == "all" else copies, spacing=spacing)
    if copies != "all" and len(sites) < copies:
        raise InputError(
            f"{where} {len(sites)} copies of this {width}-qubit sensor at spacing {spacing}, not {copies}; "
            'ask for fewer, or for "all".'
        )
    return circuits, sites


def _check_chosen(qubits: Sequence[int], chip: Chip, backend: BackendV2) -> None:
    for qubit in qubits:
        if not 0 <= qubit < backend.num_qubits:
            raise InputError(
                f"{backend.name} has no qubit {qubit}; choose from 0 to {backend.num_qubits - 1}."
            )
        if qubit not in chip.usable:
            raise InputError(f"{backend.name} reports qubit {qubit} as faulty; choose another.")
        if list(qubits).count(qubit) > 1:
            raise InputError(f"Qubit {qubit} is listed twice; name each physical qubit once.")


def _shapes(chip: Chip, width: int) -> list[Bools]:
    """Coupling graphs of just ``width`` qubits that the chip holds: a line and a compact patch."""
    line = np.eye(width, k=1, dtype=bool) | np.eye(width, k=-1, dtype=bool)
    shapes = [shape for shape in (line, compact_patch(chip, width)) if shape is not None]
    idle = np.zeros(width)
    return [
        shape for shape in shapes if len(placements(Load(idle, idle, idle, shape.astype(float)), chip)[0])
    ]


def _route(circuits: Circuits, shape: Bools, seed: int) -> Circuits:
    """The circuits on a coupling graph. Those of one width share a layout, since they share a state."""
    coupling = CouplingMap(np.argwhere(shape).tolist())

    def routed(group: Circuits, layout: list[int] | None) -> Circuits:
        passes = generate_preset_pass_manager(
            2, coupling_map=coupling, basis_gates=PLAIN_GATES, initial_layout=layout, seed_transpiler=seed
        )
        return {name: passes.run(circuit) for name, circuit in group.items()}

    result = dict(circuits)
    for width in {circuit.num_qubits for circuit in circuits.values()}:
        group = {name: circuit for name, circuit in circuits.items() if circuit.num_qubits == width}
        heaviest = max(group.values(), key=QuantumCircuit.num_nonlocal_gates)
        found = routed({"": heaviest}, None)[""].layout.initial_index_layout(filter_ancillas=True)
        result |= min((routed(group, layout) for layout in (list(range(width)), found)), key=_two_qubit_gates)
    return result


def _two_qubit_gates(circuits: Circuits) -> int:
    return sum(circuit.num_nonlocal_gates() for circuit in circuits.values())


def _side_by_side(circuit: QuantumCircuit, sites: Ints, size: int) -> QuantumCircuit:
    bits = circuit.num_clbits
    whole = QuantumCircuit(size, len(sites) * bits) if bits else QuantumCircuit(size)
    for copy, qubits in enumerate(sites.tolist()):
        whole.compose(
            circuit, qubits[: circuit.num_qubits], range(copy * bits, (copy + 1) * bits), inplace=True
        )
    return whole


def _to_device_gates(circuits: Circuits, sites: Ints, backend: BackendV2, seed: int) -> Circuits:
    passes = generate_preset_pass_manager(
        2, backend, initial_layout=sites.ravel().tolist(), routing_method="none", seed_transpiler=seed
    )
    in_order = np.arange(sites.size).reshape(sites.shape)
    return {
        name: passes.run(_side_by_side(_aligned(circuit, backend.target), in_order, sites.size))
        for name, circuit in circuits.items()
    }


def _aligned(circuit: QuantumCircuit, target: Target) -> QuantumCircuit:
    """Each fixed wait rounded to the device's clock, whose pulses start only every few nanoseconds."""
    if target.dt is None or "delay" not in circuit.count_ops():
        return circuit
    tick, aligned = lcm(target.pulse_alignment, target.acquire_alignment), circuit.copy_empty_like()
    for step in circuit.data:
        if step.name == "delay" and isinstance(wait := step.params[0], int | float):
            unit = step.operation.unit
            samples = wait if unit == "dt" else apply_prefix(wait, unit) / target.dt
            aligned.delay(tick * round(samples / tick), step.qubits)
        else:
            aligned.append(step)
    return aligned
