"""``measured_device``: hand what a survey found to Qiskit."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.measured_device import Survey

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit_ibm_runtime import QiskitRuntimeService


def measured_device(
    folder: str | Path, backend: BackendV2 | None = None, *, service: QiskitRuntimeService | None = None
) -> BackendV2:
    """The device of a run with a ``[signal]``, as a backend whose target holds the measured values.

    Give it to ``transpile``, and run the result on the device itself. A value that is not ok stays as the
    device reports it, and a part that was found dead has an error of 1. To run circuits on this backend is
    to simulate the device as it was measured.

    Args:
        backend: The device that was surveyed. By default it is opened by its name, which costs no QPU time.
        service: For an IBM device, in place of the saved account.
    """
    survey = Survey.read(folder)
    if backend is None:
        if survey.device != "aer" and not survey.device.startswith(("fake_", "ibm_")):
            raise InputError(f"{folder} ran on your own {survey.device}; give that backend too.")
        # A device's table must have a budget, although nothing is spent here.
        backend = open_backend(BackendTable(name=survey.device, max_qpu_seconds=1), service=service)
    return survey.applied_to(backend)
