"""Independent pieces of work: in this process, on every core where that pays, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config
from joblib.parallel import get_active_backend

from calib_hw.errors import InputError

Output = TypeVar("Output")

# Each worker must first import the libraries, which less work than this does not repay.
_WORKERS_PAY_SECONDS = 8.0


def spread(function: Callable[..., Output], *arguments: Sequence[Any]) -> Iterator[Output]:
    """Like ``map``. The first piece runs here, and its time decides whether to start workers for the rest."""
    if not (pieces := list(zip(*arguments, strict=True))):
        return
    first, *rest = pieces
    start = perf_counter()
    result = function(*first)
    slow = len(rest) > 1 and (perf_counter() - start) * len(rest) > _WORKERS_PAY_SECONDS
    yield result
    # The caller's joblib.parallel_config, if any, decides.
    configured = get_active_backend()[1]
    yield from Parallel(n_jobs=configured or (-1 if slow else 1), return_as="generator")(
        delayed(function)(*piece) for piece in rest
    )


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send the enclosed code's parallel work to the Dask scheduler at ``address``. None keeps it local."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask; install calib-hw with its extra 'dask'.") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}; start one, and give it as tcp://HOST:PORT."
        ) from error
    with client, parallel_config(backend="dask", n_jobs=-1):
        yield
