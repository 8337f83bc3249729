import json
import shutil

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import calib_hw
from calib_hw.data.store.store import Store
from calib_hw.job_file.job import read_job
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment
from tests.stand_in.fixtures import skip_drawing


def job(**tables):
    base = {
        "sensor": {"probe": "qubit"},
        "grid": {"points": 11, "shots": 1000},
        "backend": {"name": "aer", "seed": 5},
        "estimator": {"method": "mle"},
    }
    return base | {name: base.get(name, {}) | table for name, table in tables.items()}


def rotation(rate=1):
    circuit = QuantumCircuit(1)
    circuit.ry(rate * Parameter("x"), 0)
    return circuit


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return calib_hw.run(job(), tmp_path_factory.mktemp("runs") / "qubit")


@pytest.fixture
def folder(first, tmp_path):
    return shutil.copytree(first.folder, tmp_path / "qubit")


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    """Drawing takes most of a small run's time, and has tests of its own."""
    monkeypatch.setattr("calib_hw.workflow.run_folder.result.write_page", lambda *_: None)
    skip_drawing(monkeypatch)


def test_a_qubit_has_unit_fisher_information(first):
    found = first.assessment.sensitivity
    assert abs(found.mean - 1) < 3 * found.stderr < 0.15
    assert first.data.ideal_response.fisher == pytest.approx(1, abs=1e-5)
    assert not first.assessment.certificate.beats_sql


def test_more_shots_and_points_add_only_what_is_missing(first, folder):
    more = calib_hw.run(job(grid={"points": 21, "shots": 1500}), folder)
    assert (more.data.shots == 1500).all()
    assert np.array_equal(more.data.shard_counts[:10, ::2], first.data.shard_counts)


def test_another_estimator_collects_nothing(first, folder):
    again = calib_hw.run(job(estimator={"method": "mlp"}), folder)
    assert np.array_equal(again.data.shard_counts, first.data.shard_counts)
    assert calib_hw.Calibration.load(folder).method == "mlp"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"backend": {"seed": 6}}, "backend.seed was 5 and is now 6"),
        ({"backend": {"name": "fake_manila"}}, "backend.name"),
        ({"backend": {"twirling": True}}, "backend.twirling"),
        ({"sensor": {"qubits": 2}}, "sensor.qubits"),
        ({"sensor": {"copies": 2}}, "sensor.copies"),
        ({"sensor": {"probe": rotation()}, "grid": {"stop": 1}}, "sensor.probe has changed"),
        ({"fisher": {"methods": ["swap_test"]}}, "fisher.methods"),
    ],
)
def test_a_change_of_identity_is_refused_and_touches_nothing(folder, change, message):
    before = (folder / "counts.sqlite").read_bytes()
    with pytest.raises(calib_hw.InputError, match=message):
        calib_hw.run(job(**change), folder)
    assert (folder / "counts.sqlite").read_bytes() == before


def test_objects_stand_in_for_names_and_a_circuit_counts_by_its_gates(tmp_path):
    def own(rate):
        return job(sensor={"probe": rotation(rate)}, grid={"stop": 1.5}, backend={"name": FakeManilaV2()})

    result = calib_hw.run(own(2), tmp_path)
    assert result.data.ideal_response.fisher == pytest.approx(4, abs=1e-4)
    assert 3 < result.assessment.sensitivity.mean < 4
    assert calib_hw.run(own(2), tmp_path).data.shots.sum() == 11_000
    with pytest.raises(calib_hw.InputError, match="probe has changed"):
        calib_hw.run(own(3), tmp_path)


def waiting(unit="ns", bit=1, name="x"):
    circuit = QuantumCircuit(1, 2)
    circuit.ry(Parameter(name), 0)
    circuit.delay(160, 0, unit=unit)
    circuit.measure(0, 0)
    with circuit.if_test((0, bit)):
        circuit.x(0)
    circuit.measure(0, 1)
    return {"sensor": {"probe": circuit}}


def misreading(error):
    noise = NoiseModel()
    noise.add_all_qubit_readout_error([[1 - error, error], [error, 1 - error]])
    return {"sensor": {"probe": "qubit"}, "backend": {"name": AerSimulator(noise_model=noise)}}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (waiting(), waiting(name="y"), True),
        (waiting(), waiting(unit="us"), False),
        (waiting(), waiting(bit=0), False),
        (misreading(0.01), misreading(0.01), True),
        (misreading(0.01), misreading(0.3), False),
    ],
)
def test_identity_follows_what_a_job_does(one, other, same):
    first, second = (
        UncompiledExperiment.of(read_job(tables | {"grid": {"stop": 1}})).identity for tables in (one, other)
    )
    assert (first == second) == same


def unread():
    circuit = QuantumCircuit(1)
    circuit.h(0)
    circuit.rz(Parameter("x"), 0)
    return circuit


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"estimator": {"range": [4, 5]}}, "well past the sweep"),
        ({"estimator": {"method": "map", "prior": {"kind": "step", "low": 5, "high": 6}}}, "prior is zero"),
        (
            {"estimator": {"method": "map", "prior": {"kind": "gaussian", "mean": 9, "width": 0.1}}},
            "prior is zero",
        ),
        ({"estimator": {"method": "direct", "vector_shots": 5000}}, "vector_shots"),
        ({"sensor": {"probe": unread()}, "grid": {"stop": 3}}, "flat"),
        ({"grid": {"stop": 90}}, "degrees"),
    ],
)
def test_what_would_waste_the_shots_is_refused_before_any(mistake, message, tmp_path):
    with pytest.raises(calib_hw.InputError, match=message):
        calib_hw.run(job(**mistake), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_measure_refuses_likely_degrees(folder):
    with pytest.raises(calib_hw.InputError, match="45 may be in degrees"):
        calib_hw.measure(folder, "0.5,45")


def test_the_error_of_direct_between_its_points_is_owned_up_to(folder):
    calib_hw.replay(folder, method="direct", bootstrap=False)
    check = calib_hw.measure(folder, [0.7, 1.0, 2.0], 100_000).check
    assert (np.abs(check.estimate.theta - check.theta) < 3 * check.estimate.stderr).all()
    assert "'direct' adds an error" in check.statement


def test_replay_does_not_write_over_another_run(first, folder):
    with pytest.raises(calib_hw.InputError, match="another run"):
        calib_hw.replay(first.folder, out=folder)


def test_replay_gives_the_numbers_of_the_run(first, folder):
    calib_hw.replay(folder)
    ran, replayed = (json.loads((each / "summary.json").read_text()) for each in (first.folder, folder))
    assert replayed == ran | {"folder": str(folder)}


def test_replay_takes_chosen_shards_and_can_leave_the_folder_alone(first, folder, tmp_path):
    saved = (folder / "calibration.json").read_bytes()
    with Store(folder) as store:
        times = [shard.time for shard in store.shards()]
    part = calib_hw.replay(
        folder, shards="2-6,9", until=times[9], theta_range=(0.5, "pi/2"), out=tmp_path / "part"
    )
    assert np.array_equal(part.data.shard_counts, first.data.shard_counts[2:7])
    assert calib_hw.Calibration.load(tmp_path / "part").theta_range == (0.5, np.pi / 2)
    assert "5 of the stored shards are left out" in str(calib_hw.Calibration.load(part.folder))
    assert (folder / "calibration.json").read_bytes() == saved


def test_a_new_run_has_fresh_shots_and_is_the_one_that_run_continues(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, new = calib_hw.run(job()), calib_hw.run(job(), new=True)
    assert new.folder.name.startswith("job-20")
    assert not np.array_equal(old.data.counts, new.data.counts)
    (killed := tmp_path / "runs/job-2999-01-01T000000Z").mkdir()
    (killed / "counts.sqlite").touch()
    assert calib_hw.run(job()).folder == new.folder
    assert calib_hw.run(job(), old.folder).folder == old.folder


def test_compare_sees_a_change_of_device_and_refuses_another_sensor(first, tmp_path):
    noisy = calib_hw.run(job(backend={"name": "fake_manila"}), tmp_path / "noisy")
    compared = calib_hw.compare(first.folder, noisy.folder)
    assert compared.changed
    assert compared.comparison.contrast.value < -0.02
    assert "backend.name: aer, then fake_manila" in str(compared)
    pair = calib_hw.run(job(sensor={"qubits": 2}), tmp_path / "pair")
    with pytest.raises(calib_hw.InputError, match="two sensors"):
        calib_hw.compare(first.folder, pair.folder)


def test_measure_takes_fresh_shots_each_time_and_leaves_the_calibration_alone(first, folder):
    one, two = (calib_hw.measure(folder, "0.7,pi/2", 4000) for _ in range(2))
    assert one.outcome == "inconclusive"
    assert one.check.estimate.theta == pytest.approx([0.7, np.pi / 2], abs=0.06)
    assert not np.array_equal(one.check.estimate.theta, two.check.estimate.theta)
    assert np.array_equal(calib_hw.load(folder).counts, first.data.counts)


def test_measure_catches_a_calibration_that_no_longer_holds(first, folder):
    data = first.data
    calib_hw.calibrate(calib_hw.Dataset.from_counts(data.theta + 0.1, data.counts), "mle").save(folder)
    assert calib_hw.measure(folder, [1.2], 10_000).holds is False


def test_each_copy_has_its_own_counts_and_calibration(tmp_path):
    result = calib_hw.run(job(sensor={"copies": 3}, backend={"name": "fake_manila"}), tmp_path)
    assert len({copy.qubits for copy in result.copies}) == 3
    assert result.copy == max(result.copies, key=lambda copy: copy.sensitivity.mean).index
    counts = calib_hw.load(tmp_path, copy=2).counts
    own = calib_hw.calibrate(calib_hw.load(tmp_path, copy=2), "mle").estimate(counts).theta
    assert np.array_equal(calib_hw.load_calibration(tmp_path, copy=2).estimate(counts).theta, own)
    assert sorted(calib_hw.measure(tmp_path, 1.0, 100).checks) == [0, 1, 2]
    with pytest.raises(calib_hw.InputError, match="several copies"):
        calib_hw.load_calibration(tmp_path)


def test_plan_predicts_the_crb_and_counts_what_is_stored(folder, tmp_path):
    expected = calib_hw.plan(job(grid={"shots": 3000}), folder, precision=0.02, estimate_shots=5000)
    assert (expected.plan.held_shots, expected.plan.shots) == (11_000, 22_000)
    assert next(a.rms_error for a in expected.accuracy if a.shots == 100) == pytest.approx(0.1, rel=0.05)
    assert expected.purchase.points
    calib_hw.plan(job(), tmp_path / "unused")
    assert not (tmp_path / "unused").exists()


def test_a_folder_of_imported_counts_is_not_run_into(tmp_path):
    (tmp_path / "counts.csv").write_text("theta,outcome,count\n0,0,5\n1,1,5\n")
    calib_hw.import_counts([tmp_path / "counts.csv"], tmp_path / "imported")
    with pytest.raises(calib_hw.InputError, match="imported counts"):
        calib_hw.run(job(), tmp_path / "imported")
