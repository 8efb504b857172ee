"""Edits to ONNX models: node by node on a `Graph`, or with the functions of `tenon surgeon`."""

from ._edits import (
    add_outputs,
    clean,
    extract,
    fold,
    inline,
    match,
    replace,
    replace_between,
    set_axes,
)
from ._graph import Graph
from ._parts import Node, Tensor

__all__ = [
    "Graph",
    "Node",
    "Tensor",
    "add_outputs",
    "clean",
    "extract",
    "fold",
    "inline",
    "match",
    "replace",
    "replace_between",
    "set_axes",
]
