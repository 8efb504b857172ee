"""The forms in which a model may be given."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._errors import refusal
from ._session import FilePath

if TYPE_CHECKING:
    import onnx

    from .surgeon import Graph


@dataclass(frozen=True)
class ModelFile:
    """A model whose external data may lie under that folder, as well as in the model's own."""

    path: FilePath
    allow_external_data: FilePath


Model: TypeAlias = "FilePath | ModelFile | bytes | onnx.ModelProto | Graph"


def _is_instance(value: object, module: str, name: str) -> bool:
    """Without importing ONNX, which takes longer than most models take to load."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def contents_of(model: Any) -> tuple[bytes, Path | None]:
    """Of a model in memory: its bytes, and the file beside which any external data lies."""
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model), None
    origin = None
    if _is_instance(model, "tenon.surgeon", "Graph"):
        model, origin = model._assemble(), model._origin
    if not _is_instance(model, "onnx", "ModelProto"):
        raise TypeError(
            f"a {type(model).__name__} is no model\n"
            "  give a path, bytes, an onnx.ModelProto or a tenon.surgeon.Graph"
        )
    try:
        return model.SerializeToString(), origin
    except (ValueError, sys.modules["google.protobuf.message"].EncodeError) as error:
        raise refusal(
            f"the model cannot be serialized, as happens beyond 2 GiB: {error}",
            "save it with onnx.save(..., save_as_external_data=True), and give the path",
        ) from error


def network_of(model: Model) -> _native.Network:
    if isinstance(model, str | os.PathLike):
        return _native.Network.read(model, "")
    if isinstance(model, ModelFile):
        return _native.Network.read(model.path, model.allow_external_data)
    contents, origin = contents_of(model)
    return _native.Network.parse(contents, origin.parent if origin else None)


def editable(model: Model) -> tuple[_native.Model, Path | None]:
    if isinstance(model, str | os.PathLike):
        return _native.Model.load(model), Path(model).absolute()
    if isinstance(model, ModelFile):
        raise refusal(
            "a model with weights outside its folder cannot be edited from Python",
            "copy it whole: tenon surgeon clean MODEL --allow-external-data DIR -o NEW/m.onnx",
        )
    contents, origin = contents_of(model)
    return _native.Model.parse(contents, origin), origin
