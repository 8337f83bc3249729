"""The drifts that a sensor takes for a change of θ, which only shots at known angles reveal."""

import numpy as np

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Floats
from calib_hw.likelihood.outcome_drift import bit_flips

# A drift is hidden if its square along the response is this many times its square across: the bias then
# reaches about five standard errors before the counts are flagged.
_HIDDEN = 2.0


def blind_spots(calibration: Calibration) -> tuple[str, ...]:
    """The drifts that would bias this sensor's estimates without raising a flag, in sentences."""
    response, name = calibration.response, " or ".join(calibration.sweep.names)
    how = "" if calibration.sweep.source == "imported" else ": use 'measure'"
    remedy = f"Only fresh shots at a known {name} reveal that{how}."
    if len(response.circuits) > 1 or len(calibration.domain) > 1:
        return (f"A drift that mimics a change of {name}, such as an offset, raises no flag. {remedy}",)
    if len(calibration.outcomes) == 2:
        return (f"With two outcomes, any drift of the device passes for a change of {name}. {remedy}",)
    theta = np.linspace(*calibration.theta_range, 23)[1:-1]
    probabilities = response.probabilities(theta)
    drifts = {"a loss of contrast": probabilities.mean(axis=0) - probabilities}
    flips, _ = bit_flips(calibration.outcomes, calibration.sweep.readout)
    if flips:
        up, down = (probabilities @ sum(generators) for generators in zip(*flips, strict=True))
        drifts |= {
            "a change in 1→0 readout error": down,
            "a change in readout error that is equal both ways": down + up,
        }
    hidden = [f"an offset of {name}"]
    hidden += [drift for drift, change in drifts.items() if _is_hidden(response, theta, change)]
    listed = hidden[0] if len(hidden) == 1 else f"{', '.join(hidden[:-1])} or {hidden[-1]}"
    return (f"This sensor cannot tell {listed} from a change of {name}, and raises no flag. {remedy}",)


def _is_hidden(response: BaseResponse, theta: Floats, change: Floats) -> bool:
    """Whether this change of the probabilities (n, D) follows the response at a third of the angles."""
    along = (change * response.scores(theta)).sum(axis=1) ** 2 / response.fisher(theta)
    whole = (change**2 / response.probabilities(theta)).sum(axis=1)
    return bool(np.mean(along > _HIDDEN * (whole - along)) > 1 / 3)
