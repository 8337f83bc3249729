"""Whether a calibrated probe's intervals cover a planted detuning.

Each trial is a whole [signal] job with a [sensor].
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from calib_hw.data.store.store import Store
from calib_hw.job_file.backend import BackendTable
from calib_hw.job_file.job import read_job
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.collect import collect
from calib_hw.kinds.probe.build import ProbePart
from calib_hw.kinds.probe.result import ProbeResult
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from scripts.validation.signals import Score

GHZ = {"probe": "ghz", "qubits": 4}
TWIN_FOCK = {"probe": "twin_fock", "qubits": 4}
WAIT = {"quantity": "detuning", "longest": "5 us", "shots": 20_000}
_QUICK_TRIALS = 12


@dataclass(frozen=True)
class Case:
    """One row of the study.

    Attributes:
        signal: The keys that differ from `WAIT`.
        planted: Beside a detuning from within ±1 MHz.
        rms: The greatest RMS error, in Hz. None where most results are to be withheld.
    """

    sensor: dict
    signal: dict = field(default_factory=dict)
    planted: dict = field(default_factory=dict)
    rms: float | None = None
    trials: int = 100


CASES = {
    "ghz": Case(GHZ, rms=235),
    "long_wait": Case(GHZ, {"longest": "60 us"}, rms=55),
    "zz": Case(GHZ, planted={"zz": "5 kHz", "sx_angle": 0.03, "cz_phase": 0.05}, rms=235),
    "strong_zz": Case(GHZ, planted={"zz": {"from": "30 kHz", "to": "150 kHz"}}, trials=30),
    "long_wait_zz": Case(GHZ, {"longest": "45 us", "shots": 40_000}, {"zz": "5 kHz"}, trials=30),
    "readings": Case(GHZ, {"every": "10 min", "readings": 5}, {"drift": "10 kHz/h"}, rms=520, trials=30),
    "twin_fock": Case(TWIN_FOCK, rms=450),
    "twin_fock_zz": Case(
        TWIN_FOCK,
        {"longest": "20 us", "shots": 100_000},
        {"detuning": "-6 kHz", "zz": {"from": 0, "to": "4 kHz"}},
        trials=30,
    ),
}


def trials(case: Case, count: int, device: str = "fake_torino") -> pd.DataFrame:
    """A row for each trial, or for each of its readings, with the ``truth`` and the probe's ``gain``."""
    job = read_job({"sensor": case.sensor, "signal": WAIT | case.signal, "backend": {"name": device}})
    backend = open_backend(job.tables.backend)
    part = ProbePart.of(job)
    experiment = part.compiled({}, (), backend)
    tables = []
    for seed, detuning in enumerate(np.random.default_rng(0).uniform(-1e6, 1e6, count)):
        table = BackendTable(name=device, seed=seed, planted={"detuning": detuning} | case.planted)
        with TemporaryDirectory() as folder, Store(folder, create=True) as store:
            collect(store, experiment, table, backend, rounds=part.rounds(experiment))
            result = ProbeResult.of(store, experiment.signal, range(len(store.shards())))
        rows = result.series if result.readings else result.table
        tables.append(rows.assign(truth=rows.planted, gain=result.gain.value if result.gain else np.nan))
    return pd.concat(tables, ignore_index=True)


def main(argv: Sequence[str] | None = None) -> int:
    parser = study_parser(__doc__, quick=f"only the case zz, {_QUICK_TRIALS} times")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--trials", type=int, help="Of each case, in place of its own number.")
    options = parser.parse_args(argv)
    limits = Limits()
    print_header("Case", "Results", "Marked ok", "RMS error (Hz)", "Covered", "Wrong", "Median gain")
    for label in ["zz"] if options.quick else options.cases:
        case = CASES[label]
        rows = trials(case, _QUICK_TRIALS if options.quick else options.trials or case.trials)
        score = Score.of(rows)
        print_row(label, score.jobs, *score.cells, f"{rows.gain.median():.2f}")
        limits.share_at_most(f"{label}: wrong", score.wrong, score.jobs, 0.001)
        if case.rms:
            limits.share_at_least(f"{label}: marked ok", score.ok, score.jobs, 0.98)
            limits.share_at_least(f"{label}: covered", score.covered, score.ok, 0.95)
            limits.at_most(f"{label}: RMS error", score.rms, case.rms, stderr=score.rms_stderr)
        if rows.gain.notna().any():
            limits.at_most(f"{label}: gain", rows.gain.median(), case.sensor["qubits"])
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
