"""Sensors of several circuits or several unknowns, through import, export and estimate."""

import json

import numpy as np
import pandas as pd
import pytest

from calib_hw import Dataset, InputError, calibrate, estimate, export, import_counts, load
from calib_hw.cli import main

FIELDS = ("theta", "outcomes", "circuits", "shard_counts", "shard_labels", "sweep")
# Each circuit's two outcomes, and the probability of the second.
QUADRATURES = {
    "cos": (("0", "1"), lambda theta: 0.5 - 0.45 * np.cos(theta)),
    "sin": (("00", "11"), lambda theta: 0.5 - 0.45 * np.sin(theta)),
}


def quadratures(angles, repeats=(0,), shots=4000, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for repeat in repeats:
        for circuit, (outcomes, probability) in QUADRATURES.items():
            for theta in angles:
                ones = rng.binomial(shots, probability(theta))
                rows += [
                    (theta, circuit, repeat, *pair)
                    for pair in zip(outcomes, (shots - ones, ones), strict=True)
                ]
    return pd.DataFrame(rows, columns=["theta", "circuit", "repeat", "outcome", "count"])


def two_qubits(points, shots=4000):
    """A wide table of two qubits, which the angles a and b turn."""
    one = 0.5 - 0.45 * np.cos(points)
    probabilities = np.einsum("ni,nj->nij", *(np.c_[1 - p, p] for p in one.T)).reshape(-1, 4)
    counts = np.random.default_rng(0).multinomial(shots, probabilities)
    return pd.DataFrame(points, columns=["a", "b"]).join(
        pd.DataFrame(counts, columns=["00", "01", "10", "11"])
    )


def assert_same(data, other):
    for field in FIELDS:
        np.testing.assert_equal(getattr(data, field), getattr(other, field), err_msg=field)


def imported(folder, frame, **options):
    frame.to_csv(folder.with_suffix(".csv"), index=False)
    return import_counts(folder.with_suffix(".csv"), folder, **options)


CIRCLE = quadratures(np.linspace(0, 2 * np.pi, 24, endpoint=False), repeats=(0, 1))
SQUARE = two_qubits(np.stack(np.meshgrid(*[np.linspace(0.6, 2.5, 9)] * 2), axis=-1).reshape(-1, 2))


@pytest.fixture(scope="module")
def circle(tmp_path_factory):
    imported(folder := tmp_path_factory.mktemp("circle") / "run", CIRCLE, period="2pi")
    calibrate(load(folder), "mle").save(folder)
    return folder


@pytest.fixture(scope="module")
def square(tmp_path_factory):
    imported(folder := tmp_path_factory.mktemp("square") / "run", SQUARE, unit="rad")
    calibrate(load(folder), "mle").save(folder)
    return folder


def test_circuits_keep_their_own_widths_and_share_their_shards(circle):
    data = load(circle)
    assert (data.circuits, data.outcomes) == (("cos", "cos", "sin", "sin"), ("0", "1", "00", "11"))
    expected = CIRCLE.pivot_table("count", ["repeat", "theta"], ["circuit", "outcome"])
    np.testing.assert_array_equal(data.shard_counts.reshape(-1, 4), expected)
    assert_same(Dataset.from_counts(CIRCLE, period=2 * np.pi), data)


def test_a_table_of_two_unknowns(square):
    data, expected = load(square), SQUARE.sort_values(["a", "b"]).to_numpy()
    np.testing.assert_array_equal(np.c_[data.theta, data.counts], expected)
    assert_same(Dataset.from_counts(SQUARE, unit="rad"), data)


@pytest.mark.parametrize("sensor", ["circle", "square"])
def test_an_export_reads_back_the_same_and_only_once(request, sensor, tmp_path):
    folder = request.getfixturevalue(sensor)
    path = export(folder, tmp_path / "counts.csv")
    import_counts(path, tmp_path / "again")
    assert_same(load(tmp_path / "again"), load(folder))
    pd.read_csv(path, dtype={"outcome": str}).round(10)[::-1].to_csv(path, index=False)
    assert import_counts(path, tmp_path / "again").added_shots == 0


def test_scattered_points_with_awkward_names_read_back(tmp_path):
    frame = two_qubits(np.random.default_rng(0).random((7, 2))).rename(columns={"a": "n", "b": "=b (deg)"})
    found = imported(tmp_path / "run", frame, name="n,=b", period=",360")
    assert [(axis.name, axis.unit, axis.period) for axis in found.sweep.axes] == [
        ("n", "", None),
        ("=b", "rad", 2 * np.pi),
    ]
    import_counts(export(tmp_path / "run", tmp_path / "counts.csv"), tmp_path / "again")
    assert_same(load(tmp_path / "again"), load(tmp_path / "run"))


def test_circuits_may_come_a_file_at_a_time_but_nothing_else_may_join_them(tmp_path):
    for _, own in CIRCLE.groupby("circuit"):
        found = imported(tmp_path / "run", own)
    assert found.circuits == ("cos", "sin")
    np.testing.assert_array_equal(load(tmp_path / "run").counts, Dataset.from_counts(CIRCLE).counts)
    for frame, cause in [
        (own.drop(columns="circuit"), "would mix"),
        (SQUARE, "It sweeps a, b, and .* theta"),
    ]:
        with pytest.raises(InputError, match=cause):
            imported(tmp_path / "run", frame)


def test_new_counts_of_several_circuits_in_any_format(circle, tmp_path):
    angles = [0.4, 4.0]
    frame = quadratures(angles, seed=1).drop(columns="repeat").rename(columns={"theta": "time"})
    nested = [
        {
            "time": time,
            **{name: own.set_index("outcome")["count"].to_dict() for name, own in rows.groupby("circuit")},
        }
        for time, rows in frame.groupby("time")
    ]
    records = [{"circuit": name, "counts": each[name]} for name in QUADRATURES for each in nested]
    for text, labels in [
        (frame.to_csv(index=False), ["0.4", "4.0"]),
        (json.dumps(nested), ["0.4", "4"]),
        (json.dumps(records), ["0", "1"]),
    ]:
        (tmp_path / "new").write_text(text)
        found = estimate(circle, tmp_path / "new")
        assert found.labels == labels
        np.testing.assert_allclose(found.estimate.theta, angles, atol=0.05)
    for text, cause in [
        ('{"0": 3, "1": 5}', "in a column 'circuit'"),
        ('{"cos": {"0": 1}, "sine": {"0": 1}}', "did you mean 'sin'"),
    ]:
        (tmp_path / "new").write_text(text)
        with pytest.raises(InputError, match=cause):
            estimate(circle, tmp_path / "new")


def test_the_command_prints_each_unknown_and_marks_an_end_of_the_range(square, tmp_path, capsys):
    two_qubits(np.array([[1.0, 2.0], [2.5, 1.0]])).drop(columns=["a", "b"]).to_csv(
        tmp_path / "new.csv", index=False
    )
    assert main(["estimate", str(square), str(tmp_path / "new.csv")]) == 0
    titles, inside, at_end = capsys.readouterr().out.splitlines()[-3:]
    assert titles.index("a (rad)") < titles.index("b (rad)")
    np.testing.assert_allclose(np.array(inside.split(), dtype=float)[[1, 5]], [1, 2], atol=0.06)
    assert at_end.endswith("may lie beyond the end of the range")
    assert main(["estimate", str(square), str(tmp_path / "new.csv"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["name"], np.shape(summary["covariance"])) == (["a", "b"], (2, 2, 2))


def test_curves_match_the_closed_forms(circle, square, tmp_path):
    curves = pd.read_csv(export(circle, tmp_path / "circle.csv", curves=True))
    np.testing.assert_allclose(curves["P(11 | sin)"], QUADRATURES["sin"][1](curves.theta), atol=0.01)
    maps = pd.read_csv(export(square, tmp_path / "square.csv", curves=True)).query("1 < a < 2 and 1 < b < 2")
    fisher = (0.9 * np.sin(maps.b)) ** 2 / (1 - (0.9 * np.cos(maps.b)) ** 2)
    np.testing.assert_allclose(maps[["fisher(b b)", "fisher(a b)"]], np.c_[fisher, 0 * fisher], atol=0.06)
