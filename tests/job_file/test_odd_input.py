"""Slips that must be refused as the job is read, before any shot is taken."""

import pytest

from calib_hw import InputError, plan
from calib_hw.job_file.grid import GridTable


def test_a_windows_path_is_refused_for_its_backslashes(tmp_path):
    (tmp_path / "job.toml").write_text('[signal]\nquantity = "C:\\Users\\me\\a.qasm"\n')
    with pytest.raises(InputError, match="forward slashes, or in single quotes"):
        plan(tmp_path / "job.toml")


def test_an_axis_of_equal_values_is_refused():
    grid = GridTable.read({"axes": {"a": {"stop": 1, "points": 3}, "b": {"theta": [1, 1, 1]}}})
    with pytest.raises(InputError, match=r"axes\.b: Every value in 'theta' is 1"):
        grid.settings("sensor", None, {"a": "rad", "b": "rad"})


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"signal": {"quantity": "t1", "every": "1e12 s", "readings": 6}}, "11,574,074 days"),
        ({"sensor": {"probe": "qubit"}, "backend": {"name": " "}}, "name is empty"),
        ({"sensor": {"probe": "~no_such_user/a.qasm"}}, "user who is not known"),
        ({"signal": {"quantity": "~no_such_user/a.qasm"}}, "user who is not known"),
    ],
)
def test_an_odd_value_is_refused_with_its_cause(job, message):
    with pytest.raises(InputError, match=message):
        plan(job)
