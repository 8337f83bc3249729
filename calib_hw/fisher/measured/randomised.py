"""The method ``randomised``: the bounds F₀ ≤ F₁ ≤ F on a mixed state's quantum Fisher information.

F₀ = 4 Tr(ρ²G² − ρGρG) and F₁ = 2F₀ − 4 Tr(ρ³G² − ρ²GρG) are polynomials in ρ. Each qubit is read along a
random axis, the shots are dealt into batches that each give an unbiased classical shadow of ρ, and every
factor of ρ is taken from a different batch.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Literal

import numpy as np

from calib_hw.data.arrays import Complexes, Floats, Ints, Seed
from calib_hw.data.resampling import deal
from calib_hw.data.tally import Tally, bitstrings_of
from calib_hw.errors import InputError
from calib_hw.fisher.measured.measurement import MITIGATION_NOTE, Finding, JobCounts, Measurement, Point
from calib_hw.fisher.measured.methods import DEFAULT_SAMPLES, MAX_SAMPLES
from calib_hw.fisher.states import PAULIS

if TYPE_CHECKING:
    from calib_hw.fisher.measured.planner import Planner

# A convention: enough batches for a jackknife, and few enough for the BATCHES³ products of shadows.
BATCHES = 20
# Each batch's shadow is a dense matrix of 4^N entries.
MAX_SHADOW_QUBITS = 8


@dataclass(frozen=True)
class RandomisedRecipe:
    """A row for each set of ``axes``, then two for readout. ``generator`` holds [real, imaginary] pairs."""

    settings: list[Point]
    axes: list[list[list[float]]]
    generator: list[list[list[float]]]
    analysis: Literal["randomised"] = "randomised"

    @classmethod
    def plan(cls, planner: Planner) -> RandomisedRecipe:
        request = planner.request
        if (qubits := request.state.circuit.num_qubits) > MAX_SHADOW_QUBITS:
            raise InputError(f"It takes up to {MAX_SHADOW_QUBITS} qubits, not {qubits}; use 'sweep'.")
        samples = request.samples or int(np.clip(3**qubits, DEFAULT_SAMPLES, MAX_SAMPLES))
        axes = random_axes(qubits, samples, seed=request.seed)
        for directions in axes:
            planner.along_axes(directions)
        # The readout's calibration enters every shadow, so it gets a fifth of the shots.
        planner.readout_calibration(int(np.clip(request.shots * len(axes) // 8, 2000, 10**8)))
        generator = request.generator()
        parts = np.stack([generator.real, generator.imag], axis=-1)
        parts[np.abs(parts) < 1e-9 * np.abs(parts).max()] = 0
        return cls(planner.points, axes.tolist(), parts.tolist())

    def analyse(self, tally: Tally, job: JobCounts) -> Finding:
        axes, generator = np.array(self.axes), np.array(self.generator) @ np.array([1, 1j])
        qubits = axes.shape[1]
        counts = tally.over(bitstrings_of(np.arange(2**qubits), qubits)).toarray()
        calibration = job.readout.by_bit("axes")
        values, errors = shadow_bounds(counts[:-2], axes, generator, calibration, seed=job.seed)
        # A low estimate tends to come with a small error bar, so the interval reaches further upwards. The 3
        # is a margin, whose coverage scripts/validation/measured_fisher.py measures.
        slacks = 3 * errors**2 / np.maximum(values, 2 * errors + 1e-12)
        shots = int(tally.shots.sum())

        def bound(order: int, name: str) -> Measurement:
            value, error = np.array([[values[order]]]), np.array([[errors[order]]])
            notes = (MITIGATION_NOTE,)
            return Measurement(
                name, "lower bound", value, error, shots, notes, "direction", BATCHES - 1, slacks[order]
            )

        return Finding(bound(1, "F₁"), {"f0": bound(0, "F₀, the sub-QFI")})


def is_complete(qubits: int, settings: int) -> bool:
    """Whether there are settings enough to read every combination of three axes on each qubit."""
    return settings >= 3**qubits


def random_axes(qubits: int, samples: int, *, seed: Seed) -> Floats:
    """Uniformly random unit vectors, shape (settings, qubits, 3), for at most ``samples`` settings.

    Where they suffice, settings come in complete sets: each qubit gets a random frame, and all 3^qubits
    combinations of the frames' axes are read. The luck of the draw then cancels, leaving only shot noise.
    """
    rng = np.random.default_rng(seed)
    if not is_complete(qubits, samples):
        vectors = rng.normal(size=(samples, qubits, 3))
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    frames = np.linalg.qr(rng.normal(size=(samples // 3**qubits, qubits, 3, 3))).Q.swapaxes(-1, -2)
    choices = np.array(list(product(range(3), repeat=qubits)))
    return frames[:, np.arange(qubits), choices].reshape(-1, qubits, 3)


def shadow_bounds(
    counts: Ints, axes: Floats, generator: Complexes, calibration: Ints, *, seed: Seed
) -> tuple[Floats, Floats]:
    """(F₀, F₁) and their jackknife standard errors, which have ``BATCHES`` − 1 degrees of freedom.

    Args:
        counts: Shape (settings, 2**qubits), with qubit 0 as the lowest bit of the column.
        axes: As from `random_axes`.
        generator: G, shape (2**qubits, 2**qubits).
        calibration: Counts of shape (qubits, prepared bit, read bit), by which readout errors are undone.
        seed: For dealing the shots.
    """
    rng = np.random.default_rng(seed)
    settings, qubits, _ = axes.shape
    calibrations = _batches(calibration.reshape(-1, 2), rng).reshape(BATCHES, qubits, 2, 2)
    if is_complete(qubits, settings):
        batches = [(share, axes) for share in _batches(counts, rng)]
    else:
        batches = [(counts[batch::BATCHES], axes[batch::BATCHES]) for batch in range(BATCHES)]
    shadows = np.array(
        [_shadow(*batch, readout) for batch, readout in zip(batches, calibrations, strict=True)]
    )

    # Tr(X·spread[c]) = Tr(XρG² − XGρG), with ρ from batch c.
    spread = (shadows @ generator - generator @ shadows) @ generator
    flat = spread.swapaxes(1, 2).reshape(BATCHES, -1).T
    pairs = (shadows.reshape(BATCHES, -1) @ flat).real
    triples = np.array([((shadow @ shadows).reshape(BATCHES, -1) @ flat).real for shadow in shadows])
    first = 4 * _distinct_means(pairs)
    bounds = np.array([first, 2 * first - 4 * _distinct_means(triples)])
    return bounds[:, -1], np.sqrt((BATCHES - 1) * bounds[:, :-1].var(axis=1))


def _batches(counts: Ints, rng: np.random.Generator) -> Ints:
    """Each row's shots in equal random shares, shape (batches, rows, outcomes)."""
    shares = np.zeros((BATCHES, *counts.shape), dtype=np.int64)
    left = counts.copy()
    for batch, share in enumerate(shares):
        share[:] = deal(left, left.sum(axis=1) // (BATCHES - batch), rng)
        left -= share
    return shares


def _shadow(counts: Ints, axes: Floats, calibration: Ints) -> Complexes:
    """The mean over settings and shots of ⊗ (1 + 3z n·σ)/2, where z is ±1 before any readout error."""
    confusion = calibration / calibration.sum(axis=-1, keepdims=True)
    spin = np.linalg.pinv(confusion) @ np.array([1.0, -1.0])
    factors = (np.eye(2) + 3 * np.einsum("qr,sqa,aij->qsrij", spin, axes, PAULIS)) / 2
    # Two halves, joined by one matrix product, need far less memory than a shadow for each setting.
    low, high = (_tensor(half, len(counts)) for half in np.array_split(factors, 2))
    frequencies = (counts / counts.sum(axis=1, keepdims=True)).reshape(len(counts), high.shape[1], -1)
    joined = np.tensordot(high, np.einsum("shl,slij->shij", frequencies, low), axes=([0, 1], [0, 1]))
    return joined.swapaxes(1, 2).reshape(counts.shape[1], -1) / len(counts)


def _tensor(factors: Complexes, settings: int) -> Complexes:
    """From (qubit, setting, read bit, 2, 2) to (setting, outcome, row, column), the first qubit lowest."""
    result = np.ones((settings, 1, 1, 1), dtype=complex)
    for factor in factors:
        size = 2 * result.shape[1]
        result = np.einsum("saij,sbkl->sabikjl", factor, result).reshape(settings, size, size, size)
    return result


def _distinct_means(terms: Floats) -> Floats:
    """The mean over distinct indices, with each batch left out in turn and then with none left out."""
    indices = np.indices(terms.shape)
    distinct = (np.diff(np.sort(indices, axis=0), axis=0) > 0).all(axis=0)
    return np.array([terms[distinct & (indices != batch).all(axis=0)].mean() for batch in range(BATCHES + 1)])
