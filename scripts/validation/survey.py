"""Surveys of a whole Heron: their cost, errors and coverage, and whether they find planted faults.

The truth of a gate's error is its average infidelity as it is simulated, with any coherent error included.
A part is healthy if none of its own true values, nor of its qubits', is beyond the limits for a bad one.
"""

import logging
import os
from collections.abc import Mapping, Sequence
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from qiskit import QuantumCircuit, transpile
from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2

import calib_hw
from calib_hw.circuits import fake_device
from calib_hw.circuits.device.properties import lifetimes, reported_values
from calib_hw.circuits.operators.channels import coherence_limit, decay_rates
from calib_hw.data.planted import NOTHING, Planted, Site, site_name, site_named
from calib_hw.data.store.store import Store
from calib_hw.report.page import VERDICT_ONLY
from calib_hw.signals.health import is_bad
from scripts.validation.limits import Limits, print_header, print_row, study_parser

DEVICE = "fake_boston"
QUANTITIES = ["t1", "t2", "readout", "sx_error", "cz_error"]
WANDERING = {"wander": True, "planted": {"zz": "4 kHz"}}
CASES: dict[str, dict[str, Any]] = {
    "Steady": {},
    "Wander, and 4 kHz of ZZ": WANDERING,
    # These are a fifth of each gate's error, and make the random sequences scatter.
    "Coherent gate errors": {"planted": {"sx_angle": "15 mrad", "cz_phase": "45 mrad"}},
}
# Here they are three quarters of it. Few sequences measure that roughly, so no limit is set.
MOSTLY_COHERENT = "Mostly coherent errors"
CASES[MOSTLY_COHERENT] = {"planted": {"sx_angle": "60 mrad", "cz_phase": "150 mrad"}}
MOST_ERROR = {"t1": 0.10, "t2": 0.15, "cz_error": 0.15}
MOST_QPU_SECONDS = 17.5
LINE = 20
SHOTS = 20_000


def job(backend: Mapping[str, Any], qubits: Any = "all") -> dict[str, Any]:
    return {"signal": {"quantity": QUANTITIES, "qubits": qubits}, "backend": {"name": DEVICE, **backend}}


def errors_met(folder: str) -> Planted:
    """All errors of the device while the run's one job was taken."""
    with Store(folder) as store:
        [shard] = store.shards()
    return reported_values(fake_device(DEVICE).target).overlaid(Planted.of(shard.provenance) or NOTHING)


def true_value(errors: Planted, quantity: str, site: Site) -> float:
    """An angle ε adds the infidelity ε²/6 to an sx, and a phase ε adds 3ε²/20 to a CZ."""
    if not quantity.endswith("_error"):
        return errors.value(quantity, site)
    target = fake_device(DEVICE).target
    seconds = target[quantity.removesuffix("_error")][site].duration
    limit = coherence_limit(seconds, [decay_rates(*lifetimes(target, qubit, errors)) for qubit in site])
    is_sx = quantity == "sx_error"
    coherent = (
        errors.value("sx_angle", site) ** 2 / 6 if is_sx else 0.15 * errors.value("cz_phase", site) ** 2
    )
    return max(errors.value(quantity, site), limit) + coherent


def with_truth(table: pd.DataFrame, errors: Planted) -> pd.DataFrame:
    """The rows of the five quantities that were measured, with the columns ``truth`` and ``is_healthy``."""
    table = table[table.quantity.isin(QUANTITIES) & (table.shots > 0)]
    sites = list(map(site_named, table.qubits))
    truths = [true_value(errors, name, site) for name, site in zip(table.quantity, sites, strict=True)]
    bad = {
        site for name, site, truth in zip(table.quantity, sites, truths, strict=True) if is_bad(name, truth)
    }
    is_healthy = [bad.isdisjoint([site, site[:1], site[1:]]) for site in sites]
    return table.assign(truth=truths, is_healthy=is_healthy)


def accuracy(limits: Limits, case: str, seeds: int) -> None:
    tables = []
    for seed in range(seeds):
        with TemporaryDirectory() as folder:
            result = calib_hw.run(job(CASES[case] | {"seed": seed}), folder)
            tables.append(with_truth(result.signal.table, errors_met(folder)))
    table = pd.concat(tables)
    for name, rows in table[table.is_healthy].groupby("quantity", sort=False):
        good = rows[rows.ok]
        squares = (good.value / good.truth - 1) ** 2
        rms = np.sqrt(squares.mean())
        covered = good.truth.between(good.low, good.high)
        print_row(
            case,
            name,
            f"{rows.shots.max():,}",
            len(rows),
            f"{rows.ok.mean():.1%}",
            f"{rms:.1%}",
            f"{covered.mean():.1%}",
        )
        if case == MOSTLY_COHERENT:
            continue
        limits.share_at_least(f"{case}, {name}: ok", len(good), len(rows), 0.97)
        limits.between(f"{case}, {name}: covers", covered.mean(), 0.92, 0.98, stderr=covered.sem())
        if name in MOST_ERROR:
            limits.at_most(
                f"{case}, {name}: RMS error", rms, MOST_ERROR[name], stderr=squares.sem() / (2 * rms)
            )


def mirrored_ghz() -> QuantumCircuit:
    """A GHZ state that is made along a line and undone, so that every qubit should read 0."""
    half = QuantumCircuit(LINE)
    half.h(0)
    half.cx(range(LINE - 1), range(1, LINE))
    circuit = half.copy()
    circuit.barrier()
    circuit.compose(half.inverse(), inplace=True)
    circuit.measure_all()
    return circuit


def fidelity(compiled: QuantumCircuit, device: BackendV2) -> float:
    sampler = BackendSamplerV2(backend=device, options={"seed_simulator": 0})
    [result] = sampler.run([compiled], shots=SHOTS).result()
    return result.data.meas.get_int_counts().get(0, 0) / SHOTS


def faults(limits: Limits, seed: int) -> None:
    """Five faults on the line that Qiskit chooses from the snapshot, each at a place that the seed draws."""
    snapshot = fake_device(DEVICE)
    blind = transpile(mirrored_ghz(), snapshot, optimization_level=2, seed_transpiler=seed)
    line = blind.layout.final_index_layout()
    places = np.random.default_rng(seed).permutation(5) * 4
    if seed % 2:
        # The dead coupler is then on the qubit with the short T1, and the weak one on that with the short T2.
        places[3:] = places[:2]
    names = [
        site_name(line[place : place + width]) for place, width in zip(places, (1, 1, 1, 2, 2), strict=True)
    ]
    planted = {
        "t1": {names[0]: "25 us"},
        "t2": {names[1]: "20 us"},
        "readout": {names[2]: 0.5},
        "cz_error": {names[3]: 0.75, names[4]: 0.015},
    }
    with TemporaryDirectory() as folder:
        result = calib_hw.run(job({"planted": planted, "seed": seed}), folder)
        measured = calib_hw.measured_device(folder)
    named = set(result.signal.named.query("is_news").qubits)
    informed = transpile(mirrored_ghz(), measured, optimization_level=2, seed_transpiler=seed)
    used = {site_name([informed.find_bit(bit).index for bit in step.qubits]) for step in informed.data}
    device = fake_device(DEVICE, planted=planted)
    before, after = fidelity(blind, device), fidelity(informed, device)
    false_names = sorted(named - set(names))
    print_row(
        seed,
        len(named & set(names)),
        ", ".join(false_names) or "none",
        len(used & set(names)),
        before,
        after,
        fidelity(blind, fake_device(DEVICE, planted={})),
    )
    limits.require(f"Seed {seed}: all five faults are named", named >= set(names))
    limits.at_most(f"Seed {seed}: false names", len(false_names), 1)
    limits.require(f"Seed {seed}: transpile avoids them", used.isdisjoint(names))
    dead = [measured.target["measure"][site_named(names[2])], measured.target["cz"][site_named(names[3])]]
    limits.at_least(f"Seed {seed}: the least error of a dead part", min(part.error for part in dead), 0.4)


def main(argv: Sequence[str] | None = None) -> int:
    parser = study_parser(__doc__, quick="one survey for each row, not two")
    parser.add_argument("--seeds", type=int, default=2, help="the surveys for each row")
    options = parser.parse_args(argv)
    seeds = 1 if options.quick else options.seeds
    os.environ[VERDICT_ONLY] = "1"
    logging.getLogger("calib_hw.jobs.measured_device").setLevel(logging.ERROR)
    limits = Limits()
    with TemporaryDirectory() as folder:
        cost = calib_hw.plan(job({}), folder).summary()
    print(f"One survey of {DEVICE}: {cost['shots']:,} shots, and {cost['qpu_seconds']:g} QPU seconds.")
    limits.at_most("QPU seconds", cost["qpu_seconds"], MOST_QPU_SECONDS)
    limits.at_most("Jobs", len(cost["on_device"]), 1)
    print_header("Device", "Quantity", "Shots", "Healthy parts", "Ok", "RMS error", "Covers")
    for case in CASES:
        accuracy(limits, case, seeds)
    print_header(
        "Seed",
        "Faults named",
        "False names",
        "Faults used",
        "From the snapshot",
        "From the survey",
        "With no fault",
    )
    for seed in range(seeds):
        faults(limits, seed)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
