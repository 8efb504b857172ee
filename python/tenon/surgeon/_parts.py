"""The nodes and the tensors of a graph. Each change keeps both ends of an edge in step."""

from collections.abc import Iterable, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike

from .._errors import refusal
from .._types import Array, DType, code_of
from ._protos import Attributes, array_of, assign, captured_names, copied, rename_captured

if TYPE_CHECKING:
    from ._graph import Graph

# An axis is a size, a name, or None.
Shape: TypeAlias = Sequence[int | str | None]
# An array becomes a constant, and None leaves an optional input out.
Operand: TypeAlias = "Tensor | Array | np.generic | None"


class Tensor:
    """An input, a constant, or a node's output. Its type and shape are those that are declared."""

    def __init__(self, graph: "Graph", name: str) -> None:
        self._graph, self._name = graph, name
        self._declared: onnx.ValueInfoProto | None = None
        self._producer: Node | None = None
        self._readers: dict[Node, None] = {}

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        if name != self._name:
            self._graph._claim(name, self)
            del self._graph._tensors[self._name]
            self._name = name

    @property
    def producer(self) -> "Node | None":
        return self._producer

    @property
    def consumers(self) -> tuple["Node", ...]:
        """With the nodes whose subgraphs read it."""
        return tuple(self._readers)

    @property
    def dtype(self) -> DType | None:
        stored = self._graph._constants.get(self)
        code = self._declared.type.tensor_type.elem_type if self._declared else 0
        code = stored.data_type if isinstance(stored, onnx.TensorProto) else code
        return onnx.helper.tensor_dtype_to_np_dtype(code) if code else None

    @dtype.setter
    def dtype(self, dtype: DTypeLike) -> None:
        self._declare().elem_type = code_of(dtype, f'tensor "{self._name}"')

    @property
    def shape(self) -> Shape | None:
        if (stored := self._graph._constants.get(self)) is not None:
            return tuple(stored.dims)
        if self._declared is None or not self._declared.type.tensor_type.HasField("shape"):
            return None
        axes = self._declared.type.tensor_type.shape.dim
        return tuple(
            it.dim_value if it.HasField("dim_value") else it.dim_param or None for it in axes
        )

    @shape.setter
    def shape(self, shape: Shape | None) -> None:
        made = onnx.helper.make_tensor_type_proto(0, shape).tensor_type
        self._declare().ClearField("shape")
        if shape is not None:
            self._declare().shape.CopyFrom(made.shape)

    @property
    def value(self) -> Array | None:
        """Of an initializer, and read-only. Assigning one makes an input a constant."""
        stored = self._graph._constants.get(self)
        if isinstance(stored, onnx.SparseTensorProto):
            raise refusal(f'constant "{self._name}" is sparse', "read it from Graph.to_onnx()")
        return None if stored is None else array_of(stored, self._graph._origin)

    @value.setter
    def value(self, value: ArrayLike) -> None:
        if self._producer is not None:
            raise refusal(f'{self._producer} computes "{self._name}"', "remove that node first")
        self._graph._constants[self] = onnx.numpy_helper.from_array(np.asarray(value))
        self._declared = None
        self._graph.inputs[:] = [port for port in self._graph.inputs if port is not self]

    def replace_uses(self, other: "Tensor") -> None:
        """Has all consumers read `other`, and puts that in its place among the graph's outputs.

        The nodes that `other` is computed from are left alone, so that they can be put in between.
        """
        self._graph._require_own(other)
        upstream = _ancestors(other)
        for node in self.consumers:
            if node not in upstream:
                node._rewire(
                    [other if it is self else it for it in node.inputs],
                    {name: other if it is self else it for name, it in node._captured.items()},
                )
        outputs = self._graph.outputs
        if self in outputs and other._declared is None and self._declared is not None:
            other._declared = copied(self._declared)
        outputs[:] = [other if port is self else port for port in outputs]

    def __repr__(self) -> str:
        return f'<tensor "{self._name}">'

    def _declare(self) -> onnx.TypeProto.Tensor:
        if self in self._graph._constants:
            raise refusal(f'"{self._name}" is a constant', "assign its value instead")
        if self._declared is None:
            self._declared = onnx.ValueInfoProto()
        self._graph._annotated[self] = None
        return self._declared.type.tensor_type

    def _to_onnx(self) -> onnx.ValueInfoProto:
        port = copied(self._declared or onnx.ValueInfoProto())
        stored = self._graph._constants.get(self)
        if self._declared is None and isinstance(stored, onnx.TensorProto):
            port.type.CopyFrom(onnx.helper.make_tensor_type_proto(stored.data_type, stored.dims))
        port.name = self._name
        return port


def _ancestors(tensor: Tensor) -> set["Node"]:
    found: set[Node] = set()
    pending = [tensor]
    while pending:
        if (node := pending.pop().producer) and node not in found:
            found.add(node)
            pending += node._read()
    return found


class Node:
    """Assign to any of its properties. `inputs` and `outputs` are tuples, to be assigned whole."""

    def __init__(self, graph: "Graph", proto: onnx.NodeProto) -> None:
        self._graph, self._proto = graph, proto
        self._inputs: tuple[Tensor | None, ...] = ()
        self._outputs: tuple[Tensor | None, ...] = ()
        # By the names that its subgraphs have for them.
        self._captured: dict[str, Tensor] = {}

    @property
    def name(self) -> str:
        return self._proto.name

    @name.setter
    def name(self, name: str) -> None:
        self._proto.name = name

    @property
    def op(self) -> str:
        """As in "Relu" or "domain::Op". A new domain is imported in version 1."""
        is_standard = self._proto.domain in ("", "ai.onnx")
        return (
            self._proto.op_type if is_standard else f"{self._proto.domain}::{self._proto.op_type}"
        )

    @op.setter
    def op(self, op: str) -> None:
        self._proto.domain, _, self._proto.op_type = op.rpartition("::")
        if self._proto.domain not in ("", "ai.onnx"):
            self._graph.opsets.setdefault(self._proto.domain, 1)

    @property
    def attributes(self) -> MutableMapping[str, Any]:
        return _NodeAttributes(self)

    @property
    def inputs(self) -> Sequence[Any]:
        """Tensors, and None for an optional one that is left out."""
        return self._inputs

    @inputs.setter
    def inputs(self, inputs: Iterable[Operand]) -> None:
        self._rewire([self._graph._operand(it) for it in inputs], self._captured)

    @property
    def outputs(self) -> Sequence[Any]:
        return self._outputs

    @outputs.setter
    def outputs(self, outputs: Iterable[Tensor | str | None]) -> None:
        """A string names a new tensor."""
        tensors = [self._graph._result(it, self) for it in outputs]
        for tensor in filter(None, self._outputs):
            tensor._producer = None
        self._outputs = tuple(tensors)
        for tensor in filter(None, tensors):
            tensor._producer = self

    def __repr__(self) -> str:
        return f'<{self.op} node "{self.name}">'

    def _read(self) -> list[Tensor]:
        return [*filter(None, self._inputs), *self._captured.values()]

    def _rewire(self, inputs: Sequence[Tensor | None], captured: dict[str, Tensor]) -> None:
        for tensor in self._read():
            tensor._readers.pop(self, None)
        self._inputs, self._captured = tuple(inputs), captured
        for tensor in self._read():
            tensor._readers[self] = None

    def _capture(self) -> None:
        names = sorted(captured_names(self._proto))
        self._rewire(self._inputs, {name: self._graph._named(name) for name in names})

    def _update_proto(self) -> onnx.NodeProto:
        assign(self._proto.input, [it.name if it else "" for it in self._inputs])
        assign(self._proto.output, [it.name if it else "" for it in self._outputs])
        if any(name != it.name for name, it in self._captured.items()):
            rename_captured(self._proto, {name: it.name for name, it in self._captured.items()})
            self._capture()
        return self._proto


class _NodeAttributes(Attributes):
    """A subgraph may read other tensors once it is replaced."""

    def __init__(self, node: Node) -> None:
        super().__init__(node._update_proto(), node._graph._origin)
        self._owner = node

    def __setitem__(self, name: str, value: Any) -> None:
        self._owner._update_proto()
        super().__setitem__(name, value)
        self._owner._capture()

    def __delitem__(self, name: str) -> None:
        self._owner._update_proto()
        super().__delitem__(name)
        self._owner._capture()
