"""The largest sweeps whose analysis fits in 6 GB. `run` and `plan` check them before any shot is taken."""

from __future__ import annotations

import math

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Sweep
from calib_hw.errors import InputError

# The likelihood and the network's training set hold thousands of rows, each with a number for every outcome.
MAX_OUTCOMES = 8192
# Of points times outcomes, and of a response's table. A fit holds a dozen arrays of each size at once.
MAX_FITTED_CELLS, MAX_TABLE_CELLS = 4_200_000, 10_000_000
# Each model of a fit holds a K × K covariance for every outcome. This many numbers take 0.3 GB.
_MAX_COVARIANCE_CELLS = 41_000_000
# A fit's time grows as K³.
_MAX_COLUMNS = 200
MAX_PERIODS = 1000
_MERGE = "merge outcomes with the readout 'excitation' or 'parity'"


def max_columns(outcomes: int, most: int = _MAX_COLUMNS) -> int:
    """The most columns K that a basis may have: ``most``, or fewer where memory requires it."""
    return min(most, math.isqrt(_MAX_COVARIANCE_CELLS // outcomes))


def check_sweep_size(points: int, outcomes: int) -> None:
    """Refuse a sweep that has, or may come to have, too many outcomes or points to be fitted."""
    if outcomes > MAX_OUTCOMES:
        raise InputError(
            f"The readout gives up to {outcomes:,} different outcomes, and a calibration takes at most "
            f"{MAX_OUTCOMES:,}, the bitstrings of 13 qubits; {_MERGE}, or measure fewer qubits."
        )
    if points * outcomes > MAX_FITTED_CELLS:
        raise InputError(
            f"{points:,} points of up to {outcomes:,} outcomes exceed the {MAX_FITTED_CELLS:,} counts that a "
            f"calibration takes; sweep at most {MAX_FITTED_CELLS // outcomes:,} points, or {_MERGE}."
        )


def check_periods(theta: Floats, sweep: Sweep) -> None:
    """Refuse points that span so many periods that a unit must be wrong."""
    if sweep.period and (periods := np.ptp(theta) / sweep.period) > MAX_PERIODS:
        raise InputError(
            f"The sweep covers {periods:,.0f} periods, and the limit is {MAX_PERIODS:,}; check that the "
            f"period is in the unit of {sweep.name}."
        )


def check_fit_size(outcomes: int, *, columns: int = 0, nodes: int = 0) -> None:
    """Refuse a response with too many fringes to be fitted, or tabulated, for all its outcomes."""
    if columns > max_columns(outcomes) or nodes * outcomes > MAX_TABLE_CELLS:
        raise InputError(
            f"The sweep has too many fringes to follow {outcomes:,} outcomes through them all; {_MERGE}."
        )
