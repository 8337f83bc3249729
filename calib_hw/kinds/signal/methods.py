"""What the methods paragraph says of a signal job."""

from calib_hw.data.signal import target_noun
from calib_hw.report.methods.paragraph import Description
from calib_hw.report.methods.sentences import on_probe
from calib_hw.report.provenance import Provenance
from calib_hw.signals.result import MIRRORED, SignalResult
from calib_hw.signals.scans import Scan
from calib_hw.wording import counted

_SEQUENCES = {
    "detuning": "The detuning δ is defined so that a wait t acts as "
    "RZ(+2πδt). It was measured by Ramsey sequences, whose fringe falls to 1/e in the time T2*.",
    "t1": "T1 was measured by exciting the qubit, waiting, and reading it.",
    "zz": "The ZZ shift ζ is defined so that |11⟩ gains the phase −2πζt in a wait t. It was measured by "
    "an echo that flips both qubits, keeping the shots in which the second was still excited.",
    "sx_angle": "The gate sx acts as RX(π/2 + ε), and ε was measured by repeating it. A second sequence, "
    "with an RZ(π/2) after each gate, measured the tilt of its axis, for which ε is corrected.",
    "cz_phase": "The conditional phase of the CZ gate is π + ε, and ε was measured by repeating the gate "
    "within a Ramsey sequence on one qubit, keeping the shots in which the other was read as it was "
    "prepared.",
    "phase": "The phase γ of a circuit that acts as RZ(γ) on its first qubit was measured by repeating it "
    "within a Ramsey sequence on that qubit.",
}
_SENSED_BY_PROBE = {
    "detuning": "The detuning δ is defined so that a wait t acts as RZ(+2πδt). "
    "A probe sensed its mean over the probe's qubits, which includes any ZZ shifts among them.",
    "phase": "A probe sensed the mean phase γ of a circuit that acts as RZ(γ), repeated on each of its "
    "qubits.",
}
PROBE_METHOD = (
    "The probe was calibrated with the signal acting, by sweeping a programmed angle beside it. The same "
    "sweep without the signal gave the zero of the phase, and Ramsey sequences on the same qubits, "
    "unentangled, chose among the probe's aliases."
)
_WITH_PROBE = {
    "selection": PROBE_METHOD,
    "readout": "No readout mitigation was applied, since the response is calibrated.",
    "estimator": "Readings were taken at the angle of greatest Fisher information, and estimated by the "
    "maximum of the likelihood under that calibration.",
    "intervals": "Values have 95% intervals of 1.96 standard errors, which include those of the calibration "
    "and of its zero; ± is one standard error.",
    "gain": "The gain is the probe's Fisher information about the signal per second of device time, over "
    "that of the same qubits unentangled, with their neighbours at rest and at their best length up to the "
    "probe's. It does not count the "
    "shots of the calibration.",
}
_DECAY = "exp(−(x/T)^k)"
_CURVES = {
    "ramsey": f"b + a {_DECAY} cos(2πfx + φ₀ − φ) of the length x and the analysis phase φ, with the offset "
    "b, amplitude a, decay T, frequency f and phase φ₀ unknown",
    "rabi": f"b + a {_DECAY} (c + (1 − c) cos 2πfx) of the number of gates x, with the offset b, amplitude "
    "a, decay T, frequency f and axial share c unknown",
    "decay": f"b + a {_DECAY} of the wait x, with the offset b, amplitude a and time T unknown",
}


def signal_description(provenance: Provenance, result: SignalResult) -> Description:
    signal, search = result.signal, [each.shots for each in result.rounds if not each.is_reading]
    scan, noun = next(iter(result.quantity.scans.values())), target_noun(signal.targets[0])
    length = f"a wait of {signal.longest:g} µs" if scan.waits else f"{signal.longest:g} repetitions"
    sentences = dict(_WITH_PROBE) if signal.probe else _on_search(scan, len(search), len(signal.groups))
    particulars = {"selection": f"The search took {sum(search):,} shots on each {noun}, with up to {length}."}
    if signal.probe:
        particulars = {"selection": f"The signal acted on the probe for {length}."}
        if len(result.rounds) == 1:
            sentences["estimator"] = (
                "The value is the shift between the two sweeps, by weighted least squares."
            )
    if readings := [each.shots for each in result.rounds if each.is_reading]:
        sentences["analysis"] = (
            "Each later reading was analysed by itself. A step between readings counts as a jump if it "
            "exceeds what their errors and a random walk allow, at a false-alarm rate of 0.1% for the "
            "series. The Allan deviation is the overlapping one."
        )
        particulars["analysis"] = (
            f"There were {counted(len(readings), 'reading')} of about {readings[-1]:,} shots, planned "
            f"{signal.every / 60:g} minutes apart."
        )
    sequence = (_SENSED_BY_PROBE if signal.probe else _SEQUENCES)[signal.quantity]
    if result.is_mirrored:
        sequence += f" {MIRRORED}"
    what = f"{sequence} {on_probe(provenance.job)}".strip()
    return Description(what, sentences, particulars)


def _on_search(scan: Scan, rounds: int, groups: int) -> dict[str, str]:
    choice = "All shots were taken in one round, on a ladder of lengths."
    if rounds > 1:
        choice = (
            f"The shots were taken in {rounds} rounds: first a ladder of lengths over the whole range, and "
            "then the circuits with the greatest Fisher information per second of device time, given the "
            "counts so far."
        )
    exponent = (
        "the exponent k was 1 unless the counts favoured another" if scan.waits else "the exponent k was 1"
    )
    return {
        "selection": choice + " Neighbouring qubits or pairs were measured apart." * (groups > 1),
        "readout": "No readout mitigation was applied, since the offset and the amplitude are fitted.",
        "estimator": f"The binomial likelihood of all rounds was maximised for the function "
        f"{_CURVES[scan.kind]}; {exponent}.",
        "intervals": "Values have 95% likelihood-ratio intervals, widened where the counts scatter beyond "
        "shot noise or the rounds disagree; ± is one standard error.",
    }
