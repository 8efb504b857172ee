"""A library of ONNX Runtime's custom operators gives in Tenon what it gives there."""

import numpy as np
import onnx
import onnxruntime
import pytest

from compared import Compared
from trial import normal


@pytest.fixture
def library(tenon):
    if not (tenon.folder / "lib" / "libtenon_ort_bridge.so").exists():
        pytest.skip("Tenon was built without ONNX Runtime's headers")
    return tenon.folder / "tests" / "plugins" / "libfor_onnx_runtime.so"


def save(folder, graph):
    header = '<ir_version: 9, opset_import: ["" : 18, "ort" : 1]> model'
    onnx.save(onnx.parser.parse_model(f"{header} {graph}"), folder / "model.onnx")
    return folder / "model.onnx"


class Hosted(Compared):
    def __init__(self, tenon, model, library, *flags):
        super().__init__(tenon, model, "--plugin", library, *flags)
        self.given = ["--trust-embedded"] if "--embed-plugins" in flags else ["--plugin", library]

    def command(self, inputs):
        run, *rest = super().command(inputs)
        return run, rest[0], *self.given, *rest[1:]


ALL_STYLES = """
(float[n, 5] x, int32[m] numbers, float limit)
    => (float[n, 2] narrow, float[n, 5] product, float[a] some, int32[b] others) <float[c] kept> {
  active = Relu(x)
  columns = ort.Columns <count = 2, gains = [2.0, -3.0]> (active)
  narrow = Tanh(columns)
  sum = ort.Fold <how = "sum"> (x, active, x)
  product = ort.Fold <how = "product"> (sum, x)
  kept = ort.Above(x, limit)
  some = Neg(kept)
  others = ort.Above(numbers)
}"""


@pytest.mark.unsanitized
@pytest.mark.parametrize("flags", [[], ["--embed-plugins"], ["--precision", "fp16"]], ids=str)
def test_results_are_onnx_runtimes(tenon, library, tmp_path, device, flags):
    model = save(tmp_path, ALL_STYLES)
    hosted = Hosted(tenon, model, library, "--device", device, *flags)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(library))
    oracle = onnxruntime.InferenceSession(model, options)
    for rows, limit in [(3, 0.5), (40, 9), (0, 0)]:
        numbers = np.arange(rows, dtype=np.int32) - 2
        inputs = {"x": normal(rows, 5), "numbers": numbers, "limit": np.array(limit, np.float32)}
        got = hosted.run(**inputs)
        for port, want in zip(oracle.get_outputs(), oracle.run(None, inputs), strict=True):
            np.testing.assert_allclose(got[port.name], want, 0, 1e-6, strict=True)


@pytest.fixture
def on_cuda(tenon, library, cuda_module, tmp_path):
    graph = """(float[n, 7] x, float[m] v) => (float[n, n] gram, float[k] twice, int32[2] facts)
        <float[j] doubled> {
      active = Relu(x)
      product = ort.Gram(active)
      gram = Neg(product)
      doubled = ort.Twice(v)
      twice = Abs(doubled)
      facts = ort.Resources(v)
    }"""
    path = library.with_name("libfor_onnx_runtime_cuda.so")
    if not path.exists():
        pytest.skip("Tenon was built without the headers of ONNX Runtime's CUDA provider")
    return lambda *flags: Hosted(tenon, save(tmp_path, graph), path, *flags)


def test_operators_of_the_cuda_provider_stay_on_the_gpu(on_cuda):
    hosted = on_cuda("--cuda-arch", "90")
    assert hosted.count("plugin") == 3
    assert "runs on the CPU" not in hosted.warnings


def test_operators_of_the_cuda_provider_get_its_resources(gpu, on_cuda):
    x, v = normal(5, 7), normal(9)
    got = on_cuda("--device", "cuda").run(x=x, v=v)
    active = np.maximum(x, 0)
    np.testing.assert_allclose(got["gram"], -active @ active.T, 0, 1e-5, strict=True)
    np.testing.assert_array_equal(got["twice"], np.abs(np.tile(v, 2)), strict=True)
    assert got["facts"].tolist() == [1, 1]


def test_a_check_passes_over_overloads_that_the_model_does_not_use(tenon, library, tmp_path):
    model = save(tmp_path, "(float[9] x) => (float[n] y) { y = ort.Above(x) }")
    report = tenon.json("plugin", "check", library, "--model", model, "--device", "cpu")
    statuses = [kernel["status"] for kernel in report["operators"][0]["kernels"]]
    assert statuses == ["passed", "not run"]


def test_a_library_that_imports_the_api_itself(tenon, library, tmp_path):
    model = save(tmp_path, "(float[3] x) => (float[n] y) { y = ort.Above(x) }")
    hosted = Hosted(tenon, model, library.with_name("libimports_ort_api.so"), "--device", "cpu")
    assert hosted.run(x=np.float32([1, -2, 3]))["y"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("ort.Lengths(x)", "it works on strings"),
        ("ort.Above(flags)", "it takes the ONNX types"),
        ("ort.Columns <count = 1, gains = [1.0]> (row)", "it takes a matrix"),
        ("ort.Columns(x)", 'attribute "count" is missing'),
        ("ort.Columns <count = 9, gains = [1.0]> (x)", "too few columns"),
        ('ort.Fold <how = "unprovided"> (x)', "OrtApi::GetAvailableProviders"),
        ("ort.Above(x)", "state the output's rank in the model's value_info"),
    ],
)
def test_failures_name_their_cause(tenon, library, tmp_path, node, words):
    inputs = "float[2, 3] x, float[3] row, bool[2] flags"
    graph = f"({inputs}) => (float[] z) {{ y = {node} z = Identity(y) }}"
    arguments = ["run", save(tmp_path, graph), "--plugin", library, "--device", "cpu"]
    assert words in tenon(*arguments, status=2).stderr
