"""Whether a calibration still holds, by fresh shots at known angles; and the drifts that only they reveal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import chdtrc

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.inference.goodness_of_fit import misfit_p_value
from calib_hw.calibration.inference.intervals import Estimate
from calib_hw.calibration.inference.likelihood import Likelihood
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats
from calib_hw.data.formats.objects import count_matrix
from calib_hw.data.tally import Readout, are_bitstrings
from calib_hw.errors import InputError
from calib_hw.wording import chance

CHECK_LEVEL = 0.01
# A drift is hidden if its square along the response is this many times its square across: the bias then
# reaches about five standard errors before the counts are flagged.
_HIDDEN = 2.0


@dataclass(frozen=True, eq=False)
class Check:
    """Fresh counts at n known angles, against what the calibration expects there.

    Attributes:
        theta: The known angles, shape (n,).
        estimate: What the calibration makes of the counts.
        errors: How far the counts lie from each known angle, in standard errors, shape (n,). This is the
            signed root of the likelihood ratio, which holds at the ends of the range and on other branches.
        p_value: The chance that a sound calibration does this badly.
        statement: The finding, in words.
    """

    theta: Floats
    estimate: Estimate
    errors: Floats
    p_value: float
    statement: str

    @property
    def holds(self) -> bool:
        return self.p_value >= CHECK_LEVEL


def checkable_angles(calibration: Calibration, theta: ArrayLike) -> Floats:
    """The known angles, moved by whole periods onto the sweep. Call it before spending shots on them.

    Raises:
        InputError: If the calibration says nothing about one of them.
    """
    angles, (low, high) = np.atleast_1d(np.asarray(theta, dtype=float)), calibration.response.span
    slack = 1e-3 * (high - low)
    outside = ~((angles >= low - slack) & (angles <= high + slack))
    moved = np.where(outside, low + (angles - low) % (calibration.sweep.period or np.nan), angles)
    if (unknown := ~(moved <= high + slack)).any():
        raise InputError(
            f"The calibration says nothing about {calibration.sweep.name} = {angles[unknown][0]:.4g}; "
            f"choose values from {low:.4g} to {high:.4g}."
        )
    return moved


def check_calibration(calibration: Calibration, theta: ArrayLike, counts: Any) -> Check:
    """Test a calibration on one count vector for each known angle in ``theta``."""
    response, known = calibration.response, checkable_angles(calibration, theta)
    matrix, unseen = count_matrix(counts, calibration.outcomes, calibration.sweep.readout)
    filled = np.count_nonzero(matrix.sum(axis=1) + unseen)
    if not len(matrix) == filled == len(known):
        raise InputError(
            f"There are {len(known)} angles for {filled} count vectors with shots; give one each."
        )
    low, high = calibration.theta_range
    peak = Likelihood(response, (low, high)).peak(matrix)
    for row in np.flatnonzero((known < low) | (known > high)):
        reach = np.clip(known[row] + np.array([-1, 1]) * (high - low) / 8, *response.span)
        peak[row] = Likelihood(response, (reach[0], reach[1])).peak(matrix[[row]])[0]
    ratios = np.maximum(
        2 * (matrix * np.log(response.probabilities(peak) / response.probabilities(known))).sum(axis=1), 0
    )
    inflation = matrix.sum(axis=1) * response.excess_variance(known)
    errors = np.sign(peak - known) * np.sqrt(ratios / (1 + inflation))

    misfits = misfit_p_value(response, matrix, unseen, known, fitted=False)
    tests = [misfits.min() * len(known)]
    if len(calibration.outcomes) > 2:
        tests.append(chdtrc(1, (errors**2).max()) * len(known))
    if len(known) > 1:
        # All angles at once. They share the calibration's error, so it is counted as fully correlated.
        tests.append(chdtrc(len(known), ratios.sum() / (1 + inflation.sum())))
    p_value = float(min(min(tests) * len(tests), 1))

    asked, worst = np.atleast_1d(np.asarray(theta, dtype=float)), np.abs(errors).argmax()
    largest = f"{abs(errors[worst]):.1f} standard errors, at {calibration.sweep.name} = {asked[worst]:.4g}"
    if p_value >= CHECK_LEVEL:
        statement = f"The calibration still holds ({chance(p_value)}): the largest error is {largest}."
    else:
        cause = (
            f"it is off by {largest}" if abs(errors[worst]) > 2.5 else "the counts do not match its response"
        )
        statement = f"The calibration no longer holds ({chance(p_value)}): {cause}. Calibrate again."
    estimate = calibration.estimate(counts)
    strays = np.abs(estimate.theta - peak) * np.sqrt(
        matrix.sum(axis=1) * response.fisher(peak) / (1 + inflation)
    )
    if (strays * ((known >= low) & (known <= high)) > 2).any():
        statement += (
            f" That tests the response. At these shots '{calibration.method}' adds an error of its own, "
            "which 'mle' would not."
        )
    return Check(asked, estimate, errors, p_value, statement)


def blind_spots(calibration: Calibration) -> tuple[str, ...]:
    """The drifts that would bias this sensor's estimates without raising a flag, in sentences."""
    response, name = calibration.response, calibration.sweep.name
    how = ": use 'measure'" * (calibration.sweep.source != "imported")
    remedy = f"Only fresh shots at a known {name} reveal that{how}."
    if len(calibration.outcomes) == 2:
        return (f"With two outcomes, any drift of the device passes for a change of {name}. {remedy}",)
    theta = np.linspace(*calibration.theta_range, 23)[1:-1]
    probabilities = response.probabilities(theta)
    drifts = {"a loss of contrast": probabilities.mean(axis=0) - probabilities}
    if flips := _bit_flips(calibration.outcomes, calibration.sweep.readout):
        down, up = (probabilities @ flip - probabilities * rate for flip, rate in flips)
        drifts |= {
            "a change in 1→0 readout error": down,
            "a change in readout error that is equal both ways": down + up,
        }
    hidden = [f"an offset of {name}"]
    hidden += [drift for drift, change in drifts.items() if _is_hidden(response, theta, change)]
    listed = ", ".join(hidden[:-1]) + " or " * (len(hidden) > 1) + hidden[-1]
    return (f"This sensor cannot tell {listed} from a change of {name}, and raises no flag. {remedy}",)


def _is_hidden(response: Response, theta: Floats, change: Floats) -> bool:
    """Whether this change of the probabilities (n, D) follows the response at a third of the angles."""
    along = (change * response.scores(theta)).sum(axis=1) ** 2 / response.fisher(theta)
    # What the change does not keep among the known outcomes goes to new ones, which are flagged.
    whole = (change**2 / response.probabilities(theta)).sum(axis=1) + change.sum(
        axis=1
    ) ** 2 / response.unseen
    return bool(np.mean(along > _HIDDEN * (whole - along)) > 1 / 3)


def _bit_flips(outcomes: tuple[str, ...], readout: Readout) -> list[tuple[sparse.csr_array, Floats]]:
    """For 1→0 and for 0→1: the rates (D, D) from outcome to outcome, and the whole rate out of each (D,)."""
    size = len(outcomes)
    if readout == "excitation":
        ones = np.arange(size, dtype=float)
        down = sparse.diags_array(ones[1:], offsets=-1, format="csr")
        return [(down, ones), (down[::-1, ::-1], ones[::-1])]
    if not are_bitstrings(np.array(outcomes)):
        return []
    column = {outcome: position for position, outcome in enumerate(outcomes)}
    down = sparse.lil_array((size, size))
    for row, bits in enumerate(outcomes):
        for position in range(len(bits)):
            if bits[position] == "1" and (flipped := f"{bits[:position]}0{bits[position + 1 :]}") in column:
                down[row, column[flipped]] = 1
    ones = np.array([bits.count("1") for bits in outcomes], dtype=float)
    return [(down.tocsr(), ones), (down.T.tocsr(), len(outcomes[0]) - ones)]
