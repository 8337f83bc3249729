"""The built-in probes, as reports speak of them. `circuits/sensors.py` builds their circuits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

REVERSED = "ghz_reversed"
LADDER = "ghz_ladder"


@dataclass(frozen=True)
class BuiltInProbe:
    """One probe.

    Attributes:
        words: As in "the twin-Fock probe".
        sentence: For a methods paragraph. ``{excitations}`` stands for that key of the job.
        noiseless: Its Fisher information for N qubits with k excitations. None for several circuits.
    """

    words: str
    sentence: str
    noiseless: Callable[[int, int], float] | None


_ABOUT_Y = "θ rotates every qubit about the y axis"
BUILT_IN = {
    "qubit": BuiltInProbe(
        "unentangled", f"The unentangled probe has its N qubits in |0⟩, and {_ABOUT_Y}.", lambda n, _: n
    ),
    "dicke": BuiltInProbe(
        "Dicke",
        "The Dicke probe with k = {excitations} is the symmetric state of N qubits of which k are excited, "
        f"and {_ABOUT_Y}.",
        lambda n, k: n + 2 * k * (n - k),
    ),
    "twin_fock": BuiltInProbe(
        "twin-Fock",
        f"The twin-Fock probe is the symmetric state of N qubits of which half are excited, and {_ABOUT_Y}.",
        lambda n, _: n * (n + 2) / 2,
    ),
    "ghz": BuiltInProbe(
        "GHZ",
        "The GHZ probe is the N-qubit state (|0…0⟩ + |1…1⟩)/√2; θ rotates every qubit about the z axis, and "
        "each is measured along x.",
        lambda n, _: n**2,
    ),
    REVERSED: BuiltInProbe(
        "reversed GHZ",
        "The reversed GHZ probe is the N-qubit state (|0…0⟩ + |1…1⟩)/√2, grown along a tree of couplers; "
        "every qubit is flipped, as an echo, and rotated by θ about the z axis, and the preparation is then "
        "undone, which leaves the phase on the root and the other qubits as flags of errors.",
        lambda n, _: n**2,
    ),
    LADDER: BuiltInProbe(
        "GHZ ladder",
        "The probe is a ladder of GHZ states of 1, 2, 4, … qubits, each measured in two quadratures, and θ "
        "rotates every qubit about the z axis.",
        None,
    ),
}
