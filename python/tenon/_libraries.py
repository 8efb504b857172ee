"""What differs between the array libraries whose tensors a run takes and gives.

None of them is imported here: whoever has one of its tensors has done that.
"""

import contextlib
import functools
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ._types import DTYPES, Array, DType, name_of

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

    def stream(self, gpu: int) -> int | None:
        """The current one, if the library has such a thing."""
        return None

    def on_gpu(self, gpu: int) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def empty(self, shape: Sequence[int], dtype: DType, gpu: int | None) -> Any:
        return None

    def as_it_is(self, tensor: Any, dtype: DType, gpu: int | None) -> Any:
        """A capsule for the library's own stream, if the tensor is a dense one of the library's, of
        that type and on that device, and that is the current one. Otherwise None."""
        return None


@functools.cache
def _torch_type(dtype: DType) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


@functools.cache
def _torch_device(gpu: int | None) -> Any:
    return sys.modules["torch"].device("cpu" if gpu is None else f"cuda:{gpu}")


class Torch(Library):
    def gpu_of(self, tensor: Any) -> int | None:
        return int(tensor.get_device()) if tensor.is_cuda else None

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

    def stream(self, gpu: int) -> int:
        torch = sys.modules["torch"]
        # What PyTorch's own compiler calls, at a small part of the cost.
        if raw := getattr(torch._C, "_cuda_getCurrentRawStream", None):
            return int(raw(gpu))
        return int(torch.cuda.current_stream(gpu).cuda_stream)

    def on_gpu(self, gpu: int) -> AbstractContextManager[object]:
        guard: AbstractContextManager[object] = sys.modules["torch"].cuda.device(gpu)
        return guard

    def empty(self, shape: Sequence[int], dtype: DType, gpu: int | None) -> Any:
        make = sys.modules["torch"].empty
        return make(shape, dtype=_torch_type(dtype), device=_torch_device(gpu))

    def as_it_is(self, tensor: Any, dtype: DType, gpu: int | None) -> Any:
        torch = sys.modules["torch"]
        suits = (
            type(tensor) is torch.Tensor
            and tensor.dtype is _torch_type(dtype)
            and tensor.device == _torch_device(gpu)
            and (gpu is None or gpu == torch.cuda.current_device())
            and self.is_dense(tensor)
        )
        return torch.to_dlpack(tensor) if suits else None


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

    def stream(self, gpu: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream().ptr)

    def on_gpu(self, gpu: int) -> AbstractContextManager[object]:
        guard: AbstractContextManager[object] = sys.modules["cupy"].cuda.Device(gpu)
        return guard

    def empty(self, shape: Sequence[int], dtype: DType, gpu: int | None) -> Any:
        return sys.modules["cupy"].empty(shape, dtype)

    def as_it_is(self, tensor: Any, dtype: DType, gpu: int | None) -> Any:
        cupy = sys.modules["cupy"]
        suits = (
            type(tensor) is cupy.ndarray
            and tensor.dtype == dtype
            and tensor.device.id == gpu == cupy.cuda.get_device_id()
            and self.is_dense(tensor)
        )
        return tensor.__dlpack__(stream=_NO_STREAM) if suits else None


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
