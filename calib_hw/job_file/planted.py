"""The [backend.planted] table: known errors in a simulated device, for a rehearsal to find."""

import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from calib_hw.data.arrays import Floats
from calib_hw.data.planted import Planted, Site, site_name, site_named
from calib_hw.errors import InputError
from calib_hw.job_file.base import JobTable
from calib_hw.job_file.quantities import Duration, Unit, parse_quantity

# One value for all, {"from": low, "to": high} for a uniform spread, or values by the name of a qubit or pair.
Values = float | dict[str, float]

_HOUR = 3600.0
# Seconds. The random walk has detail on each of these scales, from over a century down to a millisecond.
_WALK_SCALES = 2.0 ** np.arange(32, -11, -1)


def _values(given: Any, unit: Unit, width: int = 1) -> Values:
    """As `Values`, on sites of ``width`` qubits."""
    example = "{ 0 = ..., 5 = ... }" if width == 1 else "{ 0-1 = ..., 5-6 = ... }"
    remedy = f"give one value for all, a spread as {{ from = ..., to = ... }}, or each its own as {example}."
    if isinstance(given, list | tuple):
        raise InputError(f"A list does not say which qubits are meant; {remedy}")
    if not isinstance(given, Mapping):
        return parse_quantity(given, unit)
    if {str(key).lower() for key in given} == {"from", "to"}:
        return {key.lower(): parse_quantity(value, unit) for key, value in given.items()}
    by_site = {}
    for key, value in given.items():
        qubits = re.fullmatch(r"\(?(\d{1,4})(?:\s*[-,]\s*(\d{1,4}))?\)?", str(key).strip())
        site = {int(qubit) for qubit in qubits.groups() if qubit} if qubits else set()
        if len(site) != width:
            raise InputError(f"{key!r} is not a {'qubit' if width == 1 else 'pair of qubits'}; {remedy}")
        if (name := site_name([*site])) in by_site:
            raise InputError(f"{name} is given twice; keep one.")
        by_site[name] = parse_quantity(value, unit)
    return by_site


Frequencies = Annotated[Values, BeforeValidator(partial(_values, unit="Hz"))]


class Jump(JobTable):
    """A sudden and lasting change of the detuning, at a time since the run began."""

    at: Annotated[Duration, Field(ge=0)]
    by: Frequencies


class PlantedTable(JobTable):
    """The four quantities of `Planted`, and how the detuning changes while the run lasts.

    Attributes:
        drift: A steady change, in Hz per second.
        random_walk: The RMS change in an hour, in Hz. Each qubit walks by itself.
    """

    detuning: Frequencies = 0.0
    zz: Annotated[Values, BeforeValidator(partial(_values, unit="Hz", width=2))] = 0.0
    sx_angle: Annotated[Values, BeforeValidator(partial(_values, unit="rad"))] = 0.0
    cz_phase: Annotated[Values, BeforeValidator(partial(_values, unit="rad", width=2))] = 0.0
    drift: Annotated[Values, BeforeValidator(partial(_values, unit="Hz/s"))] = 0.0
    random_walk: Frequencies = 0.0
    jumps: tuple[Jump, ...] = ()

    @property
    def drifts(self) -> bool:
        return bool(self.drift or self.random_walk or self.jumps)

    def named_sites(self) -> Iterator[Site]:
        """The qubits and pairs that are given values of their own."""
        for values in (*vars(self).values(), *(jump.by for jump in self.jumps)):
            if isinstance(values, dict) and "from" not in values:
                yield from map(site_named, values)

    def at(self, seconds: float, qubits: Collection[int], pairs: Collection[Site], *, seed: int) -> Planted:
        """The values on these qubits and pairs, that long after the run began.

        What the seed draws for a qubit depends neither on the other qubits nor on the times asked for before.
        """

        def on(site: Site, key: str, values: Values | None = None) -> float:
            values = getattr(self, key) if values is None else values
            if not isinstance(values, dict):
                return values
            if "from" not in values:
                return values.get(site_name(site), 0.0)
            return values["from"] + (values["to"] - values["from"]) * _generator(seed, key, *site).random()

        walk = _wiener_process(seconds, max(qubits) + 1, seed) / np.sqrt(_HOUR)

        def detuning(site: Site) -> float:
            jumps = [
                on(site, f"jump {k}", jump.by) for k, jump in enumerate(self.jumps) if jump.at <= seconds
            ]
            walked = on(site, "random_walk") * float(walk[site])
            return on(site, "detuning") + on(site, "drift") * seconds + walked + sum(jumps)

        return Planted(
            detuning={(qubit,): value for qubit in qubits if (value := detuning((qubit,)))},
            zz={pair: value for pair in pairs if (value := on(pair, "zz"))},
            sx_angle={(qubit,): value for qubit in qubits if (value := on((qubit,), "sx_angle"))},
            cz_phase={pair: value for pair in pairs if (value := on(pair, "cz_phase"))},
        )


def _generator(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *numbers])


def _wiener_process(seconds: float, walkers: int, seed: int) -> Floats:
    """W(t), of variance t, by Lévy's construction, which gives the value at any time without those before.

    W(t) is a straight line plus, for each scale w, a row of tents of width w and of height √w/2 · N(0, 1).
    """
    position = seconds / np.sqrt(_WALK_SCALES[0]) * _generator(seed, "line").standard_normal(walkers)
    for level, width in enumerate(_WALK_SCALES):
        tent, within = divmod(seconds / width, 1)
        heights = _generator(seed, "tent", level, int(tent)).standard_normal(walkers)
        position += np.sqrt(width) * min(within, 1 - within) * heights
    return position
