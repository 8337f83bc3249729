"""What a report says of a probe that sensed a signal: its sensitivity, its gain, and its two sweeps."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from calib_hw.kinds.signal.counts_page import counts_section
from calib_hw.kinds.signal.methods import PROBE_METHOD
from calib_hw.kinds.signal.page import signal_sections
from calib_hw.kinds.signal.verdict import WORDS, amount, error, signal_verdict
from calib_hw.kinds.sweep.sensor_figures import outcome_label
from calib_hw.likelihood.likelihood import Z_95
from calib_hw.report.page import Section
from calib_hw.report.style import BLACK, BLUE, GREY, add_legend, new_figure
from calib_hw.signals.probe.phases import CalibratedProbe
from calib_hw.signals.probe.result import ProbeResult
from calib_hw.verdict import Row, Verdict
from calib_hw.wording import counted, listed, with_error


def probe_verdict(result: ProbeResult) -> Verdict:
    found, [qubits], shared = result.table.iloc[0], result.signal.targets, signal_verdict(result)
    outcome = (
        f"a mean {WORDS[found.quantity]} of {amount(found)}" if found.ok else "no value that can be trusted"
    )
    search = [each.shots for each in result.rounds if not each.is_reading]
    rows = [
        Row(f"Mean {WORDS[found.quantity]}", amount(found), shared.rows[0].meaning),
        Row(
            "Shots",
            f"{sum(search):,}",
            f"in {counted(len(search), 'round')}, those of the calibration included",
        ),
    ]
    for name, own in result.sensitivity.iterrows():
        label = "Probe's sensitivity" if name == "probe" else "Unentangled qubits'"
        length = (
            f"a wait of {own.length:.3g} µs" if found.unit == "Hz" else counted(int(own.length), "repetition")
        )
        per_second = f"{error(own.per_root_second, found.unit)} in one QPU second, with {length}"
        rows.append(Row(label, f"{error(own.per_shot, found.unit)} in one shot", per_second))
    headline = (
        f"The probe on {'qubits' if len(qubits) > 1 else 'qubit'} {listed(qubits, 12)} finds {outcome}."
    )
    notes = (*_gain_sentence(result), *[found.reason] * (not found.ok), *shared.notes[not found.ok :])
    return Verdict(headline, (*rows, *shared.rows[2:]), notes)


def _gain_sentence(result: ProbeResult) -> Iterator[str]:
    if not (gain := result.gain):
        return
    times = with_error(gain.value, gain.stderr)
    need = f"Unentangled qubits need {times} times its QPU time for the same precision."
    if gain.significant:
        yield (
            f"The probe helps here. {need} This does not count the shots that calibrate the probe, and the "
            "unentangled qubits might do better with a larger 'longest'."
        )
    elif np.log(gain.value) < -Z_95 * gain.relative_error:
        yield f"Entanglement does not help here: the probe is the worse sensor. {need} Leave out [sensor]."
    else:
        yield f"Entanglement does not help measurably here: the probe is about as good. {need}"


def probe_sections(result: ProbeResult) -> Iterator[Section]:
    yield from signal_sections(result, None)
    if result.sensor:
        text = (
            f"{PROBE_METHOD} Dots are the counts, with their standard errors. The signal moves the fringe "
            "along θ, and the decay while it acts lowers the fringe."
        )
        yield Section("The probe's calibration", [text], {"probe_sweeps": _sweeps_figure(result.sensor)})
    yield counts_section(result.unentangled, "The same qubits, unentangled")


def _sweeps_figure(sensor: CalibratedProbe) -> Figure:
    figure, axes = new_figure()
    fine = np.linspace(0, 2 * np.pi, 100 * sensor.qubits)
    column = int(sensor.reference_response.probabilities(fine).var(axis=0).argmax())
    for label, data, response, colour in (
        ("without the signal", sensor.reference, sensor.reference_response, GREY),
        ("with the signal", sensor.sweep, sensor.calibration.response, BLUE),
    ):
        data = data.measured()
        shares = data.counts[:, column] / data.shots
        errors = np.sqrt((shares * (1 - shares) + 0.25 / data.shots) / data.shots)
        dots = {"markersize": 3, "linewidth": 0.8}
        axes.dots(data.theta, shares, errors, color=colour, label=f"_counts: {label}", **dots)
        axes.line(fine, response.probabilities(fine)[:, column], color=colour, label=label)
    axes.rule(
        "x", sensor.best_angle, color=BLACK, linestyle=":", linewidth=1, label="best angle for a reading"
    )
    axes.set(
        xlabel="Programmed θ (rad)",
        ylabel=f"Probability of the outcome '{outcome_label(sensor.sweep, column)}'",
        ylim=(0, None),
    )
    add_legend(figure)
    return figure
