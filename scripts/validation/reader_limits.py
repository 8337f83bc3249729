"""Import a costly file at each limit of the readers, and one just past it, under a cap of 6 GB.

The first must be read, and the second refused with the limit that it exceeds.
"""

import gzip
import os
import resource
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl

from calib_hw.data.bit_arrays import MAX_LABEL_BITS
from calib_hw.data.formats.csv_text import MAX_LINE_BYTES
from calib_hw.data.formats.files import MAX_FILE_BYTES, MAX_JSON_VALUES
from calib_hw.data.formats.runtime_json import MAX_SHOTS
from calib_hw.data.formats.table import MAX_CELLS, MAX_COLUMNS, MAX_ROWS
from calib_hw.data.formats.vectors import MAX_POINTS, MAX_REPEATS, MAX_VECTORS
from calib_hw.data.formats.workbook import MAX_WORKBOOK_BYTES
from scripts.benchmarks.importing import write_result
from scripts.validation.limits import Limits, print_header, print_row, study_parser

CAP = 6 * 10**9


def write(path, header, lines):
    with path.open("w", encoding="utf-8") as stream:
        stream.write(header)
        stream.writelines(lines)


def file_bytes(path, extra):
    """Distinct notes, and one character that makes Python hold the text at four bytes a character."""
    lines = (f"{row % 1000:3},{row % 7},1,n{row:030}\n" for row in range(MAX_FILE_BYTES // 40 - 1))
    write(path, "# \U0001f52c\ndelay,0,1,note".ljust(36 + extra) + "\n", lines)


def gzipped(path, extra):
    file_bytes(path, extra)
    path.write_bytes(gzip.compress(path.read_bytes(), compresslevel=1))


def cells(path, extra):
    """Nearly every cell differs from the others in its column."""
    width, points = 40, MAX_POINTS // 2
    header = "delay,outcome,count," + ",".join(f"x{column}" for column in range(width - 3)) + "\n"
    starts = (f"{row % points},{row // points},1" for row in range(MAX_CELLS // width + extra))
    write(path, header, (start + f",{row:06}" * (width - 3) + "\n" for row, start in enumerate(starts)))
    return ["--name", "delay"]


def rows(path, extra):
    """Single shots, each of which has an outcome of its own."""
    write(path, "delay,outcome\n", (f"{row % 1000},{row:024b}\n" for row in range(MAX_ROWS + extra)))


def label_bits(path, extra):
    write(
        path, "delay,outcome\n", (f"{row % 9},{row:0250b}\n" for row in range(MAX_LABEL_BITS // 250 + extra))
    )


def columns(path, extra):
    width = MAX_COLUMNS - 1 + extra
    header = "theta," + ",".join(f"{column:014b}" for column in range(width)) + "\n"
    counts = np.random.default_rng(0).integers(9, size=(300, width)).tolist()
    write(
        path, header, (f"{row / 100}," + ",".join(map(str, line)) + "\n" for row, line in enumerate(counts))
    )


def line_bytes(path, extra):
    write(path, "theta,0,1,note\n", ["0,1,2,".ljust(MAX_LINE_BYTES + extra, "x") + "\n"] * 290)


def json_values(path, extra):
    record = '{{"delay": {}, "id": "{:080}", "counts": {{"0": {}, "1": 1}}}}\n'
    write(path, "", (record.format(n % 1000, n, n % 9) for n in range(MAX_JSON_VALUES // 5 + extra)))


def settings(path, extra):
    theta = np.linspace(0, 3, MAX_POINTS + extra)
    ones = np.random.default_rng(0).binomial(1000, 0.5 + 0.45 * np.cos(theta))
    write(path, "theta,0,1\n", (f"{x},{1000 - k},{k}\n" for x, k in zip(theta, ones, strict=True)))


def repeats(path, extra):
    """The most repeats, and with them the most settings."""
    points = MAX_VECTORS // MAX_REPEATS
    write(path, "delay,repeat,0,1\n", (f"{n % points},{n},5,{n % 9}\n" for n in range(MAX_REPEATS + extra)))


def workbook(path, extra):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["delay", "0", "1"])
    # A row takes up to 132 bytes of XML, and an unused member makes up the rest.
    for row in range(MAX_WORKBOOK_BYTES // 132):
        sheet.append([100 + row % 900, 100 + row % 7, 100])
    book.save(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        size = sum(member.file_size for member in archive.infolist())
        archive.writestr("unused", bytes(MAX_WORKBOOK_BYTES - size + extra))


def runtime_shots(path, extra):
    write_result((100, MAX_SHOTS // 100 + extra, 8), path.parent).replace(path)
    return ["--at", "0:3:100"]


CASES = [
    file_bytes,
    gzipped,
    cells,
    rows,
    label_bits,
    columns,
    line_bytes,
    json_values,
    settings,
    repeats,
    workbook,
    runtime_shots,
]


# Those whose files are small.
QUICK_CASES = [columns, settings]


def run(label, *arguments):
    """The exit code of a command under the cap, and its last line."""
    child = subprocess.Popen(
        [sys.executable, "-m", "calib_hw", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
    )
    lines = child.stdout.read().decode().strip().splitlines() or [""]
    _, status, usage = os.wait4(child.pid, 0)
    code = os.waitstatus_to_exitcode(status)
    said = lines[-1 if code else 0].rpartition("input: ")[2][:90]
    print_row(label, code, f"{usage.ru_utime + usage.ru_stime:.1f}", f"{usage.ru_maxrss / 1e6:.2f}", said)
    return code, lines[-1]


def main(argv=None):
    parser = study_parser(__doc__, quick="only the limits that a small file reaches")
    parser.add_argument("cases", nargs="*", help=", ".join(case.__name__ for case in CASES))
    options = parser.parse_args(argv)
    chosen = [case for case in CASES if case.__name__ in options.cases]
    limits = Limits()
    print_header("File", "Exit code", "CPU seconds", "Peak GB", "Message")
    for case in chosen or (QUICK_CASES if options.quick else CASES):
        for extra, place in enumerate(("at", "past")):
            with tempfile.TemporaryDirectory() as folder:
                path, out = Path(folder, "input"), Path(folder, "run")
                label = f"{case.__name__}, {place}"
                arguments = case(path, extra) or []
                code, said = run(label, "import", path, "--out", out, *arguments)
                if extra:
                    limits.require(f"{label}: refused for its size", code == 2 and "limit" in said)
                else:
                    limits.require(f"{label}: read", code == 0)
                if case is settings and not extra and not options.quick:
                    limits.require("settings: replayed", run("settings, replay", "replay", out)[0] == 0)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
