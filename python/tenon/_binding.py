"""Runs on the same tensors, which are examined only once."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import refusal
from ._exchange import Exchange
from ._libraries import ANY_LIBRARY, library_of

if TYPE_CHECKING:
    from ._engine import Engine


class Binding:
    """A context whose tensors are fixed, from `Engine.bind`. It is for one thread at a time."""

    def __init__(
        self,
        engine: "Engine",
        context: _native.Context,
        inputs: Mapping[str, Any],
        out: Mapping[str, Any],
    ) -> None:
        exchange = Exchange(engine, inputs, out)
        exchange.bind(context)
        # An input that holds a shape may not have been filled yet.
        if not any(it.of_values for it in engine.profiles[0].values()):
            context.check_bound(engine._handle)
        self._engine, self._context = engine, context
        self._library, self._gpu = exchange.leader or ANY_LIBRARY, exchange.gpu
        if self._gpu is not None:
            self._current_gpu = self._library.gpu_getter()
            self._stream = self._library.stream_getter(self._gpu)
        watched = {owner: tensor for owner, tensor in exchange.tensors() if library_of(tensor)}
        self._owners, self._layouts = list(watched), self._library.watcher(list(watched.values()))
        self._bound = self._layouts()
        # The GPU reads an array in pinned memory only later, when the caller may have refilled it.
        self._must_wait = exchange.must_wait() or len(watched) < len(inputs) + len(out)

    def run(self) -> dict[str, Any]:
        """As `Engine.run`, on what the tensors hold now."""
        return self._run(True)

    def enqueue(self) -> dict[str, Any]:
        """As `Context.enqueue`, but it waits if any of the tensors is NumPy's."""
        return self._run(self._must_wait)

    def finish(self) -> None:
        """As `Context.finish`."""
        self._context.finish()

    def _run(self, waits: bool) -> dict[str, Any]:
        if (layouts := self._layouts()) != self._bound:
            now, before = (list(zip(*it, strict=True)) for it in (layouts, self._bound))
            owner = next(it for i, it in enumerate(self._owners) if now[i] != before[i])
            raise refusal(f"the elements of {owner} are no longer as they were bound", "bind again")
        if self._gpu is None:
            return self._context.run_bound(None, True)
        if self._current_gpu() == self._gpu:
            return self._context.run_bound(self._stream(), waits)
        with self._library.on_gpu(self._gpu):
            return self._context.run_bound(self._stream(), waits)
