import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from calib_hw.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "twin_fock"
    assert main(["run", str(ROOT / "jobs/twin_fock.toml"), "--out", str(out), "--figures", "pdf"]) == 0
    return out


def as_json(capsys, *arguments):
    capsys.readouterr()
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_main_job_beats_the_sql_near_the_crb(folder):
    summary = json.loads((folder / "summary.json").read_text())
    found = summary["calibration"]
    assert summary["source"] == "simulated"
    assert 1.5 < found["gain_over_sql"]["value"] < 3
    assert found["fisher"]["dips"] == pytest.approx([0.955], abs=0.02)  # where (3cos²θ - 1)² vanishes
    assert found["certificate"]["beats_sql"]
    assert found["mse_over_crb"]["measured"]
    assert abs(found["mse_over_crb"]["score"] - 1) < 3 * found["mse_over_crb"]["score_stderr"]


def test_the_report_stands_alone_and_opens_with_the_verdict(folder):
    page = (folder / "report.html").read_text()
    assert (
        page.index("Simulated counts") < page.index("The 4-qubit twin-Fock probe reads") < page.index("<img")
    )
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:"}
    assert (folder / "figures/fisher.pdf").read_bytes().startswith(b"%PDF")


def test_exported_counts_are_estimated_at_their_own_angles(folder, tmp_path, capsys):
    assert main(["export", str(folder), str(tmp_path / "counts.csv")]) == 0
    found = as_json(capsys, "estimate", folder, tmp_path / "counts.csv")
    truth = [float(re.search(r"\d[\d.e-]*", label)[0]) for label in found["label"]]
    covered = [low <= at <= high for low, at, high in zip(found["low"], truth, found["high"], strict=True)]
    assert sum(covered) > 0.92 * len(covered)


def test_measure_and_plan_speak_json(folder, capsys):
    assert as_json(capsys, "measure", folder)["holds"]
    assert as_json(capsys, "measure", folder, "--at", "0.2*pi")["outcome"] == "inconclusive"
    assert as_json(capsys, "plan", ROOT / "jobs/twin_fock.toml", "--out", folder)["shots"] == 0


def test_replay_estimate_and_status_load_no_qiskit(folder, tmp_path):
    (tmp_path / "new.json").write_text('{"0011": 70, "0001": 20, "0111": 10}')
    script = f"""
import sys
from calib_hw.cli import main
assert main(["status", {str(folder)!r}]) == 0 and "sklearn" not in sys.modules
assert main(["estimate", {str(folder)!r}, "new.json"]) == 0 and "matplotlib" not in sys.modules
assert main(["replay", {str(folder)!r}, "--method", "mle", "--out", "again"]) == 0
assert not [name for name in sys.modules if name.startswith("qiskit")]
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


QASM = 'OPENQASM 3.0; include "stdgates.inc"; {} qubit q; ry({}) q;'


@pytest.mark.parametrize(
    ("sensor", "rest", "message"),
    [
        ('"twin_fock"\nqubit = 4', "", "did you mean 'qubits'"),
        ('"twin_fock"\nqubits = 5', "", "even"),
        ('"qubit"', '[backend]\nname = "torino"', "no backend 'torino'"),
        ('"qubit"', '[backend]\nname = "fake_torin"', "did you mean 'fake_torino'"),
        ('"qubit"', "[grid]\nshots = 0", "grid.shots"),
        ('"none.qasm"', "[grid]\nstop = 1", "no parameter"),
        ('"two.qasm"', "[grid]\nstop = 1", "2 parameters"),
        ('"twin_fock"\nqubits = 40', "", "fits in memory only if it is shallow"),
    ],
)
def test_bad_input_gives_one_line_and_no_folder(sensor, rest, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("none.qasm").write_text(QASM.format("", "1"))
    Path("two.qasm").write_text(QASM.format("input float a; input float b;", "a + b"))
    Path("job.toml").write_text(f"[sensor]\nprobe = {sensor}\n{rest}")
    assert main(["run", "job.toml"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "verb", [["status"], ["replay"], ["run", str(ROOT / "jobs/twin_fock.toml"), "--out"]]
)
def test_a_damaged_store_is_named(folder, verb, tmp_path, capsys):
    store = Path(shutil.copy(folder / "counts.sqlite", tmp_path))
    store.write_bytes(store.read_bytes()[:20_000])
    assert main([*verb, str(tmp_path)]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "damaged" in line


@pytest.mark.parametrize("example", sorted(path.stem for path in ROOT.glob("jobs/*.toml")))
def test_every_example_is_a_sound_job_wherever_init_writes_it(example, tmp_path, monkeypatch):
    from calib_hw.job_file.job import read_job
    from calib_hw.job_file.study import read_study
    from calib_hw.workflow.run_folder.experiment import UncompiledExperiment

    monkeypatch.chdir(tmp_path)
    assert main(["init", example]) == 0
    if not read_study(f"{example}.toml"):
        uncompiled = UncompiledExperiment.of(read_job(f"{example}.toml"))
        assert uncompiled.parts
    Path(f"{example}.toml").write_text("# mine")
    assert main(["init", example]) == 2
    assert Path(f"{example}.toml").read_text() == "# mine"
