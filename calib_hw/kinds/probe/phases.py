"""A probe as the sensor of a process that turns each of its qubits by a phase φ.

A sweep of the programmed angle θ with the process in place is the calibration. It has the process's
decoherence in it, but also its phase, since the probe responds to θ + φ. A sweep without the process is the
reference that says where θ + φ is zero. A reading at the angle θ₀ that the calibration takes for θ̂ then has

    φ = φ_sweep + θ̂ − θ₀.

The probe's response repeats, so unentangled qubits under the same process choose among its aliases. Every
`Value` here is a phase in radians.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.drift.shift_and_contrast import fit_shift_and_contrast
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.dataset import Dataset
from calib_hw.models.formulas import TURN
from calib_hw.values import Z_95, Value

# In χ²: an alias is chosen only at odds of 1,000 to 1 against every other.
_AGAINST_ALIAS = 2 * np.log(1000)
# In χ²: the probe may lie four standard errors from its unentangled qubits.
_MOST_DISAGREEMENT = 16.0
# Starting phases to try, where those qubits give none. The fit converges from a twelfth of a fringe away.
_TRIALS_A_FRINGE = 12

_ALIAS = "The unentangled qubits cannot tell the probe's fringes apart. Take more shots."
_DISAGREES = (
    "The probe disagrees with its unentangled qubits, as when their signals differ much or ZZ is strong. "
    "Shorten 'longest', or choose other qubits."
)
_OFF_SLOPE = "The counts are off the slope that is calibrated: the signal jumped, or the probe changed."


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
        response = self.calibration.response
        share = np.linspace(0.2, 0.8, 61)
        theta = self.calibration.domain.low + share * self.calibration.domain.width
        least = response.fisher(theta) - Z_95 * response.fisher_stderr(theta)
        return float(theta[np.argmax(least * np.sqrt(np.sin(np.pi * share)) if least.max() > 0 else least)])

    def swept_phase(self, coarse: Value) -> Value:
        """φ_sweep, on the fringe that lies nearest to the unentangled qubits' ``coarse`` phase.

        Its variance is σ_zero² + σ_sweep², those of the positions of the two sweeps along θ.
        """
        response = self.calibration.response
        theta = self.reference.theta
        counts = self.reference.counts
        trials = [coarse.value] if coarse.ok else np.linspace(0, TURN, _TRIALS_A_FRINGE * self.qubits)
        start = max(trials, key=lambda phase: (counts * response.probabilities((theta - phase) % TURN)).sum())
        # The calibration is moved onto the reference, and not the reverse: this fit suits a gain of contrast.
        fit = fit_shift_and_contrast(
            response, (theta - start) % TURN, counts, response.domain, start=np.zeros(1)
        )
        _, unscaled = fit.model.fit(counts * fit.used[:, None], self.reference_response.probabilities(theta))
        zero_variance = unscaled[0] / fit.scale[0] ** 2
        phase = Value(start - fit.change[0], np.sqrt(zero_variance + self._sweep_variance))
        if not np.isfinite(phase.stderr) or fit.change[-1] < -0.5:
            return replace(phase, reason=coarse.reason or _DISAGREES)
        # No fringe of n qubits is narrower than a turn over n.
        aliases = phase.value + TURN / self.qubits * np.arange(self.qubits)
        return replace(phase, reason=_doubt(_offsets(aliases, coarse), 0, phase.stderr**2, coarse))

    def read(self, counts: Ints, angle: float, swept: Value, coarse: Value) -> Value:
        """The phase φ = φ_sweep + θ̂ − θ₀, from counts (D,) at the programmed ``angle`` θ₀.

        An error in the position of the calibration moves θ̂ and φ_sweep by opposite amounts. Its variance
        σ_sweep² is part of that of each, and no part of that of their sum:

            Var φ = (Var φ_sweep − σ_sweep²) + (Var θ̂ − σ_sweep²) + (idle_share · (φ − φ_sweep))².

        The second term is never taken below the reading's shot noise.
        """
        estimate = self.calibration.estimate(counts[None])
        shot_variance = 1 / (counts.sum() * self.calibration.fisher(estimate.theta)[0])
        estimate_variance = estimate.stderr[0] ** 2
        reading_variance = max(
            estimate_variance - self._sweep_variance, min(shot_variance, estimate_variance)
        )
        variance = swept.stderr**2 - self._sweep_variance + reading_variance

        # The sweep spans a whole turn, so it holds every alias. Those beyond it only repeat them.
        aliases = np.r_[estimate.theta, [alias for alias in estimate.aliases[0] if 0 <= alias <= TURN]]
        offsets = _offsets(swept.value + aliases - angle, coarse)
        nearest = int(np.abs(offsets).argmin())
        phase = coarse.value + offsets[nearest]
        reason = _doubt(offsets, nearest, variance, coarse)
        if estimate.flagged[0] or estimate.truncated[0]:
            reason = _OFF_SLOPE
        idle_variance = (self.idle_share * (phase - swept.value)) ** 2
        return Value(phase, np.sqrt(variance + idle_variance), reason=reason)

    @cached_property
    def _sweep_variance(self) -> float:
        """Of the calibration's position along θ."""
        response = self.calibration.response
        sweep = self.sweep
        fit = fit_shift_and_contrast(response, sweep.theta, sweep.counts, response.domain, start=np.zeros(1))
        return float(fit.variance[0])


def _offsets(aliases: Floats, coarse: Value) -> Floats:
    """From the coarse phase to each alias, give or take whole turns."""
    return (aliases - coarse.value + np.pi) % TURN - np.pi


def _doubt(offsets: Floats, chosen: int, variance: float, coarse: Value) -> str:
    """Why the chosen alias may be the wrong one, if it may."""
    if coarse.reason:
        return coarse.reason
    misfits = offsets**2 / (variance + coarse.stderr**2)
    if misfits[chosen] > _MOST_DISAGREEMENT:
        return _DISAGREES
    # An alias within the error bar is no other answer.
    rivals = misfits[(offsets - offsets[chosen]) ** 2 > variance]
    return _ALIAS if (rivals < misfits[chosen] + _AGAINST_ALIAS).any() else ""
