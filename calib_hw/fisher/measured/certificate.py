"""What a lower bound on the Fisher information proves: a gain over the SQL, and a depth of entanglement."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from calib_hw.data.arrays import Floats, Ints, Seed
from calib_hw.data.dataset import Dataset
from calib_hw.fisher.measured.classical import Bound, information_bound, most_promising, split_shots
from calib_hw.fisher.measured.trig_fit import Harmonics

CONFIDENCE = 0.95
FIT_LEVEL = 0.01


@dataclass(frozen=True)
class Certificate:
    """A statement about the prepared state, made with 95% confidence or withheld.

    Attributes:
        statement: All of it in plain words, with what it assumes.
        sql: The standard quantum limit, per shot.
        value: The measured lower bound on the quantum Fisher information, with ``stderr``.
        bound: Its one-sided 95% confidence limit. None where the certificate is withheld.
        beats_sql: Whether ``bound`` exceeds ``sql``.
        depth: At least this many qubits are entangled with each other. None unless the encoding is a
            collective rotation.
        p_value: Of the test that the counts follow the programmed rotation.
        withheld: Why nothing is certified, or None.
    """

    statement: str
    sql: float
    value: float | None = None
    stderr: float | None = None
    bound: float | None = None
    beats_sql: bool = False
    depth: int | None = None
    p_value: float | None = None
    withheld: str | None = None


def entanglement_depth(fisher: float, qubits: int) -> int:
    """The depth that a quantum Fisher information under a collective rotation of ``qubits`` proves.

    With entangled groups of at most k qubits, F ≤ s·k² + r², where qubits = s·k + r.
    """
    limits = (qubits // size * size**2 + (qubits % size) ** 2 for size in range(1, qubits))
    return 1 + sum(int(fisher > limit) for limit in limits)


def certify(value: float, stderr: float, p_value: float, *, sql: float, collective: bool) -> Certificate:
    """The certificate for a measured lower bound, given the p-value of the fit that it rests on."""
    if p_value < FIT_LEVEL:
        reason = (
            f"the counts do not follow the programmed rotation (p = {p_value:.1g}), as happens when the "
            "angle is miscalibrated or the noise depends on it"
        )
        return _withhold(reason, sql, p_value)
    bound = float(np.clip(value - ndtri(CONFIDENCE) * stderr, 0, sql**2 if collective else np.inf))
    depth = entanglement_depth(bound, round(sql)) if collective else None
    if bound <= sql:
        finding = f"which does not show a gain over the standard quantum limit of {sql:g}"
    else:
        finding = f"above the standard quantum limit of {sql:g}"
        if depth is not None:
            finding += f", so at least {depth} of its {sql:g} qubits are entangled"
    digit = 10 ** (np.floor(np.log10(sql)) - 2)
    statement = (
        f"With {CONFIDENCE:.0%} confidence the probe's quantum Fisher information is at least "
        f"{np.floor(bound / digit) * digit:g}, {finding}. This assumes that the angle is what was "
        f"programmed; the counts pass the test of that model (p = {p_value:.2f})."
    )
    return Certificate(statement, sql, value, stderr, bound, bound > sql, depth, p_value)


def certify_sweep(data: Dataset, *, seed: Seed = 0) -> Certificate | None:
    """The certificate from a calibration's counts; None unless its encoding is a collective rotation."""
    if not data.sweep.collective or (sql := data.sweep.sql) is None:
        return None
    usable = data.shots >= 2
    theta, counts = data.theta[usable], data.counts[usable]
    fit = Harmonics(theta, round(sql), counts.sum(axis=1)) if usable.any() else None
    if fit is None or fit.surplus < 2 or not (angles := candidate_angles(fit, theta[0], theta[-1])).size:
        needed = 2 * round(sql) + 3
        return _withhold(f"testing the fit takes {needed} distinct angles with two shots or more", sql)
    (value, stderr, _), _ = best_bound(fit, counts, angles, seed=seed)
    certificate = certify(value.item(), stderr.item(), fit.p_value(counts), sql=sql, collective=True)
    if certificate.withheld or np.ptp(theta) >= 2 * np.pi:
        return certificate
    caveat = " A grid shorter than a full turn cannot expose a uniform over-rotation; a [fisher] sweep can."
    return replace(certificate, statement=certificate.statement + caveat)


def candidate_angles(fit: Harmonics, low: float, high: float) -> Floats:
    """Angles at which to look for the most information: within one period, and where the slope is known."""
    angles = np.linspace(low, min(high, low + 2 * np.pi), 257)
    return angles[fit.resolves(angles)]


def best_bound(fit: Harmonics, counts: Ints, angles: Floats, *, seed: Seed) -> tuple[Bound, float]:
    """`information_bound` at the best of ``angles``, and that angle.

    The classical information at any angle bounds the same quantum value, if the encoding has one generator.
    """
    levels, slopes = fit.weights(angles), fit.weights(angles, derivative=1)
    training, held_out = split_shots(counts, seed=seed)
    best = most_promising(training, levels, slopes)
    return information_bound(training, held_out, levels[best], slopes[[best]]), float(angles[best])


def _withhold(reason: str, sql: float, p_value: float | None = None) -> Certificate:
    return Certificate(f"No certificate: {reason}.", sql, p_value=p_value, withheld=reason)
