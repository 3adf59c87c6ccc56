"""Options that say where a command runs."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

import typer

import xshrink as xs

Scheduler = Annotated[
    str,
    typer.Option(help="'threads', 'processes' (a local cluster), or a Dask scheduler's address or scheduler file."),
]
Memory = Annotated[str | None, typer.Option(help="Memory budget of each worker, such as 4GB.")]
Scratch = Annotated[str | None, typer.Option(help="Directory or URL for what exceeds the budget.")]
Checkpoint = Annotated[str | None, typer.Option(help="Directory or URL from which an interrupted job resumes.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]


@contextmanager
def computing(
    scheduler: Scheduler = "threads", memory: Memory = None, scratch: Scratch = None, checkpoint: Checkpoint = None
) -> Iterator[None]:
    options = {"memory": memory, "scratch": scratch, "checkpoint": checkpoint}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    with ExitStack() as stack:
        stack.enter_context(xs.set_options(**given))
        if scheduler != "threads":
            stack.enter_context(_client(scheduler))
        yield


def _client(scheduler: str) -> Any:
    from distributed import Client

    if scheduler == "processes":
        return Client(threads_per_worker=1, dashboard_address="127.0.0.1:0")
    if os.path.isfile(scheduler):
        return Client(scheduler_file=scheduler)
    if ":" not in scheduler:
        raise ValueError(
            "--scheduler takes 'threads', 'processes', an address such as tcp://host:8786, "
            f"or a scheduler file. There is no file {scheduler!r}; a scheduler writes one once it has started."
        )
    return Client(scheduler, timeout="10s")
