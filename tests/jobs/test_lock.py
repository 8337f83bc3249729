import logging
import re
import signal
import time
from contextlib import nullcontext, suppress

import pytest

from calib_hw.errors import CalibError, InputError
from calib_hw.jobs.ibm.transport import guarded
from calib_hw.jobs.lock import StoppedError, claim, is_claimed


def test_a_second_runner_is_refused_until_the_first_is_done(tmp_path):
    with claim(tmp_path):
        assert is_claimed(tmp_path)
        with pytest.raises(CalibError, match="Another calib-hw is working"), claim(tmp_path):
            pass
    assert not is_claimed(tmp_path)


@pytest.fixture
def foreground():
    """A shell starts a background job with SIGINT ignored, and Python then leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("foreground")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_says_how_to_resume_and_is_logged_with_its_time(tmp_path, number):
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(StoppedError, match="run the same command again"), claim(tmp_path):
        signal.raise_signal(number)
    logging.getLogger("calib_hw").warning("After the run.")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ Interrupted.\n", (tmp_path / "run.log").read_text())
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_file_in_the_folders_place_is_named(tmp_path):
    (tmp_path / "run").touch()
    with pytest.raises(InputError, match="Cannot write in"), claim(tmp_path / "run"):
        pass


def test_a_signal_that_lands_in_a_finaliser_still_stops_the_run(tmp_path):
    class Connection:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(StoppedError), claim(tmp_path):
        Connection()
        for _ in range(200):
            time.sleep(0.01)


@pytest.mark.parametrize("around", [nullcontext, lambda: guarded("submit a job", deadline=1)])
@pytest.mark.parametrize("error", [ValueError, RuntimeError])
def test_a_signal_that_a_library_turns_into_its_own_error_still_stops_the_run(tmp_path, around, error):
    """Pydantic does so, if the signal lands while it builds the validator of the client's first request."""
    with pytest.raises(StoppedError), claim(tmp_path), around():
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            raise error("Error building a validator") from None
    with pytest.raises(error), claim(tmp_path):
        raise error


def test_a_signal_that_a_library_swallows_is_not_lost(tmp_path):
    with pytest.raises(StoppedError), claim(tmp_path), suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGTERM)
