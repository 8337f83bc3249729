"""`measure --update` on a folder. Its calibration is made to be wrong by a known offset."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import calib_hw
from calib_hw.cli.app import main
from calib_hw.wording import with_error
from scripts.validation.updates import changed_shapes
from tests.stand_in.known_sensors import simulated

pytestmark = pytest.mark.usefixtures("undrawn_reports")

JOB = {"sensor": {"probe": "qubit"}, "grid": {"points": 13, "shots": 20_000}, "estimator": {"method": "mle"}}
HALF = [{"0": 5000, "1": 5000}]  # what the qubit gives at π/2


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return calib_hw.run(JOB, tmp_path_factory.mktemp("update") / "run").folder


def miscalibrated(run, tmp_path, sensor):
    folder = shutil.copytree(run, tmp_path / "run")
    calib_hw.calibrate(sensor.sweep_counts(seed=0), "mle").save(folder)
    return folder


def reads(source):
    return calib_hw.load_calibration(source).estimate(HALF).theta[0] - np.pi / 2


def test_an_update_is_saved_beside_the_original_and_is_the_one_in_use(run, tmp_path):
    folder = miscalibrated(run, tmp_path, simulated("qubit", 1).miscalibrated(offset=0.1))
    before = (folder / "calibration.json").read_bytes()
    measured = calib_hw.measure(folder, update=True)
    assert (measured.outcome, measured.collection.delivered) == ("updated", 0.05 * 13 * 20_000)
    assert measured.files == {0: folder / f"calibration-{measured.folder.name}.json"}
    assert (folder / "calibration.json").read_bytes() == before
    assert reads(folder / "calibration.json") == pytest.approx(-0.1, abs=0.01)
    assert reads(folder) == reads(measured.files[0]) == pytest.approx(0, abs=0.03)
    assert calib_hw.Calibration.load(folder).theta_range == measured.update.calibration.theta_range
    assert calib_hw.status(folder).last_check.outcome == "updated"
    assert calib_hw.measure(folder).holds

    again = calib_hw.measure(folder, update=True)
    assert again.update.changes["offset of theta"].value == pytest.approx(-0.1, abs=0.03)
    assert reads(folder) == reads(again.files[0]) != reads(measured.files[0])
    series = calib_hw.compare(folder).table
    drawn = series[series.quantity == "offset"].iloc[-1]
    assert f"the offset is {with_error(drawn.value, drawn.stderr)} rad" in str(again)
    assert series[series.quantity == "offset"].value.tolist() == pytest.approx([0, -0.1, -0.1], abs=0.03)

    again.files[0].write_text("{")
    assert list(calib_hw.compare(folder).skipped) == [again.files[0]]
    with pytest.raises(calib_hw.InputError, match="remove it, and 'measure --update'"):
        reads(folder)


def test_repeating_the_run_keeps_an_update_and_a_new_calibration_sets_it_aside(run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    [saved] = calib_hw.measure(folder, update=True).files.values()
    calib_hw.run(JOB, folder)
    assert reads(folder) == reads(saved)
    calib_hw.replay(folder, theta_range=(0.5, 2.5))
    assert calib_hw.load_calibration(folder).theta_range == (0.5, 2.5)
    assert [path.name for path in folder.glob("superseded/*/*")] == [saved.name]


def test_a_refusal_saves_nothing_and_fails_the_command(run, tmp_path, capsys):
    folder = miscalibrated(run, tmp_path, changed_shapes(simulated("qubit", 1))["ripple of 2% of the range"])
    assert main(["measure", str(folder), "--update", "--at", "0.5,1"]) == 2
    assert not (folder / "measurements").exists()
    assert main(["measure", str(folder), "--update", "--shots", "4000", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["outcome"] == "refused"
    assert [path.name for path in folder.glob("calibration*")] == ["calibration.json"]


@pytest.mark.usefixtures("older_noise_allowed")
def test_a_folder_of_the_first_release_is_updated(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "formats/v1/simulated", tmp_path / "old")
    assert calib_hw.measure(folder, update=True).outcome == "updated"
    assert "were updated from" in str(calib_hw.Calibration.load(folder))
