"""Whether the values that a Fisher job calls lower bounds are so on noisy devices, and how tight they are.

Every count is simulated under a fake device's reported errors. A bound is too high if its whole 95% interval
lies above the exact F of the sensor on its own qubits, which may happen in 2.5% of runs.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.providers import BackendV2
from qiskit_ibm_runtime.fake_provider import FakeProviderForBackendV2

from calib_hw import InputError
from calib_hw.circuits import Sensor, build_sensor, fake_device
from scripts.validation.measured_fisher import Score
from tests.stand_in.fisher_trials import Trials

BOUNDS = ["sweep", "bell_test", "swap_test"]
DEVICES = ("fake_torino", "fake_fez", "fake_brisbane")


def waiting_qubit(microseconds: float, *, decay: str) -> Sensor:
    """A qubit that waits before it is turned: in |+⟩, where T2 acts, or in |1⟩, where T1 does."""
    circuit, theta = QuantumCircuit(1), Parameter("theta")
    circuit.h(0) if decay == "T2" else circuit.x(0)
    circuit.delay(microseconds, 0, unit="us")
    circuit.ry(theta, 0)
    return build_sensor(circuit)


def too_high(trials: Trials, runs: int) -> Iterator[tuple[str, bool]]:
    [[exact]] = trials.references.exact["noisy"]
    for seed in range(runs):
        for name, found in trials.run(seed).values.items():
            if found.kind == "lower bound":
                yield name, bool(found.low.item() > exact)


def worst_beside_best(device: BackendV2) -> list[int]:
    """The coupled qubits that differ most in T2, the worse first."""
    t2 = [properties.t2 or np.nan for properties in device.target.qubit_properties]
    pairs = [pair[::order] for pair in device.coupling_map.get_edges() for order in (1, -1)]
    return list(pairs[np.nanargmin([t2[first] / t2[second] for first, second in pairs])])


def on_every_device(devices: Sequence[BackendV2], runs: int) -> None:
    total, wrong, refused = Counter[str](), Counter[str](), []
    for device in devices:
        cases = {
            "GHZ 2": (build_sensor("ghz", qubits=2), [*BOUNDS, "parameter_shift", "randomised"], False),
            "T2 wait": (waiting_qubit(40, decay="T2"), BOUNDS, False),
            "T1 wait": (waiting_qubit(20, decay="T1"), BOUNDS[1:], False),
            "T2 wait, unequal pair": (waiting_qubit(15, decay="T2"), ["bell_test"], True),
            "T1 wait, unequal pair": (waiting_qubit(15, decay="T1"), ["bell_test"], True),
        }
        for case, (sensor, methods, unequal) in cases.items():
            try:
                qubits = worst_beside_best(device) if unequal else None
                trials = Trials(sensor, device, qubits=qubits, methods=methods, at=0.9, samples=20)
            except InputError as error:
                refused.append(f"{device.name}, {case}: {error}")
                continue
            for name, high in too_high(trials, runs):
                total[name] += 1
                wrong[name] += high
                if high:
                    print(f"Too high: {name}, {case}, {device.name}", flush=True)
    print(*refused, f"\n{len(devices)} devices\n\n| Value | Runs | Too high |\n|---|--:|--:|", sep="\n")
    for name, count in total.items():
        print(f"| `{name}` | {count:,} | {wrong[name] / count:.1%} |")


def tightness(runs: int) -> None:
    """The mean value over the exact F. Coverage is of each value's own limit, taken from 10⁸ shots."""
    print("\n| Device | Probe | Exact F | Value | Share of F | Coverage, width |\n|---|---|--:|---|--:|--:|")
    for name in DEVICES:
        for probe in ("ghz", "twin_fock"):
            for method in BOUNDS:
                trials = Trials(build_sensor(probe, qubits=4), fake_device(name), methods=method)
                [[exact]], results = trials.references.exact["noisy"], [*map(trials.run, range(runs))]
                for key, limit in trials.run(runs, scale=10**4).values.items():
                    found = [result.values[key] for result in results]
                    share, score = (
                        np.mean([each.value for each in found]) / exact,
                        Score.of(found, limit.value),
                    )
                    print(f"| {name} | {probe} | {exact:.2f} | `{key}` | {share:.1%} | {score} |", flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["devices", "tightness"], help="one of the two tables")
    only = parser.parse_args(argv).only
    if only != "devices":
        tightness(runs=50)
    if only != "tightness":
        on_every_device([each for each in FakeProviderForBackendV2().backends() if each.num_qubits >= 5], 2)


if __name__ == "__main__":
    main()
