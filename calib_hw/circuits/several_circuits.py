"""Sensors of several circuits that share their unknowns: the GHZ ladder, and the user's own lists."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import pi

from qiskit.circuit import Parameter

from calib_hw.circuits.sensors import LADDER, MAX_PROBE_QUBITS, Sensor, build_sensor
from calib_hw.circuits.stages import join_stages, split_stages
from calib_hw.errors import InputError

# A margin: a ladder up to 200 qubits has 18.
MAX_CIRCUITS = 32


def ghz_ladder(qubits: int) -> dict[str, Sensor]:
    """GHZ states of 1, 2, 4, ... and at last ``qubits`` qubits, each read in two quadratures.

    The parity of ``cos4`` is cos 4θ, and that of ``sin4`` is sin 4θ. Each rung tells which of the next
    rung's fringes θ is on, so together they identify the whole circle.
    """
    rungs: dict[str, Sensor] = {}
    for size in [2**power for power in range(MAX_PROBE_QUBITS.bit_length()) if 2**power < qubits] + [qubits]:
        cosine = replace(build_sensor("ghz", qubits=size), theta_range=(0.0, 2 * pi))
        preparation, encoding, readout = split_stages(cosine.circuit)
        quarter_turn = readout.copy_empty_like()
        quarter_turn.rz(-pi / 2, 0)
        sine = replace(cosine, circuit=join_stages(preparation, encoding, quarter_turn.compose(readout)))
        rungs |= {f"cos{size}": cosine, f"sin{size}": sine}
    return {name: replace(rung, name=LADDER) for name, rung in rungs.items()}


def named_circuits(sensors: Sequence[Sensor]) -> dict[str, Sensor]:
    """By their own names, or by their positions from 1 if those are not all different."""
    if len({sensor.name for sensor in sensors}) == len(sensors):
        return {sensor.name: sensor for sensor in sensors}
    return {f"{sensor.name}{position}": sensor for position, sensor in enumerate(sensors, 1)}


def sharing_unknowns(sensors: Mapping[str, Sensor]) -> dict[str, Sensor]:
    """The circuits with one list of parameters, matched by name, and one readout.

    A setting has a value for every unknown, so a circuit that lacks one starts with a constant turn of |0⟩
    about Z, which changes nothing.
    """
    if not 1 <= len(sensors) <= MAX_CIRCUITS:
        raise InputError(f"The probe lists {len(sensors)} circuits; give 1 to {MAX_CIRCUITS}.")
    names = {parameter.name for sensor in sensors.values() for parameter in sensor.circuit.parameters}
    readouts = {sensor.readout for sensor in sensors.values()}
    shared = {}
    for label, sensor in sensors.items():
        if not sensor.circuit.num_parameters:
            raise InputError(f"The circuit {label} has no parameter; leave the angle to sweep unbound.")
        # Plain parameters are ordered by name alone, and so alike in every circuit.
        circuit = sensor.circuit.assign_parameters({p: Parameter(p.name) for p in sensor.circuit.parameters})
        padded = circuit.copy_empty_like()
        for name in sorted(names - {parameter.name for parameter in circuit.parameters}):
            unused = Parameter(name)
            padded.rz(1 + unused - unused, 0)  # Qiskit 2.3 cannot store 0 * unused.
        readout = sensor.readout if len(readouts) == 1 else "bitstring"
        shared[label] = replace(sensor, circuit=padded.compose(circuit), readout=readout)
    return shared
