"""The analysis of stored counts. A run ends with it, so a replay gives the run's numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from calib_hw.calibration.accuracy.assessment import assess
from calib_hw.calibration.calibration import Calibration, calibrate
from calib_hw.calibration.copies import calibrate_copies, ranked
from calib_hw.data.dataset import Dataset
from calib_hw.data.store.loading import (
    Origin,
    Selection,
    check_copy,
    circuit_rows,
    count_copies,
    read_dataset,
    sensor_circuit,
    stored_shards,
)
from calib_hw.data.store.records import (
    CHIP,
    CIRCUIT_SIZES,
    JOB,
    QUANTUM_BOUNDS,
    QUBITS,
    SIGNAL,
    VIRTUAL_ANGLES,
    QuantumBounds,
    Qubits,
)
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError, TooFewShotsError
from calib_hw.fisher.measured.recipe import RECIPE
from calib_hw.fisher.measured.result import analyse_fisher
from calib_hw.job_file.estimator import EstimatorTable
from calib_hw.jobs.collect import Collection
from calib_hw.jobs.lock import locked
from calib_hw.models import fitting
from calib_hw.models.result import Fit
from calib_hw.report.provenance import Provenance
from calib_hw.signals.probe.result import signal_result
from calib_hw.workflow.run_folder.keep_replayed import write_replayed
from calib_hw.workflow.run_folder.paths import has_store, refuse_study
from calib_hw.workflow.run_folder.result import Result


def replay(
    folder: str | Path,
    *,
    shards: str | Iterable[int | str] | None = None,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    copy: int | None = None,
    out: str | Path | None = None,
    fit: str | Callable[..., Any] | None = None,
    bounds: Mapping[str, Any] | None = None,
    phases: Mapping[str, float | str] | None = None,
    outcome: str | None = None,
    **estimator: Any,
) -> Result:
    """Analyse a run folder's counts again, offline, and write its calibration, summary and report anew.

    Args:
        shards: Only these, by label: ``"0-9,12"`` or a list.
        since: Only shards from this time on (UTC unless it has a zone).
        until: Only shards before this time.
        copy: The copy to report on in full. By default it is the best.
        out: Write there, and leave the run folder as it is. This also works while a runner holds it.
        fit: A model for `calib_hw.fit`, which also takes ``bounds``, ``phases`` and ``outcome``. It is
            fitted in place of a calibration, or before one if any ``estimator`` keyword is given.
        estimator: Keywords of `calibrate` (``method``, ``theta_range``, ``prior``, ``seed``, ...) in place of
            the job's own.
    """
    target = Path(out or folder)
    in_place = target.resolve() == Path(folder).resolve()
    if not in_place:
        refuse_study(target)
        if has_store(target):
            raise InputError(
                f"{target} holds another run, whose results would be replaced; give another --out."
            )
    if not fit and (bounds or phases or outcome):
        raise InputError("Bounds, phases and an outcome belong to a fit; name its model too, with --fit.")
    fitter = partial(fitting.fit, model=fit, bounds=bounds, phases=phases, outcome=outcome) if fit else None
    selection = Selection(shards if isinstance(shards, str | None) else list(shards), since, until)
    with Store(folder) as store, locked(target):
        result = analyse_store(store, selection=selection, copy=copy, estimator=estimator, fitter=fitter)
        result = replace(result, folder=target)
        if in_place:
            chosen = any(option is not None for option in (shards, since, until, fit, *estimator.values()))
            write_replayed(result, store, own_options=chosen)
        else:
            result.write()
    return result


def analyse_store(
    store: Store,
    *,
    reason: str = "",
    selection: Selection | None = None,
    copy: int | None = None,
    estimator: Mapping[str, Any] | None = None,
    fitter: Callable[[Dataset], Fit] | None = None,
) -> Result:
    """The result of a store's counts. ``reason`` says why any are missing. Nothing is written."""
    selection, datasets = selection or Selection(), []
    # A snapshot keeps a runner from writing, so it ends before the training begins.
    with store.snapshot():
        job = store.read(JOB)
        name, tables = (job.name, job.tables) if job else (store.folder.resolve().name, {})
        result = Result(name, store.folder, Origin.of(store), Collection.of(store, reason), copy=copy or 0)
        if not (result.complete or store.shards()):
            return result
        stored, copies = stored_shards(store), count_copies(store)
        check_copy(store, result.copy)
        chosen = selection.positions([shard.label for shard in stored], [shard.time for shard in stored])
        result = replace(result, chip=store.read(CHIP), left_out=len(stored) - len(chosen))
        options = _options(tables.get("estimator", {}), estimator or {})
        qubits, sizes = store.read(QUBITS) or ((),), store.read(CIRCUIT_SIZES) or {}
        if signal := store.read(SIGNAL):
            if fitter or any(each is not None for each in (estimator or {}).values()) or copy is not None:
                raise InputError(
                    f"{store.folder} holds a signal, which has its own fit; choose only among its shards."
                )
            result = replace(result, signal=signal_result(store, signal, chosen))
            qubits = (tuple(dict.fromkeys(chain(*qubits))),)
        if store.read(RECIPE):
            fisher = analyse_fisher(store, copy=result.copy, shards=chosen, seed=options["seed"])
            result = replace(result, fisher=fisher)
        points = [len(rows) for rows, _ in circuit_rows(store).values()]
        wanted = sum(bool(sensor_circuit(setting.circuit)) for setting in store.settings())
        bounds, virtual = store.read(QUANTUM_BOUNDS), store.read(VIRTUAL_ANGLES)
        if points and all(points):
            datasets = [_chosen(read_dataset(store, copy=index), selection) for index in range(copies)]
    if fitter and not wanted:
        raise InputError(f"{store.folder} holds a Fisher job, which has no sweep to fit; leave out --fit.")
    if fitter and datasets:
        result, copy = replace(result, fit=fitter(datasets[result.copy])), result.copy
        datasets = datasets if estimator else []
    try:
        if datasets:
            show_best = copy is None and not result.fisher
            result = _calibrated(result, datasets, qubits, options, bounds, best=show_best)
    except InputError as error:
        # The first shots of a run may show no response, or not reach its range. Only that is waited out.
        too_few = isinstance(error, TooFewShotsError) or sum(points) < wanted
        if result.complete or estimator or not too_few:
            raise
        result = replace(result, awaiting=str(error))
    used = {
        name: str(value) if name in ("prior", "method") else value
        for name, value in options.items()
        if value is not None
    }
    shards = [stored[position] for position in chosen]
    provenance = Provenance(tables, qubits[result.copy], shards, used if datasets else {}, sizes, virtual)
    return replace(result, provenance=provenance)


def _options(table: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The job's options under the given ones. Another method leaves behind those that it has no use for."""
    options = EstimatorTable.read(table).options()
    given = {name: value for name, value in given.items() if value is not None}
    if given.get("method", options["method"]) != options["method"]:
        kept = ("theta_range", "seed") if given["method"] == "mle" else ("theta_range", "seed", "prior")
        options = {name: options[name] for name in kept}
    return options | given


def _calibrated(
    result: Result,
    datasets: list[Dataset],
    qubits: Qubits,
    options: Mapping[str, Any],
    bounds: QuantumBounds | None,
    *,
    best: bool,
) -> Result:
    def noted(calibration: Calibration) -> Calibration:
        """A saved calibration travels without its report, so it carries the report's caveats."""
        return replace(calibration, notes=(*calibration.notes, *result.caveats))

    if len(datasets) == 1:
        calibration = noted(calibrate(datasets[0], **options))
    else:
        copies = [
            replace(copy, calibration=copy.calibration and noted(copy.calibration))
            for copy in calibrate_copies(datasets, qubits, options)
        ]
        shown = ranked(copies)[0] if best else copies[result.copy]
        if shown.error:
            raise type(shown.error)(f"Copy {shown.index}: {shown.error}")
        assert shown.calibration
        calibration, result = shown.calibration, replace(result, copy=shown.index, copies=tuple(copies))
    assessment = assess(
        datasets[result.copy], calibration, seed=options["seed"], copies=len(datasets), bounds=bounds
    )
    return replace(result, assessment=assessment)


def _chosen(data: Dataset, selection: Selection) -> Dataset:
    positions = selection.positions(data.shard_labels, data.shard_times)
    return data if len(positions) == len(data.shard_labels) else data.select_shards(positions)
