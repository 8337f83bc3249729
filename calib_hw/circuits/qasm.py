"""OpenQASM 2 and 3 as a circuit.

Qiskit's importer knows neither OpenQASM 2 with a free parameter, nor an input that is a duration or a count,
nor the gate rv. So the program's syntax tree is first rewritten in terms that it does know.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import openqasm3
from antlr4 import BailErrorStrategy, CommonTokenStream, InputStream, PredictionMode
from antlr4.error.ErrorListener import ErrorListener
from antlr4.error.Errors import ParseCancellationException
from openqasm3 import ast
from openqasm3.parser import QASMNodeVisitor, qasm3Lexer, qasm3Parser
from openqasm3.visitor import QASMTransformer
from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.circuit import CircuitInstruction
from qiskit.utils import apply_prefix
from qiskit_qasm3_import import convert
from qiskit_qasm3_import.expression import ValueResolver
from qiskit_qasm3_import.state import State

from calib_hw.circuits.binding import repeated
from calib_hw.circuits.lowering import rewritten, unrolled
from calib_hw.circuits.size_limits import refuse_over_limit
from calib_hw.errors import InputError

# Empty gates that carry a swept delay, a loop's swept count, and an RVGate through the importer.
_DELAY = "calib_hw_delay"
_COUNT = "calib_hw_count"
_ROTATION = "calib_hw_rv"
_CONSTANTS = {"pi", "π", "tau", "τ", "euler", "ℇ"}


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A syntax tree is millions of objects, and searching them for garbage adds a third to the time."""
    resume = gc.enable if gc.isenabled() else gc.disable
    gc.disable()
    try:
        yield
    finally:
        resume()


@_collector_paused()
def circuit_from_qasm(text: str) -> QuantumCircuit:
    """The program's circuit. An ``input duration`` becomes a parameter in microseconds."""
    refuse_over_limit("statements", text.count(";"))
    if (version := openqasm3.parser.parse_version(text) or (3,))[0] != 2:
        openqasm3.parse(f"OPENQASM {'.'.join(map(str, version))};")  # This refuses an unknown version.
    program = _parsed(text)
    if version[0] == 2:
        program = _as_version_3(program)
    _check_size(program)
    for gate in _definitions(program):
        _keep_argument_order(gate)
    inputs = [node for node in program.statements if isinstance(node, ast.IODeclaration)]
    swept = {node.identifier.name for node in inputs if _is_swept(node)}
    rotations = _rotations(program)
    if not (swept or rotations):
        return convert(program)
    for call in rotations:
        call.name.name = _ROTATION
    empty = f"gate {_DELAY}(x) q {{}} gate {_COUNT}(x) q {{}} gate {_ROTATION}(x, y, z) q {{}}"
    carriers = openqasm3.parse(empty).statements
    carried = _Carrying(swept).visit(program)
    return rewritten(convert(ast.Program([*carriers, *carried.statements])), _delivered)


def _parsed(text: str) -> ast.Program:
    """As ``openqasm3.parse``, in ANTLR's two stages.

    Prediction without context (SLL) is several times quicker. It gives the same tree or fails, and only then
    is the full parser needed, to read the program or to name its mistake.
    """
    lexer = qasm3Lexer(InputStream(text))
    lexer.addErrorListener(_Bail())
    parser = qasm3Parser(CommonTokenStream(lexer))
    parser._errHandler, parser._interp.predictionMode = BailErrorStrategy(), PredictionMode.SLL
    try:
        tree = parser.program()
    except ParseCancellationException:
        return openqasm3.parse(text, ignore_version=True)
    return QASMNodeVisitor().visitProgram(tree)


class _Bail(ErrorListener):
    """The lexer would skip a character that it does not know."""

    def syntaxError(self, *_: Any) -> None:
        raise ParseCancellationException("unknown character")


def _nodes(node: Any) -> Iterator[ast.QASMNode]:
    """A syntax tree's nodes, or those of a list of trees, from the top down."""
    waiting = [node]
    while waiting:
        if isinstance(node := waiting.pop(), ast.QASMNode):
            yield node
            waiting += reversed(vars(node).values())
        elif isinstance(node, list):
            waiting += reversed(node)


def _names(node: Any) -> set[str]:
    return {child.name for child in _nodes(node) if isinstance(child, ast.Identifier)}


def _calls(node: Any) -> list[ast.QuantumGate]:
    return [child for child in _nodes(node) if isinstance(child, ast.QuantumGate)]


def _definitions(program: ast.Program) -> list[ast.QuantumGateDefinition]:
    return [statement for statement in program.statements if isinstance(statement, ast.QuantumGateDefinition)]


def _rotations(program: ast.Program) -> list[ast.QuantumGate]:
    """The calls of rv, unless the program has a gate of its own by that name."""
    definitions = _definitions(program)
    if any(gate.name.name == "rv" for gate in definitions):
        return []
    calls = [call for call in _calls(program) if call.name.name == "rv"]
    if any(call.modifiers for call in calls) or any(call.name.name == "rv" for call in _calls(definitions)):
        raise InputError("rv takes no modifier, and cannot be part of another gate; call it by itself.")
    return calls


def _check_size(program: ast.Program) -> None:
    """Refuse what the importer itself would take minutes or gigabytes to build."""
    registers: dict[str, dict[str, int]] = {"qubits": {}, "bits": {}}
    lengths: dict[str, int] = {}
    depths: dict[str, int] = {}
    total = 0
    for statement in program.statements:
        if isinstance(statement, ast.QubitDeclaration):
            registers["qubits"][statement.qubit.name] = abs(_constant(statement.size))
        elif isinstance(statement, ast.ClassicalDeclaration) and isinstance(statement.type, ast.BitType):
            registers["bits"][statement.identifier.name] = abs(_constant(statement.type.size))
        calls = _calls(statement)
        length = sum(_length(call, lengths, registers["qubits"]) for call in calls)
        if isinstance(statement, ast.QuantumGateDefinition):
            name = statement.name.name
            lengths[name] = length
            depths[name] = 1 + max((depths.get(call.name.name, 0) for call in calls), default=0)
            refuse_over_limit("levels of nesting", depths[name])
        else:
            total += length
        refuse_over_limit("operations", max(length, total))
    for node in _nodes(program):
        if isinstance(node, ast.RangeDefinition) and node.start and node.end and not _names(node):
            turns = (_constant(node.end) - _constant(node.start)) // (_constant(node.step) or 1)
            refuse_over_limit("operations", turns)
    for what, sizes in registers.items():
        refuse_over_limit(what, sum(sizes.values()))
    refuse_over_limit(
        "qubits", max((int(name[1:]) + 1 for name in _names(program) if name[0] == "$"), default=0)
    )


def _constant(expression: ast.Expression | None) -> int:
    """A size or a step, which is 1 where none is written."""
    return 1 if expression is None else ValueResolver(State()).resolve(expression)[0]


def _length(call: ast.QuantumGate, lengths: dict[str, int], registers: dict[str, int]) -> int:
    """Roughly how many operations a call comes to. A power of a gate is built from its matrix."""
    length, width = lengths.get(call.name.name, 1), len(call.qubits)
    for modifier in call.modifiers:
        length *= {"pow": 4**width, "inv": 1}.get(modifier.modifier.name, width)
    whole = [registers.get(qubit.name, 1) for qubit in call.qubits if isinstance(qubit, ast.Identifier)]
    return length * max(whole, default=1)


def _keep_argument_order(gate: ast.QuantumGateDefinition) -> None:
    """The importer binds a gate's arguments in alphabetical order, so name them by their positions."""
    renamed = {part.name: f"_{position:04}_{part.name}" for position, part in enumerate(gate.arguments)}
    phases = [part.argument for part in _nodes(gate.body) if isinstance(part, ast.QuantumPhase)]
    for node in _nodes([gate.arguments, phases, [call.arguments for call in _calls(gate.body)]]):
        if isinstance(node, ast.Identifier):
            node.name = renamed.get(node.name, node.name)


def _as_version_3(program: ast.Program) -> ast.Program:
    """OpenQASM 2 cannot declare a parameter, so any unknown name in a gate's angle is taken for one."""
    body = [line for line in program.statements if getattr(line, "filename", None) != "qelib1.inc"]
    defined = {gate.name.name for gate in _definitions(program)}
    defined |= {gate.name for gate in qasm3.STDGATES_INC_GATES}
    called = _calls([statement for statement in body if not isinstance(statement, ast.QuantumGateDefinition)])
    free = sorted(_names([call.arguments for call in called]) - _CONSTANTS)
    head = openqasm3.parse('include "stdgates.inc";' + "".join(f"input float {name};" for name in free))
    missing = []
    if {call.name.name for call in _calls(body)} - defined:
        library = (qasm2.LEGACY_INCLUDE_PATH[0] / "qelib1.inc").read_text(encoding="utf-8")
        missing = [gate for gate in _definitions(_parsed(library)) if gate.name.name not in defined]
    whole = ast.Program([*head.statements, *missing, *body])
    for call in _calls(whole):
        call.arguments = [_RealNumbers().visit(argument) for argument in call.arguments]
    return whole


class _RealNumbers(QASMTransformer):
    """In OpenQASM 2, 1/2 is a half."""

    def visit_IntegerLiteral(self, node: ast.IntegerLiteral) -> ast.FloatLiteral:
        return ast.FloatLiteral(float(node.value))


def _is_swept(node: ast.IODeclaration) -> bool:
    return isinstance(node.type, ast.DurationType | ast.IntType | ast.UintType)


class _Carrying(QASMTransformer):
    """Makes floats of the ``swept`` inputs, and hands the delays and loops that use them to the carriers."""

    def __init__(self, swept: set[str]) -> None:
        self._swept = swept
        self._registers: list[ast.Identifier] = []

    def visit_IODeclaration(self, node: ast.IODeclaration) -> ast.IODeclaration:
        if _is_swept(node):
            node.type = ast.FloatType()
        return node

    def visit_QubitDeclaration(self, node: ast.QubitDeclaration) -> ast.QubitDeclaration:
        self._registers.append(node.qubit)
        return node

    def visit_DurationLiteral(self, node: ast.DurationLiteral) -> ast.FloatLiteral:
        if node.unit is ast.TimeUnit.dt:
            raise InputError("A time in dt cannot be part of a swept expression; write it in ns or us.")
        return ast.FloatLiteral(apply_prefix(node.value, node.unit.name) * 1e6)

    def visit_DelayInstruction(self, node: ast.DelayInstruction) -> list[ast.QASMNode]:
        if not self._swept & _names(node.duration):
            return [node]
        length = self.visit(node.duration)
        return [_call(_DELAY, length, qubit, node) for qubit in node.qubits or self._registers]

    def visit_ForInLoop(self, node: ast.ForInLoop) -> ast.ForInLoop:
        self.generic_visit(node)
        if not self._swept & _names(turns := node.set_declaration):
            return node
        calls = _calls(node.block)
        if not (calls and isinstance(turns, ast.RangeDefinition) and turns.start and turns.end) or turns.step:
            raise InputError("A swept loop must count in ones and hold a gate; write it as [1:n] { ... }.")
        one, minus = ast.IntegerLiteral(1), ast.BinaryOperator["-"]
        count = ast.BinaryExpression(minus, turns.end, ast.BinaryExpression(minus, turns.start, one))
        node.block.insert(0, _call(_COUNT, count, calls[0].qubits[0], node))
        node.set_declaration = ast.RangeDefinition(one, one, None)
        return node


def _call(gate: str, argument: ast.Expression, qubit: Any, replaced: ast.QASMNode) -> ast.QuantumGate:
    call = ast.QuantumGate([], ast.Identifier(gate), [argument], [qubit])
    call.span = replaced.span  # Errors then name the user's line.
    return call


def _delivered(result: QuantumCircuit, step: CircuitInstruction) -> None:
    """Turn each carrier into what it stands for."""
    if step.name == _DELAY:
        result.delay(step.params[0], step.qubits, unit="us")
    elif step.name == _ROTATION:
        result.rv(*step.params, step.qubits)
    elif step.name == "for_loop" and (carriers := step.params[2].get_instructions(_COUNT)):
        block = step.params[2].copy()
        block.global_phase = 0  # The importer names the loop's counter there, even if no gate uses it.
        block.data = [inner for inner in block.data if inner.name != _COUNT]
        result.append(repeated(unrolled(block), carriers[0].params[0]), step.qubits)
    else:
        result.append(step, copy=False)
