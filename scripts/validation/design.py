"""Designed probes on FakeTorino, each confirmed by a run of the job that ``design`` wrote.

The run knows nothing of the search: it draws shots, fits a response to them, and reads F off that fit.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import calib_hw
from scripts.validation.limits import Limits, print_header, print_row, study_parser

# The least ratio of the design's worst F to that of the best standard probe, by qubits and width of range.
GAINS = {(6, 0.3): 1.9, (6, 1.0): 3.7, (3, 0.3): 1.1, (3, 1.0): 2.0}


def confirm(limits: Limits, qubits: int, width: float, folder: Path) -> None:
    grid = {"start": 0.1, "stop": 0.1 + width, "points": 30, "shots": 1_000_000}
    job = {"sensor": {"probe": "ghz", "qubits": qubits}, "grid": grid, "backend": {"name": "fake_torino"}}
    design = calib_hw.design(job | {"estimator": {"method": "mle"}}, folder)
    designed, *standard = design.scores
    calibration = calib_hw.run(design.job_file, out=folder / "run").calibration
    theta = np.linspace(*design.theta_range, 201)
    fisher = calibration.fisher(theta)
    stderr = calibration.response.fisher_stderr(theta)[fisher.argmin()]

    label = f"[0.1, {0.1 + width:g}]"
    cells = (f"{score.worst:.1f}" if score.worst else "not identifiable" for score in (*standard, designed))
    print_row(label, *cells, f"{fisher.min():.2f} ± {stderr:.2f}")
    gain = designed.worst / max(score.worst or 0 for score in standard)
    limits.at_least(f"{label}: designed F over the best standard probe's", gain, GAINS[qubits, width])
    limits.between(
        f"{label}: worst F of the run", fisher.min(), designed.worst, designed.worst, stderr=stderr
    )
    limits.at_least(f"{label}: share that the run identifies", np.ptp(calibration.theta_range) / width, 0.99)


def main(argv: Sequence[str] | None = None) -> int:
    qubits = 3 if study_parser(__doc__, quick="3 qubits, not 6").parse_args(argv).quick else 6
    limits = Limits()
    print_header("Range of θ", "Product", "GHZ", "Dicke", "Designed", "Designed, from a run")
    for width in (0.3, 1.0):
        with tempfile.TemporaryDirectory() as folder:
            confirm(limits, qubits, width, Path(folder))
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
