import signal
import subprocess
import sys
import time
from functools import reduce

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.quantum_info import Statevector
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, amplitude_damping_error, pauli_error
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from scipy import stats

from calib_hw.circuits import build_sensor, compile_circuits
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.circuits.simulation.spectrum import Spectrum, spectrum
from calib_hw.data.tally import bitstrings_of
from calib_hw.errors import InputError
from calib_hw.fisher import outcome_derivatives

THETA = Parameter("theta")


def lopsided(angle=THETA):
    """No two qubits behave alike, and none is read into the bit of its own number."""
    circuit = QuantumCircuit(3, 3)
    circuit.x(0)
    circuit.ry(0.6, 1)
    circuit.cx(1, 2)
    circuit.barrier()
    circuit.ry(angle, 2)
    circuit.rx(2 * angle + 0.1, 1)
    circuit.barrier()
    circuit.measure([0, 1, 2], [2, 0, 1])
    return circuit


def measured_midway():
    circuit = QuantumCircuit(1, 2)
    circuit.ry(THETA, 0)
    circuit.measure(0, 0)
    circuit.ry(THETA, 0)
    circuit.measure(0, 1)
    return circuit


def dense(tally, bits):
    return tally.over(bitstrings_of(np.arange(2**bits), bits)).toarray()


@pytest.mark.parametrize("angle", [THETA, THETA * THETA], ids=["interpolated", "point by point"])
def test_ideal_probabilities_equal_the_statevector(angle):
    theta = np.linspace(-1, 4, 7)
    bare = lopsided(angle).remove_final_measurements(inplace=False)
    expected = [Statevector(bare.assign_parameters([t])).probabilities([1, 2, 0]) for t in theta]
    simulation = Simulation(lopsided(angle), [[0, 1, 2]], None)
    assert simulation.probabilities(theta) == pytest.approx(np.array(expected), abs=1e-12)


def test_noisy_probabilities_agree_with_aer_shots():
    device, layout, shots = FakeManilaV2(), [4, 3, 2], 200_000
    compiled = transpile(
        lopsided(), device, initial_layout=layout, seed_transpiler=1, scheduling_method="alap"
    )
    result = AerSimulator.from_backend(device).run(
        compiled.assign_parameters([0.4]), shots=shots, seed_simulator=3
    )
    counts = [result.result().get_counts().get(f"{number:03b}", 0) for number in range(8)]
    [noisy] = Simulation(compiled, [layout], device).probabilities([0.4])
    [ideal] = Simulation(compiled, [layout], None).probabilities([0.4])
    assert stats.chisquare(counts, shots * noisy).pvalue > 0.01
    assert np.abs(noisy - ideal).sum() > 0.1


@pytest.mark.parametrize("circuit", [lopsided(), measured_midway()], ids=["exact", "shot by shot"])
def test_shards_and_points_scatter_as_independent_draws(circuit):
    simulation = Simulation(circuit, [range(circuit.num_qubits)], None)
    assert simulation.exact == (circuit.num_qubits == 3)
    shards = [simulation.sample([1.0] * 4, [3000] * 4, np.random.SeedSequence(seed)) for seed in range(10)]
    counts = np.vstack([tally.counts.toarray() for [tally] in shards])
    # Shared shots would make the rows too alike, which is the upper tail.
    assert 0.01 < stats.chi2_contingency(counts).pvalue < 0.99


def test_a_measurement_midway_collapses_the_state():
    [tally] = Simulation(measured_midway(), [[0]], None).sample([1.0], [20_000], np.random.SeedSequence(0))
    stay, flip = np.cos(0.5) ** 2, np.sin(0.5) ** 2
    expected = 20_000 * np.array([stay * stay, flip * flip, stay * flip, flip * stay])
    assert stats.chisquare(dense(tally, 2)[0], expected).pvalue > 0.01


def test_each_copy_gets_its_own_bits_and_an_unmeasured_bit_reads_zero():
    circuit = QuantumCircuit(4, 6)
    circuit.x([0, 3])
    circuit.rz(THETA, range(4))
    circuit.measure(range(4), [0, 2, 3, 5])
    first, second = Simulation(circuit, [[0, 1], [2, 3]], None).sample([0.3], [1], np.random.SeedSequence(0))
    assert (first.outcomes.tolist(), second.outcomes.tolist()) == (["001"], ["100"])


def test_a_wide_register_costs_only_the_bits_that_are_written():
    circuit = QuantumCircuit(2, 127)
    circuit.x(0)
    circuit.ry(THETA, 1)
    circuit.measure([0, 1], [100, 1])
    simulation = Simulation(circuit, [[0, 1]], None)
    [tally] = simulation.sample([np.pi], [5], np.random.SeedSequence(0))
    assert [int(label, 2) for label in tally.outcomes] == [2**100 + 2]
    outcomes, [table] = simulation.response([np.pi / 2], "excitation")
    assert (len(outcomes), table[:4]) == (128, pytest.approx([0, 0.5, 0.5, 0]))


def test_a_simulator_with_its_own_noise_model_is_obeyed():
    noise = NoiseModel()
    noise.add_all_qubit_readout_error([[0.0, 1.0], [1.0, 0.0]])
    circuit = QuantumCircuit(1, 1)
    circuit.rz(THETA, 0)
    circuit.measure(0, 0)
    simulation = Simulation(circuit, [[0]], AerSimulator(noise_model=noise))
    [tally] = simulation.sample([0.2], [10], np.random.SeedSequence(0))
    assert dense(tally, 1).tolist() == [[0, 10]]


def test_spectrum_adds_up_commensurate_rates_and_gives_up_on_others():
    circuit = QuantumCircuit(2)
    circuit.ry(3 * THETA, 0)
    circuit.crx(THETA, 0, 1)
    assert spectrum(circuit) == Spectrum(base=0.5, degree=8)
    circuit.rz(np.sqrt(2) * THETA, 1)
    assert spectrum(circuit) is None


def test_a_state_too_large_for_memory_is_refused():
    circuit = QuantumCircuit(40)
    circuit.measure_all()
    circuit.measure_all()
    with pytest.raises(InputError, match=r"measures last\. This one has 40 qubits"):
        Simulation(circuit, [range(40)], None).sample([[]], [1], np.random.SeedSequence(0))


def aer_probabilities(circuit, device, qubits):
    """Before readout errors, from Aer's own model of the whole device."""
    bare = QuantumCircuit(circuit.qubits)
    for step in circuit.data:
        if step.name != "measure":
            bare.append(step)
    bare.save_probabilities(qubits)
    simulator = AerSimulator.from_backend(device, method="density_matrix")
    return simulator.run(bare, shots=1).result().data()["probabilities"]


def test_idle_qubits_decay_as_in_aer_on_a_circuit_that_qiskit_scheduled():
    device, sensor = FakeManilaV2(), build_sensor("ghz", qubits=5).circuit
    circuits, (qubits,) = compile_circuits({"ghz": sensor}, device)
    bound = circuits["ghz"].assign_parameters([0.1])
    padded = PassManager([ALAPScheduleAnalysis(target=device.target), PadDelay(target=device.target)]).run(
        bound
    )
    flips = [device.target["measure"][qubit,].error for qubit in reversed(qubits)]
    misread = reduce(np.kron, [[[1 - flip, flip], [flip, 1 - flip]] for flip in flips])
    expected, without_decay = (aer_probabilities(each, device, qubits) @ misread for each in (padded, bound))
    assert np.abs(expected - without_decay).sum() > 0.005
    [simulated] = Simulation(circuits["ghz"], [qubits], device).probabilities([0.1])
    assert simulated == pytest.approx(expected, abs=1e-9)
    assert outcome_derivatives(sensor, 0.1, noise=device)[0] == pytest.approx(expected, abs=1e-9)
    [again] = Simulation(padded, [qubits], device).probabilities([[]])
    assert again == pytest.approx(expected, abs=1e-9)


def test_shot_by_shot_a_qubit_decays_while_another_is_measured():
    device, circuit = FakeManilaV2(), QuantumCircuit(5, 2)
    circuit.x(0)
    circuit.barrier(0, 1)
    circuit.measure([1] * 20, [1] * 20)
    circuit.barrier(0, 1)
    circuit.measure(0, 0)
    [tally] = Simulation(circuit, [[0, 1]], device).sample([[]], [4000], np.random.SeedSequence(0))
    target = device.target
    alive = np.exp(-20 * target["measure"][1,].duration / target.qubit_properties[0].t1)
    flip = target["measure"][0,].error
    assert alive < 0.6
    assert dense(tally, 2)[0, 1::2].sum() / 4000 == pytest.approx(flip + (1 - 2 * flip) * alive, abs=0.025)


def test_a_noise_model_of_ones_own_is_computed_exactly_on_its_physical_qubits():
    noise = NoiseModel()
    noise.add_quantum_error(pauli_error([("X", 0.25), ("I", 0.75)]), "measure", [20])
    noise.add_readout_error([[0.9, 0.1], [0.2, 0.8]], [20])
    noise.add_quantum_error(amplitude_damping_error(0.5), "x", [7])
    circuit = QuantumCircuit(30, 2)
    circuit.x(7)
    circuit.ry(THETA, 20)
    circuit.measure([20, 7], [0, 1])
    simulation = Simulation(circuit, [[20, 7]], AerSimulator(noise_model=noise))
    one = 0.1 + 0.7 * (0.25 + 0.5 * np.sin(0.5) ** 2)
    assert simulation.probabilities([1.0])[0] == pytest.approx(np.kron([0.5, 0.5], [1 - one, one]))


@pytest.mark.parametrize(
    ("setting", "number"),
    [("OWNS_PROCESS.set()", signal.SIGINT), ("(run := stopped_by_signals()).__enter__()", signal.SIGTERM)],
    ids=["Ctrl-C in calib-hw", "SIGTERM in a user's program"],
)
def test_a_signal_ends_the_program_in_a_simulation_of_hours(setting, number):
    script = f"""
import signal, numpy as np, qiskit_aer
from calib_hw.circuits import ghz_state
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.interrupts import OWNS_PROCESS, stopped_by_signals

def announced(*arguments, run=qiskit_aer.AerSimulator.run, **options):
    print(flush=True)
    return run(*arguments, **options)

qiskit_aer.AerSimulator.run = announced
circuit = ghz_state(16)
for _ in range(2):
    circuit.t(0)
    circuit.measure_all()
    circuit.h(range(16))
signal.signal(signal.SIGINT, signal.default_int_handler)
{setting}
Simulation(circuit, [range(16)], None).sample([[]], [10**6], np.random.SeedSequence(0))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout.readline()
            time.sleep(0.5)
            program.send_signal(number)
            assert program.wait(timeout=30) == -number
        finally:
            program.kill()
