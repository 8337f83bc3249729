"""Exact Fisher matrices and what builds on them, beside qiskit-algorithms and PennyLane."""

from functools import reduce

import numpy as np
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2
from scipy.optimize import minimize

from calib_hw import fisher
from calib_hw.circuits import build_sensor
from scripts.benchmarks.harness import Case, command
from scripts.validation.natural_gradient import alternating_ansatz, ising_ring

STEPS = 10


def su2(qubits, reps):
    return efficient_su2(qubits, reps=reps, entanglement="linear")


def controlled(qubits, reps):
    circuit = QuantumCircuit(qubits)
    circuit.h(range(qubits))
    for index, angle in enumerate(ParameterVector("θ", qubits * reps)):
        (circuit.crx, circuit.cry, circuit.crz)[index % 3](angle, index % qubits, (index + 1) % qubits)
    return circuit


def scrambled(qubits, rotations):
    rng, circuit = np.random.default_rng(0), QuantumCircuit(qubits)
    for angle in ParameterVector("θ", rotations):
        first, second, third = rng.permutation(qubits)[:3].tolist()
        (circuit.rx, circuit.ry, circuit.rz)[rng.integers(3)](angle, first)
        (circuit.cx, circuit.cz)[rng.integers(2)](first, second)
        circuit.h(third)
    return circuit


def at_random(size):
    build, *arguments = size
    circuit = build(*arguments)
    return circuit, np.random.default_rng(0).uniform(0, 2 * np.pi, circuit.num_parameters)


def ours(name):
    def prepare(size, _):
        function, arguments = getattr(fisher, name), at_random(size)
        return lambda: function(*arguments)

    return prepare


def reverse_qgt(size, _):
    from qiskit_algorithms.gradients import QFI, ReverseQGT

    circuit, values = at_random(size)
    # The peer raises a KeyError on controlled rotations, so they are opened for it beforehand.
    circuit = circuit.decompose(["crx", "cry", "crz"])
    return lambda: QFI(ReverseQGT()).run([circuit], [values]).result().qfis[0]


def in_pennylane(size, measurement, device, **options):
    """The circuit as a QNode, and its values."""
    import pennylane as qml

    circuit, values = at_random(size)
    gates, order = {"ry": qml.RY, "rz": qml.RZ, "cx": qml.CNOT}, list(circuit.parameters)
    program = [
        (gates[each.name], [*map(order.index, each.params)], [circuit.find_bit(q).index for q in each.qubits])
        for each in circuit.data
    ]

    @qml.qnode(qml.device(device, wires=circuit.num_qubits), **options)
    def node(x):
        for gate, indices, wires in program:
            gate(*(x[index] for index in indices), wires=wires)
        return measurement(qml, circuit.num_qubits)

    return qml, node, qml.numpy.array(values, requires_grad=True)


def prepared(size, _):
    circuit, values = at_random(size)
    model = fisher.CircuitModel(circuit)
    return lambda: fisher.quantum_fisher(model, values)


def jax_quantum(size, _):
    """The state's Jacobian in forward mode and the matrix, compiled together. Compiling is not timed."""
    import jax

    jax.config.update("jax_enable_x64", True)
    _, node, values = in_pennylane(size, lambda qml, _: qml.state(), "default.qubit", interface="jax")

    @jax.jit
    def matrix(x):
        jacobian, state = jax.jacfwd(lambda x: (node(x),) * 2, has_aux=True)(x)
        phase = state.conj() @ jacobian
        return 4 * (jacobian.conj().T @ jacobian - jax.numpy.outer(phase.conj(), phase)).real

    point = jax.numpy.asarray(values.numpy())
    assert np.allclose(matrix(point), prepared(size, None)())
    return lambda: matrix(point).block_until_ready()


def pennylane_classical(size, _):
    qml, node, values = in_pennylane(size, lambda qml, qubits: qml.probs(range(qubits)), "lightning.qubit")
    return lambda: qml.gradients.classical_fisher(node)(values)


def our_descent(size, _):
    """Reading the circuit and the Hamiltonian is included."""
    circuit, values = at_random(size)
    hamiltonian, method = ising_ring(circuit.num_qubits), fisher.natural_gradient
    options = {
        "circuit": circuit,
        "metric": "block_diagonal",
        "step": 0.05,
        "damping": 0.01,
        "maxiter": STEPS,
    }
    return lambda: minimize(
        fisher.expectation(circuit, hamiltonian), values, jac=True, method=method, options=options
    )


def pennylane_descent(size, _):
    def energy(qml, qubits):
        return qml.expval(-qml.sum(*(qml.Z(q) @ qml.Z((q + 1) % qubits) + qml.X(q) for q in range(qubits))))

    qml, node, values = in_pennylane(size, energy, "lightning.qubit")
    # Its metric is F/4.
    optimiser = qml.QNGOptimizer(0.05 / 4, lam=0.01 / 4)
    return lambda: reduce(lambda point, _: optimiser.step(node, point), range(STEPS), values)


def noisy_scan(points, _):
    model = fisher.CircuitModel(build_sensor("twin_fock", qubits=4).circuit, noise="fake_torino")
    return lambda: fisher.quantum_fisher(model, np.linspace(0, 1, points)[:, None])


def of_noisy_ghz(name, **options):
    def prepare(qubits, _):
        from qiskit_aer.noise import amplitude_damping_error

        circuit, (x, y, z) = QuantumCircuit(qubits), ParameterVector("θ", 3)
        circuit.h(0)
        circuit.cx(0, range(1, qubits))
        for qubit in range(qubits):
            circuit.append(amplitude_damping_error(0.05 + 0.01 * qubit), [qubit])
            circuit.u(x, y, z, qubit)
        function, family = getattr(fisher, name), fisher.state_derivatives(circuit, [0.4, 0.5, 0.6])
        return lambda: function(*family, **options)

    return prepare


def capacity(samples, _):
    circuit = su2(4, 2)
    inputs = circuit.parameters[:4]
    return lambda: fisher.effective_dimension(
        fisher.sample_fisher(circuit, inputs, samples=samples), data_points=1e5
    )


def verb(size, folder):
    circuit, values = at_random(size)
    with (folder / "circuit.qpy").open("wb") as file:
        qpy.dump(circuit, file)
    return command("fisher", folder / "circuit.qpy", "--at", ",".join(map(str, values)), "--json")


def su2_sizes(*shapes):
    return {f"efficient_su2({qubits}, {reps})": (su2, qubits, reps) for qubits, reps in shapes}


CASES = [
    Case(
        "quantum_fisher",
        su2_sizes((4, 2), (8, 3), (12, 3), (16, 2)) | {"20 qubits, 100 parameters": (controlled, 20, 5)},
        ours("quantum_fisher"),
        "QFI(ReverseQGT())",
        reverse_qgt,
        peer_sizes=4,
    ),
    Case(
        "quantum_fisher, of a CircuitModel",
        su2_sizes((4, 2), (8, 3), (12, 3)),
        prepared,
        "PennyLane, compiled JAX Jacobian",
        jax_quantum,
    ),
    Case(
        "quantum_fisher, other shapes",
        {
            "QAOA, 10 qubits, 3 layers": (alternating_ansatz, 10, 3),
            "controlled rotations, 10 qubits, 30 angles": (controlled, 10, 3),
            "random, 12 qubits, 40 angles": (scrambled, 12, 40),
        },
        ours("quantum_fisher"),
        "QFI(ReverseQGT())",
        reverse_qgt,
    ),
    Case(
        "classical_fisher",
        su2_sizes((4, 2), (12, 3), (16, 2)),
        ours("classical_fisher"),
        "PennyLane on lightning",
        pennylane_classical,
        peer_sizes=2,
    ),
    Case("quantum_fisher, noisy twin-Fock", {f"{n:,} points": n for n in (1, 500, 5_000)}, noisy_scan),
    Case(
        f"natural_gradient, {STEPS} block-diagonal steps",
        su2_sizes((6, 2), (12, 2), (15, 2)),
        our_descent,
        "PennyLane QNGOptimizer",
        pennylane_descent,
    ),
    Case("holevo_bound", {f"{n} noisy qubits": n for n in (2, 6, 8)}, of_noisy_ghz("holevo_bound")),
    Case(
        "fisher_series", {f"{n} noisy qubits": n for n in (2, 7, 9)}, of_noisy_ghz("fisher_series", order=10)
    ),
    Case("effective_dimension", {f"{n} samples": n for n in (3, 30, 300)}, capacity),
    Case("calib-hw fisher", su2_sizes((4, 2), (12, 3), (16, 2)), verb),
]
