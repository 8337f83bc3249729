import json
import tomllib

import numpy as np
import pytest

import calib_hw
from calib_hw.cli import main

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


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"sensor": {"probe": "mine.qasm"}}, "optimise_probe"),
        ({"sensor": {"probe": "ghz", "qubits": 12}}, "at most 8 qubits"),
        ({"sensor": {"probe": "qubit"}, "grid": {"stop": 7}}, "θ \\+ 2π"),
        ({"sensor": {"probe": "qubit"}, "grid": {"stop": 5}}, "No probe was found"),
    ],
)
def test_impossible_requests_write_nothing(tmp_path, job, message):
    with pytest.raises(calib_hw.InputError, match=message):
        calib_hw.design(job, tmp_path)
    assert not list(tmp_path.iterdir())
