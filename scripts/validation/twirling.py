"""The scatter that twirling's random frames add, at a million shots a point.

The real Runtime client twirls a two-qubit twin-Fock sensor, and the tests' loopback stand-in runs it with
perfect gates and an uneven readout. A fixed number of frames is compared with what calib-hw chooses.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import pytest

import calib_hw
from tests.stand_in.fixtures import QUICK, skip_drawing
from tests.stand_in.isolation import redirected
from tests.stand_in.server import StandIn

# The chances of reading 1 for 0 and 0 for 1.
MISREAD = (0.005, 0.025)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="50,000 shots a point")
    backend = {"name": "ibm_manila", "max_qpu_seconds": 10**5, "twirling": "measure", "limits": QUICK}
    job = {
        "sensor": {"probe": "twin_fock", "qubits": 2},
        "grid": {"points": 12, "shots": 50_000 if parser.parse_args().quick else 10**6},
        "backend": backend,
        "estimator": {"method": "mle"},
    }
    logging.getLogger("qiskit_ibm_runtime").setLevel(logging.ERROR)
    print("| Frames | Chi-square per degree of freedom | Certificate |\n|---|--:|---|")
    for name, fixed in (("32 a job", True), ("One for 64 shots", False)):
        with (
            tempfile.TemporaryDirectory() as home,
            StandIn() as ibm,
            redirected(ibm.url, Path(home)),
            pytest.MonkeyPatch.context() as patch,
        ):
            skip_drawing(patch)
            ibm.misread = MISREAD
            if fixed:
                patch.setattr("calib_hw.jobs.ibm.program.randomizations", lambda _: 32)
            result = calib_hw.run(job, Path(home, "run"), service=ibm.service())
        dispersion = result.summary()["calibration"]["dispersion"]
        certificate = result.assessment.certificate
        outcome = "withheld" if certificate.withheld else f"at least {certificate.bound:.3f}"
        print(f"| {name} | {dispersion:.2f} | {outcome} |", flush=True)


if __name__ == "__main__":
    main()
