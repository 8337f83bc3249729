"""The populations of a narrow, noiseless circuit at many points, all propagated together.

A Fisher job runs one circuit at thousands of points. Aer takes them one by one, some twenty times slower.
"""

from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit

from calib_hw.circuits.gate_angles import AngleMap
from calib_hw.circuits.linear.channels import Channels
from calib_hw.circuits.linear.circuit_steps import CircuitSteps
from calib_hw.circuits.linear.linear_steps import Channel, Fixed, Rotation
from calib_hw.circuits.linear.propagation import CACHE_SIZE, Propagator
from calib_hw.data.arrays import Floats

# Past this width the arithmetic outweighs Aer's cost for each point, and Aer's threads do it better.
MAX_BATCHED_QUBITS = 12


def pure_populations(circuit: QuantumCircuit, wires: Sequence[int], values: Floats) -> Floats:
    """Shape (n, 2**len(wires)) for values (n, parameters) and a circuit of gates and final measurements.

    Args:
        wires: Every qubit that the circuit uses, the least significant first.
    """
    linear = CircuitSteps(circuit, Channels(circuit))
    angles, _ = AngleMap(linear.angles, circuit.parameters).evaluate(values)
    constant, steps = (angles == angles[0]).all(axis=0), []
    for step in linear.steps:
        # The first half of an overlap circuit is the same at every point, and is then run only once.
        if isinstance(step, Rotation) and constant[step.angle]:
            phases = np.exp(-1j * angles[0, step.angle] * step.spectrum)
            step = Fixed(step.wires, step.basis * phases @ step.basis.conj().T)
        assert not isinstance(step, Channel)
        steps.append(step._replace(wires=tuple(map(wires.index, step.wires))))
    propagator = Propagator(steps, len(wires), (), 0)
    size = max(1, CACHE_SIZE >> len(wires))
    states = (
        propagator.run(angles[first : first + size], None)[:, 0] for first in range(0, len(values), size)
    )
    return np.vstack([batch.real**2 + batch.imag**2 for batch in states])
