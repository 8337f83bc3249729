"""Quantum Fisher information, bounds on it (section 6), the SLD and fidelity, for states as arrays.

A state is a vector (D,) or a density matrix (D, D). Its derivatives have one more axis in front, with one
entry for each parameter. Equation numbers are Meyer's; RY(θ) on |0⟩ has F = 1. For a circuit, take the
arguments from ``state_derivatives`` or ``circuit_state``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calib_hw.data.arrays import Complexes, Floats
from calib_hw.errors import InputError

# A probability or an eigenvalue of ρ below this cannot be told from rounding error.
NEGLIGIBLE = 1e-12
PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def state_fisher(state: ArrayLike, derivatives: ArrayLike) -> Floats:
    """The quantum Fisher matrix (p, p) of a state vector (Eq. 28) or a density matrix (Eq. 52)."""
    checked, changes = checked_family(state, derivatives)
    if checked.ndim == 1:
        return pure_fisher(checked, changes)
    eigenvalues, _, changes = in_eigenbasis(checked, changes)
    return weighted_products(changes, fisher_weights(eigenvalues))


def sld(state: ArrayLike, derivatives: ArrayLike) -> Complexes:
    """The symmetric logarithmic derivatives (p, D, D): ∂ρ = (Lρ + ρL)/2, with L zero within ρ's kernel."""
    eigenvalues, basis, changes = in_eigenbasis(*density_family(state, derivatives))
    return basis @ (fisher_weights(eigenvalues) * changes) @ basis.conj().T


def optimal_measurement(state: ArrayLike, derivatives: ArrayLike) -> Complexes:
    """For each parameter, a basis whose classical information reaches F. Shape (p, D, D).

    The columns are the eigenvectors of that parameter's SLD. To measure in a basis, apply its conjugate
    transpose and then measure every qubit. It is optimal only near the point it was computed at.
    """
    return np.linalg.eigh(sld(state, derivatives)).eigenvectors


def fidelity(first: ArrayLike, second: ArrayLike) -> float:
    """The Bures fidelity (Eq. 48) of two states, squared as in Meyer and Qiskit: |⟨ψ|φ⟩|² for vectors."""
    return min(root_fidelity(*square_roots(first, second)) ** 2, 1.0)


def sub_fisher(state: ArrayLike, derivatives: ArrayLike) -> Floats:
    """The sub-QFI of Cerezo et al., shape (p, p): the curvature of the super-fidelity. It is at most F.

    2Tr(∂ρ∂ρ) + 2Tr(ρ∂ρ)²/(1 − Trρ²). The second term vanishes if the encoding is unitary.
    """
    rho, changes = checked_family(state, derivatives)
    if rho.ndim == 1:
        return pure_fisher(rho, changes)
    rows = changes.reshape(len(changes), -1)
    impurity, drift = 1 - np.vdot(rho, rho).real, (rows @ rho.conj().ravel()).real
    return 2 * real_products(rows) + (2 * np.outer(drift, drift) / impurity if impurity > NEGLIGIBLE else 0)


def fisher_series(state: ArrayLike, derivatives: ArrayLike, *, order: int) -> Floats:
    """The lower bounds F_0 ≤ F_1 ≤ … ≤ F_order of Rath et al., which tend to F. Shape (order + 1, p, p).

    F_n is Eq. 52 with 1/(λ_k + λ_l) cut to Σ_{j≤n} (1 − λ_k − λ_l)^j. It has degree n + 2 in ρ.
    """
    if not isinstance(order, int | np.integer) or not 0 <= order <= 10_000:
        raise InputError(f"The order is {order!r}; give a whole number from 0 to 10,000.")
    rho, changes = checked_family(state, derivatives)
    if rho.ndim == 1:
        return np.tile(pure_fisher(rho, changes), (order + 1, 1, 1))
    eigenvalues, _, changes = in_eigenbasis(rho, changes)
    sums = eigenvalues[:, None] + eigenvalues
    # Only an eigenvalue above 1/2 with itself passes 1, and counts only if the encoding is not unitary.
    # Its series would alternate, so that term is taken whole.
    first, ratio = 2 / np.maximum(sums, 1), (1 - sums).clip(0)
    return np.cumsum([weighted_products(changes, first * ratio**power) for power in range(order + 1)], axis=0)


class Bracket(NamedTuple):
    """Bounds on ``value`` = 8(1 − √f)/δ², which tends to F as δ shrinks."""

    lower: float
    value: float
    upper: float


def truncated_fisher(state: ArrayLike, shifted: ArrayLike, *, step: float, rank: int) -> Bracket:
    """The truncated bounds of Sone et al., which look only at the leading eigenvectors of ρ(θ).

    They meet once ``rank`` reaches ρ's own. Below that, the upper bound grows as 1/δ².

    Args:
        state: ρ(θ).
        shifted: ρ(θ + δ).
        step: δ.
        rank: How many eigenvectors are kept.
    """
    if not isinstance(rank, int | np.integer) or rank < 1:
        raise InputError(f"The rank is {rank!r}; keep a whole number of eigenvectors, at least 1.")
    if not 0 < abs(step) < np.inf:
        raise InputError(f"The step is {step}; give the distance between the two states' parameters.")
    first, second = square_roots(state, shifted)
    leading = first[:, :rank]
    kept = np.linalg.norm(leading, axis=0)
    seen = (leading / kept).conj().T @ second
    truncated = root_fidelity(leading, second)
    left_out = np.sum(np.abs(first[:, rank:]) ** 2) * max(1 - np.vdot(seen, seen).real, 0)
    roots = truncated + np.sqrt(left_out), root_fidelity(first, second), truncated
    return Bracket(*(float(8 * (1 - root) / step**2) for root in roots))


def root_fidelity(first: Complexes, second: Complexes) -> float:
    """‖√ρ √σ‖₁, from any factors with ρ = AA† and σ = BB†."""
    return float(np.linalg.svdvals(first.conj().T @ second).sum())


def square_roots(first: ArrayLike, second: ArrayLike) -> tuple[Complexes, Complexes]:
    """For each state, A (D, rank) with ρ = AA†. Its columns are eigenvectors, the leading one first."""
    one, other = checked_state(first), checked_state(second)
    if len(one) != len(other):
        raise InputError(f"The states have dimensions {len(one)} and {len(other)}; give two of one size.")
    return _square_root(one), _square_root(other)


def _square_root(state: Complexes) -> Complexes:
    if state.ndim == 1:
        return state[:, None]
    eigenvalues, basis = np.linalg.eigh(state)
    # The root of a rounding error is large enough to matter.
    kept = eigenvalues > 1e-15
    return (basis[:, kept] * np.sqrt(eigenvalues[kept]))[:, ::-1]


def pure_fisher(vector: Complexes, derivatives: Complexes) -> Floats:
    """Eq. 28 for stacks of vectors (..., D) and their derivatives (..., p, D)."""
    # ⟨ψ|∂ψ⟩ is imaginary, because the norm does not change.
    phase = (derivatives @ vector.conj()[..., None]).imag
    return 4 * (real_products(derivatives) - phase * phase.mT)


def real_products(rows: Complexes) -> Floats:
    """Re⟨row i|row j⟩ for rows (..., p, D), with no copy of the rows."""
    parts = rows.view(np.float64)
    return parts @ parts.mT


def in_eigenbasis(rho: Complexes, derivatives: Complexes) -> tuple[Floats, Complexes, Complexes]:
    """ρ's eigenvalues in rising order, its eigenvectors as columns, and ⟨k|∂ρ|l⟩. Stacks are welcome."""
    eigenvalues, basis = np.linalg.eigh(rho)
    stacked = basis[..., None, :, :]
    return eigenvalues.clip(0), basis, stacked.conj().mT @ derivatives @ stacked


def fisher_weights(eigenvalues: Floats) -> Floats:
    """2/(λ_k + λ_l), and 0 where both vanish."""
    sums = eigenvalues[..., :, None] + eigenvalues[..., None, :]
    return np.divide(2, sums, out=np.zeros_like(sums), where=sums > NEGLIGIBLE)


def weighted_products(changes: Complexes, weights: Floats) -> Floats:
    """Σ_kl weight_kl · Re(⟨k|∂_iρ|l⟩⟨l|∂_jρ|k⟩), for changes (..., p, D, D) in ρ's eigenbasis."""
    scaled = changes * np.sqrt(weights)[..., None, :, :]
    return real_products(np.ascontiguousarray(scaled).reshape(*scaled.shape[:-2], scaled.shape[-1] ** 2))


def checked_state(state: ArrayLike) -> Complexes:
    """A normalised vector or a density matrix as an array, or else an `InputError`."""
    array = _complex(state, "state")
    if array.ndim not in (1, 2) or array.shape[0] != array.shape[-1]:
        raise InputError(f"A state of shape {array.shape} is neither a vector nor a square matrix; give one.")
    total = np.vdot(array, array).real if array.ndim == 1 else np.trace(array).real
    if abs(total - 1) > 1e-6:
        raise InputError(f"The state's probabilities add up to {total:.6g}; normalise it.")
    if array.ndim == 2:
        if not np.allclose(array, array.conj().T, atol=1e-8):
            raise InputError("The density matrix is not Hermitian; give a physical state.")
        if (lowest := np.linalg.eigvalsh(array)[0]) < -1e-8:
            raise InputError(f"The density matrix has the eigenvalue {lowest:.3g}; give a physical state.")
    return array


def checked_family(state: ArrayLike, derivatives: ArrayLike) -> tuple[Complexes, Complexes]:
    """A state and its derivatives as arrays. A single derivative needs no list around it."""
    checked, changes = checked_state(state), _complex(derivatives, "derivatives")
    if changes.shape == checked.shape:
        changes = changes[None]
    if changes.shape[1:] != checked.shape or not len(changes):
        raise InputError(
            f"Derivatives of shape {changes.shape} do not fit a state of shape {checked.shape}; "
            "give one array like the state for each parameter."
        )
    tolerance = 1e-6 * np.abs(changes).max() + NEGLIGIBLE
    if checked.ndim == 2 and np.abs(changes - changes.conj().mT).max() > tolerance:
        raise InputError("A derivative of the density matrix is not Hermitian; for exp(-iθG) it is -i[G, ρ].")
    return checked, changes


def density_family(state: ArrayLike, derivatives: ArrayLike) -> tuple[Complexes, Complexes]:
    """As `checked_family`, with a vector turned into its density matrix."""
    checked, changes = checked_family(state, derivatives)
    if checked.ndim == 2:
        return checked, changes
    if len(checked) > 2**12:
        raise InputError(f"A density matrix of dimension {len(checked)} is too large; use at most 12 qubits.")
    half = changes[:, :, None] * checked.conj()
    return np.outer(checked, checked.conj()), half + half.conj().mT


def _complex(value: ArrayLike, name: str) -> Complexes:
    try:
        array = np.ascontiguousarray(value, dtype=complex)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be an array of numbers, not {type(value).__name__}.") from error
    if not np.isfinite(array).all():
        raise InputError(f"There is a NaN or an infinity in the {name}; give finite numbers.")
    return array
