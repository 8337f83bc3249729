"""A reversed GHZ probe sampled by Pauli frames, with none of the product's schedule, noise or contraction.

Each shot carries the Pauli error that has struck it so far, through the compiled Clifford gates. A qubit with
an X error is turned by −θ, so k of them leave the fringe at (N − 2k)θ. Relaxation enters as its Pauli twirl,
which is right to first order in t/T1 for a qubit in superposition.
"""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.transpiler import PassManager, Target
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay

from calib_hw.data.arrays import Floats


def sample(
    compiled: QuantumCircuit, target: Target, theta: float, shots: int, rng: np.random.Generator
) -> Floats:
    """The share of the shots with each outcome, which is numbered by the root's bit plus twice the flags."""
    timed = PassManager([ALAPScheduleAnalysis(target=target), PadDelay(target=target)]).run(compiled)
    steps = [(step, [timed.find_bit(qubit).index for qubit in step.qubits]) for step in timed.data]
    steps = [(step, qubits) for step, qubits in steps if step.name != "barrier"]
    pulses = {
        q: [k for k, (step, on) in enumerate(steps) if q in on and step.name == "sx"]
        for q in range(timed.num_qubits)
    }
    x, z = np.zeros((2, timed.num_qubits, shots), dtype=bool)
    phase, bits = np.zeros(shots), {}

    def relax(qubit: int, seconds: float) -> float:
        """Returns the chance that nothing happened."""
        reported = target.qubit_properties[qubit]
        flip = -np.expm1(-seconds / reported.t1) / 4
        dephase = -np.expm1(-seconds / min(reported.t2, 2 * reported.t1)) / 2 - flip
        draw = rng.random(shots)
        x[qubit] ^= draw < 2 * flip
        z[qubit] ^= (flip <= draw) & (draw < 2 * flip + dephase)
        return 1 - 2 * flip - dephase

    for position, (step, qubits) in enumerate(steps):
        qubit = qubits[0]
        if step.name == "delay":
            # Before its first pulse and after its last, a qubit is in |0⟩ and does not decay.
            if pulses[qubit] and pulses[qubit][0] < position < pulses[qubit][-1]:
                relax(qubit, step.params[0] * target.dt)
        elif step.name == "measure":
            bits[timed.find_bit(step.clbits[0]).index] = qubit
        elif step.is_parameterized():
            phase += np.where(x[qubit], -theta, theta)
        elif step.name == "rz":
            quarters = step.params[0] / (np.pi / 2)
            assert abs(quarters - round(quarters)) < 1e-9, "the circuit is not Clifford"
            z[qubit] ^= x[qubit] & bool(round(quarters) % 2)
        else:
            if step.name == "sx":
                x[qubit] ^= z[qubit]
            elif step.name == "cz":
                z[qubits] ^= x[qubits[::-1]]
            reported, size = target[step.name][tuple(qubits)], 2 ** len(qubits)
            fidelity = np.prod([relax(each, reported.duration) for each in qubits])
            # Random Paulis make up what the reported error has beyond that relaxation.
            wanted = 1 - reported.error * (size + 1) / size
            struck = rng.random(shots) < (fidelity - wanted) / (fidelity - 1 / size**2)
            for frame in (x, z):
                frame[np.ix_(qubits, struck)] ^= rng.random((len(qubits), struck.sum())) < 0.5
    x[bits[0]] ^= rng.random(shots) < np.sin(phase / 2) ** 2
    root, *flags = (x[q] ^ (rng.random(shots) < target["measure"][q,].error) for _, q in sorted(bits.items()))
    return np.bincount(root + 2 * np.minimum(np.sum(flags, axis=0), 4), minlength=10) / shots
