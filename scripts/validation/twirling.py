"""The scatter that twirling's random frames add, at a million shots a point.

The real Runtime client twirls a two-qubit twin-Fock sensor, and the tests' loopback stand-in runs it with
perfect gates and an uneven readout. A fixed number of frames is compared with what calib-hw chooses.
"""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pytest

import calib_hw
from calib_hw.workflow.run_folder.result import Result
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.fixtures import QUICK, skip_drawing
from tests.stand_in.isolation import redirected
from tests.stand_in.server import StandIn

# The chances of reading 1 for 0 and 0 for 1.
MISREAD = (0.005, 0.025)
POINTS = 12


def calibrated(shots: int, *, fixed_frames: bool) -> Result:
    backend = {"name": "ibm_manila", "max_qpu_seconds": 10**5, "twirling": "measure", "limits": QUICK}
    job = {
        "sensor": {"probe": "twin_fock", "qubits": 2},
        "grid": {"points": POINTS, "shots": shots},
        "backend": backend,
        "estimator": {"method": "mle"},
    }
    with (
        tempfile.TemporaryDirectory() as home,
        StandIn() as ibm,
        redirected(ibm.url, Path(home)),
        pytest.MonkeyPatch.context() as patch,
    ):
        skip_drawing(patch)
        ibm.misread = MISREAD
        if fixed_frames:
            patch.setattr("calib_hw.jobs.ibm.program.randomizations", lambda _: 32)
        return calib_hw.run(job, Path(home, "run"), service=ibm.service())


def main(argv: Sequence[str] | None = None) -> int:
    options = study_parser(__doc__, quick="50,000 shots a point, and only calib-hw's frames").parse_args(argv)
    logging.getLogger("qiskit_ibm_runtime").setLevel(logging.ERROR)
    limits = Limits()
    print_header("Frames", "Chi-square per degree of freedom", "Certificate")
    # With few shots, 32 frames add too little scatter to show.
    for fixed_frames in (False,) if options.quick else (True, False):
        result = calibrated(50_000 if options.quick else 10**6, fixed_frames=fixed_frames)
        dispersion = result.summary()["calibration"]["dispersion"]
        certificate = result.assessment.certificate
        outcome = "withheld" if certificate.withheld else f"at least {certificate.bound:.3f}"
        print_row("32 a job" if fixed_frames else "One for 64 shots", f"{dispersion:.2f}", outcome)
        if not fixed_frames:
            # χ²/k has the variance 2/k. Each shard has two free counts at each point.
            freedom = 2 * POINTS * len(result.data.shard_labels)
            limits.at_most("χ² per degree of freedom", dispersion, 1.1, stderr=(2 / freedom) ** 0.5)
            limits.require("The certificate is given", not certificate.withheld)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
