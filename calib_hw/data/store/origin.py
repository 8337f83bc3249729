"""Whether counts were simulated, which every output must say."""

from __future__ import annotations

from dataclasses import dataclass

from calib_hw.data.store.records import JOB, SWEEP
from calib_hw.data.store.store import Store

NO_DEVICE = "No device was measured."


@dataclass(frozen=True)
class Origin:
    """``source`` is "simulated", "measured" or "imported"."""

    source: str
    device: str | None

    @classmethod
    def of(cls, store: Store) -> Origin:
        known = store.read(JOB) or store.read(SWEEP)
        return cls(known.source, known.device) if known else cls("imported", None)

    @property
    def banners(self) -> tuple[str, ...]:
        if self.source != "simulated":
            return ()
        noise = {None: "", "aer": ", without noise"}.get(self.device, f", with the noise of {self.device}")
        return (f"Simulated counts{noise}. {NO_DEVICE}",)
