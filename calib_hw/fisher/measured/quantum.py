"""The pure-state quantum Fisher matrix from counts: of overlap circuits, and of the generators."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from calib_hw.data.arrays import Bools, Floats, Ints
from calib_hw.data.tally import Tally
from calib_hw.fisher.spsa import spsa_matrices


def bits_of(bitstrings: NDArray[np.str_]) -> Bools:
    """Shape (outcomes, bits) for bitstrings of one length, with classical bit k in column k."""
    width = len(bitstrings[0])
    return bitstrings.astype(f"U{width}").view("U1").reshape(-1, width)[:, ::-1] == "1"


def read_overlaps(tally: Tally, circuit: str) -> tuple[Floats, Floats]:
    """Each row's overlap and its variance, for a circuit named as in `calib_hw.circuits.overlaps`."""
    bits = bits_of(tally.outcomes)
    if circuit == "bell_test":
        first, second = np.hsplit(bits, 2)
        success = (first & second).sum(axis=1) % 2 == 0
    else:
        success = ~bits.any(axis=1)
    shots = tally.shots
    successes = tally.counts @ success.astype(np.int64)
    # Half a shot on each side keeps an error bar where every shot agrees.
    smoothed = (successes + 0.5) / (shots + 1)
    scale = 1 if circuit == "compute_and_reverse" else 2
    return 1 - scale * (1 - successes / shots), scale**2 * smoothed * (1 - smoothed) / shots


def weigh_overlaps(
    overlaps: Floats, variances: Floats, terms: Floats, jacobian: Floats
) -> tuple[Floats, Floats]:
    """JᵀFJ and its standard error. A row (i, j, setting, weight) of ``terms`` adds to F[i, j] and F[j, i]."""
    knobs, size = jacobian.shape
    mirrored = terms[terms[:, 0] != terms[:, 1]][:, [1, 0, 2, 3]]
    *indices, weight = np.vstack([terms, mirrored]).T
    first, second, setting = np.array(indices, dtype=np.int64)
    over_knobs = sparse.csr_array((weight, (first * knobs + second, setting)), (knobs**2, len(overlaps)))
    weights = sparse.kron(sparse.csr_array(jacobian.T), sparse.csr_array(jacobian.T)) @ over_knobs
    return (weights @ overlaps).reshape(size, size), np.sqrt(weights**2 @ variances).reshape(size, size)


def average_spsa(
    overlaps: Floats, variances: Floats, rows: Ints, directions: Floats, step: float
) -> tuple[Floats, Floats]:
    """The mean SPSA estimate, with a standard error that holds both shot noise and the luck of the draw.

    Args:
        overlaps: One for each setting, with ``variances``.
        rows: The settings at each sample's four shifts, shape (samples, 4). Samples may share settings.
        directions: Shape (samples, 2, p).
        step: ε.
    """
    samples = len(rows)
    first, second = directions[:, 0], directions[:, 1]
    estimates = spsa_matrices(overlaps[rows], first, second, step)
    total = np.zeros((len(overlaps), *estimates.shape[1:]))
    own_noise = np.zeros(estimates.shape[1:])
    for settings, one, other in zip(rows, first, second, strict=True):
        distinct = np.unique(settings)
        weights = spsa_matrices(1.0 * (distinct[:, None] == settings), one, other, step)
        total[distinct] += weights / samples
        own_noise += np.tensordot(variances[distinct], weights**2, 1) / samples
    shot_noise = np.tensordot(variances, total**2, 1)
    # The scatter between samples already holds the part of the shot noise that they do not share.
    luck = np.maximum(estimates.var(axis=0) - (own_noise - shot_noise), 0) / (samples - 1)
    return estimates.mean(axis=0), np.sqrt(shot_noise + luck)


def covariance(counts: Ints, values: Floats, reach: Floats) -> tuple[Floats, Floats]:
    """The unbiased covariance matrix of p observables that were read together, and each entry's variance.

    Args:
        counts: Shape (outcomes,).
        values: What each outcome gives for each observable, shape (outcomes, p).
        reach: The largest size that each observable can have, shape (p,).
    """
    shots = counts.sum()
    frequencies = counts / shots
    centred = values - frequencies @ values
    spread = (centred.T * frequencies) @ centred
    first_order = ((centred.T**2 * frequencies) @ centred**2 - spread**2) / shots
    # For an even coin, or where every shot agrees, the first order vanishes and the second takes over.
    second_order = 2 * (np.outer(reach, reach) / shots) ** 2
    return spread * shots / (shots - 1), np.maximum(first_order, second_order)
