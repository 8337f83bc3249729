"""What the methods paragraph says of a signal job."""

from calib_hw.data.store.origin import Origin
from calib_hw.report.methods.paragraph import RunFacts
from calib_hw.report.methods.sentences import on_collection
from calib_hw.report.provenance import Provenance
from calib_hw.signals.result import SignalResult

_SEQUENCES = {
    "detuning": "The detuning δ is the qubit's frequency less its frame's, so that a wait t acts as "
    "RZ(−2πδt). It was measured by Ramsey sequences, whose fringe falls to 1/e in the time T2*.",
    "t1": "T1 was measured by exciting the qubit, waiting, and reading it.",
    "zz": "The ZZ shift is how far one qubit's frequency rises when the other is excited. It was measured by "
    "an echo that flips both qubits, keeping the shots in which the second was still excited.",
    "sx_angle": "The gate sx acts as RX(π/2 + ε), and ε was measured by repeating it. A second sequence, "
    "with an RZ(π/2) after each gate, measured the tilt of its axis, for which ε is corrected.",
    "cz_phase": "The conditional phase of the CZ gate is π + ε, and ε was measured by repeating the gate "
    "within a Ramsey sequence on one qubit, keeping the shots in which the other was read as it was "
    "prepared.",
    "phase": "The phase γ of a circuit that acts as RZ(γ) on its first qubit was measured by repeating it "
    "within a Ramsey sequence on that qubit.",
}
PROBE_METHOD = (
    "The probe was calibrated with the process in place, by sweeping a programmed angle beside it. The same "
    "sweep without the process gave the zero of the phase, and Ramsey sequences on the same qubits, "
    "unentangled, chose among the probe's aliases."
)
_WITH_PROBE = {
    "selection": PROBE_METHOD,
    "readout": "No readout mitigation was applied, since the response is calibrated.",
    "estimator": "Readings were taken at the angle of greatest Fisher information, and estimated by the "
    "maximum of the likelihood under that calibration.",
    "intervals": "Values have 95% intervals of 1.96 standard errors, which include those of the calibration "
    "and of its zero; ± is one standard error.",
}


def signal_facts(
    origin: Origin, provenance: Provenance, result: SignalResult, *, is_partial: bool
) -> RunFacts:
    signal, rounds = result.signal, sum(not each.is_reading for each in result.rounds)
    choice = "All shots were taken in one round, on a ladder of lengths."
    if rounds > 1:
        choice = (
            f"The shots were taken in {rounds} rounds: first a ladder of lengths over the whole range, and "
            f"then the circuits with the greatest Fisher information per second of device time, given the "
            f"counts so far."
        )
    fit = next((fit for own in result.readings for fit in own[0].fits.values() if fit), None)
    sentences = {
        "selection": choice + " Neighbouring qubits or pairs were measured apart." * (len(signal.groups) > 1),
        "readout": "No readout mitigation was applied, since the offset and the amplitude are fitted.",
        "estimator": f"The probability of an outcome was fitted as {fit.curve.model.equation}, by the "
        "maximum of the binomial likelihood over all rounds."
        if fit
        else "",
        "intervals": "Values have 95% likelihood-ratio intervals, widened where the counts scatter beyond "
        "shot noise or the rounds disagree; ± is one standard error.",
    }
    if len(result.rounds) > rounds:
        sentences["analysis"] = (
            "Each later reading was fitted by itself, with the shape of the fringe held at that of the first "
            "search, and the Allan deviation is the overlapping one."
        )
    sentences = dict(_WITH_PROBE) if signal.probe else sentences
    for topic, sentence in on_collection(origin, provenance, 0, is_partial):
        sentences[topic] = f"{sentences.get(topic, '')} {sentence}".strip()
    return RunFacts(origin, provenance, _SEQUENCES[signal.quantity], sentences)
