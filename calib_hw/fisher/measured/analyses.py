"""From the counts of each `[fisher]` method to its measurements. `designs` writes the recipes read here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from calib_hw.data.arrays import Ints
from calib_hw.data.domain import Sweep
from calib_hw.data.tally import Readout, Tally, bitstrings_of
from calib_hw.fisher.measured.certificate import FIT_LEVEL, Certificate, best_bound, certify
from calib_hw.fisher.measured.classical import debiased_information, information_bound, split_shots
from calib_hw.fisher.measured.measurement import Kind, Measurement, Shape
from calib_hw.fisher.measured.quantum import average_spsa, bits_of, covariance, read_overlaps, weigh_overlaps
from calib_hw.fisher.measured.randomised import BATCHES, shadow_bounds
from calib_hw.fisher.measured.trig_fit import TrigFit
from calib_hw.wording import with_error

Recipe = Mapping[str, Any]

_MAX_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class Counted:
    """One method's counts.

    Attributes:
        tally: A row for each of the method's settings.
        seed: For the analyses that split the shots.
        wiring: For each compiled circuit, the physical qubit that each bit reads.
    """

    tally: Tally
    seed: int = 0
    wiring: Mapping[str, list[int]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Finding:
    """A method's measurement, any that come with it (by the suffix of their name), and its certificate."""

    measurement: Measurement
    others: Mapping[str, Measurement] = field(default_factory=dict)
    certificate: Certificate | None = None


def analyse(recipe: Recipe, counted: Counted) -> Finding:
    """Apply the analysis that one method's recipe names."""
    return _ANALYSES[recipe["analysis"]](recipe, counted)


def _sweep(recipe: Recipe, counted: Counted) -> Finding:
    counts, jacobian = _dense(counted.tally, recipe["readout"]), np.array(recipe["jacobian"])
    shots = counts.sum(axis=1)
    lines = [
        (line["rows"], TrigFit(line["shifts"], line["degree"], shots[line["rows"]]))
        for line in recipe["lines"]
    ]
    if recipe["collective"]:
        [(rows, fit)] = lines
        (value, stderr, slack), shift = best_bound(fit, counts[rows], seed=counted.seed)
        best = (recipe["at"][0] + shift / jacobian.item()) % (2 * np.pi)
        quantity = "classical Fisher information at the best angle"
        notes = [f"The counts hold the most information near θ = {best:.2f}."]
    else:
        levels, slopes = np.zeros((2, len(lines), len(counts)))
        for level, slope, (rows, fit) in zip(levels, slopes, lines, strict=True):
            level[rows], slope[rows] = fit.weights(0.0), fit.weights(0.0, derivative=1)
        parts = split_shots(counts, seed=counted.seed)
        value, stderr, slack = information_bound(*parts, levels.mean(axis=0), jacobian.T @ slopes)
        quantity, notes = "classical Fisher information", _rare_outcomes(counts)
    p_value = min(1.0, len(lines) * min(fit.p_value(counts[rows]) for rows, fit in lines))
    kind: Kind = "lower bound"
    if p_value < FIT_LEVEL:
        kind = "estimate"
        notes.append(f"It is no bound: the counts do not follow the programmed rotation (p = {p_value:.1g}).")
    certificate = None
    if recipe["sql"] is not None:
        sweep = Sweep(sql=recipe["sql"], collective=recipe["collective"], angle_tolerance=0.0)
        certificate = certify(value.item(), stderr.item(), p_value, sweep, copies=1)
    measurement = Measurement(quantity, kind, value, stderr, int(shots.sum()), tuple(notes), slack=slack)
    return Finding(measurement, certificate=certificate)


def _classical(recipe: Recipe, counted: Counted) -> Finding:
    counts = _dense(counted.tally, recipe["readout"])
    value, stderr = debiased_information(counts, 0, np.array(recipe["slope"]))
    quantity, notes = "classical Fisher information", tuple(_rare_outcomes(counts))
    measurement = Measurement(quantity, "lower bound", value, stderr, int(counts.sum()), notes)
    if step := recipe.get("step"):
        measurement = replace(measurement, quantity=f"{quantity} at a step of {step:g}", kind="estimate")
    return Finding(measurement)


def _overlaps(recipe: Recipe, counted: Counted) -> Finding:
    circuit, rule, step = recipe["circuit"], recipe["rule"], recipe.get("step")
    overlaps, variances = read_overlaps(counted.tally, circuit)
    freedom = np.inf
    if rule == "spsa":
        rows, directions = np.array(recipe["rows"]), np.array(recipe["directions"], dtype=float)
        value, stderr = average_spsa(overlaps, variances, rows, directions, recipe["step"])
        freedom = len(rows) - 1
    else:
        value, stderr = weigh_overlaps(
            overlaps, variances, np.array(recipe["terms"]), np.array(recipe["jacobian"])
        )
    kind: Kind = "pure-state estimate"
    quantity = "curvature of the overlap" + (f" at a step of {step:g}" if step else "")
    notes = []
    if circuit != "compute_and_reverse" and not step:
        kind = "lower bound"
        notes.append("It assumes two equal copies, and a test whose own noise only lowers its contrast.")
    if rule != "spsa" and 1 - overlaps[0] > 3 * np.sqrt(variances[0]):
        notes.append(
            f"The overlap at zero shift is {overlaps[0]:.3f}; a pure state and a perfect circuit give 1."
        )
        if step:
            floor = 4 * (1 - overlaps[0]) / step**2
            notes.append(f"That noise floor, which would add {floor:.3g} to Meyer's Eq. 37, is subtracted.")
    shape: Shape = "direction" if rule == "direction" else "matrix"
    shots = int(counted.tally.shots.sum())
    return Finding(Measurement(quantity, kind, value, stderr, shots, tuple(notes), shape, freedom))


def _generators(recipe: Recipe, counted: Counted) -> Finding:
    blocks = []
    for row, layer in enumerate(recipe["layers"]):
        counts = counted.tally.counts[[row]]
        bits, jacobian = bits_of(counted.tally.outcomes[counts.indices]), np.array(layer["jacobian"])
        # Twice each generator's eigenvalue, up to a constant.
        signs = np.column_stack(
            [
                1.0 - 2 * (bits[:, qubits].all(axis=1) if controlled else bits[:, qubits].sum(axis=1) % 2)
                for qubits, controlled in layer["generators"]
            ]
        )
        blocks.append(covariance(counts.data, signs @ jacobian, np.abs(jacobian).sum(axis=0)))
    value, variance = np.sum(blocks, axis=0)
    notes = ["For a mixed state, four times the generator's variance overstates F."]
    if len(blocks) > 1:
        notes.append(f"Terms between the circuit's {len(blocks)} layers of rotations are left out.")
    quantity = "covariance of the generators" + (", block-diagonal" if len(blocks) > 1 else "")
    shots = int(counted.tally.shots.sum())
    return Finding(
        Measurement(quantity, "pure-state estimate", value, np.sqrt(variance), shots, tuple(notes))
    )


def _randomised(recipe: Recipe, counted: Counted) -> Finding:
    axes = np.array(recipe["axes"])
    qubits = axes.shape[1]
    counts = counted.tally.over(bitstrings_of(np.arange(2**qubits), qubits)).toarray()
    ones = counts[-2:] @ (np.arange(2**qubits)[:, None] >> np.arange(qubits) & 1)
    calibration = np.stack([counts[-2:].sum(axis=1, keepdims=True) - ones, ones], axis=-1).swapaxes(0, 1)
    if counted.wiring:
        # Routing can leave a qubit of the state where the calibration read another bit, or none.
        by_qubit = dict(zip(counted.wiring["readout"], calibration, strict=True))
        perfect = BATCHES * np.eye(2, dtype=np.int64)
        calibration = np.array([by_qubit.get(qubit, perfect) for qubit in counted.wiring["axes"]])
    generator = np.array(recipe["generator"]) @ np.array([1, 1j])
    values, errors = shadow_bounds(counts[:-2], axes, generator, calibration, seed=counted.seed)
    # A low estimate tends to come with a small error bar, so the interval reaches further upwards.
    slacks = 3 * errors**2 / np.maximum(values, 2 * errors + 1e-12)
    notes = ("It assumes that the qubits' readout errors are independent, and undoes them as calibrated.",)
    first, second = (
        Measurement(
            quantity=name,
            kind="lower bound",
            value=np.array([[value]]),
            stderr=np.array([[error]]),
            shots=int(counts.sum()),
            notes=notes,
            shape="direction",
            freedom=BATCHES - 1,
            slack=slack,
        )
        for name, value, error, slack in zip(("F₀, the sub-QFI", "F₁"), values, errors, slacks, strict=True)
    )
    return Finding(second, {"f0": first})


def _squeezing(recipe: Recipe, counted: Counted) -> Finding:
    qubits = recipe["qubits"]
    counts = counted.tally.reduce("excitation").counts.toarray()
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
        "The axes come from the noiseless probe, which has ξ² = {parameter:.3g} and F = {fisher:.3g}.".format(
            **recipe["noiseless"]
        ),
    )
    quantity = "Wineland squeezing parameter ξ²"
    return Finding(Measurement(quantity, "estimate", value, stderr, int(shots.sum()), notes, "squeezing"))


def _dense(tally: Tally, readout: Readout) -> Ints:
    """Counts by the sensor's readout. Past a size limit the rarest merge, which only loses information."""
    counts = tally.reduce(readout).counts
    order = np.argsort(-counts.sum(axis=0), kind="stable")
    kept, rest = np.split(order, [_MAX_CELLS // counts.shape[0]])
    common = counts[:, np.sort(kept)].toarray()
    return np.column_stack([common, counts[:, rest].sum(axis=1)]) if rest.size else common


def _rare_outcomes(counts: Ints) -> list[str]:
    """A note where outcomes that vary with the parameters have almost no counts at the centre, row 0."""
    rare = (counts[0] < 5) & (counts[1:].max(axis=0) > 2 * counts[0] + 5)
    if not rare.any():
        return []
    return [
        f"{rare.sum()} of {len(rare)} outcomes all but vanish at this point, so the information that they "
        "carry is understated; take more shots, or move 'at'."
    ]


_ANALYSES: dict[str, Callable[[Recipe, Counted], Finding]] = {
    "sweep": _sweep,
    "classical": _classical,
    "overlaps": _overlaps,
    "generators": _generators,
    "randomised": _randomised,
    "squeezing": _squeezing,
}
