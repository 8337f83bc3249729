"""Copies of one sensor that ran side by side, each with its own calibration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from math import hypot, inf
from typing import Any

from calib_hw.calibration.accuracy.information_and_gain import Sensitivity, joint_sigmas
from calib_hw.calibration.calibration import Calibration, calibrate
from calib_hw.calibration.drift.shard_drift import DRIFT_LEVEL, shard_drift
from calib_hw.data.dataset import Dataset
from calib_hw.errors import InputError
from calib_hw.parallel import spread


@dataclass(frozen=True, eq=False)
class SensorCopy:
    """One copy.

    Attributes:
        index: Its number, by which `load` and `estimate` select it.
        qubits: Its physical qubits.
        calibration: None if its counts gave none, for the reason in ``error``.
        drifted: Whether its shards differ beyond shot noise, allowing for the number of copies tested.
    """

    index: int
    qubits: tuple[int, ...]
    calibration: Calibration | None = None
    sensitivity: Sensitivity | None = None
    drifted: bool = False
    error: InputError | None = None

    @property
    def failure(self) -> str:
        return str(self.error or "")

    def summary(self) -> dict[str, Any]:
        return {
            "copy": self.index,
            "qubits": self.qubits,
            "theta_range": self.calibration and self.calibration.theta_range,
            "fisher": self.sensitivity and asdict(self.sensitivity),
            "drifted": self.drifted,
            "failure": self.failure or None,
        }


def calibrate_copies(
    datasets: Sequence[Dataset | InputError], qubits: Sequence[Sequence[int]], options: Mapping[str, Any]
) -> list[SensorCopy]:
    """Calibrate each copy with these keywords of `calibrate`. A dead copy does not stop the others.

    In place of the counts of a copy that has none, ``datasets`` has the reason.
    """
    calibrate_one = partial(_calibrate_copy, options=options, drift_level=DRIFT_LEVEL / len(datasets))
    return list(spread(calibrate_one, range(len(datasets)), qubits, datasets))


def ranked(copies: Sequence[SensorCopy]) -> list[SensorCopy]:
    """The best first and the failed ones last.

    They are ranked by the lower confidence limit of their mean Fisher information. The highest of many means
    is often just the one with the largest error.
    """
    sigmas = joint_sigmas(len(copies))

    def lower_limit(copy: SensorCopy) -> float:
        return copy.sensitivity.mean - sigmas * copy.sensitivity.stderr if copy.sensitivity else -inf

    return sorted(copies, key=lower_limit, reverse=True)


def tied_with_best(copies: Sequence[SensorCopy]) -> list[SensorCopy]:
    """The other copies that the counts do not show to be worse than the best, in order of rank."""
    first, *others = ranked(copies)
    best = first.sensitivity

    def is_tied(other: Sensitivity | None) -> bool:
        if not (best and other):
            return False
        return best.mean - other.mean < joint_sigmas(len(copies)) * hypot(best.stderr, other.stderr)

    return [copy for copy in others if is_tied(copy.sensitivity)]


def _calibrate_copy(
    index: int,
    qubits: Sequence[int],
    data: Dataset | InputError,
    *,
    options: Mapping[str, Any],
    drift_level: float,
) -> SensorCopy:
    if isinstance(data, InputError):
        return SensorCopy(index, tuple(qubits), error=data)
    try:
        calibration = calibrate(data, **options)
    except InputError as error:
        return SensorCopy(index, tuple(qubits), error=error)
    drifted = shard_drift(data, calibration.response).p_value < drift_level
    return SensorCopy(index, tuple(qubits), calibration, Sensitivity.of(calibration), drifted)
