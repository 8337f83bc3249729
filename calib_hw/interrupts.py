"""Ctrl-C during a long call of compiled code, in which Python cannot act on a signal."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Set by the command line. A library must not end its caller's process, which may be a notebook.
OWNS_PROCESS = threading.Event()


@contextmanager
def ended_by_interrupt() -> Iterator[None]:
    """Within this, Ctrl-C or SIGTERM ends the ``calib-hw`` program at once. A store survives that whole."""
    with ExitStack() as stack:
        if OWNS_PROCESS.is_set() and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, signal.SIG_DFL)
        yield
