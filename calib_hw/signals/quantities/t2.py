"""A qubit's coherence time T2, from a Hahn echo.

Neighbours take turns. If one were echoed too, their ZZ would not cancel, and would pass for a faster decay.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from calib_hw.signals.quantities.base import Quantity, decay_output
from calib_hw.signals.scans import Scan

if TYPE_CHECKING:
    from calib_hw.circuits.signal_circuits import Sequencer


def _hahn_echo(write: Sequencer) -> None:
    """The pulses add up to a whole turn, so a qubit that stays coherent reads 0 whatever its detuning."""
    write.circuit.sx(write.qubits)
    write.wait(write.length / 2)
    write.circuit.x(write.qubits)
    write.wait(write.length / 2)
    write.circuit.sx(write.qubits)


def _scans(plain: Scan, _: float) -> dict[str, Scan]:
    return {"hahn": replace(plain, kind="decay", aims={"decay_time": 1.0}, outcomes=("1", "0"))}


QUANTITY = Quantity(
    outputs={"t2": decay_output("T2", "hahn")},
    sequences={"hahn": _hahn_echo},
    scans=_scans,
    definition="T2 is the wait in which the coherence of a qubit that is flipped midway falls to 1/e.",
    method="It was measured by that Hahn echo, with the qubit's neighbours at rest.",
    waits=True,
    longest=2e-3,  # about five times the best T2 of today's devices
)
