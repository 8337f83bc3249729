import json
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calib_hw.data.formats import files
from calib_hw.data.formats.files import read_file
from calib_hw.data.formats.vectors import Hints
from calib_hw.errors import InputError

FIRST, SECOND = {"01": 7, "10": 1}, {"10": 8}
RECORDS = json.dumps([{"Theta": 0.5, "Counts": FIRST}, {"Theta": "pi", "Counts": SECOND}])
LONG = "theta,outcome,count,repeat\n0.5,01,7,a\n0.5,10,1,a\npi,10,8,b\n"


def read_vectors(path):
    found = read_file(path, Hints(settings=False))
    return found.tally, found.labels or [*map(str, range(len(found)))]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("reading") / "counts.txt"


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (json.dumps([FIRST, SECOND], indent=1), ["0", "1"]),
        (RECORDS, ["0.5", "pi"]),
        (json.dumps({"day": FIRST, "night": SECOND}), ["day", "night"]),
        (json.dumps({"thetas": [1, 2], "counts": [FIRST, SECOND]}), ["1", "2"]),
        (json.dumps({"results": json.loads(RECORDS)}), ["0.5", "pi"]),
        (json.dumps([{"theta": 1, **FIRST}, {"theta": 2, **SECOND}]), ["1", "2"]),
        ("\ufeff" + LONG.replace("\n", "\r\n"), ["0.5, a", "pi, b"]),
        ("01,10\r7,1\r0,8\r", ["0", "1"]),
        ("sample,outcome,count\nx,01,7\nx,10,1\ny,10,8\n", ["x", "y"]),
    ],
)
def test_vectors_and_their_labels(path, text, labels):
    path.write_bytes(text.encode())
    tally, found = read_vectors(path)
    assert (tally.over(["01", "10"]).toarray().tolist(), found) == ([[7, 1], [0, 8]], labels)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (LONG.encode("utf-16"), "not UTF-8"),
        (RECORDS[:50].encode(), "cut short at line 1"),
        (b"[{'01': 7}]", "Line 1, column 3 is not JSON"),
        (b'{"01": 7, "01": 1}', "'01' appears twice"),
        (b'{"quasi_dists": [{"0": 1.0}]}', "quasi-probabilities"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="nested"),
    ],
)
def test_refusals_name_the_file(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"counts.txt: .*{cause}"):
        read_vectors(path)


def test_missing_and_oversized_files(path, monkeypatch):
    with pytest.raises(InputError, match="cannot be read"):
        read_vectors(path.with_name("absent.csv"))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    path.write_text(LONG)
    with pytest.raises(InputError, match="exceeds the limit"):
        read_vectors(path)


def test_no_part_of_a_json_file_passes_for_the_whole(path):
    for end in range(len(RECORDS)):
        path.write_text(RECORDS[:end])
        with pytest.raises(InputError):
            read_vectors(path)


@settings(max_examples=200)
@given(
    st.sampled_from([LONG, RECORDS, "theta;01;10\n0,5;7;1\n1;0;8\n"]),
    st.integers(0, 80),
    st.integers(0, 9),
    st.text('01.,;-e"\n#x{}[]: \0é', max_size=3),
)
def test_a_damaged_file_is_read_or_refused_in_one_line(path, text, start, lost, inserted):
    path.write_text(text[:start] + inserted + text[start + lost :], encoding="utf-8")
    try:
        tally, labels = read_vectors(path)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert len(labels) == len(tally.shots) and tally.counts.min() >= 0


def test_count_dictionaries_are_read_without_qiskit_or_pandas(path):
    path.write_text(json.dumps([FIRST, SECOND]))
    script = (
        "import sys, pathlib; from calib_hw.data.formats.files import read_file, Hints;"
        "read_file(pathlib.Path(sys.argv[1]), Hints()); assert not {'qiskit', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)


def described(found):
    tally = found.tally.over(["0", "1"]).toarray().tolist()
    return found.theta.tolist(), tally, found.sweep, found.repeats, found.ignored


def test_a_table_and_records_of_the_same_rows_read_the_same(path):
    rows = [(0.5, "a", 7, 1), (1.5, "a", 2, 6), (0.5, "b", 5, 3)]
    fields = [{"delay (us)": delay, "run": run, "qubit": 3, "shots": 8} for delay, run, *_ in rows]
    counts = [{"0": zeros, "1": ones} for *_, zeros, ones in rows]
    wide = pd.DataFrame(fields).join(pd.DataFrame(counts))
    for text in (
        wide.to_csv(),
        wide.melt(list(fields[0]), var_name="outcome", value_name="count").to_csv(index=False),
        wide.to_json(orient="records"),
        json.dumps(wide.to_dict("list")),
        json.dumps([{**record, "counts": vector} for record, vector in zip(fields, counts, strict=True)]),
        json.dumps({**pd.DataFrame(fields).to_dict("list"), "qubit": 3, "counts": counts}),
        json.dumps(
            {**fields[0], "delay (us)": [0.5, 1.5, 0.5], "run": [*"aab"], "counts": [row[2:] for row in rows]}
        ),
    ):
        path.write_text(text)
        expected = ([0.5, 1.5, 0.5], [[7, 1], [2, 6], [5, 3]], {"name": "delay", "unit": "us"}, ["a", "b"])
        assert described(read_file(path, Hints())) == (*expected, ["qubit"])
