"""Whether the sensor changed between the shards of one run."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from scipy.special import chdtrc

from calib_hw.calibration.response.overdispersion import centre_scores, homogeneity
from calib_hw.calibration.response.response import Response, fit_response
from calib_hw.data.arrays import Floats
from calib_hw.data.dataset import Dataset
from calib_hw.wording import chance, with_unit

DRIFT_LEVEL = 0.005
_WATCHED_OUTCOMES = 4


@dataclass(frozen=True, eq=False)
class Drift:
    """Each of s shards against all of them pooled, in the dataset's order. Arrays have shape (s,).

    A shard that shares no point with another has NaN for its values.

    Attributes:
        labels: The shards' names.
        times: When they were taken, where known.
        shift: The change of θ that each shard's counts suggest.
        shift_stderr: Its shot noise.
        contrast: The relative change in how far the probabilities swing.
        contrast_stderr: Its shot noise.
        p_value: The chance that shot noise alone makes shards differ this much.
        change_at: The position of the first shard after the likeliest change, if a step in time is detected.
        statement: The finding, in words.
    """

    labels: tuple[str, ...]
    times: tuple[datetime | None, ...]
    shift: Floats
    shift_stderr: Floats
    contrast: Floats
    contrast_stderr: Floats
    p_value: float
    change_at: int | None
    statement: str

    @property
    def detected(self) -> bool:
        return self.p_value < DRIFT_LEVEL

    def summary(self) -> dict[str, Any]:
        after = None if self.change_at is None else self.labels[self.change_at]
        return {
            "detected": self.detected,
            "p_value": self.p_value,
            "first_changed_shard": after,
            "statement": self.statement,
        }


def shard_drift(data: Dataset, response: Response | None = None) -> Drift:
    """Test the shards for differences beyond shot noise.

    Three tests share the level: of every count, of whole shards in a few likely directions (phase, contrast
    and the commonest outcomes), and of one step in time in those directions. Each compares shards at equal
    θ, so an error in the response costs power but raises no false alarm.

    Args:
        response: The run's response, which is fitted here if not given.
    """
    labels, times = data.shard_labels, data.shard_times
    shots = data.shard_counts.sum(axis=2)
    shared = np.count_nonzero(shots, axis=0) > 1
    if not shared.any():
        unknown = np.full(len(labels), np.nan)
        statement = "Drift was not tested: that takes two or more shards at the same points."
        return Drift(labels, times, unknown, unknown, unknown, unknown, 1.0, None, statement)

    directions = _directions(data, response or fit_response(data)) * shared[:, None]
    centred, frequencies = centre_scores(data.shard_counts, directions)
    moves = np.array([centred.reshape(len(centred), -1) @ shard.ravel() for shard in data.shard_counts])
    covariances = np.tensordot(shots, np.einsum("mio,nio->imn", centred * frequencies, centred), 1)
    # How far a unit of shift, and one of contrast, would move each shard's own score.
    gains = shots @ (frequencies * centred[:2] * directions[:2]).sum(axis=2).T
    gains[gains == 0] = np.nan
    shift, contrast = (moves[:, :2] / gains).T
    shift_stderr, contrast_stderr = (np.sqrt(np.einsum("smm->sm", covariances)[:, :2]) / np.abs(gains)).T

    squares, ranks = _chi_squares(moves, covariances)
    whole = chdtrc(max(ranks.sum() - ranks.max(), 1), squares.sum())
    step, split = _best_step(moves, covariances)
    p_value = float(min(3 * min(homogeneity(data.shard_counts).p_value, whole, step), 1))
    change_at = split if 3 * step < DRIFT_LEVEL else None
    if p_value >= 10 * DRIFT_LEVEL:
        statement = f"The {len(labels)} shards agree within shot noise ({chance(p_value)})."
    elif p_value >= DRIFT_LEVEL:
        statement = f"The {len(labels)} shards differ a little, but not conclusively ({chance(p_value)})."
    else:
        statement = f"The shards differ beyond shot noise ({chance(p_value)}); the calibration pools them."
    if change_at is not None:
        before, after = (
            moves[part, :2].sum(axis=0) / np.nansum(gains[part], axis=0) for part in np.s_[:split, split:]
        )
        statement += " " + _describe_step(data, split, *(after - before))
    return Drift(labels, times, shift, shift_stderr, contrast, contrast_stderr, p_value, change_at, statement)


def _describe_step(data: Dataset, position: int, shift: float, contrast: float) -> str:
    time = data.shard_times[position]
    when = f" ({time:%Y-%m-%d %H:%M} UTC)" if time else ""
    return (
        f"The largest change comes with shard {data.shard_labels[position]}{when}: {data.sweep.name} moves "
        f"by {with_unit(f'{shift:+.2g}', data.sweep)} and the contrast by {contrast:+.1%}. To keep shards "
        "apart, choose among them with 'replay'."
    )


def _directions(data: Dataset, response: Response) -> Floats:
    """The scores of a shift of θ, of a change of contrast, and of the commonest outcomes, shape (m, d, D)."""
    probabilities, mean = response.probabilities(data.theta), data.counts.sum(axis=0) / data.shots.sum()
    commonest = np.argsort(-mean)[: min(_WATCHED_OUTCOMES, len(mean) - 1)]
    indicators = [
        np.broadcast_to(np.arange(len(mean)) == outcome, probabilities.shape) for outcome in commonest
    ]
    # Near a zero, the exact score of contrast would rest on a handful of counts.
    contrast = (probabilities - mean) / (probabilities + 0.05 * mean)
    return np.array([response.scores(data.theta), contrast, *indicators])


def _chi_squares(moves: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """The chi-square of each vector (n, m) under its covariance (n, m, m), and its degrees of freedom."""
    scale = np.sqrt(np.abs(np.einsum("smm->sm", covariances)).max(axis=0)) + 1e-150
    variances, axes = np.linalg.eigh(covariances / np.outer(scale, scale))
    real = variances > 1e-10
    parts = np.einsum("sm,smn->sn", moves / scale, axes)
    return (real * parts**2 / np.where(real, variances, 1)).sum(axis=1), real.sum(axis=1)


def _best_step(moves: Floats, covariances: Floats) -> tuple[float, int]:
    """The p-value of the best split into earlier and later shards, and the first later one."""
    earlier = covariances.cumsum(axis=0)[:-1]
    scale = np.outer(*[np.sqrt(np.diag(covariances.sum(axis=0))) + 1e-150] * 2)
    inverse = np.linalg.pinv(covariances.sum(axis=0) / scale, rtol=1e-10, hermitian=True) / scale
    squares, ranks = _chi_squares(moves.cumsum(axis=0)[:-1], earlier - earlier @ inverse @ earlier)
    best = int(squares.argmax())
    return float(chdtrc(max(ranks[best], 1), squares[best]) * len(squares)), best + 1
