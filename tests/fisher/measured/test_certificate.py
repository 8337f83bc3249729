import numpy as np
import pytest
from scipy.stats import binom, binomtest

import calib_hw
from calib_hw import Dataset, InputError
from calib_hw.circuits import build_sensor
from calib_hw.fisher import certify_sweep, entanglement_depth
from scripts.validation.certificates import DISTORTIONS, from_calibrations, from_jobs, overclaims, unentangled
from tests.stand_in.fisher_trials import Trials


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


@pytest.mark.parametrize("name", ["5% too far", "20% too far", "0.02 sin 2θ", "7% and 0.08 cos θ"])
def test_a_distorted_angle_certifies_no_product_state(name):
    distort, slope = DISTORTIONS[name]
    turn, half = np.linspace(0, 2 * np.pi, 36), np.linspace(0, np.pi, 36)
    for certificate in unentangled(4, turn, distort(turn), shots=5000, runs=2):
        assert 3 < certificate.bound < 4
    stated = list(unentangled(4, half, distort(half), shots=5000, runs=20, angle_tolerance=slope))
    assert binomtest(overclaims(stated, 4), len(stated), 0.05, alternative="greater").pvalue > 0.01
    assert np.median([each.bound or 0 for each in stated]) > 2.5
    [unknown] = unentangled(4, half, distort(half), shots=5000, runs=1)
    assert "angle_tolerance" in unknown.withheld
    assert "sweep a full turn" in unknown.withheld


@pytest.mark.parametrize("tolerance", [None, 0.15])
def test_a_fast_ripple_that_the_fit_misses_certifies_no_product_state(tolerance):
    theta = np.linspace(0, 2 * np.pi, 50)
    angle = theta + 0.03 * np.sin(5 * theta + 1)
    found = list(unentangled(6, theta, angle, shots=3000, runs=6, angle_tolerance=tolerance))
    assert not all(each.withheld for each in found)
    assert not overclaims(found, 6)


def test_an_entangled_probe_that_turns_too_far_is_still_certified():
    theta, contrast = np.linspace(0, 2 * np.pi, 200), 0.9
    even = (1 + contrast * np.cos(4 * 1.04 * theta)) / 2
    counts = np.random.default_rng(0).multinomial(100_000, np.column_stack([even, 1 - even]))
    by_turn, by_tolerance = (
        certify_sweep(Dataset.from_counts(theta, counts, sql=4, collective=True, angle_tolerance=tolerance))
        for tolerance in (None, 0.05)
    )
    # Each of the 8 half fringes of a turn has the length 2 arcsin(contrast).
    assert by_turn.value == pytest.approx((8 * np.arcsin(contrast) / np.pi) ** 2, rel=0.03)
    assert by_tolerance.value == pytest.approx((4 * contrast * 1.04 / 1.05) ** 2, rel=0.03)
    assert by_turn.beats_sql
    assert by_tolerance.depth == 4


def test_counts_that_stop_short_of_a_turn_are_not_certified():
    data = fringe(np.linspace(0, 2 * np.pi, 60), rate=0.9, shots=10**6, angle_tolerance=None)
    assert "do not show a full turn" in certify_sweep(data).withheld


def test_a_sweep_job_allows_for_the_stated_tolerance_and_claims_no_bound_without_one():
    sensor = build_sensor("ghz", qubits=2)
    stated, unknown = (Trials(sensor, angle_tolerance=tolerance).run(0) for tolerance in (0.1, None))
    assert stated.values["sweep"].value.item() == pytest.approx(4 / 1.1**2, abs=0.1)
    assert stated.certificate.beats_sql
    assert unknown.values["sweep"].kind == "estimate"
    assert "full turn" in unknown.certificate.statement
    assert 2 < unknown.certificate.bound < 4


def test_the_best_of_many_copies_is_seldom_certified():
    theta = np.linspace(0, np.pi, 12)
    best = list(unentangled(2, theta, theta, shots=5000, runs=10, copies=30, source="simulated"))
    assert overclaims(best, 2) <= 2
    assert "among 30 copies" in best[0].statement


def test_imported_counts_show_a_gain_only_within_a_stated_tolerance(tmp_path):
    data = fringe(np.linspace(0, 3, 30), rate=1.05)
    rows = [
        f"{t},{bit},{n}" for t, row in zip(data.theta, data.counts, strict=True) for bit, n in enumerate(row)
    ]
    (file := tmp_path / "counts.csv").write_text("\n".join(["theta,outcome,count", *rows]))
    gains = []
    for tolerance in (None, 0.06):
        calib_hw.import_counts(file, tmp_path / "run", sql=1, angle_tolerance=tolerance)
        gains.append(
            calib_hw.replay(tmp_path / "run", method="mle").summary()["calibration"]["gain_over_sql"]
        )
    assert gains[0] is None
    assert gains[1]["value"] - 2 * gains[1]["stderr"] < 1


@pytest.mark.parametrize("tolerance", [5, -0.1, "2%", float("nan")])
def test_a_tolerance_that_is_no_fraction_is_refused(tolerance):
    with pytest.raises(InputError, match=r"write 0\.02 for 2%"):
        fringe([0, 1], angle_tolerance=tolerance)
    with pytest.raises(InputError, match=r"write 0\.02 for 2%"):
        calib_hw.plan({"sensor": {"probe": "qubit", "angle_tolerance": tolerance}})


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


def test_phase_jitter_on_a_coarse_grid_seldom_certifies_a_product_state():
    rng, grid, certified = np.random.default_rng(5), np.linspace(0, np.pi, 13), 0
    for seed in range(100):
        one = np.sin((grid + rng.normal(0, 0.02, 13)) / 2)[:, None] ** 2
        counts = rng.multinomial(2000, binom.pmf(np.arange(5), 4, one) * (1 - 1e-12))
        data = Dataset.from_counts(grid, counts, sql=4, collective=True, angle_tolerance=0)
        certified += certify_sweep(data, seed=seed).beats_sql
    assert certified <= 8
