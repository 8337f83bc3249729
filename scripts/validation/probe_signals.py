"""Whether a calibrated probe's intervals cover a planted detuning.

Usage: scripts/validate probe_signals [TRIALS [CASE ...]]. Each trial is a whole [signal] job with a [sensor].
"""

import sys
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from calib_hw.data.store.store import Store
from calib_hw.job_file.backend import BackendTable
from calib_hw.job_file.job import read_job
from calib_hw.jobs.aer import simulate
from calib_hw.jobs.backends import open_backend
from calib_hw.signals.probe.result import ProbeResult
from calib_hw.signals.probe.strategy import ProbeStrategy
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment

GHZ = {"probe": "ghz", "qubits": 4}
WAIT = {"quantity": "detuning", "longest": "5 us", "shots": 20_000}
SPREAD = {"from": "-50 kHz", "to": "50 kHz"}
# Each case has its [sensor], its [signal], and what is planted beside a detuning from within ±1 MHz.
CASES = {
    "ghz": (GHZ, WAIT, {}),
    "ghz_0.188_rad": (GHZ, WAIT, {"detuning": 0.188 / (2 * np.pi * 5e-6)}),
    "one_round": (GHZ, WAIT | {"rounds": 1}, {}),
    "long_wait": (GHZ, WAIT | {"longest": "60 us"}, {}),
    "zz": (GHZ, WAIT, {"zz": "5 kHz", "sx_angle": 0.03, "cz_phase": 0.05}),
    "strong_zz": (GHZ, WAIT, {"zz": {"from": "30 kHz", "to": "150 kHz"}}),
    "twin_fock_spread": ({"probe": "twin_fock", "qubits": 4}, WAIT, {"detuning": SPREAD}),
    "twin_fock": ({"probe": "twin_fock", "qubits": 4}, WAIT, {}),
    "long_wait_zz": (GHZ, WAIT | {"longest": "45 us", "shots": 40_000}, {"zz": "5 kHz"}),
    "twin_fock_zz": (
        {"probe": "twin_fock", "qubits": 4},
        WAIT | {"longest": "20 us", "shots": 100_000},
        {"detuning": "-6 kHz", "zz": {"from": 0, "to": "4 kHz"}},
    ),
    "readings": (GHZ, WAIT | {"every": "10 min", "readings": 5}, {"drift": "10 kHz/h"}),
}


def trials(case, count, device="fake_torino"):
    """A row for each trial, or for each of its readings, with the planted value and the probe's gain."""
    sensor, signal, planted = CASES[case]
    job = read_job({"sensor": sensor, "signal": signal, "backend": {"name": device}})
    backend = open_backend(job.tables.backend)
    experiment, tables = UncompiledExperiment.of(job).compiled(backend), []
    for seed, detuning in enumerate(np.random.default_rng(0).uniform(-1e6, 1e6, count)):
        table = BackendTable(name=device, seed=seed, planted={"detuning": detuning} | planted)
        with TemporaryDirectory() as folder, Store(folder, create=True) as store:
            # As `collect` does, but keeping the strategy, which spares fitting everything a second time.
            strategy, settings = ProbeStrategy(experiment.signal), experiment.settings
            while settings:
                store.want([*store.settings(), *settings])
                simulate(store, experiment, table, backend, report=lambda _: None)
                settings, _ = strategy(store)
        result = ProbeResult.from_strategy(strategy)
        rows = result.series if len(result.series) else result.table
        tables.append(rows.assign(gain=result.gain.value if result.gain else np.nan))
    return pd.concat(tables, ignore_index=True)


def main(count=200, *cases):
    print("| Case | Results | Marked ok | Covered | RMS error | Median stderr | Beyond 5σ | Median gain |")
    for case in cases or CASES:
        rows = trials(case, int(count))
        good = rows[rows.ok]
        errors = good.value - good.planted
        print(
            f"| {case} | {len(rows)} | {len(good)} | {good.planted.between(good.low, good.high).mean():.1%} "
            f"| {np.sqrt(np.mean(errors**2)):.0f} Hz | {good.stderr.median():.0f} Hz "
            f"| {(errors.abs() > 5 * good.stderr).sum()} | {rows.gain.median():.2f} |",
            flush=True,
        )
        for reason, times in rows.reason[~rows.ok].value_counts().items():
            print(f"  {times} times: {reason}", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
