"""What a rehearsal planted in a simulated device, as it is stored beside each shard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

# A qubit, or a pair with the lower qubit first.
Site = tuple[int, ...]

# The entries of a shard's provenance. Release 0.2.0 wrote only the first.
_VALUES = "planted"
_SIGN = "detuning_sign"


def site_name(site: Sequence[int]) -> str:
    """As in a job file: ``5``, or ``5-6``."""
    return "-".join(map(str, sorted(site)))


def site_named(name: str) -> Site:
    return tuple(sorted(map(int, name.split("-"))))


def is_mirrored(provenance: Mapping[str, Any]) -> bool:
    """Whether a shard is from a rehearsal of release 0.2.0, in which a planted δ acted as RZ(−2πδt).

    A run that begins with such a shard goes on in that way, and reports the δ that its job file gave.
    """
    return _VALUES in provenance and _SIGN not in provenance


@dataclass(frozen=True)
class Planted:
    """The errors of a simulated device at one time, each by qubit or by pair.

    Attributes:
        detuning: δ in Hz. An idle time t acts as RZ(+2πδt).
        zz: ζ in Hz. While both qubits idle for a time t, |11⟩ gains the phase −2πζt. So an excited
            neighbour changes a qubit's detuning by −ζ.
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
        if (stored := provenance.get(_VALUES)) is None:
            return None
        by_quantity = {
            quantity: {site_named(name): value for name, value in values.items()}
            for quantity, values in stored.items()
        }
        planted = cls(**by_quantity)
        return planted.mirrored() if is_mirrored(provenance) else planted

    def provenance(self) -> dict[str, Any]:
        """The entries of a shard's provenance that `of` reads."""
        by_quantity = {
            quantity: {site_name(site): value for site, value in values.items()}
            for quantity, values in vars(self).items()
        }
        return {_VALUES: by_quantity, _SIGN: 1}

    def mirrored(self) -> Planted:
        """With every detuning reversed."""
        return replace(self, detuning={site: -value for site, value in self.detuning.items()})

    def value(self, quantity: str, qubits: Sequence[int]) -> float:
        """One of the four quantities on a qubit, or on a pair in either order. Zero where none is planted.

        The detuning of several qubits is what a probe on them senses: their mean, with each neighbour among
        them excited half of the time.
        """
        if quantity == "detuning" and len(qubits) > 1:
            coupling = sum(zz for pair, zz in self.zz.items() if set(pair) <= set(qubits))
            return (sum(self.value(quantity, [qubit]) for qubit in qubits) - coupling) / len(qubits)
        return getattr(self, quantity).get(tuple(sorted(qubits)), 0.0)
