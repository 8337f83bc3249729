"""A scan: one circuit that a signal is read from, run at several lengths and analysis phases.

A length x is a wait in µs, or a number of repetitions. The chance that the qubit gives the scan's outcome is
a fringe or a plain decay, either of which the fitter of physical models takes.

Starting values for the fit of a fringe that was sampled on a ladder of lengths.

A periodogram would have to cover thousands of fringes. Here the short lengths are searched first, and each
longer set only near the peaks that the shorter ones left. It is robust phase estimation (Kimmel, Low and
Yoder 2015) with several candidates kept in place of one.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Range
from calib_hw.models.curve import Curve
from calib_hw.models.formulas import TURN, PhysicalModel, Ranges, Unknown, decay, t1
from calib_hw.models.points import Points

# Pulses of 50 ns shift the fringe of a qubit that is detuned by 1 MHz by 0.4 rad. A bound near that also
# keeps the phase from imitating another frequency.
_PHASE = Unknown(-0.9, 0.9, "rad")
_EXPONENT = Unknown(0.4, 4)
_LEAST_COHERENCE = 3.0  # µs, which a qubit that is of any use outlasts
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fill a circle evenly, so no two rounds' ladders are alike


@dataclass(frozen=True)
class Slots:
    """The K circuits of one round, as one qubit or pair takes them. Both arrays have shape (K,)."""

    lengths: Floats
    phases: Floats

    def __add__(self, other: Slots) -> Slots:
        return Slots(np.r_[self.lengths, other.lengths], np.r_[self.phases, other.phases])

    @classmethod
    def at(cls, *lengths: float) -> Slots:
        return cls(np.array(lengths, dtype=float), np.zeros(len(lengths)))

    def __len__(self) -> int:
        return len(self.lengths)


@dataclass(frozen=True)
class Scan:
    """What is known of a scan before any shot is taken.

    Attributes:
        kind: A "ramsey" fringe has an analysis phase. A "rabi" fringe is of one gate that is repeated, and
            has none: the number of repetitions chooses the slope. A "decay" has no fringe.
        frequencies: The range in which the fringe is sought, in cycles per unit of length.
        longest: The greatest length allowed.
        step: Every length is a multiple of this: a tick of the device's clock, or one repetition.
        unit_seconds: What a unit of length adds to the time of a shot.
        share: Of the signal's shots.
        aims: The weight of each unknown's variance, when circuits are chosen. A decay counts by its rate.
        outcomes: The bits that count as a miss and as a hit. Shots with any others are set aside.
            Two more may follow: the same, with the partner read as 0.
    """

    kind: Literal["ramsey", "rabi", "decay"]
    frequencies: Range
    longest: float
    step: float
    unit_seconds: float
    share: float = 1.0
    aims: Mapping[str, float] = field(default_factory=lambda: {"frequency": 1.0})
    outcomes: tuple[str, ...] = ("0", "1")

    @property
    def waits(self) -> bool:
        """Whether its length is a wait, and not a number of repetitions."""
        return self.step != 1

    @property
    def shortest(self) -> float:
        """A length at which no two values in the range give the same counts, and no qubit has decayed."""
        if not self.waits:
            return 1
        unambiguous = self.longest / 20 if self.kind == "decay" else 0.5 / np.ptp(self.frequencies)
        return min(unambiguous, _LEAST_COHERENCE, self.longest / 2)

    @property
    def rungs(self) -> int:
        """How many lengths a ladder needs, from zero to the longest, if each doubles the one before."""
        return max(int(np.ceil(np.log2(self.longest / self.shortest))), 1) + 2

    def rounded(self, lengths: Floats) -> Floats:
        """The nearest lengths that can be run."""
        return self.step * np.clip(np.rint(lengths / self.step), 0, np.floor(self.longest / self.step + 1e-9))

    def ladder(self, rungs: int, number: int, *, low: float = 0, high: float | None = None) -> Slots:
        """Two slots at each of ``rungs`` lengths in geometric progression, which tell any phase apart.

        Without ``low`` the first rung is at zero. ``number`` is the round's, which moves the inner rungs.
        """
        count, first, last = rungs - (not low), low or self.shortest, high or self.longest
        shifts = ((number * _GOLDEN + np.arange(count) * _GOLDEN) % 1 - 0.5) * (
            np.arange(count) % max(count - 1, 1) > 0
        )
        places = (np.arange(count) + 0.3 * shifts) / max(count - 1, 1)
        lengths = np.repeat(np.r_[[0.0] * (not low), first * (last / first) ** places], 2)
        second = np.arange(2 * rungs) % 2
        if self.kind == "ramsey":
            # Alternate rungs are read in opposite directions, which tells the fringe from its offset.
            phases = np.pi * (second / 2 + (np.arange(2 * rungs) // 2 + number) % 2)
            return Slots(self.rounded(lengths), phases)
        if self.kind == "rabi":
            lengths = np.minimum(np.rint(lengths), self.longest - 1) + second
        return Slots(self.rounded(lengths), np.zeros(2 * rungs))

    def curve(self, points: Points, held: Ranges | None = None) -> Curve:
        """The scan's model on these points. ``held`` narrows the ranges of some unknowns."""
        model = _relaxation(self, points) if self.kind == "decay" else _fringe(self, points)
        ranges = {name: (each.low, each.high) for name, each in model.unknowns.items()}
        return Curve(model, points, ranges | dict(held or {}))


def _decay_time(scan: Scan) -> Unknown:
    return Unknown(scan.shortest / 8, 1e4 * scan.longest, "{0}", reciprocal=True)


def _relaxation(scan: Scan, points: Points) -> PhysicalModel:
    levels = {"offset": Unknown(0, 1), "amplitude": Unknown(0, 1), "exponent": _EXPONENT}
    return replace(
        t1(points),
        unknowns={"decay_time": _decay_time(scan)} | levels,
        trials=lambda _: {"decay_time": np.geomspace(scan.shortest, 4 * scan.longest, 6)},
    )


def _fringe(scan: Scan, points: Points) -> PhysicalModel:
    def formula(x: Floats, analysis_phase: Floats, **p: Floats) -> Floats:
        fringe = np.cos(TURN * p["frequency"] * x + p["phase"] - analysis_phase)
        return p["offset"] + p["amplitude"] * decay(x, **p) * (p["axial"] + (1 - p["axial"]) * fringe)

    ramsey, fixed = scan.kind == "ramsey", Unknown(0, 0)
    # Slow noise in the frequency makes a wait's decay Gaussian, or anything between that and an exponential.
    shaped = ramsey and scan.waits
    unknowns = {
        "frequency": Unknown(*scan.frequencies, "cycles per {0}", period=None if scan.waits else 1.0),
        "decay_time": _decay_time(scan),
        "offset": Unknown(0, 1),
        "amplitude": Unknown(0, 0.5),
        "phase": _PHASE if ramsey else fixed,
        "exponent": _EXPONENT if shaped else Unknown(1, 1),
        # The part of the state that lies along a repeated gate's axis decays without turning.
        "axial": fixed if ramsey else Unknown(-0.1, 0.7),
    }
    return PhysicalModel(
        "offset + amplitude · exp(−(x / decay_time)^exponent) "
        "· (axial + (1 − axial) · cos(2π · frequency · x + phase − φ))",
        formula,
        unknowns,
        dict.fromkeys(scan.aims, ""),
        lambda ranges: likely_fringes(points, *ranges["frequency"]) | {"phase": 0.0, "axial": 0.0},
        ({"exponent": 1}, {"exponent": 2}, {}) if shaped else ({},),
        phased=ramsey,
    )


_GROWTH = 3.0  # of the greatest length, from one stage to the next
_NEAR = np.linspace(-2, 2, 41)  # where a stage looks beside each peak, in fringes at its greatest length
# Margins. A peak is dropped when it explains this much less χ² than the best, or when too many are better.
_HOPELESS, _MOST_PEAKS = 40.0, 6
# No length counts for more shots than this, so that a rough decay time cannot spoil the ranking.
_MOST_SHOTS = 150


def likely_fringes(points: Points, low: float, high: float) -> dict[str, Floats]:
    """A few trials of ``frequency`` from low to high, each with its decay time, offset and amplitude."""
    weights = np.minimum(points.shots, _MOST_SHOTS * points.shots / _shots_at_length(points))
    longest, reach = points.x.max(), 1 / (high - low)
    peaks, times = np.array([(low + high) / 2]), longest * 2.5 ** -np.arange(-2.0, 8)
    while True:
        reach = min(_GROWTH * reach, longest)
        tried = np.clip(peaks[:, None] + _NEAR / reach, low, high)
        gains, amplitudes, offsets = _regression(points, weights * (points.x <= reach), tried.ravel(), times)
        best = gains.max(axis=1).reshape(tried.shape)
        beside = np.pad(best, [(0, 0), (1, 1)])
        summits = np.flatnonzero((best >= beside[:, :-2]) & (best >= beside[:, 2:]))
        summits = summits[np.argsort(-best.flat[summits], kind="stable")]
        # Two peaks' neighbourhoods may overlap, and then both hold the same summit.
        close = np.abs(tried.flat[summits] - tried.flat[summits][:, None]) * reach < 0.25
        kept = ~np.tril(close, -1).any(axis=1) & (best.flat[summits] >= best.max() - _HOPELESS)
        summits = summits[kept][:_MOST_PEAKS]
        peaks = tried.flat[summits]
        if reach == longest:
            at = summits, gains[summits].argmax(axis=1)
            levels = {"offset": offsets[at], "amplitude": amplitudes[at]}
            return {"frequency": peaks, "decay_time": times[at[1]]} | levels


def _shots_at_length(points: Points) -> np.ndarray:
    """The shots of all points within about a sixth of each one's length, shape (n,)."""
    band = np.unique(np.floor(3 * np.log(points.x + 1e-9)), return_inverse=True)[1]
    return np.bincount(band, points.shots)[band]


def _regression(
    points: Points, weights: Floats, frequencies: Floats, times: Floats
) -> tuple[Floats, Floats, Floats]:
    """Of the shares on a decaying fringe: the χ² explained, the amplitude and the offset, each (f, t).

    The variance of a shot is taken as 1/4, and the amplitude as positive.
    """
    used = weights > 0
    x, w, y = points.x[used], weights[used], points.shares[used]
    fringes, envelopes = (
        np.cos(TURN * np.outer(frequencies, x) - points.phases[used]),
        np.exp(-np.outer(x, 1 / times)),
    )
    total = w.sum() + 1e-9
    mean, centres = w @ y / total, (fringes * w) @ envelopes / total
    overlap = (fringes * w * (y - mean)) @ envelopes
    norm = (fringes**2 * w) @ envelopes**2 - total * centres**2
    amplitudes = np.clip(overlap / (norm + 1e-9), 0, 0.5)
    return 4 * amplitudes * (2 * overlap - amplitudes * norm), amplitudes, mean - amplitudes * centres
