"""Building in TF32, FP16, BF16 and INT8, and choosing the precision of layers and ports."""

import re

import numpy as np
import pytest

from cases import relative_error
from compared import floats
from quantized import classifier, precisions, run, samples
from small_models import refusal, save_model, save_npz
from surgery import outputs_of

X = floats(5, 3, 12, 12)
# Some units in the last place that each keeps, over five layers.
BOUNDS = {"tf32": 2**-9, "fp16": 2**-9, "bf16": 2**-6, "int8": 2**-5}


class Lowered:
    def __init__(self, tenon, device, folder):
        self.tenon, self.device, self.engine = tenon, device, folder / "m.tenon"
        self.model = classifier(folder / "m.onnx")
        self.data = ("--calibration-data", samples(folder / "data.npz"))

    def __call__(self, precision, *flags):
        target = ("--device", self.device, "--precision", precision)
        self.said = self.tenon("build", self.model, "-o", self.engine, *target, *flags)
        return precisions(self.tenon, self.engine)

    def error(self, x=X, oracle=None):
        got = run(self.tenon, self.engine, x=x)["y"]
        return relative_error(got, outputs_of(oracle or self.model, x=x)["y"])

    def reasons(self):
        found = self.tenon.json("inspect", self.engine)["precision_exceptions"]
        return {it["node"].removesuffix("_node"): it["reason"] for it in found}


@pytest.fixture
def lowered(tenon, device, tmp_path):
    return Lowered(tenon, device, tmp_path)


@pytest.mark.parametrize("precision", BOUNDS)
def test_a_build_is_close_to_float32_and_says_how_close(lowered, precision):
    steps = lowered(precision, *lowered.data)
    is_exact = (precision, lowered.device) == ("tf32", "cpu")
    assert is_exact or steps["first"] == precision
    assert lowered.error() < BOUNDS[precision]
    assert lowered.error(floats(2, 3, 17, 9)) < BOUNDS[precision]
    reported = float(re.search(r"y +relative error (\S+)", lowered.said.stdout)[1])
    assert reported == pytest.approx(lowered.error(floats(24, 3, 12, 12)), rel=0.05, abs=1e-6)


@pytest.mark.parametrize("flags", [[], ["--no-fusion"], ["--shapes=x:5x3x12x12"]])
def test_int8_takes_every_layer_but_the_first(tenon, lowered, flags):
    steps = lowered("int8", *lowered.data, *flags)
    assert steps == {"stem": "fp16"} | dict.fromkeys(["first", "second", "third", "y"], "int8")
    assert "few input channels" in lowered.reasons()["stem"]
    on_bytes = 36 * 32 * 32 * 10 + 9 * 64 * 32 * 9 + 640
    if "--shapes=x:5x3x12x12" in flags:
        share = tenon.json("inspect", lowered.engine)["int8_share"]
        assert share == pytest.approx(on_bytes / (on_bytes + 144 * 32 * 27))
    assert lowered.error() < BOUNDS["int8"]


def test_a_formula_plugin_fuses_into_an_int8_layer(tenon, lowered, tmp_path):
    oracle = classifier(tmp_path / "plain.onnx", "HardSwish")
    lowered("int8", *lowered.data)
    with_relu = len(tenon.json("inspect", lowered.engine)["steps"])
    classifier(lowered.model, "custom.plugin.HardSwishPlugin")
    assert lowered("int8", *lowered.data, "--plugin", tenon.plugin("hardswish"))["first"] == "int8"
    assert len(tenon.json("inspect", lowered.engine)["steps"]) == with_relu
    assert lowered.error(oracle=oracle) < BOUNDS["int8"]


def test_sample_data_keeps_in_float32_what_would_overflow(lowered):
    text = """(float[batch,16] x) => (float[batch,16] y) {
        a = MatMul(x, big)  b = Relu(a)  c = MatMul(b, small)  y = Neg(c) }"""
    save_model(lowered.model, text, {"big": floats(16, 16) * 300, "small": floats(16, 16) / 1e3})
    x = floats(32, 16) * 300
    lowered("fp16")
    assert not lowered.error(x) < 0.1
    steps = lowered("fp16", "--calibration-data", save_npz(lowered.data[1], {"x": x}))
    assert (steps["a"], steps["c"]) == ("fp32", "fp32")
    assert "too much for float16" in lowered.reasons()["a"]
    assert lowered.error(x) < 0.01


def test_layers_take_the_precision_of_the_last_pattern(lowered):
    pins = ["--layer-precision", "Conv:fp32,s*_node:bf16", "--layer-precision", "stem_node:fp16"]
    expected = {"stem": "fp16", "first": "fp32", "second": "bf16", "third": "fp32", "y": "int8"}
    assert lowered("int8", *lowered.data, *pins) == expected
    assert lowered.reasons()["second"] == "--layer-precision s*_node:bf16"
    assert lowered.error() < BOUNDS["int8"]
    steps = lowered("fp32", *lowered.data, "--layer-precision", "third_node:int8")
    assert [node for node, precision in steps.items() if precision != "fp32"] == ["third"]


def test_ports_take_the_types_that_are_asked_for(tenon, lowered):
    lowered("fp16", "--input-type", "x:uint8", "--output-type", "fp16")
    pixels = (X > 0).astype(np.uint8)
    got = run(tenon, lowered.engine, x=pixels)["y"]
    assert got.dtype == np.float16
    assert (
        relative_error(got, outputs_of(lowered.model, x=np.float32(pixels))["y"]) < BOUNDS["fp16"]
    )


def test_max_error_raises_only_the_layer_that_needs_it(tenon, tmp_path):
    # The second product takes the differences of large numbers that are nearly equal.
    text = """(float[batch,16] x) => (float[batch,16] y) {
        a = MatMul(x, w)  t = Tanh(a)  far = Add(t, offset)  b = MatMul(far, differences)
        u = Tanh(b)  y = MatMul(u, w) }"""
    differences = np.float32(np.eye(16) - np.roll(np.eye(16), 1, 0))
    weights = {"w": floats(16, 16) / 4, "offset": np.float32(20), "differences": differences}
    lowered = Lowered(tenon, "cpu", tmp_path)
    save_model(lowered.model, text, weights)
    save_npz(lowered.data[1], {"x": (x := floats(256, 16))})
    lowered("int8", *lowered.data)
    assert lowered.error(x) > 0.03
    assert lowered("int8", *lowered.data, "--max-error", 0.03) == {
        "a": "int8",
        "b": "fp16",
        "y": "int8",
    }
    assert lowered.error(x) <= 0.03
    assert "--max-error 0.03" in lowered.reasons()["b"]
    steps = lowered("int8", *lowered.data, "--max-error", 0.002)
    assert "fp32" in steps.values()
    assert "fp16" in steps.values()
    assert lowered.error(x) <= 0.002
    flags = ["--precision", "fp16", *lowered.data, "--max-error", 1e-9, "--output-type", "fp16"]
    assert "no choice of precisions" in refusal(tenon, "inspect", lowered.model, *flags)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_model_with_quantizers_runs_on_bytes(tenon, lowered, tmp_path, precision):
    original, lowered.model = lowered.model, tmp_path / "qdq.onnx"
    tenon("calibrate", original, "--data", lowered.data[1], "-o", lowered.model, "--device", "cpu")
    assert (
        0
        < relative_error(outputs_of(lowered.model, x=X)["y"], outputs_of(original, x=X)["y"])
        < BOUNDS["int8"]
    )
    assert list(lowered(precision).values()).count("int8") == 4
    assert lowered.error() < BOUNDS["int8"] / 2


@pytest.mark.usefixtures("cuda_module")
@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("precision", ["tf32", "bf16", "int8"])
def test_kernels_compile_without_a_gpu(tenon, tmp_path, precision, architecture):
    lowered = Lowered(tenon, "auto", tmp_path)
    flags = ["--cuda-arch", architecture, "--opt-shapes=x:8x3x32x32", *lowered.data]
    assert lowered(precision, *flags)["third"] == precision
    assert "cannot run here" in lowered.said.stderr


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_synthesizer_keeps_its_length(tenon, device, tmp_path, precision):
    text = """(float[1,8,n] x) => (float[1,8,m] y) {
        durations = Conv(x, pick)
        whole = Ceil(durations)
        total = ReduceSum<keepdims = 0>(whole)
        length = Cast<to = 7>(total)
        steps = Range(zero, length, one)
        positions = Mod(steps, two)
        frames = Gather<axis = 2>(x, positions)
        y = ConvTranspose<strides = [2]>(frames, up)
    }"""
    weights = {"pick": np.eye(1, 8, dtype=np.float32)[..., None], "up": floats(8, 8, 2)}
    numbers = {name: np.array(value) for value, name in enumerate(["zero", "one", "two"])}
    model, engine = save_model(tmp_path / "m.onnx", text, weights | numbers), tmp_path / "m.tenon"
    x = floats(1, 8, 3)
    x[0, 0] = 2.0001  # Float16 has only 2 for it.
    data = ("--calibration-data", save_npz(tmp_path / "data.npz", {"x": x}))
    build = ("build", model, "-o", engine, "--device", device, "--precision", precision, *data)

    tenon(*build)
    got = run(tenon, engine, x=x)["y"]
    assert got.shape == (1, 8, 18)
    assert 1e-5 < relative_error(got, outputs_of(model, x=x)["y"]) < BOUNDS["fp16"]
    exceptions = tenon.json("inspect", engine)["precision_exceptions"]
    assert [it["node"] for it in exceptions if "speech" in it["reason"]] == ["durations_node"]

    tenon(*build, "--layer-precision", "*:fp16")
    assert run(tenon, engine, x=x)["y"].shape == (1, 8, 12)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--precision int8", "neither calibration data nor"),
        ("--precision int8 --calibration-cache absent", '"absent"'),
        ("--precision fp16 --max-error 0.1", "--calibration-data"),
        ("--calibration-data DATA", "no use in fp32"),
        ("--precision fp16 --layer-precision frist_node:fp32", 'did you mean "first_node"'),
        ("--layer-precision first_node", "PATTERN:TYPE"),
        ("--layer-precision Conv:tf32", "or for none"),
        ("--input-type z:fp16", "matches no input"),
        ("--output-type int32", "same kind"),
        (
            "--precision int8 --calibration-data DATA --calibration-method minmax --percentile 99",
            "minmax",
        ),
        ("--precision int8 --calibration-data DATA --mean 0.5", "no images"),
        ("--mean 0.5", "no images"),
    ],
)
def test_a_bad_request(tenon, tmp_path, line, cause):
    words = line.replace("DATA", str(samples(tmp_path / "data.npz"))).split()
    assert cause in refusal(tenon, "inspect", classifier(tmp_path / "m.onnx"), *words)
