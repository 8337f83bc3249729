import numpy as np
import pytest
from scipy.stats import binomtest

from calib_hw import Dataset
from calib_hw.fisher import certify_sweep, entanglement_depth
from scripts.validation.certificates import from_calibrations, from_jobs, overclaims


def fringe(theta, *, shots=10_000, rate=1.0, **sweep):
    chance = np.sin(rate * np.asarray(theta) / 2) ** 2
    counts = np.random.default_rng(0).multinomial(shots, np.column_stack([1 - chance, chance]))
    return Dataset.from_counts(
        theta, counts, **({"sql": 1, "collective": True, "angle_tolerance": 0} | sweep)
    )


@pytest.mark.parametrize(
    ("fisher", "qubits", "depth"),
    [(4, 4, 1), (4.1, 4, 2), (8, 4, 2), (9.6, 4, 3), (10.1, 4, 4), (9.1, 5, 3), (13, 5, 3), (1.2, 1, 1)],
)
def test_depth(fisher, qubits, depth):
    assert entanglement_depth(fisher, qubits) == depth


def test_noisy_twin_fock_is_certified_from_under_100_000_shots():
    certificates, exact = from_jobs("twin-Fock 4, FakeTorino", shots=9_000, runs=20)
    given = [each for each in certificates if not each.withheld]
    assert len(given) >= 18
    assert all(each.beats_sql and each.depth >= 2 and 7 < each.bound < exact for each in given)
    assert "assumes that theta is exactly as programmed" in given[0].statement


@pytest.mark.parametrize("shots", [20, 1_000, 1_000_000])
def test_a_product_state_is_seldom_certified_entangled(shots):
    certificates, exact = from_jobs("4 unentangled", shots=shots, runs=120)
    certificates += from_calibrations("4 unentangled", shots=shots, runs=60)
    wrong = overclaims(certificates, exact)
    assert wrong == sum(each.depth is not None and each.depth > 1 for each in certificates)
    assert binomtest(wrong, len(certificates), 0.05, alternative="greater").pvalue > 0.01
    assert sum(bool(each.withheld) for each in certificates) <= 6


def test_an_over_rotation_that_would_pass_for_entanglement_is_caught():
    certificates, _ = from_jobs("4 unentangled", shots=9_000, runs=10, rotation=1.03)
    for each in certificates:
        assert "do not follow the programmed rotation" in each.withheld
        assert (each.bound, each.beats_sql, each.depth) == (None, False, None)


def test_a_calibration_certifies_from_its_own_counts():
    certificate = certify_sweep(fringe(np.linspace(0, np.pi, 30)))
    assert 0.97 < certificate.bound <= 1
    assert not certificate.beats_sql


def test_a_calibration_that_does_not_fit_is_not_certified():
    assert certify_sweep(fringe(np.linspace(0, np.pi, 30), rate=1.2)).withheld


@pytest.mark.parametrize(
    "data",
    [fringe([0, 1, 2, 3]), fringe(np.linspace(0, 3, 30), shots=1), fringe(2 * np.pi * np.arange(9))],
    ids=["few points", "single shots", "aliased"],
)
def test_a_grid_that_cannot_test_the_fit_is_not_certified(data):
    assert "takes 5 distinct angles" in certify_sweep(data).withheld


def test_an_unknown_generator_has_no_certificate():
    assert certify_sweep(fringe(np.linspace(0, 3, 30), collective=False)) is None
