"""Element types by their numbers in ONNX, and host tensors as the extension passes them."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import refusal

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

_NUMPY = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
_EXTENDED = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
}
DTYPES: dict[int, DType] = {code: np.dtype(name) for code, name in _NUMPY.items()} | {
    code: np.dtype(getattr(ml_dtypes, name)) for code, name in _EXTENDED.items()
}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


def code_of(dtype: DTypeLike, owner: str) -> int:
    if (code := _CODES.get(np.dtype(dtype))) is None:
        raise refusal(f"{owner} has type {np.dtype(dtype)}", "convert it to a numeric type of ONNX")
    return code


@functools.cache
def name_of(dtype: DType) -> str:
    """NumPy takes microseconds to work it out."""
    return dtype.name


def is_extended(dtype: DType) -> bool:
    """Whether it is one of ml_dtypes, which neither DLPack nor a buffer can carry out of NumPy."""
    return dtype.isbuiltin == 2


def as_bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}") if is_extended(array.dtype) else array


def to_native(array: Array, owner: str) -> tuple[int, Array]:
    return code_of(array.dtype, owner), as_bits(np.asarray(array, order="C"))


def from_native(code: int, shape: Sequence[int], data: bytearray) -> Array:
    return np.frombuffer(data, DTYPES[code]).reshape(shape)
