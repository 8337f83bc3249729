"""Rewriting a circuit: with its sub-circuits and loops written out, or in a few gates that Aer runs."""

from collections.abc import Callable, Collection

from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, ForLoopOp
from qiskit.circuit.controlflow import CONTROL_FLOW_OP_NAMES
from qiskit.circuit.equivalence_library import SessionEquivalenceLibrary
from qiskit.exceptions import QiskitError
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import BasisTranslator, HighLevelSynthesis, UnitarySynthesis

from calib_hw.circuits.rotation_vector import about_its_axis, is_free_rotation
from calib_hw.circuits.size_limits import is_composite, walk
from calib_hw.errors import InputError

PLAIN_GATES = ["u", "rx", "ry", "rz", "h", "x", "sx", "cx", "cz", "id", "measure", "reset", "delay"]
PLAIN_GATES += sorted(CONTROL_FLOW_OP_NAMES)
# The name of an instruction whose parameters are a count and the block that runs that many times.
# A third, if there is one, is the number of a random sequence of that block.
REPEAT = "repeat"


def rewritten(
    circuit: QuantumCircuit, rule: Callable[[QuantumCircuit, CircuitInstruction], None]
) -> QuantumCircuit:
    """A new circuit, to which ``rule`` adds something for each instruction. Blocks are rewritten first."""
    result = circuit.copy_empty_like()
    for step in circuit.data:
        if step.is_control_flow():
            blocks = [rewritten(block, rule) for block in step.operation.blocks]
            step = CircuitInstruction(step.operation.replace_blocks(blocks), step.qubits, step.clbits)
        rule(result, step)
    return result


def unrolled(circuit: QuantumCircuit) -> QuantumCircuit:
    """The circuit with the user's sub-circuits opened, and each ``for`` loop that runs to its end in full.

    An ``RVGate`` with free parameters is opened too.
    """

    def opened(result: QuantumCircuit, step: CircuitInstruction) -> None:
        if is_composite(step):
            result.compose(unrolled(step.operation.definition), step.qubits, step.clbits, inplace=True)
        elif is_free_rotation(step):
            result.compose(about_its_axis(step.params), step.qubits, inplace=True)
        elif step.name == "for_loop" and not any(
            inner.name in ("break_loop", "continue_loop") for inner in walk(step.operation.blocks[0])
        ):
            result.compose(loop_turns(step.operation), step.qubits, step.clbits, inplace=True)
        else:
            result.append(step, copy=False)

    return rewritten(circuit, opened)


def loop_turns(loop: ForLoopOp) -> QuantumCircuit:
    """Every turn of a loop, one after another."""
    indices, counter, block = loop.params
    turns = block.copy_empty_like()
    turns.global_phase = 0
    for index in indices:
        turn = block.assign_parameters({counter: index}) if counter in block.parameters else block
        turns.compose(turn, inplace=True)
    return turns


def to_plain_gates(circuit: QuantumCircuit, kept: Collection[str] = ()) -> QuantumCircuit:
    """The same circuit in ``PLAIN_GATES`` and the standard gates ``kept``, with nothing optimised away."""
    library, basis = SessionEquivalenceLibrary, [*PLAIN_GATES, *kept]
    passes = [
        UnitarySynthesis(PLAIN_GATES),
        HighLevelSynthesis(basis_gates=basis, equivalence_library=library),
        BasisTranslator(library, basis),
    ]
    if any(map(is_free_rotation, walk(circuit))):
        circuit = unrolled(circuit)
    try:
        return PassManager(passes).run(circuit)
    except QiskitError as error:
        unusual = {step.name for step in circuit.data if not step.is_standard_gate()}
        opaque = sorted(unusual - {"barrier", *PLAIN_GATES})
        raise InputError(
            f"No device can run {' or '.join(opaque)}; build the circuit from standard gates."
        ) from error
