"""A sensor's exact response as a table, so that analyses can use it without Qiskit."""

from functools import lru_cache

import numpy as np

from calib_hw.circuits.device.compilation import compile_circuits
from calib_hw.circuits.sensors import Sensor
from calib_hw.circuits.simulation.sampling import MAX_SIMULATED_QUBITS, Simulation
from calib_hw.data.domain import ResponseTable
from calib_hw.data.store.loading import SENSOR
from calib_hw.data.tally import Readout

_MAX_OUTCOMES = 1024
_STEP = 1e-4


@lru_cache(maxsize=1)
def ideal_response(sensor: Sensor, low: float, high: float) -> ResponseTable | None:
    """The ideal response from ``low`` to ``high``, or None where that is out of reach."""
    if sensor.circuit.num_qubits > MAX_SIMULATED_QUBITS:
        return None
    circuits, qubits = compile_circuits({SENSOR: sensor.circuit}, None)
    return tabulate(Simulation(circuits[SENSOR], qubits, None), sensor.readout, low, high)


def tabulate(simulation: Simulation, readout: Readout, low: float, high: float) -> ResponseTable | None:
    """The first copy's probabilities and Fisher information, or None where they are out of reach."""
    if not simulation.exact or (readout == "bitstring" and 2**simulation.bits > _MAX_OUTCOMES):
        return None
    frequency = simulation.highest_frequency or 8 / (high - low)
    theta = np.linspace(low, high, int(np.clip(12 * frequency * (high - low), 101, 4001)))
    step = _STEP / frequency
    outcomes, table = simulation.response(np.concatenate([theta - step, theta, theta + step]), readout)
    before, probabilities, after = np.split(table, 3)
    slope, curvature = (after - before) / (2 * step), (after - 2 * probabilities + before) / step**2
    # Where a probability touches zero, slope²/P tends to twice its curvature.
    terms = np.where(probabilities > 1e-9, slope**2 / np.maximum(probabilities, 1e-9), 2 * curvature)
    return ResponseTable(theta, outcomes, probabilities, terms.sum(axis=1))
