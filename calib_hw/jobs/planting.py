"""From a [backend.planted] table to the values on an experiment's qubits."""

from collections.abc import Iterator, Sequence
from itertools import chain

from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from calib_hw.circuits.device.properties import coupler_errors
from calib_hw.circuits.gate_angles import placed
from calib_hw.data.experiment import Experiment
from calib_hw.data.planted import Planted, Site, site_name
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable


def planted_at(
    seconds: float, table: BackendTable, experiment: Experiment, backend: BackendV2 | None
) -> Planted | None:
    """What holds that long after the run began, or None if the table plants nothing.

    A simulator with no coupling map counts as a line of qubits, in which a pair is also coupled if a gate
    acts on it, if it is a copy of its own, or if the table names it.
    """
    if table.planted is None:
        return None
    used = {site for circuit in experiment.circuits.values() for site in _sites(circuit)}
    qubits, named = set(chain(*experiment.qubits, *used)), set(table.planted.named_sites())
    couplers: set[Site] = set(coupler_errors(backend.target) if backend else ())
    if backend and couplers:
        if missing := named - couplers - {(qubit,) for qubit in range(backend.num_qubits)}:
            kind = "qubit" if len(site := min(missing)) == 1 else "coupled pair"
            raise InputError(
                f"backend.planted: {table.device} has no {kind} {site_name(site)}; name one that it has."
            )
    else:
        line = {(qubit, qubit + 1) for qubit in qubits}
        couplers = {
            tuple(sorted(site)) for site in (*line, *used, *named, *experiment.qubits) if len(site) == 2
        }
    pairs = sorted(filter(qubits.issuperset, couplers))
    return table.planted.at(seconds, sorted(qubits), pairs, seed=table.seed)


def _sites(circuit: QuantumCircuit, qubits: Sequence[int] | None = None) -> Iterator[Site]:
    """The qubits of each gate and measurement, those within blocks included."""
    for step in placed(circuit, qubits):
        if blocks := [value for value in step.instruction.params if isinstance(value, QuantumCircuit)]:
            yield from chain.from_iterable(_sites(block, step.qubits) for block in blocks)
        elif step.instruction.name not in ("barrier", "delay"):
            yield step.qubits
