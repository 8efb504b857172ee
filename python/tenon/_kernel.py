"""Operators that run a NumPy function."""

import inspect
import types
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._operator import FLOAT, INT, LIST, STRING, TENSOR, Attribute, Operator, for_host, to_attribute
from ._types import DTYPES, code_of, from_native, to_native

_ADD, _SUBTRACT, _MULTIPLY, _FLOOR_DIVIDE = 1, 2, 3, 4
_REQUIRED, _OPTIONAL = 1, 2
_KINDS: dict[object, int] = {float: FLOAT, int: INT, bool: INT, str: STRING, np.ndarray: TENSOR}

Operand: TypeAlias = "Size | int"


def _arithmetic(operation: int, is_reflected: bool = False) -> Callable[["Size", Operand], "Size"]:
    def apply(self: "Size", other: Operand) -> "Size":
        operands = self._handle, _handle_of(self._node, other)
        return Size(
            self._node, self._node.apply(operation, *operands[:: -1 if is_reflected else 1])
        )

    return apply


class Size:
    """A dynamic size within a shape rule. It takes `+`, `-`, `*` and `//`."""

    def __init__(self, node: _native.Inference, handle: int) -> None:
        self._node, self._handle = node, handle

    __add__ = __radd__ = _arithmetic(_ADD)
    __mul__ = __rmul__ = _arithmetic(_MULTIPLY)
    __sub__, __rsub__ = _arithmetic(_SUBTRACT), _arithmetic(_SUBTRACT, True)
    __floordiv__, __rfloordiv__ = _arithmetic(_FLOOR_DIVIDE), _arithmetic(_FLOOR_DIVIDE, True)

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a dynamic size cannot be compared while the engine is built")

    def __bool__(self) -> NoReturn:
        raise TypeError("a dynamic size has no truth value while the engine is built")


def _handle_of(node: _native.Inference, size: "Operand | None") -> int:
    if size is None:
        return node.unbounded()
    return size._handle if isinstance(size, Size) else node.constant(size.__index__())


@dataclass(frozen=True)
class TensorType:
    """What a shape rule is given for each input, and gives for each output. An output's size may be
    None, if it depends on data."""

    dtype: DTypeLike
    shape: Sequence[Size | int | None]


def _kind_of(annotation: object) -> int | None:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return _kind_of(next(it for it in arguments if it is not type(None)))
    if origin in (list, tuple, Sequence):
        kind = _KINDS.get(arguments[0])
        return None if kind in (None, TENSOR) else kind + LIST
    return _KINDS.get(origin or annotation)


def _rule_for(parameter: inspect.Parameter, function: Callable[..., Any]) -> tuple[int, Attribute]:
    annotation, default = parameter.annotation, parameter.default
    if isinstance(annotation, str):
        annotation = typing.get_type_hints(function)[parameter.name]
    kind = _kind_of(annotation)
    if kind is None and default is not None and default is not parameter.empty:
        kind = to_attribute(parameter.name, default)[1]
    if kind is None:
        raise TypeError(
            f'attribute "{parameter.name}" is of no known kind\n'
            "  give it a default, or annotate it as int, float, str, a list of one, or an array"
        )
    return _REQUIRED if default is parameter.empty else _OPTIONAL, (parameter.name, kind, [])


def _like_the_first(first: TensorType, *others: object, **attributes: object) -> TensorType:
    return first


class Kernel(Operator):
    def __init__(
        self, function: Callable[..., Any], name: str, version: int, outputs: Callable[..., Any]
    ) -> None:
        super().__init__(function, name, version)
        self._outputs = outputs
        self._rules = [_rule_for(parameter, function) for parameter in self._attributes]

    def _add_to(self, session: _native.Session) -> None:
        key = self._domain, self._name, self._version
        _native.add_kernel(session, self, *key, self._least, self._most, self._rules)

    @for_host
    def _infer(self, node: _native.Inference) -> None:
        def size(handle: int) -> Size | int:
            known = node.known(handle)
            return Size(node, handle) if known is None else known

        def type_of(index: int) -> TensorType | None:
            if (code := node.type(index)) == 0:
                return None
            shape = tuple(size(node.size(index, axis)) for axis in range(node.rank(index)))
            return TensorType(DTYPES[code], shape)

        inputs = [type_of(index) for index in range(node.input_count())]
        for output in self._apply(self._outputs, node, inputs):
            if not isinstance(output, TensorType):
                raise TypeError(f"its shape rule gives {output!r}, and no tenon.TensorType")
            shape = [_handle_of(node, size) for size in output.shape]
            node.output(code_of(output.dtype, "an output"), shape)

    @for_host
    def _run(self, call: _native.Call) -> None:
        given = [call.input(index) for index in range(call.input_count())]
        results = self._apply(self._function, call, [it and from_native(*it) for it in given])
        outputs = call.outputs()
        if len(results) != len(outputs):
            raise ValueError(f"it returns {len(results)} arrays, but declares {len(outputs)}")
        for index, (result, (code, shape)) in enumerate(zip(results, outputs, strict=True)):
            array = np.asarray(result)
            sizes = zip(shape, array.shape, strict=True)
            if array.ndim != len(shape) or any(want not in (-1, got) for want, got in sizes):
                raise ValueError(
                    f"it returns the shape {list(array.shape)} for output {index}, but declares "
                    f"{shape}: give the right one with outputs="
                )
            call.write(index, to_native(array.astype(DTYPES[code], casting="same_kind"), "it"))


def kernel(
    name: str, *, outputs: Callable[..., Any] = _like_the_first, version: int = 1
) -> Callable[[Callable[..., Any]], Operator]:
    """Defines "domain::Op", or "Op" in any domain, by a function of NumPy arrays, for prototyping.

    Its positional parameters are the node's inputs, and its keyword-only ones the attributes. It is
    called in each run, on copies, so the engine needs it when it is loaded. `outputs` has the same
    parameters, and maps the inputs' `TensorType`s to the outputs'. The default keeps the first.
    """
    return lambda function: Kernel(function, name, version, outputs)
