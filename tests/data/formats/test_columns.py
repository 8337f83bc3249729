"""A column is a count only when that is certain, or when the user names it."""

import json
import math

import pytest

from calib_hw import Dataset, InputError
from calib_hw.data.formats.files import read_file
from calib_hw.data.formats.vectors import Hints

THETA, ONES, SHOTS = (0.5, 1.5, 2.5), (1, 4, 7), 8
COUNTS = [[7, 1], [4, 4], [1, 7]]
CELLS = {
    "theta": lambda row: THETA[row],
    "ones": lambda row: ONES[row],
    "zeros": lambda row: SHOTS - ONES[row],
    "share": lambda row: ONES[row] / SHOTS,
    "percent": lambda row: 100 * ONES[row] / SHOTS,
    "shots": lambda row: SHOTS,
    "clock": lambda row: 1_700_000_000 + 60 * row,
}


@pytest.fixture(params=["csv", "json"])
def read(request, tmp_path):
    """Saves rows as a table or as records, which must be read alike."""

    def read(header, rows, **hints):
        path = tmp_path / f"counts.{request.param}"
        lines = [header, *(",".join(map(str, row)) for row in rows), ""]
        records = [dict(zip(header.split(","), row, strict=True)) for row in rows]
        path.write_text("\n".join(lines) if request.param == "csv" else json.dumps(records))
        return read_file(path, Hints(**hints))

    return read


def wide(cells):
    return [[CELLS[cell](row) for cell in cells.split()] for row in range(3)]


def single_shots(*index):
    shots = [
        (theta, int(shot < ones)) for theta, ones in zip(THETA, ONES, strict=True) for shot in range(SHOTS)
    ]
    return [(theta, *(number(row) for number in index), bit) for row, (theta, bit) in enumerate(shots)]


@pytest.mark.parametrize(
    ("header", "cells", "hints", "outcomes"),
    [
        ("theta,successes,trials", "theta ones shots", {}, ["failures", "successes"]),
        ("theta,excited,N", "theta ones shots", {"columns": ["N=shots"]}, ["ground", "excited"]),
        ("theta,ones,shots", "theta ones shots", {}, ["0", "1"]),
        ("theta,0,shots", "theta zeros shots", {}, ["0", "1"]),
        ("delay,count,shots", "theta ones shots", {}, ["0", "1"]),
        ("theta,P(1),shots", "theta share shots", {}, ["0", "1"]),
        ("theta,p1", "theta share", {"shots": SHOTS}, ["0", "1"]),
        ("theta,P(11) (%),shots", "theta percent shots", {}, ["other", "11"]),
        ("theta,probability", "theta share", {"shots": SHOTS}, ["0", "1"]),
        ("theta,hits,shots", "theta ones shots", {"outcomes": ["hits"]}, ["other", "hits"]),
        ("theta,dark,bright,timestamp", "theta zeros ones clock", {}, ["dark", "bright"]),
        ("theta,dark,bright,temperature_mK", "theta zeros ones clock", {}, ["dark", "bright"]),
        ("theta,dark,bright,sequence", "theta zeros ones clock", {}, ["dark", "bright"]),
        ("theta,left,right,timestamp", "theta zeros ones clock", {}, ["left", "right"]),
    ],
)
def test_wide_tables_that_are_certain(read, header, cells, hints, outcomes):
    found = read(header, wide(cells), **hints)
    assert (found.theta.tolist(), found.tally.over(outcomes).toarray().tolist()) == ([*THETA], COUNTS)
    assert len(found.tally.outcomes) == 2


@pytest.mark.parametrize(
    ("header", "cells", "hints", "cause"),
    [
        ("theta,excited,N", "theta ones shots", {}, "--columns N=shots"),
        ("theta,hits,tries", "theta ones shots", {}, "not certain .*--outcomes"),
        ("hits,tries", "ones shots", {}, "not certain .*--outcomes"),
        ("theta,hits,shots", "theta ones shots", {}, "not certain .*--outcomes"),
        ("theta,left,right,sequence", "theta zeros ones clock", {}, "not certain .*--outcomes"),
        ("theta,hits,tries", "theta ones shots", {"outcomes": ["hits"]}, "only one outcome.*--shots"),
        ("theta,P(1),shots", "theta percent shots", {}, "'12.5' is more than all the shots"),
        ("theta,result,shots", "theta ones shots", {}, "not certain that 'shots' counts"),
        ("theta,result", "theta ones", {}, "result=count"),
        ("theta,ones,shots", "theta ones shots", {"columns": ["shot=ignore", "once=1"]}, "no column 'once'"),
    ],
)
def test_wide_tables_that_are_not(read, header, cells, hints, cause):
    with pytest.raises(InputError, match=cause):
        read(header, wide(cells), **hints)


@pytest.mark.parametrize(
    ("header", "index", "hints"),
    [
        ("theta,outcome", [], {}),
        ("delay,shot,bitstring", [lambda row: row % SHOTS], {}),
        ("delay,timestamp,result", [CELLS["clock"]], {}),
        ("theta,n,outcome", [lambda row: row], {"columns": ["n=ignore"]}),
        ("theta,n,outcome", [lambda row: 1], {"columns": ["n=count"]}),
    ],
)
def test_one_row_a_shot(read, header, index, hints):
    found = read(header, single_shots(*index), **hints)
    assert (found.theta.tolist(), found.tally.counts.toarray().tolist()) == ([*THETA], COUNTS)


@pytest.mark.parametrize("heading", ["n", "shots", "frequency", "atom"])
@pytest.mark.parametrize("number", [lambda row: row, lambda row: row % SHOTS])
def test_a_shots_number_is_never_taken_for_a_count(read, heading, number):
    with pytest.raises(InputError, match=f"{heading}=ignore"):
        read(f"theta,{heading},outcome", single_shots(number))


def test_counts_under_an_unknown_heading_are_never_taken_for_single_shots(read):
    rows = [(theta, bit, counts[bit]) for theta, counts in zip(THETA, COUNTS, strict=True) for bit in (0, 1)]
    with pytest.raises(InputError, match="hits=count"):
        read("theta,outcome,hits", rows)
    assert read("theta,outcome,hits", rows, columns=["hits=count"]).tally.counts.toarray().tolist() == COUNTS


@pytest.mark.parametrize("depths", [(1, 2), ("shallow", "deep")])
def test_rows_that_differ_in_an_unknown_column_are_not_added_up(read, depths):
    rows = [(theta, depth, *counts) for theta, counts in zip(THETA, COUNTS, strict=True) for depth in depths]
    with pytest.raises(InputError, match="differ in 'depth'"):
        read("theta,depth,0,1", rows)
    assert read("theta,depth,0,1", rows, columns=["depth=repeat"]).repeats == [*map(str, depths)]
    assert read("theta,job_id,0,1", rows).ignored == ["job_id"]


@pytest.mark.parametrize("field", [lambda depth: depth, lambda depth: {"layers": depth}])
def test_nor_are_records_that_hold_count_dictionaries(field):
    records = [{"theta": 0.5, "depth": field(depth), "counts": {"0": 3, "1": depth}} for depth in (1, 2)]
    with pytest.raises(InputError, match=r"Record 0 and record 1 .* differ in 'depth'"):
        Dataset.from_counts(records)


def test_several_columns_are_swept_if_they_form_a_grid_or_are_named(read):
    grid = [(duration, amplitude, 5, 3) for duration in (1, 2) for amplitude in (30, 45)]
    found = read("duration (ns),drive (deg),0,1", grid)
    assert found.theta.tolist() == [[duration, math.radians(drive)] for duration, drive, *_ in grid]
    assert [(axis.name, axis.unit) for axis in found.describe({}).axes] == [
        ("duration", "ns"),
        ("drive", "rad"),
    ]
    logged = [(delay, 20 + delay / 8, 5, 3) for delay in range(4)]
    with pytest.raises(InputError, match=r"form no grid; .* --name 'delay' or --name 'delay,kelvin'"):
        read("delay,kelvin,0,1", logged)
    assert read("delay,kelvin,0,1", logged, names=["kelvin", "delay"]).theta[1].tolist() == [20.125, 1]


def test_a_column_that_numbers_a_jobs_circuits_does_not_split_the_sensor(read):
    found = read("theta,circuit,0,1", [(theta, f"circuit-{theta}", 5, 3) for theta in THETA])
    assert (found.circuit, found.ignored) == (None, ["circuit"])
