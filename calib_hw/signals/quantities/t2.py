"""A qubit's coherence time T2, from a Hahn echo.

Neighbours take turns. If one were echoed too, their ZZ would not cancel, and would pass for a faster decay.
"""

from __future__ import annotations

from dataclasses import replace
from math import pi
from typing import TYPE_CHECKING

from calib_hw.signals.benchmarking import random_scan
from calib_hw.signals.quantities.base import Quantity, decay_output, lasting_or_lost
from calib_hw.signals.scans import Scan

if TYPE_CHECKING:
    from calib_hw.circuits.signal_circuits import Sequencer

# For a survey: waits from 6 to 900 µs, with most shots near the T2 of today's better devices.
_RUNGS = (
    (0, 2, 2),
    (0.003, 2, 1),
    (0.01, 2, 1),
    (0.025, 2, 1),
    (0.05, 2, 2),
    (0.1, 2, 3),
    (0.17, 2, 4),
    (0.26, 2, 3),
    (0.45, 2, 2),
)


def _hahn_echo(write: Sequencer) -> None:
    """The pulses add up to a whole turn, so a qubit that stays coherent reads 0 whatever its detuning.

    With an odd number for its phase, it reads 1.
    """
    write.circuit.sx(write.qubits)
    write.wait(write.length / 2)
    write.circuit.x(write.qubits)
    write.wait(write.length / 2)
    write.circuit.rz(pi * write.phase, write.qubits)
    write.circuit.sx(write.qubits)


def _scans(plain: Scan, _: float) -> dict[str, Scan]:
    return {"hahn": replace(plain, kind="decay", aims={"decay_time": 1.0}, outcomes=("1", "0"))}


def _both_ways(plain: Scan, _: float) -> dict[str, Scan]:
    """Ending in each state equally often fixes the offset at 1/2, so no long waits are needed to find it."""
    return {"hahn": random_scan(plain, 1, _RUNGS)}


QUANTITY = Quantity(
    outputs={"t2": decay_output("T2", "hahn", bad=15e-6)},
    sequences={"hahn": _hahn_echo},
    scans=_scans,
    scans_in_list=_both_ways,
    definition="T2 is the wait in which the coherence of a qubit that is flipped midway falls to 1/e.",
    method="It was measured by that Hahn echo, with the qubit's neighbours at rest.",
    waits=True,
    longest=2e-3,  # about five times the best T2 of today's devices
    corrected=lasting_or_lost,
    relative_variance=16,
)
