"""What a fit returns."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from calib_hw.data.arrays import Floats
from calib_hw.data.parsing import SECONDS_IN
from calib_hw.models.curve import Curve
from calib_hw.models.points import Points
from calib_hw.notebook import as_html
from calib_hw.verdict import Row, Verdict
from calib_hw.wording import two_digits, with_error

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Parameter:
    """A fitted value in the data's own units, with its 95% interval.

    Where it is not ``ok``, ``doubt`` gives the cause in a word or two, and ``reason`` explains it.
    ``widening`` is how many times the error exceeds that of shot noise, for scatter or misfit.
    """

    value: float
    stderr: float
    low: float
    high: float
    unit: str
    ok: bool
    doubt: str
    reason: str
    widening: float = 1.0

    def __str__(self) -> str:
        if self.high == np.inf:
            return f"over {two_digits(self.low)} {self.unit}".rstrip()
        amount = with_error(self.value, self.stderr) if self.stderr else f"{self.value:.6g}"
        return f"{amount} {self.unit}".rstrip() + " (held)" * (not self.stderr)


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A physical model fitted to a sweep. In a notebook it shows its verdict.

    Attributes:
        parameters: By name, the leading ones first. One that was held has no error.
        covariance: Of the parameters, in that order, with the same allowance for a poor fit as their errors.
        dispersion: Chi-square per degree of freedom, where shot noise alone gives 1.
        residuals: Of each of ``curve.points``, in standard errors of shot noise.
        notes: What the numbers assume, and what was allowed for.
        left_out: The stray points that were not fitted.
    """

    model: str
    parameters: dict[str, Parameter]
    covariance: Floats
    dispersion: float
    residuals: Floats
    notes: tuple[str, ...]
    curve: Curve
    left_out: Points

    @property
    def leading(self) -> dict[str, Parameter]:
        """The parameters that the experiment is for."""
        return {name: self.parameters[name] for name in self.curve.model.leading}

    @property
    def ok(self) -> bool:
        """Whether every leading parameter can be used."""
        return not self.reason

    @property
    def reason(self) -> str:
        return " ".join(dict.fromkeys(each.reason for each in self.leading.values() if each.reason))

    @property
    def theta(self) -> Floats:
        """The coordinates of the maximum, as ``curve`` takes them, shape (p,)."""
        return self.curve.convert(np.array([self.parameters[name].value for name in self.curve.names]))

    def predict(self, settings: ArrayLike, analysis_phase: ArrayLike = 0.0) -> Floats:
        """The fitted probability of the outcome at settings (n,), or (n, 2) for two swept quantities."""
        curve, at = self.curve, np.reshape(settings, (-1, len(self.curve.points.axes))).astype(float)
        return np.clip(curve.formula(self.theta[None], at, np.full(len(at), analysis_phase))[0], 0, 1)

    @property
    def findings(self) -> Verdict:
        usable = [f"{name} = {each}" for name, each in self.leading.items() if each.ok]
        headline = f"The {self.model} fit " + (
            f"gives {' and '.join(usable)}." if usable else "cannot be trusted."
        )
        meanings = self.curve.model.leading
        rows = [
            Row(name, str(each), _in_hertz(each) or meanings[name] if each.ok else "do not use")
            for name, each in self.leading.items()
        ]
        rows.append(Row("χ² per point", f"{self.dispersion:.2f}", "shot noise alone gives 1"))
        return Verdict(headline, tuple(rows), (self.reason,) * (not self.ok) + self.notes)

    def to_frame(self) -> DataFrame:
        """A row for each parameter, by name, with the fields of `Parameter` as columns."""
        from pandas import DataFrame

        return DataFrame(map(asdict, self.parameters.values()), index=list(self.parameters)).rename_axis(
            "parameter"
        )

    def summary(self) -> dict[str, Any]:
        """What summary.json holds of it."""
        return {
            "model": self.model,
            "ok": self.ok,
            "reason": self.reason,
            "leading": list(self.leading),
            "parameters": {name: asdict(each) for name, each in self.parameters.items()},
            "covariance": self.covariance,
            "equation": self.curve.model.equation,
            "outcome": self.curve.points.outcome,
            "dispersion": self.dispersion,
            "left_out": self.left_out.settings,
            "notes": self.notes,
        }

    def _repr_html_(self) -> str:
        return as_html(*self.findings.parts)

    def __repr__(self) -> str:
        return "\n".join(self.findings.lines)


def _in_hertz(parameter: Parameter) -> str:
    """A fitted frequency in cycles per unit of time, as usually quoted. Anything else gives no text."""
    kind, _, unit = parameter.unit.rpartition(" ")
    if kind != "cycles per" or unit not in SECONDS_IN or not parameter.stderr:
        return ""
    power = int(np.clip(np.log10(abs(parameter.value) / SECONDS_IN[unit] + 1) // 3, 0, 3))
    scale = SECONDS_IN[unit] * 1000**power
    return f"{with_error(parameter.value / scale, parameter.stderr / scale)} {('', 'k', 'M', 'G')[power]}Hz"
