import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from calib_hw.jobs.shards import SHOTS_PER_FRAME, next_order, simulated_shards

SHOTS = st.lists(st.integers(1, 10**10), min_size=1, max_size=8).map(np.array)


def orders(missing, **options):
    while missing.any():
        order = next_order(missing, **{"shard_shots": None, "twirled": False} | options)
        yield order.delivers(len(missing))
        missing = np.maximum(missing - order.delivers(len(missing)), 0)


@given(SHOTS)
def test_simulated_shards_add_up_and_resume_where_they_stopped(wanted):
    shards = list(simulated_shards(wanted, wanted, None))
    assert sum(shards).tolist() == wanted.tolist() and len(shards) <= 10
    assert np.array_equal(list(simulated_shards(wanted, wanted - shards[0], None)), shards[1:])


@given(st.integers(1, 10**6), st.integers(1, 100), st.integers(1, 9))
def test_equal_shots_are_ordered_exactly_in_even_jobs(shots, points, parts):
    most = points * -(-shots // parts)
    jobs = np.array(list(orders(np.full(points, shots), executions=most)))
    assert (jobs.sum(axis=0) == shots).all() and jobs.sum(axis=1).max() <= most
    assert len(jobs) <= parts and np.ptp(jobs) <= 1


@given(SHOTS)
def test_unequal_shots_are_met_with_little_to_spare(wanted):
    most = max(1000, wanted.sum() // 4)
    jobs = np.array(list(orders(wanted, executions=most)))
    assert (jobs.sum(axis=0) >= wanted).all() and (jobs[0] > 0).all()
    assert jobs.sum() <= 1.02 * wanted.sum() + len(wanted) and jobs.sum(axis=1).max() <= most


@given(st.integers(1, 10**5), st.integers(100, 10**4))
def test_twirling_rounds_up_once_and_stays_within_the_limit(shots, most):
    jobs = np.array(list(orders(np.array([shots]), executions=most, twirled=True)))
    assert shots <= jobs.sum() < shots + SHOTS_PER_FRAME and jobs.max() <= most
