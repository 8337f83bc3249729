"""Numbers as they stand in sentences."""

import numpy as np

from calib_hw.data.domain import Sweep


def chance(p_value: float) -> str:
    """A p-value. The approximations behind it do not reach far into the tail."""
    return "p < 1e-6" if p_value < 1e-6 else f"p = {p_value:.2g}"


def with_unit(amount: str, sweep: Sweep) -> str:
    """An amount of the swept quantity, which may have no unit."""
    return f"{amount} {sweep.unit}".rstrip()


def about_shots(shots: float) -> str:
    """A number of shots that is known only roughly."""
    return f"about {max(float(f'{shots:.2g}'), 1):,.0f} shots"


def with_error(value: float, stderr: float) -> str:
    """Such as ``7.28 ± 0.18``, with two digits of the error."""
    if 1e5 < abs(value) < np.inf or 1e-12 < stderr < abs(value) < 1e-3:
        power = int(np.floor(np.log10(abs(value))))
        return f"({with_error(value / 10**power, stderr / 10**power)})e{power}"
    if not 1e-5 < stderr < np.inf:
        return f"{value:z.5g} ± {stderr:.2g}"
    decimals = max(0, 1 - int(np.floor(np.log10(stderr))))
    return f"{value:z.{decimals}f} ± {stderr:.{decimals}f}"
