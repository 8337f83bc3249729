"""A sensor's exact response as a table, so that analyses can use it without Qiskit."""

from functools import lru_cache

import numpy as np

from calib_hw.circuits.binding import check_values, needs_binding
from calib_hw.circuits.device.compilation import compile_circuits
from calib_hw.circuits.sensors import Sensor
from calib_hw.circuits.simulation.sampling import MAX_SIMULATED_QUBITS, Simulation
from calib_hw.data.domain import ResponseTable
from calib_hw.data.store.loading import SENSOR
from calib_hw.data.tally import Readout
from calib_hw.errors import InputError

_MAX_OUTCOMES = 1024
# Radians of the fastest phase: small for the differences, and large beside rounding errors of 10⁻¹⁴ in P.
_STEP = 1e-4


@lru_cache(maxsize=1)
def ideal_response(sensor: Sensor, low: float, high: float) -> ResponseTable | None:
    """The ideal response from ``low`` to ``high``, or None where that is out of reach.

    A delay or a repetition count has none: it is swept to show what the ideal circuit leaves out.
    """
    if sensor.circuit.num_qubits > MAX_SIMULATED_QUBITS or needs_binding(sensor.circuit):
        return None
    circuits, qubits = compile_circuits({SENSOR: sensor.circuit}, None)
    return tabulate(Simulation(circuits[SENSOR], qubits, None), sensor.readout, low, high)


def can_tabulate(simulation: Simulation, readout: Readout) -> bool:
    return simulation.exact and (readout != "bitstring" or 2**simulation.bits <= _MAX_OUTCOMES)


def tabulate(simulation: Simulation, readout: Readout, low: float, high: float) -> ResponseTable | None:
    """The first copy's probabilities and Fisher information, or None where they are out of reach."""
    if not can_tabulate(simulation, readout):
        return None
    frequency = simulation.highest_frequency or 8 / (high - low)
    theta = np.linspace(low, high, int(np.clip(12 * frequency * (high - low), 101, 4001)))
    step = _STEP / frequency
    points = np.concatenate([theta - step, theta, theta + step])
    try:
        check_values(simulation.circuit, points)
    except InputError:  # An angle such as 1/θ or √θ is real at the grid's points, but not beside them.
        return None
    outcomes, table = simulation.response(points, readout)
    before, at, after = np.split(np.sqrt(table), 3)
    # F = 4 Σ (d√P/dθ)² holds at a zero of P too. √P has a corner there, so the side without it is taken.
    one_sided = np.maximum(np.abs(after - at), np.abs(at - before))
    slopes = np.where(at > one_sided, (after - before) / 2, one_sided) / step
    return ResponseTable(theta, outcomes, at**2, 4 * (slopes**2).sum(axis=1))
