from datetime import UTC, datetime

import pytest

from calib_hw.data.parsing import as_keyword, positions_named, utc_time
from calib_hw.errors import InputError


def test_a_name_may_be_typed_in_any_case_with_spaces_or_hyphens():
    assert {as_keyword(name) for name in (" Twin-Fock ", "twin  fock", "TWIN_FOCK")} == {"twin_fock"}


def test_times_are_in_utc_unless_they_name_a_zone():
    assert utc_time("2027-01-31T22:00") == utc_time("2027-01-31T23:00+01:00")
    assert utc_time(" 2027-01-31T22:00Z") == datetime(2027, 1, 31, 22, tzinfo=UTC)
    with pytest.raises(InputError, match="'last night' is not a time"):
        utc_time("last night")


def test_a_list_names_each_label_once_in_its_own_order():
    labels = ["0", "2", "3", "10", "night"]
    assert positions_named("night, 2-9, 3, 0", labels, "shard") == [4, 1, 2, 0]
    assert positions_named([10], labels, "shard") == [3]
    for nothing in ("4-9", "day", "", []):
        with pytest.raises(InputError, match=r"There is no shard .* from '0' to 'night'"):
            positions_named(nothing, labels, "shard")
