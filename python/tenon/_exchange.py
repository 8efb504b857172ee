"""Checks the tensors of a run, and hands them to the extension."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._errors import refusal
from ._libraries import ANY_LIBRARY, Library, Place, library_of
from ._types import as_bits, name_of

if TYPE_CHECKING:
    from ._engine import Engine, Port


def _check_type(role: str, port: "Port", given: str) -> None:
    if given != name_of(port.dtype):
        raise refusal(
            f'{role} "{port.name}" has type {given}, but the model has {port.dtype}',
            f"convert it to {port.dtype}",
        )


class Exchange:
    """One run. The first library with a tensor on the GPU, or else the first at all, leads: the run
    is on its stream, and it makes the outputs."""

    def __init__(self, engine: "Engine", inputs: Mapping[str, Any], out: Mapping[str, Any]) -> None:
        self._engine, self._inputs, self._out = engine, inputs, out
        self._check_names()
        self._places: set[tuple[Library, int | None]] = set()
        self.leader: Library | None = None
        self.gpu: int | None = None
        self._stream: int | None = None
        for owner, tensor in self.tensors():
            if library := library_of(tensor):
                self._admit(owner, library, tensor)

    def run(self, context: _native.Context, waits: bool) -> dict[str, Any]:
        with self._on_gpu():
            inputs, places = self._memories()
            return context.run(inputs, places, self._stream, waits or self.must_wait())

    def bind(self, context: _native.Context) -> None:
        """For many runs, so it refuses what each would have to copy or to wait for."""
        for owner, tensor in self.tensors():
            if obstacle := self._obstacle_to_binding(tensor):
                raise refusal(
                    f"{owner} cannot be bound, since it is {obstacle}",
                    "give contiguous arrays of NumPy, and tensors of either PyTorch or CuPy",
                )
        with self._on_gpu():
            context.bind(*self._memories())

    def tensors(self) -> Iterator[tuple[str, Any]]:
        """Each with what a message calls it."""
        for role, tensors in (("input", self._inputs), ("output", self._out)):
            for name, tensor in tensors.items():
                yield f'{role} "{name}"', tensor

    def must_wait(self) -> bool:
        """Only the stream's own library knows to leave memory alone until the stream is done."""
        is_ordered = self._places == {(self.leader, self.gpu)} and self._is_own(self.leader)
        return not is_ordered or any(library_of(it) is None for it in self._out.values())

    def _is_own(self, library: Library | None) -> bool:
        """Whether the run is on that library's stream."""
        return library is self.leader and library is not ANY_LIBRARY

    def _obstacle_to_binding(self, tensor: Any) -> str | None:
        if isinstance(tensor, np.ndarray):
            is_dense = tensor.flags.c_contiguous
        elif (library := library_of(tensor)) is None or library is ANY_LIBRARY:
            return f"a {type(tensor).__name__}"
        elif not self._is_own(library):
            return "of another library than the rest"
        else:
            is_dense = library.is_dense(tensor)
        return None if is_dense else "not contiguous"

    def _on_gpu(self) -> contextlib.AbstractContextManager[object]:
        if self.leader and self.gpu is not None:
            return self.leader.on_gpu(self.gpu)
        return contextlib.nullcontext()

    def _memories(self) -> tuple[list[Any], list[Place]]:
        if self.leader and self.gpu is not None:
            self._stream = self.leader.stream_getter(self.gpu)()
        inputs = [self._input(port) for port in self._engine.inputs]
        return inputs, [self._place(port) for port in self._engine.outputs]

    def _check_names(self) -> None:
        if not isinstance(self._inputs, Mapping):
            names = ", ".join(f'"{port.name}": ...' for port in self._engine.inputs)
            raise TypeError(f"the inputs are a {type(self._inputs).__name__}\n  give {{{names}}}")
        if not isinstance(self._out, Mapping):
            example = f'{{"{self._engine.outputs[0].name}": ...}}'
            raise TypeError(f"`out` is a {type(self._out).__name__}\n  give it as {example}")
        for name in self._out:
            self._engine._handle.require_output(str(name))
        if self._inputs.keys() == self._engine._input_names:
            return
        for name in self._inputs:
            self._engine._handle.require_input(str(name))
        for port in self._engine.inputs:
            if port.name not in self._inputs:
                raise refusal(f'input "{port.name}" is missing', f"give it a tensor of type {port}")

    def _admit(self, owner: str, library: Library, tensor: Any) -> None:
        if not library.has_memory(tensor):
            raise refusal(
                f"{owner} is sparse or nested, or has no memory of its own",
                "give an ordinary tensor, outside any transform such as torch.vmap",
            )
        gpu = library.gpu_of(tensor)
        if gpu is not None and f"cuda:{gpu}" != self._engine.device:
            raise refusal(
                f"{owner} is on cuda:{gpu}, but the engine is on {self._engine.device}",
                f'move it there, or load the engine with device="cuda:{gpu}"',
            )
        self._places.add((library, gpu))
        if self.leader is None or (self.gpu is None and gpu is not None):
            self.leader, self.gpu = library, gpu

    def _export(self, library: Library | None, tensor: Any) -> Any:
        if library is None:
            return as_bits(tensor)
        return library.export(tensor, None if self._is_own(library) else self._stream)

    def _input(self, port: "Port") -> Any:
        tensor = self._inputs[port.name]
        if library := library_of(tensor):
            _check_type("input", port, library.type_name(tensor))
            tensor = library.dense(tensor)
            return self._export(library_of(tensor), tensor)
        if not isinstance(tensor, np.ndarray | np.generic):
            raise refusal(
                f'input "{port.name}" is a {type(tensor).__name__}, and no array',
                f'make it one, as in numpy.asarray(value, "{port.dtype}")',
            )
        _check_type("input", port, str(tensor.dtype))
        return as_bits(np.asarray(tensor, order="C"))

    def _check_output(self, port: "Port", tensor: Any) -> None:
        if (library := library_of(tensor)) and library is not ANY_LIBRARY:
            _check_type("output", port, library.type_name(tensor))
            is_usable = library.is_dense(tensor)
        elif is_usable := isinstance(tensor, np.ndarray):
            _check_type("output", port, str(tensor.dtype))
            is_usable = tensor.flags.c_contiguous and tensor.flags.writeable
        if not is_usable:
            raise refusal(
                f'output "{port.name}" cannot be written to what is given for it',
                "give a contiguous, writable tensor of NumPy, PyTorch or CuPy",
            )

    def _place(self, port: "Port") -> Place:
        if port.name not in self._out:
            return self.leader.maker(port.dtype, self.gpu) if self.leader else None
        tensor = self._out[port.name]
        self._check_output(port, tensor)
        return tensor, self._export(library_of(tensor), tensor)
