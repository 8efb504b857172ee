"""What differs between the array libraries whose tensors a run takes and gives.

None of them is imported here: whoever has one of its tensors has done that.
"""

import contextlib
import functools
import itertools
import operator
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ._errors import refusal
from ._types import DTYPES, Array, DType, name_of

Shape = tuple[int, ...]
# Gives a tensor's memory as the extension takes it, or None if the tensor will not do as it is.
Finder = Callable[[Any], Any]
# Gives a new tensor of that shape, and its address.
Maker = Callable[[Shape], tuple[Any, int]]
# Where an output goes: to a tensor and its memory, to a new tensor, or to a new NumPy array.
Place = tuple[Any, Any] | Maker | None

# DLPack's numbers for CUDA's device memory and its managed memory.
_ON_GPU = {2, 13}
# How DLPack spells CUDA's stream 0, and that there is no need to wait.
_DEFAULT_STREAM, _NO_STREAM = 1, -1


class Library:
    """Any that speaks DLPack. It cannot be asked for new tensors, so those are NumPy's."""

    def gpu_of(self, tensor: Any) -> int | None:
        kind, ordinal = tensor.__dlpack_device__()
        return int(ordinal) if kind in _ON_GPU else None

    def type_name(self, tensor: Any) -> str:
        return str(tensor.dtype).rpartition(".")[2]

    def has_memory(self, tensor: Any) -> bool:
        """Whether its elements lie somewhere, at regular strides."""
        return True

    def is_dense(self, tensor: Any) -> bool:
        """A library that cannot tell leaves it to the extension, which refuses what is not."""
        return True

    def dense(self, tensor: Any) -> Any:
        return tensor if self.gpu_of(tensor) is not None else self.to_numpy(tensor)

    def export(self, tensor: Any, stream: int | None) -> Any:
        """A capsule whose contents are ready for `stream`. None stands for the library's own."""
        if self.gpu_of(tensor) is None:
            return tensor.__dlpack__()
        return tensor.__dlpack__(stream=_NO_STREAM if stream is None else stream or _DEFAULT_STREAM)

    def to_numpy(self, tensor: Any) -> Array:
        return np.asarray(
            np.from_dlpack(tensor) if self.gpu_of(tensor) is None else tensor, order="C"
        )

    def stream_getter(self, gpu: int) -> Callable[[], int]:
        """It tells the current stream there."""
        return lambda: 0

    def on_gpu(self, gpu: int) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def gpu_getter(self) -> Callable[[], int | None]:
        """It tells the current GPU."""
        return lambda: None

    def maker(self, dtype: DType, gpu: int | None) -> Maker | None:
        """For new tensors. A GPU must be the current one when they are made."""
        return None

    def finder(self, dtype: DType, gpu: int | None) -> Finder:
        """It takes dense tensors of the library's own, of that type and on that device."""
        return lambda tensor: None

    def watcher(self, tensors: list[Any]) -> Callable[[], tuple[list[Any], ...]]:
        """If the library can move a tensor's elements, it tells where they lie now, in lists that
        have an item for each tensor."""
        return tuple


@functools.lru_cache(1024)
def _dense_strides(shape: Shape) -> Shape:
    products = itertools.accumulate((max(size, 1) for size in shape[::-1]), operator.mul, initial=1)
    return tuple(products)[-2::-1]


@functools.cache
def _torch_device(gpu: int | None) -> Any:
    return sys.modules["torch"].device("cpu" if gpu is None else f"cuda:{gpu}")


def _shortcut(name: str) -> Callable[..., Any] | None:
    """A function that PyTorch's own compiler calls, at a small part of a public one's cost."""
    try:
        function: Callable[..., Any] = operator.attrgetter(name)(sys.modules["torch"]._C)
    except AttributeError:
        return None
    return function


class Torch(Library):
    def gpu_of(self, tensor: Any) -> int | None:
        return int(tensor.get_device()) if tensor.is_cuda else None

    def has_memory(self, tensor: Any) -> bool:
        if tensor.layout is not sys.modules["torch"].strided or tensor.is_nested or tensor.is_meta:
            return False
        try:
            return tensor.numel() == 0 or bool(tensor.untyped_storage().data_ptr())
        except RuntimeError:
            return False

    def is_dense(self, tensor: Any) -> bool:
        return bool(tensor.is_contiguous()) and not tensor.is_neg()

    def dense(self, tensor: Any) -> Any:
        return tensor if self.is_dense(tensor) else tensor.resolve_neg().contiguous()

    def export(self, tensor: Any, stream: int | None) -> Any:
        if stream is None or not tensor.is_cuda:
            return sys.modules["torch"].to_dlpack(tensor)
        return super().export(tensor.detach(), stream)

    def to_numpy(self, tensor: Any) -> Array:
        dtypes = {dtype.name: dtype for dtype in DTYPES.values()}
        flat = self.dense(tensor.detach()).cpu().reshape(-1)
        bits: Array = flat.view(sys.modules["torch"].uint8).numpy()
        return bits.view(dtypes.get(name := self.type_name(tensor), name)).reshape(tensor.shape)

    def stream_getter(self, gpu: int) -> Callable[[], int]:
        torch = sys.modules["torch"]
        if raw := _shortcut("_cuda_getCurrentRawStream"):
            return functools.partial(raw, gpu)
        return lambda: torch.cuda.current_stream(gpu).cuda_stream

    def on_gpu(self, gpu: int) -> AbstractContextManager[object]:
        guard: AbstractContextManager[object] = sys.modules["torch"].cuda.device(gpu)
        return guard

    def gpu_getter(self) -> Callable[[], int]:
        return _shortcut("_cuda_getDevice") or sys.modules["torch"].cuda.current_device

    def maker(self, dtype: DType, gpu: int | None) -> Maker:
        torch = sys.modules["torch"]
        own_type = getattr(torch, dtype.name, None)

        def public(shape: Shape, strides: Shape, own_type: Any) -> Any:
            return torch.empty(shape, dtype=own_type, device=_torch_device(gpu))

        empty = _shortcut(f"_dynamo.guards._empty_strided_{_torch_device(gpu).type}") or public

        def make(shape: Shape) -> tuple[Any, int]:
            if own_type is None:
                raise refusal(
                    f"an output has type {dtype}, which this PyTorch lacks",
                    "give the inputs as NumPy arrays, or give that output's array in `out`",
                )
            tensor = empty(shape, _dense_strides(shape), own_type)
            return tensor, tensor.data_ptr()

        return make

    def finder(self, dtype: DType, gpu: int | None) -> Finder:
        torch = sys.modules["torch"]
        kind, own_type, device = torch.Tensor, getattr(torch, dtype.name, None), _torch_device(gpu)

        def find(tensor: Any) -> Any:
            try:
                suits = (
                    type(tensor) is kind
                    and tensor.dtype is own_type
                    and tensor.device == device
                    and tensor.is_contiguous()
                    and not tensor.is_neg()
                    and (address := tensor.data_ptr())
                    and (not tensor.storage_offset() or self.has_memory(tensor))
                )
                return (address, tensor.shape, tensor.nbytes) if suits else None
            except RuntimeError:  # It is sparse, nested or the like.
                return None

        return find

    def watcher(self, tensors: list[Any]) -> Callable[[], tuple[list[Any], ...]]:
        kind = sys.modules["torch"].Tensor
        address, size, is_dense = kind.data_ptr, operator.attrgetter("nbytes"), kind.is_contiguous
        return lambda: (
            list(map(address, tensors)),
            list(map(size, tensors)),
            list(map(is_dense, tensors)),
        )


class CuPy(Library):
    def gpu_of(self, tensor: Any) -> int:
        return int(tensor.device.id)

    def is_dense(self, tensor: Any) -> bool:
        return bool(tensor.flags.c_contiguous)

    def type_name(self, tensor: Any) -> str:
        return name_of(tensor.dtype)

    def dense(self, tensor: Any) -> Any:
        return tensor if self.is_dense(tensor) else tensor.copy(order="C")

    def to_numpy(self, tensor: Any) -> Array:
        return np.asarray(tensor.get())

    def stream_getter(self, gpu: int) -> Callable[[], int]:
        current = sys.modules["cupy"].cuda.get_current_stream
        return lambda: current().ptr

    def on_gpu(self, gpu: int) -> AbstractContextManager[object]:
        guard: AbstractContextManager[object] = sys.modules["cupy"].cuda.Device(gpu)
        return guard

    def gpu_getter(self) -> Callable[[], int]:
        getter: Callable[[], int] = sys.modules["cupy"].cuda.get_device_id
        return getter

    def maker(self, dtype: DType, gpu: int | None) -> Maker:
        kind = sys.modules["cupy"].ndarray

        def make(shape: Shape) -> tuple[Any, int]:
            tensor = kind(shape, dtype)
            return tensor, tensor.data.ptr

        return make

    def finder(self, dtype: DType, gpu: int | None) -> Finder:
        kind = sys.modules["cupy"].ndarray

        def find(tensor: Any) -> Any:
            suits = (
                type(tensor) is kind
                and tensor.dtype == dtype
                and tensor.data.device_id == gpu
                and tensor.flags.c_contiguous
            )
            return (tensor.data.ptr, tensor.shape, tensor.nbytes) if suits else None

        return find


_KNOWN = (("torch", "Tensor", Torch()), ("cupy", "ndarray", CuPy()))
ANY_LIBRARY = Library()


@functools.lru_cache
def _library_of_type(kind: type) -> Library | None:
    if issubclass(kind, np.ndarray | np.generic):
        return None
    for module, name, library in _KNOWN:
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return library
    return ANY_LIBRARY


def library_of(value: object) -> Library | None:
    """None for NumPy's own, and for what is no tensor at all."""
    library = _library_of_type(type(value))  # type: ignore[arg-type]
    is_foreign = library is ANY_LIBRARY
    return None if is_foreign and not hasattr(value, "__dlpack__") else library


def on_host(value: object) -> Array:
    """A tensor of any library, or nested lists, as an array."""
    library = library_of(value)
    return np.asarray(value) if library is None else library.to_numpy(value)
