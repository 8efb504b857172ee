"""An ONNX model whose main graph can be edited."""

import difflib
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike

from .. import _native
from .._errors import InputError, refusal
from .._models import Model, editable
from .._session import FilePath
from ._parts import Node, Operand, Shape, Tensor
from ._protos import copied, inner_names

_OPSET = 21


def _unknown(kind: str, name: str, names: Iterable[str]) -> InputError:
    near = difflib.get_close_matches(name, list(names), 1)
    remedy = f'did you mean "{near[0]}"?' if near else "Graph.nodes lists all that it has"
    return refusal(f'the graph has no {kind} named "{name}"', remedy)


class Graph:
    """A copy of a model, or with none an empty one. It can be given wherever a model can.

    What is not edited is kept: metadata, functions, subgraphs, and external data where it lies.
    """

    inputs: list[Tensor]
    outputs: list[Tensor]
    opsets: dict[str, int]
    """The version of each domain. That of the standard operators is ""."""

    def __init__(self, model: "Model | None" = None) -> None:
        if model is None:
            opsets = [onnx.helper.make_opsetid("", _OPSET)]
            empty = onnx.helper.make_graph([], "graph", [], [])
            model = onnx.helper.make_model_gen_version(empty, opset_imports=opsets)
        self._read(*editable(model))

    @property
    def nodes(self) -> tuple[Node, ...]:
        """A snapshot, so the graph may be edited while it is walked."""
        return tuple(self._nodes)

    def node(self, name: str) -> Node:
        found = [node for node in self._nodes if node.name == name]
        if not found:
            raise _unknown("node", name, (node.name for node in self._nodes))
        if len(found) > 1:
            raise refusal(f'{len(found)} nodes are named "{name}"', "take a tensor's producer")
        return found[0]

    def tensor(self, name: str) -> Tensor:
        if name not in self._tensors:
            raise _unknown("tensor", name, self._tensors)
        return self._tensors[name]

    def add_input(self, name: str, dtype: DTypeLike, shape: Shape) -> Tensor:
        tensor = self._new(name)
        tensor.dtype, tensor.shape = dtype, shape
        self.inputs.append(tensor)
        return tensor

    def add_constant(self, name: str, value: ArrayLike) -> Tensor:
        tensor = self._new(name)
        tensor.value = value
        return tensor

    def add_node(
        self,
        op: str,
        inputs: Iterable[Operand],
        outputs: int | Iterable[Tensor | str | None] = 1,
        *,
        name: str = "",
        **attributes: Any,
    ) -> Node:
        """Nodes may be added in any order. Each of `outputs` is the name of a new tensor, or a
        tensor that nothing computes; a number makes that many new ones."""
        node = Node(self, onnx.NodeProto(name=name))
        if isinstance(outputs, int):
            outputs = [self._new(self._fresh(op.rpartition("::")[2])) for _ in range(outputs)]
        try:
            node.inputs, node.outputs = inputs, [outputs] if isinstance(outputs, str) else outputs
            node.attributes.update(attributes)
        except BaseException:
            self._detach(node)
            raise
        node.op = op
        self._nodes[node] = None
        return node

    def remove(self, node: Node) -> None:
        """Its outputs stay with their consumers, for another node to compute."""
        if node not in self._nodes:
            raise refusal(f"{node} is not in the graph", "a node can be removed only once")
        del self._nodes[node]
        self._detach(node)

    def to_onnx(self) -> onnx.ModelProto:
        """With its nodes sorted, and any external data read in."""
        model = self._assemble()
        if self._origin is not None:
            onnx.load_external_data_for_model(model, str(self._origin.parent))
        return model

    def save(self, path: FilePath) -> None:
        """`path` may be the model's own. A failure leaves whatever was there whole."""
        editable(self)[0].save(path)

    def __repr__(self) -> str:
        return f"<tenon.surgeon.Graph of {len(self._nodes)} nodes: {self.inputs} -> {self.outputs}>"

    @classmethod
    def _of(cls, model: _native.Model, origin: Path | None) -> "Graph":
        graph = cls.__new__(cls)
        graph._read(model, origin)
        return graph

    def _read(self, model: _native.Model, origin: Path | None) -> None:
        whole = onnx.ModelProto.FromString(b"".join(model.serialize()))
        body = whole.graph
        self._origin = origin
        self._tensors: dict[str, Tensor] = {}
        self._numbers = itertools.count()
        self.opsets = {opset.domain: opset.version for opset in whole.opset_import}
        self._constants: dict[Tensor, onnx.TensorProto | onnx.SparseTensorProto] = {
            self._named(it.name): it for it in body.initializer
        }
        self._constants |= {self._named(it.values.name): it for it in body.sparse_initializer}
        for port in (*body.value_info, *body.output, *body.input):
            self._named(port.name)._declared = port
        self._annotated = dict.fromkeys(self._named(port.name) for port in body.value_info)
        self.inputs = [self._named(port.name) for port in body.input]
        self.outputs = [self._named(port.name) for port in body.output]
        self._nodes = dict.fromkeys(Node(self, proto) for proto in body.node)
        self._inner_names = {name for proto in body.node for name in inner_names(proto)}
        for node in self._nodes:
            node.inputs = [self._named(name) if name else None for name in node._proto.input]
            node.outputs = [self._named(name) if name else None for name in node._proto.output]
            node._capture()
        # The messages that were taken from these fields outlive their removal.
        for field in ("node", "initializer", "sparse_initializer", "input", "output", "value_info"):
            body.ClearField(field)
        self._rest = whole

    def _assemble(self) -> onnx.ModelProto:
        model: onnx.ModelProto = copied(self._rest)
        body = model.graph
        for tensor in (*self.inputs, *self.outputs):
            self._require_own(tensor)
        if computed := next((port for port in self.inputs if port.producer), None):
            raise refusal(f'{computed.producer} computes input "{computed.name}"', "remove it")
        body.node.extend(node._update_proto() for node in self._sorted())
        for tensor, stored in self._constants.items():
            if isinstance(stored, onnx.TensorProto):
                stored.name = tensor.name
                body.initializer.append(stored)
            else:
                stored.values.name = tensor.name
                body.sparse_initializer.append(stored)
        # Before IR version 4, each constant had to be an input too.
        inputs = dict.fromkeys([*self.inputs, *(self._constants if model.ir_version < 4 else ())])
        ports = {*inputs, *self.outputs}
        body.input.extend(tensor._to_onnx() for tensor in inputs)
        body.output.extend(tensor._to_onnx() for tensor in self.outputs)
        inner = (it for it in self._annotated if it.producer or it in self._constants)
        body.value_info.extend(it._to_onnx() for it in inner if it not in ports)
        known = {opset.domain: opset for opset in self._rest.opset_import}
        del model.opset_import[:]
        for domain, version in self.opsets.items():
            model.opset_import.append(known.get(domain, onnx.OperatorSetIdProto(domain=domain)))
            model.opset_import[-1].version = version
        return model

    def _sorted(self) -> list[Node]:
        """In their own order, as far as that puts each after those that it reads."""
        given = {*self.inputs, *self._constants}

        def source_of(tensor: Tensor, reader: object) -> Node | None:
            if tensor.producer is None and tensor not in given:
                raise refusal(
                    f'nothing computes "{tensor.name}", which {reader} needs',
                    "add a node that does, or make it an input or a constant",
                )
            return tensor.producer

        for output in self.outputs:
            source_of(output, "an output")
        done: dict[Node, None] = {}
        entered: set[Node] = set()
        pending = list(reversed(self._nodes))
        while pending:
            node = pending[-1]
            entered.add(node)
            sources = (source_of(tensor, node) for tensor in node._read())
            waiting = next((it for it in sources if it and it not in done), None)
            if waiting in entered:
                raise refusal(f"{waiting} depends on its own output", "break the cycle")
            if waiting:
                pending.append(waiting)
            else:
                done[pending.pop()] = None
        return list(done)

    def _detach(self, node: Node) -> None:
        node._rewire((), {})
        node.outputs = ()

    def _claim(self, name: str, tensor: Tensor) -> None:
        """A tensor that nothing has to do with any more gives up its name."""
        holder = self._tensors.get(name)
        is_used = holder and (holder.producer or holder.consumers or holder in self._constants)
        if not name or is_used or name in self._inner_names or holder in self.inputs + self.outputs:
            raise refusal(f'the name "{name}" is taken', "give each tensor a name of its own")
        if holder:
            holder.name = self._fresh(name)
        self._tensors[name] = tensor

    def _fresh(self, stem: str) -> str:
        names = (f"{stem}_{number}" for number in self._numbers)
        return next(it for it in names if it not in self._tensors and it not in self._inner_names)

    def _new(self, name: str) -> Tensor:
        self._claim(name, tensor := Tensor(self, name))
        return tensor

    def _named(self, name: str) -> Tensor:
        return self._tensors.setdefault(name, Tensor(self, name))

    def _require_own(self, tensor: object) -> Tensor:
        if not isinstance(tensor, Tensor) or tensor._graph is not self:
            raise refusal(f"{tensor!r} is no tensor of this graph", "get it from Graph.tensor")
        return tensor

    def _operand(self, given: Operand) -> Tensor | None:
        if isinstance(given, np.ndarray | np.generic):
            return self.add_constant(self._fresh("constant"), given)
        return None if given is None else self._require_own(given)

    def _result(self, given: Tensor | str | None, node: Node) -> Tensor | None:
        if given is None or isinstance(given, str):
            return None if given is None else self._new(given)
        if self._require_own(given).producer not in (None, node) or given in self._constants:
            source = given.producer or "a constant"
            raise refusal(f'"{given.name}" already comes from {source}', "remove that first")
        return given
