"""Fresh shots at known angles: the test off the grid, and the check that a calibration still holds."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from qiskit.providers import BackendV2

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.diagnostics.check_design import (
    DEFAULT_SHOTS,
    checkable_angles,
    choose_tolerance,
    deciding_angles,
)
from calib_hw.calibration.diagnostics.spot_check import Check, check_calibration
from calib_hw.data.angles import refuse_possible_degrees
from calib_hw.data.arrays import Floats
from calib_hw.data.atomic_write import write_whole
from calib_hw.data.domain import Domain, as_theta, by_unknown
from calib_hw.data.experiment import Setting
from calib_hw.data.store.loading import pooled_tally, sensor_circuit
from calib_hw.data.store.origin import Origin
from calib_hw.data.store.records import JOB
from calib_hw.data.store.store import Store
from calib_hw.data.strict_json import to_json
from calib_hw.data.swept_quantity import parse_grid, parse_tolerance
from calib_hw.data.tally import Tally
from calib_hw.errors import InputError
from calib_hw.job_file.base import MAX_SHOTS
from calib_hw.job_file.grid import MAX_POINTS
from calib_hw.jobs.collect import Collection
from calib_hw.wording import with_unit
from calib_hw.workflow.estimate import Estimates, load_calibration
from calib_hw.workflow.run_folder.measurements import measurement
from calib_hw.workflow.run_folder.paths import SUMMARY, calibrated_copies


@dataclass(frozen=True, eq=False, repr=False)
class Measured:
    """What `measure` found.

    Attributes:
        folder: Where its counts are stored, inside the run folder.
        checks: By copy of the sensor. It is empty until every shot has arrived.
        calibrations: Those that were checked, by copy.
    """

    folder: Path
    origin: Origin
    collection: Collection
    checks: dict[int, Check]
    calibrations: dict[int, Calibration]

    @property
    def complete(self) -> bool:
        return self.collection.complete

    @property
    def check(self) -> Check:
        """The check of the only copy, or of the first."""
        if not self.checks:
            raise InputError(f"{self.folder} is partial; call measure again with the same arguments.")
        return next(iter(self.checks.values()))

    @property
    def holds(self) -> bool | None:
        """True if every calibration holds, False if any fails, and None if inconclusive or partial."""
        return {"holds": True, "fails": False}.get(self.outcome or "")

    @property
    def outcome(self) -> str | None:
        """The worst of the checks' outcomes. None while shots are missing."""
        outcomes = (check.outcome for check in self.checks.values())
        return min(outcomes, key=("fails", "inconclusive", "holds").index, default=None)

    def summary(self) -> dict[str, Any]:
        checks = [
            {"copy": copy, **check.summary(), "estimates": self._estimates(copy).summary()}
            for copy, check in self.checks.items()
        ]
        return {
            "folder": self.folder,
            **vars(self.origin),
            "complete": self.complete,
            "shots": self.collection,
            "holds": self.holds,
            "outcome": self.outcome,
            "checks": checks,
        }

    def __repr__(self) -> str:
        if not self.checks:
            missing, reason = self.collection.missing, self.collection.reason
            lines = [f"Partial: {missing:,} shots are still to come. {reason}"]
        elif len(self.checks) > 1:
            tolerances = [np.ravel(check.tolerance) for check in self.checks.values() if check.holds]
            held, within = len(tolerances), ""
            if tolerances:
                axes = self.calibrations[min(self.checks)].domain.axes
                widest = zip(np.max(tolerances, axis=0), axes, strict=True)
                amounts = (with_unit(f"{amount:g}", axis) for amount, axis in widest)
                within = f", within a tolerance of {' and '.join(amounts)}"
            lines = [f"The calibrations of {held} of {len(self.checks)} copies still hold{within}."]
            lines += [
                f"Copy {copy}: {check.statement}" for copy, check in self.checks.items() if not check.holds
            ]
        else:
            lines = [self.check.statement, *self._estimates(min(self.checks)).table("set to")]
        return "\n".join((*self.origin.banners, *lines, f"Counts: {self.folder}"))

    def _estimates(self, copy: int) -> Estimates:
        check = self.checks[copy]
        labels = [", ".join(f"{value:.6g}" for value in np.ravel(point)) for point in check.theta]
        return Estimates(labels, check.estimate, self.calibrations[copy])


def measure(
    folder: str | Path,
    at: Any = None,
    shots: int | None = None,
    *,
    tolerance: Any = None,
    copy: int | None = None,
    max_qpu_seconds: float | None = None,
    service: Any = None,
    backend: BackendV2 | None = None,
    wait: bool = True,
    new: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Measured:
    """Take fresh shots with a run's stored circuit and qubits, and test its calibration on them.

    The shots go to a store of their own, and never into the calibration. The last measurement with the same
    angles and shots is resumed, until it has given its verdict.

    Args:
        at: The angles, as numbers or as text such as ``"0.3,pi/5"`` or ``"start:stop:points"``. For p
            unknowns: points of shape (n, p), a list for each unknown by name, or text such as
            ``"0.5,0.7; 1,1.2"``. By default they are a few that suffice to decide.
        shots: At each point, for each circuit of the sensor. By default the circuits share 10,000.
        tolerance: The bias that matters, in the unit of θ, or one for each unknown. By default it is the
            least that a sound sensor meets with the default angles and shots.
        copy: Check only this copy of the sensor.
        max_qpu_seconds: This measurement's budget, which a device requires.
        service: For an IBM device, in place of the saved account.
        backend: The run's backend, if the job gave it as an object.
        wait: On a device, False submits and returns. Later such calls collect, and then repeat the verdict.
        new: Take fresh shots, where a call that does not wait would repeat the last verdict.
        progress: As for `run`.
    """
    folder, allowed = Path(folder), parse_tolerance(tolerance)
    with Store(folder) as store:
        circuits = [name for name in store.circuits() if sensor_circuit(name)]
        if store.read(JOB) is None or not circuits:
            raise InputError(
                f"{folder} holds no sensor circuit to run; give the folder of a calibration job."
            )
    copies = [copy] if copy is not None else calibrated_copies(folder) or [0]
    calibrations = {index: load_calibration(folder, copy=index) for index in copies}
    # Copies share their angles. The copy with the median range is not an odd one out.
    typical = sorted(calibrations.values(), key=lambda each: np.sum(each.theta_range))[len(calibrations) // 2]
    points = _points(deciding_angles(typical) if at is None else at, typical.domain)
    settings = _settings(circuits, points, ceil(DEFAULT_SHOTS / len(circuits)) if shots is None else shots)
    # What would be refused is refused before shots are spent.
    choose_tolerance(typical, allowed)
    for calibration in calibrations.values():
        checkable_angles(calibration, as_theta(points))

    with measurement(
        folder,
        settings,
        max_qpu_seconds=max_qpu_seconds,
        service=service,
        backend=backend,
        wait=wait,
        new=new,
        progress=progress,
    ) as (store, collection):
        checks = {
            index: check_calibration(each, *_measured(store, index), tolerance=allowed, copies=len(copies))
            for index, each in calibrations.items()
            if collection.complete
        }
        measured = Measured(store.folder, Origin.of(store), collection, checks, calibrations)
        write_whole(store.folder / SUMMARY, to_json(measured.summary()) + "\n")
    return measured


def _points(at: Any, domain: Domain) -> Floats:
    """Shape (n, p), from any of the ways in which ``at`` may be given."""
    columns: Sequence[Any]
    if isinstance(at, Mapping) or len(domain) == 1:
        columns = by_unknown(at, domain.names, "list of values")
    else:
        # Brackets part the points too, as in the advice of an inconclusive check.
        typed = re.split(r";|\]\s*,", at.strip("; ")) if isinstance(at, str) else None
        rows = [point.strip("[] ").split(",") for point in typed] if typed else at
        table = np.array(rows, dtype=object, ndmin=2)
        rectangular = table.ndim == 2 and not any(map(np.ndim, table.flat))
        columns = table.T.tolist() if rectangular else []
    given = zip(columns, domain.axes, strict=False)
    values = [_values(column, axis.unit) for column, axis in given if column is not None]
    if not len(columns) == len(values) == len(domain) or len({len(column) for column in values}) > 1:
        example = "; ".join(",".join(f"{value:.3g}" for value in end) for end in (domain.low, domain.high))
        raise InputError(
            f"Each point needs a value of {', '.join(domain.names)}, in that order; "
            f"write the points as in --at '{example}'."
        )
    return np.column_stack(values)


def _values(given: Any, unit: str) -> Floats:
    if unit == "rad":
        # In start:stop:points, the last number is no angle.
        typed = re.split("[,:]", given)[: 2 if ":" in given else None] if isinstance(given, str) else given
        for value in np.array(typed, dtype=object).ravel():
            refuse_possible_degrees(value)
    return parse_grid(given)


def _settings(circuits: Sequence[str], points: Floats, shots: int) -> tuple[Setting, ...]:
    if not 1 <= len(points) <= MAX_POINTS:
        raise InputError(f"There are {len(points):,} angles to measure at; give 1 to {MAX_POINTS:,}.")
    if not 1 <= shots <= MAX_SHOTS or shots != int(shots):
        raise InputError(
            f"A measurement cannot take {shots} shots; give a whole number from 1 to {MAX_SHOTS:,}."
        )
    settings = tuple(
        Setting(name, tuple(point), int(shots)) for name in circuits for point in points.tolist()
    )
    if len({setting.key for setting in settings}) < len(settings):
        raise InputError("An angle is given twice; give each once, with more shots if need be.")
    return settings


def _measured(store: Store, copy: int) -> tuple[Floats, Tally | dict[str, Tally]]:
    """The points as they ran, which for a delay is rounded, and one copy's counts there by circuit."""
    settings, pooled = store.settings(), pooled_tally(store, copy=copy)
    names = np.array([sensor_circuit(setting.circuit) for setting in settings])
    counts = {name: pooled.select(np.flatnonzero(names == name)) for name in dict.fromkeys(names.tolist())}
    points = np.array([setting.values for setting in settings])[names == names[0]]
    return as_theta(points), counts if len(counts) > 1 else pooled
