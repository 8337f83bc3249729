"""The ZZ shift ζ of a pair, from an echo that flips both qubits."""

from __future__ import annotations

from dataclasses import replace
from math import pi
from typing import TYPE_CHECKING

import numpy as np

from calib_hw.data.arrays import Ints
from calib_hw.signals.quantities.base import MICRO, Output, Quantity, searched
from calib_hw.signals.scans import Scan
from calib_hw.values import Z_95

if TYPE_CHECKING:
    from calib_hw.circuits.signal_circuits import Sequencer
    from calib_hw.models.result import Fit

# µs. Hardly any partner decays in a wait this short, so one that reads 0 was misread.
_SHORT = 3.0


def _echo(write: Sequencer) -> None:
    """Flipping both qubits midway cancels the first one's detuning, and leaves RZ(−πζt) of the coupling."""
    circuit, pair = write.circuit, write.qubits
    with write.ramsey():
        circuit.barrier(pair)
        write.wait(write.length / 2)
        circuit.x(pair)
        write.wait(write.length / 2)
        circuit.barrier(pair)
        circuit.rz(pi, pair[0])


def _scans(plain: Scan, hertz: float) -> dict[str, Scan]:
    """The partner is excited for half of the wait. If it decays in that time, the shot is set aside."""
    frequencies = searched(0, hertz * MICRO / 2)
    return {"echo": replace(plain, frequencies=frequencies, outcomes=("10", "11", "00", "01"))}


def _allowing_for_misread_partner(fit: Fit, set_aside: Ints) -> Fit:
    """Allow for the shots in which the partner decayed, and was then misread as excited.

    Such a shot has gathered only part of the phase, so it pulls the shift towards zero. If a share r of
    decayed partners is misread, then kept − r · set aside are the counts without them. The shortest circuits
    show how often an excited partner is misread, and the opposite mistake is rarer, since a qubit relaxes
    while it is read. So r lies between zero and that rate. The value is midway between the fits at those two,
    and the interval spans both of theirs.

    Args:
        set_aside: The misses and hits at each point in which the partner read 0, shape (n, 2).
    """
    points = fit.curve.points
    short = points.x <= _SHORT
    rate = min(set_aside[short].sum() / max(points.shots[short].sum(), 1), 0.5)
    purer = np.maximum(points.counts - rate * set_aside, 0.1)
    curve = replace(fit.curve, points=replace(points, shard_counts=purer[None]))
    held = np.array([not fit.parameters[name].stderr for name in curve.names])
    [theta], _ = curve.maximise(fit.theta[None], held[None])

    frequency = fit.parameters["frequency"]
    shift = float(theta[0]) - frequency.value
    low = frequency.low + min(shift, 0)
    high = frequency.high + max(shift, 0)
    stderr = (high - low) / (2 * Z_95)
    spanning = replace(frequency, value=frequency.value + shift / 2, stderr=stderr, low=low, high=high)
    return replace(fit, parameters=fit.parameters | {"frequency": spanning})


QUANTITY = Quantity(
    outputs={"zz": Output("ZZ shift", "Hz", (("echo", "frequency"),), lambda cycles: -2 * cycles / MICRO)},
    sequences={"echo": _echo},
    scans=_scans,
    definition="The ZZ shift ζ is defined so that a wait t gives the state |11⟩ the phase −2πζt.",
    method="It was measured by an echo that flips both qubits, on the one with the longer reported T2, "
    "keeping the shots in which the other was read as excited. In some of those it had decayed, so the value "
    "is midway between the fits with and without the most that there can be, and its interval spans both.",
    waits=True,
    longest=400e-6,  # about twice the best T2 of today's devices
    range=2e6,
    width=2,
    is_symmetric=True,
    corrected=_allowing_for_misread_partner,
)
