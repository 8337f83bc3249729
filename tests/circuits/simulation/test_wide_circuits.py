"""Tensor networks against Aer's density matrix where that fits, and elsewhere against closed forms."""

import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, amplitude_damping_error, depolarizing_error
from scipy import stats

from calib_hw.circuits import build_sensor, compile_circuits, fake_device, ghz_state
from calib_hw.circuits.active_qubits import active_qubits
from calib_hw.circuits.device.timeline import scheduled
from calib_hw.circuits.operators.channels import DeviceChannels
from calib_hw.circuits.simulation.aer_state import AerState
from calib_hw.circuits.simulation.chain import Chain
from calib_hw.circuits.simulation.exact_methods import exact_method
from calib_hw.circuits.simulation.sampling import Simulation
from calib_hw.circuits.simulation.tensor_network import TensorNetwork
from calib_hw.data.tally import READOUTS
from calib_hw.errors import InputError
from calib_hw.kinds.sweep.exact_response import ExactResponse

THETA, SEED = Parameter("theta"), np.random.SeedSequence(0)


def tangled():
    """On qubits 0 to 4 of a line: no two alike, θ between and inside pair gates, and qubit 2 never read."""
    circuit = QuantumCircuit(5, 4)
    for qubit in range(5):
        circuit.u(0.4 + qubit, 0.3 * qubit, 0.2, qubit)
    circuit.cx([0, 3], [1, 2])
    circuit.delay(8000, 1)
    circuit.rzz(THETA, 2, 1)
    circuit.swap(3, 4)
    circuit.reset(0)
    circuit.ry(THETA * THETA, [0, 3])
    circuit.cx(1, 0)
    circuit.rx(2 * THETA, range(5))
    circuit.measure([0, 1, 3, 4], [2, 0, 3, 1])
    return circuit


def own_noise():
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(amplitude_damping_error(0.2).tensor(depolarizing_error(0.1, 1)), "cx")
    noise.add_quantum_error(amplitude_damping_error(0.3), "measure", [3])
    noise.add_readout_error([[0.9, 0.1], [0.2, 0.8]], [3])
    return AerSimulator(noise_model=noise)


@pytest.fixture(scope="module", params=["reported errors", "own noise"])
def small(request):
    """A network, and the same circuit on Aer."""
    circuit, backend = tangled(), own_noise()
    if request.param == "reported errors":
        backend = fake_device("fake_manila")
        circuit = compile_circuits({"": circuit}, backend, qubits=range(5))[0][""]
    measured = [1, 4, 0, 3]
    network = TensorNetwork(scheduled(circuit, backend), measured, DeviceChannels(backend, range(5)))
    return network, AerState(circuit, measured, backend, mixed=True)


@pytest.mark.parametrize("readout", READOUTS)
def test_both_contractions_equal_aers_density_matrix(small, readout):
    (network, aer), theta = small, np.array([[0.0], [0.7], [2.0]])
    expected = aer.probabilities(theta, readout)
    assert network.probabilities(theta, readout) == pytest.approx(expected, abs=1e-9)
    assert Chain(network).probabilities(theta, readout) == pytest.approx(expected, abs=1e-9)


def test_bitstrings_drawn_bit_by_bit_follow_aers_distribution(small):
    (network, aer), theta, counts = small, np.array([[0.7]]), np.zeros(16)
    [product] = Chain(network).products(theta)
    for bits, times in product.draw(10**6, np.random.default_rng(0)):
        counts[bits @ 2 ** np.arange(4)] += times
    assert stats.chisquare(counts, 10**6 * aer.probabilities(theta, "bitstring")[0]).pvalue > 0.01


@pytest.mark.parametrize(("probe", "method"), [("ghz", Chain), ("twin_fock", TensorNetwork)])
def test_eight_noisy_qubits_leave_aer_but_agree_with_it(probe, method):
    device, theta = fake_device("fake_guadalupe"), np.array([[0.3]])
    circuit = compile_circuits({"": build_sensor(probe, qubits=8).circuit}, device)[0][""]
    found = exact_method(circuit, measured := active_qubits(circuit), device)
    expected = AerState(circuit, measured, device, mixed=True).probabilities(theta, "bitstring")
    assert isinstance(found, method)
    assert found.probabilities(theta, "bitstring") == pytest.approx(expected, abs=1e-9)


def test_a_noisy_ghz_fringe_of_100_qubits_has_its_closed_form():
    """Any error on a CX wipes the fringe out, and a misreading turns it over."""
    noise, theta = NoiseModel(), np.array([0.004, 0.02])
    noise.add_all_qubit_quantum_error(depolarizing_error(0.003, 2), "cx")
    noise.add_all_qubit_readout_error([[0.998, 0.002], [0.002, 0.998]])
    even = (1 + 0.997**99 * 0.996**100 * np.cos(100 * theta)) / 2
    sensor = build_sensor("ghz", qubits=100).circuit
    simulation = Simulation(sensor, [range(100)], AerSimulator(noise_model=noise))
    assert simulation.response(theta, "parity")[1][:, 0] == pytest.approx(even, abs=1e-11)
    [tally] = simulation.sample(theta, [4000, 4000], SEED)
    assert tally.reduce("parity").counts.toarray()[:, 0] / 4000 == pytest.approx(even, abs=0.025)
    # The shots are whole bitstrings: all differ, and their ones are as many as in tosses of a coin.
    ones = np.strings.count(tally.outcomes, "1")
    assert (len(ones), ones.mean(), ones.std()) == (
        8000,
        pytest.approx(50, abs=0.2),
        pytest.approx(5, abs=0.2),
    )


def test_one_qubit_that_entangles_forty_others_has_binomial_excitations():
    circuit = QuantumCircuit(41)
    circuit.ry(0.8, 0)
    circuit.cx(0, range(1, 41))
    circuit.ry(THETA, range(41))
    circuit.measure_all()
    # The amplitude of a bitstring with k ones, from |0…0⟩ and from |1…1⟩.
    k, cos, sin = np.arange(42), np.cos(0.6), np.sin(0.6)
    amplitudes = np.cos(0.4) * cos ** (41 - k) * sin**k + np.sin(0.4) * (-sin) ** (41 - k) * cos**k
    [found] = Simulation(circuit, [range(41)], None).response([1.2], "excitation")[1]
    assert found == pytest.approx(2**41 * stats.binom.pmf(k, 41, 0.5) * amplitudes**2, abs=1e-12)


def test_a_dicke_state_of_40_qubits_has_its_fisher_information():
    ideal = ExactResponse.ideal(
        {"sensor": build_sensor("dicke", qubits=40, excitations=2).circuit}, "excitation"
    )
    assert ideal.table(0.1, 0.2).fisher == pytest.approx(40 + 2 * 2 * (40 - 2), rel=1e-4)


def test_a_wide_ghz_state_dephases_in_a_swept_delay_at_the_sum_of_its_qubits_rates():
    device, circuit = fake_device("fake_guadalupe"), ghz_state(13)
    circuit.barrier()
    circuit.delay(Parameter("wait"), range(13), "us")
    circuit.barrier()
    circuit.h(range(13))
    circuit.measure_all()
    circuits, qubits = compile_circuits({"": circuit}, device)
    wait = 16000 * device.dt
    before, after = Simulation(circuits[""], qubits, device).response([0, wait * 1e6], "parity")[1] @ [1, -1]
    lifetimes = (device.target.qubit_properties[qubit] for qubit in qubits[0])
    rate = sum(1 / min(each.t2, 2 * each.t1) for each in lifetimes)
    assert after / before == pytest.approx(np.exp(-rate * wait), rel=1e-3)


def test_a_noisy_line_is_within_reach_up_to_four_gates_on_each_pair():
    device, circuit, reached = fake_device("fake_guadalupe"), QuantumCircuit(13), []
    for layer in range(1, 6):
        circuit.ry(THETA, range(13))
        for first in (0, 1):
            circuit.cx(range(first, 12, 2), range(first + 1, 13, 2))
        if layer > 3:
            circuits, qubits = compile_circuits({"": circuit.measure_all(inplace=False)}, device)
            reached.append(Simulation(circuits[""], qubits, device).exact)
    assert reached == [True, False]


def test_a_worker_draws_the_same_wide_bitstrings():
    simulation = Simulation(build_sensor("ghz", qubits=16).circuit, [range(16)], None)
    [here] = simulation.sample([0.1], [50], SEED)
    [there] = pickle.loads(pickle.dumps(simulation)).sample([0.1], [50], SEED)
    assert here.outcomes.tolist() == there.outcomes.tolist()


def test_a_shard_too_large_to_hold_is_refused():
    simulation = Simulation(build_sensor("ghz", qubits=50).circuit, [range(50)], None)
    with pytest.raises(InputError, match="set shard_shots = 2_500_000"):
        simulation.sample([0.1, 0.2], [10**7, 10**7], SEED)
