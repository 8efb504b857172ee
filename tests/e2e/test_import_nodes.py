"""The node tests that the `onnx` package ships: whatever imports must give the expected values.

They pass shapes and axes as run-time inputs. Those become initializers here, as exporters write
them. Cases run forty to a model, since starting the command costs more than a case does.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest

from cases import load_tensor
from small_models import save_numbered

SUITE = Path(onnx.__file__).parent / "backend/test/data/node"
BATCH = 40
TYPES = {*range(1, 8), *range(9, 14), onnx.TensorProto.BFLOAT16}

# Operators whose inputs, from this position on, decide shapes.
STRUCTURAL_FROM = {
    **dict.fromkeys(["ConstantOfShape", "Range", "If"], 0),
    **dict.fromkeys(["BlackmanWindow", "HammingWindow", "HannWindow"], 0),
    **dict.fromkeys(["AffineGrid", "CenterCropPad", "Col2Im", "CumProd", "CumSum", "Dropout"], 1),
    **dict.fromkeys(["Expand", "OneHot", "Pad", "Reshape", "Resize", "Slice", "Split"], 1),
    **dict.fromkeys(["Squeeze", "Tile", "Unsqueeze", "Upsample"], 1),
}

# What a refusal may say. Any other reason means that a supported operator has broken.
KNOWN_LIMITS = ("does not implement yet", "not implemented yet", "training mode", "float8", "int4")

# With align_corners these divide by the unrounded output length, where the standard's text,
# ONNX Runtime and PyTorch use the rounded one. test_import_operators.py covers the mode.
DISPUTED = {f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")}


def is_structural(model, name):
    if model.graph.name.endswith("_expanded"):
        return name in ("axes", "size", "shape") or "window" in model.graph.name
    for node in model.graph.node:
        first = 1 if node.op_type.startswith("Reduce") else STRUCTURAL_FROM.get(node.op_type)
        if first is not None and name in node.input[first:]:
            return True
    return False


class NodeCase:
    """A test's graph as a function, which keeps its own opset."""

    def __init__(self, folder, model):
        self.name = folder.name
        self.model = model
        data = folder / "test_data_set_0"
        graph = model.graph
        self.inputs, self.expected = {}, {}
        for i, port in enumerate(graph.input):
            value = load_tensor(data / f"input_{i}.pb")
            if is_structural(model, port.name):
                graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
            else:
                self.inputs[port.name] = value
        for i, port in enumerate(graph.output):
            self.expected[port.name] = load_tensor(data / f"output_{i}.pb")

    def function(self):
        graph = self.model.graph
        constants = [
            onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)
            for tensor in graph.initializer
        ]
        nodes = [*constants, *graph.node]
        ports = list(self.inputs), list(self.expected)
        return onnx.helper.make_function("suite", self.name, *ports, nodes, self.model.opset_import)

    def call(self):
        inputs = [f"{self.name}.{port}" for port in self.inputs]
        outputs = [f"{self.name}.{port}" for port in self.expected]
        return onnx.helper.make_node(self.name, inputs, outputs, self.name, domain="suite")


def save_together(path, cases):
    inputs = [
        onnx.helper.make_tensor_value_info(
            f"{case.name}.{port}", onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
        )
        for case in cases
        for port, value in case.inputs.items()
    ]
    calls = [case.call() for case in cases]
    outputs = [onnx.ValueInfoProto(name=name) for call in calls for name in call.output]
    graph = onnx.helper.make_graph(calls, "suite", inputs, outputs)
    onnx.save(onnx.helper.make_model(graph, functions=[case.function() for case in cases]), path)
    return path


@pytest.fixture(scope="module")
def cases():
    found = []
    for folder in sorted(SUITE.iterdir()):
        model = onnx.load(folder / "model.onnx")
        ports = [*model.graph.input, *model.graph.output]
        is_plain = all(port.type.tensor_type.elem_type in TYPES for port in ports)
        if is_plain and folder.name not in DISPUTED:
            found.append(NodeCase(folder, model))
    return found


@pytest.fixture(scope="module")
def refusals(tenon, cases, tmp_path_factory):
    """The reasons given for each case that does not import."""
    model = save_together(tmp_path_factory.mktemp("suite") / "all.onnx", cases)
    reasons = {}
    for finding in tenon.json("check", model, "--device", "cpu", status=1)["unsupported"]:
        for node in finding["nodes"]:
            reasons.setdefault(node.split("/")[0], []).append(finding["reason"])
    return reasons


def test_only_known_limits_are_refused(cases, refusals):
    unexpected = {
        name: reasons
        for name, reasons in refusals.items()
        if not any(limit in reason for limit in KNOWN_LIMITS for reason in reasons)
    }
    assert unexpected == {}
    assert len(cases) - len(refusals) >= 1300


def differs(got, want):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return True
    if "float" not in want.dtype.name:
        return not np.array_equal(got, want)
    rtol = 2**-6 if want.dtype.name == "bfloat16" else 1e-3
    return not np.allclose(got.astype(float), want.astype(float), rtol, 1e-7, equal_nan=True)


def test_what_imports_is_right(tenon, cases, refusals, tmp_path):
    accepted = [case for case in cases if case.name not in refusals]
    wrong = []
    for first in range(0, len(accepted), BATCH):
        batch = accepted[first : first + BATCH]
        folder = tmp_path / str(first)
        arrays = dict(enumerate(value for case in batch for value in case.inputs.values()))
        inputs = save_numbered(folder, "input", arrays)
        model = save_together(folder / "model.onnx", batch)
        tenon("run", model, "--device=cpu", "--inputs", inputs, "--save-outputs", f"{folder}/out/")
        expected = [(case.name, value) for case in batch for value in case.expected.values()]
        for i, (name, want) in enumerate(expected):
            if differs(load_tensor(folder / f"out/output_{i}.pb"), want):
                wrong.append(name)
    assert wrong == []
