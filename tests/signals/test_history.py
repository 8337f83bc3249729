"""What a night costs, counted in fits and in counts that are read; and readings that are missing."""

import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd
import pytest

import calib_hw
from calib_hw.data.store.records import GAPS, SIGNAL
from calib_hw.data.store.store import COPIES_LEFT_OUT, Store
from calib_hw.kinds.signal.page import tracking_section
from calib_hw.signals import history, strategy
from tests.stand_in.fixtures import QUICK, skip_drawing

SIMULATOR = {"name": "fake_manila", "planted": {"detuning": "20 kHz"}}


def night(readings, backend=SIMULATOR, rounds=1):
    signal = {"quantity": "detuning", "qubits": [0, 2], "shots": 2000, "rounds": rounds, "longest": "40 us"}
    return {"signal": signal | {"every": "10 min", "readings": readings}, "backend": backend}


@pytest.fixture(autouse=True)
def _undrawn(monkeypatch):
    skip_drawing(monkeypatch)


@pytest.fixture
def work(monkeypatch):
    """How often a target was fitted, and how often a round's counts were read."""
    calls = Counter()

    def count(module, name):
        function = getattr(module, name)

        def counted(*arguments, **options):
            # Before the first round there is nothing to fit.
            calls[name] += name != "fit_rounds" or bool(arguments[2])
            return function(*arguments, **options)

        monkeypatch.setattr(module, name, counted)

    count(history, "fit_rounds")
    count(history, "with_counts")
    return calls


def test_a_cron_call_fits_only_the_reading_that_is_new(stand_in, tmp_path, monkeypatch, work):
    stand_in.save_account()
    stand_in.planted = {"detuning": {0: -3e5, 2: 7e5}}
    clock, passed = time.time, [0.0]
    monkeypatch.setattr(time, "time", lambda: clock() + passed[0])
    stand_in.clock = lambda: datetime.fromtimestamp(time.time(), UTC)
    job = night(9, {"name": "ibm_manila", "max_qpu_seconds": 200, "limits": QUICK})

    def call():
        work.clear()
        result = calib_hw.run(job, tmp_path, wait=False)
        for sent in stand_in.jobs.values():
            if sent.open:
                stand_in.finish(sent)
        return result, Counter(work)

    for readings in range(3):
        (_, sending), (_, storing), (result, idle) = call(), call(), call()
        assert len(result.signal.readings) == readings and "due" in result.collection.reason
        assert sending["fit_rounds"] + storing["fit_rounds"] == 2 and idle["fit_rounds"] == 0
        # The search's counts are read for its figure, by the runner and by the analysis.
        assert idle["with_counts"] <= 2
        passed[0] += 600


def test_a_rehearsal_fits_each_reading_once_and_saved_fits_are_those_of_the_counts(
    tmp_path, work, monkeypatch
):
    calib_hw.run(night(2, rounds=2), tmp_path)
    resumed = calib_hw.run(night(4, rounds=2), tmp_path).signal
    assert work["fit_rounds"] == 2 * (2 + 4)

    work.clear()
    monkeypatch.setattr(history, "version", lambda _: "another release")
    refitted = calib_hw.replay(tmp_path).signal
    assert work["fit_rounds"] == 2 * (1 + 4)
    assert refitted.table.equals(resumed.table) and refitted.series.equals(resumed.series)


def test_saved_fits_do_not_serve_another_choice_of_shards(tmp_path):
    whole = calib_hw.run(night(2, rounds=2), tmp_path).signal
    chosen = calib_hw.replay(tmp_path, shards="0,3").signal
    assert chosen.table.stderr[0] > 1.5 * whole.table.stderr[0]
    assert set(chosen.series.reading) == {2}
    assert chosen.series.value[0] == pytest.approx(whole.series.query("reading == 2").value.iloc[0], abs=200)


def order_next_round(store):
    settings, _ = strategy.Strategy(store.require(SIGNAL))(store)
    store.add_round(settings)
    return store.rounds()[settings[0].round]


def test_a_cancelled_reading_is_a_gap_and_counts_as_taken(tmp_path):
    calib_hw.run(night(1), tmp_path)
    with Store(tmp_path) as store:
        store.write(SIGNAL, replace(store.require(SIGNAL), readings=3))
        store.give_up(order_next_round(store))
        store.write(GAPS, {102: "IBM cancelled its job."})
    result = calib_hw.run(night(3), tmp_path)
    assert result.complete and result.signal.series.reading.unique().tolist() == [1, 3]
    assert "Reading 2 is a gap. IBM cancelled its job." in result.verdict


@pytest.mark.parametrize(("shard", "frame"), [(1, "table"), (2, "series")])
def test_a_qubit_that_was_left_out_has_its_reason_and_the_others_go_on(tmp_path, monkeypatch, shard, frame):
    add_shard = Store.add_shard

    def without_qubit_2(store, identity, tallies, *, provenance, **options):
        if identity == f"simulated-{shard}":
            tallies = [tallies[0], replace(tallies[1], counts=tallies[1].counts * 0)]
            provenance = provenance | {COPIES_LEFT_OUT: {"1": "Qubit 2 has a readout error of 1."}}
        return add_shard(store, identity, tallies, provenance=provenance, **options)

    monkeypatch.setattr(Store, "add_shard", without_qubit_2)
    result = calib_hw.run(night(2, rounds=2), tmp_path)
    rows = result.signal.leading(getattr(result.signal, frame))
    assert rows[~rows.ok][["qubits", "reason"]].to_numpy().tolist() == [
        ["2", "Qubit 2 has a readout error of 1."]
    ]
    assert rows.shots[~rows.ok].item() < rows.shots.max() / 2
    assert "Qubit 2 has a readout error of 1." in " ".join(result.verdict)
    last = result.signal.leading(result.signal.series).query("reading == 2")
    assert last.ok.all() and ((last.value - 2e4).abs() < 3.5 * last.stderr).all()


def test_a_dip_in_t1_is_measured_and_not_lost(tmp_path):
    dip = {"at": "55 min", "quantity": "t1", "qubits": [3], "to": "25 us", "lasts": "20 min"}
    signal = {"quantity": "t1", "qubits": list(range(7)), "shots": 10_000, "every": "10 min", "readings": 12}
    backend = {"name": "fake_jakarta", "planted": {"t1": "200 us", "jumps": [dip]}}
    result = calib_hw.run({"signal": signal | {"rounds": 1}, "backend": backend}, tmp_path)
    [event] = pd.read_csv(tmp_path / "events.csv").itertuples()
    assert (event.qubits, event.kind, event.reading, event.lasts) == (3, "dip", 6, 1200)
    assert event.before + event.size == pytest.approx(25e-6, rel=0.3) and not event.recalibrated
    assert result.signal.series.ok.mean() > 0.97 and "Dip on qubit 3" in " ".join(result.verdict)
    assert "series_map" in tracking_section(result.signal).figures
