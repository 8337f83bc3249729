"""The error in a ZZ shift from shots in which the partner decayed, and was then misread as excited.

Such a shot has gathered only part of the phase, so it pulls the shift towards zero. If a share r of decayed
partners is misread, then kept − r · set aside are the counts without them. The shortest circuits show how
often an excited partner is misread, and the opposite mistake is rarer, since a qubit relaxes while it is
read. So r lies between zero and that rate, and the interval is made to span both.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from calib_hw.data.arrays import Ints
from calib_hw.likelihood.likelihood import Z_95
from calib_hw.models.result import Fit

_SHORT = 3.0  # µs, in which hardly any partner decays


def allowing_for_misread_partner(fit: Fit, set_aside: Ints) -> Fit:
    """``set_aside`` (n, 2) has the misses and hits at each point in which the partner read 0."""
    points, frequency = fit.curve.points, fit.parameters["frequency"]
    short = points.x <= _SHORT
    rate = min(set_aside[short].sum() / max(points.shots[short].sum(), 1), 0.5)
    purer = np.maximum(points.counts - rate * set_aside, 0.1)
    curve = replace(fit.curve, points=replace(points, shard_counts=purer[None]))
    held = np.array([not fit.parameters[name].stderr for name in curve.names])
    shift = float(curve.maximise(fit.theta[None], held[None])[0][0, 0]) - frequency.value
    low, high = frequency.low + min(shift, 0), frequency.high + max(shift, 0)
    spanning = replace(
        frequency, value=frequency.value + shift / 2, stderr=(high - low) / (2 * Z_95), low=low, high=high
    )
    return replace(fit, parameters=fit.parameters | {"frequency": spanning})
