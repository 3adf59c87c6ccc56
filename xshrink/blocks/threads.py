"""Tasks on this process's threads."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any

import dask.callbacks
import threadpoolctl

from xshrink.blocks.plan import local_threads
from xshrink.blocks.progress import progress_bar


def stream(function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> Generator[tuple[int, Any], None, None]:
    threads, waiting = local_threads(), enumerate(tasks)
    running: dict[Future[Any], int] = {}
    with serial_blas(), ThreadPoolExecutor(threads) as pool:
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
def watched(label: str) -> Iterator[None]:
    """Progress, and BLAS to match, for a Dask computation on threads."""
    with progress_bar(label, None) as bar, serial_blas():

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
def serial_blas() -> Iterator[None]:
    """One BLAS thread for each task. The limit is process-wide, so the last user to leave restores it."""
    with _blas_lock:
        _blas_limits.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
