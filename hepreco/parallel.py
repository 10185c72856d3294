"""A map over local processes that keeps its order, so that sums come out the same with any number of them."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import TypeVar

import loky

from hepreco.errors import HeprecoError

Item = TypeVar("Item")
Output = TypeVar("Output")


def process_map(function: Callable[[Item], Output], items: Iterable[Item], workers: int) -> Iterator[Output]:
    if workers == 1:
        yield from map(function, items)
        return
    # Unlike the standard library's pool, loky's neither forks nor asks scripts for a `__main__` guard.
    pool = loky.ProcessPoolExecutor(workers, initializer=_serve, initargs=(os.getpid(),))
    try:
        yield from ordered_map(pool, function, items, 3 * workers)
    except BrokenExecutor:
        raise HeprecoError("a worker process died, perhaps for lack of memory") from None
    finally:
        pool.shutdown(kill_workers=True)


def ordered_map(
    pool: Executor, function: Callable[[Item], Output], items: Iterable[Item], ahead: int
) -> Iterator[Output]:
    """Like `pool.map`, but with at most `ahead` items or outputs in memory."""
    pending: deque[Future[Output]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) == ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
