"""What the methods paragraph says of a probe that sensed a signal."""

from calib_hw.kinds.probe.result import ProbeResult
from calib_hw.kinds.signal.methods import definition, longest, tracking_description
from calib_hw.report.methods.paragraph import Description
from calib_hw.report.methods.sentences import on_probe
from calib_hw.report.provenance import Provenance

SWEEPS = (
    "The probe was calibrated with the signal acting, by sweeping a programmed angle beside it. The same "
    "sweep without the signal gave the zero of the phase, and Ramsey sequences on the same qubits, "
    "unentangled, chose among the probe's aliases."
)


def probe_description(provenance: Provenance, result: ProbeResult) -> Description:
    estimator = "The value is the shift between the two sweeps, by weighted least squares."
    if result.readings:
        estimator += " A later reading is the maximum of the likelihood under that calibration."
    sentences = {
        "selection": SWEEPS,
        "readout": "No readout mitigation was applied, since the response is calibrated.",
        "estimator": estimator,
        "intervals": "Values have 95% intervals of 1.96 standard errors, which include those of the "
        "calibration and of its zero; ± is one standard error.",
    }
    if result.gain:
        sentences["gain"] = (
            "The gain compares the probe with the same qubits unentangled, per second of device time and "
            "without the shots of the calibration, as calib-hw's docs/methods.md describes."
        )
    sensed = "A probe sensed its mean over the probe's qubits, which includes any ZZ shifts among them."
    subject = f"{definition(result)} {sensed} {on_probe(provenance.job)}".strip()
    length = f"The signal acted on the probe for {longest(result)}."
    return Description(subject, sentences, {"selection": length}) + tracking_description(result)
