"""Progress bars."""

import io
import sys
from typing import Any, ClassVar

from tqdm import tqdm

from xshrink.blocks.options import option


def progress_bar(label: str, total: int | None) -> Any:
    """A text bar, which needs no widget extension in a notebook. A step within a step has no label, and no bar."""
    wanted, in_notebook = option("progress"), hasattr(_shell(), "kernel")
    shown = (in_notebook or sys.stderr.isatty()) if wanted is None else wanted
    bar = _NotebookBar if in_notebook else tqdm
    return bar(
        desc=label, total=total, unit="task", leave=False, delay=0 if wanted else 1, disable=not (shown and label)
    )


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "ipykernel.zmqshell" in sys.modules else None


class _NotebookBar(tqdm):  # type: ignore[misc]
    """Draws all open bars in one output of the running cell, and empties it afterwards.

    On stderr, Jupyter would colour a bar like an error, keep a red strip once it is erased, and add a line for
    each update of a bar within a bar.
    """

    _lines: ClassVar[dict[int, str]] = {}
    _outputs: ClassVar[dict[int, Any]] = {}  # only that of the latest cell

    def __init__(self, **options: Any) -> None:
        super().__init__(file=io.StringIO(), ascii=False, ncols=80, **options)

    def refresh(self, *_: Any, **__: Any) -> None:
        if not self.disable:
            with self.get_lock():  # tqdm's own version would keep the lock after an interrupt
                self.display()

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg == "":  # closing
            self._lines.pop(id(self), None)
        else:
            self._lines[id(self)] = str(self)
        content = {"text/plain": "\n".join(self._lines.values())}
        if (cell := _shell().execution_count) in self._outputs:
            self._outputs[cell].update(content, raw=True)
        else:
            self._outputs.clear()
            self._outputs[cell] = sys.modules["IPython"].display.display(content, raw=True, display_id=True)

    def close(self) -> None:
        super().close()
        if id(self) in self._lines:  # interrupted before tqdm noted that it was drawn
            self.display("")
