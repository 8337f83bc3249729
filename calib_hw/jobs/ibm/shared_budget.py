"""The runs that spend from one budget, as a study's do. A run that is alone shares it with none."""

from dataclasses import dataclass, field
from pathlib import Path

from calib_hw.jobs.ibm.ledger import DeviceJob, State


@dataclass
class SharedBudget:
    """What each run must know of the others. One runner serves them all in turn, so it is always current.

    Attributes:
        jobs: Those of every run that has spent from the budget, by its folder. The list of a run that is
            being collected is its ledger's own.
        wanted: The shots, in all, of each run that is still to be served.
        active: The runs that are being served, and whose jobs are therefore worth waiting for.
    """

    jobs: dict[Path, list[DeviceJob]] = field(default_factory=dict)
    wanted: dict[Path, int] = field(default_factory=dict)
    active: set[Path] = field(default_factory=set)

    def others(self, folder: Path, *, only_active: bool = False) -> list[DeviceJob]:
        runs = (self.active if only_active else self.jobs.keys()) - {folder}
        return [job for run in runs for job in self.jobs.get(run, ())]

    def unsent_shots(self, folder: Path) -> int:
        """Those that the other runs have yet to order."""
        return sum(max(shots - self._ordered(run), 0) for run, shots in self.wanted.items() if run != folder)

    def _ordered(self, folder: Path) -> int:
        jobs = self.jobs.get(folder, ())
        return sum(job.order.executions for job in jobs if job.open or job.state is State.STORED)
