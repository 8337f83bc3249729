import numpy as np
import pytest

from calib_hw.data.resampling import cut_vectors, deal, resample_vectors

COUNTS = np.array([[500, 300, 200], [0, 70, 0], [0, 0, 0], [3, 0, 30]])


def test_cutting_every_shot_gives_back_the_counts():
    vectors, row = cut_vectors(
        COUNTS[:3], shots=10, vectors=np.array([100, 7, 0]), rng=np.random.default_rng(0)
    )
    assert (vectors.sum(axis=1) == 10).all()
    assert [vectors[row == index].sum(axis=0).tolist() for index in range(3)] == COUNTS[:3].tolist()


def test_dealing_takes_only_shots_that_are_there():
    hand = deal(COUNTS, np.array([999, 1, 0, 32]), np.random.default_rng(0))
    assert hand.sum(axis=1).tolist() == [999, 1, 0, 32]
    assert (hand <= COUNTS).all()


@pytest.mark.parametrize("total", [10**6, 10**10])
@pytest.mark.parametrize("make", [cut_vectors, resample_vectors])
def test_vectors_have_the_multinomial_covariance(make, total):
    p, rng = np.array([0.5, 0.3, 0.2]), np.random.default_rng(1)
    vectors, _ = make(rng.multinomial(total, p, size=1), shots=50, vectors=np.array([19_999]), rng=rng)
    assert (vectors.sum(axis=1) == 50).all()
    assert np.cov(vectors.T) == pytest.approx(50 * (np.diag(p) - np.outer(p, p)), rel=0.08)
