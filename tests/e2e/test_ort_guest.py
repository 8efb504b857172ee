"""Tenon's plugins, loaded by the real ONNX Runtime."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidGraph

from plugin_runs import PluginRuns, library
from sparse_layers import CHANNELS, LAYERS, WithPlugin, assert_like_dense, save_layers, voxels
from trial import normal

pytestmark = pytest.mark.unsanitized


@pytest.fixture(autouse=True)
def guest(tenon):
    if not (tenon.folder / "lib" / "libtenon_ort_guest.so").exists():
        pytest.skip("Tenon was built without ONNX Runtime's headers")


class InOnnxRuntime:
    def __init__(self, plugin, model):
        if isinstance(model, str):
            header = '<ir_version: 9, opset_import: ["" : 18, "t" : 1, "custom.plugin" : 1]> model'
            model = onnx.parser.parse_model(f"{header} {model}").SerializeToString()
        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library(str(plugin))
        self.session = onnxruntime.InferenceSession(model, options)
        self.ports = {port.name: port for port in self.session.get_outputs()}

    def run(self, **inputs):
        return dict(zip(self.ports, self.session.run(None, inputs), strict=True))


def test_a_formula_gives_what_it_does_in_tenon(tenon, tmp_path):
    text = "(float[n, 7] x) => (float[] y) { y = custom.plugin.HardSwishPlugin(x) }"
    hosted, own = InOnnxRuntime(tenon.plugin("hardswish"), text), PluginRuns(tenon, tmp_path)
    own.build(text, tenon.plugin("hardswish"))
    assert hosted.ports["y"].shape == ["n", 7]
    batches = [3 * normal(rows, 7) for rows in (5, 0, 1, 300) * 8]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: hosted.run(x=x)["y"], batches))
    for x, y in zip(batches, results, strict=True):
        np.testing.assert_allclose(y, x * np.clip(x + 3, 0, 6) / 6, 1e-6, 1e-6, strict=True)
    np.testing.assert_array_equal(results[0], own.run(x=batches[0])["y"])


def test_like_nodes_share_one_inference(tenon):
    plugin = library(tenon, "guests")

    def session(*times):
        nodes = " ".join(f"y{i} = t.Tiled <times = {n}> (x)" for i, n in enumerate(times))
        outputs = ", ".join(f"float[] y{i}" for i in range(len(times)))
        hosted = InOnnxRuntime(plugin, f"(float[3] x) => ({outputs}) {{ {nodes} }}")
        assert [port.shape for port in hosted.ports.values()] == [[3 * n] for n in times]
        return ctypes.CDLL(plugin).expansions()

    first = session(2, 5)
    assert session(5, 2, 2, 5, 5) == first
    assert session(2, 7) > first


def test_sparse_conv_gives_what_it_does_in_tenon(tenon, tmp_path):
    model = save_layers(tmp_path / "m.onnx", LAYERS)
    hosted = InOnnxRuntime(tenon.plugin("sparse_conv"), model)
    assert hosted.ports["same_features"].shape == ["n", 40]
    assert hosted.ports["grown_indices"].type == "tensor(int32)"
    assert hosted.ports["grown_indices"].shape[0] != hosted.ports["odd_indices"].shape[0]
    for indices in (voxels(200), voxels(0)):
        assert_like_dense(hosted, indices, np.float32, 2e-5)
    inputs = {"features": normal(50, CHANNELS), "indices": voxels(50)}
    theirs = hosted.run(**inputs)
    for name, own in WithPlugin(tenon, model, "cpu", "sparse_conv").run(**inputs).items():
        np.testing.assert_array_equal(theirs[name], own, strict=True)


def test_each_kind_of_input_output_and_attribute(tenon):
    hosted = InOnnxRuntime(
        library(tenon, "guests"),
        """(float[n, 3] x, float gain) => (float[] a, float[] b, float[] c, float[] top,
                                           int64[] where, float[] framed)
        <float[3] bias = {1, 2, 3}> {
          a = t.Affine(x, gain, bias)
          b = t.Total(x, a, bias)
          c = t.Total(x)
          top, where = t.Best <count = 2> (x)
          framed = t.Framed <mode = "fill", gain = 0.5, pads = [0, 1, 0, 0], fill = float {9}> (x)
        }""",
    )
    assert hosted.ports["where"].shape == ["n", 2]
    assert hosted.ports["framed"].shape == ["n", 4]
    x, bias = normal(4, 3), np.float32([1, 2, 3])
    wanted = {
        "a": 2 * x + bias,
        "b": 3 * x + 2 * bias,
        "c": x,
        "top": -np.sort(-x)[:, :2],
        "where": np.argsort(-x)[:, :2],
        "framed": np.pad(x / 2, [(0, 0), (1, 0)], constant_values=9),
    }
    for name, got in hosted.run(x=x, gain=np.array(2, np.float32)).items():
        np.testing.assert_allclose(got, wanted[name], 1e-6, 1e-6, err_msg=name, strict=True)


def test_an_input_that_is_left_out(tenon):
    text = '(float[2] x) => (float[2] y) { y = t.Affine(x, "", x) }'
    hosted = InOnnxRuntime(library(tenon, "guests"), text)
    assert hosted.run(x=np.float32([1, 2]))["y"].tolist() == [2, 4]


def test_an_unknown_rank_is_not_taken_for_a_scalar(tenon):
    text = "(float[] x) => (int64[] shape) { y = t.Affine(x) shape = Shape(y) }"
    hosted = InOnnxRuntime(library(tenon, "guests"), text)
    for shape in ([2, 3], [], [4]):
        assert hosted.run(x=np.zeros(shape, np.float32))["shape"].tolist() == shape


def test_failures_name_their_cause(tenon):
    text = '(float[2] x) => (float[] y) { y = t.Framed <mode = "fill"> (x) }'
    with pytest.raises(Fail, match='attribute "pads"'):
        InOnnxRuntime(library(tenon, "guests"), text).run(x=np.float32([1, 2]))
    with pytest.raises(InvalidGraph, match=r"output size 1 not in range \[min=2"):
        InOnnxRuntime(library(tenon, "guests"), "(float[2] x) => (float[] y) { y = t.Best(x) }")
    with pytest.raises(Fail, match="several versions of Versioned"):
        InOnnxRuntime(library(tenon, "formulas"), text)
