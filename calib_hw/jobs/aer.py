"""Shards from a simulator."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from calib_hw.circuits.binding import needs_binding
from calib_hw.circuits.device.idle_times import IDLE_DECAY, has_idle_decay
from calib_hw.circuits.simulation.chip import ChipSimulation
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.data.arrays import Ints
from calib_hw.data.experiment import FIRST_READING, Experiment, Setting
from calib_hw.data.planted import Planted
from calib_hw.data.store.records import STREAM
from calib_hw.data.store.store import ShardRecord, Store
from calib_hw.data.tally import Tally
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.planting import planted_at
from calib_hw.jobs.provenance import provenance
from calib_hw.jobs.shards import simulated_shards
from calib_hw.parallel import spread

if TYPE_CHECKING:
    from qiskit import QuantumCircuit
    from qiskit.providers import BackendV2

# A wider simulation keeps up to 2 GB of probabilities, too much to copy to each worker. Aer's own threads
# share it out well.
_WIDEST_FOR_WORKERS = 18
# A convention: about what parts two short jobs on a device that is not busy.
SHARD_SECONDS = 60.0
# In a shard's provenance: the simulated time since the run began.
_SECONDS = "simulated_seconds"

log = logging.getLogger(__name__)


class Simulator:
    """Every circuit that the settings use, ready to sample. It can be sent to a worker."""

    def __init__(
        self,
        experiment: Experiment,
        settings: Sequence[Setting],
        backend: BackendV2 | None,
        planted: Planted | None = None,
    ) -> None:
        self._values = [setting.values for setting in settings]
        names = np.array([setting.circuit for setting in settings])
        self.qubits = len(experiment.qubits[0])

        def simulation(circuit: QuantumCircuit, example: Sequence[float]) -> Simulation | ChipSimulation:
            # On a chip's timeline, idle qubits always decay.
            is_plain = not has_idle_decay(circuit) or _copies_are_alike(circuit, len(experiment.qubits))
            if planted is None and is_plain:
                return Simulation(circuit, experiment.qubits, backend)
            return ChipSimulation(circuit, len(experiment.qubits), backend, planted or Planted(), example)

        self._circuits = [
            (simulation(circuit, self._values[np.argmax(names == name)]), names == name)
            for name, circuit in experiment.circuits.items()
            if name in names
        ]

    @property
    def exact(self) -> bool:
        return all(simulation.exact for simulation, _ in self._circuits)

    def sample(self, shots: Ints, seed: np.random.SeedSequence) -> list[Tally]:
        """One tally for each copy, with a row for each setting."""
        rows, tallies = [], []
        for (simulation, uses), child in zip(self._circuits, seed.spawn(len(self._circuits)), strict=True):
            if len(chosen := np.flatnonzero(uses * shots)):
                values = np.array([self._values[row] for row in chosen])
                rows.append(chosen)
                tallies.append(simulation.sample(values, shots[chosen], child))
        row = np.concatenate(rows)
        return [Tally.stack(copy).regroup(row, rows=len(shots)) for copy in zip(*tallies, strict=True)]

    def sampling_seconds(self, shots: Ints) -> float:
        """Roughly how long the circuits that are sampled shot by shot will take, from a short trial."""
        return sum(
            (uses @ shots) * simulation.seconds_per_shot([self._values[np.argmax(uses)]])
            for simulation, uses in self._circuits
            if not simulation.exact and uses @ shots
        )


def simulate(
    store: Store,
    experiment: Experiment,
    table: BackendTable,
    backend: BackendV2 | None,
    report: Callable[[Ints], None],
    *,
    at: float | None = None,
) -> None:
    """Sample and store every missing shard. A shard's seed follows from its position in the store.

    Args:
        at: The seconds since the run began at which these shots count as taken. Nothing waits for that time.
            Without it, the shards of a device that drifts follow each other by `SHARD_SECONDS`.
    """
    settings = store.settings()
    delivered = store.delivered()
    shards = list(simulated_shards(store.wanted(), store.missing(), table.shard_shots))
    if signal := experiment.signal:
        shards = shards if table.shard_shots else [store.missing()]
        later = sorted({setting.round for setting in settings})[1:]
        at = sum(signal.every if number >= FIRST_READING else SHARD_SECONDS for number in later)
    origin = provenance(backend and backend.target, experiment.qubits)
    origin[IDLE_DECAY] = all(map(has_idle_decay, experiment.circuits.values()))
    first, stream = len(stored := store.shards()), store.read(STREAM) or 0
    seeds = [np.random.SeedSequence(table.seed, spawn_key=(stream, first + k)) for k in range(len(shards))]
    began, latest = _clock(stored)
    times = [at] * len(shards)
    if at is None and table.planted and table.planted.drifts:
        times = [latest + SHARD_SECONDS * (k + bool(first)) for k in range(len(shards))]

    for seconds, group in groupby(range(len(shards)), times.__getitem__):
        planted, own = planted_at(seconds or 0, table, experiment, backend), list(group)
        simulator = Simulator(experiment, settings, backend, planted)
        facts = origin | (planted.provenance() if planted else {})
        facts |= {} if seconds is None else {_SECONDS: seconds}
        sampled = _sampled(simulator, [shards[k] for k in own], [seeds[k] for k in own])
        for k, tallies in zip(own, sampled, strict=True):
            time = datetime.now(UTC) if seconds is None else began + timedelta(seconds=seconds)
            store.add_shard(f"simulated-{first + k}", tallies, time=time, provenance=facts)
            log.info("Stored shard %d: %s simulated shots.", first + k, f"{shards[k].sum():,}")
            delivered += shards[k]
            report(delivered)


def _clock(stored: Sequence[ShardRecord]) -> tuple[datetime, float]:
    """When the run began, and the simulated seconds from then to its latest shard."""
    seconds = [shard.provenance.get(_SECONDS, 0.0) for shard in stored]
    if not stored or not stored[0].time:
        return datetime.now(UTC), 0.0
    return stored[0].time - timedelta(seconds=seconds[0]), max(seconds)


def _copies_are_alike(circuit: QuantumCircuit, copies: int) -> bool:
    """Whether all copies are read, at the same times whatever the parameters, as `Simulation` needs."""
    bits = circuit.num_clbits // copies
    read = {circuit.find_bit(clbit).index // bits for step in circuit.data for clbit in step.clbits}
    return len(read) == copies and not needs_binding(circuit)


def _sampled(
    simulator: Simulator, shards: list[Ints], seeds: list[np.random.SeedSequence]
) -> Iterator[list[Tally]]:
    if simulator.exact:
        # This shard also computes the distributions, which workers then get ready-made.
        yield simulator.sample(shards[0], seeds[0])
        shards, seeds = shards[1:], seeds[1:]
    yield from (spread if simulator.qubits <= _WIDEST_FOR_WORKERS else map)(simulator.sample, shards, seeds)
