"""All that a Fisher job found, from its stored counts alone."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.data.experiment import Setting
from calib_hw.data.store.loading import pooled_tally, stored_shards
from calib_hw.data.store.store import Store
from calib_hw.data.tally import Tally
from calib_hw.fisher.measured.certificate import Certificate
from calib_hw.fisher.measured.measurement import Kind, Measurement, MethodCounts
from calib_hw.fisher.measured.methods import MIN_SHOTS, TITLES
from calib_hw.fisher.measured.recipe import RECIPE, REFERENCES, Recipe, References
from calib_hw.wording import with_error

MEANINGS: dict[Kind, str] = {
    "lower bound": "a lower bound on the quantum Fisher information",
    "pure-state estimate": "an estimate that assumes a pure state",
    "estimate": "an estimate, and no bound",
}
_EXACT = {"noiseless": "without noise", "noisy": "under the device's reported errors"}


@dataclass(frozen=True, eq=False)
class FisherResult:
    """Measured values beside the exact ones.

    Attributes:
        values: By method. ``randomised`` is F₁, and comes with ``randomised.f0``.
        certificate: From the ``sweep`` method, where the sensor has one parameter and a known SQL.
        parameters: Their names, in the order of every matrix.
        at: Their values.
        direction: The unit vector v of the methods that measure vᵀFv.
        sql: The standard quantum limit per shot, where it is known.
        exact: Computed matrices, for circuits narrow enough: F of the ``noiseless`` state, and of the
            ``noisy`` one under the errors that the device reported.
        not_computed: Why one of those two is missing, by its name.
        waiting: Methods whose settings do not all have enough shots yet.
    """

    values: Mapping[str, Measurement]
    certificate: Certificate | None
    parameters: tuple[str, ...]
    at: Floats
    direction: Floats | None
    sql: float | None
    exact: Mapping[str, Floats]
    not_computed: Mapping[str, str]
    waiting: tuple[str, ...] = ()

    @property
    def verdict(self) -> tuple[str, ...]:
        """The findings in plain words, the certificate first."""
        lines = [self.certificate.statement] if self.certificate else self._why_no_certificate()
        lines += [self._describe(method, measurement) for method, measurement in self.values.items()]
        if self.exact:
            figures = [f"{np.trace(matrix):.4g} {_EXACT[name]}" for name, matrix in self.exact.items()]
            symbol = "F" if len(self.at) == 1 else "the trace of F"
            lines.append(f"Computed for comparison, {symbol} is {' and '.join(figures)}.")
        lines += [f"F {_EXACT[name]} was not computed. {why}" for name, why in self.not_computed.items()]
        if self.waiting:
            lines.append(f"Too few shots so far for {', '.join(self.waiting)}; run the job again.")
        return tuple(lines)

    def summary(self) -> dict[str, Any]:
        """For JSON."""
        return {
            "parameters": list(self.parameters),
            "at": self.at.tolist(),
            "direction": None if self.direction is None else self.direction.tolist(),
            "sql": self.sql,
            "values": {method: measurement.summary() for method, measurement in self.values.items()},
            "certificate": self.certificate and asdict(self.certificate),
            "exact": {name: matrix.tolist() for name, matrix in self.exact.items()},
            "not_computed": dict(self.not_computed),
            "waiting": list(self.waiting),
        }

    def __repr__(self) -> str:
        return "\n".join(self.verdict)

    def _why_no_certificate(self) -> list[str]:
        if len(self.at) > 1 or "sweep" in self.waiting:
            return []
        if self.sql is None:
            return ["No comparison with the SQL: the generator is unknown; declare sql under [sensor]."]
        return ["No certificate: only the method 'sweep' tests its own model; add it to methods."]

    def _describe(self, method: str, measurement: Measurement) -> str:
        values, errors = measurement.value.diagonal(), measurement.stderr.diagonal()
        if len(values) > 1:
            shown = [with_error(value, error) for value, error in zip(values[:4], errors, strict=False)]
            figure = f"diagonal ({', '.join(shown)}{', ...' * (len(values) > 4)})"
        else:
            figure = with_error(values[0], errors[0])
        if measurement.shape == "squeezing":
            return f"{TITLES[method]}: ξ² = {figure}. {measurement.notes[0]}"
        if measurement.shape == "direction" and len(self.at) > 1:
            figure += " along the job's direction"
        return f"{TITLES[method]}: {figure}, {MEANINGS[measurement.kind]}."


def analyse_counts(
    recipe: Recipe, settings: Sequence[Setting], tally: Tally, references: References, *, seed: int = 0
) -> FisherResult:
    """Follow a job's recipe. ``tally`` has a row for each of ``settings``, which may include others."""
    position = {setting.key: row for row, setting in enumerate(settings)}
    shots = tally.shots
    values: dict[str, Measurement] = {}
    certificate, waiting = None, []
    for method, own in recipe.methods.items():
        rows = [position.get(Setting(circuit, at, 0).key, -1) for circuit, at in own.settings]
        if min(rows) < 0 or shots[rows].min() < MIN_SHOTS:
            waiting.append(method)
            continue
        finding = own.analyse(MethodCounts(tally.select(np.array(rows)), seed, references.wiring))
        values |= {f"{method}.{suffix}": other for suffix, other in finding.others.items()}
        values[method] = finding.measurement
        certificate = finding.certificate or certificate
    return FisherResult(
        values,
        certificate,
        tuple(recipe.parameters),
        np.array(recipe.at),
        None if recipe.direction is None else np.array(recipe.direction),
        recipe.sql,
        {name: np.array(matrix) for name, matrix in references.exact.items()},
        references.not_computed,
        tuple(waiting),
    )


def analyse_fisher(
    store: Store, *, copy: int = 0, shards: Sequence[int] | None = None, seed: int = 0
) -> FisherResult:
    """`analyse_counts` for one copy of the sensor in a run's store, from the shards at these positions."""
    stored_shards(store)
    settings, tally = store.settings(), pooled_tally(store, copy=copy, shards=shards)
    references = store.read(REFERENCES) or References()
    if copy and "noisy" in references.exact:
        exact = {name: matrix for name, matrix in references.exact.items() if name != "noisy"}
        references = replace(references, exact=exact, not_computed={"noisy": "It is known for copy 0 alone."})
    return analyse_counts(store.require(RECIPE), settings, tally, references, seed=seed)
