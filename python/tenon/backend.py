"""Tenon behind ONNX's backend interface: `tenon.backend.prepare(model).run(inputs)`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ._building import build, check, read_network, set_shapes
from ._engine import Engine
from ._errors import Error, refusal
from ._session import Session
from ._types import Array

__all__ = [
    "Prepared",
    "TenonBackend",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class Prepared(BackendRep):
    """A model is built at once, unless that takes more than it declares: the rank of an input, or
    the value of one that decides its structure. It is then built again whenever those change."""

    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        self._model, self._options = model.SerializeToString(), dict(options)
        self._constants: dict[str, Any] = self._options.pop("constants", None) or {}
        given = {tensor.name for tensor in model.graph.initializer} | set(self._constants)
        ports = [port for port in model.graph.input if port.name not in given]
        self._names = [port.name for port in ports]
        self._results = namedtupledict("Outputs", [port.name for port in model.graph.output])
        self._general: Engine | None = None
        self._last: tuple[object, Engine] | None = None
        kinds = [port.type.tensor_type for port in ports if port.type.HasField("tensor_type")]
        has_ranks = all(kind.HasField("shape") for kind in kinds)
        self._needs_inputs = not has_ranks or bool(self._structural({}, None))

    def _prepare(self) -> "Prepared":
        if not self._needs_inputs:
            self._general = build(self._model, constants=self._constants, **self._options)
        return self

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """Takes a list in the model's order, a dict by name, or the only input."""
        if not isinstance(inputs, Mapping):
            tensors = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(tensors) != len(self._names):
                raise refusal(f"{len(tensors)} inputs are given", f"the model takes {self._names}")
            inputs = dict(zip(self._names, tensors, strict=True))
        if self._general is not None:
            return self._results(*self._general.run(inputs, **options).values())
        arrays = {name: np.asarray(tensor) for name, tensor in inputs.items()}
        return self._results(*self._specialized(arrays).run(arrays, **options).values())

    def _structural(self, fixed: Mapping[str, Array], shapes: Any) -> list[str]:
        session = Session(self._options.get("plugins", ()))
        session.native.set_allow_override(int(self._options.get("allow_override", False)))
        set_shapes(session.native, shapes)
        network = read_network(self._model, {**self._constants, **fixed})
        return session.native.structural_inputs(network)

    def _specialized(self, inputs: dict[str, Array]) -> Engine:
        """Removes from `inputs` those that become constants."""
        if missing := [name for name in self._names if name not in inputs]:
            raise refusal(f'input "{missing[0]}" is missing', f"the model takes {self._names}")

        def shapes() -> dict[str, tuple[int, ...]]:
            return {name: array.shape for name, array in inputs.items()}

        fixed: dict[str, Array] = {}
        while names := self._structural(fixed, shapes()):
            fixed |= {name: inputs.pop(name) for name in names}
        key = shapes(), {name: (it.shape, it.dtype, it.tobytes()) for name, it in fixed.items()}
        last = self._last
        if last is None or last[0] != key:
            options = {**self._options, "shapes": shapes(), "constants": self._constants | fixed}
            last = self._last = key, build(self._model, **options)
        return last[1]


def _lone_node(node: onnx.NodeProto, inputs: Mapping[str, Array], opset: int) -> onnx.ModelProto:
    ports = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(it.dtype), it.shape
        )
        for name, it in inputs.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    graph = onnx.helper.make_graph([node], "node", ports, outputs)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])


class TenonBackend(Backend):
    """A device is "CPU", "CUDA" or "CUDA:N". Further keywords are those of `tenon.build`."""

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
        """A model that is built only at its first run cannot be judged, and counts as such."""
        known: dict[str, Any] = {
            name: options[name]
            for name in ("plugins", "constants", "allow_override")
            if name in options
        }
        try:
            is_fine = Prepared(model, known)._needs_inputs or not check(model, **known)
            return is_fine and cls.supports_device(device)
        except Error:
            return False

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> Prepared:
        return Prepared(model, {**options, "device": device.lower()})._prepare()

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: object = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        # The installed ONNX may have a later opset than Tenon knows, with the same operator.
        newest = (
            onnx.defs.get_schema(node.op_type).since_version if onnx.defs.has(node.op_type) else 1
        )
        opset = options.pop("opset_version", newest)
        named = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        return cls.prepare(_lone_node(node, named, opset), device, **options).run(named)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            Session(()).native.set_device(device.lower())
        except Error:
            return False
        return True


is_compatible = TenonBackend.is_compatible
prepare = TenonBackend.prepare
run_model = TenonBackend.run_model
run_node = TenonBackend.run_node
supports_device = TenonBackend.supports_device
