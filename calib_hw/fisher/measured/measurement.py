"""What every ``[fisher]`` method takes and gives: its counts, and a measured quantity with its error bar."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import stdtrit

from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Sweep
from calib_hw.data.experiment import AUXILIARY, Setting
from calib_hw.data.tally import Tally
from calib_hw.fisher.measured.certificate import Certificate, angle_allowance
from calib_hw.fisher.measured.methods import MIN_SHOTS
from calib_hw.fisher.measured.readout_mitigation import ReadoutCalibration
from calib_hw.wording import with_error

Kind = Literal["lower bound", "pure-state estimate", "estimate"]
Shape = Literal["matrix", "direction", "squeezing"]
# A setting without its shots: a circuit's name, and its parameters' values.
Point = tuple[str, tuple[float, ...]]
SHIFTED = "shifted"
# The auxiliary circuits in which all qubits are read as 0, and as 1.
ALL_BITS = f"{AUXILIARY}zeros_", f"{AUXILIARY}ones_"
# Those that run compute-and-reverse on the sensor's own qubits, and on both copies of a two-copy test.
REVERSED_SENSOR = f"{AUXILIARY}sensor"
REVERSED_COPIES = f"{AUXILIARY}copies_"
MITIGATION_NOTE = (
    "It assumes that readout errors are independent from qubit to qubit, and that the calibration's own "
    "states were prepared without error."
)


@dataclass(frozen=True, eq=False)
class JobCounts:
    """All of a job's counts for one copy of the sensor, and what their analysis must know of the run.

    Attributes:
        tally: A row for each of ``settings``.
        wiring: For each compiled circuit, the physical qubit that each bit reads.
        sweep: Where the counts came from, and the tolerance of their angles.
        noisy: False on the ideal simulator, whose qubits are all alike.
        copies: How many copies ran, all of which a certificate allows for.
        seed: For the analyses that split the shots.
    """

    settings: Sequence[Setting]
    tally: Tally
    wiring: Mapping[str, list[int]]
    sweep: Sweep
    noisy: bool
    copies: int = 1
    seed: int = 0

    def at(self, points: Iterable[Point]) -> Tally | None:
        """A row for each point, or None unless all of them have shots enough."""
        rows = np.array([self._rows.get(Setting(*point, 0).key, -1) for point in points])
        return None if rows.min() < 0 else self.tally.select(rows)

    @cached_property
    def readout(self) -> ReadoutCalibration:
        runs = [
            (setting.circuit, prepared, tally)
            for setting in self.settings
            if (prepared := _prepared_bit(setting)) is not None
            and (tally := self.at([(setting.circuit, setting.values)]))
        ]
        return ReadoutCalibration.of(runs, self.wiring)

    @cached_property
    def _rows(self) -> dict[object, int]:
        return {self.settings[row].key: row for row in np.flatnonzero(self.tally.shots >= MIN_SHOTS).tolist()}


def first_entries(entries: Sequence[str], most: int) -> str:
    """Such as ``1.0; 2.0; ...``. A lone entry stays the `Amount` that it is."""
    if len(entries) == 1:
        return entries[0]
    return "; ".join([*entries[:most], "..."] if len(entries) > most else entries)


def _prepared_bit(setting: Setting) -> int | None:
    """The bit on every qubit, for a setting that calibrates the readout."""
    if setting.circuit == "readout":
        return int(setting.values[0] > 0)
    return next((bit for bit, name in enumerate(ALL_BITS) if setting.circuit.startswith(name)), None)


@dataclass(frozen=True, eq=False)
class Measurement:
    """What one method found.

    Attributes:
        quantity: What was measured, in words.
        kind: A lower bound on the prepared state's quantum Fisher information F; an estimate of F that
            assumes a pure state, and may err either way otherwise; or an estimate of something else.
        value: Shape (p, p) in the order of the circuit's parameters, or (1, 1) for a single number.
        stderr: The standard error of each entry.
        shots: How many it took.
        notes: Its assumptions, and what the counts show about them.
        shape: Whether ``value`` is a matrix over the parameters, vᵀFv along the job's direction, or ξ².
        freedom: The degrees of freedom of ``stderr``, where it comes from the scatter of a few samples.
        slack: How much further the interval reaches on one side, where ``value`` tends to fall short.
    """

    quantity: str
    kind: Kind
    value: Floats
    stderr: Floats
    shots: int
    notes: tuple[str, ...] = ()
    shape: Shape = "matrix"
    freedom: float = np.inf
    slack: Floats | float = 0.0

    @property
    def low(self) -> Floats:
        """The lower end of each entry's 95% interval."""
        return self._end(0.025, np.minimum(self.slack, 0))

    @property
    def high(self) -> Floats:
        """The upper end of each entry's 95% interval."""
        return self._end(0.975, np.maximum(self.slack, 0))

    def allowing_for_angle(self, sweep: Sweep) -> Measurement:
        """A lower bound for each programmed radian, as one for each true radian if that is possible."""
        allowance = angle_allowance(sweep)
        if self.kind != "lower bound" or (factor := allowance.factor) == 1:
            return self
        if factor is None:
            return replace(self, kind="estimate", notes=(*self.notes, f"It is no bound: {allowance.reason}."))
        notes = (*self.notes, f"It is multiplied by {factor:.3f}, and assumes that {allowance.reason}.")
        value, stderr, slack = factor * self.value, factor * self.stderr, factor * self.slack
        return replace(self, value=value, stderr=stderr, slack=slack, notes=notes)

    def diagonal(self, most: int) -> str:
        """The first entries of the diagonal with their errors, as text."""
        return first_entries([*map(with_error, self.value.diagonal(), self.stderr.diagonal())], most)

    def summary(self) -> dict[str, Any]:
        """For JSON."""
        arrays = {name: getattr(self, name).tolist() for name in ("value", "stderr", "low", "high")}
        words = {"quantity": self.quantity, "kind": self.kind, "shape": self.shape}
        return {**words, **arrays, "shots": self.shots, "notes": list(self.notes)}

    def _end(self, quantile: float, slack: Floats) -> Floats:
        """value + t · stderr + slack, for Student's t at this quantile."""
        end = self.value + stdtrit(self.freedom, quantile) * self.stderr + slack
        # The true diagonal is never negative, though an unbiased estimate of it can be.
        np.fill_diagonal(end, np.maximum(end.diagonal(), 0))
        return end


@dataclass(frozen=True, eq=False)
class Finding:
    """A method's measurement, any that come with it (by the suffix of their name), and its certificate."""

    measurement: Measurement
    others: Mapping[str, Measurement] = field(default_factory=dict)
    certificate: Certificate | None = None
