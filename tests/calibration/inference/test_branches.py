import numpy as np
import pytest

from calib_hw import Dataset, calibrate
from calib_hw.calibration import Response
from calib_hw.calibration.inference.branches import find_branches
from calib_hw.calibration.inference.priors import Prior
from scripts.validation.hard_sweeps import binary, ideal_twin_fock
from tests.stand_in.known_sensors import yardstick

PI = np.pi
fringe = binary(lambda theta: 0.5 + 0.45 * np.cos(theta - 1))


def cuts(curve, stop):
    theta = np.linspace(0, stop, 401)
    table = curve(theta)
    response = Response.from_table(theta, table, tuple(map(str, range(table.shape[1]))))
    return [low for low, _ in find_branches(response, response.span)[1:]]


def sweep(stop, **fields):
    theta = np.linspace(0, stop, 40)
    return Dataset.from_counts(theta, np.random.default_rng(0).multinomial(10**5, fringe(theta)), **fields)


def test_a_fringe_is_cut_where_it_turns():
    assert cuts(fringe, 9) == pytest.approx([1, 1 + PI, 1 + 2 * PI], abs=1e-3)


@pytest.mark.parametrize("qubits", [4, 20])
def test_twin_fock_is_cut_at_a_right_angle_and_not_at_its_zeros(qubits):
    assert cuts(ideal_twin_fock(qubits), 2.5) == pytest.approx([PI / 2], abs=1e-3)


def test_noise_that_barely_breaks_the_mirror_does_not_hide_the_fold():
    assert cuts(yardstick().probabilities, 2.5) == pytest.approx([PI / 2], abs=0.02)


def test_two_quadratures_identify_most_of_a_turn():
    def quadratures(theta):
        return (1 + 0.9 * np.cos(theta[:, None] + PI / 2 * np.arange(4))) / 4

    (cut,) = cuts(quadratures, 9)
    assert 5.5 < cut < 2 * PI


def test_the_widest_branch_is_chosen_and_the_others_give_aliases():
    calibration = calibrate(sweep(7), "mle")
    assert calibration.theta_range == pytest.approx((1, 1 + PI), abs=0.01)
    assert "widest identifiable branch" in calibration.notes[0]
    estimate = calibration.estimate(np.rint(1e6 * fringe(np.array([1.6, 3.0]))))
    expected = np.array([[0.4, 0.4 + 2 * PI], [2 * PI - 1, np.nan]])
    assert estimate.aliases == pytest.approx(expected, abs=0.02, nan_ok=True)


def test_an_identifiable_sweep_is_kept_whole():
    calibration = calibrate(yardstick().sweep_counts(seed=0), "mle")
    assert (calibration.theta_range, calibration.notes) == ((0, PI / 2), ())


def test_aliases_beyond_the_sweep_follow_from_the_period_and_the_mirror():
    counts = np.rint(1e6 * fringe(np.array([2.5])))

    def aliases(**known):
        theta = np.linspace(1.5, 3.5, 20)
        data = Dataset.from_counts(theta, np.rint(1e6 * fringe(theta)), **known)
        return calibrate(data, "mle").estimate(counts).aliases[0]

    assert len(aliases()) == 0
    assert aliases(period=2 * PI) == pytest.approx([2.5 - 2 * PI, 2.5 + 2 * PI], abs=1e-3)
    mirrored = aliases(period=2 * PI, mirror=1.0)
    assert mirrored == pytest.approx([2.5 - 2 * PI, -0.5, 2 * PI - 0.5, 2.5 + 2 * PI], abs=1e-3)
    assert fringe(mirrored) == pytest.approx(fringe(np.full(4, 2.5)), abs=1e-3)


def test_a_turn_that_the_counts_show_is_the_mirror_whatever_the_ideal_circuit_says():
    found = calibrate(sweep(4, period=2 * PI, mirror=0.8), "mle").estimate(
        np.rint(1e6 * fringe(np.array([3.0])))
    )
    assert found.aliases[0] == pytest.approx([3 - 2 * PI, -1, 2 * PI - 1, 3 + 2 * PI], abs=0.02)


def test_an_estimate_that_an_end_cuts_short_is_marked():
    calibration = calibrate(sweep(7), "mle", (2, 3))
    found = calibration.estimate(np.rint(1e4 * fringe(np.array([1.5, 2.01, 2.5, 3.2]))))
    assert found.truncated.tolist() == [True, True, False, True]


def test_theory_or_a_prior_picks_among_equal_branches():
    second = pytest.approx((1 + PI, 1 + 2 * PI), abs=0.01)
    assert calibrate(sweep(9, theta_range=(4, 7)), "mle").theta_range == second
    assert calibrate(sweep(9), "map", prior=Prior.gaussian(5.5, 0.3)).theta_range == second


def test_a_range_named_across_a_fold_gives_intervals_that_hold_both_angles():
    calibration = calibrate(sweep(7), "mle", (1, 7))
    estimate = calibration.estimate(np.rint(1e5 * fringe(np.array([3.0]))))
    assert "turns back or repeats inside the named range" in calibration.notes[0]
    assert estimate.low < 3.0 < 2 * PI - 1 < estimate.high


def test_both_sides_of_one_peak_are_no_circle():
    # A ladder's lengths leave the response between them so ill known that no fold is significant.
    n = np.array(sorted({2**k + extra for k in range(11) for extra in (0, 1)}))
    ones = np.random.default_rng(0).binomial(
        370, 0.5 - 0.49 * np.exp(-n / 6000) * np.cos((np.pi / 2 + 1e-4) * n)
    )
    calibration = calibrate(
        Dataset.from_counts(n, np.column_stack([370 - ones, ones]), name="n"), method="mle"
    )
    p = calibration.response.probabilities(np.linspace(*calibration.theta_range, 9))[:, 1]
    assert not calibration.domain.circular.any()
    assert np.abs(np.diff(p)).sum() == pytest.approx(abs(p[-1] - p[0]), abs=0.02)
