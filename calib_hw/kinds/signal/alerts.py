"""The rows that trip a job's ``alert``, for a script that watches the exit code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from calib_hw.kinds.signal.verdict import SHOWN, amount
from calib_hw.signals.fits import NO_SIGNAL
from calib_hw.signals.health import OUTPUTS
from calib_hw.verdict import Table, Verdict
from calib_hw.wording import counted

# A longer table would push the headline off a terminal's screen.
_MOST_ROWS = 10


def tripped(table: pd.DataFrame, series: pd.DataFrame, job: Mapping[str, Any]) -> pd.DataFrame:
    """The rows of the search and the readings whose whole 95% interval is beyond a limit, latest first.

    A qubit that shows no signal trips too. The column ``alert`` has the limit in words.

    Args:
        job: Its tables, as they are stored.
    """
    rows = pd.concat([table, series], ignore_index=True) if len(series) else table
    is_lost = rows.reason.str.startswith(NO_SIGNAL)
    words = pd.Series("", index=rows.index)
    for quantity, limits in (job.get("signal", {}).get("alert") or {}).items():
        unit, size = SHOWN[OUTPUTS[quantity].unit]
        for side, limit in limits.items():
            is_beyond = rows.high < limit if side == "below" else rows.low > limit
            words[(rows.quantity == quantity) & (is_beyond | is_lost)] = f"{side} {limit / size:g} {unit}"
    columns = ["qubits", "quantity", "value", "stderr", "low", "high", "unit", "ok", "reason", "time"]
    return rows[columns].assign(alert=words)[words != ""].sort_values("time", ascending=False, kind="stable")


def alert_verdict(rows: pd.DataFrame) -> Verdict:
    if rows.empty:
        return Verdict("")
    cells = [["Qubits", "Quantity", "Value", "Alert", "Time (UTC)"]]
    for row in rows.head(_MOST_ROWS).itertuples():
        value = "no signal" if row.reason.startswith(NO_SIGNAL) else amount(row)
        cells.append(
            [row.qubits, OUTPUTS[row.quantity].words, value, row.alert, f"{row.time:%Y-%m-%d %H:%M}"]
        )
    caption = f"{counted(len(rows), 'value')} tripped the alert:"
    if len(rows) > _MOST_ROWS:
        caption = (
            f"The latest {_MOST_ROWS} of {len(rows)} values that tripped the alert; summary.json has all:"
        )
    table = Table(caption, cells, left=[0, 1, 3])
    return Verdict("The alert was tripped.", tables=(table,))
