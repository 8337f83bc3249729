import numpy as np
import pytest
from qiskit.providers import QubitProperties
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import InstructionProperties

from calib_hw.circuits import build_sensor, fake_device
from calib_hw.data.tally import bitstrings_of, reduce_outcomes
from calib_hw.fisher.measured.overlap_curvature import sensor_share
from calib_hw.fisher.measured.readout_mitigation import ReadoutCalibration, unfolding
from scripts.validation.measured_bounds import waiting_qubit, worst_beside_best
from tests.stand_in.fisher_trials import Trials


def misreading_device(qubits):
    """Perfect but for its readout, so that undoing that must give the noiseless F."""
    device = GenericBackendV2(qubits, noise_info=False, seed=0)
    device.target.qubit_properties = [QubitProperties() for _ in range(qubits)]
    for qubit in range(qubits):
        device.target.update_instruction_properties(
            "measure", (qubit,), InstructionProperties(error=0.03 + 0.01 * qubit)
        )
    return device


@pytest.mark.parametrize("readout", ["bitstring", "excitation", "parity"])
def test_unfolding_inverts_the_confusion_matrix(readout):
    counts = {7: np.array([[90, 10], [25, 75]]), 3: np.array([[99, 1], [5, 95]])}
    outcomes, true = bitstrings_of(np.arange(8), 3), np.random.default_rng(0).dirichlet(np.ones(8))
    read = true @ np.kron(np.kron(np.eye(2), counts[3] / 100), counts[7] / 100)
    bits = ReadoutCalibration(counts, {"circuit": [7, 3, 5]}).true_bits("circuit", outcomes)
    merged = np.bincount(reduce_outcomes(outcomes, readout)[1], true)
    assert read @ unfolding(bits, outcomes, readout) == pytest.approx(merged)


@pytest.mark.parametrize("method", ["sweep", "bell_test", "swap_test"])
def test_intervals_with_readout_undone_cover_the_noiseless_value(method):
    trials = Trials(build_sensor("ghz", qubits=2), misreading_device(5), methods=method)
    runs = [trials.run(seed).values for seed in range(30)]
    assert all(run[method].high < 3.8 for run in runs)
    undone = [run[f"{method}.mitigated"] for run in runs]
    assert sum(each.low < 4 < each.high for each in undone).item() >= 26
    assert np.mean([each.stderr for each in undone]) < 0.16


def test_a_sweep_with_readout_undone_nears_the_exact_value_of_a_noisy_state():
    result = Trials(build_sensor("twin_fock", qubits=4), fake_device("fake_manila"), shots=100_000).run(0)
    raw, undone = (result.values[name].value / result.exact["noisy"] for name in ("sweep", "sweep.mitigated"))
    assert raw < 0.7 < 0.9 < undone < 1
    assert result.certificate.value == pytest.approx(result.values["sweep"].value.item())


@pytest.mark.parametrize("decay", ["T1", "T2"])
def test_a_better_second_copy_does_not_raise_the_bound_above_the_sensors_own_value(decay):
    device = fake_device("fake_guadalupe")
    qubits = worst_beside_best(device)
    trials = Trials(waiting_qubit(20, decay=decay), device, qubits=qubits, methods="bell_test", at=0.9)
    own = device.target.qubit_properties[qubits[0]]
    exact = np.exp(-40e-6 / own.t2) if decay == "T2" else (2 * np.exp(-20e-6 / own.t1) - 1) ** 2
    for found in trials.run(0, scale=100).values.values():
        assert found.kind == "lower bound"
        assert 0.3 * exact < found.value.item() < exact + 2 * found.stderr.item()


def test_only_copies_that_are_better_than_the_sensor_lower_the_bound():
    factor, error = sensor_share(
        np.array([[2.0, 2.0], [2.0, 1.0], [8.0, 1.5]]), np.full((3, 2), 0.01), seed=0
    )
    assert factor == pytest.approx(np.array([[0.25, 0.5], [0.5, 1]]))
    assert error[1, 1] == 0 < error[0, 0]
