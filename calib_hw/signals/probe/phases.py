"""A probe as the sensor of a process that turns each of its qubits by a phase φ.

A sweep of the programmed angle θ with the process in place is the calibration. It has the process's
decoherence in it, but also its phase, since the probe responds to θ + φ. A sweep without the process is the
reference that says where θ + φ is zero. A reading at the angle θ₀ that the calibration takes for θ̂ then has

    φ = φ_sweep + θ̂ − θ₀.

The probe's response repeats, so unentangled qubits under the same process choose among its aliases.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.drift.shift_and_contrast import fit_shift_and_contrast
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.dataset import Dataset
from calib_hw.likelihood.likelihood import Z_95
from calib_hw.models.formulas import TURN

# In χ²: odds of 1,000 to 1 against every other alias, and a distance from the unentangled qubits of 4σ.
_AGAINST_ALIAS, _MOST_DISAGREEMENT = 2 * np.log(1000), 16.0
_BEYOND_CHANCE = 9.0  # χ² by which the sweep and the first reading may differ before that counts as drift
_TRIALS_A_FRINGE = 12

_ALIAS = "The unentangled qubits cannot tell the probe's fringes apart. Take more shots."
_DISAGREES = (
    "The probe disagrees with its unentangled qubits, as when their signals differ much or ZZ is strong. "
    "Shorten 'longest', or choose other qubits."
)
_OFF_SLOPE = "The counts are off the slope that is calibrated: the signal jumped, or the probe changed."


class Phase(NamedTuple):
    """Radians, with a variance. ``reason`` says why it should not be used."""

    value: float
    variance: float
    reason: str = ""
    widening: float = 1.0


@dataclass(frozen=True, eq=False)
class CalibratedProbe:
    """The sweeps of θ over a whole turn, with the process (``sweep``) and without it (``reference``).

    Attributes:
        calibration: Of ``sweep``.
        idle_share: The time that a qubit idles outside the process, over the length of a wait. The reference
            cancels what the signal does then, but not what a later change of the signal does.
    """

    sweep: Dataset
    calibration: Calibration
    reference: Dataset
    reference_response: Response
    qubits: int
    idle_share: float

    @cached_property
    def best_angle(self) -> float:
        """Where the Fisher information is surely high, and the signal has room to move to either side.

        The response turns back at the ends of its range, so angles are weighed by √sin across that range.
        """
        response, share = self.calibration.response, np.linspace(0.2, 0.8, 61)
        theta = self.calibration.domain.low + share * self.calibration.domain.width
        least = response.fisher(theta) - Z_95 * response.fisher_stderr(theta)
        return float(theta[np.argmax(least * np.sqrt(np.sin(np.pi * share)) if least.max() > 0 else least)])

    def swept_phase(self, coarse: Phase) -> Phase:
        """φ_sweep, on the fringe that lies nearest to the unentangled qubits' ``coarse`` phase."""
        response, theta, counts = self.calibration.response, self.reference.theta, self.reference.counts
        trials = np.linspace(0, TURN, _TRIALS_A_FRINGE * self.qubits) if coarse.reason else [coarse.value]
        start = max(trials, key=lambda phase: (counts * response.probabilities((theta - phase) % TURN)).sum())
        # The calibration is moved onto the reference, and not the reverse: this fit suits a gain of contrast.
        fit = fit_shift_and_contrast(
            response, (theta - start) % TURN, counts, response.domain, start=np.zeros(1)
        )
        _, of_zero = fit.model.fit(counts * fit.used[:, None], self.reference_response.probabilities(theta))
        value, variance = start - fit.change[0], of_zero[0] / fit.scale[0] ** 2 + self._sweep_variance
        if not np.isfinite(variance) or fit.change[-1] < -0.5:
            return Phase(value, variance, coarse.reason or _DISAGREES)
        # No fringe of n qubits is narrower than a turn over n.
        aliases = value + TURN / self.qubits * np.arange(self.qubits)
        return Phase(value, variance, _doubt(_offsets(aliases, coarse), 0, variance, coarse))

    def read(self, counts: Ints, angle: float, swept: Phase, coarse: Phase, *, pooled: bool = False) -> Phase:
        """The phase from counts (D,) at a programmed ``angle``. If ``pooled``, its mean with the sweep's.

        An error that shifts the whole calibration moves θ̂ and φ_sweep by opposite amounts. It is part of the
        variance of each, and no part of that of their sum.
        """
        estimate = self.calibration.estimate(counts[None])
        shared, whole = self._sweep_variance, estimate.stderr[0] ** 2
        shot_noise = 1 / (counts.sum() * self.calibration.fisher(estimate.theta)[0])
        zero, own = swept.variance - shared, max(whole - shared, min(shot_noise, whole))
        # The sweep spans a whole turn, so it holds every alias. Those beyond it only repeat them.
        aliases = np.r_[estimate.theta, [alias for alias in estimate.aliases[0] if 0 <= alias <= TURN]]
        offsets = _offsets(swept.value + aliases - angle, coarse)
        best = int(np.abs(offsets).argmin())
        value, reason = coarse.value + offsets[best], _doubt(offsets, best, zero + own, coarse)
        if pooled and estimate.truncated[0] and not estimate.flagged[0]:
            # On a faint fringe the reading may only bound the phase from one side, and the sweep says more.
            return swept
        if estimate.flagged[0] or estimate.truncated[0]:
            reason = _OFF_SLOPE
        change = value - swept.value
        if not pooled:
            return Phase(value, zero + own + (self.idle_share * change) ** 2, reason)
        weight = shared / (shared + own)
        variance, drift = zero + weight * own, max(change**2 - _BEYOND_CHANCE * (shared + own), 0) / 4
        widening = np.sqrt(1 + drift / variance)
        return Phase(swept.value + weight * change, variance + drift, swept.reason or reason, widening)

    @cached_property
    def _sweep_variance(self) -> float:
        """Of the calibration's position along θ."""
        response, sweep = self.calibration.response, self.sweep
        fit = fit_shift_and_contrast(response, sweep.theta, sweep.counts, response.domain, start=np.zeros(1))
        return float(fit.variance[0])


def _offsets(aliases: Floats, coarse: Phase) -> Floats:
    """From the coarse phase to each alias, give or take whole turns."""
    return (aliases - coarse.value + np.pi) % TURN - np.pi


def _doubt(offsets: Floats, chosen: int, variance: float, coarse: Phase) -> str:
    """Why the chosen alias may be the wrong one, if it may."""
    if coarse.reason:
        return coarse.reason
    misfits = offsets**2 / (variance + coarse.variance)
    if misfits[chosen] > _MOST_DISAGREEMENT:
        return _DISAGREES
    # An alias within the error bar is no other answer.
    rivals = misfits[(offsets - offsets[chosen]) ** 2 > variance]
    return _ALIAS if (rivals < misfits[chosen] + _AGAINST_ALIAS).any() else ""
