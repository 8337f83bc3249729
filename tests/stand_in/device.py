"""The stand-in's device: it runs an executor program with perfect gates, and shares no code with calib-hw."""

import numpy as np
import rustworkx
from ibm_quantum_schemas.common.tensor import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import ParamsModel, QuantumProgramResultModel
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.quantum_program.converters import quantum_program_from_2_0


def read_program(params):
    return quantum_program_from_2_0(ParamsModel.model_validate(params))[0]


def execute(params, time, rng, misread=(0, 0)):
    """The text that GET /jobs/{id}/results answers with."""
    program, data = read_program(params), []
    for item in program.items:
        if hasattr(item, "samplex"):
            item.samplex.finalize()
            arrays = broadcast_sample(item.samplex, item.samplex_arguments, item.shape, rng)
            values = arrays.pop("parameter_values")
        else:
            arrays, values = {}, item.circuit_arguments
        bits = sample(item.circuit, values, program.shots, rng)
        if any(misread):
            bits ^= rng.random(bits.shape) < np.where(bits, misread[1], misread[0])
        for register in item.circuit.cregs:
            arrays[register.name] = bits[..., [item.circuit.find_bit(bit).index for bit in register]]
        tensors = {name: CompressedTensorModel.from_numpy(array) for name, array in arrays.items()}
        data.append({"results": tensors, "metadata": {}})
    return QuantumProgramResultModel(
        data=data,
        metadata={"chunk_timing": [{"start": time, "stop": time, "parts": []}]},
        passthrough_data=params["quantum_program"]["passthrough_data"],
        semantic_role=params["quantum_program"]["semantic_role"],
    ).model_dump_json()


def sample(circuit, values, shots, rng):
    """Booleans of shape (*sweep, shots, bits), with bit 0 first. Measurements must come last."""
    bits = np.zeros((*values.shape[:-1], shots, circuit.num_clbits), dtype=bool)
    for part, measured in independent_parts(circuit):
        columns = [list(circuit.parameters).index(parameter) for parameter in part.parameters]
        known = {}
        for point in np.ndindex(values.shape[:-1]):
            if (key := tuple(values[point][columns])) not in known:
                known[key] = Statevector(part.assign_parameters(key)).probabilities()
            states = rng.choice(len(known[key]), shots, p=known[key])
            for qubit, bit in measured:
                bits[point][:, bit] = states >> qubit & 1
    return bits


def independent_parts(circuit):
    """Each group of qubits that gates join, as a circuit and its (qubit, classical bit) pairs."""
    steps = [
        (step, [circuit.find_bit(qubit).index for qubit in step.qubits])
        for step in circuit.data
        if step.name not in ("barrier", "delay")
    ]
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list([(qubits[0], qubits[-1]) for _, qubits in steps])
    for group in map(sorted, rustworkx.connected_components(graph)):
        part, measured = QuantumCircuit(len(group)), []
        for step, qubits in steps:
            if qubits[0] in group and step.name == "measure":
                measured.append((group.index(qubits[0]), circuit.find_bit(step.clbits[0]).index))
            elif qubits[0] in group:
                part.append(step.operation, [group.index(qubit) for qubit in qubits])
        if measured:
            yield part, measured
