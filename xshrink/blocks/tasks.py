"""Running tasks on threads or on the active cluster, with progress."""

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, Generic, TypeVar

import dask
import dask.base
import dask.callbacks
import dask.core
import dask.threaded
import threadpoolctl

from xshrink.blocks.plan import active_client, current_plan, local_threads
from xshrink.blocks.progress import progress_bar

Result = TypeVar("Result")
Arguments = tuple[Any, ...]

# Data that the user holds in memory has no other way to the workers than inside a task.
_LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1TB"}


def stream(
    function: Callable[..., Result],
    tasks: Iterable[Arguments],
    total: int,
    label: str,
    *,
    local: bool = False,
) -> Iterator[tuple[int, Result]]:
    """Yield each task's number and result as it finishes.

    Tasks are drawn only as threads come free, so later ones can use what earlier ones found, and results
    never pile up. ``local`` keeps the work in this process even when a cluster is active.
    """
    client = None if local else active_client()
    with progress_bar(label, total) as bar:
        if client is not None:
            results = _on_cluster(client, function, tasks)
        elif total > 1:
            results = _on_threads(function, tasks)
        else:
            results = ((number, function(*arguments)) for number, arguments in enumerate(tasks))
        try:
            for result in results:
                bar.update()
                yield result
        finally:
            results.close()


def run(function: Callable[..., Result], tasks: list[Arguments], label: str, *, local: bool = False) -> list[Result]:
    """The results of all tasks, in order."""
    results = dict(stream(function, tasks, len(tasks), label, local=local))
    return [results[number] for number in range(len(tasks))]


def hold(function: Callable[..., Any], tasks: list[Arguments], label: str) -> list[Any]:
    """As ``run``, but on a cluster the results stay on the workers, as futures for later tasks."""
    client = active_client()
    if client is None:
        return run(function, tasks, label)
    return _finished([_submit(client, function, arguments) for arguments in tasks], label)


def share(value: Any) -> Any:
    """A stand-in for an argument of many tasks, sent once. Unlike scattered data it survives a lost worker."""
    client = active_client()
    return value if client is None else _submit(client, _Constant(value), ())


def hold_blocks(array: Any, label: str) -> list[Any]:
    """Compute a Dask array without joining its blocks, which may be any objects; futures on a cluster."""
    client = active_client()
    if client is not None:
        from distributed import futures_of

        with dask.config.set(_LARGE_TASKS):
            array = client.persist(array)
        futures = {future.key: future for future in futures_of(array)}
        return _finished([futures[key] for key in dask.core.flatten(array.__dask_keys__())], label)
    (array,) = dask.optimize(array)
    get = dask.base.get_scheduler() or dask.threaded.get
    with _watched(label):
        return list(get(array.__dask_graph__(), list(dask.core.flatten(array.__dask_keys__()))))


def compute_blocks(array: Any, label: str) -> list[Any]:
    """As ``hold_blocks``, for small blocks that are wanted here."""
    blocks, client = hold_blocks(array, label), active_client()
    return blocks if client is None else list(client.gather(blocks))


def compute(collection: Any, label: str) -> Any:
    """Compute a small Dask collection, such as a lazy Dataset, with progress."""
    client = active_client()
    if client is None or not dask.is_dask_collection(collection):
        with _watched(label):
            return dask.compute(collection)[0]
    from distributed import futures_of

    with dask.config.set(_LARGE_TASKS):
        collection = collection.persist()
    _finished(futures_of(collection), label)
    return collection.compute()


class Kept(Generic[Result]):
    """A value made on first need and kept, and made again if the cluster that held it is no longer in use."""

    def __init__(self, make: Callable[[], Result]) -> None:
        self._make = make
        self._made: tuple[str | None, Result] | None = None

    def __call__(self) -> Result:
        place = getattr(active_client(), "id", None)
        if self._made is None or self._made[0] != place:
            self._made = place, self._make()
        return self._made[1]

    def __getstate__(self) -> dict[str, Any]:
        return {"_make": self._make, "_made": None}


class _Constant:
    """Hides a value from Dask, which would search it for futures."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def _submit(client: Any, function: Callable[..., Any], arguments: Arguments) -> Any:
    name = getattr(function, "__name__", "xshrink").strip("_")
    with dask.config.set(_LARGE_TASKS):
        return client.submit(function, *arguments, key=f"{name}-{uuid.uuid4().hex}")


def _finished(futures: list[Any], label: str) -> list[Any]:
    from distributed import as_completed

    with progress_bar(label, len(futures)) as bar:
        try:
            for future in as_completed(futures):
                if future.status != "finished":
                    future.result()
                bar.update()
        except BaseException:
            futures[0].client.cancel(futures)
            raise
    return futures


def _on_cluster(client: Any, function: Callable[..., Any], tasks: Iterable[Arguments]) -> Any:
    from distributed import as_completed

    waiting, done = enumerate(tasks), as_completed(with_results=True, raise_errors=False)
    running: dict[Any, int] = {}
    window = finished = 0
    try:
        while True:
            if finished >= 4 * window:  # workers may have joined
                window, finished = 4 * current_plan().slots, 0
            for number, arguments in islice(waiting, max(0, window - len(running))):
                future = _submit(client, function, arguments)
                running[future] = number
                done.add(future)
            if not running:
                return
            future, result = next(done)
            finished += 1
            yield running.pop(future), future.result() if future.status in ("error", "cancelled") else result
    finally:
        if running:
            client.cancel(list(running))


def _on_threads(function: Callable[..., Any], tasks: Iterable[Arguments]) -> Any:
    threads, waiting = local_threads(), enumerate(tasks)
    running: dict[Future[Any], int] = {}
    with _serial_blas(), ThreadPoolExecutor(threads) as pool:
        try:
            while True:
                for number, arguments in islice(waiting, threads + 1 + threads // 2 - len(running)):
                    running[pool.submit(function, *arguments)] = number
                if not running:
                    return
                future = wait(running, return_when=FIRST_COMPLETED).done.pop()
                yield running.pop(future), future.result()
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def _watched(label: str) -> Iterator[None]:
    with progress_bar(label, None) as bar, _serial_blas():

        def start(graph: Any, state: dict[str, Any]) -> None:
            bar.total = len(state["ready"]) + len(state["waiting"])

        with dask.callbacks.Callback(start_state=start, posttask=lambda *_: bar.update()):
            yield


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be loaded to be found)

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def _serial_blas() -> Iterator[None]:
    """One BLAS thread for each task. The limit is process-wide, so the last user to leave restores it."""
    with _blas_lock:
        _blas_limits.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
