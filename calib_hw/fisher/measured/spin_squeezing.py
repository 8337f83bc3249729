"""The method ``squeezing``: Wineland's ξ² = N Var(J⊥)/⟨J⟩², along the axes of the noiseless probe."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from calib_hw.data.tally import Tally
from calib_hw.errors import InputError
from calib_hw.fisher.measured.generator_variance import covariance
from calib_hw.fisher.measured.measurement import Finding, JobCounts, Measurement, Point
from calib_hw.wording import with_error

if TYPE_CHECKING:
    from calib_hw.fisher.measured.planner import Planner


@dataclass(frozen=True)
class Noiseless:
    """ξ² and F of the noiseless probe."""

    parameter: float
    fisher: float


@dataclass(frozen=True)
class SqueezingRecipe:
    """The rows read the spin along its mean, against it, and along the squeezed axis."""

    settings: list[Point]
    qubits: int
    noiseless: Noiseless
    analysis: Literal["squeezing"] = "squeezing"

    @classmethod
    def plan(cls, planner: Planner) -> SqueezingRecipe:
        ideal, qubits = planner.request.noiseless_squeezing(), planner.request.state.circuit.num_qubits
        if not ideal.implied_fisher:
            raise InputError("The probe has no mean spin, so ξ² is infinite; use 'sweep'.")
        for axis in (ideal.mean_axis, -ideal.mean_axis, ideal.squeezed_axis):
            planner.along_axes(np.tile(axis, (qubits, 1)))
        return cls(planner.points, qubits, Noiseless(ideal.parameter, ideal.fisher))

    def analyse(self, tally: Tally, job: JobCounts) -> Finding:
        qubits, ideal = self.qubits, self.noiseless
        counts = tally.reduce("excitation").counts.toarray()
        shots, spin = counts.sum(axis=1), qubits / 2 - np.arange(qubits + 1.0)
        (along, _), (against, _), (across, error) = (
            covariance(row, spin[:, None], np.array([qubits / 2])) for row in counts
        )
        # Reading the mean spin both ways cancels a readout that favours one outcome.
        length = np.subtract(*(counts[:2] @ spin / shots[:2])) / 2
        length_variance = (along / shots[0] + against / shots[1]) / 4
        with np.errstate(divide="ignore", invalid="ignore"):
            value = qubits * across / length**2
            stderr = np.sqrt(qubits**2 * error / length**4 + 4 * value**2 * length_variance / length**2)
            implied = with_error((qubits / value).item(), (qubits * stderr / value**2).item())
        notes = (
            f"Below 1 is squeezed. N/ξ² = {implied} is a lower bound on F for the best collective rotation.",
            f"The axes come from the noiseless probe, which has ξ² = {ideal.parameter:.3g} and "
            f"F = {ideal.fisher:.3g}.",
        )
        quantity = "Wineland squeezing parameter ξ²"
        return Finding(
            Measurement(quantity, "estimate", value, stderr, int(tally.shots.sum()), notes, "squeezing")
        )
