import gzip
import io
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

import calib_hw
from calib_hw.data.formats import csv_text, files, table, workbook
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
        (bytes(range(256)) * 9, "not text"),
        (gzip.compress(LONG.encode(), mtime=0)[:-3], "gzip file is damaged"),
        (gzip.compress(LONG.encode(), mtime=0)[:-9] + bytes(9), "gzip file is damaged"),
        (b"PK\x03\x04 and no more", "not a whole .xlsx"),
        (b'{"01": 7}\n{"01": 7}\n{"01"', "cut short at line 3"),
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


def test_a_missing_file(path):
    with pytest.raises(InputError, match="cannot be read"):
        read_vectors(path.with_name("absent.csv"))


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


SWEEP = pd.DataFrame({"delay (µs)": [0, 1.125, 10], "0": [980, 512, 31], "1": [20, 488, 969]})
TEXT = SWEEP.to_csv(index=False)


def saved(write, *arguments, **options):
    write(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


def workbook_of(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


ROWS = [[*SWEEP], *SWEEP.to_numpy().tolist()]
SAVED = {
    "Excel's Unicode text": TEXT.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": TEXT.encode("cp1252"),
    "gzip": gzip.compress(TEXT.encode(), mtime=0),
    "JSON Lines": SWEEP.to_json(orient="records", lines=True).encode(),
    "gzipped JSON Lines": gzip.compress(SWEEP.to_json(orient="records", lines=True).encode()),
    "savetxt": saved(np.savetxt, SWEEP, header="delay (µs) 0 1", encoding="utf-8"),
    "savetxt, commas above": saved(np.savetxt, SWEEP, header="Ramsey\ndelay (µs),0,1", encoding="utf-8"),
    "savetxt, commas below": saved(np.savetxt, SWEEP, delimiter=",", header="delay_µs 0 1", encoding="utf-8"),
    "aligned": SWEEP.to_string(index=False).encode(),
    "xlsx": saved(SWEEP.to_excel),
    "xlsx with notes": workbook_of(notes=[["Taken on Monday"]], data=[["Ramsey"], [], *ROWS]),
}


@pytest.mark.parametrize("kind", SAVED)
def test_files_as_programs_save_them(path, kind):
    path.write_bytes(SAVED[kind])
    found = read_file(path, Hints())
    assert described(found)[:3] == (
        [0, 1.125, 10],
        SWEEP[["0", "1"]].to_numpy().tolist(),
        {"name": "delay", "unit": "µs"},
    )


def test_no_sheet_of_counts_is_passed_over(path):
    path.write_bytes(workbook_of(first=ROWS, second=ROWS))
    with pytest.raises(InputError, match="'first' and 'second' may both hold counts"):
        read_file(path, Hints())


def test_a_table_without_a_header_needs_equal_totals_or_names(path):
    np.savetxt(path, SWEEP)
    assert described(read_file(path, Hints()))[:2] == ([0, 1.125, 10], [[980, 20], [512, 488], [31, 969]])
    np.savetxt(path, SWEEP.assign(**{"1": 1000}))
    with pytest.raises(InputError, match=r"No header .*--columns"):
        read_file(path, Hints())
    assert described(read_file(path, Hints(columns=["theta", "0", "shots"])))[1][0] == [980, 20]
    np.savetxt(path, [[0, 1], [0, 1], [0, 0], [2, 1]])
    assert described(read_file(path, Hints(columns=["theta", "outcome"])))[:2] == ([0, 2], [[1, 2], [0, 1]])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("sweep.npz", lambda path, arrays: np.savez(path, **arrays)),
        ("sweep.npy", lambda path, arrays: np.save(path, SWEEP)),
        ("sweep.mat", scipy.io.savemat),
    ],
)
def test_the_python_that_a_refusal_shows_loads_the_file(tmp_path, name, write):
    write(tmp_path / name, {"theta": SWEEP.iloc[:, 0].to_numpy(), "counts": SWEEP[["0", "1"]].to_numpy()})
    with pytest.raises(InputError, match=f"This is a .*{name[-4:]} file") as refusal:
        read_file(tmp_path / name, Hints())
    scope = {"numpy": np, "scipy": scipy, "calib_hw": calib_hw}
    exec("\n".join(str(refusal.value).split("`")[1::2]), scope)
    assert scope["data"].counts.tolist() == SWEEP[["0", "1"]].to_numpy().tolist()


def test_hdf5_is_named(path):
    path.write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(100))
    with pytest.raises(InputError, match=r"HDF5 file.*h5py\.File"):
        read_file(path, Hints())


def test_new_counts_keep_their_times_in_any_format(path):
    times = ["2027-01-01T22:00", "2027-01-01T23:00"]
    records = [
        {"job": job, "time": time, "counts": counts}
        for job, time, counts in zip("ab", times, (FIRST, SECOND), strict=True)
    ]
    rows = [
        f"{r['job']},{r['time']},{outcome},{count}\n"
        for r in records
        for outcome, count in r["counts"].items()
    ]
    for text in (
        json.dumps(records),
        "\n".join(map(json.dumps, records)),
        "job,time,outcome,count\n" + "".join(rows),
    ):
        path.write_text(text)
        assert read_vectors(path)[1] == times
    path.write_text(json.dumps(records[0]))
    assert read_vectors(path)[1] == times[:1]


@pytest.mark.parametrize(
    ("module", "limit", "content", "size"),
    [
        (files, "MAX_FILE_BYTES", LONG.encode(), len(LONG)),
        (
            files,
            "MAX_FILE_BYTES",
            gzip.compress(LONG.encode() + b"\n" * 900) + gzip.compress(b""),
            len(LONG) + 900,
        ),
        (files, "MAX_JSON_VALUES", b'[{"0": 1, "1": 2}]', 3),
        (csv_text, "MAX_LINE_BYTES", LONG.encode(), LONG.index("\n")),
        (table, "MAX_ROWS", LONG.encode(), 3),
        (table, "MAX_COLUMNS", LONG.encode(), 4),
        (table, "MAX_CELLS", LONG.encode(), 12),
        (table, "MAX_CELLS", RECORDS.encode(), 9),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_at_a_limit_is_read_and_one_past_it_is_refused(
    path, monkeypatch, module, limit, content, size
):
    path.write_bytes(content)
    monkeypatch.setattr(module, limit, size)
    assert read_vectors(path)[0].shots.sum() in (3, 16)
    monkeypatch.setattr(module, limit, size - 1)
    with pytest.raises(InputError, match=f"exceeds the limit of {size - 1:,} "):
        read_vectors(path)


def test_a_workbook_is_not_unpacked_past_its_limit(path, monkeypatch):
    path.write_bytes(SAVED["xlsx"])
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", len(SAVED["xlsx"]))
    with pytest.raises(InputError, match="bytes in a workbook, once unpacked"):
        read_vectors(path)


@pytest.mark.parametrize("heading", ["θ", "φ/π", "時間 (µs)"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_few_greek_letters_do_not_change_the_encoding(path, heading, encoding):
    path.write_text(f"{heading},|0>,|1>\n0.000,0,5\n", encoding=encoding)
    assert read_file(path, Hints(name=heading)).sweep["name"] == heading.split("/")[0].split()[0]
