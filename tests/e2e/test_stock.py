"""The stock as a whole: how it is found and replaced, and whole models that use it."""

import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

import stock_references as references
from cases import CASES, load_tensor
from conftest import ROOT
from node_models import NodeModel
from trial import normal


def test_the_checker_passes_it(tenon, device):
    report = tenon.json("plugin", "check", "stock", "--device", device)
    for operator in report["operators"]:
        statuses = {
            kernel["status"] for kernel in operator["kernels"] if kernel["device"] == device
        }
        assert statuses == {"passed"}, operator["name"]


def test_the_manual_lists_every_operator(tenon):
    page = (ROOT / "docs" / "stock-operators.md").read_text()
    names = {operator["name"] for operator in tenon.json("plugin", "list", "stock")["operators"]}
    assert len(names) > 50
    assert names <= set(re.findall(r"`(\w+)`", page))


DOUBLING = '<domain: "com.microsoft", opset_import: ["" : 18]> Gelu (x) => (y) { y = Add(x, x) }'


def test_a_plugin_or_the_models_own_function_comes_first(tenon, tmp_path):
    model = NodeModel(tmp_path, {"x": (np.float32, [5])})
    model.add("com.microsoft::Gelu", "x")
    x, plugin = normal(5), tmp_path / "doubling.onnxtxt"
    plugin.write_text(DOUBLING)
    np.testing.assert_array_equal(
        model.build(tenon, "cpu", "--plugin", plugin)({"x": x})["y0_0"], 2 * x
    )

    holder = onnx.load(model.path)
    holder.functions.append(onnx.parser.parse_function(DOUBLING))
    onnx.save(holder, model.path)
    tenon("run", model.path, "--inputs", tmp_path / "in.npz", "--save-outputs", tmp_path / "y.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y0_0"], 2 * x)


def test_formulas_can_be_written_out_as_standard_operators(tenon, tmp_path):
    model = NodeModel(tmp_path, {"x": (np.float32, ["b", 3, 8])})
    model.add("com.microsoft::SkipLayerNormalization", "x", "x", normal(8), normal(8, seed=1))
    model.add("com.microsoft::BiasGelu", "x", normal(8))
    arrays = {"x": normal(2, 3, 8)}
    want, plain = model.by_onnx_runtime(arrays), tmp_path / "plain.onnx"
    tenon("surgeon", "inline", model.path, "--plugin", "stock", "-o", plain)
    assert {node.domain for node in onnx.load(plain).graph.node} == {""}
    got = onnxruntime.InferenceSession(plain).run(list(want), arrays)
    model.assert_close(dict(zip(want, got, strict=True)), want, 1e-5)


def test_a_deployment_without_its_library_is_told_what_is_missing(tenon, tmp_path):
    model = NodeModel(tmp_path, {"boxes": (np.float32, [1, 9, 4]), "s": (np.float32, [1, 9, 2])})
    model.add("EfficientNMS_TRT", "boxes", "s", outputs=4)
    model.build(tenon, "cpu", "--embed-plugins")
    assert (tmp_path / "model.tenon").stat().st_size < 50_000

    bare = tmp_path / "lib"
    bare.mkdir()
    runtime = shutil.copy(tenon.folder / "lib" / "libtenon_runtime.so", bare)
    settings = {"LD_PRELOAD": runtime, "LD_LIBRARY_PATH": str(tenon.folder / "lib")}
    done = tenon("run", tmp_path / "model.tenon", "--device", "cpu", status=2, env=settings)
    assert "libtenon_stock.so: tenon.stock::Suppress" in done.stderr


@pytest.mark.parametrize("name", ["bert-opset14", "gpt2", "mobilenetv3", "vit"])
def test_models_that_onnx_runtime_has_optimized(tenon, device, tmp_path, name):
    [case] = [case for case in CASES if case.name == name]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(model := tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(case.model, options)
    assert any(node.domain == "com.microsoft" for node in onnx.load(model).graph.node)
    tenon("build", model, "-o", engine := tmp_path / "model.tenon", "--device", device)
    for data in case.data_sets:
        inputs, outputs = tmp_path / data.name / "in", tmp_path / data.name / "out"
        shutil.copytree(data, inputs, ignore=shutil.ignore_patterns("output_*"))
        tenon(
            "run", engine, "--device", device, "--inputs", inputs, "--save-outputs", f"{outputs}/"
        )
        for want in data.glob("output_*.pb"):
            case.assert_matches(load_tensor(outputs / want.name), load_tensor(want), "fp32", name)


def efficient_nms(codes, logits, anchors, **node):
    centres = anchors[..., :2] + codes[..., :2] * anchors[..., 2:]
    reach = np.exp(codes[..., 2:]) * anchors[..., 2:] / 2
    *found, classes, _ = references.detections(
        np.concatenate([centres - reach, centres + reach], -1)[:, :, None],
        1 / (1 + np.exp(-logits)),
        node["max_output_boxes"],
        lambda score, _: score >= node["score_threshold"],
        lambda a, b: references.overlap(a, b) >= node["iou_threshold"],
    )
    return *found, np.maximum(classes, 0)


def with_attributes(function, *names):
    return lambda *inputs, **node: function(*inputs, *(node[name] for name in names))


VENDOR_NODES = {
    "EfficientNMS_TRT": efficient_nms,
    "VoxelGeneratorPlugin": with_attributes(
        references.pillars,
        *["point_cloud_range", "voxel_size", "max_voxels", "max_num_points_per_voxel"],
    ),
    "PillarScatterPlugin": lambda *x, dense_shape: (references.scattered(*x, dense_shape),),
    "DecodeBbox3DPlugin": with_attributes(
        references.decoded,
        *["point_cloud_range", "anchors", "anchor_bottom_height", "dir_offset", "score_thresh"],
    ),
}


def test_the_example_networks(tenon, tmp_path):
    script = ROOT / "examples" / "vendor_models.py"
    command = [sys.executable, script, "--tenon-dir", tenon.folder, "--folder", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    operators = [
        type(name, (OpRun,), {"op_domain": "TRT", "_run": staticmethod(run)})
        for name, run in VENDOR_NODES.items()
    ]
    for name, count in [("detector", "count"), ("point_pillars", "box_counts")]:
        oracle = ReferenceEvaluator(onnx.load(tmp_path / f"{name}.onnx"), new_ops=operators)
        wanted = oracle.run(None, dict(np.load(tmp_path / f"{name}.npz")))
        got = np.load(tmp_path / f"{name}_outputs.npz")
        assert got[count].min() > 0
        for port, want in zip(oracle.output_names, wanted, strict=True):
            np.testing.assert_allclose(got[port], want, 1e-4, 1e-4, err_msg=port, strict=True)
