"""The edits of `tenon surgeon`. Each leaves its model alone and gives a new graph. It logs what it
changed, and fails if something that it was given matches nothing."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from .. import _native
from .._errors import refusal
from .._models import Model, editable
from .._operator import LIST, STRING, TENSOR, to_attribute
from .._session import Plugin, Session, warn
from ._graph import Graph
from ._parts import Shape

# A tensor may have its type spelled out, as in "x:float32[batch,3]".
Names: TypeAlias = str | Iterable[str]


def _words(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _spelled(attributes: Mapping[str, object] | None) -> list[str]:
    specs = []
    for name, kind, values in (to_attribute(*it) for it in (attributes or {}).items()):
        if kind == TENSOR or (kind == STRING + LIST and any("," in word for word in values)):
            raise refusal(f'attribute "{name}" cannot be set here', "assign it to Node.attributes")
        form = "'{}'" if kind % LIST == STRING else "{!r}"
        words = ",".join(map(form.format, values))
        specs.append(f"{name}=[{words}]" if kind > LIST else f"{name}={words}")
    return specs


def _edited(
    model: Model, plugins: Iterable[Plugin], edit: Callable[[_native.Model], None]
) -> Graph:
    session = Session(plugins)
    handle, origin = editable(model)
    handle.use_plugins(session.native)
    edit(handle)
    for line in handle.changes().splitlines():
        if line.startswith("warning: "):
            warn(line.removeprefix("warning: "))
        else:
            logging.getLogger("tenon").info("%s", line)
    return Graph._of(handle, origin)


def replace(
    model: Model,
    by: str,
    *,
    op: Names = (),
    name: Names = (),
    attributes: Mapping[str, object] | None = None,
    drop_attributes: Names = (),
    opset: int = 0,
    plugins: Iterable[Plugin] = (),
) -> Graph:
    """Gives the operator `by` to the nodes of `op` whose `name` matches, with * and ?."""
    new = by, opset, _spelled(attributes), _words(drop_attributes)
    return _edited(model, plugins, lambda it: it.replace_nodes(_words(op), _words(name), *new))


def replace_between(
    model: Model,
    by: str,
    *,
    inputs: Names,
    outputs: Names,
    attributes: Mapping[str, object] | None = None,
    opset: int = 0,
    plugins: Iterable[Plugin] = (),
) -> Graph:
    """Puts one node in the place of all between those tensors."""
    ends, spelled = (_words(inputs), _words(outputs)), _spelled(attributes)
    return _edited(model, plugins, lambda it: it.replace_between(*ends, by, opset, spelled, []))


def match(
    model: Model,
    plugins: Iterable[Plugin],
    *,
    op: Names = (),
    attributes: Mapping[str, object] | None = None,
) -> Graph:
    """Puts a plugin wherever the model computes its formula. `op` picks among them."""
    return _edited(model, plugins, lambda it: it.match(_words(op), _spelled(attributes)))


def inline(model: Model, plugins: Iterable[Plugin], *, op: Names = ()) -> Graph:
    """Writes formulas out as plain ONNX, so that no runtime needs them."""
    return _edited(model, plugins, lambda it: it.inline(_words(op)))


def extract(
    model: Model, *, inputs: Names = (), outputs: Names = (), plugins: Iterable[Plugin] = ()
) -> Graph:
    """Keeps only what lies between those tensors. Either end is by default the model's own."""
    return _edited(model, plugins, lambda it: it.extract(_words(inputs), _words(outputs)))


def add_outputs(model: Model, tensors: Names, *, plugins: Iterable[Plugin] = ()) -> Graph:
    """Makes outputs of them, with their types inferred."""
    return _edited(model, plugins, lambda it: it.edit_outputs(_words(tensors), [], []))


def set_axes(
    model: Model,
    *,
    shapes: Mapping[str, Shape] | None = None,
    axes: Mapping[str, int | str] | None = None,
    plugins: Iterable[Plugin] = (),
) -> Graph:
    """Sets the shapes of inputs, or gives a named axis of all inputs a size or another name."""

    def word(axis: object) -> str:
        return "?" if axis is None else str(axis)

    ports = [f"{name}:[{','.join(map(word, shape))}]" for name, shape in (shapes or {}).items()]
    pairs = [f"{old}={new}" for old, new in (axes or {}).items()]
    return _edited(model, plugins, lambda it: it.set_axes(ports, pairs))


def fold(model: Model, *, plugins: Iterable[Plugin] = ()) -> Graph:
    """Computes what is constant."""
    return _edited(model, plugins, lambda it: it.fold())


def clean(model: Model, *, unused_inputs: bool = False) -> Graph:
    """Removes what no output needs, and with `unused_inputs` such inputs too."""
    return _edited(model, (), lambda it: it.clean(unused_inputs))
