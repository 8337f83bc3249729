"""Angles for new counts, from a folder's saved calibration."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.inference.intervals import Estimate
from calib_hw.data.experiment import choose_copy
from calib_hw.data.formats.files import read_file
from calib_hw.data.formats.vectors import Hints
from calib_hw.errors import naming
from calib_hw.workflow.run_folder.paths import calibrated_copies, calibration_file


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """An `Estimate` with a label for each of its rows."""

    labels: Sequence[str]
    estimate: Estimate
    calibration: Calibration

    def summary(self) -> dict[str, Any]:
        sweep, found = self.calibration.sweep, self.estimate
        columns = ("theta", "stderr", "low", "high", "flagged", "p_value")
        return {
            "name": sweep.name,
            "unit": sweep.unit,
            "calibration_source": sweep.source,
            "theta_range": self.calibration.theta_range,
            "notes": self.calibration.notes,
            "label": self.labels,
            **{name: getattr(found, name) for name in columns},
            "aliases": [row[~np.isnan(row)] for row in found.aliases] if found.aliases.size else None,
        }

    def table(self, heading: str = "row") -> Iterator[str]:
        """One line for each estimate, with as many decimals as the errors justify."""
        sweep, found = self.calibration.sweep, self.estimate
        smallest = np.min(found.stderr, where=found.stderr > 0, initial=1.0)
        decimals, first = (
            int(np.clip(1 - np.floor(np.log10(smallest)), 1, 12)),
            max(map(len, [heading, *self.labels])),
        )
        name = f"{sweep.name} ({sweep.unit})" if sweep.unit else sweep.name
        width = max(len(name), decimals + 6, 8)
        yield f"{heading:<{first}}" + "".join(
            f"  {title:>{width}}" for title in (name, "stderr", "95% low", "95% high")
        )
        remarks = [""] * len(self.labels)
        for row in np.flatnonzero(~np.isnan(found.aliases).all(axis=1)):
            aliases = [
                f"{alias:.{decimals}f}" for alias in found.aliases[row, :6].tolist() if not isnan(alias)
            ]
            remarks[row] = f"  or {', '.join(aliases)}"
        for row in np.flatnonzero(found.flagged):
            remarks[row] = "  FLAGGED: fits no value in the range"
        line = f"%-{first}s" + f"  %{width}.{decimals}f" * 4 + "%s"
        columns = (column.tolist() for column in (found.theta, found.stderr, found.low, found.high))
        yield from map(line.__mod__, zip(self.labels, *columns, remarks, strict=True))

    def __repr__(self) -> str:
        sweep = self.calibration.sweep
        simulated = ["The calibration is from simulated counts."] * (sweep.source == "simulated")
        return "\n".join((*simulated, *self.calibration.notes, *self.table()))


def estimate(
    folder: str | Path,
    counts: str | Path,
    *,
    copy: int | None = None,
    pubs: str | None = None,
    register: str | None = None,
    shots: int | None = None,
    columns: Sequence[str] | None = None,
) -> Estimates:
    """Estimate θ for each count vector in a file. For counts in memory, use `Calibration.estimate`.

    Args:
        folder: A run folder, or a saved calibration.
        counts: A file in any format that `import_counts` reads. It needs no angles.
        copy: Whose calibration to use, where several copies ran.
        pubs: Of a Runtime result, such as "0,4-7".
        register: Of a Runtime result.
        shots: Behind each vector, for a file of fractions.
        columns: As for `import_counts`.
    """
    calibration = load_calibration(folder, copy=copy)
    hints = Hints(
        shots=shots,
        pubs=pubs,
        register=register,
        columns=columns or (),
        known=calibration.outcomes,
        settings=False,
    )
    found = read_file(Path(counts), hints)
    labels = found.labels or [*map(str, range(len(found)))]
    with naming(counts):
        return Estimates(labels, calibration.estimate(found.tally), calibration)


def load_calibration(folder: str | Path, *, copy: int | None = None) -> Calibration:
    """The calibration saved in a run folder, or that of one of its copies."""
    copies = calibrated_copies(Path(folder))
    chosen = choose_copy(copy, copies or [0], folder)
    return Calibration.load(calibration_file(Path(folder), chosen) if copies else folder)
