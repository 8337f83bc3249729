"""The reversed GHZ probe and its tree, against closed forms, Aer and an exhaustive search."""

from itertools import combinations

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector
from scipy import stats

from calib_hw.circuits import build_sensor, compile_circuits, fake_device
from calib_hw.circuits.device.timeline import scheduled
from calib_hw.circuits.device.tree_search import choose_tree
from calib_hw.circuits.ghz_tree import layers_in_state
from calib_hw.circuits.operators.channels import DeviceChannels
from calib_hw.circuits.simulation.aer_state import AerState
from calib_hw.circuits.simulation.chain import Chain
from calib_hw.circuits.simulation.mean_field import with_mean_field_zz
from calib_hw.circuits.simulation.tensor_network import TensorNetwork
from calib_hw.data.tally import READOUTS, Tally, bitstrings_of, outcome_labels, reduce_outcomes
from calib_hw.errors import InputError
from calib_hw.fisher import classical_fisher
from calib_hw.likelihood.outcome_drift import bit_flips


@pytest.mark.parametrize("tree", [(-1,), (-1, 0), (-1, 0, 0, 0, 1, 3)])
def test_without_noise_the_root_has_the_whole_fringe_and_no_flag_is_raised(tree):
    circuit = build_sensor("ghz_reversed", tree=tree).circuit.remove_final_measurements(inplace=False)
    chances = Statevector(circuit.assign_parameters([0.2])).probabilities()
    assert chances[:2] == pytest.approx([np.cos(0.1 * len(tree)) ** 2, np.sin(0.1 * len(tree)) ** 2])


def test_a_qubit_joins_as_late_as_its_branch_allows():
    assert layers_in_state((-1, 0, 0, 0, 1, 4)) == [4, 3, 2, 1, 2, 1]


def test_flags_keep_bit_0_and_count_the_rest():
    counts = {"000000": 1, "000001": 2, "010000": 3, "000011": 4, "011110": 5, "111110": 6, "111111": 7}
    merged = Tally.from_entries([0] * 7, [*counts], [*counts.values()], rows=1).reduce("flags")
    assert merged.counts.toarray().tolist() == [[1, 2, 3, 4, 0, 0, 0, 0, 11, 7]]
    assert merged.outcomes[[0, 3, 8]].tolist() == ["0 with 0 flags", "1 with 1 flag", "0 with 4+ flags"]
    assert (merged.reduce("flags").counts != merged.counts).nnz == 0


def test_a_branching_contraction_and_its_draws_follow_aers_density_matrix():
    device, theta = fake_device("fake_guadalupe"), np.array([[0.3]])
    qubits, tree = [4, 1, 7, 0, 2, 6, 10], (-1, 0, 0, 1, 1, 2, 2)
    circuit = build_sensor("ghz_reversed", tree=tree).circuit
    compiled = compile_circuits({"": circuit}, device, qubits=qubits)[0][""]
    read = qubits[:2] + qubits[3:]
    chain = Chain(TensorNetwork(scheduled(compiled, device), read, DeviceChannels(device, qubits)))
    aer = AerState(compiled, read, device, mixed=True)
    [product] = chain.products(theta)
    assert sorted(map(len, product.children))[-2:] == [2, 2]
    [exact] = aer.probabilities(theta, "bitstring")
    for readout in READOUTS:
        _, outcome = reduce_outcomes(bitstrings_of(range(64), 6), readout)
        assert product.probabilities(readout) == pytest.approx(np.bincount(outcome, exact), abs=1e-9)

    counts = np.zeros(64)
    for bits, times in product.draw(200_000, np.random.default_rng(0)):
        counts[bits @ 2 ** np.arange(6)] += times
    assert stats.chisquare(counts, 200_000 * exact).pvalue > 0.01


def test_the_chosen_tree_is_the_best_of_all_on_a_small_chip():
    device = fake_device("fake_lima")
    couplers = {frozenset(pair) for pair in device.coupling_map}

    def fisher(qubits, tree):
        circuit = build_sensor("ghz_reversed", tree=tree).circuit
        compiled = compile_circuits({"": circuit}, device, qubits=qubits)[0][""]
        return classical_fisher(compiled, [np.pi / 6], noise=device, readout="flags").item()

    others = []
    for one, other in combinations(couplers, 2):
        if one & other:
            [middle], [left], [right] = one & other, one - other, other - one
            others.append(fisher([middle, left, right], (-1, 0, 0)))
            others += [fisher(line, (-1, 0, 1)) for line in ([left, middle, right], [right, middle, left])]
    chosen = choose_tree(device, 3)
    assert fisher(chosen.qubits, chosen.parents) == pytest.approx(max(others), rel=0.005)
    assert min(others) < 0.9 * max(others)


def test_a_tree_keeps_to_the_allowed_qubits_and_is_refused_if_they_are_too_few():
    device = fake_device("fake_guadalupe")
    assert set(choose_tree(device, 3, allowed=[0, 1, 2, 14]).qubits) == {0, 1, 2}
    with pytest.raises(InputError, match="reaches 3 of them, not 4"):
        choose_tree(device, 4, allowed=[0, 1, 2, 14])
    with pytest.raises(InputError, match="no tree"):
        build_sensor("ghz_reversed", tree=[-1, 2, 0])


def test_zz_in_the_mean_field_moves_the_fringe_as_the_whole_interaction_does():
    device = fake_device("fake_torino", planted={"zz": "40 kHz"})
    tree, theta = choose_tree(device, 8), np.array([[np.pi / 16]])
    qubits = tree.qubits
    circuit = build_sensor("ghz_reversed", tree=tree.parents).circuit
    circuit.data = [step for step in circuit.data if step.name != "u"]  # The echo would hide the ZZ.
    compiled = compile_circuits({"": circuit}, device, qubits=qubits)[0][""]
    whole, snapshot = device.with_errors(compiled), device.snapshot
    without, exact, simplified = (
        TensorNetwork(scheduled(version, snapshot), qubits, DeviceChannels(snapshot, qubits)).probabilities(
            theta, "flags"
        )
        for version in (compiled, whole, with_mean_field_zz(whole))
    )
    assert np.abs(simplified - exact).max() < 0.001 < 0.01 < np.abs(without - exact).max()


def test_zz_between_unentangled_superpositions_is_not_simplified():
    device, ramsey = fake_device("fake_guadalupe", planted={"zz": "10 kHz"}), QuantumCircuit(2)
    ramsey.sx([0, 1])
    ramsey.delay(10, [0, 1], "us")
    assert with_mean_field_zz(device.with_errors(ramsey)) is None


def test_a_drift_of_the_roots_readout_moves_counts_within_each_number_of_flags():
    outcomes = sorted(outcome_labels(3, "flags").tolist())
    (up, down), (raised, lowered) = bit_flips(outcomes, "flags")[0]
    start = np.array(outcomes) == "0 with 1 flag"
    ends = [outcomes[(start @ moves).argmax()] for moves in (up, raised, lowered)]
    assert ends == ["1 with 1 flag", "0 with 2 flags", "0 with 0 flags"] and not (start @ down).any()
