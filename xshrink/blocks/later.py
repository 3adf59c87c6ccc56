"""A job of several passes, put off until its result is computed."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import dask
import numpy as np

from xshrink.blocks.reduce import Deferred, from_blocks

Result = TypeVar("Result")


def later(job: Callable[[], Result]) -> Deferred[Result]:
    """One task that runs ``job``, which may itself compute, on the threads or the cluster that it finds itself on.

    Were the passes one graph, Dask would keep every block of the first for the second.
    """
    options = dict(dask.config.get("xshrink", {}))
    return Deferred(from_blocks(partial(_run, options), [job], ((1,), (1,)), np.empty((0, 0), object)))


def _run(options: dict[str, Any], job: Callable[[], Result]) -> Result:
    from distributed import get_worker, worker_client

    try:
        get_worker()
    except ValueError:
        on_worker = False
    else:
        on_worker = True
    if not on_worker:
        return job()
    # The task gives up its thread while it waits for its own tasks. A worker has not seen the user's options.
    settings = {f"xshrink.{name}": value for name, value in {**options, "progress": False}.items()}
    with dask.config.set(settings), worker_client() as client, client.as_current():
        return job()
