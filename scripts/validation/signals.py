"""The error and the coverage of signal jobs on the planted qubit, and on qubits that misbehave.

Every repetition draws a new truth: within ±1 MHz, within ±0.3 rad, or a T1 of 150 µs. Coverage is among the
results that are marked ok, and a result is wrong if it is ok and over 8 standard errors off.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from tests.stand_in.planted_qubit import TURN, Qubit, measure, signal_of

_POOR_READOUT = {"flips": (0.1, 0.1)}


@dataclass(frozen=True)
class Case:
    """``faults`` changes the qubit, and ``drift`` is the signal's RMS step from one round to the next."""

    quantity: str
    shots: int
    limits: dict = field(default_factory=dict)
    faults: Callable[[Generator], dict] = lambda _: {}
    drift: float = 0


CASES = {
    "accuracy": {
        "sx_angle, 25 gates": Case("sx_angle", 14_000, {"longest": 25}),
        "sx_angle": Case("sx_angle", 14_000),
        "detuning, 49 µs": Case("detuning", 25_000, {"longest": 49}),
        "detuning": Case("detuning", 20_000),
        "t1": Case("t1", 15_000),
        "zz": Case("zz", 20_000),
        "cz_phase": Case("cz_phase", 20_000),
    },
    "budgets": {
        "detuning, 1,000 shots": Case("detuning", 1_000),
        "detuning, 2,500 shots": Case("detuning", 2_500),
        "detuning, a million shots": Case("detuning", 1_000_000),
        "detuning, one round": Case("detuning", 20_000, {"rounds": 1}),
        "detuning, to 50 Hz": Case("detuning", 1_000_000, {"precision": 50}),
        "sx_angle, 2,500 shots": Case("sx_angle", 2_500),
        "sx_angle, one round": Case("sx_angle", 14_000, {"rounds": 1}),
        "sx_angle, 2,048 gates": Case("sx_angle", 14_000, {"longest": 2048}),
        "t1, one round": Case("t1", 15_000, {"rounds": 1}),
        "t1 of 5 to 500 µs": Case("t1", 15_000, faults=lambda rng: {"t1": 5 * 100 ** rng.random()}),
        "zz of up to 5 kHz": Case("zz", 20_000, faults=lambda rng: {"zz": rng.uniform(0, 5e3), "t1": 60}),
    },
    "mess": {
        "drift of 100 Hz a round": Case("detuning", 20_000, drift=100),
        "drift of 500 Hz a round": Case("detuning", 20_000, drift=500),
        "drift of 5 kHz a round": Case("detuning", 20_000, drift=5_000),
        "sx_angle drifts 1e-4 a round": Case("sx_angle", 14_000, drift=1e-4),
        "Gaussian decay": Case("detuning", 20_000, faults=lambda _: {"gaussian": True}),
        "T2* of 3 to 300 µs": Case("detuning", 20_000, faults=lambda rng: {"t2": 3 * 100 ** rng.random()}),
        "two tones, 1 to 100 kHz apart": Case(
            "detuning", 20_000, faults=lambda rng: {"splitting": 1e3 * 100 ** rng.random()}
        ),
        "tones of 70% and 30%, 5 kHz apart": Case(
            "detuning", 20_000, faults=lambda _: {"splitting": 5e3, "lower_tone": 0.7}
        ),
        "t1 switches between 50 and 200 µs": Case(
            "t1", 15_000, faults=lambda _: {"t1": 100, "t1_mix": (0.5, 2)}
        ),
        "zz of up to 10 kHz, T1 of 40 µs, 8% readout error": Case(
            "zz",
            20_000,
            faults=lambda rng: {"zz": rng.uniform(1e3, 1e4), "t1": 40, "t2": 60, "flips": (0.08, 0.08)},
        ),
        "detuning acts during sx": Case("detuning", 20_000, faults=lambda _: {"in_gates": True}),
        "sx_angle, detuned to 1 MHz": Case(
            "sx_angle", 14_000, faults=lambda rng: {"in_gates": True, "detuning": rng.uniform(-1e6, 1e6)}
        ),
        "detuning, 10% readout error": Case("detuning", 20_000, faults=lambda _: _POOR_READOUT),
        "sx_angle, 10% readout error": Case("sx_angle", 14_000, faults=lambda _: _POOR_READOUT),
        "t1, 10% readout error": Case("t1", 15_000, faults=lambda _: _POOR_READOUT),
        "detuning of 3 to 20 MHz": Case(
            "detuning", 20_000, faults=lambda rng: {"detuning": rng.uniform(3e6, 2e7)}
        ),
        "detuning, dead qubit": Case("detuning", 20_000, faults=lambda rng: _dead(rng)),
        "sx_angle, dead qubit": Case("sx_angle", 14_000, faults=lambda rng: _dead(rng)),
        "t1, dead qubit": Case("t1", 15_000, faults=lambda rng: _dead(rng)),
    },
}


def _dead(rng: Generator) -> dict:
    ones = rng.choice([0.001, 0.02, 0.5, 0.98])
    return {"flips": (ones, 1 - ones)}


def trial(case: Case, rng: Generator) -> dict[str, tuple]:
    """For each output: its value, the truth, and the shots. A drifting truth is its mean over the shots."""
    drawn = {"detuning": 1e6, "zz": 1e6, "sx_angle": 0.3, "cz_phase": 0.3}.get(case.quantity)
    planted = {case.quantity: rng.uniform(-drawn, drawn)} if drawn else {}
    qubit = Qubit(**planted | {"phases": tuple(rng.uniform(-np.pi, np.pi, 2))} | case.faults(rng))
    path = getattr(qubit, case.quantity) + np.r_[0, rng.normal(0, case.drift, 9).cumsum()]
    signal = signal_of(case.quantity, case.shots, **case.limits)
    run = measure(signal, lambda done: replace(qubit, **{case.quantity: path[done]}), rng)
    shots, times = [each.shots for each in run.rounds], np.geomspace(0.1, 3_000, 20_000)
    excited = np.mean([np.exp(-times / (qubit.t1 * each)) for each in qubit.t1_mix], axis=0)
    truths = {
        case.quantity: np.average(path[: len(shots)], weights=shots),
        "t1": 1e-6 * times[np.argmax(excited < 1 / np.e)],
        "t2_star": 1e-6 * times[np.argmax(abs(qubit.envelope(times)) < 1 / np.e)],
        "first_phase": qubit.phases[0],
        "second_phase": qubit.phases[1],
    }
    values = run.readings[0][0].values
    for name in {"first_phase", "second_phase"} & values.keys():
        # A truth near π may be reported near −π.
        truths[name] += TURN * np.round((values[name].value - truths[name]) / TURN)
    return {name: (value, truths[name], sum(shots)) for name, value in values.items()}


def summary(case: Case, repetitions: int, seed: int) -> dict[str, dict[str, float]]:
    rng = np.random.default_rng(seed)
    trials, found = [trial(case, rng) for _ in range(repetitions)], {}
    for name in trials[0]:
        ok = [each[name] for each in trials if each[name][0].ok]
        errors = np.array([value.value - truth for value, truth, _ in ok])
        found[name] = {
            "ok": len(ok) / repetitions,
            "rms": np.sqrt(np.mean(errors**2)) if ok else np.nan,
            "covered": np.mean([value.low <= truth <= value.high for value, truth, _ in ok] or np.nan),
            "wrong": sum(abs(errors) > [8 * value.stderr for value, *_ in ok]),
            "shots": np.mean([each[name][2] for each in trials]),
        }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--repetitions", type=int, default=500)
    parser.add_argument("--only", default="", help="Cases whose name holds this text.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Case | Value | Shots | Marked ok | RMS error | Covered | Wrong |\n|---|---|--:|--:|--:|--:|--:|")
    for label, case in (
        item for part in options.parts for item in CASES[part].items() if options.only in item[0]
    ):
        for name, row in summary(case, options.repetitions, options.seed).items():
            figures = "{shots:,.0f} | {ok:.1%} | {rms:.3g} | {covered:.1%} | {wrong}".format(**row)
            print(f"| {label} | `{name}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
