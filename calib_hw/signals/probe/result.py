"""What a probe found of a signal, and how its sensitivity compares with that of unentangled qubits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from calib_hw.calibration.accuracy.information_and_gain import Gain
from calib_hw.data.signal import Signal
from calib_hw.data.store.store import Store
from calib_hw.likelihood.likelihood import Z_95
from calib_hw.signals.probe.baseline import Baseline
from calib_hw.signals.probe.phases import CalibratedProbe, Phase
from calib_hw.signals.probe.strategy import ProbeStrategy
from calib_hw.signals.readings import Reading
from calib_hw.signals.result import SignalResult
from calib_hw.signals.values import Value

_LENGTHS = np.geomspace(1 / 30, 1, 30)  # that unentangled qubits may choose from, as shares of the probe's


@dataclass(frozen=True, eq=False, repr=False)
class ProbeResult(SignalResult):
    """Its one target is all the probe's qubits, and its value is their mean signal.

    Attributes:
        unentangled: What each of those qubits found alone, while the others ran too.
        sensor: The probe's sweeps and calibration. None if they show no fringe.
        baseline: The same qubits unentangled, with no two neighbours running together.
        radians: The phase that one unit of the signal gives each qubit.
    """

    unentangled: SignalResult
    sensor: CalibratedProbe | None
    baseline: Baseline
    radians: float

    @classmethod
    def of(cls, store: Store, signal: Signal, shards: Sequence[int]) -> ProbeResult:
        strategy = ProbeStrategy(signal)
        strategy.read(store, shards)
        return cls.from_strategy(strategy)

    @classmethod
    def from_strategy(cls, strategy: ProbeStrategy) -> ProbeResult:
        """From the rounds that it has read."""
        signal, alone, name = strategy.signal, strategy.unentangled, strategy.signal.quantity
        output = alone.quantity.outputs[name]

        def reading(phase: Phase) -> Reading:
            value, stderr = phase.value / strategy.radians, np.sqrt(phase.variance) / abs(strategy.radians)
            value -= output.period * np.round(value / output.period) if output.period else 0
            ends = value - Z_95 * stderr, value + Z_95 * stderr
            return Reading({}, {name: Value(value, stderr, *ends, output.unit, phase.reason, phase.widening)})

        return cls(
            replace(signal, targets=(tuple(chain(*signal.targets)),), groups=((0,),)),
            replace(alone.quantity, outputs={name: output}),
            [each.whole for each in strategy.rounds],
            [list(map(reading, strategy.phases))],
            SignalResult(signal, alone.quantity, alone.rounds, alone.readings),
            strategy.sensor,
            strategy.baseline,
            strategy.radians,
        )

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """The standard error from one shot, and from one second of shots, of a signal that is nearly known.

        The rows are the ``probe`` and the ``unentangled`` qubits, which may take any length up to the
        probe's. ``relative_error`` is that of both columns. It is empty unless the probe's value is ok.
        """
        signal, fits = self.signal, [fit for own in self.unentangled.readings for fit in own[0].fits.values()]
        if not (self.sensor and signal.probe and self.table.ok.all()):
            return pd.DataFrame()
        response, best = self.sensor.calibration.response, [self.sensor.best_angle]
        [scan] = self.quantity.scans.values()
        lengths = scan.rounded(signal.longest * _LENGTHS)
        heights = np.array([fit.parameters["amplitude"].value for fit in fits if fit])
        fisher, variance = self.baseline.fisher(heights, lengths / signal.longest)
        k = np.argmax(fisher * lengths**2 / (signal.shot_seconds + signal.unit_seconds * lengths))
        rows = {
            "probe": (
                signal.longest,
                signal.probe.shot_seconds,
                *response.fisher(best),
                *response.fisher_stderr(best),
            ),
            "unentangled": (lengths[k], signal.shot_seconds, fisher[k], np.sqrt(variance[k])),
        }
        length, seconds, information, stderr = np.transpose([*rows.values()])
        per_shot = signal.longest / (length * abs(self.radians) * np.sqrt(information))
        columns = {
            "length": length,
            "per_shot": per_shot,
            "per_root_second": per_shot * np.sqrt(seconds + signal.unit_seconds * length),
            "relative_error": stderr / information / 2,
        }
        return pd.DataFrame(columns, index=list(rows))

    @property
    def gain(self) -> Gain | None:
        """How many times longer the unentangled qubits would need for the probe's precision."""
        if (table := self.sensitivity).empty:
            return None
        probe, unentangled = table.per_root_second
        return Gain((unentangled / probe) ** 2, 2 * float(np.hypot(*table.relative_error)), 1, False, ())

    def summary(self) -> dict[str, Any]:
        gain = self.gain and {key: getattr(self.gain, key) for key in ("value", "stderr", "significant")}
        return super().summary() | {"sensitivity": self.sensitivity.to_dict("index"), "gain": gain}


def signal_result(store: Store, signal: Signal, shards: Sequence[int]) -> SignalResult:
    """From the shards at these positions, with a probe or without."""
    return (ProbeResult if signal.probe else SignalResult).of(store, signal, shards)
