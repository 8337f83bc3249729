"""The [study] table."""

import numpy as np
import pytest
from qiskit import QuantumCircuit

from calib_hw import InputError
from calib_hw.job_file.study import read_study
from calib_hw.workflow.run_folder.dictionary_jobs import study_named_apart

BASE = {"sensor": {"probe": "ghz", "qubits": 2}}


def names(varied, **tables):
    return [job.name for job in read_study(BASE | tables | {"study": varied}).jobs]


def test_every_combination_is_a_job_however_the_keys_are_typed(tmp_path):
    (path := tmp_path / "sizes.toml").write_text(
        '[Study]\nsensor.Qubits = [2, 4]\n"backend.name" = ["aer", "Fake-Fez"]\n'
        '[SENSOR]\nprobe = "ghz"\nQubits = 3\n[backend]\nseed = 5'
    )
    study = read_study(path)
    assert (study.name, study.keys) == ("sizes", ("sensor.qubits", "backend.name"))
    assert [job.name for job in study.jobs][:2] == ["aer-qubits_2", "fake_fez-qubits_2"]
    assert [(job.tables.sensor.qubits, job.tables.backend.seed) for job in study.jobs] == [
        (2, 5),
        (2, 5),
        (4, 5),
        (4, 5),
    ]
    assert read_study(BASE) is None


def test_a_runs_folder_depends_on_its_values_alone():
    assert names({"grid.shots": [10, 20], "sensor.qubits": np.arange(2, 3)})[1] == "shots_20-qubits_2"
    assert names({"sensor.qubits": [2], "grid.shots": [20]}) == ["shots_20-qubits_2"]
    odd = names(
        {"sensor.probe": ["../a/x.qasm", "../b/x.qasm", "../A/x.qasm"], "grid.stop": ["pi/2", "pi*2"]}
    )
    assert len({name.lower() for name in odd}) == 6 and not any("/" in name for name in odd)


def test_dictionaries_share_a_folder_only_if_they_are_one_study():
    def name(probe, sizes):
        return study_named_apart(
            read_study({"sensor": {"probe": probe}, "study": {"sensor.qubits": sizes}})
        ).name

    assert name("ghz", [2]) == name("ghz", [2, 4]) != name("twin_fock", [2])


@pytest.mark.parametrize(
    ("varied", "message"),
    [
        ({}, "varies nothing"),
        ({"qubits": [2]}, "names no table"),
        ({"sensor.qubits": 4}, "no list of values"),
        ({"sensor.qubits": []}, "no list of values"),
        ({"sensor.qubit": [2]}, "did you mean 'qubits'"),
        ({"sensor.qubits": [2, -1]}, "qubits_-1: sensor.qubits"),
        ({"sensor.qubits": [2, 2.0]}, "list each value once"),
        ({"sensor.qubits": [2], "sensor": {"qubits": [3]}}, "given twice"),
        ({"sensor.qubits.a": [2]}, "belongs in a table"),
        ({"sensor.probe": [QuantumCircuit(1), QuantumCircuit(1)]}, "names of their own"),
        ({"backend.limits": [{"poll_seconds": 1}]}, "vary the keys within"),
        ({"backend.max_qpu_seconds": [10, 20]}, "share one budget"),
        ({"backend.name": ["aer", "ibm_fez"]}, "max_qpu_seconds is required"),
        ({"backend.seed": range(10**9), "grid.shots": range(1, 10**9)}, "at most 1,000"),
    ],
)
def test_a_mistake_is_named(varied, message):
    with pytest.raises(InputError, match=message):
        names(varied)
