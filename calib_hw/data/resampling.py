"""Cutting stored counts into the shorter count vectors that they could have been recorded as.

Shots at one setting are exchangeable, so dealing them out at random gives vectors that are independent and
distributed exactly as fresh ones would be. The cost grows with the vectors, not with the shots.
"""

from __future__ import annotations

import numpy as np

from calib_hw.data.arrays import Ints

_MOST_SHOTS = 9 * 10**8  # NumPy's hypergeometric sampler takes fewer than 10⁹


def deal(counts: Ints, shots: Ints, rng: np.random.Generator) -> Ints:
    """``shots[i]`` of the shots in row i of ``counts`` (n, D), chosen without replacement. Shape (n, D)."""
    wanted, others = np.array(shots), counts.sum(axis=1)
    if others.max(initial=0) > _MOST_SHOTS:
        # Toss a coin for every shot, and deal from the heads first: the same deal, from half as many.
        heads = rng.binomial(counts, 0.5)
        beyond = wanted > heads.sum(axis=1)
        taken = heads * beyond[:, None]
        return taken + deal(np.where(beyond[:, None], counts - heads, heads), wanted - taken.sum(axis=1), rng)
    hand = np.zeros_like(counts)
    for outcome, column in enumerate(counts.T):
        rows = np.flatnonzero((column > 0) & (wanted > 0))
        others[rows] -= column[rows]
        drawn = rng.hypergeometric(column[rows], others[rows], wanted[rows])
        hand[rows, outcome] = drawn
        wanted[rows] -= drawn
    return hand


def cut_vectors(counts: Ints, *, shots: int, vectors: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """``vectors[i]`` count vectors of ``shots`` shots each from row i, with no shot used twice.

    Returns:
        The vectors, shape (n, D), and the row that each came from, shape (n,).
    """
    rows = np.flatnonzero(vectors)
    shares = vectors[rows]
    piles = deal(counts[rows], shares * shots, rng)
    while (large := np.flatnonzero(shares > 1)).size:
        halves = shares[large] // 2
        dealt = deal(piles[large], piles[large].sum(axis=1) // shares[large] * halves, rng)
        piles[large] -= dealt
        shares[large] -= halves
        piles, shares, rows = np.vstack([piles, dealt]), np.r_[shares, halves], np.r_[rows, rows[large]]
    return piles, rows


def resample_vectors(
    counts: Ints, *, shots: int, vectors: Ints, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """As `cut_vectors`, but with replacement (the bootstrap), so that a row can give any number."""
    rows = np.repeat(np.arange(len(counts)), vectors)
    return rng.multinomial(shots, counts[rows] / counts[rows].sum(axis=1, keepdims=True)), rows
