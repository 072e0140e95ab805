"""A Dask cluster for work that splits into jobs."""

import logging
import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from itertools import islice
from multiprocessing import resource_tracker
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, TypeVar

from cloudsieve.errors import BadInput, ToolError

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")
_CONNECT_SECONDS, _POLL_SECONDS, _WORKER_WAIT_SECONDS = 10, 2, 60
_MAX_SUBMITTED = 256  # Dask keeps tens of kilobytes for each job that it knows of.
_log = logging.getLogger(__name__)


@contextmanager
def open_cluster(scheduler: str | None = None, workers: int | None = None) -> Iterator["Client"]:
    """A client of the Dask scheduler at that address, or else of a cluster on this machine.

    The local cluster has a process for each of ``workers`` (by default, each core), or one thread
    of this process if ``workers`` is 1. It listens on loopback only, and serves no dashboard.
    """
    from distributed import Client, LocalCluster

    if workers is not None and workers < 1:
        raise BadInput(f"--workers must be at least 1, not {workers}")
    with ExitStack() as stack:
        if scheduler:
            try:
                client = stack.enter_context(Client(scheduler, timeout=_CONNECT_SECONDS))
            except ValueError as error:
                raise BadInput(f"--scheduler {scheduler} is not an address: {error}") from None
            except OSError as error:
                raise ToolError(f"no Dask scheduler answers at {scheduler}: {error}") from None
        else:
            count = workers or os.cpu_count() or 1
            with _children_deaf_to_ctrl_c():
                cluster = LocalCluster(
                    n_workers=count,
                    threads_per_worker=1,
                    processes=count > 1,
                    host="127.0.0.1",
                    protocol="tcp",
                    dashboard_address=None,
                    # Even with no dashboard, the scheduler serves health pages at this address.
                    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                    worker_dashboard_address=None,
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                )
                client = stack.enter_context(Client(stack.enter_context(cluster)))
        yield client


@contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """A terminal interrupts the workers too, and each would print a traceback.

    Threads and processes that start here inherit the blocked signal. Their parent closes them.
    """
    resource_tracker.ensure_running()  # It unblocks the signal in the thread that starts it.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def as_they_end(
    client: "Client", work: Mapping[str, Callable[[], T]]
) -> Iterator[tuple[str, T | Exception]]:
    """Start the work in order, and give each key with its result or its error."""
    waiting, address = enumerate(work), str(client.scheduler and client.scheduler.address)
    running, ended = dict["Future[T]", str](), SimpleQueue["Future[T]"]()
    try:
        while True:
            for order, key in islice(waiting, _MAX_SUBMITTED - len(running)):
                future = client.submit(work[key], pure=False, priority=-order)
                future.add_done_callback(ended.put)
                running[future] = key
            if not running:
                return
            try:
                future = ended.get(timeout=_POLL_SECONDS)
            except Empty:
                _await_a_worker(client, address)
                continue
            if future.cancelled():
                raise CancelledError
            yield running.pop(future), future.exception() or future.result()
    except Exception as error:
        # A client that is reconnecting, or has given up, fails in many ways.
        if client.status == "running" and not isinstance(error, OSError | CancelledError):
            raise
        raise ToolError(
            f"lost the Dask scheduler at {address}; what had finished is kept, so run this again"
        ) from None


def _await_a_worker(client: "Client", address: str) -> None:
    """Asking also shows up a scheduler that has closed without a word."""
    if client.nthreads():
        return
    complaint = f"the Dask scheduler at {address} has no workers"
    _log.warning("cloudsieve: %s; waiting %d s for one", complaint, _WORKER_WAIT_SECONDS)
    deadline = time.monotonic() + _WORKER_WAIT_SECONDS
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise ToolError(f"{complaint}; start one with `dask worker {address}`")
        time.sleep(_POLL_SECONDS)
