"""The common run, in which there is nothing to convert or to explain, at the least cost.

All else, and all that is wrong, is left to `Exchange`.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._libraries import Finder, Library, Place
from ._types import DType, as_bits, is_extended

if TYPE_CHECKING:
    from ._engine import Engine


def _array_finder(dtype: DType, is_written: bool) -> Finder:
    is_plain, kind = not is_extended(dtype), np.ndarray

    def find(array: Any) -> Any:
        if type(array) is not kind or array.dtype != dtype:
            return None
        flags = array.flags
        if not flags.c_contiguous or (is_written and not flags.writeable):
            return None
        return array if is_plain else as_bits(array)

    return find


class Direct:
    """For tensors that are all NumPy's, or all one library's and on the engine's device."""

    def __init__(self, engine: "Engine", library: Library | None) -> None:
        ordinal = engine.device.partition(":")[2]
        gpu = int(ordinal) if library and ordinal else None

        def finder(dtype: DType, is_written: bool) -> Finder:
            return library.finder(dtype, gpu) if library else _array_finder(dtype, is_written)

        self._gpu = gpu
        if library and gpu is not None:
            self._current_gpu, self._stream = library.gpu_getter(), library.stream_getter(gpu)
        self._inputs = [(port.name, finder(port.dtype, False)) for port in engine.inputs]
        self._outputs = {
            port.name: (index, finder(port.dtype, True))
            for index, port in enumerate(engine.outputs)
        }
        self._makers: list[Place] = [
            library.maker(port.dtype, gpu) if library else None for port in engine.outputs
        ]

    def run(
        self,
        context: _native.Context,
        inputs: dict[str, Any],
        out: Mapping[str, Any] | None,
        waits: bool,
    ) -> dict[str, Any] | None:
        """Gives None, and has done nothing, if this is not such a run."""
        if len(inputs) != len(self._inputs):
            return None
        # An address does not keep its tensor, which another thread could take from the dict.
        inputs = inputs.copy()
        memories = []
        for name, find in self._inputs:
            if (memory := find(inputs.get(name))) is None:
                return None
            memories.append(memory)
        places = self._makers
        if out:
            places = places.copy()
            for name, tensor in out.items():
                output = self._outputs.get(name)
                if output is None or (memory := output[1](tensor)) is None:
                    return None
                places[output[0]] = tensor, memory
        if self._gpu is None:
            return context.run(memories, places, None, True)
        if self._current_gpu() != self._gpu:
            return None
        return context.run(memories, places, self._stream(), waits)
