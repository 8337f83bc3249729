import pytest
from qiskit import qpy

from calib_hw.circuits import build_sensor
from calib_hw.circuits.circuit_files import read_qpy, write_qpy
from calib_hw.errors import InputError


def test_circuits_are_stored_in_a_format_that_the_oldest_supported_qiskit_reads():
    circuit = build_sensor("ghz", qubits=2).circuit
    stored = write_qpy(circuit)
    assert stored[:7] == b"QISKIT\x11"  # Qiskit 2.3 reads formats up to 17.
    assert read_qpy(stored, "the store") == circuit


def test_a_circuit_from_a_newer_qiskit_asks_for_that_release():
    stored = write_qpy(build_sensor("qubit").circuit)
    newer = stored[:6] + bytes([qpy.QPY_VERSION + 1, 9, 1, 0]) + stored[10:]
    with pytest.raises(InputError, match=r"from Qiskit 9\.1\.0, .* upgrade Qiskit"):
        read_qpy(newer, "the store")
