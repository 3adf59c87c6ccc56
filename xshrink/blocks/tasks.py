"""Running tasks on threads or on the active cluster, with progress."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any, Generic, TypeVar

import dask
import dask.base
import dask.core
import dask.threaded

from xshrink.blocks import cluster, threads
from xshrink.blocks.arrays import TASK_VALUES, is_lazy
from xshrink.blocks.plan import active_client
from xshrink.blocks.progress import progress_bar

Result = TypeVar("Result")
Arguments = tuple[Any, ...]


def stream(
    function: Callable[..., Result],
    tasks: Iterable[Arguments],
    total: int,
    label: str,
    *,
    local: bool = False,
    spread: bool = True,
) -> Iterator[tuple[int, Result]]:
    """Yield each task's number and result as it finishes.

    Tasks are drawn only as threads come free, so later ones can use what earlier ones found, and results
    never pile up. ``local`` keeps the work in this process even when a cluster is active. Without
    ``spread``, a task runs where its arguments are, not on the least busy worker.
    """
    client = None if local else active_client()
    if total <= 1:
        tasks = list(tasks)
    with progress_bar(label, total) as bar:
        if total <= 1 and (client is None or cluster.is_here(tasks)):  # not worth scheduling
            plain = cluster.unshared(tasks, attrgetter("value"))
            results = ((number, function(*arguments)) for number, arguments in enumerate(plain))
        elif client is None:
            results = threads.stream(function, tasks)
        else:
            results = cluster.stream(client, function, tasks, label, spread)
        try:
            for result in results:
                bar.update()
                yield result
        finally:
            results.close()


def run(function: Callable[..., Result], tasks: list[Arguments], label: str, **where: bool) -> list[Result]:
    """The results of all tasks, in order."""
    results = dict(stream(function, tasks, len(tasks), label, **where))
    return [results[number] for number in range(len(tasks))]


def hold(function: Callable[..., Any], tasks: list[Arguments], label: str, *, spread: bool = True) -> list[Any]:
    """As ``run``, but on a cluster the results stay on the workers, as futures for later tasks."""
    client = active_client()
    if client is None or (len(tasks) <= 1 and cluster.is_here(tasks)):
        return run(function, tasks, label)
    return cluster.hold(client, function, tasks, label, spread)


def share(value: Any) -> Any:
    """A stand-in for an argument of many tasks, so that a cluster is sent it once."""
    return value if active_client() is None else cluster.Shared(value)


def hold_blocks(array: Any, label: str) -> list[Any]:
    """Compute a Dask array without joining its blocks, which may be any objects; futures on a cluster."""
    client = active_client()
    if client is not None:
        from distributed import futures_of

        array = cluster.persist(array)
        futures = {future.key: future for future in futures_of(array)}
        return cluster.finished([futures[key] for key in dask.core.flatten(array.__dask_keys__())], label)
    (array,) = dask.optimize(array)
    get = dask.base.get_scheduler() or dask.threaded.get
    with threads.watched(label):
        return list(get(array.__dask_graph__(), list(dask.core.flatten(array.__dask_keys__()))))


def compute_blocks(array: Any, label: str) -> list[Any]:
    """As ``hold_blocks``, for small blocks that are wanted here."""
    blocks, client = hold_blocks(array, label), active_client()
    return blocks if client is None else list(client.gather(blocks))


def compute(collection: Any, label: str) -> Any:
    """Compute a small Dask collection, such as a lazy Dataset, with progress. Anything else is returned as it is."""
    if not is_lazy(collection):
        return collection
    if active_client() is None:
        with threads.watched(label):
            return dask.compute(collection)[0]
    from distributed import futures_of

    collection = cluster.persist(collection)
    cluster.finished(futures_of(collection), label)
    return collection.compute()


def loaded_if_small(values: Any) -> Any:
    """For a job of several passes: lazy values that are one small block, in memory, where no pass is scheduled."""
    if not (is_lazy(values) and values.npartitions == 1 and values.size <= TASK_VALUES):
        return values
    return compute_blocks(values, "Reading")[0]


def in_memory(values: Any) -> Any:
    """A small array that may be lazy, such as an annotation that ``chunk`` made so, without starting a job."""
    if not is_lazy(values):
        return values
    return values.compute() if active_client() else values.compute(scheduler="synchronous")


class Kept(Generic[Result]):
    """A value made on first need and kept, and made again if the cluster that held it is no longer in use."""

    def __init__(self, make: Callable[[], Result]) -> None:
        self._make = make
        self._made: tuple[str | None, Result] | None = None

    def __call__(self) -> Result:
        client = active_client()
        place = None if client is None else f"{client.id} {client.generation}"  # a restart loses everything
        if self._made is None or self._made[0] != place:
            self._made = place, self._make()
        return self._made[1]

    def __getstate__(self) -> dict[str, Any]:
        return {"_make": self._make, "_made": None}
