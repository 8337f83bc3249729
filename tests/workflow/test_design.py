import json
import tomllib

import numpy as np
import pytest
from qiskit.circuit import Parameter, QuantumCircuit

import calib_hw
from calib_hw.cli import main
from calib_hw.job_file.study import read_study

pytestmark = pytest.mark.usefixtures("undrawn_reports")

JOB = """
[sensor]
probe = "ghz"
qubits = 2

[grid]
start = 0.2
stop = "0.7*pi"
points = 20
shots = 200_000

[backend]
name = "fake_manila"
"""


def test_the_design_is_confirmed_by_running_the_job_that_it_writes(tmp_path, capsys):
    (tmp_path / "pair.toml").write_text(JOB)
    assert main(["design", str(tmp_path / "pair.toml"), "--json"]) == 0
    design = json.loads(capsys.readouterr().out)
    scores = {score["name"]: score for score in design["scores"]}
    assert list(scores) == ["designed", "product", "GHZ", "twin-Fock"]
    assert scores["GHZ"]["worst"] is None
    assert scores["designed"]["worst"] > 2 > scores["product"]["worst"]
    written = tomllib.loads((tmp_path / "pair_designed.toml").read_text())
    assert written["backend"]["qubits"] == design["qubits"]

    calibration = calib_hw.run(design["job_file"], out=tmp_path / "run").calibration
    assert calibration.theta_range == pytest.approx((0.2, 0.7 * np.pi))
    measured = calibration.fisher(np.linspace(*calibration.theta_range, 101))
    assert measured.mean() == pytest.approx(scores["designed"]["mean"], rel=0.02)

    assert main(["design", str(tmp_path / "pair.toml")]) == 2
    assert "pass --force" in capsys.readouterr().err


def test_without_noise_the_design_reaches_the_heisenberg_limit(tmp_path):
    job = {"sensor": {"probe": "qubit", "qubits": 3}, "grid": {"start": 0.1, "stop": 0.6}}
    design = calib_hw.design(job, tmp_path)
    assert design.scores[0].worst == pytest.approx(9, rel=1e-2)
    assert "designed" in str(design)


def test_a_probe_is_repaired_from_a_survey_alone_and_the_written_study_measures_the_gain(tmp_path):
    probe = QuantumCircuit(1)
    probe.sx(0)
    probe.rz(Parameter("phi"), 0)
    for _ in range(5):
        probe.sx(0)
    backend = {"name": "fake_manila", "planted": {"sx_angle": "0.15 rad"}}
    signal = {"quantity": "sx_angle", "qubits": [3], "shots": 5000}
    calib_hw.run({"signal": signal, "backend": backend}, tmp_path / "survey")
    grid = {"start": 0.2, "stop": 1.0, "points": 9, "shots": 100_000}
    job = {"sensor": {"probe": probe}, "grid": grid, "estimator": {"method": "mle"}}
    measured = backend | {"measured": tmp_path / "survey"}
    design = calib_hw.design(job | {"backend": measured}, tmp_path)
    repaired, given = design.scores
    assert design.qubits == (3,) and repaired.worst > 0.7 > 0.3 > given.worst

    runs = (calib_hw.run(job, tmp_path / "runs" / job.name) for job in read_study(design.gain_file).jobs)
    means = [run.calibration.fisher(np.linspace(0.2, 1, 9)).mean() for run in runs]
    assert means == pytest.approx([given.mean, repaired.mean], abs=0.05)
    # What is planted beside a survey is the hidden truth, and changes nothing in the design.
    blind = calib_hw.design(job | {"backend": measured | {"planted": {"sx_angle": "0 rad"}}}, tmp_path / "b")
    assert blind.circuit_file.read_text() == design.circuit_file.read_text()


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"sensor": {"probe": "ghz_ladder", "qubits": 2}}, "optimise_probe"),
        ({"sensor": {"probe": "ghz", "qubits": 12}}, "at most 8 qubits"),
        ({"sensor": {"probe": "qubit"}, "grid": {"stop": 7}}, "θ \\+ 2π"),
        ({"sensor": {"probe": "qubit"}, "grid": {"stop": 5}}, "No probe was found"),
    ],
)
def test_impossible_requests_write_nothing(tmp_path, job, message):
    with pytest.raises(calib_hw.InputError, match=message):
        calib_hw.design(job, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("undrawn_reports")
def test_errors_planted_in_the_ideal_simulator_are_never_passed_over(tmp_path):
    job = {
        "sensor": {"probe": "ghz", "qubits": 2},
        "grid": {"start": 0.3, "stop": 0.7, "points": 6},
        "backend": {"planted": {"detuning": "1 kHz"}},
        "estimator": {"method": "mle"},
    }
    with pytest.raises(calib_hw.InputError, match="name a snapshot"):
        calib_hw.design(job, tmp_path)
    assert "with planted errors" in calib_hw.run(job, tmp_path / "run").banners[0]
