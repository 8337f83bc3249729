import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from scipy import stats

from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.circuits.simulation.spectrum import Spectrum, spectrum
from calib_hw.data.tally import bitstrings_of
from calib_hw.errors import InputError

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
    compiled = transpile(lopsided(), device, initial_layout=layout, seed_transpiler=1)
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
    with pytest.raises(InputError, match=r"40 qubits needs .* GB"):
        Simulation(circuit, [range(40)], None)
