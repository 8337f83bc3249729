"""The kinds of job. Each has a folder, and `base.py` says what it supplies."""

from __future__ import annotations

from typing import TYPE_CHECKING

from calib_hw.kinds.base import Kind
from calib_hw.kinds.fisher import FisherKind
from calib_hw.kinds.probe import ProbeKind
from calib_hw.kinds.signal import SignalKind
from calib_hw.kinds.survey import SurveyKind
from calib_hw.kinds.sweep import SweepKind

if TYPE_CHECKING:
    from calib_hw.data.store.store import Store

# Where a job has several, their settings are stored in this order, and the first leads.
KINDS: list[Kind] = [SweepKind(), FisherKind(), SignalKind(), ProbeKind(), SurveyKind()]


def kinds_in(store: Store) -> list[Kind]:
    """A store does not record its kind, so each kind looks for its own records."""
    return [kind for kind in KINDS if kind.is_in(store)]
