"""What a rehearsal planted in a simulated device, as it is stored beside each shard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# A qubit, or a pair with the lower qubit first.
Site = tuple[int, ...]


def site_name(site: Sequence[int]) -> str:
    """As in a job file: ``5``, or ``5-6``."""
    return "-".join(map(str, sorted(site)))


def site_named(name: str) -> Site:
    return tuple(sorted(map(int, name.split("-"))))


@dataclass(frozen=True)
class Planted:
    """The errors of a simulated device at one time, each by qubit or by pair.

    Attributes:
        detuning: δ in Hz. An idle time t acts as RZ(−2πδt).
        zz: ζ in Hz. While both qubits idle for a time t, |11⟩ gains the phase −2πζt.
        sx_angle: ε in radians. ``sx`` acts as RX(π/2 + ε).
        cz_phase: ε in radians. The conditional phase of a CZ is π + ε.
    """

    detuning: Mapping[Site, float] = field(default_factory=dict)
    zz: Mapping[Site, float] = field(default_factory=dict)
    sx_angle: Mapping[Site, float] = field(default_factory=dict)
    cz_phase: Mapping[Site, float] = field(default_factory=dict)

    @classmethod
    def of(cls, provenance: Mapping[str, Any]) -> Planted | None:
        """What held while a shard with this provenance was taken. None if nothing was planted."""
        if (stored := provenance.get("planted")) is None:
            return None
        return cls(**{key: {site_named(name): own[name] for name in own} for key, own in stored.items()})

    def provenance(self) -> dict[str, Any]:
        """The entry of a shard's provenance that `of` reads."""
        quantities = vars(self).items()
        return {"planted": {key: {site_name(site): own[site] for site in own} for key, own in quantities}}

    def value(self, quantity: str, qubits: Sequence[int]) -> float:
        """One of the four quantities on a qubit, or on a pair in either order. Zero where none is planted.

        The detuning of several qubits is what a probe on them senses: their mean, with each neighbour among
        them excited half of the time.
        """
        if quantity == "detuning" and len(qubits) > 1:
            shared = sum(zz for pair, zz in self.zz.items() if set(pair) <= set(qubits))
            return (sum(self.value(quantity, [qubit]) for qubit in qubits) + shared) / len(qubits)
        return getattr(self, quantity).get(tuple(sorted(qubits)), 0.0)
