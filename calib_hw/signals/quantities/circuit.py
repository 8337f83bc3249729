"""The phase γ that a user's circuit gives its first qubit. Its other qubits start in |0⟩."""

from __future__ import annotations

from typing import TYPE_CHECKING

from calib_hw.signals.quantities.base import Quantity, phase_output

if TYPE_CHECKING:
    from calib_hw.circuits.signal_circuits import Sequencer


def _train(write: Sequencer) -> None:
    with write.ramsey():
        write.repeat(write.users_circuit())


QUANTITY = Quantity(
    outputs={"phase": phase_output("circuit's phase", "circuit")},
    sequences={"circuit": _train},
    scans=lambda plain, _: {"circuit": plain},
    definition="The phase γ is defined so that the circuit acts as RZ(γ) on its first qubit.",
    method="It was measured by repeating the circuit within a Ramsey sequence on that qubit.",
    waits=False,
    longest=64,  # fewer than for one gate, since a circuit may hold many
    width=0,
    probe_radians=1.0,
)
