"""Numbers as they stand in sentences."""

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
