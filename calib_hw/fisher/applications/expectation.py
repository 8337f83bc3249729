"""The mean of an observable and its gradient, as a cost for ``scipy.optimize.minimize``."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.quantum_info import PauliList, SparsePauliOp
from scipy import sparse

from calib_hw.circuits.gate_angles import separate_angles
from calib_hw.circuits.measurement_bases import along_axes, axis_angles
from calib_hw.data.arrays import Complexes, Floats
from calib_hw.errors import InputError
from calib_hw.fisher.exact.circuit_model import CircuitModel
from calib_hw.fisher.measured.readout_mitigation import bits_of

Cost = Callable[[ArrayLike], tuple[float, Floats]]

# As for each setting of a job.
_DEFAULT_SHOTS = 10_000


def expectation(
    circuit: QuantumCircuit,
    observable: SparsePauliOp,
    *,
    backend: BackendV2 | str | None = None,
    shots: int | None = None,
    seed: int = 0,
) -> Cost:
    """A cost for ``minimize(..., jac=True)``. It is exact, unless a backend or shots are given.

    Args:
        backend: A simulator, or the name of a fake device. By default there is no noise.
        shots: For each setting, by default 10,000. A call takes 2m + 1 settings for each group of terms that
            are read together, where m counts the circuit's varying rotations.
    """
    if not isinstance(observable, SparsePauliOp) or observable.num_qubits != circuit.num_qubits:
        raise InputError(
            f"The observable must be a SparsePauliOp on the circuit's {circuit.num_qubits} qubits."
        )
    if np.abs(observable.simplify().coeffs.imag).max() > 1e-12:
        raise InputError("The observable is not Hermitian; give it real coefficients.")
    if backend is None and shots is None:
        return _exact(circuit, observable)
    shots = _DEFAULT_SHOTS if shots is None else shots
    if not isinstance(shots, int | np.integer) or shots < 1:
        raise InputError(f"A mean cannot be taken from {shots!r} shots; give a whole number, 1 or more.")
    return _from_shots(circuit, observable, _simulator(backend), shots, seed)


def _exact(circuit: QuantumCircuit, observable: SparsePauliOp) -> Cost:
    model = CircuitModel(circuit)
    # Qubits left out of the state stay in |0⟩, where Z is 1 and X and Y are 0.
    x, z, kept = observable.paulis.x, observable.paulis.z, list(model.qubits)
    seen = x.sum(axis=1) == x[:, kept].sum(axis=1)
    reduced = SparsePauliOp(PauliList.from_symplectic(z[:, kept], x[:, kept]), observable.coeffs * seen)
    records = sparse.eye_array(model.dimension >> len(kept))
    matrix = sparse.kron(records, reduced.to_matrix(sparse=True), format="csr")
    flat = matrix.T.toarray().ravel() if model.mixed else np.empty(0, dtype=complex)

    def covector(state: Complexes) -> Complexes:
        return flat if model.mixed else (matrix @ state).conj()

    def cost(values: ArrayLike) -> tuple[float, Floats]:
        points, _ = model.points(values)
        if len(points) > 1:
            raise InputError(f"The cost was asked for {len(points)} points at once; give one.")
        value, gradient = model.propagator.gradient(*model.angle_map.evaluate(points), covector)
        # A vector enters its mean twice, and a density matrix once.
        return float(value.real), gradient.real * (1 if model.mixed else 2)

    return cost


def _from_shots(
    circuit: QuantumCircuit, observable: SparsePauliOp, backend: BackendV2 | None, shots: int, seed: int
) -> Cost:
    """The gradient is by the parameter shift: ∂C/∂a = (C(a + π/2) − C(a − π/2))/2 for each gate's angle a."""
    # Aer is slow to import, and an exact cost does not need it.
    from calib_hw.circuits.device.compilation import compile_circuits
    from calib_hw.circuits.simulation.sampling import Simulation

    state = circuit.remove_final_measurements(inplace=False)
    if state.num_clbits or not state.num_parameters:
        raise InputError("Shots need a circuit with free parameters and no classical bits before its end.")
    gates = separate_angles(state)
    compiled, qubits = compile_circuits({"cost": along_axes(gates.circuit)}, backend, seed=seed)
    simulation = Simulation(compiled["cost"], qubits, backend)
    groups = observable.simplify().group_commuting(qubit_wise=True)
    turns = np.eye(gates.circuit.num_parameters) * np.pi / 2
    shifts = np.vstack([np.zeros(len(turns)), turns, -turns])
    seeds = np.random.SeedSequence(seed)

    def means_of(group: SparsePauliOp, angles: Floats) -> Floats:
        """At each row of gate angles, with each qubit read along the one axis that the group has on it."""
        x, z = group.paulis.x.any(axis=0), group.paulis.z.any(axis=0)
        axes = axis_angles(np.column_stack([x & ~z, x & z, ~x]).astype(float))
        values = np.hstack([angles, np.tile(axes, (len(angles), 1))])
        [tally] = simulation.sample(values, [shots] * len(values), *seeds.spawn(1))
        ones = bits_of(tally.outcomes).astype(int) @ (group.paulis.x | group.paulis.z).T
        return tally.counts @ ((-1.0) ** ones @ group.coeffs.real) / shots

    def cost(values: ArrayLike) -> tuple[float, Floats]:
        if np.shape(values) != (state.num_parameters,):
            raise InputError(f"The cost takes {state.num_parameters} values, one for each parameter.")
        means = np.sum([means_of(group, gates.angles(values) + shifts) for group in groups], axis=0)
        ahead, behind = np.split(means[1:], 2)
        return float(means[0]), (ahead - behind) / 2 @ gates.jacobian(values)

    return cost


def _simulator(backend: BackendV2 | str | None) -> BackendV2 | None:
    from qiskit_ibm_runtime import IBMBackend

    from calib_hw.circuits.device.properties import fake_device

    if isinstance(backend, IBMBackend) or (isinstance(backend, str) and backend.startswith("ibm_")):
        raise InputError(
            "Every step would wait in the device's queue, with no budget and no record of its shots; give a "
            "snapshot such as 'fake_boston', or calib_hw.measured_device(survey)."
        )
    if isinstance(backend, str):
        return None if backend.lower() == "aer" else fake_device(backend)
    if not isinstance(backend, BackendV2 | None):
        raise InputError(
            f"A {type(backend).__name__} is no backend; give a simulator, or a fake device's name."
        )
    return backend
