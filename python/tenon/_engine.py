"""Engines, and the contexts in which they run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from . import _native
from ._binding import Binding
from ._direct import Direct
from ._errors import refusal
from ._exchange import Exchange
from ._libraries import library_of
from ._session import FilePath, Plugin
from ._types import DTYPES, DType


@dataclass(frozen=True)
class Port:
    """An input or an output. An axis that varies is a string: its name, or what gives its size."""

    name: str
    dtype: DType
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Range:
    """The shapes that a profile allows one input. It is tuned for `opt`.

    With `of_values`, the input holds a shape, as that of a Reshape does, and they bound its values.
    """

    min: Sequence[int]
    opt: Sequence[int]
    max: Sequence[int]
    of_values: bool = False


@dataclass(frozen=True)
class Step:
    """One kernel launch, library call or copy, and the ONNX nodes whose work it does."""

    kind: str
    tactic: str
    device: str
    precision: str
    nodes: tuple[str, ...]


def _port(name: str, code: int, sizes: list[int], axes: list[str]) -> Port:
    shape = (axis or "?" if size < 0 else size for size, axis in zip(sizes, axes, strict=True))
    return Port(name, DTYPES[code], tuple(shape))


class Engine:
    """A compiled model, from `tenon.build` or `tenon.load`. Any number of threads may run it."""

    device: str
    """Either "cpu" or "cuda:N"; "cuda" if it was built for a GPU that is not here."""
    precision: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    def __init__(self, handle: _native.Engine, plugins: Sequence[Plugin], trusted: bool) -> None:
        self._handle, self._plugins, self._trusts_embedded = handle, tuple(plugins), trusted
        is_gpu, ordinal, self.precision, inputs, outputs, self._profile_count = handle.describe()
        self.device = "cpu" if not is_gpu else "cuda" if ordinal < 0 else f"cuda:{ordinal}"
        self.inputs = tuple(_port(*port) for port in inputs)
        self.outputs = tuple(_port(*port) for port in outputs)
        self._input_names = {port.name for port in self.inputs}
        self._idle: list[_Runner] = []

    @property
    def profiles(self) -> list[dict[str, Range]]:
        """An engine that was built with no shapes has one profile, which takes any size."""

        def range_of(profile: int, index: int) -> Range:
            least, best, most, of_values = self._handle.input_range(profile, index)
            return Range(tuple(least), tuple(best), tuple(most), of_values)

        return [
            {port.name: range_of(profile, index) for index, port in enumerate(self.inputs)}
            for profile in range(self._profile_count)
        ]

    def steps(self, profile: int = 0) -> list[Step]:
        return [Step(*step) for step in self._handle.steps(self._checked(profile))]

    def run(
        self, inputs: Mapping[str, Any], *, out: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Runs once, waits, and gives all outputs by name.

        The outputs are of the inputs' library, and on their device. Those that `out` names are
        written to its tensors. With tensors on the GPU, the run is on the current stream.
        """
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = _Runner(self)
        try:
            return runner.run(self, inputs, out, True)
        finally:
            self._idle.append(runner)

    def context(self, *, profile: int | None = None) -> "Context":
        """For runs that do not wait, or that keep to one profile instead of the best fit."""
        return Context(self, profile)

    def bind(
        self,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        profile: int | None = None,
    ) -> Binding:
        """For many runs on the same memory, at the least cost a call. It keeps the tensors, with
        the shapes that they have now. Each run makes the outputs that `out` does not name."""
        return Binding(self, self._new_context(profile), inputs, {} if out is None else out)

    def save(self, path: FilePath, *, embed_plugins: bool = False) -> None:
        """A failure leaves whatever was at `path` untouched."""
        self._handle.save(os.fspath(path), int(embed_plugins))

    def serialize(self, *, embed_plugins: bool = False) -> bytes:
        """The bytes of the same file, which `tenon.load` takes too."""
        return b"".join(self._handle.serialize(int(embed_plugins)))

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {port}" for port in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"<tenon.Engine ({inputs}) -> ({outputs}), {self.precision} on {self.device}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("an engine cannot be pickled\n  send engine.serialize(), and tenon.load it")

    def _new_context(self, profile: int | None) -> _native.Context:
        context = _native.Context(self._handle, [(port.name, port.dtype) for port in self.outputs])
        context.set_profile(None if profile is None else self._checked(profile))
        return context

    def _checked(self, profile: int) -> int:
        if not 0 <= profile < self._profile_count:
            raise refusal(
                f"the engine has no profile {profile}", f"give 0 to {self._profile_count - 1}"
            )
        return profile


class _Runner:
    """It does not refer to its engine, whose memory is thus freed with its last reference."""

    def __init__(self, engine: Engine, profile: int | None = None) -> None:
        self.handle = engine._new_context(profile)
        # By the type of the first input.
        self._directs: dict[type, Direct] = {}

    def run(
        self, engine: Engine, inputs: Mapping[str, Any], out: Mapping[str, Any] | None, waits: bool
    ) -> dict[str, Any]:
        if type(inputs) is dict and (out is None or type(out) is dict):
            first = next(iter(inputs.values()), None)
            if (direct := self._directs.get(type(first))) is None:
                direct = self._directs[type(first)] = Direct(engine, library_of(first))
            if (results := direct.run(self.handle, inputs, out, waits)) is not None:
                return results
        return Exchange(engine, inputs, {} if out is None else out).run(self.handle, waits)


class Context:
    """The memory of one line of runs, from `Engine.context`. It is for one thread at a time."""

    def __init__(self, engine: Engine, profile: int | None) -> None:
        self._engine, self._runner = engine, _Runner(engine, profile)

    def run(
        self, inputs: Mapping[str, Any], *, out: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """As `Engine.run`."""
        return self._runner.run(self._engine, inputs, out, True)

    def enqueue(
        self, inputs: Mapping[str, Any], *, out: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Puts a run on the current stream, and returns as the library's own operations do.

        That takes GPU tensors of PyTorch or of CuPy. With anything else, it waits as `run` does.
        """
        return self._runner.run(self._engine, inputs, out, False)

    def finish(self) -> None:
        """Waits for all runs. Only this reports bad data, such as an index out of range."""
        self._runner.handle.finish()
