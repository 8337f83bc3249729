"""What is to be run: named circuits, and the settings at which to run them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from calib_hw.data.arrays import Ints
from calib_hw.data.signal import Signal
from calib_hw.errors import InputError

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

# Circuits whose names start so only check the others, as by calibrating the readout. They have little say
# in a layout, and none in a run's identity.
AUXILIARY = "check_"


@dataclass(frozen=True)
class Setting:
    """One circuit at one point.

    Attributes:
        circuit: The circuit's name in its experiment.
        values: In the order of ``circuit.parameters``.
        shots: How many shots are wanted in all, stored ones included.
        round: Zero in a fixed sweep. Settings that are chosen from earlier counts have their round's number.
    """

    circuit: str
    values: tuple[float, ...]
    shots: int
    round: int = 0

    @cached_property
    def key(self) -> tuple[str, tuple[float, ...], int]:
        """What makes two settings the same. Rounding lets a finer grid meet a coarser one's points."""
        return self.circuit, tuple(map(setting_key, self.values)), self.round


@lru_cache(maxsize=2**16)
def setting_key(value: float) -> float:
    """Two values are the same setting if they agree to twelve digits, as 0.1 + 0.2 and 0.3 do."""
    return float(f"{value:.12g}") + 0.0


def without_auxiliary(circuits: Mapping[str, QuantumCircuit]) -> Mapping[str, QuantumCircuit]:
    """The circuits that are not `AUXILIARY`, or all of them if there are no others."""
    return {name: circuit for name, circuit in circuits.items() if not name.startswith(AUXILIARY)} or circuits


def only_round(settings: Sequence[Setting], number: int) -> tuple[Setting, ...]:
    """The settings in their places, with no shots wanted outside that round."""
    return tuple(setting if setting.round == number else replace(setting, shots=0) for setting in settings)


def wanted_shots(settings: Sequence[Setting]) -> Ints:
    return np.array([setting.shots for setting in settings], dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Experiment:
    """Everything that collecting shots needs.

    Attributes:
        circuits: Compiled for the device, with parameters unbound. With c copies and b classical bits,
            copy k owns bits k·b/c to (k+1)·b/c, and its outcome joins them with the lowest on the right.
        settings: Distinct settings. A setting's position is its row in every stored tally.
        qubits: The physical qubits of each copy of the sensor, or of each of a signal's targets.
        signal: What decides the later rounds, if there are any. The settings are then the first round's.
    """

    circuits: Mapping[str, QuantumCircuit]
    settings: tuple[Setting, ...]
    qubits: tuple[tuple[int, ...], ...]
    signal: Signal | None = None

    @property
    def has_rounds(self) -> bool:
        """Whether its settings are chosen round by round. A simulator takes each round in one shard."""
        return any(setting.round for setting in self.settings)


def choose_copy(copy: int | None, available: Sequence[int], folder: object) -> int:
    """The copy of the sensor that the user asked for. None stands for the only one."""
    if copy is None and len(available) == 1:
        return available[0]
    if copy is None or copy not in available:
        cause = "several copies of the sensor" if copy is None else f"no copy {copy} to use"
        choice = f"give a --copy from {min(available)} to {max(available)} that its report ranks"
        raise InputError(f"{folder} has {cause}; {choice if len(available) > 1 else 'leave out the copy'}.")
    return copy


@dataclass(frozen=True)
class CircuitSize:
    """One copy of a compiled circuit: the count of each gate, its depth, and that of its two-qubit gates."""

    gates: Mapping[str, int]
    depth: int
    two_qubit_depth: int

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {gate}" for gate, count in self.gates.items())
        return f"{counts}; depth {self.depth:,}, or {self.two_qubit_depth:,} in two-qubit gates"
