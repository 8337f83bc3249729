"""Calibrate on public sweeps from real devices, and test on rows that the calibration never saw.

The folder holds ``ibm-bell-ramsey`` and ``ibm-ghz3-bell-job`` (Earl Decker, MIT), ``ibm-quito-10shot``
(Lewandowska, Jałowiecki, Krawiec and Pawela, Apache-2.0) and ``quera-blockade-rabi`` (QuEra Computing,
Apache-2.0), each with its counts as ``counts*.csv``.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import calib_hw
from calib_hw import Dataset, calibrate
from scripts.validation.limits import SKIPPED, Limits, print_header, print_row, study_parser

BELL_RANGE, RABI_RANGE = (0.10, 3.24), (1.17, 2.31)
DATA = Path(__file__).parents[3] / "shared" / "data"
# The sweeps that have repeats, each with a range that it identifies.
REPEATED = {
    "ibm-bell-ramsey/counts.csv": BELL_RANGE,
    "ibm-ghz3-bell-job/counts-bell.csv": (0.0, 1.5),
    "quera-blockade-rabi/counts.csv": RABI_RANGE,
}
FOLDERS = ("ibm-bell-ramsey", "ibm-ghz3-bell-job", "ibm-quito-10shot", "quera-blockade-rabi")


def read_sweep(file: Path) -> Dataset:
    with tempfile.TemporaryDirectory() as folder:
        calib_hw.import_counts([file], Path(folder) / "run")
        return calib_hw.load(Path(folder) / "run")


def bell_errors(data: Dataset, method: str, *, leave_angle_out: bool) -> float:
    """The RMS error on repeats 10-18 at θ in (0.5, 2.9), calibrated on repeats 0-9."""
    early = np.array(data.shard_labels).astype(int) < 10
    training = data.select_shards(np.flatnonzero(early))
    calibration, errors = calibrate(training, method, BELL_RANGE), []
    for point in np.flatnonzero((data.theta > 0.5) & (data.theta < 2.9)):
        if leave_angle_out:
            others = np.arange(len(data.theta)) != point
            without = replace(
                training, theta=training.theta[others], shard_counts=training.shard_counts[:, others]
            )
            calibration = calibrate(without, method, BELL_RANGE)
        errors.append(calibration.estimate(data.shard_counts[~early, point]).theta - data.theta[point])
    return float(np.sqrt(np.mean(np.square(errors))))


def leave_one_repeat_out(
    data: Dataset, method: str, theta_range: tuple[float, float] | None
) -> tuple[float, float, float]:
    """Over the rows inside the range: the share covered, the mean width, and the share flagged."""
    rows = []
    for held, counts in enumerate(data.shard_counts):
        others = [shard for shard in range(len(data.shard_counts)) if shard != held]
        calibration = calibrate(data.select_shards(others), method, theta_range, wander=False)
        low, high = calibration.theta_range
        inside = (data.theta >= low) & (data.theta <= high) & counts.any(axis=1)
        estimate, theta = calibration.estimate(counts[inside]), data.theta[inside]
        covered = (estimate.low <= theta) & (theta <= estimate.high)
        rows.append([covered, estimate.high - estimate.low, estimate.flagged])
    return tuple(np.hstack(rows).mean(axis=1))


def later_repeats(
    data: Dataset, method: str, theta_range: tuple[float, float], *, wander: bool
) -> np.ndarray:
    """The errors, coverage, flags and widths (4, n) of the later repeats' rows in the middle four fifths of
    the range, by a calibration on the earlier half."""
    order = np.argsort(np.array(data.shard_labels).astype(int))
    early, late = np.array_split(order, 2)
    calibration = calibrate(data.select_shards(early), method, theta_range, wander=wander)
    central = np.abs(data.theta - np.mean(theta_range)) < 0.4 * np.ptp(theta_range)
    repeat, point = np.nonzero(data.shard_counts[late].any(axis=2) & central)
    estimate, theta = calibration.estimate(data.shard_counts[late[repeat], point]), data.theta[point]
    covered = (estimate.low <= theta) & (theta <= estimate.high)
    return np.array([estimate.theta - theta, covered, estimate.flagged, estimate.high - estimate.low])


def main(argv: Sequence[str] | None = None) -> int:
    parser = study_parser(__doc__, quick="the MLE in place of the network")
    parser.add_argument("folder", type=Path, nargs="?", default=DATA, help="the folder of sweeps")
    options = parser.parse_args(argv)
    if not all((options.folder / name).is_dir() for name in FOLDERS):
        print(f"Skipped: {options.folder} does not hold {', '.join(FOLDERS)}.")
        return SKIPPED
    method = "mle" if options.quick else "mlp"
    sweeps = {
        f"{file.parent.name}/{file.name}": read_sweep(file)
        for name in FOLDERS
        for file in sorted((options.folder / name).glob("counts*.csv"))
    }
    limits = Limits()

    print_header("Sweep", "Model chosen", "Range chosen", "Peak F", "Dispersion")
    for name, data in sweeps.items():
        calibration = calibrate(data, method)
        response, (low, high) = calibration.response, calibration.theta_range
        theta = np.linspace(low, high, 201)
        peak = theta[(response.fisher(theta) - 2 * response.fisher_stderr(theta)).argmax()]
        fisher = f"{response.fisher(peak):.3f} ± {response.fisher_stderr(peak):.3f}"
        print_row(
            name, response.description, f"{low:.2f} to {high:.2f}", fisher, f"{response.dispersion:.1f}"
        )

    print_header("Leaving out one repeat", "Range", "Covered", "Mean width", "Flagged")
    for name, named in (("ibm-bell-ramsey", BELL_RANGE), ("quera-blockade-rabi", RABI_RANGE)):
        for theta_range in (named,) if options.quick else (named, None):
            covered, width, flagged = leave_one_repeat_out(sweeps[f"{name}/counts.csv"], method, theta_range)
            chosen = theta_range or "chosen"
            print_row(name, chosen, f"{covered:.1%}", f"{width:.3f}", f"{flagged:.1%}")
            limits.at_least(f"{name}, range {chosen}: covered", covered, 0.9)
            limits.at_most(f"{name}, range {chosen}: flagged", flagged, 0.02)

    print_header("Later repeats of", "Wander", "Rows", "RMS error", "Covered", "Mean width", "Flagged")
    for name, theta_range in REPEATED.items():
        for wander in (False, True):
            errors, covered, flagged, widths = later_repeats(sweeps[name], method, theta_range, wander=wander)
            error, width = f"{np.sqrt(np.mean(errors**2)):.4f}", f"{widths.mean():.3f}"
            print_row(
                name,
                "on" if wander else "off",
                len(errors),
                error,
                f"{covered.mean():.0%}",
                width,
                f"{flagged.mean():.0%}",
            )
        limits.share_at_least(f"{name}: later repeats covered", int(covered.sum()), len(covered), 0.9)
    bell = sweeps["ibm-bell-ramsey/counts.csv"]
    on_grid, off_grid = (bell_errors(bell, method, leave_angle_out=out) for out in (False, True))
    print(
        f"\nibm-bell-ramsey, repeats 10-18 from repeats 0-9: RMS error {on_grid:.4f} rad, and {off_grid:.4f} "
        "with the tested angle left out too."
    )
    limits.at_most("ibm-bell-ramsey: RMS error, rad", max(on_grid, off_grid), 0.02)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
