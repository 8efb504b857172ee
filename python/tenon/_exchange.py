"""Checks the tensors of a run, and hands them to the extension."""

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._errors import refusal
from ._libraries import ANY_LIBRARY, Library, Place, Shape, library_of
from ._types import as_bits, name_of

if TYPE_CHECKING:
    from ._engine import Engine, Port


def _check_type(role: str, port: "Port", given: str) -> None:
    if given != name_of(port.dtype):
        raise refusal(
            f'{role} "{port.name}" has type {given}, but the model has {port.dtype}',
            f"convert it to {port.dtype}",
        )


def place_in(name: str, tensor: Any, memory: Any) -> Place:
    """For an output whose tensor the caller gives."""

    def place(shape: Shape) -> tuple[Any, Any]:
        if tensor.shape != shape:
            raise refusal(
                f'output "{name}" has shape {list(shape)}, but its tensor has {list(tensor.shape)}',
                "give one of that shape, or leave it out",
            )
        return tensor, memory

    return place


class Exchange:
    """One run. The first library with a tensor on the GPU, or else the first at all, leads: the run
    is on its stream, and it makes the outputs."""

    def __init__(self, engine: "Engine", inputs: Mapping[str, Any], out: Mapping[str, Any]) -> None:
        self._engine, self._inputs, self._out = engine, inputs, out
        self._check_names()
        self._places: set[tuple[Library, int | None]] = set()
        self._leader: Library | None = None
        self._gpu: int | None = None
        self._stream: int | None = None
        for role, tensors in (("input", inputs), ("output", out)):
            for name, tensor in tensors.items():
                if library := library_of(tensor):
                    self._admit(f'{role} "{name}"', library, tensor)

    def run(self, context: _native.Context, waits: bool) -> dict[str, Any]:
        leader, gpu = self._leader, self._gpu
        with leader.on_gpu(gpu) if leader and gpu is not None else contextlib.nullcontext():
            if leader and gpu is not None:
                self._stream = leader.stream_getter(gpu)()
            inputs = [self._input(port) for port in self._engine.inputs]
            places = [self._place(port) for port in self._engine.outputs]
            # Only the stream's own library knows to leave memory alone until the stream is done.
            is_ordered = self._places == {(leader, gpu)} and leader is not ANY_LIBRARY
            waits = (
                waits or not is_ordered or any(library_of(t) is None for t in self._out.values())
            )
            return context.run(inputs, places, self._stream, waits)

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
        if self._leader is None or (self._gpu is None and gpu is not None):
            self._leader, self._gpu = library, gpu

    def _export(self, library: Library | None, tensor: Any) -> Any:
        if library is None:
            return as_bits(tensor)
        is_own = library is self._leader and library is not ANY_LIBRARY
        return library.export(tensor, None if is_own else self._stream)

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

    def _place(self, port: "Port") -> Place | None:
        if port.name not in self._out:
            return self._leader.maker(port.dtype, self._gpu) if self._leader else None
        tensor = self._out[port.name]
        self._check_output(port, tensor)
        return place_in(port.name, tensor, self._export(library_of(tensor), tensor))
