"""An experiment's compiled circuits, in its store."""

from calib_hw.circuits.circuit_files import write_qpy
from calib_hw.data.experiment import Experiment
from calib_hw.data.store.records import QUBITS, SIGNAL, STREAM, VIRTUAL_ANGLES
from calib_hw.data.store.store import Store


def keep_experiment(store: Store, experiment: Experiment, stream: int) -> None:
    """Store the compiled circuits and their qubits. ``stream`` separates folders that share a seed."""
    for name, circuit in experiment.circuits.items():
        store.add_circuit(name, write_qpy(circuit))
    store.write(QUBITS, experiment.qubits)
    store.write(STREAM, stream)
    if experiment.signal:
        store.write(SIGNAL, experiment.signal)
    steps = (step for circuit in experiment.circuits.values() for step in circuit.data)
    store.write(VIRTUAL_ANGLES, all(step.name == "rz" for step in steps if step.is_parameterized()))
