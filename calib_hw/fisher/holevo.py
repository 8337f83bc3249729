"""The Holevo bound: the least weighted variance that measurements on many copies together can reach."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from calib_hw.data.arrays import Complexes, Floats
from calib_hw.errors import CalibError, InputError
from calib_hw.fisher.bounds import checked_weight, cramer_rao, scaled_spectrum
from calib_hw.fisher.states import NEGLIGIBLE, checked_family, in_eigenbasis

# The best estimators are the SLDs with each term divided by 1 − β + βη, for some η between 0 and 2.
# These values of η span all such functions of β closely enough to give the bound to five digits.
_SPANNING = np.array([2, 1, *np.geomspace(0.25, 1e-7, 10)])
# The solver's time grows steeply with the size of the programme, which is the parameters for a pure state.
_MAX_PARAMETERS = 48
# A mixed state needs a term of `_SPANNING` for each of its parameters.
_MAX_MIXED_PARAMETERS = 8
# Of all the derivatives together (320 MB).
_MAX_ENTRIES = 2 * 10**7


def holevo_bound(rho: ArrayLike, derivatives: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The Holevo bound on Tr(W·Cov) for one copy. It lies between Tr(WF⁻¹) and twice that.

    It is min Tr(WV) over real V ⪰ Z and Hermitian X_i, with Z_ij = Tr(ρX_iX_j) and Tr(X_i ∂_jρ) = δ_ij.
    It is infinite if the weight counts something that cannot be estimated. Needs the ``holevo`` extra.

    Args:
        rho: A density matrix (D, D), or a state vector (D,).
        derivatives: One array of the same shape for each of the p parameters.
        weight: A positive semidefinite matrix (p, p) or its diagonal. By default the identity.
    """
    state, changes = checked_family(rho, derivatives)
    check_size(changes.size, mixed=state.ndim == 2)
    terms, contrasts = _sld_terms(state, changes)
    fisher = (terms.conj().T @ terms).real
    weights = checked_weight(weight, len(fisher))
    least = cramer_rao(fisher, weights).cost
    if least in (0, np.inf):
        return least
    # New parameters with F = 1 keep the programme well scaled, and drop what cannot be estimated.
    scale, eigenvalues, basis = scaled_spectrum(fisher)
    whitening = basis[:, eigenvalues > 0] / scale[:, None] / np.sqrt(eigenvalues[eigenvalues > 0])
    terms, weights = terms @ whitening, whitening.T @ weights @ whitening / least
    commutators = (terms.conj().T * contrasts @ terms).imag
    if np.abs(weights @ commutators @ weights).max() < 1e-14:
        # The best measurements for the single parameters do not disturb one another.
        return least
    return least * _solve(*_compressed(terms, contrasts), weights)


def check_size(entries: int, *, mixed: bool) -> None:
    """Refuse derivatives with so many entries in all that the working arrays would take gigabytes."""
    if entries * (len(_SPANNING) / 2 if mixed else 1) > _MAX_ENTRIES:
        raise InputError("The state is too large for the Holevo bound; use fewer qubits or parameters.")


def _sld_terms(state: Complexes, derivatives: Complexes) -> tuple[Complexes, Floats]:
    """The SLDs' entries c (N, p) for each pair of eigenvectors, and the pairs' β = (λ_l − λ_k)/(λ_l + λ_k).

    They are scaled so that Tr(ρL_iL_j) = Re(c†c) ± i·Im(c†βc). The same form gives Z for any operators.
    """
    if state.ndim == 1:
        return 2 * (derivatives - np.outer(derivatives @ state.conj(), state)).T, np.ones(len(state))
    eigenvalues, _, changes = in_eigenbasis(state, derivatives)
    small, large = np.nonzero(np.triu(eigenvalues[:, None] + eigenvalues > NEGLIGIBLE))
    sums = eigenvalues[small] + eigenvalues[large]
    terms = changes[:, small, large] * np.sqrt(np.where(small == large, 2, 4) / sums)
    return terms.T, (eigenvalues[large] - eigenvalues[small]) / sums


def _compressed(terms: Complexes, contrasts: Floats) -> tuple[Complexes, Floats]:
    """The same problem within the few operators that matter, so that its size does not grow with ρ."""
    pure = contrasts.min() > 1 - 1e-10
    limit, spanning = (_MAX_PARAMETERS, _SPANNING[:1]) if pure else (_MAX_MIXED_PARAMETERS, _SPANNING)
    if terms.shape[1] > limit:
        raise InputError(
            f"The Holevo bound of a {'pure' if pure else 'mixed'} state is limited to {limit} independent "
            f"parameters, not {terms.shape[1]}; bind some."
        )
    candidates = np.hstack([terms / (1 - contrasts + contrasts * eta)[:, None] for eta in spanning])
    span, sizes, _ = np.linalg.svd(candidates / np.linalg.norm(candidates, axis=0), full_matrices=False)
    span = span[:, sizes > 1e-8]
    contrasts, turn = np.linalg.eigh(span.conj().T * contrasts @ span)
    return turn.conj().T @ (span.conj().T @ terms), contrasts.clip(0, 1)


def _solve(terms: Complexes, contrasts: Floats, weights: Floats) -> float:
    try:
        import cvxpy
    except ImportError as error:
        raise InputError("The Holevo bound needs an SDP solver; install 'calib-hw[holevo]'.") from error

    # The solver crawls on an uneven weight. It is quickest with half of that moved into the constraint.
    importance, axes = np.linalg.eigh(weights)
    size, terms, importance = len(weights), terms @ axes, importance.clip(0)
    scale = (importance / importance.max()).clip(1e-8) ** 0.25
    estimators = cvxpy.Variable(terms.shape, complex=True)
    covariance = cvxpy.Variable((size, size), symmetric=True)
    # Z = K†K, so that V ⪰ Z is one linear matrix inequality.
    larger, smaller = np.diag(np.sqrt((1 + contrasts) / 2)), np.diag(np.sqrt((1 - contrasts) / 2))
    parts = [larger @ estimators]
    if (mixed := contrasts < 1 - 1e-10).any():
        parts.append(smaller[mixed] @ cvxpy.conj(estimators))
    factor = cvxpy.vstack(parts)
    problem = cvxpy.Problem(
        cvxpy.Minimize(cvxpy.trace(np.diag(importance / scale**2) @ covariance)),
        [
            cvxpy.bmat([[covariance, factor.H], [factor, np.eye(factor.shape[0])]]) >> 0,
            cvxpy.real(terms.conj().T @ estimators) == np.diag(scale),
        ],
    )
    with warnings.catch_warnings(action="ignore"):
        # Fewer iterations for a larger programme, so that a hopeless one ends within about half a minute.
        iterations = min(50_000, 10**8 // (size + factor.shape[0]) ** 2)
        problem.solve(solver=cvxpy.SCS, eps=1e-6, max_iters=iterations)
    if problem.status != cvxpy.OPTIMAL:
        raise CalibError("The solver did not converge on the Holevo bound; bind some parameters.")
    return np.asarray(problem.value).item()
