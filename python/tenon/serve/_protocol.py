"""The messages of the Open Inference Protocol, with its extension for binary tensors."""

import json
import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pydantic

from .._engine import Engine, Port
from .._errors import InputError, refusal
from .._types import Array
from ._batching import Tensors

HEADER_LENGTH = "inference-header-content-length"
VERSION = "1"

_DATATYPES = {"bool": "BOOL", "bfloat16": "BF16"}
_DATATYPES |= {f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)}
_DATATYPES |= {
    f"{u}int{bits}": f"{u.upper()}INT{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)
}
# Each asks for something of Triton's that would change the answer.
_UNSUPPORTED = ("classification", "sequence_id", "shared_memory_region")

_Count = Annotated[int, pydantic.Field(ge=0, lt=2**63)]


class _Message(pydantic.BaseModel, strict=True):
    pass


class _Parameters(_Message, extra="allow"):
    binary_data_size: _Count | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False

    @pydantic.model_validator(mode="after")
    def _refuse_unsupported(self) -> "_Parameters":
        for name in _UNSUPPORTED:
            if (self.model_extra or {}).get(name):
                raise ValueError(f'"{name}" is not supported')
        return self


class _Output(_Message):
    name: str
    parameters: _Parameters = _Parameters()


class _Input(_Output):
    shape: Annotated[list[_Count], pydantic.Field(max_length=32)]
    datatype: str
    data: list[Any] | None = None


class _Request(_Message):
    id: str | None = None
    parameters: _Parameters = _Parameters()
    inputs: list[_Input]
    outputs: list[_Output] | None = None


@dataclass(frozen=True)
class Inference:
    id: str | None
    inputs: Tensors
    outputs: dict[str, bool]
    """Those that are wanted, and for each whether as binary data."""


def describe(name: str, engine: Engine) -> dict[str, Any]:
    def port(it: Port) -> dict[str, Any]:
        if it.dtype.name not in _DATATYPES:
            raise refusal(
                f'"{it.name}" has type {it.dtype}, which the protocol lacks',
                "cast it within the model",
            )
        shape = [size if isinstance(size, int) else -1 for size in it.shape]
        return {"name": it.name, "datatype": _DATATYPES[it.dtype.name], "shape": shape}

    ports = {"inputs": list(map(port, engine.inputs)), "outputs": list(map(port, engine.outputs))}
    return {"name": name, "versions": [VERSION], "platform": "tenon", **ports}


def _from_json(data: list[Any], port: Port) -> Array:
    kind = port.dtype.kind
    allowed: set[type] = {bool} if kind == "b" else {int} if kind in "iu" else {int, float}
    values = np.array(data, object).ravel()
    if others := set(map(type, values)) - allowed:
        raise ValueError(f"it holds a {others.pop().__name__}")
    with np.errstate(over="raise"):
        return np.array(values.tolist(), np.float32 if kind == "V" else port.dtype).astype(
            port.dtype
        )


def _tensor(given: _Input, port: Port, binary: memoryview) -> Array:
    owner, size = f'input "{port.name}"', given.parameters.binary_data_size
    if given.datatype != (wanted := _DATATYPES[port.dtype.name]):
        raise refusal(
            f"{owner} has type {given.datatype}, but the model takes {wanted}", "convert it"
        )
    if (size is None) == (given.data is None):
        raise refusal(f"{owner} needs just one of data and binary_data_size", "give one")
    try:
        if given.data is not None:
            flat = _from_json(given.data, port)
        elif len(binary) != size:
            raise ValueError(f"the body has only {len(binary)} of its {size} bytes")
        else:
            flat = np.frombuffer(binary, port.dtype)
            if port.dtype == bool and flat.view(np.uint8).max(initial=0) > 1:
                raise ValueError("it holds a byte other than 0 and 1")
        if flat.size != (count := math.prod(given.shape)):
            raise ValueError(f"it has {flat.size} elements, not {count}")
        return flat.reshape(given.shape)
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"the data of {owner} is no {wanted}{given.shape}: {error}") from None


def _port(ports: tuple[Port, ...], name: str, role: str) -> Port:
    if found := next((port for port in ports if port.name == name), None):
        return found
    names = ", ".join(f'"{port.name}"' for port in ports)
    raise refusal(f'the model has no {role} named "{name}"', f"its {role}s are {names}")


def decode(body: bytes, header_length: str | None, engine: Engine) -> Inference:
    """Checks all but the shapes, which the engine does."""
    length = str(len(body)) if header_length is None else header_length
    if not (
        length.isascii() and length.isdigit() and len(length) < 20 and int(length) <= len(body)
    ):
        raise InputError(f'{HEADER_LENGTH} is "{length}", but the body has {len(body)} bytes')
    try:
        request = _Request.model_validate_json(body[: int(length)])
    except pydantic.ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"])) or "its JSON"
        raise InputError(f"the request is malformed, in {place}: {first['msg']}") from None

    binary, inputs = memoryview(body)[int(length) :], {}
    for given in request.inputs:
        if given.name in inputs:
            raise refusal(f'input "{given.name}" is given twice', "give each input once")
        size = given.parameters.binary_data_size or 0
        inputs[given.name] = _tensor(
            given, _port(engine.inputs, given.name, "input"), binary[:size]
        )
        binary = binary[size:]
    if len(binary):
        raise InputError(f"the body ends in {len(binary)} bytes that belong to no input")
    if missing := next((port for port in engine.inputs if port.name not in inputs), None):
        raise refusal(f'input "{missing.name}" is missing', f"give it a tensor of type {missing}")

    outputs = {}
    for wanted in request.outputs or [_Output(name=port.name) for port in engine.outputs]:
        own = wanted.parameters.binary_data
        name = _port(engine.outputs, wanted.name, "output").name
        outputs[name] = request.parameters.binary_data_output if own is None else own
    return Inference(request.id, inputs, outputs)


def encode(model: str, inference: Inference, outputs: Tensors) -> tuple[bytes, dict[str, str]]:
    """The body of the response, and its headers."""
    entries, binary = [], []
    for name, is_binary in inference.outputs.items():
        array = outputs[name]
        entry: dict[str, Any] = {
            "name": name,
            "datatype": _DATATYPES[array.dtype.name],
            "shape": array.shape,
        }
        if is_binary:
            binary.append(array.tobytes())
            entry["parameters"] = {"binary_data_size": array.nbytes}
        else:
            entry["data"] = array.ravel().tolist()
        entries.append(entry)
    identity = {} if inference.id is None else {"id": inference.id}
    message = {"model_name": model, "model_version": VERSION, **identity, "outputs": entries}
    header = json.dumps(message, separators=(",", ":")).encode()
    if not binary:
        return header, {"content-type": "application/json"}
    headers = {"content-type": "application/octet-stream", HEADER_LENGTH: str(len(header))}
    return b"".join([header, *binary]), headers
