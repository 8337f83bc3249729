"""What the stand-in refuses, field by field. It shares no code with calib-hw.

Each rule names its source: IBM's documents, the schemas in ibm-quantum-schemas, or the client. Where that
gives no status or reason code, the one here is the nearest that users have reported.
"""

from collections import Counter

import numpy as np
from ibm_quantum_schemas.executor.version_2_0 import ParamsModel
from qiskit_ibm_runtime.json import SERVICE_MAX_SUPPORTED_QPY_VERSION

UNLOADABLE = 1603
NOT_ISA = 1517
OVER_LIMIT = 1520
CLASHING_OPTIONS = 1521
# From IBM's page on job limits. Any other operation is a two-qubit gate, which takes 5.
INSTRUCTIONS = {"barrier": 0, "rz": 1, "delay": 1, "sx": 2, "x": 2, "id": 2, "measure": 10, "reset": 17}


class Refusal(Exception):
    """A request that creates no job. Its arguments are the HTTP status and the text."""


def check_request(request, size, devices, batches):
    """The envelope of POST /jobs, by IBM's REST reference, and its params by the schema."""
    tags, cost = request.get("tags", []), request.get("cost", 1)
    if size > 50 * 10**6:
        raise Refusal(413, "the payload is too large")
    if request.get("program_id") != "executor":
        raise Refusal(404, "no such program")
    if request.get("backend") not in devices:
        raise Refusal(400, "no such backend")
    if len(tags) > 8 or not all(isinstance(tag, str) and len(tag) <= 86 for tag in tags):
        raise Refusal(400, "a job takes 8 tags of 86 characters")
    if not isinstance(cost, int) or not 1 <= cost <= 10_800:
        raise Refusal(400, "cost is a whole number of seconds from 1 to 10800")
    if "session_id" in request and batches.get(request["session_id"]) != "open":
        raise Refusal(400, "the session is closed")
    try:
        ParamsModel.model_validate(request["params"])
    except ValueError as error:
        raise Refusal(400, str(error)) from None


def why_it_fails(request, program, configuration, properties):
    """The reason code and the words with which a job fails once it has left the queue, or None."""
    return next(_failures(request, program, configuration, properties), None)


def samples_waited(program):
    """Over all shots. IBM bills a shot for its circuit's duration, most of which is in delays."""
    total = 0
    for item in program.items:
        waits = Counter()
        for step in item.circuit.get_instructions("delay"):
            waits[step.qubits] += step.params[0]
        total += program.shots * item.size() * max(waits.values(), default=0)
    return total


def _failures(request, program, configuration, properties):
    sent, options = request["params"]["quantum_program"], request["params"]["options"]
    # The client's own constant. A job in QPY 18 is on public record as having failed.
    if (version := sent["circuits"]["qpy_version"]) > SERVICE_MAX_SUPPORTED_QPY_VERSION:
        yield UNLOADABLE, f"QPY version {version} cannot be read"
    # The schema's descriptions of its fields.
    low, high = configuration["rep_delay_range"]
    if options["rep_delay"] is not None and not low <= round(options["rep_delay"] * 1e6, 6) <= high:
        yield CLASHING_OPTIONS, "rep_delay is out of range"
    if any(item["chunk_size"] != "auto" for item in sent["items"]):
        yield CLASHING_OPTIONS, "a chunk size needs a session"
    # IBM's page on job limits.
    if program.shots * sum(item.size() for item in program.items) > 10**7:
        yield OVER_LIMIT, "there are too many executions"
    instructions = Counter()
    for item in program.items:
        if not np.isfinite(getattr(item, "circuit_arguments", 0)).all():
            yield UNLOADABLE, "an argument is not finite"
        operations = Counter(_operations(item.circuit, range(item.circuit.num_qubits)))
        yield from _circuit_failures(item.circuit, operations, configuration, properties)
        for (name, qubits, _), count in operations.items():
            instructions.update(dict.fromkeys(qubits, INSTRUCTIONS.get(name, 5) * count * item.size()))
    if max(instructions.values(), default=0) > 26_800_000:
        yield OVER_LIMIT, "there are too many instructions on one qubit"


def _circuit_failures(circuit, operations, configuration, properties):
    """What the client's older Sampler checks before it sends, and IBM's rules on timing."""
    allowed = {*configuration["supported_instructions"], "barrier"}
    couplers = {tuple(pair) for pair in configuration["coupling_map"]}
    tick = configuration.get("timing_constraints", {}).get("pulse_alignment", 1)
    dead = {
        qubit
        for qubit, entries in enumerate(properties["qubits"] if properties else ())
        if any(entry["name"] == "operational" and not entry["value"] for entry in entries)
    }
    if circuit.num_qubits > configuration["n_qubits"]:
        yield NOT_ISA, "the circuit is wider than the device"
    if not any(name == "measure" for name, _, _ in operations):
        yield UNLOADABLE, "a circuit measures nothing"
    for name, qubits, wait in operations:
        if name not in allowed or (name in ("cx", "cz", "ecr") and qubits not in couplers):
            yield NOT_ISA, f"the device has no {name} on {qubits}"
        if name != "barrier" and dead.intersection(qubits):
            yield NOT_ISA, f"{name} acts on a qubit that is not operational"
        if wait and not (wait[1] == "dt" and isinstance(wait[0], int) and wait[0] % tick == 0):
            yield NOT_ISA, f"a delay of {wait} is not a whole number of the clock's ticks"


def _operations(circuit, numbers):
    """Each as its name, its qubits, and for a delay its length and unit."""
    number_of = dict(zip(circuit.qubits, numbers, strict=True))
    for step in circuit.data:
        qubits = tuple([number_of[qubit] for qubit in step.qubits])
        yield step.name, qubits, (step.params[0], step.operation.unit) if step.name == "delay" else None
        if step.is_control_flow():
            for block in step.operation.blocks:
                yield from _operations(block, qubits)
