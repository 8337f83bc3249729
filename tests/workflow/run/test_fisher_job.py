import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import calib_hw
from calib_hw import InputError
from calib_hw.circuits import build_sensor
from calib_hw.data.domain import Sweep
from calib_hw.data.store.store import Store
from calib_hw.data.tally import Tally
from calib_hw.fisher.measured.measurement import JobCounts
from calib_hw.fisher.measured.recipe import ExactValues
from calib_hw.fisher.measured.result import analyse_counts
from calib_hw.job_file.fisher import FisherTable
from calib_hw.job_file.job import read_job
from calib_hw.kinds.fisher.build import plan_measurement
from calib_hw.kinds.fisher.page import fisher_sections, routes_figure
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment
from tests.stand_in.fisher_trials import Trials
from tests.stand_in.fixtures import QUICK

ROOT = Path(__file__).parents[3]
ANSATZ = build_sensor(ROOT / "circuits" / "ansatz.qasm")
JOB = """
[sensor]
probe = "ghz"
qubits = 2
[fisher]
methods = ["sweep", "swap_test.spsa", "randomised", "generator_variance"]
samples = 20
shots = {shots}
[backend]
name = "aer"
seed = 3
"""


def test_a_job_tops_up_the_same_settings_and_replays_without_qiskit(tmp_path):
    job, out, keys, delivered = tmp_path / "job.toml", tmp_path / "run", [], []
    for shots in (1000, 4000):
        job.write_text(JOB.format(shots=shots))
        result = calib_hw.run(job, out=out).fisher
        with Store(out) as store:
            keys.append([setting.key for setting in store.settings()])
            delivered.append(store.delivered())
    assert keys[0] == keys[1]
    assert (delivered[1] == 4 * delivered[0]).all()
    assert result.values["sweep"].value.item() == pytest.approx(4, abs=0.3)
    assert "Randomised measurements" in (out / "report.html").read_text(encoding="utf-8")
    replay = (
        "import sys, calib_hw; result = calib_hw.replay(sys.argv[1]).fisher;"
        "assert 'qiskit' not in sys.modules;"
        "print([each.value.item() for each in result.values.values()])"
    )
    printed = subprocess.run([sys.executable, "-c", replay, out], capture_output=True, check=True).stdout
    assert json.loads(printed) == [each.value.item() for each in result.values.values()]


def test_the_twin_fock_example_is_certified_from_under_100_000_shots(tmp_path):
    result = calib_hw.run(ROOT / "jobs" / "fisher_twin_fock.toml", out=tmp_path).fisher
    assert calib_hw.status(tmp_path).delivered <= 100_000
    assert result.certificate.beats_sql
    assert result.certificate.statement in result.findings.lines
    assert result.certificate.bound < result.exact["noisy"] < result.exact["noiseless"]
    assert (
        calib_hw.run(ROOT / "jobs" / "fisher_twin_fock.toml", out=tmp_path).fisher.findings == result.findings
    )


def test_a_job_of_several_circuits_and_widths_runs_on_the_runtime_stand_in(stand_in, tmp_path):
    methods = ["sweep", "compute_and_reverse", "swap_test", "bell_test", "generator_variance", "randomised"]
    job = {
        "sensor": {"probe": "ghz", "qubits": 2},
        "fisher": {"methods": methods, "shots": 1500, "samples": 20},
        "backend": {"name": "ibm_manila", "max_qpu_seconds": 200, "limits": QUICK},
    }
    result = calib_hw.run(job, out=tmp_path, service=stand_in.service())
    assert result.complete
    assert {*methods, "sweep.mitigated", "bell_test.mitigated"} < set(result.fisher.values)
    assert "exactly as programmed" in result.fisher.certificate.statement
    for measurement in result.fisher.values.values():
        assert abs(measurement.value - 4) < 4 * measurement.stderr < 1


@pytest.mark.usefixtures("qpy_18")
@pytest.mark.usefixtures("older_noise_allowed")
def test_a_stored_job_of_every_analysis_gives_the_values_that_it_gave_and_takes_more_shots(tmp_path):
    stored = shutil.copytree(ROOT / "tests" / "formats" / "v1", tmp_path / "v1")
    job, folder = stored / "fisher.toml", stored / "fisher"
    before = {
        "sweep": 1.819181,
        "parameter_shift": 1.920205,
        "finite_difference": 3.719305,
        "compute_and_reverse.direction": 3.5,
        "swap_test.spsa": -1.875,
        "bell_test": 1.631064,
        "generator_variance": 1.994962,
        "randomised.f0": 2.012539,
        "randomised": 2.01406,
        "squeezing": 1.020438,
    }
    values = calib_hw.replay(folder).fisher.values
    assert {name: values[name].value.item() for name in before} == pytest.approx(before, abs=1e-6)
    assert values["bell_test"].kind == "estimate"
    with Store(folder) as store:
        assert not UncompiledExperiment.of(read_job(job)).needs_backend(store)
        settings = len(store.settings())
    job.write_text(job.read_text().replace("shots = 400", "shots = 500"))
    assert calib_hw.run(job, folder).fisher.values["sweep"].shots == 7 * 500
    with Store(folder) as store:
        assert len(store.settings()) == settings


def test_an_exact_value_that_is_out_of_reach_says_why():
    result = Trials(build_sensor("ghz", qubits=17), methods="generator_variance", shots=20).run(0)
    assert not result.exact
    assert (
        "F without noise was not computed. That would hold up the job beyond 16 qubits."
        in result.findings.lines
    )


def test_a_method_short_of_shots_waits():
    _, settings, recipe = plan_measurement(build_sensor("qubit"), FisherTable(), seed=0)
    tally = Tally.from_entries([0, 1], ["0", "1"], [500, 500], rows=len(settings))
    result = analyse_counts(recipe, JobCounts(settings, tally, {}, Sweep(), noisy=False), ExactValues())
    assert (result.values, result.waiting, fisher_sections(result)) == ({}, ("sweep",), [])
    assert "Too few shots so far for sweep" in result.findings.lines[-1]


def test_only_a_sweep_certifies():
    result = Trials(build_sensor("ghz", qubits=2), methods=["compute_and_reverse", "swap_test"]).run(0)
    assert result.certificate is None
    assert result.findings.lines[-1].startswith("No certificate")
    assert result.findings.lines[0].startswith("The probe has a quantum Fisher information F of at least")
    names = [
        label.get_text() for label in routes_figure(result, network=(3.9, 0.1)).axes[0].get_yticklabels()
    ]
    assert names == ["Exact, without noise", "Compute-and-reverse", "SWAP test", "Trained network"]


def test_the_report_of_several_parameters_has_a_panel_for_each_and_the_matrices():
    methods = ["sweep", "bell_test.direction"]
    result = Trials(ANSATZ, methods=methods, at=[0.7, 1.1, 0.9], direction=[3, 4, 0]).run(0)
    routes, matrices = fisher_sections(result)
    assert len(routes.figures["fisher_routes"].axes) == 4
    assert [table.header[0] for table in matrices.tables] == [
        "Exact, without noise",
        "Classical information, sweep",
    ]
    summary = json.loads(json.dumps(result.summary()))
    assert summary["direction"] == [0.6, 0.8, 0]
    assert np.shape(summary["values"]["sweep"]["high"]) == (3, 3)


def test_a_table_as_people_type_it():
    table = FisherTable.read(
        {"At": "pi/4", "methods": ["Compute-and-Reverse", "SWAP test.SPSA", "swap_test.spsa"]}
    )
    assert (table.at, table.methods) == ((np.pi / 4,), ("compute_and_reverse", "swap_test.spsa"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"methods": ["randomized"]}, "did you mean 'randomised'"),
        ({"methods": []}, "at least 1"),
        ({"shots": 5}, "greater than or equal to 20"),
        ({"direction": [0, 0, 0]}, "no length"),
        ({}, "fisher.at: This is missing; give one number for each parameter, in the order a, b, c."),
        ({"at": [1, 2]}, "It has 2 numbers, not 3"),
        ({"at": [1, 2, 3], "methods": "swap_test.direction"}, "needs 'direction'"),
    ],
)
def test_refusals(fields, message):
    with pytest.raises(InputError, match=message):
        plan_measurement(ANSATZ, FisherTable.read(fields), seed=0)
