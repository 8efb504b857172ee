import numpy as np
import onnx


def parse(text, opset=18, **weights):
    """A ModelProto from a graph in ONNX's syntax. Each node is named after its output: `y_node`."""
    domains = f'"" : {opset}, "my" : 1, "custom.plugin" : 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{domains}]> model {text}")
    for node in model.graph.node:
        node.name = f"{node.output[0]}_node"
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def hard_swish(x):
    return x * np.minimum(np.maximum(x + 3, 0), 6) / 6


LOOKUP = "(float[5] table, int64[n] at) => (float[n] y) { y = Gather(table, at) }"
NON_ZERO = "(float[n] x) => (int64[1, m] at) { at = NonZero(x) }"
DOUBLE = "(float[n] x) => (float[n] y) { y = Add(x, x) }"
# About a quarter of a second on the GPU, which is long beside all that the host does meanwhile.
CYCLES = 500_000_000
