"""Work on ONNX's messages: attributes as a dict, and the names that subgraphs take from outside."""

from collections.abc import Iterator, Mapping, MutableMapping, MutableSequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
from google.protobuf.message import Message

from .._types import Array

Proto = TypeVar("Proto", bound=Message)


def copied(proto: Proto) -> Proto:
    copy: Proto = type(proto)()
    copy.CopyFrom(proto)
    return copy


def array_of(tensor: onnx.TensorProto, origin: Path | None) -> Array:
    """Read-only, since a change to it would not reach the model."""
    array = onnx.numpy_helper.to_array(copied(tensor), str(origin.parent) if origin else "")
    array.flags.writeable = False
    return array


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def _defined_in(graph: onnx.GraphProto) -> set[str]:
    names = {port.name for port in graph.input} | {tensor.name for tensor in graph.initializer}
    names |= {tensor.values.name for tensor in graph.sparse_initializer}
    return names | {name for node in graph.node for name in node.output}


def inner_names(node: onnx.NodeProto) -> set[str]:
    """Those that its subgraphs define."""
    found: set[str] = set()
    for graph in subgraphs(node):
        found = found.union(_defined_in(graph), *map(inner_names, graph.node))
    return found


def captured_names(node: onnx.NodeProto) -> set[str]:
    """Those that its subgraphs read from around it."""
    found: set[str] = set()
    for graph in subgraphs(node):
        read = {port.name for port in graph.output}
        for inner in graph.node:
            read |= {*inner.input, *captured_names(inner)}
        found |= read - _defined_in(graph) - {""}
    return found


def rename_captured(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    for graph in subgraphs(node):
        own = _defined_in(graph)
        visible = {old: new for old, new in names.items() if old not in own}
        for port in graph.output:
            port.name = visible.get(port.name, port.name)
        for inner in graph.node:
            assign(inner.input, [visible.get(name, name) for name in inner.input])
            rename_captured(inner, visible)


def assign(field: Any, values: MutableSequence[Any]) -> None:
    del field[:]
    field.extend(values)


class Attributes(MutableMapping[str, Any]):
    """Numbers, strings, tuples of those, arrays, and for a subgraph a copy of its GraphProto."""

    def __init__(self, node: onnx.NodeProto, origin: Path | None) -> None:
        self._node, self._origin = node, origin

    def __iter__(self) -> Iterator[str]:
        return iter([attribute.name for attribute in self._node.attribute])

    def __len__(self) -> int:
        return len(self._node.attribute)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __getitem__(self, name: str) -> Any:
        return self._plain(onnx.helper.get_attribute_value(self._node.attribute[self._index(name)]))

    def __setitem__(self, name: str, value: Any) -> None:
        given = onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        is_empty = isinstance(value, list | tuple) and not value
        kind = onnx.AttributeProto.INTS if is_empty else None
        attribute = onnx.helper.make_attribute(name, given, attr_type=kind)
        if name in set(self):
            self._node.attribute[self._index(name)].CopyFrom(attribute)
        else:
            self._node.attribute.append(attribute)

    def __delitem__(self, name: str) -> None:
        del self._node.attribute[self._index(name)]

    def _index(self, name: str) -> int:
        if name not in (names := list(self)):
            raise KeyError(name)
        return names.index(name)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(self._plain, value))
        if isinstance(value, onnx.TensorProto):
            return array_of(value, self._origin)
        if isinstance(value, bytes):
            try:
                return value.decode()
            except UnicodeDecodeError:
                return value
        return copied(value) if isinstance(value, Message) else value
