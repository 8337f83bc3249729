"""Whether a response closes on itself without meeting itself on the way, so that θ is a point on a circle."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from calib_hw.calibration.inference.branches import DEPTH, NEAR, confusable, fisher_path
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Axis, Range
from calib_hw.likelihood.likelihood import Likelihood

_POINTS = 513
# In expected periods: the shortest sweep that is extrapolated to a whole turn, and the longest such turn.
_SHORTEST, _LONGEST = 0.85, 1.08


def find_circle(response: BaseResponse, axis: Axis) -> Axis | None:
    """One whole turn from the start of ``axis``, or None.

    Its length is the expected period, or a whole fraction of that, if the counts agree. Otherwise it is
    where the response comes round, as for a sensor that turns too far.
    """
    within, stated = axis.range, _expected_period(axis)
    theta = np.linspace(*within, 4 * _POINTS)
    points, arc = fisher_path(response, theta)
    back = (arc > 1) & (np.linalg.norm(points - points[0], axis=1) < NEAR)
    if not back.any():
        return None
    first = int(back.argmax())
    last = first + int(np.r_[back[first:], False].argmin())
    start = response.probabilities(theta[:1])
    [end] = Likelihood(response, (theta[first - 1], theta[min(last, len(theta) - 1)])).mean_peak(start)
    turns = [end - theta[0]]
    if stated:
        turns.insert(0, stated / max(round(stated / turns[0]), 1))
    for turn in turns:
        circle = within[0], within[0] + turn
        if turn <= np.ptp(within) * (1 + 1e-9) and _closes(response, circle):
            found = replace(axis.over(*circle), period=float(turn))
            return found if _meets_itself_nowhere(response, circle) else None
    return None


def closed_if_possible(response: Any, data: Dataset) -> Any:
    """The response extrapolated to a whole turn, if the sweep stops just short of one that is a circle."""
    [axis] = data.sweep.domain(data.measured().theta).axes
    period = _expected_period(axis)
    # One circuit of two outcomes can only go back the way it came.
    if not period or len(response.outcomes) < 3 or not _SHORTEST <= axis.width / period < _LONGEST:
        return response
    if response.flat or find_circle(response, axis):
        return response
    further = axis.over(axis.low, axis.low + _LONGEST * period)
    circle = find_circle(response.refit(data, further.range), further)
    return response.refit(data, circle.range) if circle and circle.high > axis.high else response


def _expected_period(axis: Axis) -> float | None:
    return axis.period or (2 * np.pi if axis.unit == "rad" else None)


def _closes(response: BaseResponse, circle: Range) -> bool:
    """Whether the two ends differ by no more than the calibration's error in each of its D − 1 directions."""
    ends = np.array(circle)
    variance = (len(response.outcomes) - 1) * response.calibration_variance(ends).sum()
    return bool(fisher_path(response, ends)[1][-1] < DEPTH * np.sqrt(variance) + 1e-4)


def _meets_itself_nowhere(response: BaseResponse, circle: Range) -> bool:
    theta = np.linspace(*circle, _POINTS)
    points, arc = fisher_path(response, theta)
    straight = np.sqrt(np.maximum(8 - 2 * points @ points.T, 0))  # every point has the length 2
    along = np.abs(arc[:, None] - arc)
    variance = response.calibration_variance(theta)
    return not confusable(
        straight, np.minimum(along, arc[-1] - along), np.minimum.outer(variance, variance)
    ).any()
