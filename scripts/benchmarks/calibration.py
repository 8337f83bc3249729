"""The response fit, estimates with intervals, and the drift tests, beside the same work done with SciPy."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import brentq, minimize, minimize_scalar

from calib_hw import Calibration, Dataset, calibrate
from calib_hw.calibration import check_calibration, compare_runs, fit_response, shard_drift
from calib_hw.data.domain import Sweep
from scripts.benchmarks.harness import Case
from scripts.validation.hard_sweeps import ideal_twin_fock
from tests.stand_in.known_sensors import KnownSensor


def sensor(qubits, *, bitstrings=False):
    """A twin-Fock sensor of which a tenth of the shots are noise."""
    ones = np.bitwise_count(np.arange(2**qubits)) if bitstrings else np.arange(qubits + 1)
    ideal, alike = ideal_twin_fock(qubits), np.bincount(ones)[ones]
    sweep = Sweep(period=2 * np.pi, theta_range=(0, np.pi / 2))
    outcomes = tuple(map(str, range(len(ones))))
    return KnownSensor(
        "", outcomes, lambda theta: 0.9 * ideal(theta)[:, ones] / alike + 0.1 / len(ones), sweep
    )


def sweep(size, seed=0) -> Dataset:
    known, points, shards = size
    first = known.sweep_counts(points=points, seed=seed)
    rng, probabilities = np.random.default_rng(seed), known.probabilities(first.theta)
    counts = rng.multinomial(1000, probabilities, size=(shards, points))
    return replace(
        first, shard_counts=counts, shard_labels=tuple(map(str, range(shards))), shard_times=(None,) * shards
    )


def on_sweep(function):
    return lambda size, _: partial(function, sweep(size))


def fit_with_scipy(data):
    """A multinomial fit of Chebyshev polynomials under a softmax, of the degree that AIC picks."""
    counts, fits = data.counts, []
    for degree in range(2, 13):
        basis = np.polynomial.chebyshev.chebvander(
            np.interp(data.theta, data.theta[[0, -1]], (-1, 1)), degree
        )

        def cost(flat, basis=basis):
            logits = basis @ flat.reshape(basis.shape[1], -1)
            logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
            return -(counts * logs).sum(), (basis.T @ (np.exp(logs) * data.shots[:, None] - counts)).ravel()

        fits.append(minimize(cost, np.zeros((degree + 1) * counts.shape[1]), jac=True, method="L-BFGS-B"))
    return min(fits, key=lambda fit: fit.fun + len(fit.x))


def with_vectors(vectors, method):
    """A calibration on 16 outcomes, and count vectors for it."""
    known = sensor(4, bitstrings=True)
    calibration = calibrate(known.sweep_counts(seed=0), method)
    some = known.draw(np.linspace(0.1, 1.5, 1000), shots=1000, seed=1)
    return calibration, np.tile(some, (vectors // len(some), 1))


def estimating(method):
    def prepare(vectors, _):
        calibration, counts = with_vectors(vectors, method)
        return lambda: calibration.estimate(counts)

    return prepare


def estimate_with_scipy(vectors, _):
    """The MLE and a likelihood-ratio interval on the same response, one vector at a time."""
    calibration, counts = with_vectors(vectors, "mle")

    def one(row):
        def cost(theta):
            return -row @ np.log(calibration.response.probabilities(theta))

        best = minimize_scalar(cost, bounds=calibration.theta_range)
        ends = [end for end in calibration.theta_range if cost(end) > best.fun + 1.92]
        return best.x, [
            brentq(lambda theta: cost(theta) - best.fun - 1.92, best.x, end, xtol=1e-5) for end in ends
        ]

    return lambda: [one(row) for row in counts]


def comparing(size, _):
    earlier, later = sweep(size), sweep(size, seed=1)
    return lambda: compare_runs(earlier, later)


def checking(angles, _):
    known, theta = sensor(4), np.linspace(0.1, 1.5, angles)
    calibration, counts = calibrate(known.sweep_counts(seed=0), "mle"), known.draw(theta, shots=1000, seed=1)
    return lambda: check_calibration(calibration, theta, counts)


def saving(size, folder):
    calibration = calibrate(sweep(size), "mle")
    return lambda: (calibration.save(folder), Calibration.load(folder))


SWEEPS = {
    "50 points, 10 shards, 5 outcomes": (sensor(4), 50, 10),
    "1,000 points, 100 shards, 11 outcomes": (sensor(10), 1000, 100),
    "10,000 points, 100 shards, 11 outcomes": (sensor(10), 10_000, 100),
}
BITSTRINGS = {
    f"{points:,} points, {2**qubits:,} outcomes": (sensor(qubits, bitstrings=True), points, 10)
    for qubits, points in ((4, 50), (10, 100), (10, 1000))
}
VECTORS = {f"{vectors:,} vectors of 16 outcomes": vectors for vectors in (1000, 100_000, 1_000_000)}
CASES = [
    Case(
        "fit_response",
        SWEEPS,
        on_sweep(fit_response),
        "SciPy, sized by AIC",
        on_sweep(fit_with_scipy),
        peer_sizes=2,
    ),
    Case("fit_response, bitstrings", BITSTRINGS, on_sweep(fit_response)),
    Case(
        "Calibration.estimate, mlp",
        VECTORS,
        estimating("mlp"),
        "SciPy, vector by vector",
        estimate_with_scipy,
        peer_sizes=1,
    ),
    Case("Calibration.estimate, mle", VECTORS, estimating("mle")),
    Case("shard_drift", SWEEPS, on_sweep(shard_drift)),
    Case("compare_runs", SWEEPS, comparing),
    Case("check_calibration", {f"{angles:,} angles": angles for angles in (3, 1000, 10_000)}, checking),
    Case("Calibration.save and load", BITSTRINGS, saving),
]
