"""The stand-in must be able to show a wrong job. These are sent with IBM's client alone."""

from contextlib import nullcontext

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.qpy import QPY_VERSION
from qiskit_ibm_runtime import Executor, QuantumProgram
from qiskit_ibm_runtime.exceptions import IBMRuntimeError

from calib_hw.jobs.ibm.program import readable_qpy


def send(stand_in, gate=lambda circuit: circuit.x(0), *, shots=1, angles=None, capped=True, **options):
    circuit = QuantumCircuit(5, 1)
    gate(circuit)
    circuit.measure(0, 0)
    program = QuantumProgram(shots)
    program.append_circuit_item(circuit, circuit_arguments=angles)
    with readable_qpy() if capped else nullcontext():
        job = Executor(stand_in.service().backend("ibm_manila"), options).run(program)
    stand_in.finish(sent := stand_in.jobs[job.job_id()])
    return sent


@pytest.mark.parametrize(
    ("job", "code"),
    [
        ({}, None),
        ({"capped": False}, 1603 if QPY_VERSION > 17 else None),
        ({"gate": lambda circuit: circuit.h(0)}, 1517),
        ({"gate": lambda circuit: circuit.cx(0, 4)}, 1517),
        ({"gate": lambda circuit: circuit.delay(17, 0)}, 1517),
        ({"gate": lambda circuit: circuit.delay(1, 0, "us")}, 1517),
        ({"gate": lambda circuit: circuit.rz(Parameter("a"), 0), "angles": np.array([[np.nan]])}, 1603),
        ({"shots": 10**7 + 1}, 1520),
        ({"execution": {"rep_delay": 5.0}}, 1521),
    ],
)
def test_a_job_that_ibm_would_fail_fails(stand_in, job, code):
    sent = send(stand_in, **job)
    assert (sent.code, sent.seconds) == (code, 0 if code else 3)


@pytest.mark.parametrize(
    "options",
    [
        {"environment": {"job_tags": list("abcdefghi")}},
        {"environment": {"job_tags": ["x" * 87]}},
        {"max_execution_time": 10_801},
    ],
)
def test_a_request_that_ibm_would_refuse_creates_no_job(stand_in, options):
    with pytest.raises(IBMRuntimeError, match="400"):
        send(stand_in, **options)
    assert not stand_in.jobs
