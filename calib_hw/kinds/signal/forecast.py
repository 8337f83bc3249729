"""The rounds that a signal job is likely to take, from a rehearsal under the device's reported errors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory

from qiskit.providers import BackendV2

from calib_hw.data.experiment import Experiment, Setting
from calib_hw.data.signal import Signal
from calib_hw.data.store.store import Store
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.collect import Rounds, collect
from calib_hw.jobs.stored_experiment import keep_experiment
from calib_hw.kinds.signal.verdict import WORDS, error
from calib_hw.signals.probe.result import signal_result
from calib_hw.signals.probe.strategy import strategy_of
from calib_hw.wording import counted, listed

_REHEARSED_READINGS = 12


@dataclass(frozen=True)
class SignalForecast:
    """Standard errors are medians over the qubits or pairs, in ``unit``.

    Attributes:
        hopeless: The qubits or pairs that are reported as faulty, or on which the rehearsal found nothing.
    """

    quantity: str
    unit: str
    rounds: int
    stderr: float | None
    reading_stderr: float | None
    hopeless: tuple[str, ...]

    @property
    def lines(self) -> list[str]:
        lines = []
        if self.stderr:
            lines.append(
                f"Predicted error of the {WORDS[self.quantity]}, after {counted(self.rounds, 'round')}: "
                f"{error(self.stderr, self.unit)} (the median)."
            )
        if self.reading_stderr:
            lines.append(f"Predicted error of each later reading: {error(self.reading_stderr, self.unit)}.")
        if self.hopeless:
            lines.append(f"No value is expected from {listed(self.hopeless, 12)}.")
        if self.unit == "Hz":
            lines.append(
                "This takes T2* to be the reported T2. If it is half of that, the error is about double."
            )
        return lines


def rounds_of(signal: Signal) -> Rounds:
    strategy = strategy_of(signal)

    def choose(store: Store) -> tuple[tuple[Setting, ...], int]:
        return strategy(store) if store.wanted().size else strategy.next_settings()

    return Rounds(choose, signal.every)


def rehearse(
    experiment: Experiment, table: BackendTable, backend: BackendV2 | None, stored: tuple[Setting, ...]
) -> tuple[tuple[Setting, ...], SignalForecast]:
    """The settings of all rounds, of which the ``stored`` ones are known, and the errors to expect."""
    signal = experiment.signal
    assert signal is not None
    # Later readings allow for the signal's wandering, so a few are rehearsed where that is quick.
    once = replace(signal, readings=min(signal.readings, max(_REHEARSED_READINGS // len(signal.targets), 1)))
    simulated = table if table.simulated else table.model_copy(update={"name": "aer"})
    with TemporaryDirectory() as folder, Store(folder, create=True) as store:
        keep_experiment(store, experiment, stream=0)
        collect(store, replace(experiment, signal=once), simulated, backend, rounds=rounds_of(once))
        found, settings = signal_result(store, once, range(len(store.shards()))), store.settings()
    last = [setting for setting in settings if setting.round == settings[-1].round]
    more = range(1, signal.readings - once.readings + 1)
    settings += tuple(replace(each, round=each.round + k) for k in more for each in last)
    search, later = (rows[rows.quantity == signal.quantity] for rows in (found.table, found.series))
    errors = [float(rows.stderr[rows.ok].median()) if rows.ok.any() else None for rows in (search, later)]
    forecast = SignalForecast(
        signal.quantity,
        search.unit.iloc[0],
        sum(not each.is_reading for each in found.rounds),
        errors[0],
        errors[1],
        tuple(search.qubits[~search.ok]),
    )
    begun = stored[-1].round if stored else 0
    return (*stored, *(setting for setting in settings if setting.round > begun)), forecast
