"""What formulas and kernels share: a function of a node's inputs and attributes."""

import abc
import functools
import inspect
import numbers
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any, TypeVar

import numpy as np

from . import _native
from ._errors import describe_failure, refusal
from ._types import from_native, to_native

# ONNX's numbers for the kinds of attribute. That of a list is LIST more than that of its entries.
FLOAT, INT, STRING, TENSOR, LIST = 1, 2, 3, 4, 5

Attribute = tuple[str, int, list[Any]]
Table = TypeVar("Table")
Self = TypeVar("Self")


def to_attribute(name: str, value: object) -> Attribute:
    if isinstance(value, np.ndarray):
        return name, TENSOR, [to_native(value, f'attribute "{name}"')]
    values, more = as_list(value), LIST if isinstance(value, list | tuple) else 0
    for kind, family, plain in (
        (INT, numbers.Integral, int),
        (FLOAT, numbers.Real, float),
        (STRING, str, str),
    ):
        if all(isinstance(entry, family) for entry in values):
            return name, kind + more, [plain(entry) for entry in values]
    raise TypeError(
        f'attribute "{name}" is {value!r}\n  give a number, a string, a list of either, or an array'
    )


def for_host(method: Callable[[Self, Table], None]) -> Callable[[Self, Table], str | None]:
    """No exception may pass through the host, which takes a message instead."""

    def guarded(self: Self, table: Table) -> str | None:
        try:
            method(self, table)
        except BaseException as error:
            return describe_failure(error)
        return None

    return guarded


def as_list(results: object) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


class Operator(abc.ABC):
    """What `tenon.formula` and `tenon.kernel` make of a function, for `plugins=` to take.

    Calling it calls the function.
    """

    def __init__(self, function: Callable[..., Any], name: str, version: int) -> None:
        functools.update_wrapper(self, function)
        self._function, self._version = function, version
        self._domain, separator, self._name = name.rpartition("::")
        self._domain = self._domain if separator else "*"
        self._label = f"<Python: {getattr(function, '__name__', name)}>"
        if not self._name.strip():
            raise refusal(f'"{name}" is not the name of an operator', "write OP or DOMAIN::OP")

        parameters = inspect.signature(function).parameters.values()
        if any(it.kind is Parameter.VAR_KEYWORD for it in parameters):
            raise TypeError(f"{name} takes **keywords\n  name each attribute, after a *")
        self._attributes = [it for it in parameters if it.kind is Parameter.KEYWORD_ONLY]
        self._inputs = [it for it in parameters if it.kind <= Parameter.POSITIONAL_OR_KEYWORD]
        for it in self._inputs:
            if it.default is not None and it.default is not Parameter.empty:
                raise TypeError(
                    f'input "{it.name}" of {name} has a default\n'
                    "  put attributes after a *, and give an optional input the default None"
                )
        self._least = sum(it.default is Parameter.empty for it in self._inputs)
        takes_more = any(it.kind is Parameter.VAR_POSITIONAL for it in parameters)
        self._most = None if takes_more else len(self._inputs)

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        return self._function(*inputs, **attributes)

    def __repr__(self) -> str:
        return f"<tenon.Operator {self._domain}::{self._name}, version {self._version}>"

    @abc.abstractmethod
    def _add_to(self, session: _native.Session) -> None: ...

    def _apply(
        self, function: Callable[..., Any], node: "_native._Table", inputs: Sequence[object]
    ) -> list[Any]:
        """Calls `function`, whose parameters are those of the operator's own."""
        for it, given in zip(self._inputs[: self._least], inputs, strict=False):
            if given is None:
                raise ValueError(f'input "{it.name}" is left out')
        attributes = {}
        for it in self._attributes:
            if found := node.attribute(it.name):
                kind, values = found
                value = values if kind > LIST else values[0]
                attributes[it.name] = from_native(*value) if kind == TENSOR else value
            elif it.default is Parameter.empty:
                raise ValueError(f'the node has no attribute "{it.name}"')
            else:
                attributes[it.name] = it.default
        return as_list(function(*inputs, **attributes))
