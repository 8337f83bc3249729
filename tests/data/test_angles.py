import math

import numpy as np
import pytest

from calib_hw.data.parsing import parse_angle
from calib_hw.errors import InputError


@pytest.mark.parametrize(
    ("text", "radians"),
    [
        ("0.3", 0.3),
        (" -1e-2 ", -0.01),
        ("pi/4", math.pi / 4),
        ("-3*PI/8", -3 * math.pi / 8),
        ("−0.2π", -0.2 * math.pi),
        ("pi * 2", 2 * math.pi),
        ("np.pi/2", math.pi / 2),
        ("45 deg", math.pi / 4),
        ("90°", math.pi / 2),
        ("1.5 rad", 1.5),
        (np.int64(2), 2.0),
    ],
)
def test_reads_angles_as_people_type_them(text, radians):
    assert parse_angle(text) == pytest.approx(radians, rel=1e-15)


def test_only_plain_numbers_are_scaled():
    assert [parse_angle(text, scale=0.5) for text in (3, "3", "3 rad", "pi")] == [1.5, 1.5, 3, math.pi]


@pytest.mark.parametrize(
    "value", ["", "pi/0", "two", "1e999", "__import__('os')", "pi+1", math.nan, True, None, 10**400]
)
def test_refuses_what_is_no_angle(value):
    with pytest.raises(InputError, match="is not an angle"):
        parse_angle(value)
