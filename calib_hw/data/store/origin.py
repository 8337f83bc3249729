"""Whether counts were simulated, which every output must say."""

from __future__ import annotations

from dataclasses import dataclass

from calib_hw.data.store.store import Store


@dataclass(frozen=True)
class Origin:
    """``source`` is "simulated", "measured" or "imported"."""

    source: str
    device: str | None

    @classmethod
    def of(cls, store: Store) -> Origin:
        fields = store.record("job") or store.record("sweep") or {"source": "imported"}
        return cls(fields["source"], fields.get("device"))

    @property
    def banners(self) -> tuple[str, ...]:
        if self.source != "simulated":
            return ()
        noise = {None: "", "aer": ", without noise"}.get(self.device, f", with the noise of {self.device}")
        return (f"Simulated counts{noise}. No device was measured.",)
