"""Wander: how readout and gate errors move after a calibration, and what one count vector shows of it.

The rates x of `OutcomeDrift` are nuisance parameters. To first order they give the probabilities

    P(θ) + J(θ) x,    x ~ Normal(0, s² I),

where the columns of J are P G for each generator G, times the width that is usual for it. Most jobs find a
device much as it was, and a few find it far off. So the scale s is one of a few values, of which one is zero.

A part J∥ of J mimics a change of θ, and the rest J⊥ moves the counts off the response, where θ cannot take
them. So the residual r gives x. With ν shots, and along each eigenvector of the information J⊥ᵀ J⊥ / P, whose
eigenvalue is λ, the score y = ν J⊥ᵀ r / P gives

    Var x = s² / (1 + s² ν λ),    ⟨x⟩ = y Var x,    2 log evidence = Σ (y ⟨x⟩ − log(1 + s² ν λ)).

The scales are averaged by their evidence. Counts that fit the response choose s = 0, and are left as they
are. Others are divided by 1 + J ⟨x⟩ / P, which gives those of the sensor as it was calibrated. What stays
unknown of x adds J∥ Var x J∥ᵀ to the variance of θ. Two outcomes have no J⊥, so for them only that remains.

A few outcomes cannot test this model: readout crosstalk, for one, passes for wander and is corrected wrongly.
So the squared length of J⊥ x, for each of its degrees of freedom, is added to the variance of θ as well.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.tally import Readout
from calib_hw.likelihood.model import CircuitResponse, Model, blocks
from calib_hw.likelihood.outcome_drift import ASYMMETRY, READOUT, OutcomeDrift

# A convention: the share of its contrast that a fringe loses for each qubit in it, to readout and one gate.
_LOSS_A_QUBIT = 0.03
# A fringe that is fainter than one of so many qubits is faint for another reason, such as a short sweep.
_MOST_QUBITS = 25
# Added to P in the weights, as a share of its mean over θ, so that one stray count near a zero is no wander.
_WEIGHT_FLOOR = 0.02
# The first order may take a small probability below zero. It keeps at least this share of itself.
LEAST_KEPT = 0.1
# Nodes at which the directions of one unknown are tabulated, for each unit of Fisher distance. Between two,
# the response is straight to a tenth of the shot noise of a million shots.
_NODES_A_DISTANCE = 100
_MOST_TABLE_CELLS = 4_000_000  # beyond which the directions are found for each row
# With more outcomes, all bits share their rates. Rates for each would make an estimate take milliseconds.
_MANY_OUTCOMES = 256


@dataclass(frozen=True)
class Wander:
    """How far a sensor's errors are expected to move between its calibration and an estimate.

    The widths are standard deviations at the scale s = 1. The defaults describe the good qubits in a week of
    ibm_fez's reports, and `scripts/validate wander` checks them.

    Attributes:
        readout: How bitstrings were merged into outcomes, which says how a flipped bit moves a count.
        readout_error: Of one qubit's mean of P(1|0) and P(0|1).
        asymmetry: Of their difference.
        depolarising: Of the chance that a shot is replaced by random bits, as by a gate's error.
        dephasing: Of the chance that it is replaced by one from a random θ.
        unmodelled: How far a change of another kind may have moved θ, over the distance that it shows in each
            direction off the response. At 1 it is as likely to point along the response as any other way.
        scales: The values of s.
        chances: The prior chance of each.
        widening: Of each of the k rates, where a calibration's shards moved by more than its width.
    """

    readout: Readout = "bitstring"
    readout_error: float = 0.006
    asymmetry: float = 0.008
    depolarising: float = 0.01
    dephasing: float = 0.003
    unmodelled: float = 1.0
    scales: tuple[float, ...] = (0.0, 0.4, 1.2, 3.6)
    chances: tuple[float, ...] = (0.42, 0.24, 0.26, 0.08)
    widening: tuple[float, ...] = ()

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Wander:
        lists: dict[str, Any] = {name: tuple(saved[name]) for name in ("scales", "chances", "widening")}
        return cls(**saved | lists)

    @property
    def as_modelled(self) -> Wander:
        """With no allowance for other kinds of change, for counts whose θ is known."""
        return replace(self, unmodelled=0.0)

    def widths(self, drift: OutcomeDrift, probabilities: Floats) -> Floats:
        """Of each rate of one circuit, given its probabilities (n, D) over the sweep."""
        if probabilities.shape[1] == 2:
            # Each qubit's readout error e takes 2e from a parity's contrast, which shows how many there are.
            contrast = max(np.abs(2 * probabilities - 1).max(), 1e-9)
            qubits = np.clip(-np.log(contrast) / _LOSS_A_QUBIT, 1, _MOST_QUBITS)
            fading = np.hypot(2 * self.readout_error * np.sqrt(qubits), self.depolarising)
            return np.array([fading, self.asymmetry])
        by_kind = {READOUT: self.readout_error, ASYMMETRY: self.asymmetry}
        # An excitation number has one rate for the mean over its qubits.
        flips = [by_kind[kind] / np.sqrt(drift.bits_a_rate) for kind in drift.kinds[2:]]
        return np.array([self.dephasing, self.depolarising, *flips])


@dataclass(frozen=True, eq=False)
class Steadied:
    """n count vectors, as the sensor would have given them had it not wandered.

    Attributes:
        counts: Shape (n, D).
        covariance: What the wander that they do not show adds to that of θ, shape (n, p, p).
        inflation: The same, in units of the variance without it, and as a mean over the unknowns.
        surprise: The mean of |x|² / s², which is what the wander adds to a chi-square.
        step: The squared distance of the peak from where the directions were taken, in standard errors.
    """

    counts: Floats | Ints
    covariance: Floats
    inflation: Floats
    surprise: Floats
    step: Floats

    @classmethod
    def unchanged(cls, counts: Floats | Ints, unknowns: int) -> Steadied:
        return cls(counts, np.zeros((len(counts), unknowns, unknowns)), *np.zeros((3, len(counts))))

    def __getitem__(self, rows: Any) -> Steadied:
        return Steadied(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: Any, other: Steadied) -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)


class _Directions(NamedTuple):
    """The k eigenvectors of wander at n points, for one shot. The points are last, which is fastest.

    Attributes:
        expected: The probabilities, times each circuit's share of the shots, shape (D, n).
        readers: What turns residuals into the scores y, and then into those of θ in units of its standard
            error, shape (D, k + p, n).
        information: λ, shape (k, n).
        changes: J / P, shape (D, k, n).
        pulls: J∥, which is how far each moves θ, in standard errors, shape (p, k, n).
        units: What turns standard errors into θ, shape (p, p, n).
    """

    expected: Floats
    readers: Floats
    information: Floats
    changes: Floats
    pulls: Floats
    units: Floats


class WanderModel:
    """The wander of one sensor. Each circuit has rates of its own, which make k in all.

    Attributes:
        rates: k.
        shows: Whether counts can show any wander, which takes more outcomes than the unknowns use up.
    """

    def __init__(self, model: Model, wander: Wander) -> None:
        self._model, self._wander = model, wander
        self._circuits = [self._drift_of(circuit) for circuit in model.circuits]
        self._floor = _WEIGHT_FLOOR * model.probabilities(model.domain.spread(41)).mean(axis=0)
        self.rates = sum(len(widths) for _, widths in self._circuits)
        self._freedom = len(model.circuit_of) - len(model.circuits) - len(model.domain)
        self.shows = self._freedom > 0

    def slopes(self, probabilities: Floats) -> Floats:
        """J, from every circuit's probabilities (n, D) to shape (n, D, k)."""
        slopes = np.zeros((*probabilities.shape, self.rates))
        first = 0
        for index, (drift, widths) in enumerate(self._circuits):
            columns = self._model.circuit_of == index
            slopes[:, columns, first : first + len(widths)] = drift.slopes(probabilities[:, columns]) * widths
            first += len(widths)
        return slopes * (self._wander.widening or 1)

    def draw_scales(self, rows: int, rng: np.random.Generator) -> Floats:
        return rng.choice(self._wander.scales, rows, p=self._wander.chances)

    def draw(self, probabilities: Floats, scales: Floats, rng: np.random.Generator) -> Floats:
        """Each row of every circuit's probabilities (n, D), after a wander of its own at its scale (n,)."""
        rates = scales[:, None] * rng.normal(size=(len(probabilities), self.rates))
        moved = probabilities.copy()
        for rows in blocks(len(moved), moved.shape[1] * self.rates):
            moved[rows] += np.einsum("nok,nk->no", self.slopes(probabilities[rows]), rates[rows])
        moved = np.maximum(moved, LEAST_KEPT * probabilities)
        return moved / self._model.by_outcome(self._model.by_circuit(moved))

    def undo(self, counts: Floats | Ints, weights: Floats, theta: Floats) -> Steadied:
        """Infer each row's wander from its residual at θ. ``weights`` (n, C) temper the circuits' shots."""
        tempered = counts * self._model.by_outcome(weights)
        shots = self._model.by_circuit(tempered) + 1e-12
        worth = shots.sum(axis=1)
        at = self._directions_near(theta, shots / worth[:, None])
        residuals = tempered.T - worth * at.expected
        scores, of_theta = np.split(np.einsum("on,okn->kn", residuals, at.readers), [self.rates])

        # The first axis is that of the scales.
        prior = np.square(self._wander.scales)[:, None, None]
        shrinkage = 1 / (1 + prior * (worth * at.information))
        variances = prior * shrinkage
        means = variances * scores
        evidence = (np.einsum("skn,kn->sn", means, scores) + np.log(shrinkage).sum(axis=1)) / 2
        chances = np.array(self._wander.chances)[:, None] * np.exp(evidence - evidence.max(axis=0))
        chances /= chances.sum(axis=0)

        rates = np.einsum("sn,skn->kn", chances, means)
        shifts = np.einsum("pkn,skn->spn", at.pulls, means)
        shift = np.einsum("sn,spn->pn", chances, shifts)
        unknown = np.einsum(
            "pkn,qkn,kn->pqn", at.pulls, at.pulls, np.einsum("sn,skn->kn", chances, variances)
        )
        unknown += np.einsum("sn,spn,sqn->pqn", chances, shifts - shift, shifts - shift)
        to_inflation = worth / len(unknown)
        step = worth * ((of_theta / worth - shift) ** 2).sum(axis=0) / (1 + to_inflation * np.trace(unknown))
        if self.shows:
            shown = np.einsum("sn,skn,kn->n", chances, means**2, at.information) / self._freedom
            unknown += np.eye(len(unknown))[:, :, None] * self._wander.unmodelled**2 * shown
        return Steadied(
            counts=counts / np.maximum(1 + np.einsum("okn,kn->no", at.changes, rates), LEAST_KEPT),
            covariance=np.einsum("pan,abn,qbn->npq", at.units, unknown, at.units),
            inflation=to_inflation * np.trace(unknown),
            surprise=np.einsum("sn,skn,kn->n", chances, means * shrinkage, scores),
            step=step,
        )

    def _drift_of(self, circuit: CircuitResponse) -> tuple[OutcomeDrift, Floats]:
        probabilities = circuit.probabilities(self._model.domain.spread(41))
        alike = len(circuit.outcomes) > _MANY_OUTCOMES
        drift = OutcomeDrift(circuit.outcomes, self._wander.readout, probabilities.mean(axis=0), alike=alike)
        return drift, self._wander.widths(drift, probabilities)

    def _directions_near(self, theta: Floats, shares: Floats) -> _Directions:
        if self._table is None:
            return self._directions(theta, shares)
        [axis] = self._model.domain.axes
        last = self._table.expected.shape[1] - 1
        nodes = ((theta - axis.low) * (last / axis.width) + 0.5).astype(np.intp)
        return _Directions(*(values.take(nodes, axis=-1, mode="clip") for values in self._table))

    @cached_property
    def _table(self) -> _Directions | None:
        """For one circuit and one unknown, where the directions depend on θ alone."""
        model = self._model
        if len(model.circuits) > 1 or len(model.domain) > 1:
            return None
        length = np.sqrt(np.quantile(model.noise(model.domain.grid(129))[2], 0.9))
        nodes = int(_NODES_A_DISTANCE * max(length, 1))
        if nodes * len(self._floor) * self.rates > _MOST_TABLE_CELLS:
            return None
        return self._directions(model.domain.grid(nodes), np.ones((nodes, 1)))

    def _directions(self, theta: Floats, shares: Floats) -> _Directions:
        model = self._model
        probabilities, scores = model.with_scores(theta)
        slopes = self.slopes(probabilities)
        shares = model.by_outcome(shares)[:, :, None]
        variances = (probabilities + self._floor)[:, :, None]
        along = probabilities[:, :, None] * scores
        # The small term lets shots that cannot give some unknown pass.
        fisher = (along * shares / variances).mT @ along + np.diag(1e-6 / model.domain.width**2)
        units = np.linalg.inv(np.linalg.cholesky(fisher)).mT
        along = along @ units
        pulls = (along * shares / variances).mT @ slopes
        across = slopes - along @ pulls
        information, vectors = np.linalg.eigh((across * shares / variances).mT @ across)
        directions = (
            probabilities * shares[:, :, 0],
            np.concatenate([across @ vectors, along], axis=2) / variances,
            np.maximum(information, 0),
            slopes @ vectors / probabilities[:, :, None],
            pulls @ vectors,
            units,
        )
        return _Directions(*(np.ascontiguousarray(np.moveaxis(values, 0, -1)) for values in directions))
