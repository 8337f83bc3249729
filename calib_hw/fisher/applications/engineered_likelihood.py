"""Engineered likelihoods: more Fisher information about ⟨P⟩ from each shot (Meyer, section 7.1).

After the layers of `calib_hw.circuits.amplified_circuit`, P reads ±1 with probability (1 ± ηΛ)/2. The bias Λ
is a polynomial of degree 2·layers + 1 in ⟨P⟩, and η is the circuit's fidelity under depolarising noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from calib_hw.data.arrays import Floats, Seed
from calib_hw.data.formats.objects import count_matrix
from calib_hw.errors import InputError
from calib_hw.likelihood.likelihood import Likelihood
from calib_hw.values import Z_95

MAX_LAYERS = 50
_STARTS = 6
_PARITIES = ("even", "odd")


@dataclass(frozen=True, eq=False)
class EngineeredLikelihood:
    """The response of one amplified circuit to ⟨P⟩.

    Attributes:
        angles: (x, x′) for each layer, shape (layers, 2). With none, this is plain sampling.
        fidelity: η, for the whole circuit.
    """

    angles: ArrayLike = ()
    fidelity: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.fidelity <= 1:
            raise InputError(f"A fidelity cannot be {self.fidelity:g}; give one above 0 and at most 1.")

    @property
    def layers(self) -> int:
        return np.size(self.angles) // 2

    def probability(self, expectation: ArrayLike) -> Floats:
        """Of reading +1."""
        return (1 + self.fidelity * chebyshev.chebval(np.asarray(expectation), self._series)) / 2

    def fisher(self, expectation: ArrayLike) -> Floats:
        """Per shot, about ⟨P⟩. Times 1 − ⟨P⟩² it is the information about θ, where cos θ = ⟨P⟩."""
        return _information(self._series, self.fidelity, np.asarray(expectation, dtype=float))

    @property
    def _series(self) -> Floats:
        return _bias(np.reshape(np.asarray(self.angles, dtype=float), (1, self.layers, 2)))[:, 0]


class Expectation(NamedTuple):
    """An estimate of ⟨P⟩."""

    value: float
    stderr: float


def tune_angles(
    expectation: float, uncertainty: float = 0.0, *, layers: int, fidelity: float, seed: Seed = 0
) -> EngineeredLikelihood:
    """The angles that give the least variance at this depth, over what is known of ⟨P⟩ so far.

    Args:
        expectation: The present estimate of ⟨P⟩.
        uncertainty: Its standard error.
        layers: The depth.
        fidelity: η at that depth.
        seed: For the search's starting points.
    """
    plausible = _plausible(expectation, uncertainty)
    if not 0 <= layers <= MAX_LAYERS:
        raise InputError(f"There cannot be {layers} layers; choose from 0 to {MAX_LAYERS}.")
    if not layers:
        return EngineeredLikelihood((), fidelity)
    nudges = 1e-6 * np.vstack([np.zeros(2 * layers), np.eye(2 * layers)])

    def cost(angles: Floats) -> tuple[float, Floats]:
        series = _bias((angles + nudges).reshape(-1, layers, 2))
        costs = np.log(_mean_variance(_information(series, fidelity, plausible)))
        return costs[0], (costs[1:] - costs[0]) / 1e-6

    # All angles at π/2 amplify the most, but are blind wherever the bias has an extreme.
    spreads = np.linspace(0.02, 1.0, _STARTS)[:, None] / np.sqrt(layers)
    starts = np.pi / 2 + spreads * np.random.default_rng(seed).normal(size=(_STARTS, 2 * layers))
    searches = [minimize(cost, start, jac=True, method="L-BFGS-B", tol=1e-5) for start in starts]
    return EngineeredLikelihood(min(searches, key=lambda search: search.fun).x.reshape(-1, 2), fidelity)


def tune_likelihood(
    expectation: float,
    uncertainty: float,
    *,
    layer_fidelity: float,
    base_fidelity: float = 1.0,
    seed: Seed = 0,
) -> EngineeredLikelihood:
    """As `tune_angles`, at the depth that gives the least variance for a given number of shots.

    The fidelity is ``base_fidelity``, for preparation and readout, times ``layer_fidelity`` for each layer.
    Depth is limited so that the present estimate still tells neighbouring fringes apart.
    """
    plausible = _plausible(expectation, uncertainty)
    best = EngineeredLikelihood((), base_fidelity)
    depths = np.arange(MAX_LAYERS + 1)
    fidelities = base_fidelity * EngineeredLikelihood((), layer_fidelity).fidelity ** depths
    ceilings = (fidelities * (2 * depths + 1)) ** 2
    ceilings[(2 * depths + 1) * np.ptp(np.arccos(plausible)) > np.pi / 2] = 0
    for layers in np.argsort(-ceilings).tolist():
        least = _mean_variance(best.fisher(plausible))
        # No angles quite reach the ceiling, so a depth that promises under a tenth more is not searched.
        if _mean_variance(ceilings[layers] / (1 - plausible**2)) >= 0.9 * least:
            break
        tuned = tune_angles(expectation, uncertainty, layers=layers, fidelity=fidelities[layers], seed=seed)
        if _mean_variance(tuned.fisher(plausible)) < least:
            best = tuned
    return best


def estimate_expectation(
    runs: Sequence[tuple[EngineeredLikelihood, Any]], *, fidelity_error: float = 0.01
) -> Expectation:
    """The likeliest ⟨P⟩, from each likelihood's counts (a dictionary or a ``BitArray``).

    Include a run of plain sampling. Amplified counts alone fit several values, which ``stderr`` then spans.

    Args:
        fidelity_error: The standard error of the fidelity of one layer, and of that of preparation and
            readout, as a share of it. A device's reported errors give a fidelity to about one point.
    """
    if not 0 <= fidelity_error < 1:
        raise InputError(f"A fidelity's error cannot be {fidelity_error:g}; write 0.01 for one point.")
    tallies = [count_matrix(counts, _PARITIES, "parity")[0].sum(axis=0) for _, counts in runs]
    if not np.sum(tallies):
        raise InputError("There are no counts to estimate from; give a likelihood and its counts.")
    circuits = {str(index): _Amplified(run[0], fidelity_error) for index, run in enumerate(runs)}
    likelihood = Likelihood(SimpleNamespace(circuits=circuits), (0, np.pi))
    value, high, low = np.cos(likelihood.interval(np.hstack(tallies)[None]))[:, 0]
    # At ±1 the interval is cut short, and not the error.
    reach = max(value - low, high - value) if max(high, -low) == 1 else (high - low) / 2
    return Expectation(float(value), float(reach / Z_95))


@dataclass(frozen=True)
class _Amplified:
    """One run's response to θ, where cos θ = ⟨P⟩, as `Likelihood` reads it.

    A relative error δ in the fidelity moves P(+1) by δ ηΛ/2, which is (δ ηΛ)² / (1 − η²Λ²) in units of one
    shot's variance. The runs share that error, so it counts as overdispersion.
    """

    likelihood: EngineeredLikelihood
    fidelity_error: float
    outcomes: tuple[str, ...] = _PARITIES

    def probabilities(self, theta: Floats) -> Floats:
        plus = np.clip(self.likelihood.probability(np.cos(theta)), 1e-12, 1 - 1e-12)
        return np.column_stack([plus, 1 - plus])

    def with_scores(self, theta: Floats) -> tuple[Floats, Floats]:
        probabilities = self.probabilities(theta)
        return probabilities, (self.probabilities(theta + 1e-6) - self.probabilities(theta - 1e-6)) / (
            2e-6 * probabilities
        )

    def calibration_variance(self, theta: Floats) -> Floats:
        return np.zeros(len(theta))

    def excess_variance(self, theta: Floats) -> Floats:
        plus, minus = self.probabilities(theta).T
        variance = self.fidelity_error**2 * (1 + self.likelihood.layers**2)
        # The last term keeps an extreme of a perfect fringe from counting for nothing.
        return variance * (plus - minus) ** 2 / (4 * plus * minus + np.sqrt(variance) + 1e-12)


def _plausible(expectation: float, uncertainty: float) -> Floats:
    """Values of ⟨P⟩ within two standard errors."""
    if not (-1 <= expectation <= 1 and 0 <= uncertainty < np.inf):
        raise InputError(
            f"{expectation:g} ± {uncertainty:g} is no estimate of a Pauli observable; give a value "
            "from -1 to 1 and its standard error."
        )
    return np.clip(expectation + uncertainty * np.linspace(-2, 2, 9), -1 + 1e-6, 1 - 1e-6)


def _mean_variance(information: Floats) -> Floats:
    return np.mean(1 / (information + 1e-12), axis=-1)


def _information(series: Floats, fidelity: float, expectation: Floats) -> Floats:
    bias, slope = (chebyshev.chebval(expectation, terms) for terms in (series, chebyshev.chebder(series)))
    return (fidelity * slope) ** 2 / np.maximum(1 - (fidelity * bias) ** 2, 1e-14)


def _bias(angles: Floats) -> Floats:
    """Λ's Chebyshev coefficients, shape (2·layers + 2, n), for n sets of angles, shape (n, layers, 2).

    The state stays in the plane of |A⟩ and P|A⟩, in which |A⟩ = |0⟩ and P = cos θ·Z + sin θ·X.
    """
    degree = 2 * angles.shape[1] + 1
    nodes = chebyshev.chebpts1(degree + 1)
    cos, sin = nodes[:, None], np.sqrt(1 - nodes[:, None] ** 2)
    up = np.ones((len(nodes), len(angles)), dtype=complex)
    down = np.zeros_like(up)
    for about_pauli, about_state in angles.transpose(1, 2, 0):
        keep, turn, phase = np.cos(about_pauli), -1j * np.sin(about_pauli), np.exp(-1j * about_state)
        up, down = (
            (keep * up + turn * (cos * up + sin * down)) * phase,
            (keep * down + turn * (sin * up - cos * down)) / phase,
        )
    bias = cos * (abs(up) ** 2 - abs(down) ** 2) + 2 * sin * (up.conj() * down).real
    return np.linalg.solve(chebyshev.chebvander(nodes, degree), bias)
