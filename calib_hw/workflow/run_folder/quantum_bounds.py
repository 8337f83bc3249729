"""What no measurement on a sensor's noiseless states can beat, to set beside the errors of its estimates."""

from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit
from scipy.linalg import block_diag

from calib_hw.calibration.diagnostics.tested_points import middle_domain
from calib_hw.data.arrays import Complexes, Floats
from calib_hw.data.domain import Domain
from calib_hw.data.store.records import QuantumBounds
from calib_hw.errors import CalibError, InputError
from calib_hw.fisher.exact.circuit_model import CircuitModel
from calib_hw.fisher.exact.matrices import quantum_fisher, state_derivatives
from calib_hw.fisher.holevo import check_size, holevo_bound
from calib_hw.fisher.states import density_family

# The bounds must not hold up a job: up to this width they take seconds at most.
_MAX_QUBITS = 16


def quantum_bounds(circuits: Sequence[QuantumCircuit], domain: Domain) -> QuantumBounds:
    """For one shot of the circuits in equal shares, at a few points over the middle 3/5 of each axis.

    Such a shot is of the state ⊕ ρ_c / C, so its F is the mean of the circuits' matrices.
    """
    points = middle_domain(domain).centres([3 if len(domain) == 2 else 2] * len(domain))
    if max(circuit.num_qubits for circuit in circuits) > _MAX_QUBITS:
        return QuantumBounds(points, note=f"The quantum bounds are computed for up to {_MAX_QUBITS} qubits.")
    try:
        models = [CircuitModel(circuit) for circuit in circuits]
        fisher = np.mean([quantum_fisher(model, points) for model in models], axis=0)
    except InputError as error:
        return QuantumBounds(points, note=f"There are no quantum bounds. {error}")
    try:
        holevo = [holevo_bound(*_mixture(models, point), domain.width**-2.0) for point in points]
    except CalibError as error:
        return QuantumBounds(points, fisher, note=str(error))
    return QuantumBounds(points, fisher, np.array(holevo))


def _mixture(models: Sequence[CircuitModel], point: Floats) -> tuple[Complexes, Complexes]:
    """The state of a shot whose circuit is known, and its derivatives."""
    if len(models) == 1:
        return state_derivatives(models[0], point)
    check_size(len(point) * sum(model.dimension for model in models) ** 2, mixed=True)
    families = [density_family(*state_derivatives(model, point)) for model in models]
    states, changes = zip(*families, strict=True)
    derivatives = np.array([block_diag(*each) for each in zip(*changes, strict=True)])
    return block_diag(*states) / len(models), derivatives / len(models)
