"""Whether the values that a Fisher job calls lower bounds are so on noisy devices, and how tight they are.

Every count is simulated under a fake device's reported errors. A bound is too high if its whole 95% interval
lies above the exact F of the sensor on its own qubits, which may happen in 2.5% of runs.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.providers import BackendV2
from qiskit_ibm_runtime.fake_provider import FakeProviderForBackendV2
from scipy.stats import sem

from calib_hw import InputError
from calib_hw.circuits import Sensor, build_sensor, fake_device
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from scripts.validation.measured_fisher import Score
from tests.stand_in.fisher_trials import Trials

BOUNDS = ["sweep", "bell_test", "swap_test"]
DEVICES = ("fake_torino", "fake_fez", "fake_brisbane")
# The least share of the exact F that each value reaches, on the worst of those devices.
SHARES = {
    "sweep": 0.80,
    "sweep.mitigated": 0.91,
    "bell_test": 0.56,
    "bell_test.mitigated": 0.62,
    "swap_test": 0.26,
    "swap_test.mitigated": 0.27,
}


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
        for name, measurement in trials.run(seed).values.items():
            if measurement.kind == "lower bound":
                yield name, bool(measurement.low.item() > exact)


def worst_beside_best(device: BackendV2) -> list[int]:
    """The coupled qubits that differ most in T2, the worse first."""
    t2 = [properties.t2 or np.nan for properties in device.target.qubit_properties]
    pairs = [pair[::order] for pair in device.coupling_map.get_edges() for order in (1, -1)]
    return list(pairs[np.nanargmin([t2[first] / t2[second] for first, second in pairs])])


def on_every_device(limits: Limits, devices: Sequence[BackendV2], runs: int) -> None:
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
    print(*refused, f"\n{len(devices)} devices", sep="\n")
    print_header("Value", "Runs", "Too high")
    for name, count in total.items():
        print_row(f"`{name}`", f"{count:,}", f"{wrong[name] / count:.1%}")
        limits.share_at_most(f"`{name}` too high", wrong[name], count, 0.025)


def tightness(limits: Limits, devices: Sequence[str], probes: Sequence[str], runs: int) -> None:
    """The mean value over the exact F. Coverage is of each value's own limit, taken from 10⁸ shots."""
    print_header("Device", "Probe", "Exact F", "Value", "Share of F", "Coverage, width")
    for device, probe, method in product(devices, probes, BOUNDS):
        trials = Trials(build_sensor(probe, qubits=4), fake_device(device), methods=method)
        [[exact]] = trials.references.exact["noisy"]
        results = [*map(trials.run, range(runs))]
        for key, converged in trials.run(runs, scale=10**4).values.items():
            measurements = [result.values[key] for result in results]
            shares = np.array([measurement.value.item() for measurement in measurements]) / exact
            score = Score.of(measurements, converged.value)
            print_row(device, probe, f"{exact:.2f}", f"`{key}`", f"{shares.mean():.1%}", score)
            name = f"`{key}`, {probe} on {device}: share of F"
            limits.between(name, shares.mean(), SHARES[key], 1, stderr=sem(shares))


def main(argv: Sequence[str] | None = None) -> int:
    parser = study_parser(__doc__, quick="one device for each table, and fewer runs")
    parser.add_argument("--only", choices=["devices", "tightness"], help="one of the two tables")
    options = parser.parse_args(argv)
    limits = Limits()
    if options.only != "devices":
        if options.quick:
            tightness(limits, DEVICES[:1], ["ghz"], runs=10)
        else:
            tightness(limits, DEVICES, ["ghz", "twin_fock"], runs=50)
    if options.only != "tightness":
        if options.quick:
            on_every_device(limits, [fake_device("fake_manila")], runs=20)
        else:
            devices = FakeProviderForBackendV2().backends()
            on_every_device(limits, [device for device in devices if device.num_qubits >= 5], runs=2)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
