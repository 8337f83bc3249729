"""How large an experiment's circuits are once compiled, which is what their noise follows."""

import numpy as np

from calib_hw.circuits.active_qubits import only_on
from calib_hw.circuits.binding import bind, needs_binding
from calib_hw.data.experiment import CircuitSize, Experiment
from calib_hw.data.signal import circuit_name


def circuit_sizes(experiment: Experiment) -> dict[str, CircuitSize]:
    """For the first copy of each circuit. A swept repetition count is taken at its largest."""
    sizes = {}
    for name, circuit in experiment.circuits.items():
        if experiment.signal and not name.endswith(circuit_name("", 0)):
            continue  # The first target idles in the other groups' circuits.
        if needs_binding(circuit):
            points = [setting.values for setting in experiment.settings if setting.circuit == name]
            circuit = bind(circuit, np.max(points, axis=0))
        own = only_on(circuit, experiment.qubits[0])
        gates = {gate: count for gate, count in sorted(own.count_ops().items()) if gate != "barrier"}
        layers = own.depth(lambda step: step.name != "barrier" and len(step.qubits) > 1)
        sizes[name] = CircuitSize(gates, own.depth(), layers)
    return sizes
