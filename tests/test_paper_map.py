import re
from functools import reduce
from pathlib import Path

import calib_hw.calibration
import calib_hw.circuits
import calib_hw.fisher
from calib_hw.fisher.measured.methods import METHODS

PAGE = (Path(__file__).parents[1] / "docs" / "papers.md").read_text(encoding="utf-8")


def test_every_function_on_the_map_exists():
    names = re.findall(r"`([\w.]+)`", PAGE)
    assert len(names) > 40
    for name in names:
        path = name.split(".")[1:] if name.startswith("calib_hw.") else ["fisher", name]
        assert reduce(getattr, path, calib_hw)


def test_every_method_on_the_map_exists():
    named = set(re.findall(r'"([a-z_.]+)"', PAGE))
    assert {name for name in METHODS if "." not in name} <= named <= set(METHODS)
