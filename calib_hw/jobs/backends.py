"""From a [backend] table to the Qiskit backend that it names."""

from __future__ import annotations

from typing import TYPE_CHECKING

from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit_ibm_runtime import QiskitRuntimeService


def open_backend(table: BackendTable, *, service: QiskitRuntimeService | None = None) -> BackendV2 | None:
    """The backend, or None for ideal Aer. A device is reached through ``service``, or the saved account."""
    if not table.simulated:
        from calib_hw.jobs.ibm.client import load_device, patiently, service_for

        return patiently(lambda: load_device(table, service_for(table, service)), table.limits)
    if not isinstance(table.name, str):
        return table.name
    if table.name == "aer":
        return None
    if not table.name.startswith("fake"):
        raise InputError(
            f"There is no backend '{table.name}'; give 'aer', a snapshot such as 'fake_torino', "
            "or a device such as 'ibm_fez'."
        )
    from calib_hw.circuits.device.properties import fake_device

    return fake_device(table.name)
