"""How much a parametrised circuit can express, as a learning model (Meyer, section 7.3)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calib_hw.data.arrays import Floats, Seed
from calib_hw.data.tally import Readout
from calib_hw.errors import InputError
from calib_hw.fisher.bounds import checked_matrix, cramer_rao
from calib_hw.fisher.exact.circuit_model import Circuit, Noise, Values, as_model
from calib_hw.fisher.exact.matrices import classical_fisher, quantum_fisher


def fisher_rao_norm(matrix: ArrayLike, vector: ArrayLike) -> float:
    """√(δᵀIδ) (Eq. 74). With the model's own parameters as δ, it measures the model's capacity."""
    fisher, delta = checked_matrix(matrix, "Fisher matrix"), np.atleast_1d(np.asarray(vector, dtype=float))
    if delta.shape != (len(fisher),):
        raise InputError(
            f"The vector has shape {delta.shape}; give one entry for each of {len(fisher)} rows."
        )
    return float(np.sqrt(max(delta @ fisher @ delta, 0)))


def sample_fisher(
    circuit: Circuit,
    inputs: Iterable[object] = (),
    *,
    samples: int = 100,
    input_samples: int = 20,
    noise: Noise = None,
    readout: Readout = "bitstring",
    seed: Seed = 0,
) -> Floats:
    """Classical Fisher matrices (samples, d, d) of a model's d weights, each drawn uniformly from [0, 2π).

    Args:
        inputs: The parameters, or their names, that carry data. Each matrix is the mean over
            ``input_samples`` standard normal draws of them. All other parameters are weights.
    """
    model = as_model(circuit, noise)
    names = {model.name_of(parameter) for parameter in inputs}
    weights = np.array([name not in names for name in model.names])
    if not weights.any() or min(samples, input_samples) < 1:
        raise InputError(
            "There is nothing to sample; leave one parameter as a weight, and draw at least once."
        )
    rng, matrices = np.random.default_rng(seed), []
    for _ in range(samples):
        points = rng.standard_normal((input_samples if names else 1, len(weights)))
        points[:, weights] = rng.uniform(0, 2 * np.pi, weights.sum())
        matrices.append(
            classical_fisher(model, points, readout=readout).mean(axis=0)[np.ix_(weights, weights)]
        )
    return np.array(matrices)


def effective_dimension(matrices: ArrayLike, *, data_points: float, gamma: float = 1.0) -> float:
    """The effective dimension of Abbas et al.: 2 ln E[√det(1 + κÎ)] / ln κ, with κ = γn / (2π ln n).

    Î is the Fisher matrix scaled to a mean trace of d. The result can exceed d, and nears the rank only
    logarithmically in n.

    Args:
        matrices: Classical Fisher matrices (samples, d, d) at random weights, as from `sample_fisher`.
        data_points: n.
    """
    stack = np.asarray(matrices)
    spectra = np.linalg.eigvalsh(
        [checked_matrix(m, "Fisher matrix") for m in (stack if stack.ndim > 2 else [stack])]
    )
    if not 0 < gamma <= 1:
        raise InputError(f"gamma is {gamma}; give a number above 0 and at most 1.")
    if (
        not 3 < data_points < np.inf
        or (kappa := gamma * data_points / (2 * np.pi * np.log(data_points))) <= 1
    ):
        raise InputError(
            f"{data_points:g} data points are too few for κ to exceed 1; give more (19 at gamma = 1)."
        )
    # A large κ would turn the rounding error of a zero eigenvalue into a dimension.
    spectra[spectra <= 1e-13 * spectra.max()] = 0
    if not spectra.any():
        return 0.0
    half_logs = np.log1p(kappa * spectra / spectra.mean()).sum(axis=1) / 2
    return float(2 * (np.logaddexp.reduce(half_logs) - np.log(len(half_logs))) / np.log(kappa))


class QuantumDimension(NamedTuple):
    """The number of independent ways in which the parameters change the state.

    Attributes:
        redundant: The directions that change nothing, in words, such as ``a - b``.
        directions: The same as rows, shape (p − dimension, p).
    """

    dimension: int
    redundant: tuple[str, ...]
    directions: Floats


def effective_quantum_dimension(
    circuit: Circuit, values: Values | None = None, *, noise: Noise = None, seed: Seed = 0
) -> QuantumDimension:
    """The rank of the quantum Fisher matrix (Haug et al.) at one point.

    Args:
        values: By default a random point, where the rank is the largest that the circuit has anywhere.
    """
    model = as_model(circuit, noise)
    if values is None:
        values = np.random.default_rng(seed).uniform(0, 2 * np.pi, len(model.names))
    bound = cramer_rao(quantum_fisher(model, values), names=model.names)
    return QuantumDimension(bound.rank, bound.blind_names, bound.blind)
