"""Where the work is done: in this process, in local ones, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import loky
from coffea.processor import DaskExecutor

from hepreco.errors import HeprecoError, one_line, require_extra
from hepreco.parallel import Item, Output, Processes, ordered_map
from hepreco.running.open_files import close_last


class Executor(Protocol):
    def map(self, function: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
        """Outputs in the order of the items, as they become ready."""

    def prepare(self, module: str) -> None:
        """A hint that the workers will need this module."""


@dataclass(frozen=True)
class Cluster:
    """coffea's executor returns only when it is done, so it gets overlapping waves of work, each saved as it ends."""

    client: Any

    def prepare(self, module: str) -> None:
        """Its workers are running already."""

    def map(self, function: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
        size = min(1 + len(items) // 64, 100)
        waves = [list(enumerate(items[start : start + size])) for start in range(0, len(items), size)]
        # The function holds the models, so it goes to the cluster once and not with every item.
        sent = self.client.submit(_same, function, pure=False)
        # Dask itself redoes the work of a worker that dies; any other error would only come back.
        executor = DaskExecutor(client=self.client, status=False, retries=0, compression=None)

        def run(wave: list[tuple[int, Item]]) -> list[tuple[int, Output]]:
            outputs, _ = executor([(sent, _Opaque(numbered)) for numbered in wave], _apply, [])
            return sorted(outputs, key=lambda numbered: numbered[0])

        threads = ThreadPoolExecutor(32)
        try:
            for outputs in ordered_map(threads, run, waves, 32):
                yield from (output for _, output in outputs)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            if self.client.status == "running":
                self.client.cancel(sent)  # and with it all the work that still depends on it


class _Opaque:
    """Keeps Dask from searching an item's tuples and strings for tasks and keys."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _same(function: Any) -> Any:
    return function


def _apply(work: tuple[Callable[[Any], Any], _Opaque]) -> list[tuple[int, Any]]:
    function, (number, item) = work[0], work[1].content
    return [(number, function(item))]


@contextmanager
def executor_for(workers: int | None, scheduler: Any) -> Iterator[Executor]:
    """`scheduler` is None, the address of a Dask scheduler, or a `distributed.Client`."""
    if scheduler is None:
        # Unless asked: a login node's cores are not all ours, and a process takes seconds to start.
        processes = Processes(workers) if workers else Processes(min(loky.cpu_count(), 8), worth_starting=4)
        try:
            with processes:
                yield processes
        finally:
            close_last()
        return
    if not isinstance(scheduler, str):
        yield Cluster(scheduler)
        return
    require_extra("dask", "distributed", "pandas")
    from distributed import Client

    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HeprecoError(f"{scheduler}: cannot reach a Dask scheduler ({one_line(error)})") from None
    with client:
        yield Cluster(client)
