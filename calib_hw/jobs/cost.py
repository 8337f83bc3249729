"""What collecting would do and cost, worked out without spending anything."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from calib_hw.data.arrays import Ints
from calib_hw.data.experiment import Experiment, wanted_shots
from calib_hw.data.store.store import Store
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.ibm.budget import LEAST_MARGIN
from calib_hw.jobs.ibm.ledger import DeviceJob, Ledger, State
from calib_hw.jobs.shards import check_shard_count, simulated_shards

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

_DEVICE_OPTIONS = ("dynamical_decoupling", "twirling", "rep_delay")


@dataclass(frozen=True)
class PlannedShard:
    """A shard's shots in all, its most shots at any one setting, and its estimated QPU seconds."""

    shots: int
    shots_per_setting: int
    qpu_seconds: float = 0.0


@dataclass(frozen=True)
class Plan:
    """The shards still to be taken.

    Attributes:
        held_shots: Wanted shots that are stored already, or ordered in jobs that are still open.
        notes: Sentences for the user: a budget that will not suffice, or slow sampling.
    """

    shards: tuple[PlannedShard, ...]
    held_shots: int
    notes: tuple[str, ...]

    @property
    def shots(self) -> int:
        return sum(shard.shots for shard in self.shards)

    @property
    def qpu_seconds(self) -> float:
        """Zero on a simulator."""
        return sum(shard.qpu_seconds for shard in self.shards)

    def summary(self) -> dict[str, Any]:
        return {"shots": self.shots, "qpu_seconds": self.qpu_seconds, **asdict(self)}


def plan_shards(
    experiment: Experiment, table: BackendTable, backend: BackendV2 | None, *, store: Store | None = None
) -> Plan:
    """The shards that `collect` would take. What a device would refuse is refused here too."""
    wanted = missing = wanted_shots(experiment.settings)
    jobs = []
    if store:
        ledger = Ledger(store)
        missing, jobs = ledger.unordered(experiment.settings), ledger.jobs
    check_shard_count(missing, table.shard_shots)
    if table.simulated:
        split = simulated_shards(wanted, missing, table.shard_shots)
        shards = [PlannedShard(int(shard.sum()), int(shard.max())) for shard in split]
        notes = _simulation_notes(experiment, table, backend, missing)
    else:
        shards, notes = _device_plan(experiment, table, backend, missing, jobs)
    return Plan(tuple(shards), int((wanted - missing).sum()), tuple(notes))


def _simulation_notes(
    experiment: Experiment, table: BackendTable, backend: BackendV2 | None, missing: Ints
) -> list[str]:
    from calib_hw.jobs.aer import Simulator

    notes = []
    if ignored := [name for name in _DEVICE_OPTIONS if getattr(table, name)]:
        notes.append(f"The simulation leaves out {', '.join(ignored)}, which only a device applies.")
    simulator = Simulator(experiment, experiment.settings, backend)
    if missing.any() and not simulator.exact:
        notes.append(
            "The exact distribution is out of reach, so Aer will simulate each shot: "
            f"roughly {simulator.sampling_seconds(missing):,.0f} s on this machine."
        )
    return notes


def _device_plan(
    experiment: Experiment, table: BackendTable, backend: BackendV2, missing: Ints, jobs: list[DeviceJob]
) -> tuple[list[PlannedShard], list[str]]:
    from calib_hw.jobs.ibm.client import Service, instance_of, patiently
    from calib_hw.jobs.ibm.limits import budget_for, check_job
    from calib_hw.jobs.ibm.sampler_input import pubs_of, sparing_delays

    settings, notes = experiment.settings, []
    table, left_off = sparing_delays(table, experiment)
    if left_off:
        notes.append(
            f"The shots are taken without {left_off}, which would change what the circuit senses in its "
            "delays. For an echo, write its pulses in the circuit."
        )
    budget = budget_for(experiment, settings, table, backend)
    pilot = table.pilot is not False and not any(job.open or job.state is State.STORED for job in jobs)
    shards: list[PlannedShard] = []
    while missing.any():
        quote = budget.quote(missing, jobs, pilot=pilot and not shards)
        if not shards:
            check_job(pubs_of(experiment.circuits, settings, quote.order), quote.order, table, backend)
        shots = quote.order.delivers(len(settings))
        shards.append(PlannedShard(int(shots.sum()), int(shots.max()), quote.seconds))
        missing = np.maximum(missing - shots, 0)
    if not shards:
        return shards, notes
    needed = sum(shard.qpu_seconds for shard in shards)
    # Only the last job needs room for its cap: the others are billed before it goes.
    enough = needed + (LEAST_MARGIN - 1) * shards[-1].qpu_seconds + 1
    shortfall = f"This needs about {needed:,.0f} QPU seconds and a margin, and"
    if enough > (free := budget.free(jobs)):
        notes.append(
            f"{shortfall} {max(free, 0):,.0f} are free, so the run may end partial; "
            f"raise max_qpu_seconds by {enough - free + 0.5:,.0f}, or take fewer shots."
        )
    left = patiently(Service(backend.service, instance_of(backend), table.limits).seconds_left, table.limits)
    if enough > left - sum(job.reserved for job in jobs):
        notes.append(
            f"{shortfall} the instance has {left:,.0f} left, so the run may end partial; "
            "take fewer shots, or run it again when the instance has more."
        )
    return shards, notes
