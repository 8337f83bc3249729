"""The drifts that a sensor takes for a change of θ, which only shots at known angles reveal."""

import numpy as np
from scipy import sparse

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats
from calib_hw.data.tally import Readout, are_bitstrings

# A drift is hidden if its square along the response is this many times its square across: the bias then
# reaches about five standard errors before the counts are flagged.
_HIDDEN = 2.0


def blind_spots(calibration: Calibration) -> tuple[str, ...]:
    """The drifts that would bias this sensor's estimates without raising a flag, in sentences."""
    response, name = calibration.response, " or ".join(calibration.sweep.names)
    how = ": use 'measure'" * (calibration.sweep.source != "imported")
    remedy = f"Only fresh shots at a known {name} reveal that{how}."
    if len(response.circuits) > 1 or len(calibration.domain) > 1:
        return (f"A drift that mimics a change of {name}, such as an offset, raises no flag. {remedy}",)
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
    to_new = change.sum(axis=1) ** 2 / response.unseen
    whole = (change**2 / response.probabilities(theta)).sum(axis=1) + to_new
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
