"""Long work in the libraries: its plugins, its messages and progress, and stopping it."""

import logging
import os
import queue
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from . import _native
from ._errors import TenonWarning
from ._operator import Operator

FilePath: TypeAlias = str | os.PathLike[str]
Plugin: TypeAlias = FilePath | Operator
# None shows it if standard error is a terminal. A function gets the stage, and how much is done of
# a total, which is 0 for a stage that cannot be counted.
Progress: TypeAlias = bool | Callable[[str, int, int], object] | None

Result = TypeVar("Result")

_logger = logging.getLogger("tenon")
_WARNING = 1
_LEVELS = {2: logging.INFO, 3: logging.DEBUG}


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def warn(message: str) -> None:
    """Attributes it to the caller of the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, TenonWarning, stacklevel=level)


def listed(plugins: Iterable[Plugin] | Plugin) -> tuple[Plugin, ...]:
    alone = isinstance(plugins, str | os.PathLike) or not isinstance(plugins, Iterable)
    found: Any = (plugins,) if alone else plugins
    all_plugins = tuple(dict.fromkeys(found))
    for plugin in all_plugins:
        if not (is_path(plugin) or isinstance(plugin, Operator)):
            raise TypeError(
                f"{plugin!r} is no plugin\n"
                "  give a path, or a function under @tenon.formula or @tenon.kernel"
            )
    # They may be loaded again, from another working directory.
    return tuple(
        Path(it).absolute() if not isinstance(it, Operator) and Path(it).exists() else it
        for it in all_plugins
    )


def _show(stage: str, done: int, total: int) -> None:
    count = f" {done}/{total}" if total else ""
    print(f"\r\x1b[K{stage}{count}", end="", file=sys.stderr, flush=True)


class Session:
    def __init__(self, plugins: Iterable[Plugin] | Plugin, progress: Progress = False) -> None:
        if progress is None:
            progress = sys.stderr is not None and sys.stderr.isatty()
        self._progress = _show if progress is True else progress
        self._events: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        self.native = _native.Session.open(self._events.put)
        self.plugins = listed(plugins)
        for plugin in self.plugins:
            if isinstance(plugin, Operator):
                plugin._add_to(self.native)
            else:
                self.native.load_plugin(plugin)

    def perform(self, work: Callable[[], Result]) -> Result:
        """Does `work` on another thread. This one stays in Python, where Ctrl-C can reach it, and
        passes on what happens. Any exception here stops the work."""
        outcome: Future[Result] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)
            self._events.put(())

        worker = threading.Thread(target=attempt, name="tenon")
        try:
            worker.start()
            while event := self._next_event():
                self._pass_on(event)
        except BaseException:
            self.native.cancel()
            raise
        finally:
            if worker.is_alive():
                worker.join()
            self._clear_line()
        return outcome.result()

    def _next_event(self) -> tuple[Any, ...]:
        while True:
            try:  # A signal that goes to another thread does not end a wait.
                return self._events.get(timeout=0.1)
            except queue.Empty:
                continue

    def _pass_on(self, event: tuple[Any, ...]) -> None:
        match event:
            case (str(stage), done, total) if self._progress:
                self._progress(stage, done, total)
            case (level, message) if level == _WARNING:
                self._clear_line()
                warn(message)
            case (level, message):
                _logger.log(_LEVELS[level], "%s", message)

    def _clear_line(self) -> None:
        if self._progress is _show:
            _show("", 0, 0)
