import csv
import io
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import Parameter
from qiskit.quantum_info import Operator

from calib_hw import InputError, calibrate, export, import_counts, load
from calib_hw.circuits.circuit_files import load_circuit
from calib_hw.cli import main
from calib_hw.data.domain import Sweep
from calib_hw.data.experiment import Setting
from calib_hw.data.store.records import SWEEP
from calib_hw.data.store.store import Store
from calib_hw.data.tally import Tally

AWKWARD = [
    "=1+1",
    "+a",
    "-b",
    "@c",
    "007",
    "1-2",
    "'q",
    "1.0",
    "March 3",
    "a,b",
    'say "x"',
    "# no",
    "Total",
    "µs",
]
TEXT = st.sampled_from(AWKWARD) | st.integers(0, 20).map(str)
BITSTRINGS = st.sampled_from([1, 2, 5, 70]).flatmap(
    lambda bits: st.lists(st.text("01", min_size=bits, max_size=bits), min_size=1, max_size=5, unique=True)
)


def make_run(folder, sweep, theta, outcomes, shards):
    """``shards`` maps each label to its time and its counts, of shape (points, outcomes)."""
    with Store(folder, create=True) as store:
        store.write(SWEEP, sweep)
        store.want([Setting("sensor", (value,), 1) for value in theta])
        for label, (time, counts) in shards.items():
            row, column = np.indices(np.shape(counts)).reshape(2, -1)
            tally = Tally.from_entries(row, np.array(outcomes)[column], np.ravel(counts), rows=len(theta))
            store.add_shard(label, [tally], label=label, time=time)


@st.composite
def runs(draw):
    readout = draw(st.sampled_from(["bitstring", "bitstring", "parity", "excitation"]))
    words = st.lists(st.sampled_from(AWKWARD), min_size=2, max_size=4, unique=True)
    outcomes = draw(BITSTRINGS | words if readout == "bitstring" else BITSTRINGS)
    theta = draw(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=4, unique_by=lambda x: f"{x + 0.0:.6g}"))
    size = len(theta) * len(outcomes)
    counts = st.lists(st.sampled_from([0, 1, 7, 10**9]), min_size=size, max_size=size).filter(any)
    shard = st.tuples(
        st.sampled_from([None, datetime(2026, 6, 2, 21, 35, 55, 972968, tzinfo=UTC)]),
        counts.map(lambda values: np.reshape(values, (len(theta), -1))),
    )
    sweep = Sweep(
        name=draw(st.sampled_from(["theta", "count", *AWKWARD])),
        unit=draw(st.sampled_from(["rad", "", *AWKWARD])),
        readout=readout,
        period=draw(st.none() | st.floats(1e-9, 1e9)),
        theta_range=draw(st.sampled_from([None, (-0.1, np.pi)])),
        sql=draw(st.sampled_from([None, 4.0])),
        least_period=draw(st.sampled_from([None, 0.5])),
        mirror=draw(st.sampled_from([None, 0.0, 1.5])),
        circuit_sql=draw(st.sampled_from([(), (("Cos", 1.0), ("sin", 2.0))])),
        collective=draw(st.booleans()),
        device=draw(st.sampled_from([None, "fake_torino"])),
        source=draw(st.sampled_from(["simulated", "imported", "measured"])),
    )
    return sweep, theta, outcomes, draw(st.dictionaries(TEXT, shard, min_size=1, max_size=3))


@settings(max_examples=50, phases=[Phase.generate])
@given(runs(), st.sampled_from([("csv", ","), ("tsv", "\t")]))
def test_an_export_is_safe_in_a_spreadsheet_and_reads_back_the_same(tmp_path_factory, run, kind):
    folder = tmp_path_factory.mktemp("export")
    make_run(folder / "run", *run)
    path = export(folder / "run", folder / f"counts.{kind[0]}")
    import_counts(path, folder / "again")
    before, after = load(folder / "run"), load(folder / "again")
    for field in ("theta", "outcomes", "shard_counts", "shard_labels", "shard_times", "sweep"):
        np.testing.assert_equal(getattr(after, field), getattr(before, field), err_msg=field)
    for row in csv.reader(io.StringIO(path.read_text(encoding="utf-8")), delimiter=kind[1]):
        assert not any(cell.startswith(("=", "+", "-", "@", "00")) for cell in row[1:])


@pytest.fixture
def fringe(tmp_path):
    theta = np.linspace(0, np.pi, 15)
    ones = np.random.default_rng(0).binomial(10**5, 0.5 - 0.4 * np.cos(theta))
    sweep = Sweep(source="simulated")
    make_run(tmp_path / "run", sweep, theta, ["00", "01"], {"0": (None, np.c_[10**5 - ones, ones])})
    return tmp_path / "run"


def test_an_export_that_a_spreadsheet_saved_again_adds_nothing_new(fringe, tmp_path):
    frame = pd.read_csv(export(fringe, tmp_path / "counts.csv"))
    assert frame.iloc[0].tolist() == [0.0, "0b00", frame["count"][0], 0, "rad", "simulated"]
    import_counts(tmp_path / "counts.csv", tmp_path / "again")
    frame.round(9).to_csv(tmp_path / "saved.csv", sep=";", decimal=",", encoding="utf-8-sig", index=False)
    assert import_counts(tmp_path / "saved.csv", tmp_path / "again").added_shots == 0


def test_curves_match_the_closed_form(fringe, tmp_path):
    calibrate(load(fringe), method="mle").save(fringe)
    assert main(["export", str(fringe), str(tmp_path / "curves.csv"), "--curves"]) == 0
    curves = pd.read_csv(tmp_path / "curves.csv")
    one = 0.5 - 0.4 * np.cos(curves.theta)
    np.testing.assert_allclose(curves["P(01)"], one, atol=0.005)
    np.testing.assert_allclose(
        curves.fisher, (0.4 * np.sin(curves.theta)) ** 2 / (one * (1 - one)), atol=0.03
    )
    assert set(curves["sweep.source"]) == {"simulated"}


@pytest.mark.parametrize("name", ["sensor.qasm", "sensor.QPY"])
def test_the_circuit_reads_back(fringe, tmp_path, name):
    circuit, buffer = QuantumCircuit(2), io.BytesIO()
    circuit.sx(0)
    circuit.rz(2 * Parameter("theta"), 0)
    circuit.cz(0, 1)
    qpy.dump(circuit, buffer)
    with Store(fringe) as store:
        store.add_circuit("sensor", buffer.getvalue())
    written = load_circuit(export(fringe, tmp_path / name))
    assert Operator(written.assign_parameters([0.3])) == Operator(circuit.assign_parameters([0.3]))


def test_one_of_several_circuits_is_chosen_by_name(fringe, tmp_path, capsys):
    with Store(fringe) as store:
        for name in ("cos", "sin"):
            store.add_circuit(f"sensor:{name}", name.encode())
    command = ["export", str(fringe), str(tmp_path / "sensor.qpy")]
    assert main(command) == 2
    assert "--circuit, choose from cos, sin" in capsys.readouterr().err
    assert main([*command, "--circuit", "sin"]) == 0
    assert (tmp_path / "sensor.qpy").read_bytes() == b"sin"


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("mine.csv", {}, "exists; choose another name"),
        ("mine.csv", {"force": True, "curves": True}, "'replay' without --fit, saves a calibration"),
        ("counts.xlsx", {}, "end its name in .csv"),
        ("absent/counts.csv", {}, "no folder"),
        ("counts.csv", {"copy": 1}, "no copy 1"),
        ("sensor.qasm", {}, "no sensor circuit"),
    ],
)
def test_a_refused_export_leaves_the_users_files_alone(fringe, tmp_path, name, options, cause):
    (tmp_path / "mine.csv").write_text("precious")
    with pytest.raises(InputError, match=cause):
        export(fringe, tmp_path / name, **options)
    assert {path.name for path in tmp_path.iterdir()} == {"run", "mine.csv"}
    assert (tmp_path / "mine.csv").read_text() == "precious"
