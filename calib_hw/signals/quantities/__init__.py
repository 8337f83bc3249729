"""The quantities that a signal job can measure. Each is a module here that defines a ``QUANTITY``."""

from importlib import import_module

from calib_hw.signals.quantities.base import Quantity

_MODULES = (
    "detuning",
    "t1",
    "t2",
    "readout",
    "sx_error",
    "cz_error",
    "zz",
    "sx_angle",
    "cz_phase",
    "circuit",
)

_DEFINED: list[Quantity] = [import_module(f"{__name__}.{module}").QUANTITY for module in _MODULES]
QUANTITIES = {quantity.name: quantity for quantity in _DEFINED}
