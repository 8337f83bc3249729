"""Cramér-Rao bounds from a Fisher matrix, classical or quantum (Meyer's Eq. 58 to 62)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from calib_hw.data.arrays import Floats
from calib_hw.errors import InputError

# Relative to a matrix scaled to a unit diagonal, so that the parameters' units do not matter.
_SINGULAR = 1e-10


@dataclass(frozen=True, eq=False)
class CramerRao:
    """What no unbiased estimator can beat.

    Attributes:
        covariance: F⁻¹/shots, (p, p). If F is singular, it holds only for what can be estimated.
        stderr: For each parameter while the others are unknown too; infinite if it cannot be estimated.
        cost: Tr(W F⁻¹)/shots; infinite if the weight counts something that cannot be estimated.
        blind: Directions (k, p) along which the parameters can move unnoticed.
        blind_names: The same in words, such as ``a - 2*b``.
    """

    covariance: Floats
    stderr: Floats
    cost: float
    blind: Floats
    blind_names: tuple[str, ...]

    @property
    def rank(self) -> int:
        return len(self.stderr) - len(self.blind)


def cramer_rao(
    matrix: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    shots: int = 1,
    names: Iterable[object] | None = None,
) -> CramerRao:
    """The bound that a Fisher matrix (p, p) of one shot sets on the covariance of estimates.

    Args:
        weight: A positive semidefinite matrix (p, p) or its diagonal (p,). By default the identity.
        names: Of the parameters, such as ``circuit.parameters``, for naming directions.
    """
    fisher = checked_matrix(matrix, "Fisher matrix")
    weights = checked_weight(weight, len(fisher))
    labels = [f"θ[{index}]" for index in range(len(fisher))] if names is None else [*map(str, names)]
    if len(labels) != len(fisher):
        raise InputError(f"There are {len(labels)} names for {len(fisher)} parameters; give one for each.")
    if not shots > 0:
        raise InputError(f"The number of shots is {shots}; give a positive number.")
    scale, eigenvalues, basis = scaled_spectrum(fisher)
    seen, unseen = basis[:, eigenvalues > 0] / scale[:, None], basis[:, eigenvalues == 0]
    covariance = (seen / eigenvalues[eigenvalues > 0]) @ seen.T / shots
    stderr = np.where((unseen**2).sum(axis=1) > _SINGULAR, np.inf, np.sqrt(np.diag(covariance)))
    blind = _simplest(unseen, scale)
    # What the weight sees of each blind direction, next to what it would see if nothing cancelled.
    bounded = (np.sum(blind @ weights * blind, axis=1) <= _SINGULAR * blind**2 @ np.diag(weights)).all()
    cost = float(np.sum(weights * covariance)) if bounded else np.inf
    return CramerRao(covariance, stderr, cost, blind, tuple(_in_words(row, labels) for row in blind))


def scaled_spectrum(fisher: Floats) -> tuple[Floats, Floats, Floats]:
    """s, λ and V with F = diag(s) V diag(λ) Vᵀ diag(s), where V's rows are of like size. Tiny λ are 0."""
    diagonal = np.diag(fisher)
    informative = diagonal > 1e-16 * diagonal.max()
    scale = np.sqrt(np.where(informative, diagonal, diagonal.max() or 1))
    eigenvalues, basis = np.linalg.eigh(fisher / np.outer(scale, scale))
    return scale, np.where(eigenvalues > _SINGULAR, eigenvalues, 0), basis


def checked_matrix(matrix: ArrayLike, name: str) -> Floats:
    """A real, symmetric, positive semidefinite matrix as an array, or else an `InputError`."""
    try:
        array = np.atleast_2d(np.asarray(matrix).astype(float, casting="same_kind"))
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be a square array of real numbers.") from error
    if array.shape != (len(array), len(array)):
        raise InputError(f"The {name} has shape {array.shape}; give one square matrix.")
    if not np.isfinite(array).all():
        raise InputError(f"The {name} holds a NaN or an infinity; give finite numbers.")
    tolerance = 1e-8 * np.abs(array).max()
    if np.abs(array - array.T).max() > tolerance:
        raise InputError(f"The {name} is not symmetric; give a symmetric one.")
    if (lowest := np.linalg.eigvalsh(array)[0]) < -tolerance:
        raise InputError(f"The {name} has the eigenvalue {lowest:.3g}; give a positive semidefinite one.")
    return array


def checked_weight(weight: ArrayLike | None, size: int) -> Floats:
    """A weight matrix (size, size), from a matrix, its diagonal, or None for the identity."""
    if weight is None:
        return np.eye(size)
    flat = isinstance(weight, Sequence | np.ndarray) and all(np.isscalar(entry) for entry in weight)
    matrix = checked_matrix(np.diag(weight) if flat else weight, "weight")
    if len(matrix) != size:
        raise InputError(f"The weight is for {len(matrix)} parameters, but there are {size}; give {size}.")
    return matrix


def _simplest(unseen: Floats, scale: Floats) -> Floats:
    """Rows that span the same space as these columns, each with few entries, the first of them 1."""
    rows = unseen.T.copy()
    for index, row in enumerate(rows):
        pivot = np.argmax(np.abs(row).round(6))
        row /= row[pivot]
        others = np.arange(len(rows)) != index
        rows[others] -= np.outer(rows[others, pivot], row)
    rows = np.where(np.abs(rows) > 1e-7, rows, 0) / scale
    first = np.argmax(rows != 0, axis=1)
    return (rows / rows[np.arange(len(rows)), first, None] + 0.0)[np.argsort(first, kind="stable")]


def _in_words(direction: Floats, names: Sequence[str]) -> str:
    terms = [
        f"{'-' if factor < 0 else '+'} {abs(factor):.3g}*{name}".replace(" 1*", " ", 1)
        for factor, name in zip(direction, names, strict=True)
        if factor
    ]
    return " ".join(terms).removeprefix("+ ")
