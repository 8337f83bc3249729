"""Angles as people type them. The text is matched, never evaluated."""

import math
import re
from numbers import Real

from calib_hw.errors import InputError

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_ANGLE = re.compile(
    rf"(?P<sign>[+-])?\s*(?P<factor>{_NUMBER})?\s*(?:\*?\s*(?P<pi>(?:np\.|math\.)?pi|π)(?:\s*\*\s*(?P<times>{_NUMBER}))?)?"
    rf"\s*(?:/\s*(?P<divisor>{_NUMBER}))?\s*(?P<unit>deg|degrees|°|rad)?"
)


def parse_angle(value: str | float, *, scale: float = 1.0) -> float:
    """Radians from a number, or from text such as ``0.3``, ``pi/4``, ``-3*pi/8``, ``0.2π`` or ``45 deg``.

    A plain number, with no π and no unit, is multiplied by ``scale``.
    """
    if not math.isfinite(angle := angle_or_nan(value, scale=scale)):
        raise InputError(
            f"{value!r:.60} is not an angle; write a number or a multiple of pi, such as 3*pi/8."
        )
    return angle


def angle_or_nan(value: object, *, scale: float = 1.0) -> float:
    """As `parse_angle`, for callers that word their own refusal."""
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value) * scale if not isinstance(value, int) or abs(value) < 2**1000 else math.nan
    if not isinstance(value, str) or len(value) > 100:
        return math.nan
    match = _ANGLE.fullmatch(" ".join(value.lower().replace("−", "-").split()))
    if not match or not (match["factor"] or match["pi"]):
        return math.nan
    angle = float(match["factor"] or 1) * float(match["times"] or 1) * (math.pi if match["pi"] else 1)
    angle /= float(match["divisor"] or 1) or math.nan
    if match["unit"] not in (None, "rad"):
        angle = math.radians(angle)
    elif not (match["unit"] or match["pi"]):
        angle *= scale
    return -angle if match["sign"] == "-" else angle


def refuse_possible_degrees(value: object, remedy: str | None = None) -> None:
    """Refuse a bare whole number of 30 or more, which is common in degrees and rare in radians."""
    if re.fullmatch(r"\s*[+-]?\d{2,9}\s*", text := str(value)) and abs(int(text)) >= 30:
        remedy = remedy or f'write "{value} deg", or {value}.0 for radians'
        raise InputError(f"The angle {value} may be in degrees; {remedy}.")
