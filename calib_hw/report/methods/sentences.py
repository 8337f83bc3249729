"""The sentences of a methods paragraph. Each is written only for a run of which it is true."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from calib_hw.calibration.accuracy.assessment import Assessment
from calib_hw.calibration.accuracy.compare_estimators import ON_PREDICTING
from calib_hw.calibration.accuracy.information_and_gain import sql_per_shot
from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.inference.priors import Prior, marginals
from calib_hw.data.domain import Sweep
from calib_hw.data.parsing import as_keyword
from calib_hw.data.store.loading import Origin
from calib_hw.fisher.measured.certificate import Certificate, angle_allowance
from calib_hw.fisher.measured.methods import TITLES
from calib_hw.fisher.measured.result import FisherResult
from calib_hw.models.result import Fit
from calib_hw.report.methods.paragraph import RunFacts
from calib_hw.report.methods.references import HYLLUS, MEYER, NOLAN, TOTH
from calib_hw.report.provenance import Provenance
from calib_hw.wording import counted, listed, region

Sentences = Iterator[tuple[str, str]]

# The table of a study has these two in its caption.
SENSITIVITY_AND_BOUND = (
    "The sensitivity is Δθ √ν, where Δθ is the square root of the MSE, and its Cramér-Rao bound is the "
    "square root of the mean of 1/F."
)
GAIN = "The gain, in decibels, is the lesser of the mean F and 1/(ν MSE), divided by the SQL"

_ABOUT_Y = "θ rotates every qubit about the y axis"
_PROBES = {
    "qubit": f"The unentangled probe has its N qubits in |0⟩, and {_ABOUT_Y}.",
    "twin_fock": f"The twin-Fock probe is the symmetric state of N qubits of which half are excited, and "
    f"{_ABOUT_Y}.",
    "dicke": "The Dicke probe is the symmetric state of N qubits with a fixed number of excitations, and "
    f"{_ABOUT_Y}.",
    "ghz": "The GHZ probe is the N-qubit state (|0…0⟩ + |1…1⟩)/√2; θ rotates every qubit about the z axis, "
    "and each is measured along x.",
    "ghz_ladder": "The probe is a ladder of GHZ states of 1, 2, 4, … qubits, each measured in two "
    "quadratures, and θ rotates every qubit about the z axis.",
}
_READOUTS = {
    "excitation": "the number of excited qubits",
    "parity": "the parity",
    "bitstring": "the bitstring",
}
_ON_DRAWS = "on count vectors drawn from that response, each labelled with its {} estimate"
_ESTIMATORS = {
    "mlp": "a neural network (a multilayer perceptron), trained by the Levenberg-Marquardt method "
    f"{_ON_DRAWS}",
    "direct": "a neural network (a multilayer perceptron), trained on frequencies cut from the counts",
    "regressor": f"a scikit-learn regressor, trained by its own fit {_ON_DRAWS}",
    "mle": "the maximum of the likelihood under that response",
    "map": "the maximum of the posterior under that response",
}
_PLANTED = {
    "detuning": "a detuning of {} Hz",
    "zz": "a ZZ shift of {} Hz",
    "sx_angle": "an sx angle error of {} rad",
    "cz_phase": "a CZ phase error of {} rad",
    "drift": "a drift of {} Hz an hour",
    "random_walk": "a random walk of {} Hz RMS in an hour",
}
_TWIRLED = {"gates": "gate", "measure": "measurement", True: "gate and measurement"}


def run_facts(
    origin: Origin,
    provenance: Provenance,
    *,
    assessment: Assessment | None = None,
    fisher: FisherResult | None = None,
    fit: Fit | None = None,
    copies: int = 0,
    is_partial: bool = False,
) -> RunFacts:
    """``copies`` ran side by side. ``is_partial`` if shots are missing, or were left out."""
    sentences = [*on_collection(origin, provenance, copies, is_partial)]
    probe = on_probe(provenance.job)
    particulars, sweep, certificate = {}, "", fisher and fisher.certificate
    if assessment:
        data = assessment.data
        probe += f" Its outcome is {_READOUTS[data.sweep.readout]}." * bool(probe)
        sentences += [*_on_calibration(assessment), *_on_limit(assessment, provenance.job.get("sensor", {}))]
        sweep = f"{len(data.theta):,} points, {_symbols(region(data.domain))}"
        particulars["response"] = (
            f"The fit is {assessment.calibration.response.description}, and the estimates are for "
            f"{_symbols(region(assessment.calibration.domain))}."
        )
        particulars["testing"] = _on_testing(assessment)[1]
        # A Fisher sweep covers a full turn, so its certificate is the one that the verdict gives.
        certificate = certificate if certificate and not certificate.withheld else assessment.certificate
    if fisher:
        sentences += _on_fisher_job(fisher, defines_limit=not assessment)
    if fit:
        sentences.append(("analysis", _on_fit(fit)))
    if certificate:
        sentences.append(("certificate", _on_certificate(certificate)))
        particulars["certificate"] = "" if certificate.withheld else _symbols(certificate.statement)
    topics = {topic: " ".join(text for own, text in sentences if own == topic) for topic, _ in sentences}
    networks = _networks(assessment.calibration) if assessment else []
    return RunFacts(origin, provenance, probe, topics, particulars, sweep, networks)


def on_probe(job: Mapping[str, Any]) -> str:
    if (probe := job.get("sensor", {}).get("probe")) is None:
        return ""
    if not isinstance(probe, str):
        return f"The sensor is a set of {len(probe)} circuits that share their parameters."
    # Qiskit numbers a circuit that has no name.
    name = "a custom circuit" if probe.startswith("circuit-") else f"the circuit '{Path(probe).name}'"
    return _PROBES.get(as_keyword(probe), f"The sensor is {name}.")


def on_collection(origin: Origin, provenance: Provenance, copies: int, is_partial: bool) -> Sentences:
    backend = provenance.job.get("backend", {})
    if origin.source == "measured" and provenance.job:
        yield "options", _on_options(backend, " ".join(provenance.summary()["options_left_off"]))
    if planted := backend.get("planted"):
        given = "; ".join(_planted(name, value) for name, value in planted.items() if value)
        yield "options", f"The simulation included planted errors ({given or 'all zero'})."
    if "sensor" in provenance.job and "signal" not in provenance.job:
        yield "encoding", _on_encoding(origin, provenance.virtual_angles)
    if copies:
        yield "selection", f"The results are for one of {copies} copies of the sensor that ran side by side."
    if is_partial:
        yield "selection", "The analysis used only a part of the shots that the job asked for."


def _planted(name: str, value: Any) -> str:
    if name == "jumps":
        return f"{counted(len(value), 'jump')} of the detuning"
    words = _PLANTED.get(name, f"{name} of {{}}")
    values = [*value.values()] if isinstance(value, Mapping) else [value]
    ends = dict.fromkeys(end(values) * (3600 if name == "drift" else 1) for end in (min, max))
    return words.format(" to ".join(f"{end:,g}" for end in ends))


def _on_options(backend: Mapping[str, Any], left_off: str) -> str:
    twirling, decoupling = backend.get("twirling"), backend.get("dynamical_decoupling")
    if "gate twirling" in left_off:
        twirling = twirling is True and "measure"
    used = [f"{_TWIRLED[twirling]} twirling"] if twirling else []
    if decoupling and "decoupling" not in left_off:
        used.append(f"dynamical decoupling ({'XX' if decoupling is True else decoupling.upper()})")
    if (delay := backend.get("rep_delay")) is not None:
        used.append(f"a repetition delay of {1e6 * delay:g} µs")
    options = " and ".join(used) or "no twirling or dynamical decoupling"
    return f"The circuits ran through Qiskit Runtime's Sampler, with {options}."


def _on_encoding(origin: Origin, virtual: bool | None) -> str:
    programmed = "The sensed quantity was programmed in the circuit, and was not an external signal"
    if not virtual or origin.device == "aer":
        return f"{programmed}."
    return (
        f"{programmed}: it enters only through rz gates, which IBM's hardware applies as virtual rotations, "
        "by shifting the phase of later pulses, with no duration and no gate error."
    )


def _on_calibration(assessment: Assessment) -> Sentences:
    calibration, sweep = assessment.calibration, assessment.data.sweep
    several, name = len(calibration.domain) > 1, _symbols(listed(sweep.names))
    yield "readout", "The counts of the sweep were used with no readout mitigation."
    information = f"F = Σ (∂P/∂{name})²/P"
    if several:
        information = "the matrix F = Σ (∇P)(∇P)ᵀ/P"
    yield (
        "response",
        f"The probability P of each outcome was fitted as a smooth function of {name}, in a form chosen from "
        f"the counts, and the classical Fisher information per shot is {information} of that fit, summed "
        f"over the outcomes {MEYER.inline}.",
    )
    priors = marginals(calibration.estimator.prior, len(calibration.domain))
    has_prior = any(each.kind != "flat" for each in priors)
    labels = "maximum a posteriori" if has_prior else "maximum-likelihood"
    yield "estimator", f"The estimator is {_ESTIMATORS[calibration.method].format(labels)}."
    if has_prior:
        yield "estimator", f"The prior is {', and '.join(map(_prior, priors, sweep.names))}."
    intervals = "intervals from the inverse Fisher matrix" if several else "likelihood-ratio intervals"
    yield (
        "intervals",
        f"Estimates have 95% {intervals}, widened for the calibration's own uncertainty and for scatter "
        "beyond shot noise; ± is one standard error.",
    )
    where = f"the middle three fifths of the {'prior' if has_prior else 'range'}"
    if assessment.evaluation.tested.circular.all():
        where = "the whole circle"
    yield (
        "accuracy",
        f"Accuracy is the mean square error (MSE) of estimates from ν = "
        f"{assessment.evaluation.headline.shots:,} shots, compared with the Cramér-Rao bound "
        f"{'F⁻¹/ν' if several else '1/(νF)'} {NOLAN.inline}; figures are means over {where}.",
    )
    if not several:
        yield "sensitivity", SENSITIVITY_AND_BOUND
    yield "testing", _on_testing(assessment)[0]


def _on_testing(assessment: Assessment) -> tuple[str, str]:
    """How the figure that is quoted was found, and then the others, which only a run's own report shows."""
    evaluation = assessment.evaluation
    measuring = evaluation.on_measuring.replace("alternate shards", "alternate parts of the shots")
    if evaluation.headline.measured:
        return measuring, ON_PREDICTING
    return f"The MSE that is quoted is a prediction. {ON_PREDICTING}", measuring


def _networks(calibration: Calibration) -> list[tuple[int, ...]]:
    """The widths of the hidden layers of each network of its estimator."""
    estimator: Any = calibration.estimator
    if calibration.method == "mlp":
        return [expert.network.hidden_layer_sizes for expert in estimator.experts_]
    return [estimator.network_.hidden_layer_sizes] if calibration.method == "direct" else []


def _on_limit(assessment: Assessment, sensor: Mapping[str, Any]) -> Sentences:
    sweep = assessment.data.sweep
    if (sql := sql_per_shot(assessment.calibration)) is None:
        return
    yield "limit", _limit(sql, sweep, declared="sql" in sensor or not sensor)
    allowance = angle_allowance(sweep)
    if allowance.factor is None:
        yield "gain", "No gain over the SQL is claimed, because the true angle was not bounded."
    else:
        lowered = f", lowered on the assumption that {_symbols(allowance.reason)}" * (allowance.factor < 1)
        yield "gain", f"{GAIN}{lowered}."


def _limit(sql: float, sweep: Sweep, *, declared: bool) -> str:
    limit = "The standard quantum limit (SQL) is the largest Fisher information per shot"
    if sweep.collective:
        return (
            f"{limit} of N unentangled qubits under the same rotation, F = N; the Heisenberg limit is F = N²."
        )
    value = (
        f"{'taken to be ' * declared}F = {sql:.4g}{' on average over the circuits' * bool(sweep.circuit_sql)}"
    )
    return f"{limit} of the same qubits without entanglement, {value}."


def _on_certificate(certificate: Certificate) -> str:
    if certificate.withheld:
        return "No certificate of entanglement is given, because the counts did not meet its conditions."
    criterion = (
        "The depth of entanglement follows from that limit, since entangled groups of at most k qubits allow "
        f"at most sk² + r² {HYLLUS.inline} {TOTH.inline}, where N = sk + r with 0 ≤ r < k."
    )
    return (
        "The certificate is a one-sided 95% confidence limit on a lower bound of the probe's quantum Fisher "
        "information. The bound was chosen on one part of the shots and evaluated on the rest, and the "
        f"counts passed a test that they follow the programmed rotation. "
        f"{criterion * bool(certificate.depth and certificate.sql > 1)}"
    ).strip()


def _on_fisher_job(fisher: FisherResult, *, defines_limit: bool) -> Sentences:
    if not fisher.values:
        return
    point = listed(
        f"{_symbols(name)} = {at:.4g}" for name, at in zip(fisher.parameters, fisher.at, strict=True)
    )
    routes = "; ".join(f"{TITLES[method]} ({each.kind})" for method, each in fisher.values.items())
    yield (
        "analysis",
        f"The Fisher information at {point} was found from the counts {MEYER.inline} by: {routes}.",
    )
    if defines_limit and fisher.sql is not None:
        yield "limit", _limit(fisher.sql, Sweep(), declared=False)


def _on_fit(fit: Fit) -> str:
    return (
        f"The probability of outcome {fit.curve.points.outcome} was fitted as {fit.curve.model.equation}, by "
        "the maximum of the binomial likelihood; errors are widened for scatter beyond shot noise."
    )


def _prior(prior: Prior, name: str) -> str:
    shapes = {
        "gaussian": "Gaussian in {name}, with mean {0:g} and standard deviation {1:g}",
        "step": "flat in {name} from {0:g} to {1:g}",
        "weights": "tabulated in {name}",
        "flat": "flat in {name}",
    }
    return shapes[prior.kind].format(*prior.theta, name=_symbols(name))


def _symbols(text: str) -> str:
    return re.sub(r"\btheta\b", "θ", text)
