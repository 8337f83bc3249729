"""Rows that a Python program labels by circuit, or places by several swept quantities."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Axis
from calib_hw.data.formats.vectors import check_circuits, check_unknowns
from calib_hw.data.parsing import parse_angle
from calib_hw.data.swept_quantity import describe_axis, for_each_unknown, parse_settings, radians_in
from calib_hw.errors import InputError


def split_rows(circuit: Any, *columns: Any) -> dict[str, list[Any]]:
    """Each circuit's own rows of every column, in the order in which the circuits first appear.

    They are split before they are read, because circuits may differ in their number of bits.
    """
    labels = np.atleast_1d(np.asarray(circuit)).astype(str)
    if any(
        not hasattr(given, "__len__") or len(given) != len(labels) for given in columns if given is not None
    ):
        raise InputError(
            f"There are {len(labels)} circuit labels; give as many settings, and the counts as a list or an "
            "array with one row for each label."
        )
    check_circuits(names := dict.fromkeys(labels.tolist()))
    return {name: [_rows(column, np.flatnonzero(labels == name)) for column in columns] for name in names}


def _rows(column: Any, rows: np.ndarray) -> Any:
    if column is None:
        return None
    return column.take(rows, axis=0) if hasattr(column, "take") else [column[row] for row in rows.tolist()]


def read_points(
    points: Any, names: Sequence[str] | None, unit: Any, period: Any
) -> tuple[Floats, tuple[Axis, ...]]:
    """Points (n, p) with angles in radians, and their axes.

    Args:
        names: By default a data frame's columns, or else theta1, theta2, ...
        unit: One for all, one for each, or a mapping by name. By default it is "rad" for an angle's usual
            names and for unnamed columns, and none otherwise.
        period: The same, with None where there is none.
    """
    cells = np.asarray(points, dtype=None if hasattr(points, "shape") else object)
    cells = cells.reshape(len(cells), -1)
    unnamed = names is None and not hasattr(points, "columns")
    default = getattr(points, "columns", [f"theta{index + 1}" for index in range(cells.shape[1])])
    names = [*map(str, default if names is None else [names] if isinstance(names, str) else names)]
    if len(set(names)) != cells.shape[1] or len(names) != cells.shape[1]:
        raise InputError(
            f"The points have {cells.shape[1]} columns, and the names are {names}; name each once."
        )
    check_unknowns(len(names))
    units, periods = for_each_unknown(unit, names, "unit"), for_each_unknown(period, names, "period")
    axes, columns = [], []
    for name, own_unit, own_period, column in zip(names, units, periods, cells.T, strict=True):
        scale = radians_in(own_unit) or 1.0
        columns.append(values := parse_settings(column, scale=scale))
        turn = None if own_period is None else parse_angle(own_period, scale=scale)
        axes.append(describe_axis(values, name, "rad" if unnamed and own_unit is None else own_unit, turn))
    return np.column_stack(columns), tuple(axes)
