"""The method ``generator_variance``: F = 4 Cov(G) for a pure state, one layer at a time (Eq. 31, 32)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.tally import Tally
from calib_hw.fisher.measured.measurement import Finding, JobCounts, Measurement, Point
from calib_hw.fisher.measured.readout_mitigation import bits_of

if TYPE_CHECKING:
    from calib_hw.fisher.measured.planner import Planner


@dataclass(frozen=True)
class Layer:
    """A layer's generators as `before_layer` gives them, and ∂(their angles)/∂(parameters)."""

    generators: list[tuple[list[int], bool]]
    jacobian: list[list[float]]


@dataclass(frozen=True)
class GeneratorRecipe:
    """Each layer has one row."""

    settings: list[Point]
    layers: list[Layer]
    analysis: Literal["generators"] = "generators"

    @classmethod
    def plan(cls, planner: Planner) -> GeneratorRecipe:
        state = planner.request.state
        jacobian = state.jacobian(planner.request.at)
        layers = [
            Layer(planner.generators(layer), jacobian[state.layers == layer].tolist())
            for layer in np.unique(state.layers).tolist()
        ]
        return cls(planner.points, layers)

    def analyse(self, tally: Tally, job: JobCounts) -> Finding:
        blocks = []
        for row, layer in enumerate(self.layers):
            counts = tally.counts[[row]]
            bits, jacobian = bits_of(tally.outcomes[counts.indices]), np.array(layer.jacobian)
            # Twice each generator's eigenvalue, up to a constant.
            signs = [
                1.0 - 2 * (bits[:, qubits].all(axis=1) if controlled else bits[:, qubits].sum(axis=1) % 2)
                for qubits, controlled in layer.generators
            ]
            blocks.append(
                covariance(counts.data, np.transpose(signs) @ jacobian, np.abs(jacobian).sum(axis=0))
            )
        value, variance = np.sum(blocks, axis=0)
        quantity = "covariance of the generators"
        notes = ["For a mixed state, four times the generator's variance overstates F."]
        if len(blocks) > 1:
            quantity += ", block-diagonal"
            notes.append(f"Terms between the circuit's {len(blocks)} layers of rotations are left out.")
        stderr = np.sqrt(variance)
        return Finding(
            Measurement(quantity, "pure-state estimate", value, stderr, int(tally.shots.sum()), tuple(notes))
        )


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
