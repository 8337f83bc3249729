"""What the Sampler is given for one job: its pubs and its options."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit_ibm_runtime.options_models import SamplerOptions

from calib_hw.circuits.binding import bind, needs_binding
from calib_hw.circuits.size_limits import walk
from calib_hw.data.experiment import Experiment, Setting
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.shards import Order, randomizations

_SEQUENCES: dict[bool | str, str] = {"xpxm": "XpXm", "xy4": "XY4"}


def pubs_of(
    circuits: Mapping[str, QuantumCircuit], settings: Sequence[Setting], order: Order
) -> list[tuple[str, SamplerPub]]:
    """The job's pubs, each with its circuit's name. Their parameter sets follow `Order.rows`."""
    pubs = []
    for name, rows in order.rows(settings).items():
        circuit, values = circuits[name], [settings[row].values for row in rows]
        if circuit.parameters and not needs_binding(circuit):
            pubs.append((name, SamplerPub.coerce((circuit, np.array(values)), order.shots)))
            continue
        for point, repeats in groupby(values):
            sets = len(list(repeats))
            bound = bind(circuit, point, keep_angles=sets > 1)
            angles = [
                value
                for each, value in zip(circuit.parameters, point, strict=True)
                if each in bound.parameters
            ]
            pub = SamplerPub.coerce((bound, np.tile(angles, (sets, 1))) if angles else bound, order.shots)
            # The client sends a circuit without parameters once, however many empty sets it is given.
            pubs += [(name, pub)] * (1 if angles else sets)
    return pubs


def sampler_options(table: BackendTable, order: Order) -> SamplerOptions:
    return SamplerOptions(
        execution={"rep_delay": table.rep_delay},
        dynamical_decoupling={
            "enable": bool(table.dynamical_decoupling),
            "sequence_type": _SEQUENCES.get(table.dynamical_decoupling, "XX"),
            # Otherwise every unused qubit of the chip is pulsed too, beside the sensor.
            "skip_reset_qubits": True,
        },
        twirling={
            "enable_gates": table.twirls_gates,
            "enable_measure": table.twirling in (True, "measure"),
            # Left to itself, the client gives a small job one frame, and a large one no more than 32.
            "num_randomizations": randomizations(order.shots),
        },
    )


def sparing_delays(table: BackendTable, experiment: Experiment) -> tuple[BackendTable, str]:
    """The table without the options that would change what a delay senses, and those options in words.

    Decoupling turns a wait into an echo, and pulses on a neighbour hide its coupling. Gate twirling carries a
    random Pauli frame through the wait, which flips the sign of the phase that it gathers.
    """
    asked = {"dynamical decoupling": table.dynamical_decoupling, "gate twirling": table.twirls_gates}
    if not any(step.name == "delay" for circuit in experiment.circuits.values() for step in walk(circuit)):
        return table, ""
    twirling = "measure" if table.twirling in (True, "measure") else False
    spared = table.model_copy(update={"dynamical_decoupling": False, "twirling": twirling})
    return spared, " and ".join(name for name, on in asked.items() if on)
