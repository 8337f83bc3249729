import numpy as np
import pytest

from calib_hw.data.formats.csv_text import read_csv
from calib_hw.data.formats.interpretation import interpret
from calib_hw.data.formats.vectors import Hints
from calib_hw.data.outcomes import tidy_outcomes
from calib_hw.errors import InputError


def read(text, **hints):
    return interpret(read_csv(text.encode(), Hints(**hints)), Hints(**hints))


def contents(found):
    return found.theta.tolist(), tidy_outcomes(found.tally).over(["01", "10"]).toarray().tolist()


@pytest.mark.parametrize(
    "text",
    [
        "theta,outcome,count\n0.5,01,1200\n0.5,10,800\n1.25,10,2000\n",
        "Theta;OUTCOME;Counts\n0,5;01;1.200\n0,5;10;800\n1,25;10;2.000",
        "theta;outcome;count\n0,5;01;1\u00a0200\n0,5;10;800\n1,25;10;2\u202f000\n",
        'theta,outcome,count\n0.5,01,"1,200"\n0.5,10,800\n1.25,10,"2,000"\n',
        "count\tbitstring\tangle\n1.2e3\t01\t0.5\n800.0\t10\t5e-1\n2000\t10\t1.25\n",
        "Ramsey, phase, run 2\n\ntheta,outcome,count,\n0.5,1,1200,\n,,,\n  \n"
        "0.5,10,800,\n# end, of, day\n1.25,10,2000\n",
        ",theta,outcome,count,note\n0,0.5,01,600,a\n1,0.5,01,600,a\n2,0.5,10,800,b\n3,1.25,10,2000,\n",
        "theta,outcome,probability,shots\n0.5,01,0.6,2000\n0.5,10,0.4,2000\n1.25,10,1,2000\n",
        "theta,01,10\n0.5,1200,800\n1.25,0,2000\n",
        "theta,01,10\n0.5,1200,800\n1.25,,2000\n",
        "sep=;\nθ (rad); |10>; |01>\n0,5; 800; 1200\n1,25; 2000; 0\n",
        "# theta,n_01,n_10,total\n0.5,1200,800,2000\n1.25,0,2000,2000\n",
        "theta,P(01),P(10),shots\n0.5,60,40,2000\n1.25,0,100,2000\n",
        "amplitude,0,1,10,11\n0.5,0,1200,800,0\n1.25,0,0,2000,0\n",
    ],
)
def test_tables_as_people_save_them(text):
    assert contents(read(text)) == ([0.5, 1.25], [[1200, 800], [0, 2000]])


@pytest.mark.parametrize(
    ("heading", "cell", "hints"),
    [
        ("theta", "pi/4", {}),
        ("theta", "45°", {}),
        ("theta (deg)", "45", {}),
        ('"theta\n(deg)"', "45", {}),
        ("angle_deg", "45", {}),
        ("theta/pi", "0.25", {}),
        ("theta", "45", {"unit": "degrees"}),
    ],
)
def test_angles_become_radians(heading, cell, hints):
    found = read(f"{heading},0,1\n{cell},3,4\n", **hints)
    assert (found.theta.tolist(), found.sweep["unit"] or "rad") == ([np.pi / 4], "rad")


@pytest.mark.parametrize(
    ("header", "name", "unit"),
    [
        ("time [us],outcome,count", "time", "us"),
        ("frequency_MHz,outcome,count", "frequency", "MHz"),
        ("delay (ns),bright,dark", "delay", "ns"),
    ],
)
def test_other_quantities_keep_their_name_and_unit(header, name, unit):
    found = read(f"{header}\n100,1,4\n200,1,5\n")
    assert (found.theta.tolist(), found.sweep["name"], found.sweep["unit"]) == ([100, 200], name, unit)


def test_three_decimals_after_a_comma_are_an_angle():
    assert read("theta;0;1\n1,571;3;4\n3,142;5;6\n").theta.tolist() == [1.571, 3.142]


def test_rounded_fractions_give_back_their_counts():
    found = read("theta,0,1\n0,0.9814,0.0186\n", shots=4096)
    assert found.tally.counts.toarray().tolist() == [[4020, 76]]


def test_a_further_column_does_not_split_a_histogram():
    found = read("outcome,count,share\n00,30,0.75\n11,10,0.25\n")
    assert (found.theta, len(found), found.ignored) == (None, 1, ["share"])


def test_hints_settle_which_columns_are_meant():
    text = "theta,0,1,leak\n0,5,6,1\n1,5,6,2\n"
    assert read(text, outcomes=["0", "1", "leak"]).tally.shots.tolist() == [12, 13]
    assert read("t,amp,outcome,count\n1,3,0,5\n2,4,0,6\n", name="amp").theta.tolist() == [3, 4]


LONG = "theta,outcome,count\n"
EQUAL_TOTALS = LONG + "0,0,90\n0,1,10\n1,0,50\n1,1,50\n2,0,20\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"Title\n\n{LONG}0,0,5\n\n0,1,-2\n", "Row 6: -2 is negative"),
        (LONG + "0,0,1.02\n0,1,-0.02\n", "Row 3.*quasi-probabilities"),
        (LONG + "0,0,0.25\n0,1,0.75\n", "Row 2: 0.25 is not a whole number.*--shots"),
        (LONG + "0,0,49.125\n0,1,50.875\n", "49.125 is not a whole number"),
        ("theta,0,1,shots\n0,0.51234567,0.48765433,100\n", "Row 2.*not a raw frequency"),
        ("theta,0,1,shots\n0,5,5,10\n1,5,4,10\n", "Row 3: the values add up to 9, not 10"),
        (LONG + "0,0,1e30\n", "exceeds the limit"),
        (LONG + "0,0,5\n#DIV/0!,1,2\n", "Row 3, column 'theta': '#DIV/0!' is not a number"),
        (LONG + "0,0,5\n,1,2\n", "Row 3, column 'theta': an empty cell"),
        (LONG + "0,0,5\n0,5,1,2\n", "Row 3 has more fields"),
        (LONG + "0,0,5\n0,5,1,1,2\n", "Row 3 has more fields"),
        (LONG + "0,0,5\n0,1", "Row 3 stops part of the way"),
        (LONG + '0,0,5\n0,"1', "Row 3 ends inside a quotation"),
        (LONG + "0,0,5\n\0\0", "Row 3 holds a NUL"),
        (EQUAL_TOTALS, "Row 6 ends a point of 20 shots where all others have 100"),
        (EQUAL_TOTALS + "2,1,8", "Row 7 .* seems cut short"),
        (LONG + "0,0,5\n0,Total,5\n", "Row 3.*row of totals"),
        (LONG + "rad,,shots\n0,0,5\n", "Row 2 holds no numbers"),
        (LONG, "a header and no rows"),
        ("0.5,00,1972\n0.5,01,49\n", "No header"),
        ("delay,1,2\n0,5,5\n1,4,6\n2,3,7\n", "header is not understood"),
        ("theta,0,1\n0,5,0\n1,,3\n", "Row 3, column '0': an empty cell"),
        ("theta;0;1\n1.250;1;2\n", "a decimal mark or a thousands mark"),
        ("time\t0\t1\n500\t1\t2\n1.500\t1\t2\n", "a decimal mark or a thousands mark"),
        ("time;0;1\n500;1;2\n1.500;1;2\n", "a decimal mark or a thousands mark"),
        ("theta,0,1,leak\n0,5,6,1\n1,5,6,2\n", "'leak' may be one more outcome"),
        ("theta,00,n_00\n0,5,6\n", "Two columns hold the outcome '00'"),
        ("theta,bit,hits\n0,0,5\n0,1,6\n", "which of 'theta', 'bit', 'hits' hold counts"),
        ("theta,outcome,count,qubit\n0,0,5,a\n0,0,6,b\n", "Row 2 and row 3 .* differ in 'qubit'"),
        ("t,amp,outcome,count\n1,3,0,5\n2,4,0,6\n", "form no grid"),
    ],
)
def test_refusals_give_the_cause_and_the_row(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("ending", ["2,1,0\n", "2,1,8\n"])
def test_a_short_last_point_is_accepted_when_the_file_shows_that_it_is_whole(ending):
    assert len(read(EQUAL_TOTALS + ending)) == 3


def test_a_long_file_keeps_its_cells_as_text():
    rows = "".join(f"{row / 8},01,{row % 3}\n{row / 8},10,{2 - row % 3}\n" for row in range(1500))
    theta, counts = contents(read(LONG + rows))
    assert (theta, counts) == ([row / 8 for row in range(1500)], [[0, 2], [1, 1], [2, 0]] * 500)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("calib_hw.data.formats.csv_text._PIECE_BYTES", 25_000)


def long_rows(note="a"):
    return [f"{row // 2 % 50},{('01', '10')[row % 2]},{row},{note}\n" for row in range(6000)]


@pytest.mark.parametrize("note", ["a", '"a line\nand\nmore\nlines"', "a\n# a remark"])
def test_a_table_that_is_parsed_in_pieces_keeps_every_row(small_pieces, note):
    found = read("delay,outcome,count,note\n" + "".join(long_rows(note)))
    assert contents(found) == ([*range(50)], np.arange(6000).reshape(-1, 50, 2).sum(axis=0).tolist())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("1,01,5,a,b\n", "has more"),
        ("1,01,5,a,,b\n", "has more"),
        ('1,01,5,"a\n', "ends"),
        ("1,01,x,a\n", "'x'"),
    ],
)
def test_a_fault_in_a_later_piece_is_named_by_its_row(small_pieces, damage, cause):
    rows = long_rows()
    rows[4998] = damage
    with pytest.raises(InputError, match=f"Row 5000.*{cause}"):
        read("delay,outcome,count,note\n" + "".join(rows))
