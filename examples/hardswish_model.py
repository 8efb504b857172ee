"""Writes a small residual network whose activation is a custom operator, with golden outputs.

    python hardswish_model.py FOLDER

The golden outputs are ONNX Runtime's, for the same network with ONNX's own HardSwish.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

BATCH = 4
INPUT_SHAPE = (BATCH, 3, 64, 64)
CHANNELS = 32
BLOCKS = 4
CLASSES = 10


class Network:
    """Collects nodes and seeded random weights. Each node is named after its output."""

    def __init__(self, activation: str, domain: str) -> None:
        self.activation, self.domain = activation, domain
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def node(self, name: str, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def weight(self, values: NDArray[np.float64]) -> str:
        name = f"weight{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def layer(self, name: str, x: str, fan_in: int, size: int, skip: str | None = None) -> str:
        """Conv, BatchNormalization, perhaps a residual Add, and the activation."""
        filters = self.random.normal(0, fan_in**-0.5 / size, (CHANNELS, fan_in, size, size))
        x = self.node(f"{name}/conv", "Conv", x, self.weight(filters), pads=[size // 2] * 4)
        ranges = [(0.5, 1.5), (-0.5, 0.5), (-0.5, 0.5), (0.5, 1.5)]  # scale, shift, mean, variance
        statistics = [self.weight(self.random.uniform(*ends, CHANNELS)) for ends in ranges]
        x = self.node(f"{name}/norm", "BatchNormalization", x, *statistics)
        if skip:
            x = self.node(f"{name}/add", "Add", x, skip)
        return self.node(f"{name}/activation", self.activation, x, domain=self.domain)


def make_model(activation: str, domain: str = "") -> onnx.ModelProto:
    network = Network(activation, domain)
    x = network.layer("stem", "images", INPUT_SHAPE[1], size=3)
    for block in range(BLOCKS):
        inner = network.layer(f"block{block}/a", x, CHANNELS, size=1)
        x = network.layer(f"block{block}/b", inner, CHANNELS, size=3, skip=x)
    x = network.node("pool", "ReduceMean", x, axes=[2, 3], keepdims=0)
    classifier = network.weight(network.random.normal(size=(CHANNELS, CLASSES)))
    network.node("scores", "MatMul", x, classifier)

    graph = helper.make_graph(
        network.nodes,
        "residual_network",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, INPUT_SHAPE)],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, (BATCH, CLASSES))],
        network.weights,
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("custom.plugin", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def write(folder: Path) -> None:
    """Writes model.onnx, inputs.npz and golden.npz."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(make_model("HardSwishPlugin", "custom.plugin"), folder / "model.onnx")
    images = np.random.default_rng(1).normal(size=INPUT_SHAPE).astype(np.float32)
    np.savez(folder / "inputs.npz", images=images)
    session = onnxruntime.InferenceSession(make_model("HardSwish").SerializeToString())
    np.savez(folder / "golden.npz", scores=session.run(None, {"images": images})[0])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write(Path(sys.argv[1]))
