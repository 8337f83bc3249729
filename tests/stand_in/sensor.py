"""A sensor whose every shot is known, so that a count in the wrong place cannot pass for noise."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from calib_hw.data.experiment import Experiment, Setting
from calib_hw.data.store.records import TAGS, RunTags
from calib_hw.data.store.store import Store
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.collect import collect
from calib_hw.jobs.ibm.account import Account, new_budget
from calib_hw.jobs.lock import claim
from tests.stand_in.fixtures import QUICK

# The values of (t10, t2), which is the order of the parameters' names, and the outcome that they give.
POINTS = {(0, 0): "001", (np.pi, 0): "101", (0, np.pi): "011"}


def known_experiment(shots):
    """Bit 0 is always 1, bit 1 follows t2 and bit 2 follows t10. ``shots`` is one number, or one a point."""
    circuit = QuantumCircuit(5, 3)
    circuit.x(2)
    for qubit, name in ((0, "t2"), (4, "t10")):
        rotate(circuit, Parameter(name), qubit)
    circuit.measure([2, 0, 4], [0, 1, 2])
    settings = zip(POINTS, np.broadcast_to(shots, len(POINTS)).tolist(), strict=True)
    return Experiment({"sensor": circuit}, tuple(Setting("sensor", *s) for s in settings), ((2, 0, 4),))


def rotate(circuit, angle, qubit):
    """From |0⟩ to |1⟩ as the angle goes from 0 to π, in a device's own gates."""
    circuit.sx(qubit)
    circuit.rz(angle + np.pi, qubit)
    circuit.sx(qubit)


def device_table(*, limits=(), **fields):
    defaults = {"name": "ibm_manila", "max_qpu_seconds": 1000, "shard_shots": 100, "pilot": True}
    return BackendTable(**defaults | fields, limits=QUICK | dict(limits))


def run(folder, experiment, table, service=None, **options):
    """One runner's life, as far as the counts."""
    with claim(folder), Store(folder, create=True) as store:
        account = None
        if not table.simulated:
            if not store.read(TAGS):
                store.write(
                    TAGS, RunTags.of(new_budget(), "0", "calib-hw-experiment-known", "calib-hw-folder-known")
                )
            account = Account.saved_in(store.folder) or Account(store.folder, store.read(TAGS).budget)
        return collect(store, experiment, table, account=account, service=service, **options)


def stored_counts(folder, copy=0):
    """A dictionary of counts for each setting."""
    with Store(folder) as store:
        rows = [{} for _ in store.settings()]
        for tally in store.tallies(copy):
            entries = tally.counts.tocoo()
            for row, column, count in zip(*entries.coords, entries.data, strict=True):
                outcome = str(tally.outcomes[column])
                rows[row][outcome] = rows[row].get(outcome, 0) + int(count)
    return rows


def expected_counts(shots):
    shots = np.broadcast_to(shots, len(POINTS)).tolist()
    return [{outcome: count} for outcome, count in zip(POINTS.values(), shots, strict=True)]
