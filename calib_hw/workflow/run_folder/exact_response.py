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
# Of the fastest phase. F is then right to a few parts in 10⁴, which suffices for a plotted curve.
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
    before, at, after = np.split(np.sqrt(table), 3)
    # F = 4 Σ (d√P/dθ)² holds at a zero of P too. √P has a corner there, which at most one of the sides spans.
    slopes = np.maximum(np.abs(after - at), np.abs(at - before)) / step
    return ResponseTable(theta, outcomes, at**2, 4 * (slopes**2).sum(axis=1))
