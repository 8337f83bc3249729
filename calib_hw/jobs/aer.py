"""Shards from a simulator."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.data.arrays import Ints
from calib_hw.data.experiment import Experiment, Setting
from calib_hw.data.store.records import STREAM
from calib_hw.data.store.store import Store
from calib_hw.data.tally import Tally
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.provenance import provenance
from calib_hw.jobs.shards import simulated_shards
from calib_hw.parallel import spread

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

# A wider simulation keeps up to 2 GB of probabilities, too much to copy to each worker. Aer's own threads
# share it out well.
_WIDEST_FOR_WORKERS = 18

log = logging.getLogger(__name__)


class Simulator:
    """Every circuit that the settings use, ready to sample. It can be sent to a worker."""

    def __init__(
        self, experiment: Experiment, settings: Sequence[Setting], backend: BackendV2 | None
    ) -> None:
        self._values = [setting.values for setting in settings]
        names = np.array([setting.circuit for setting in settings])
        self.qubits = len(experiment.qubits[0])
        self._circuits = [
            (Simulation(circuit, experiment.qubits, backend), names == name)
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
) -> None:
    """Sample and store every missing shard. A shard's seed follows from its position in the store."""
    settings = store.settings()
    delivered = store.delivered()
    shards = list(simulated_shards(store.wanted(), store.missing(), table.shard_shots))
    simulator = Simulator(experiment, settings, backend)
    origin = provenance(backend and backend.target, experiment.qubits)
    first, stream = len(store.shards()), store.read(STREAM) or 0
    seeds = [np.random.SeedSequence(table.seed, spawn_key=(stream, first + k)) for k in range(len(shards))]

    for k, tallies in enumerate(_sampled(simulator, shards, seeds)):
        store.add_shard(f"simulated-{first + k}", tallies, time=datetime.now(UTC), provenance=origin)
        log.info("Stored shard %d: %s simulated shots.", first + k, f"{shards[k].sum():,}")
        delivered += shards[k]
        report(delivered)


def _sampled(
    simulator: Simulator, shards: list[Ints], seeds: list[np.random.SeedSequence]
) -> Iterator[list[Tally]]:
    if simulator.exact:
        # This shard also computes the distributions, which workers then get ready-made.
        yield simulator.sample(shards[0], seeds[0])
        shards, seeds = shards[1:], seeds[1:]
    yield from (spread if simulator.qubits <= _WIDEST_FOR_WORKERS else map)(simulator.sample, shards, seeds)
