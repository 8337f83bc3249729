import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit_ibm_runtime.executor_sampler import Sampler

from calib_hw import CalibError, InputError, import_counts, load
from calib_hw.cli import main
from calib_hw.data.store.records import IDENTITY
from calib_hw.data.store.store import Store
from calib_hw.jobs.ibm.program import readable_qpy
from calib_hw.jobs.lock import locked


def sweep(seed=0, *, points=12, repeats=2, shots=1000):
    theta = np.tile(np.linspace(0.2, 3, points), repeats)
    ones = np.random.default_rng(seed).binomial(shots, np.sin(theta / 2) ** 2)
    repeat = np.repeat(np.arange(repeats), points)
    return pd.DataFrame({"theta": theta, "repeat": repeat, "00": shots - ones, "01": ones})


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs" / "sweep"


@pytest.fixture
def save(tmp_path):
    def save(content, name="counts.csv"):
        text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
        return tmp_path / name

    return save


def test_the_command_describes_the_sweep(save, out, capsys):
    path = save("Phase (deg),outcome,count,note\n0,00,5,a\n90,01,4,b\n90,11,1,c\n")
    options = ["--readout", "Parity", "--period", "180", "--sql", "2", "--json"]
    assert main(["import", str(path), "--out", str(out), *options]) == 0
    printed, data = json.loads(capsys.readouterr().out), load(out)
    assert (printed["added_shots"], printed["ignored_columns"]) == (10, ["note"])
    assert (data.theta.tolist(), data.counts.tolist()) == ([0, np.pi / 2], [[5, 0], [1, 4]])
    assert (data.sweep.name, data.sweep.unit, data.sweep.period, data.sweep.sql) == ("phase", "rad", np.pi, 2)


def test_the_same_counts_do_not_count_twice_in_any_form(save, out):
    frame = sweep()
    import_counts([save(frame)] * 2, out)
    before = load(out)
    long = frame.melt(["theta", "repeat"], var_name="outcome", value_name="count").round(10)
    first = save(frame[:12][["00", "01"]].to_dict("records"), "first.json")
    for copy, options in [
        (save(long[::-1], "long.csv"), {}),
        (save(frame.assign(repeat=frame.repeat + 7), "renumbered.csv"), {}),
        (save(frame[3:20], "part.csv"), {}),
        (first, {"at": "0.2:3:12"}),
    ]:
        assert import_counts(copy, out, **options).added_shots == 0
    assert before.shots.sum() == 24_000
    np.testing.assert_array_equal(load(out).shard_counts, before.shard_counts)


def pooled(frame, repeats):
    """With so many consecutive repeats added up into each one."""
    return frame.groupby([frame.repeat // repeats, "theta"])[["00", "01"]].sum().reset_index()


def test_pooled_counts_do_not_count_twice(save, out):
    nights = [sweep(seed, repeats=4) for seed in range(3)]
    import_counts([save(night, f"{number}.csv") for number, night in enumerate(nights)], out)
    for copy in (pooled(pd.concat(nights), 4), pooled(nights[1], 4), pooled(nights[2], 2)[3:20]):
        assert import_counts(save(copy), out).added_shots == 0
    further = pd.concat([nights[0], sweep(5, points=1, repeats=1).assign(theta=3.1)])
    assert import_counts(save(pooled(further, 4)), out).added_shots == 1000
    assert import_counts(save(pooled(sweep(6, repeats=4), 4)), out).added_shots == 48_000


def test_the_repeats_of_counts_that_were_stored_pooled_do_not_count_twice(save, out):
    frame = sweep(repeats=4)
    import_counts(save(pooled(frame, 4)), out)
    assert import_counts(save(frame), out).added_shots == 0
    assert import_counts(save(sweep(1, repeats=4)), out).added_shots == 48_000


def test_a_file_that_grew_adds_only_its_new_rows(save, out):
    frame = sweep(repeats=3)
    added = [import_counts(save(frame[:rows]), out).added_shots for rows in (20, 21, 36, 36)]
    assert added == [20_000, 1000, 15_000, 0]
    assert load(out).counts.tolist() == frame.groupby("theta")[["00", "01"]].sum().to_numpy().tolist()


def test_a_tiny_file_does_not_count_twice(save, out):
    text = "theta,0,1\n0,3,0\n1,0,3\n"
    assert [import_counts(save(text, name), out).added_shots for name in ("a.csv", "b.csv")] == [6, 0]


@pytest.mark.parametrize(("points", "shots"), [(300, 1), (300, 2), (40, 10), (3, 100)])
def test_counts_that_agree_by_chance_are_all_kept(save, out, points, shots):
    files = [save(sweep(seed, points=points, repeats=4, shots=shots), f"{seed}.csv") for seed in range(6)]
    assert import_counts(files, out).repeated_shots == 0
    assert len(set(load(out).shard_labels)) == 24


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame.assign(theta=frame.theta * 2), "already stored at other settings"),
        (lambda frame: frame.assign(**{"01": frame["01"] + (frame.index == 0)}), "differ at the setting 0.2"),
        (lambda frame: frame.rename(columns={"00": "000", "01": "001"}), "not like those before"),
        (lambda frame: frame.rename(columns={"00": "even", "01": "odd"}), "not like those before"),
        (lambda frame: frame.rename(columns={"00": "0", "01": "1"}), "not like those before"),
        (lambda frame: frame.rename(columns={"theta": "time (us)"}), "Its name is 'time'"),
        (lambda frame: frame.assign(**{"sweep.source": "simulated"}), "Simulated counts would mix"),
        (lambda frame: frame.assign(**{"01": -1}), "is negative"),
    ],
)
def test_a_failed_import_changes_nothing(save, out, change, cause):
    good, bad = save(sweep(), "good.csv"), save(change(sweep()), "bad.csv")
    with pytest.raises(InputError, match=f"bad.csv: .*{cause}"):
        import_counts([good, bad], out)
    assert not out.parent.exists()
    import_counts(good, out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(InputError, match=cause):
        import_counts([save(sweep(seed=1), "new.csv"), bad], out, sql=2)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_imports_at_once_into_a_new_folder_all_land(save, tmp_path):
    files = [save(sweep(seed), f"{seed}.csv") for seed in range(3)]
    files.append(save(sweep().assign(**{"01": -1}), "bad.csv"))
    for trial in range(5):
        with ThreadPoolExecutor(len(files)) as pool:
            imports = [pool.submit(import_counts, file, tmp_path / str(trial)) for file in files]
        assert [future.result().added_shots for future in imports[:3]] == [24_000] * 3
        assert isinstance(imports[3].exception(), InputError)
        assert load(tmp_path / str(trial)).shots.sum() == 72_000


def test_an_import_that_fails_after_another_made_the_folder_leaves_it_alone(save, out, monkeypatch):
    def lose_the_race(folder, wait):
        monkeypatch.undo()
        import_counts(save(sweep(), "first.csv"), folder)
        return locked(folder, wait=wait)

    monkeypatch.setattr("calib_hw.workflow.import_.locked", lose_the_race)
    with pytest.raises(InputError, match="not like those before"):
        import_counts(save(sweep(1).rename(columns={"00": "000", "01": "001"})), out)
    assert load(out).shots.sum() == 24_000


def test_an_import_stays_out_of_a_folder_that_is_in_use(save, out, monkeypatch):
    monkeypatch.setattr("calib_hw.workflow.import_._LOCK_WAIT_SECONDS", 0)
    with locked(out), pytest.raises(CalibError, match="Another calib-hw is working"):
        import_counts(save(sweep()), out)


def test_too_many_settings_are_refused_before_a_folder_is_made(save, out):
    with pytest.raises(InputError, match="limit of 100,000 settings"):
        import_counts(save(sweep(points=100_001, repeats=1)), out)
    assert not out.exists()


def test_importing_again_can_describe_the_sweep_further(save, out):
    import_counts(save(sweep()), out, sql=2)
    import_counts(save(sweep()), out, readout="parity", period="2pi")
    data = load(out)
    assert (data.outcomes, data.sweep.sql, data.sweep.period) == (("even", "odd"), 2, 2 * np.pi)


def test_a_run_of_a_job_takes_no_imports(save, out):
    with Store(out, create=True) as store:
        store.write(IDENTITY, {})
    with pytest.raises(InputError, match="holds a run of its own"):
        import_counts(save(sweep()), out)


def test_angles_that_may_be_degrees_need_their_unit(save, out):
    path = save("theta,0,1\n0,5,0\n90,2,3\n")
    with pytest.raises(InputError, match="--unit deg or --unit rad"):
        import_counts(path, out)
    assert import_counts(path, out, unit="rad").span == (0, 90)


def test_histograms_share_one_width_and_one_shard(save, out):
    header = '"Measurement outcome","Frequency"\n'
    import_counts([save(f'{header}"0x{n}","{n + 5}"\n', f"p{n}.csv") for n in (0, 1, 4)], out, at="0,pi/2,pi")
    data = load(out)
    assert (data.outcomes, data.shard_counts.tolist()) == (
        ("000", "001", "100"),
        [np.diag([5, 6, 9]).tolist()],
    )


def test_one_grid_serves_each_file_or_each_repeat(save, out):
    vectors = [{"0": shots, "1": 1} for shots in range(1, 9)]
    import_counts([save(vectors[:2], "a.json"), save(vectors[2:4], "b.json")], out, at=[1, 0])
    import_counts(save(vectors, "c.json"), out, at=[1, 0], pubs="4-7", repeats=2)
    assert load(out).shard_counts[:, :, 0].tolist() == [[2, 1], [4, 3], [6, 5], [8, 7]]


@pytest.mark.parametrize(
    ("names", "at", "cause"),
    [
        (["p1", "p2"], None, "give those of the 2 count vectors with --at"),
        (["p1", "p2"], "0:1:3", "2 count vectors for 3 settings"),
        (["p1", "p2"], "0:1", "not a grid"),
        (["p1", "p10", "p2"], "0:1:3", "p10.json comes before .*p2.json"),
        (["p1", "p1"], "0,1", "named twice"),
        (["p1", "copy of p1"], "0,1", "hold the same counts"),
    ],
)
def test_files_that_do_not_fit_their_grid(save, out, names, at, cause):
    files = [
        save({f"{n:03b}": 500 + n * int(name.split("p")[-1]) for n in range(8)}, f"{name}.json")
        for name in names
    ]
    with pytest.raises(InputError, match=cause):
        import_counts(files, out, at=at)


def submit(stand_in, *, twirling):
    """A job of the real client on the stand-in. It reads 10 at θ = 0 and 11 at θ = π."""
    backend = stand_in.service().backend("ibm_manila")
    circuit = QuantumCircuit(2)
    circuit.rx(Parameter("theta"), 0)
    circuit.x(1)
    circuit.measure_all()
    sampler = Sampler(backend, options={"twirling": {"enable_measure": twirling}})
    compiled = transpile(circuit, backend, optimization_level=0)
    with readable_qpy():
        return sampler.run([(compiled, [[np.pi], [0]])], shots=128).job_id()


@pytest.mark.parametrize("twirling", [False, True])
def test_a_finished_job_by_its_id_and_as_a_download(stand_in, save, out, twirling):
    job_id = submit(stand_in, twirling=twirling)
    stand_in.save_account()
    assert main(["import", "--job", job_id, "--at", "pi,0", "--out", str(out)]) == 0
    data = load(out)
    assert (data.outcomes, data.counts.tolist()) == (("10", "11"), [[128, 0], [0, 128]])
    assert data.sweep.device == "ibm_manila" and data.shard_times[0]
    download = save(stand_in.jobs[job_id].result, "job-result.json")
    assert import_counts(download, out, at="pi,0").repeated_shots == 256


def test_a_job_without_a_result_is_refused(stand_in, out):
    stand_in.held = True
    for job_id, cause in [(submit(stand_in, twirling=False), "is queued"), ("unknown", "knows no job")]:
        with pytest.raises(InputError, match=cause):
            import_counts([], out, jobs=[job_id], service=stand_in.service(), at="pi,0")
    assert not out.exists()


def test_every_measured_sweep_imports(shared, tmp_path):
    paths = sorted((shared / "data").glob("*/counts*.csv"))
    assert paths
    for number, path in enumerate(paths):
        frame, out = pd.read_csv(path, dtype={"outcome": str}), tmp_path / str(number)
        swept = [name for name in frame if name not in ("outcome", "count", "repeat")]
        import_counts(path, out)
        data = load(out)
        expected = frame.pivot_table("count", swept, "outcome", aggfunc="sum", fill_value=0)
        assert (data.outcomes, data.counts.tolist()) == (tuple(expected), expected.to_numpy().tolist())
        assert data.theta.tolist() == np.array(expected.index.tolist()).tolist()
        assert len(data.shard_labels) == (frame["repeat"].nunique() if "repeat" in frame else 1)


def test_a_runtime_download_equals_its_table(shared, tmp_path):
    folder = shared / "data" / "ibm-ghz3-bell-job"
    import_counts(folder / "counts.csv", tmp_path / "table")
    table = load(tmp_path / "table")
    options = {"pubs": "72-79", "at": table.theta[[0, 6, 4, 3, 2, 1, 7, 5]]}
    import_counts(sorted(folder.glob("job-*.json")), tmp_path / "download", **options)
    download = load(tmp_path / "download")
    assert (download.outcomes, download.counts.tolist()) == (table.outcomes, table.counts.tolist())
    assert (download.sweep.device, str(download.shard_times[0].date())) == ("ibm_marrakesh", "2026-06-02")
    assert import_counts(sorted(folder.glob("job-*.json")), tmp_path / "table", **options).added_shots == 0


@pytest.mark.parametrize(
    ("pattern", "bits", "shots"),
    [("*28bit/*.json", 28, 8092), ("*/n2i1.csv", 4, 8192), ("*/n3i2.csv", 6, 8192), ("*/n5i1.csv", 10, 8192)],
)
def test_single_results_keep_only_the_outcomes_that_occurred(shared, out, pattern, bits, shots):
    import_counts(next((shared / "data").glob(pattern)), out, at="0")
    data = load(out)
    assert ({len(outcome) for outcome in data.outcomes}, data.shots.tolist()) == ({bits}, [shots])
    assert data.counts.all()
