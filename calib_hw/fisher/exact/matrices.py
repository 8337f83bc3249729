"""Exact Fisher matrices of any parametrised circuit.

Rows and columns follow ``circuit.parameters``. Values have shape (p,) or (..., p) for many points, or are
a mapping from parameters or their names. Equation numbers are Meyer's; RY(θ) on |0⟩ has F = I = 1.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable

import numpy as np

from calib_hw.circuits.operators.propagation import CACHE_SIZE
from calib_hw.circuits.operators.readout import OutcomeMap
from calib_hw.data.arrays import Bools, Complexes, Floats
from calib_hw.data.tally import Readout
from calib_hw.errors import InputError
from calib_hw.fisher.exact.circuit_model import MEMORY_LIMIT, Circuit, CircuitModel, Noise, Values, as_model
from calib_hw.fisher.states import (
    NEGLIGIBLE,
    fisher_weights,
    in_eigenbasis,
    pure_fisher,
    real_products,
    weighted_products,
)

# The square of an amplitude too small to have a trustworthy phase.
_NEGLIGIBLE_PURE = 1e-18


class DirectionalLimitWarning(UserWarning):
    """A probability vanishes at this point, and the limit of the matrix depends on the way there."""


def quantum_fisher(circuit: Circuit, values: Values, *, noise: Noise = None) -> Floats:
    """The quantum Fisher matrix (..., p, p) of the state before the final measurements (Eq. 28, 52).

    Where the rank of a mixed state changes, Eq. 52 jumps. The result there is its limit, the Bures metric.

    Args:
        noise: A ``NoiseModel``, a backend or the name of a fake device; see `CircuitModel`.
    """
    model = as_model(circuit, noise)
    points, shape = model.points(values)
    return _gathered([_quantum(model, *batch) for batch in model.batches(points)], shape)


def classical_fisher(
    circuit: Circuit, values: Values, *, noise: Noise = None, readout: Readout = "bitstring"
) -> Floats:
    """The classical Fisher matrix (..., p, p) of one shot (Eq. 15), readout errors included.

    The measurement is the circuit's own, or of every qubit if it has none. An outcome whose probability
    vanishes adds its limit, 2∂²p. If that depends on the direction of approach, vᵀIv is the limit along v,
    and a `DirectionalLimitWarning` says so.

    Args:
        noise: A ``NoiseModel``, a backend or the name of a fake device; see `CircuitModel`.
        readout: Whether bitstrings are told apart, or merged by "excitation", "parity" or "flags".
    """
    model = as_model(circuit, noise)
    points, shape = model.points(values)
    outcomes = model.outcome_map(readout)
    matrices, ambiguous = zip(*(_classical(model, outcomes, *b) for b in model.batches(points)), strict=True)
    if any(ambiguous):
        warnings.warn(
            "An outcome's probability vanishes here, and the classical information depends on the direction "
            "of approach; the matrix gives the limit along each. For bounds, move the point slightly.",
            DirectionalLimitWarning,
            stacklevel=2,
        )
    return _gathered(matrices, shape)


def circuit_state(circuit: Circuit, values: Values, *, noise: Noise = None) -> Complexes:
    """The state vector (..., D), up to a global phase, or the density matrix (..., D, D) if it is mixed."""
    model = as_model(circuit, noise)
    points, shape = _points_that_fit(model, values, 1)
    return _gathered([model.evolve(angles, None)[0] for angles, _ in model.batches(points)], shape)


def state_derivatives(
    circuit: Circuit, values: Values, *, noise: Noise = None
) -> tuple[Complexes, Complexes]:
    """The state, as `circuit_state` gives it, and its derivatives (..., p, D) or (..., p, D, D)."""
    model = as_model(circuit, noise)
    points, shape = _points_that_fit(model, values, 1 + len(model.names))
    states, derivatives = zip(*(model.evolve(*batch) for batch in model.batches(points)), strict=True)
    return _gathered(states, shape), _gathered(derivatives, shape)


def outcome_derivatives(
    circuit: Circuit, values: Values, *, noise: Noise = None, readout: Readout = "bitstring"
) -> tuple[Floats, Floats]:
    """Outcome probabilities (..., K) and their derivatives (..., p, K), measured as in `classical_fisher`.

    An outcome's index is the number that its bits spell, its excitation number, its parity, or for
    "flags" bit 0 plus twice the number of flags.
    """
    model = as_model(circuit, noise)
    points, shape = model.points(values)
    outcomes = model.outcome_map(readout)
    parts = (_measured(outcomes, *model.evolve(*batch)) for batch in model.batches(points))
    probabilities, derivatives = zip(*parts, strict=True)
    return _gathered(probabilities, shape), _gathered(derivatives, shape)


def _points_that_fit(model: CircuitModel, values: Values, arrays: int) -> tuple[Floats, tuple[int, ...]]:
    points, shape = model.points(values)
    if (needed := 32 * arrays * len(points) * model.dimension ** (1 + model.mixed)) > 2 * MEMORY_LIMIT:
        raise InputError(f"The states at {len(points)} points need {needed / 1e9:.3g} GB; ask for fewer.")
    return points, shape


def _gathered(parts: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    first, *others = parts
    whole = np.concatenate([first, *others]) if others else first
    return whole.reshape(*shape, *whole.shape[1:])


def _quantum(model: CircuitModel, angles: Floats, slopes: Floats) -> Floats:
    states, derivatives = model.evolve(angles, slopes)
    if not model.mixed:
        return _without_residue(pure_fisher(states, derivatives), model.angle_map.reach(slopes))
    eigenvalues, bases, changes = in_eigenbasis(states, derivatives)
    weights = fisher_weights(eigenvalues)
    matrices = weighted_products(changes, weights)
    empty = eigenvalues <= NEGLIGIBLE / 2
    for point in np.flatnonzero(empty.any(axis=1)):
        counted = weighted_products(changes[point], weights[point] * (empty[point, :, None] | empty[point]))
        curvature = _Curvature(model, angles[point], slopes[point])
        matrices[point] += _rank_change(curvature, bases[point][:, empty[point]], counted)
    return _without_residue(matrices, model.angle_map.reach(slopes))


def _rank_change(curvature: _Curvature, kernel: Complexes, counted: Floats) -> Floats:
    """The weight that enters ρ's kernel adds 2Tr(P∂²ρ), of which Eq. 52 counts only the coherent part."""
    projector = kernel.conj() @ kernel.T
    return _uncounted(curvature, lambda second: np.tensordot(second, projector).real, counted)


def _classical(
    model: CircuitModel, outcomes: OutcomeMap, angles: Floats, slopes: Floats
) -> tuple[Floats, bool]:
    """The matrices, and whether any is a limit that depends on the direction."""
    states, derivatives = model.evolve(angles, slopes)
    probabilities, scores = _measured(outcomes, states, derivatives)
    vanishing = probabilities <= (NEGLIGIBLE if model.mixed else _NEGLIGIBLE_PURE)
    scores /= np.sqrt(np.where(vanishing, np.inf, probabilities))[:, None]
    matrices = scores @ scores.mT
    del scores
    ambiguous = False
    for point in np.flatnonzero(vanishing.any(axis=1)):
        curvature = _Curvature(model, angles[point], slopes[point])
        if model.mixed:
            limit, bends = _mixed_limit(curvature, outcomes, vanishing[point])
        else:
            limit, bends = _pure_limit(derivatives[point], curvature.directions, outcomes, vanishing[point])
        matrices[point] += limit
        # A term is the same from every side only if its probability curves along a single direction.
        along, across, other = bends
        ambiguous |= bool((along * other - across**2 > 1e-6 * (along + other) ** 2 + 1e-14).any())
    return _without_residue(matrices, model.angle_map.reach(slopes)), ambiguous


def _measured(outcomes: OutcomeMap, states: Complexes, derivatives: Complexes) -> tuple[Floats, Floats]:
    """The outcomes' probabilities and their derivatives."""
    if states.ndim == 3:
        return outcomes.forward(_diagonal(states).clip(0)), outcomes.forward(_diagonal(derivatives).copy())
    probabilities, twice = outcomes.forward(states.real**2 + states.imag**2), 2 * states.conj()[:, None]
    changes = np.empty((*derivatives.shape[:2], probabilities.shape[1]))
    # A few parameters at a time, because a copy of them all may not fit in memory.
    step = max(1, CACHE_SIZE // states.size)
    for first in range(0, changes.shape[1], step):
        some = slice(first, first + step)
        changes[:, some] = outcomes.forward((twice * derivatives[:, some]).real)
    return probabilities, changes


def _diagonal(matrices: np.ndarray) -> Floats:
    return matrices.diagonal(axis1=-2, axis2=-1).real


def _pure_limit(
    derivatives: Complexes, directions: Floats, outcomes: OutcomeMap, vanishing: Bools
) -> tuple[Floats, Floats]:
    """2∂²p = 4Re(∂a*∂a) summed over vanishing amplitudes, and each outcome's curvature in two directions."""
    u, v = directions @ derivatives
    bends = outcomes.forward((np.array([u, u, v]).conj() * [u, v, v]).real)[:, vanishing]
    derivatives *= np.sqrt(outcomes.backward(vanishing.astype(float)))
    return 4 * real_products(derivatives), bends


def _mixed_limit(curvature: _Curvature, outcomes: OutcomeMap, vanishing: Bools) -> tuple[Floats, Floats]:
    def of_outcomes(second: Complexes) -> Floats:
        return outcomes.forward(_diagonal(second))[:, vanishing]

    size = curvature.directions.shape[1]
    limit = _uncounted(curvature, lambda second: of_outcomes(second).sum(axis=1), np.zeros((size, size)))
    if size == 1 or not limit.any():
        return limit, np.zeros((3, 0))
    u, v = curvature.directions
    along_u, along_v = of_outcomes(curvature.along(u)), of_outcomes(curvature.along(v))
    return limit, np.array([u @ along_u, v @ along_u, v @ along_v])


class _Curvature:
    """Second derivatives at one point, by central differences of the exact first ones.

    Only the angles are moved. That is all that counts for a probability or an eigenvalue at its minimum.

    Attributes:
        directions: Two directions (2, p) in no special relation to the circuit.
    """

    def __init__(self, model: CircuitModel, angles: Floats, slopes: Floats):
        self._model, self._angles, self._slopes = model, angles, slopes
        self.scales = model.angle_map.reach(slopes[None])[0]
        generic = np.cos(np.outer([1, np.exp(1)], np.arange(1, len(self.scales) + 1) ** 2))
        self.directions = generic / np.where(self.scales > 0, self.scales, np.inf)

    def along(self, direction: Floats) -> Complexes:
        """Σ_i direction_i ∂_i∂_jρ, shape (p, D, D)."""
        change = self._model.angle_map.change(self._slopes[None], direction[None])
        step = 1e-5 / (np.abs(change).max(initial=0) or 1)
        after = self._model.evolve(self._angles + step * change, self._slopes[None])[1][0]
        after -= self._model.evolve(self._angles - step * change, self._slopes[None])[1][0]
        return after / (2 * step)


def _uncounted(curvature: _Curvature, weight: Callable[[Complexes], Floats], counted: Floats) -> Floats:
    """2∂²w − counted for a linear function w of ρ. It is nearly always zero, which one direction shows."""
    direction = curvature.directions[0]
    sample = 2 * weight(curvature.along(direction)) - counted @ direction
    if (np.abs(sample) <= 1e-8 * curvature.scales).all():
        return np.zeros_like(counted)
    missing = np.array([2 * weight(curvature.along(unit)) for unit in np.eye(len(counted))]) - counted
    missing[np.abs(missing) < 1e-9 * np.outer(curvature.scales, curvature.scales)] = 0
    return (missing + missing.T) / 2


def _without_residue(matrices: Floats, scales: Floats) -> Floats:
    """Exact zeros for a parameter whose information is only rounding error, as for a global phase."""
    informative = _diagonal(matrices) > 1e-13 * scales**2
    return np.where(informative[:, :, None] & informative[:, None, :], matrices, 0.0)
