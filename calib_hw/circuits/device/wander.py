"""How one of IBM's devices changes from job to job, as a function of the time and a seed.

Every quantity carries 1/f noise, which is a sum of K tones with random phases,

    x(t) = √(2/K) Σ_k cos(2π f_k t + φ_k),

whose frequencies are spread evenly in log f. So x has unit variance, and its value at one time needs none of
those before. Rates and error probabilities are multiplied by exp(σx). Frequencies and angles gain σx, and
start again from a small error whenever the device is retuned.

Within one job the device stands still. Only the charge parity changes from shot to shot.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import cos, exp, log, pi, sqrt

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.data.planted import Planted, Site, generator

_HOUR = 3600.0
# Seconds, the periods of the tones. A week is what the sizes below were measured over.
_SLOWEST = 7 * 24 * _HOUR
# With this, half of the variance shows within an hour or two, as it does in the readout errors of that week.
_FASTEST = 600.0
# Enough for the sum to be close to normal, and few enough for a whole chip to take milliseconds.
_TONES = 48
# The RMS of 1/f noise in that band, for a flat Allan deviation of 1.
_RMS_PER_ALLAN = sqrt(log(_SLOWEST / _FASTEST) / (2 * log(2)))

# Measured: the standard deviation of the logarithm, for the median qubit or coupler, in what ibm_fez reported
# from 13 to 19 May 2026.
_SCATTER = {
    "t1": 0.24,
    "p1_given_0": 0.47,
    "p0_given_1": 0.25,
    "cz_error": 0.14,
    "sx_error": 0.14,  # Assumed to be that of the CZ, since those reports leave it out.
}
# Of the pure dephasing rate. With T1's own, this gives T2 the scatter of that week, which was 0.20.
_DEPHASING_SCATTER = 0.3
# Hz. Measured: the quartiles of half the distance between the two tones, over 73 qubits of ibm_cusco.
_EAGLE_PARITY = (1.1e3, 5.6e3)
# Assumed: the share of that on a device with CZ gates, for which nothing is published.
_HERON_SHARE = 0.2
# Hz. Assumed: the range of the qubits' Allan deviations. It gives shifts of a few kHz within hours.
_FREQUENCY_ALLAN = (100.0, 700.0)
# Radians. Assumed: the Allan deviations of the gates' angles.
_ANGLE_ALLAN = {"sx_angle": 3e-4, "cz_phase": 1e-3}
# Hz or radians. Assumed: the RMS error that a retuning leaves.
_AFTER_RETUNING = {"detuning": 500.0, "sx_angle": 2e-3, "cz_phase": 5e-3}
# Seconds. Assumed: each such stretch holds one retuning, at a random time.
_RETUNING_PERIOD = 6 * _HOUR
# Assumed: a wait in the queue is log-normal, with this median in seconds and this scatter of its logarithm.
_QUEUE_MEDIAN = 1200.0
_QUEUE_SCATTER = 1.0


def queue_seconds(seed: int, job: int) -> float:
    """How long the job of this number waits before it runs."""
    return round(_QUEUE_MEDIAN * exp(_QUEUE_SCATTER * generator(seed, "queue", job).standard_normal()))


@dataclass(frozen=True)
class Moment:
    """The wander that ``seed`` gives a device, ``seconds`` after its first job."""

    seconds: float
    seed: int

    @property
    def last_retuning(self) -> float:
        """In seconds after the first job, so negative until the device has been retuned again."""
        period = int(self.seconds // _RETUNING_PERIOD)
        return max(time for time in map(self._retuning_in, (period - 1, period)) if time <= self.seconds)

    def moved(self, steady: Planted, qubits: list[Site], pairs: list[Site], *, is_eagle: bool) -> Planted:
        """The errors now. Lifetimes and error probabilities move only where ``steady`` has a value."""
        changes = {name: self._scaled(name, getattr(steady, name)) for name in _SCATTER}
        changes["t2"] = {site: self._t2(site, steady, changes["t1"]) for site in steady.t2}
        for name, sites in (("detuning", qubits), ("sx_angle", qubits), ("cz_phase", pairs)):
            changes[name] = {site: steady.value(name, site) + self._mistuning(name, site) for site in sites}
        share = 1.0 if is_eagle else _HERON_SHARE
        changes["charge_parity"] = {site: share * self._parity_shift(site) for site in qubits}
        return replace(steady, **changes)

    def _scaled(self, name: str, values: Mapping[Site, float]) -> dict[Site, float]:
        scaled = {site: value * self._factor(name, site, _SCATTER[name]) for site, value in values.items()}
        if name == "t1":
            return scaled
        # At one half a part is dead, and a working one does not wander beyond that.
        return {site: min(value, max(values[site], 0.5)) for site, value in scaled.items()}

    def _t2(self, site: Site, steady: Planted, t1: Mapping[Site, float]) -> float:
        """From 1/T2 = 1/(2 T1) + 1/Tφ, in which T1 and the pure dephasing time Tφ wander apart."""
        pure = max(1 / steady.t2[site] - 0.5 / steady.t1.get(site, np.inf), 0.0)
        return 1 / (0.5 / t1.get(site, np.inf) + pure * self._factor("t2", site, _DEPHASING_SCATTER))

    def _mistuning(self, name: str, site: Site) -> float:
        """What the last retuning left, and what has been added since."""
        allan = _ANGLE_ALLAN.get(name) or _log_uniform(*_FREQUENCY_ALLAN, self._size_rank(name, site))
        retuned = self.last_retuning
        number = int(retuned // _RETUNING_PERIOD) + 1
        left = _AFTER_RETUNING[name] * generator(self.seed, f"retuned {name}", number, *site).normal()
        since = self._noise(name, site) - replace(self, seconds=retuned)._noise(name, site)
        return left + allan * _RMS_PER_ALLAN * since

    def _parity_shift(self, site: Site) -> float:
        """ν |cos 2πn|, for an offset charge n that wanders by about one Cooper pair.

        The median of the cosine is 1/√2, and the sizes are drawn to have the measured quartiles.
        """
        size = sqrt(2) * _log_uniform(*_EAGLE_PARITY, 2 * self._size_rank("charge", site) - 0.5)
        return size * abs(cos(2 * pi * self._noise("charge", site)))

    def _size_rank(self, name: str, site: Site) -> float:
        """From 0 for the quietest qubit to 1 for the noisiest."""
        return generator(self.seed, f"size of {name}", *site).random()

    def _factor(self, name: str, site: Site, scatter: float) -> float:
        return exp(scatter * self._noise(name, site))

    def _noise(self, name: str, site: Site) -> float:
        rates, phases = _tones(self.seed, name, site)
        return sqrt(2 / _TONES) * float(np.cos(rates * self.seconds + phases).sum())

    def _retuning_in(self, period: int) -> float:
        return round(
            _RETUNING_PERIOD * (period + 0.999 * generator(self.seed, "retuning", period + 1).random())
        )


def _log_uniform(low: float, high: float, rank: float) -> float:
    return low * (high / low) ** rank


@lru_cache(maxsize=4096)
def _tones(seed: int, name: str, site: Site) -> tuple[Floats, Floats]:
    """The angular frequencies and the phases of one quantity's noise, with a tone in each of K bands."""
    rng = generator(seed, f"tones of {name}", *site)
    ranks = (np.arange(_TONES) + rng.random(_TONES)) / _TONES
    return 2 * pi / _SLOWEST * (_SLOWEST / _FASTEST) ** ranks, rng.uniform(0, 2 * pi, _TONES)
