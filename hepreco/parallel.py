"""A map over local processes that keeps its order, so that sums come out the same with any number of them."""

import gc
import importlib
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import BrokenExecutor, Executor, Future
from functools import lru_cache, partial
from typing import Any, Self, TypeVar

import cloudpickle
import loky

from hepreco.errors import HeprecoError

Item = TypeVar("Item")
Output = TypeVar("Output")
# By default loky takes 300 MB more than after the first task for a leak, and restarts the worker with a warning.
_ROOM_TO_GROW = {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}


class Processes:
    """Use it in a `with` block. The processes start when work first needs them, and then serve all further maps."""

    def __init__(self, workers: int, worth_starting: int = 2) -> None:
        self._workers, self._worth_starting = workers, worth_starting
        self._pool: loky.ProcessPoolExecutor | None = None
        self._has_worked = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def prepare(self, module: str) -> None:
        """Start the processes now, to import a module that later work needs while this one does something else."""
        for _ in range(self._workers if self._workers > 1 else 0):
            self._started().submit(_imported, module)

    def map(self, function: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
        is_little = isinstance(items, Sized) and len(items) < self._worth_starting
        if self._workers == 1 or (is_little and not self._has_worked):
            yield from map(function, items)
            return
        # Once, and not with each item; and here, where an error keeps its message, which the pool would hide.
        sent = partial(_call, cloudpickle.dumps(function))
        self._has_worked = True
        try:
            yield from ordered_map(self._started(), sent, items, 3 * self._workers)
        except BrokenExecutor:
            raise HeprecoError("a worker process died, perhaps for lack of memory") from None

    def _started(self) -> loky.ProcessPoolExecutor:
        # Unlike the standard library's pool, loky's neither forks nor asks scripts for a `__main__` guard.
        self._pool = self._pool or loky.ProcessPoolExecutor(
            self._workers, initializer=_serve, initargs=(os.getpid(),), env=_ROOM_TO_GROW
        )
        return self._pool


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


_unpickled = lru_cache(maxsize=1)(cloudpickle.loads)


def _call(function: bytes, item: Any) -> Any:
    return _unpickled(function)(item)


def _imported(module: str) -> None:
    importlib.import_module(module)
    gc.freeze()  # or each full collection would look through all that was imported


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
