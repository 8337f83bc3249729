"""What each kind of signal is read from, and how its values follow from the fits of its scans.

The circuits are in circuits/signal_circuits.py, under the same names. A "ramsey" fringe of frequency f means
that a unit of length acts as RZ(2πf).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from calib_hw.data.domain import Range
from calib_hw.data.signal import Signal
from calib_hw.models.formulas import TURN
from calib_hw.signals.scans import Scan

MICRO = 1e-6
_CIRCLE = (-0.5, 0.5)
# A search reaches a little past the stated range, so that a value at its end is not taken for one beyond it.
_MARGIN = 1.15
# With this weight T2* takes about a tenth of the shots, and the frequency's error grows by about 5%.
_WITH_DECAY = {"frequency": 1.0, "decay_time": 0.01 / TURN**2}


@dataclass(frozen=True)
class Output:
    """A value that is reported.

    Attributes:
        inputs: The scan and the name of each fitted parameter that ``formula`` takes.
        period: Of a phase, whose value is given within half of that about zero.
    """

    unit: str
    inputs: tuple[tuple[str, str], ...]
    formula: Callable[..., float]
    period: float | None = None


@dataclass(frozen=True)
class Quantity:
    """Scans and outputs by name. The first output is the signal itself, and the others come with it.

    Attributes:
        ranged: Whether the job's ``range`` limits the search.
    """

    scans: Mapping[str, Scan]
    outputs: Mapping[str, Output]
    ranged: bool = False


def quantity_of(signal: Signal) -> Quantity:
    """The scans and outputs of a signal, within its limits."""
    base = Scan("ramsey", _CIRCLE, signal.longest, signal.step, signal.unit_seconds)
    return replace(_QUANTITIES[signal.quantity](base, signal), ranged=bool(signal.range))


def _frequency(*scans: str) -> tuple[tuple[str, str], ...]:
    return tuple((scan, "frequency") for scan in scans)


def _phase(scan: str) -> Output:
    return Output("rad", _frequency(scan), lambda cycles: TURN * cycles, TURN)


def _seconds(scan: str) -> Output:
    return Output("s", ((scan, "decay_time"),), lambda time: time * MICRO)


def _about(centre: float, reach: float) -> Range:
    return centre - _MARGIN * reach, centre + _MARGIN * reach


def _detuning(base: Scan, signal: Signal) -> Quantity:
    scan = replace(base, frequencies=_about(0, signal.range * MICRO), aims=_WITH_DECAY)
    detuning = Output("Hz", _frequency("ramsey"), lambda cycles: cycles / MICRO)
    return Quantity({"ramsey": scan}, {"detuning": detuning, "t2_star": _seconds("ramsey")})


def _t1(base: Scan, _: Signal) -> Quantity:
    return Quantity(
        {"decay": replace(base, kind="decay", aims={"decay_time": 1.0})}, {"t1": _seconds("decay")}
    )


def _zz(base: Scan, signal: Signal) -> Quantity:
    """The partner is excited for half of an echo. A partner that decays in that time spoils the shot."""
    scan = replace(base, frequencies=_about(0, signal.range * MICRO / 2), outcomes=("10", "11", "00", "01"))
    return Quantity({"echo": scan}, {"zz": Output("Hz", _frequency("echo"), lambda f: -2 * f / MICRO)})


def _sx_angle(base: Scan, signal: Signal) -> Quantity:
    """A detuning tilts the gate's axis and speeds its rotation, so a few shots measure the tilt too."""
    turns = _about(0.25, signal.range / TURN)
    gate = replace(base, kind="rabi", frequencies=turns, share=0.97, outcomes=("1", "0"))
    tilt = replace(
        gate, frequencies=(0.22, 0.46), share=0.03, longest=min(base.longest, max(base.longest // 8, 16), 48)
    )
    return Quantity(
        {"sx": gate, "tilt": tilt}, {"sx_angle": Output("rad", _frequency("sx", "tilt"), _over_rotation)}
    )


def _over_rotation(gate: float, with_rz: float) -> float:
    """ε of a gate exp(−i((π/2 + ε) X + d Z)/2), from the turns that it makes alone and with an RZ(π/2).

    If the gate turns by Θ about an axis whose z component is n, then π/2 + ε = Θ √(1 − n²), and the pair
    turns by Θ′ with √2 cos(Θ′/2) = cos(Θ/2) − n sin(Θ/2).
    """
    n = (np.cos(np.pi * gate) - np.sqrt(2) * np.cos(np.pi * with_rz)) / np.sin(np.pi * gate)
    return TURN * gate * np.sqrt(max(1 - n**2, 0)) - np.pi / 2


def _cz_phase(base: Scan, _: Signal) -> Quantity:
    scans = {
        "first": replace(base, share=0.45, outcomes=("00", "01")),
        "conditional": replace(base, share=0.45, outcomes=("10", "11")),
        "second": replace(base, share=0.1, outcomes=("00", "10")),
    }
    error = Output("rad", _frequency("conditional", "first"), lambda on, off: TURN * (on - off) - np.pi, TURN)
    return Quantity(
        scans, {"cz_phase": error, "first_phase": _phase("first"), "second_phase": _phase("second")}
    )


def _circuit(base: Scan, _: Signal) -> Quantity:
    return Quantity({"circuit": base}, {"phase": _phase("circuit")})


_QUANTITIES = {
    "detuning": _detuning,
    "t1": _t1,
    "zz": _zz,
    "sx_angle": _sx_angle,
    "cz_phase": _cz_phase,
    "phase": _circuit,
}
