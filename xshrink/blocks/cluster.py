"""Tasks on a ``distributed`` cluster."""

import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any

import dask

from xshrink.blocks.plan import workers_of
from xshrink.blocks.progress import progress_bar
from xshrink.blocks.scratch import Spilled

# Data that the user holds in memory has no other way to the workers than inside a task.
_LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1TB"}
_AHEAD = 3  # tasks queued for each thread, so that it never waits for the client


class Shared:
    """An argument of many tasks, sent once, on first use. Unlike scattered data it survives a lost worker."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._future: Any = None

    def future(self, client: Any) -> Any:
        if self._future is None:
            self._future = submit(client, _Constant(self.value), (), "Sharing")
        return self._future


class _Constant:
    """Hides a value from Dask, which would search it for futures."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def unshared(arguments: Any, convert: Callable[[Shared], Any]) -> Any:
    """The arguments, with each shared one converted, also inside plain lists and tuples."""
    if type(arguments) in (list, tuple):
        return type(arguments)(unshared(item, convert) for item in arguments)
    return convert(arguments) if isinstance(arguments, Shared) else arguments


def is_here(arguments: Any) -> bool:
    """Whether no argument is on a worker or in scratch."""
    from distributed import Future

    if type(arguments) in (list, tuple):
        return all(map(is_here, arguments))
    return not isinstance(arguments, Future | Spilled)


class _Placement:
    """Sends each task to the least busy worker.

    Dask would send it where its arguments are, which piles a sweep onto whichever worker holds them.
    """

    def __init__(self, client: Any, spread: bool) -> None:
        from xshrink.blocks.interrupts import protect_workers  # which imports distributed

        protect_workers(client)
        self.client, self.spread = client, spread
        self.busy: Counter[str] = Counter()
        self.refresh()

    def refresh(self) -> None:
        threads = {address: worker["nthreads"] for address, worker in workers_of(self.client).items()}
        self.threads, self.window = threads, _AHEAD * sum(threads.values())

    def submit(self, function: Callable[..., Any], arguments: tuple[Any, ...], label: str) -> tuple[Any, str]:
        worker = min(self.threads, key=lambda address: self.busy[address] / self.threads[address])
        self.busy[worker] += 1
        where = {"workers": [worker], "allow_other_workers": True} if self.spread else {}
        return submit(self.client, function, arguments, label, **where), worker


def submit(client: Any, function: Callable[..., Any], arguments: tuple[Any, ...], label: str, **where: Any) -> Any:
    name = label.lower().replace(" ", "_") or "step"  # what Dask's dashboard shows
    arguments = unshared(arguments, lambda shared: shared.future(client))
    with dask.config.set(_LARGE_TASKS):
        return client.submit(function, *arguments, key=f"{name}-{uuid.uuid4().hex}", **where)


def persist(collection: Any) -> Any:
    with dask.config.set(_LARGE_TASKS):
        return collection.persist()


def hold(
    client: Any, function: Callable[..., Any], tasks: list[tuple[Any, ...]], label: str, spread: bool
) -> list[Any]:
    placement = _Placement(client, spread)
    return finished([placement.submit(function, arguments, label)[0] for arguments in tasks], label)


def finished(futures: list[Any], label: str) -> list[Any]:
    """Wait with progress. An error or an interrupt cancels the rest."""
    from distributed import as_completed

    from xshrink.blocks.interrupts import protect_workers

    with progress_bar(label, len(futures)) as bar:
        try:
            if futures:
                protect_workers(futures[0].client)
            for future in as_completed(futures):
                if future.status != "finished":
                    future.result()
                bar.update()
        except BaseException:
            futures[0].client.cancel(futures)
            raise
    return futures


def stream(
    client: Any, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]], label: str, spread: bool
) -> Generator[tuple[int, Any], None, None]:
    from distributed import as_completed

    waiting, done = enumerate(tasks), as_completed(with_results=True, raise_errors=False)
    placement, count = _Placement(client, spread), 0
    running: dict[Any, tuple[int, str]] = {}
    try:
        while True:
            for number, arguments in islice(waiting, max(0, placement.window - len(running))):
                future, worker = placement.submit(function, arguments, label)
                running[future] = number, worker
                done.add(future)
            if not running:
                return
            future, result = next(done)
            number, worker = running.pop(future)
            placement.busy[worker] -= 1
            if (count := count + 1) % (4 * placement.window) == 0:  # workers may have come or gone
                placement.refresh()
            yield number, future.result() if future.status in ("error", "cancelled") else result
    finally:
        if running:
            client.cancel(list(running))
