import numpy as np
import pytest

from calib_hw import calibrate
from calib_hw.calibration.accuracy.information_and_gain import Sensitivity
from calib_hw.calibration.copies import SensorCopy, ranked, tied_with_best
from calib_hw.errors import InputError
from scripts.validation.verdicts import PRODUCTS


def copies(*figures):
    return [
        SensorCopy(index, (index,), sensitivity=Sensitivity(mean, stderr, mean, stderr, 0, (0, 1), ()))
        for index, (mean, stderr) in enumerate(figures)
    ]


def test_a_noisy_figure_does_not_outrank_a_sure_one_and_ties_are_named():
    found = [
        *copies((1.05, 0.1), (1.0, 0.01), (0.99, 0.01), (0.8, 0.01)),
        SensorCopy(4, (), error=InputError()),
    ]
    assert [copy.index for copy in ranked(found)] == [1, 2, 0, 3, 4]
    assert [copy.index for copy in tied_with_best(found)] == [2, 0]


def test_the_errors_of_a_chosen_copy_hold_for_all_the_copies_at_once():
    calibration = calibrate(PRODUCTS["1 qubit"].counts(np.random.default_rng(0)), "mle")
    alone, chosen = Sensitivity.of(calibration), Sensitivity.of(calibration, copies=100)
    # A two-sided tail of 5% / 100 lies 3.48 standard errors out.
    assert 1.96 * chosen.stderr == pytest.approx(3.48 * alone.stderr, rel=1e-3)
