"""The rounds of a signal job that has a probe: the sweeps, a first reading, and any later ones.

Beside the probe's settings, each round has those of an ordinary search on the same qubits, unentangled.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import gcd

import numpy as np

from calib_hw.calibration.calibration import calibrate
from calib_hw.calibration.response.fitting import fit_response
from calib_hw.data.experiment import FIRST_READING, Setting, wanted_shots
from calib_hw.data.signal import APART, PROBE, Signal, circuit_name
from calib_hw.data.store.store import Store
from calib_hw.data.tally import Tally
from calib_hw.errors import InputError
from calib_hw.models.formulas import TURN
from calib_hw.signals.probe.baseline import PHASES, Baseline
from calib_hw.signals.probe.counts import ProbeRound, read_probe_rounds
from calib_hw.signals.probe.phases import CalibratedProbe, Phase
from calib_hw.signals.quantities import MICRO
from calib_hw.signals.shot_schedule import reading_shots
from calib_hw.signals.strategy import Strategy

# Shares of the shots. The reference's error is in every reading, so it gets most. Without a second round,
# the first reading's share goes to the sweep.
_UNENTANGLED, _APART, _REFERENCE, _SWEEP, _FIRST_READING = 0.2, 0.1, 0.3, 0.2, 0.2
_MOST_PARTS = 250  # the first round is cut into parts of about this share of all shots, so its job is small
_POINTS_A_FRINGE, _LEAST_POINTS = 6, 24
_NO_RESPONSE = Phase(
    np.nan,
    np.nan,
    "The probe has no fringe left, so entanglement does not help here. Shorten 'longest', or use fewer "
    "qubits.",
)
_DISTORTED = (
    "The probe's qubits shift each other, as by ZZ, and that biases any probe but a GHZ state. Shorten "
    "'longest', or choose ghz."
)


class ProbeStrategy:
    """As `Strategy`, whose ``unentangled`` instance takes the qubits one by one.

    Attributes:
        phases: That of the search, and then of each later reading.
    """

    def __init__(self, signal: Signal) -> None:
        assert signal.probe is not None
        self.signal, self._probe = signal, signal.probe
        shots, rounds = int(_UNENTANGLED * signal.shots), min(signal.rounds, 2)
        self.unentangled = Strategy(replace(signal, shots=shots, rounds=rounds))
        self.rounds: list[ProbeRound] = []
        self._swept = _NO_RESPONSE
        self.phases: list[Phase] = []

    @property
    def radians(self) -> float:
        """The phase that a signal of one hertz, or of one radian a repetition, gives each qubit."""
        return self.signal.longest * (TURN * MICRO if self.signal.quantity == "detuning" else 1)

    def __call__(self, store: Store) -> tuple[tuple[Setting, ...], int]:
        self.read(store)
        return self.next_settings()

    def read(self, store: Store, shards: Sequence[int] | None = None) -> None:
        """Take in the rounds that are new, from all shards or from those at the given positions."""
        after = self.rounds[-1].whole.number if self.rounds else 0
        new = list(read_probe_rounds(store, self.signal, after=after, shards=shards))
        self.rounds += new
        if self.rounds[0].whole.number != 1:
            raise InputError(
                "A probe's readings build on its calibration; choose the first round's shards too."
            )
        self.unentangled.add(each.unentangled for each in new)
        later = [each for each in self.rounds if each.whole.is_reading]
        if new and not new[0].whole.is_reading:
            self.phases = [self._search_phase()]
        for number in range(len(self.phases), len(later) + 1):
            self.phases.append(self._reading(later[number - 1], self._coarse(number)))

    def next_settings(self) -> tuple[tuple[Setting, ...], int]:
        alone, _ = self.unentangled.next_settings()
        if not alone:
            return (), 0
        signal, number = self.signal, alone[0].round
        if number == 1:
            settings = self._first_round(alone)
        elif number < FIRST_READING:
            left = signal.shots - sum(each.whole.shots for each in self.rounds) - wanted_shots(alone).sum()
            settings = alone + self._probe_reading(max(left, alone[0].shots), number)
        else:
            settings = alone + self._probe_reading(reading_shots([signal.shots]), number)
        settings = _in_equal_parts(settings)
        search = signal.shots - wanted_shots(settings).sum() if number == 1 and signal.rounds > 1 else 0
        readings = signal.readings - max(number + 1 - FIRST_READING, 0)
        each_reading = sum(reading_shots([own.shots]) for own in (signal, self.unentangled.signal))
        return settings, int(search + readings * each_reading)

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline.of(self.rounds[0].apart)

    @property
    def is_distorted(self) -> bool:
        """Whether the qubits shift each other, in a probe whose response that does more than shift."""
        fits = [fit for own in self.unentangled.readings for fit in own[0].fits.values() if fit]
        if self._probe.is_ghz or len(fits) < len(self.signal.targets):
            return False
        return self.baseline.differs_from(fits, self.signal.longest)

    @cached_property
    def sensor(self) -> CalibratedProbe | None:
        """From the first round. None if it shows no response."""
        sweep, reference = (self.rounds[0].sweep(self.signal, process=each) for each in (True, False))
        try:
            calibration, response = calibrate(sweep, "mle"), fit_response(reference)
        except InputError:
            return None
        qubits = len(self.signal.targets)
        return CalibratedProbe(sweep, calibration, reference, response, qubits, self._probe.idle_share)

    def _first_round(self, ladder: tuple[Setting, ...]) -> tuple[Setting, ...]:
        """Both sweeps, beside the unentangled ladder. The second round makes up for what is added to that."""
        signal, unit = self.signal, gcd(*wanted_shots(ladder))
        factor = max(signal.shots // _MOST_PARTS // unit, 1) if signal.rounds > 1 else 1
        share = _SWEEP + _FIRST_READING * (signal.rounds == 1)
        sweeps = self._sweep(0, _REFERENCE, factor * unit) + self._sweep(signal.longest, share, factor * unit)
        return (
            *(replace(each, shots=factor * each.shots) for each in ladder),
            *sweeps,
            *self._apart(factor * unit),
        )

    def _apart(self, unit: int) -> Iterator[Setting]:
        groups, length = self._probe.groups, float(self.signal.longest)
        most = max(int(_APART * self.signal.shots / len(groups) / len(PHASES)), 1)
        for index, group in enumerate(groups):
            for phase in PHASES.tolist():
                values = (length,) * len(group) + (phase,) * len(group)
                yield Setting(circuit_name(APART, index), values, most // unit * unit or most, 1)

    def _sweep(self, length: float, share: float, unit: int) -> tuple[Setting, ...]:
        """Of a whole turn, with as many more points as lets each have a multiple of ``unit`` shots."""
        total = int(share * self.signal.shots)
        least_points = max(_POINTS_A_FRINGE * len(self.signal.targets), _LEAST_POINTS) + 1
        most = max(total // least_points, 1)
        shots = most // unit * unit or most
        theta = np.linspace(0, TURN, max(total // shots, least_points))
        return tuple(Setting(PROBE, (float(length), angle), shots, 1) for angle in theta.tolist())

    def _probe_reading(self, shots: int, number: int) -> tuple[Setting, ...]:
        """At an angle that takes out what the signal has moved, so that the probe stays on its best slope."""
        if not self.sensor:
            return ()
        last = next((phase for phase in (self.phases[-1], self._coarse(-1)) if not phase.reason), self._swept)
        angle = (self.sensor.best_angle - (last.value - self._swept.value)) % TURN
        return (Setting(PROBE, (self.signal.longest, round(angle, 6)), int(shots), number),)

    def _search_phase(self) -> Phase:
        if self.sensor:
            self._swept = self.sensor.swept_phase(self._coarse(0))
        if len(self.rounds) == 1 or self.rounds[1].whole.is_reading:
            return self._swept
        return self._reading(self.rounds[1], self._coarse(0), pooled=True)

    def _reading(self, taken: ProbeRound, coarse: Phase, *, pooled: bool = False) -> Phase:
        if not (self.sensor and taken.tallies):
            return self._swept if pooled else _NO_RESPONSE
        counts = Tally.stack(taken.tallies).over(self.sensor.calibration.outcomes).sum(axis=0)
        return self.sensor.read(counts, taken.slots.phases[0], self._swept, coarse, pooled=pooled)

    def _coarse(self, reading: int) -> Phase:
        """The mean phase of the unentangled qubits, in their search (0) or in a later reading."""
        values = [own[reading].values[self.signal.quantity] for own in self.unentangled.readings]
        period = self.unentangled.quantity.outputs[self.signal.quantity].period
        each = [value.value for value in values]
        mean = np.mean(np.unwrap(each, period=period) if period else each)
        variance = np.mean([value.stderr**2 for value in values]) / len(values)
        reason = next(
            (
                f"Unentangled qubit {q}: {v.reason}"
                for (q,), v in zip(self.signal.targets, values, strict=True)
                if not v.ok
            ),
            "",
        )
        return Phase(
            self.radians * mean, self.radians**2 * variance, reason or _DISTORTED * self.is_distorted
        )


def _in_equal_parts(settings: tuple[Setting, ...]) -> tuple[Setting, ...]:
    """With shots that are multiples of one large unit, since a device gets a parameter set for each."""
    unentangled = gcd(
        *(setting.shots for setting in settings if not setting.circuit.startswith((PROBE, APART)))
    )
    unit = min(unentangled, *(setting.shots for setting in settings))
    return tuple(replace(setting, shots=setting.shots // unit * unit) for setting in settings)


def strategy_of(signal: Signal) -> Strategy | ProbeStrategy:
    return ProbeStrategy(signal) if signal.probe else Strategy(signal)
