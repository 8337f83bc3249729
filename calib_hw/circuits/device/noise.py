"""A backend's noise as an Aer model, on physical qubits. Only those in use are modelled, to save seconds."""

from collections.abc import Collection

from qiskit.circuit import Operation
from qiskit.providers import BackendV2
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel


def device_noise(backend: BackendV2 | None, qubits: Collection[int]) -> NoiseModel | None:
    """A simulator's own model, or Aer's model of the errors that a device reports. None if it is ideal."""
    if not is_noisy(backend):
        return None
    assert backend is not None
    if has_own_noise(backend):
        return backend.options.noise_model
    whole, used = backend.target, set(qubits)
    part = Target(num_qubits=whole.num_qubits, dt=whole.dt, qubit_properties=whole.qubit_properties)
    for name, instances in whole.items():
        kept = {on: reported for on, reported in instances.items() if on and reported and used.issuperset(on)}
        if isinstance(operation := whole.operation_from_name(name), Operation):
            part.add_instruction(operation, kept, name=name)
    return NoiseModel.from_backend(AerSimulator(target=part))


def is_noisy(backend: BackendV2 | None) -> bool:
    return backend is not None and (has_own_noise(backend) or bool(backend.target.qubit_properties))


def has_own_noise(backend: BackendV2 | None) -> bool:
    """Whether this is a user's simulator whose noise is a model of its own, and not its reported errors."""
    return isinstance(backend, AerSimulator) and backend.options.noise_model is not None
