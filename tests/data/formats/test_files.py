import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calib_hw.data.formats import files
from calib_hw.data.formats.files import read_vectors
from calib_hw.errors import InputError

FIRST, SECOND = {"01": 7, "10": 1}, {"10": 8}
RECORDS = json.dumps([{"Theta": 0.5, "Counts": FIRST}, {"Theta": "pi", "Counts": SECOND}])
LONG = "theta,outcome,count,repeat\n0.5,01,7,a\n0.5,10,1,a\npi,10,8,b\n"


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


def test_json_is_read_without_qiskit_or_pandas(path):
    path.write_text(RECORDS)
    script = (
        "import sys; from calib_hw.data.formats.files import read_vectors; read_vectors(sys.argv[1]);"
        "assert not {'qiskit', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
