"""How closely the true angle of a stored run followed the programmed one."""

import re
from dataclasses import replace

from calib_hw.data.domain import Sweep
from calib_hw.data.store.records import JOB, SWEEP, VIRTUAL_ANGLES
from calib_hw.data.store.store import Store

_FIXED_OR_VIRTUAL = {b"I", b"X", b"SX", b"CX", b"CZ", b"ECR", b"RZ"}


def read_sweep(store: Store) -> Sweep | None:
    """The description of a store's sweep. For a job's run, the job and its circuits decide the tolerance."""
    sweep = store.read(SWEEP)
    if sweep is None or store.read(JOB) is None:
        return sweep
    return replace(sweep, angle_tolerance=job_angle_tolerance(store))


def job_angle_tolerance(store: Store) -> float | None:
    """`Sweep.angle_tolerance` for a job's run: as the job states it, or else 0 where the angle is exact."""
    job = store.require(JOB)
    if (stated := job.tables["sensor"].get("angle_tolerance")) is not None:
        return stated
    if job.source == "simulated":
        return 0.0
    virtual = store.read(VIRTUAL_ANGLES)
    return 0.0 if (_only_rz_can_vary(store) if virtual is None else virtual) else None


def _only_rz_can_vary(store: Store) -> bool:
    """For a store without the record. QPY spells out the name of each gate, so this needs no Qiskit."""
    circuits, sweep = b"".join(store.circuits().values()), store.read(SWEEP)
    # A sweep with no known period may be that of a delay.
    if sweep and sweep.period is None and b"Delay" in circuits:
        return False
    return set(re.findall(rb"([A-Z]\w*?)Gate", circuits)) <= _FIXED_OR_VIRTUAL
