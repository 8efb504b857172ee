"""Operators that are defined in terms of ONNX's own."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, overload

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._operator import Operator, for_host, to_attribute
from ._types import DTYPES, DType, code_of, to_native

_UFUNCS = {
    "absolute": "Abs",
    "add": "Add",
    "arccos": "Acos",
    "arcsin": "Asin",
    "arctan": "Atan",
    "ceil": "Ceil",
    "cos": "Cos",
    "cosh": "Cosh",
    "divide": "Div",
    "equal": "Equal",
    "exp": "Exp",
    "floor": "Floor",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "isinf": "IsInf",
    "isnan": "IsNaN",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "log": "Log",
    "logical_and": "And",
    "logical_not": "Not",
    "logical_or": "Or",
    "logical_xor": "Xor",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "rint": "Round",
    "sign": "Sign",
    "sin": "Sin",
    "sinh": "Sinh",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tan": "Tan",
    "tanh": "Tanh",
}
# Each has a form for booleans, and one for integers.
_LOGICAL = {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor", "invert": "Not"}


def _no_such(function: str) -> TypeError:
    return TypeError(f"a formula has no numpy.{function}: name an ONNX operator with tenon.op")


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """A tensor within a formula. It takes arithmetic, NumPy's elementwise functions, `numpy.clip`,
    `numpy.where` and `tenon.op`, and each adds an ONNX node."""

    def __init__(self, node: _native.Expansion, handle: int) -> None:
        self._node, self._handle = node, handle

    @property
    def dtype(self) -> DType:
        return DTYPES[self._node.type(self._handle)]

    @property
    def ndim(self) -> int:
        return self._node.rank(self._handle)

    @property
    def shape(self) -> tuple[int | None, ...]:
        """None for a size that is known only at run time, which the Shape operator gives."""
        sizes = (self._node.size(self._handle, axis) for axis in range(self.ndim))
        return tuple(None if size < 0 else size for size in sizes)

    def astype(self, dtype: DTypeLike) -> "Value":
        return op("Cast", self, to=code_of(dtype, "the result of astype"))

    def __repr__(self) -> str:
        return f"<tenon.Value {self.dtype}{list(self.shape)}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("a tensor has no truth value while its engine is built: use numpy.where")

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("a tensor has no contents while its engine is built: use tenon.kernel")

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> "Value":
        name = ufunc.__name__
        if options.get("out", (None,))[0] is self:
            raise TypeError("a value cannot be changed in place: write x = x + y for x += y")
        if method != "__call__" or options:
            raise _no_such(f"{name}.{method}" if not options else f"{name} with keywords")
        if name in _LOGICAL:
            return op(("" if self.dtype == bool else "Bitwise") + _LOGICAL[name], *inputs)
        if name == "not_equal":
            return op("Not", op("Equal", *inputs))
        if name not in _UFUNCS:
            raise _no_such(name)
        return op(_UFUNCS[name], *inputs)

    def __array_function__(
        self, function: Callable[..., Any], types: object, inputs: Sequence[Any], options: object
    ) -> "Value":
        if options or len(inputs) != 3 or function not in (np.clip, np.where):
            raise _no_such(function.__name__)
        if function is np.where:
            return op("Where", *inputs)
        result: Value = inputs[0]
        for name, bound in zip(("Max", "Min"), inputs[1:], strict=True):
            result = result if bound is None else op(name, result, bound)
        return result


def _handle_of(node: _native.Expansion, given: object, beside: DType | None) -> int:
    if given is None:
        return 0
    if isinstance(given, Value):
        if given._node is not node:
            raise TypeError("a value is used outside the call of the formula that it belongs to")
        return given._handle
    constant = to_native(np.asarray(given), f"the constant {given!r}")
    is_typed = isinstance(given, np.ndarray | np.generic | bool)
    if is_typed or (np.ndim(constant[1]) > 0 and constant[1].dtype.kind == "i"):
        return node.constant(constant, constant[0])
    if isinstance(given, list | tuple) and not given:
        return node.constant(constant, code_of(np.int64, "a list"))
    if beside is None:
        raise TypeError(f"nothing gives {given!r} a type: write it as in numpy.float32({given!r})")
    return node.constant(constant, code_of(beside, "a value"))


@overload
def op(name: str, /, *inputs: object, outputs: None = None, **attributes: object) -> Value: ...
@overload
def op(name: str, /, *inputs: object, outputs: int, **attributes: object) -> list[Value]: ...
def op(
    name: str, /, *inputs: object, outputs: int | None = None, **attributes: object
) -> Value | list[Value]:
    """Applies a standard operator within a formula, or a plugin's as "domain::Name".

    A number takes the type of the values beside it, a list of integers is int64, an array keeps its
    type, and None leaves an input out. With `outputs`, it gives a list of that many.
    """
    values = [value for value in inputs if isinstance(value, Value)]
    if not values:
        raise TypeError(f"{name} is given no value of a formula")
    node = values[0]._node
    typed = [it.dtype for it in inputs if isinstance(it, Value | np.ndarray | np.generic)]
    beside = next((dtype for dtype in typed if dtype.kind != "b"), None)
    handles = [_handle_of(node, given, beside) for given in inputs]
    settings = [to_attribute(*attribute) for attribute in attributes.items()]
    made = [Value(node, it) for it in node.emit(name, handles, settings, outputs or 1)]
    return made[0] if outputs is None else made


class Formula(Operator):
    def __init__(self, function: Callable[..., Any], name: str, version: int, opset: int) -> None:
        super().__init__(function, name, version)
        self._opset = opset

    def _add_to(self, session: _native.Session) -> None:
        key = self._domain, self._name, self._version
        _native.add_formula(session, self, *key, self._least, self._most, self._opset)

    @for_host
    def _expand(self, node: _native.Expansion) -> None:
        inputs = [Value(node, handle) if handle else None for handle in node.inputs()]
        results = self._apply(self._function, node, inputs)
        if not all(isinstance(it, Value | np.ndarray) for it in results):
            raise TypeError(f"it returns {results!r}: a formula returns a value, or several")
        node.finish([_handle_of(node, result, None) for result in results])


def formula(
    name: str, *, version: int = 1, opset: int = 21
) -> Callable[[Callable[..., Any]], Operator]:
    """Defines "domain::Op", or "Op" in any domain, by a function of `Value`s.

    Its positional parameters are the node's inputs, and its keyword-only ones the attributes. It is
    called while an engine is built, so it fuses, and the engine needs no Python. `opset` is the one
    in which the operators that it names are read.
    """
    return lambda function: Formula(function, name, version, opset)
