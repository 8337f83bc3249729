import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calib_hw.data.domain import Sweep
from calib_hw.data.experiment import Setting
from calib_hw.data.store.database import FILE_NAME
from calib_hw.data.store.loading import load, pooled_tally
from calib_hw.data.store.records import SWEEP
from calib_hw.data.store.store import Store
from calib_hw.data.store.tally_blob import from_blob, to_blob
from calib_hw.data.tally import Tally
from calib_hw.errors import IncompleteError, InputError

SETTINGS = [Setting("sensor", (0.5,), 10), Setting("swap", (0.1, 0.2), 5), Setting("sensor", (0.2,), 10)]


def tally(*rows):
    entries = [(row, outcome, count) for row, counts in enumerate(rows) for outcome, count in counts.items()]
    return Tally.from_entries(*zip(*entries, strict=True), rows=len(rows))


def hour(number):
    return datetime(2027, 1, 1, number, tzinfo=UTC)


@pytest.fixture
def folder(tmp_path):
    """Two shards, stored in the opposite order to that in which they ran. The second has an added point."""
    with Store(tmp_path, create=True) as store:
        store.write(SWEEP, Sweep(source="measured"))
        store.want(SETTINGS[:2])
        store.add_shard("late", [tally({"01": 3, "10": 1}, {"00000": 5})], time=hour(2))
        store.want(SETTINGS)
        store.add_shard("early", [tally({"01": 6}, {}, {"11": 7})], time=hour(1))
    return tmp_path


@given(st.lists(st.tuples(st.integers(0, 3), st.text("01θ ", min_size=1), st.integers(0, 10**12))))
def test_a_packed_tally_comes_back_the_same(entries):
    before = Tally.from_entries(*(zip(*entries, strict=True) if entries else ([], [], [])), rows=4)
    after = from_blob(to_blob(before))
    assert after.outcomes.tolist() == before.outcomes.tolist()
    assert np.array_equal(after.counts.toarray(), before.counts.toarray())


def test_a_sweep_is_its_own_settings_by_angle_with_shards_in_order_of_time(folder):
    data = load(folder)
    assert (data.theta.tolist(), data.outcomes) == ([0.2, 0.5], ("01", "10", "11"))
    assert data.shard_counts.tolist() == [[[0, 0, 7], [6, 0, 0]], [[0, 0, 0], [3, 1, 0]]]
    assert (data.shard_times, data.shard_labels) == ((hour(1), hour(2)), ("1", "0"))


def test_the_readout_merges_outcomes_on_reading(folder):
    with Store(folder) as store:
        store.write(SWEEP, Sweep(readout="excitation"))
    assert load(folder).counts.tolist() == [[0, 0, 7], [0, 10, 0]]


def test_pooling_adds_up_the_chosen_shards(folder):
    with Store(folder) as store:
        assert pooled_tally(store).over(["01", "00000"]).toarray().tolist() == [[9, 0], [0, 5], [0, 0]]
        assert pooled_tally(store, shards=[1]).shots.tolist() == [6, 0, 7]
        assert store.delivered().tolist() == [10, 5, 7]


def test_settings_keep_their_rows_and_those_left_out_want_no_more(folder):
    with Store(folder) as store:
        settings = store.want([Setting("sensor", (0.9,), 1), Setting("sensor", (0.6 - 0.4,), 30)])
        assert settings == store.settings()
    assert [(s.values[0], s.shots) for s in settings] == [(0.5, 0), (0.1, 0), (0.2, 30), (0.9, 1)]


def test_a_shard_counts_once_and_lands_whole_or_not_at_all(folder):
    shard = [tally({"01": 1}, {}, {})]
    with Store(folder) as store:
        assert not store.add_shard("late", shard)
        with pytest.raises(AttributeError):
            store.add_shard("half", [*shard, None])
        assert [shard.identity for shard in store.shards()] == ["late", "early"]


def test_a_shard_holds_only_the_rows_of_its_round(tmp_path):
    with Store(tmp_path, create=True) as store:
        for number in (1, 2, 101):
            store.add_round([Setting("scan", (value,), 5, number) for value in (0.1, 0.2)])
        store.add_shard("whole", [tally({}, {}, {"0": 5}, {"1": 4}, {}, {})])
        store.add_shard("part", [tally({"1": 2})], first=5)
    with Store(tmp_path) as store:
        assert store.rounds() == {1: range(2), 2: range(2, 4), 101: range(4, 6)}
        shards = [(shard.round, shard.first, shard.shots) for shard in store.shards()]
        assert shards == [(2, 2, (5, 4)), (101, 4, (0, 2))]
        assert pooled_tally(store).shots.tolist() == store.delivered().tolist() == [0, 0, 5, 4, 0, 2]
        assert [part.shots.tolist() for part in store.tallies(rows=range(3, 6))] == [[4, 0, 0], [0, 0, 2]]
        store.give_up(range(2, 6))
        assert store.missing().tolist() == [5, 5, 0, 0, 0, 0]


def test_what_is_rolled_back_is_forgotten(folder):
    with Store(folder) as store:
        with pytest.raises(KeyboardInterrupt), store.transaction():
            store.add_shard("half", [tally({"01": 1}, {}, {})])
            assert store.delivered()[0] == 11
            raise KeyboardInterrupt
        assert store.delivered()[0] == 10


def test_a_full_store_says_so_and_keeps_what_it_has(folder):
    wide = tally({f"{number**5:b}": 1 for number in range(5000)}, {}, {})
    with Store(folder) as store:
        store.execute("PRAGMA max_page_count = 1")
        with pytest.raises(IncompleteError, match="stored shots are safe"):
            store.add_shard("wide", [wide])
    assert load(folder).shots.tolist() == [7, 10]


def overwrite(sql):
    def damage(path):
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(sql)

    return damage


def flip_a_counts_bit(path):
    content = bytearray(path.read_bytes())
    content[content.index(b"count.npy") + 20] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: path.write_bytes(b"theta,outcome,count\n" * 99),
        lambda path: path.write_bytes(b""),
        flip_a_counts_bit,
        overwrite("UPDATE counts SET tally = x'00112233445566778899'"),
        overwrite("UPDATE counts SET tally = x''"),
        overwrite("UPDATE records SET json = '{'"),
        overwrite("UPDATE shards SET time = 'noon'"),
        overwrite("DELETE FROM settings WHERE position = 2"),
        overwrite("DELETE FROM counts WHERE shard = 1"),
        overwrite("DROP TABLE shards"),
        overwrite("UPDATE settings SET parameter_values = '[0.7]' WHERE position = 0"),
        overwrite("UPDATE records SET json = replace(json, 'measured', 'imported')"),
        overwrite("UPDATE counts SET shard = 1 - shard + 10; UPDATE counts SET shard = shard - 10"),
        overwrite("DELETE FROM shards WHERE position = 1"),
    ],
)
def test_damage_is_named(folder, damage):
    damage(folder / FILE_NAME)
    with pytest.raises(InputError, match="is damaged"):
        load(folder)


def contents(folder):
    with Store(folder) as store:
        counts = [(tally.outcomes.tolist(), tally.counts.toarray().tolist()) for tally in store.tallies()]
        return store.settings(), store.shards(), store.read(SWEEP), counts


def test_no_flipped_bit_changes_what_is_read(folder):
    path, expected, refused = folder / FILE_NAME, contents(folder), 0
    whole = path.read_bytes()
    # Most of so small a file is empty space, where a flip could do no harm.
    used = np.flatnonzero(np.frombuffer(whole, np.uint8))
    rng = np.random.default_rng(0)
    for place in rng.choice(used, 600):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            assert contents(folder) == expected
        except InputError:
            refused += 1
    assert refused > 300


def test_what_cannot_be_loaded_says_why(folder, tmp_path):
    with pytest.raises(InputError, match="no copy 1"):
        load(folder, copy=1)
    with pytest.raises(InputError, match=r"holds no counts\.sqlite"):
        load(tmp_path / "absent")
    with Store(tmp_path / "empty", create=True), pytest.raises(IncompleteError, match="no counts yet"):
        load(tmp_path / "empty")
    overwrite("PRAGMA user_version = 4")(folder / FILE_NAME)
    with pytest.raises(InputError, match="upgrade calib-hw"):
        load(folder)
