"""What a notebook shows: short tables in which users' text stays text."""

from html.parser import HTMLParser
from pathlib import Path
from shutil import copytree

import numpy as np
import pytest

import calib_hw
from calib_hw.workflow.estimate import Estimates

MARKUP = "<b>x&y"


def cells(thing):
    """The text in its HTML, which must hold a table and no tag of a user's."""
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(thing._repr_html_())
    assert {"table"} <= tags <= {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}
    return [text for text in texts if text.strip()]


@pytest.fixture(scope="module")
def data():
    theta = np.linspace(0, 10, 40)
    bright = 0.1 + 0.8 * np.exp(-theta / 3)
    counts = np.random.default_rng(0).multinomial(2000, np.column_stack([1 - bright, bright]))
    return calib_hw.Dataset.from_counts(theta, counts, name=MARKUP, unit="us")


def test_a_dataset(data):
    assert {MARKUP, "0 to 10 us", "80,000"} <= set(cells(data))
    assert len(repr(data)) < 200


def test_estimates_are_short_and_convert_to_frames(data):
    calibration = calib_hw.calibrate(data, "mle")
    found = calibration.estimate(np.tile(data.counts, (25, 1)))
    frame = found.to_frame()
    assert all(np.array_equal(frame[name], getattr(found, name)) for name in frame.columns)
    labelled = Estimates([f"{MARKUP}{row}" for row in range(1000)], found, calibration)
    assert labelled.to_frame().high[f"{MARKUP}7"] == found.high[7]
    assert f"{MARKUP}0" in cells(labelled)
    assert all(len(cells(each)) < 200 and repr(each).count("\n") < 30 for each in (found, labelled))
    assert str(labelled).count("\n") >= 1000


def test_a_fit(data):
    fit = calib_hw.fit(data, "t1")
    assert fit.to_frame().loc["decay_time", "low"] == fit.parameters["decay_time"].low
    assert "decay_time" in cells(fit)


def test_a_result_and_its_status(tmp_path):
    folder = copytree(Path(__file__).parent / "formats/v1/stand_in", tmp_path / MARKUP)
    status = calib_hw.status(folder)
    assert status.findings.headline.startswith(str(folder))
    assert {status.findings.headline, status.jobs[0].job_id} <= set(cells(status))
    result = calib_hw.replay(folder, method="mle")
    assert {result.findings.headline, f"Report: {folder / 'report.html'}"} <= set(cells(result))
