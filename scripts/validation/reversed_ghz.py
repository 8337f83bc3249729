"""The reversed GHZ probe: its simulation against two others, its gain, and its certificate's false alarms.

Everything is simulated from a snapshot's reported errors, and θ is programmed.
"""

import tempfile
from collections.abc import Sequence
from time import process_time

import numpy as np
import pytest
from qiskit import QuantumCircuit

import calib_hw
from calib_hw.circuits import build_sensor, compile_circuits, fake_device
from calib_hw.circuits.device.timeline import scheduled
from calib_hw.circuits.device.tree_search import choose_tree
from calib_hw.circuits.operators.channels import DeviceChannels
from calib_hw.circuits.simulation.aer_state import AerState
from calib_hw.circuits.simulation.chain import Chain
from calib_hw.circuits.simulation.exact_methods import exact_method
from calib_hw.circuits.simulation.tensor_network import TensorNetwork
from calib_hw.circuits.stages import split_stages
from calib_hw.data.arrays import Floats
from calib_hw.fisher import certify_sweep, outcome_derivatives, quantum_fisher
from scripts.validation import pauli_frames
from scripts.validation.certificates import judge
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.fixtures import skip_drawing

# The least F/N at the steepest angle, in dB.
GAINS = {"fake_boston": 14.5, "fake_kingston": 12.0}
# What the twirl of relaxation may leave in a probability. It is of second order in the share that decays.
TWIRL = 0.002


def on_chip(name: str, size: int) -> tuple[QuantumCircuit, tuple[int, ...], Chain]:
    device = fake_device(name)
    tree = choose_tree(device, size)
    circuit = build_sensor("ghz_reversed", tree=tree.parents).circuit
    compiled = compile_circuits({"": circuit}, device, qubits=tree.qubits)[0][""]
    network = TensorNetwork(scheduled(compiled, device), tree.qubits, DeviceChannels(device, tree.qubits))
    return compiled, tree.qubits, Chain(network)


def against_aer(limits: Limits, sizes: Sequence[int]) -> None:
    print_header("Qubits", "Forks", "Largest difference from Aer's density matrix")
    for size in sizes:
        compiled, qubits, chain = on_chip("fake_boston", size)
        theta = np.array([[1.1 / size]])
        exact = AerState(compiled, qubits, fake_device("fake_boston"), mixed=True)
        [product] = chain.products(theta)
        miss = np.abs(product.probabilities("bitstring") - exact.probabilities(theta, "bitstring")).max()
        print_row(size, sum(len(children) > 1 for children in product.children), f"{miss:.0e}")
        limits.at_most(f"{size} qubits: difference from Aer", miss, 1e-9)


def against_frames(limits: Limits, shots: int) -> None:
    """A third of the way down the fringe. The fringe's depth is P(root 0) − P(root 1) with no flag."""
    print_header("Device, qubits", "Fringe: contraction", "Its draws", "Pauli frames", "Largest difference")
    rng = np.random.default_rng(0)
    for name, size in (("fake_kingston", 40), ("fake_boston", 40), ("fake_boston", 80)):
        compiled, _, chain = on_chip(name, size)
        [product] = chain.products(np.array([[1 / size]]))
        exact, drawn = product.probabilities("flags"), np.zeros(10)
        for bits, counts in product.draw(shots // 4, rng):
            np.add.at(drawn, bits[:, 0] + 2 * np.minimum(bits[:, 1:].sum(axis=1), 4).astype(int), counts)
        drawn /= drawn.sum()
        frames = pauli_frames.sample(compiled, fake_device(name).target, 1 / size, shots, rng)
        fringes = (f"{shares[0] - shares[1]:.4f}" for shares in (exact, drawn, frames))
        print_row(f"{name}, {size}", *fringes, f"{np.abs(frames - exact).max():.4f}")
        label, stderr = f"{name}, {size} qubits", 0.5 / np.sqrt(shots)
        limits.at_most(f"{label}: frames differ by", np.abs(frames - exact).max(), TWIRL, stderr=stderr)
        limits.at_most(f"{label}: draws differ by", np.abs(drawn - exact).max(), 0, stderr=2 * stderr)


def gains(limits: Limits, *, quick: bool) -> None:
    """F is read off the response that a default run fits to its counts, and knows nothing of the search."""
    print_header("Device", "N", "F/N planned (dB)", "F/N from counts", "Achieved gain", "Entangled", "CPU s")
    for name, least in GAINS.items():
        start = process_time()
        tree = choose_tree(fake_device(name), None)
        limits.at_most(f"{name}: CPU seconds to choose the size", process_time() - start, 30)
        size, planned = len(tree.qubits), 10 * np.log10(max(gain for _, gain in tree.gains))
        for wander in (False,) if quick else (False, True):
            result, seconds = rehearsed(name, size, wander=wander)
            response, steepest = result.calibration.response, np.array([np.pi / 2 / size])
            [fisher], [error] = response.fisher(steepest), response.fisher_stderr(steepest)
            decibels, stderr = 10 * np.log10(fisher / size), 10 / np.log(10) * error / fisher
            label = f"{name}, with wander" if wander else name
            achieved = "{:.1f} ± {:.1f}".format(*result.assessment.gain.decibels)
            figures = f"{planned:.2f}", f"{decibels:.2f} ± {stderr:.2f}", achieved
            print_row(label, size, *figures, result.assessment.certificate.depth, round(seconds))
            limits.at_least(f"{label}: F/N in dB", decibels, least, stderr=stderr)
            if not wander:
                limits.between(f"{label}: F/N beside the plan's", decibels, planned, planned, stderr=stderr)
    limits.at_most("CPU seconds to rehearse 80 qubits", rehearsed("fake_boston", 80, wander=False)[1], 60)


def by_parity(limits: Limits) -> None:
    """The probe ``ghz``, for comparison: its F/N is N times the square of its fringe's contrast."""
    print_header("Device", "Best of 10 to 40 qubits", "F/N of a line read by parity (dB)")
    for name, least in GAINS.items():
        device, decibels = fake_device(name), {}
        for size in (10, 20, 30, 40):
            circuits, [qubits] = compile_circuits({"": build_sensor("ghz", qubits=size).circuit}, device)
            [(even, odd)] = exact_method(circuits[""], qubits, device).probabilities(
                np.zeros((1, 1)), "parity"
            )
            decibels[size] = 10 * np.log10(size * (even - odd) ** 2)
        size = max(decibels, key=decibels.get)
        print_row(name, size, f"{decibels[size]:.1f}")
        limits.at_most(f"{name}: F/N by parity in dB", decibels[size], least - 3)


def rehearsed(name: str, size: int, *, wander: bool) -> tuple[calib_hw.Result, float]:
    job = {"sensor": {"probe": "ghz_reversed", "qubits": size}, "backend": {"name": name, "wander": wander}}
    start = process_time()
    with tempfile.TemporaryDirectory() as folder:
        return calib_hw.run(job, folder), process_time() - start


def in_later_jobs(limits: Limits, size: int, jobs: int) -> None:
    """Estimates from 10,000 shots at three angles, in jobs that each come four hours after the last."""
    grid = {"points": 25, "shots": 20_000}
    backend = {"name": "fake_boston", "wander": True, "shard_shots": 250_000, "seed": 1}
    job = {"sensor": {"probe": "ghz_reversed", "qubits": size}, "grid": grid, "backend": backend}
    theta = np.pi / size * np.array([0.3, 0.5, 0.7])
    with tempfile.TemporaryDirectory() as folder:
        calib_hw.run(job, folder)
        estimates = [calib_hw.measure(folder, theta, 10_000).checks[0].estimate for _ in range(jobs)]
    errors = np.array([estimate.theta - theta for estimate in estimates])
    covered = np.array([(estimate.low < theta) & (theta < estimate.high) for estimate in estimates])
    flagged = np.array([estimate.flagged for estimate in estimates])
    gain = -10 * np.log10(10_000 * size * np.mean(errors**2))
    print_header("Qubits", "Later jobs", "RMS error (mrad)", "Gain (dB)", "Intervals cover", "Flagged")
    shares = (f"{share.mean():.0%}" for share in (covered, flagged))
    print_row(size, jobs, f"{1e3 * np.sqrt(np.mean(errors**2)):.2f}", f"{gain:.1f}", *shares)
    # The estimates of one job err together, so one of each is counted.
    limits.share_at_least("Later intervals that cover", int(covered[:, 1].sum()), jobs, 0.9)
    limits.share_at_most("Later estimates flagged", int(flagged[:, 1].sum()), jobs, 0.1)


def false_alarms(limits: Limits, runs: int) -> None:
    """The truth is the quantum information of the state before it is undone, or an upper bound on that."""
    print_header("Counts", "Exact F", "Median bound", "Above SQL", "Withheld", "Too much")
    rng = np.random.default_rng(0)

    def certified(
        label: str, size: int, theta: Floats, chances: Floats, truth: float, **told: object
    ) -> None:
        chances = chances.clip(0) / chances.clip(0).sum(axis=1, keepdims=True)
        for shots in (200, 10_000):
            sweeps = (
                calib_hw.Dataset.from_counts(theta, counts, sql=size, collective=True, **told)
                for counts in rng.multinomial(shots, chances, (runs, len(theta)))
            )
            judge(
                limits, f"{label}, {shots:,} shots", [certify_sweep(data, seed=rng) for data in sweeps], truth
            )

    size, theta = 6, np.linspace(0, np.pi / 6, 50)
    whole = build_sensor("ghz_reversed", qubits=size).circuit
    grown, turn, undone = split_stages(whole)
    product = QuantumCircuit(size)
    product.h(range(size))
    for label, state, noise in (
        ("6 qubits", grown, None),
        ("6 qubits on fake_boston", grown, "fake_boston"),
        ("6 unentangled qubits, undone", product, None),
    ):
        circuit = undone.compose(state.compose(turn), front=True)
        chances, _ = outcome_derivatives(circuit, theta[:, None], noise=noise, readout="flags")
        truth = quantum_fisher(state.compose(turn), [0.2], noise=noise).item()
        certified(label, size, theta, chances, truth, source="simulated")

    # The classical information of 80 noisy qubits is below the quantum one, and so a harder limit.
    size, theta = 80, np.linspace(0, np.pi / 80, 50)
    chain = on_chip("fake_boston", size)[2]
    chances = chain.probabilities(theta[:, None], "flags")
    truth = (np.gradient(chances, theta, axis=0) ** 2 / chances).sum(axis=1).max()
    certified("80 qubits on fake_boston", size, theta, chances, truth, source="simulated")
    certified("The same, turning 5% too far", size, theta / 1.05, chances, truth, angle_tolerance=0.05)


def main(argv: Sequence[str] | None = None) -> int:
    quick = study_parser(__doc__, quick="fewer shots and runs, and no wander").parse_args(argv).quick
    skip_drawing(pytest.MonkeyPatch())
    limits = Limits()
    against_aer(limits, (5, 8) if quick else (5, 8, 10))
    against_frames(limits, 50_000 if quick else 400_000)
    false_alarms(limits, 60 if quick else 200)
    gains(limits, quick=quick)
    by_parity(limits)
    if not quick:
        in_later_jobs(limits, 32, 20)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
