"""TensorRT plugins give NumPy's results on the GPU, in engines that were saved and loaded again."""

import numpy as np
import pytest

from plugin_runs import PluginRuns
from small_models import save_model
from trial import normal


@pytest.fixture
def runs(tenon, gpu, tmp_path):
    return PluginRuns(tenon, tmp_path, "cuda")


@pytest.mark.parametrize(
    ("way", "precision"),
    [("registered", "fp32"), ("registered", "fp16"), ("linked", "fp16"), ("listed", "fp32")],
)
def test_activations_under_dynamic_shapes(runs, tensorrt, way, precision):
    """In FP16, halves start at the first product. This one swaps two columns, which is exact."""
    graph = """(float[n, 3, h, 2] x) => (hard, soft) <float[2, 2] w = {0, 1, 1, 0}> {
      swapped = MatMul(x, w)
      hard = custom.plugin.HardSwishPlugin <alpha = 0.25, beta = 0.375> (swapped)
      swished = SwishPlugin <beta = 1.5> (swapped)
      soft = Neg(swished)
    }"""
    profile = ["--min-shapes=x:1x3x1x2", "--opt-shapes=x:4x3x8x2", "--max-shapes=x:9x3x70x2"]
    runs.build(graph, tensorrt(way), flags=["--precision", precision, *profile])
    steps = runs.tenon.json("inspect", runs.engine)["steps"]
    assert [step["precision"] for step in steps if step["kind"] == "plugin"] == [precision] * 2
    # In FP16 the input and the result are each rounded once, to 11 bits.
    tolerance = 2e-3 if precision == "fp16" else 1e-6
    for shape in [(1, 3, 1, 2), (9, 3, 70, 2)]:
        x = normal(*shape)
        got = runs.run("--plugin", tensorrt(way), x=np.ascontiguousarray(x[..., ::-1]))
        hard, soft = x * np.clip(0.25 * x + 0.375, 0, 1), -x / (1 + np.exp(-1.5 * x))
        np.testing.assert_allclose(got["hard"], hard, tolerance, tolerance, strict=True)
        np.testing.assert_allclose(got["soft"], soft, tolerance, tolerance, strict=True)


def test_one_context_follows_changing_shapes(runs, tensorrt):
    """Each turn of the loop gives both plugins a longer vector."""
    graph = """(float[3] x) => (float[m] y) <int64 turns = {3}, bool yes = {1}> {
      y = Loop(turns, yes, x) <body = body (int64 i, bool on, float[k] v) => (bool go, float[l] w) {
        go = Identity(on)
        hard = HardSwishPlugin <alpha = 0.25, beta = 0.5> (v)
        soft = SwishPlugin <beta = 2.0> (v)
        w = Concat <axis = 0> (hard, soft)
      }>
    }"""
    runs.build(graph, tensorrt("linked"), flags=["--embed-plugins"])
    want = x = normal(3)
    for _ in range(3):
        want = np.hstack([want * np.clip(want / 4 + 0.5, 0, 1), want / (1 + np.exp(-2 * want))])
    got = runs.run("--trust-embedded", x=x)["y"]
    np.testing.assert_allclose(got, want, 1e-5, 1e-6, strict=True)


def test_the_parts_of_the_interfaces(runs, tensorrt):
    graph = """(float[n, 8] x, float[2, 3, 4, 5] image, float[m] v)
        => (columns, numbered, positives, count, cycled, bumped, negated, tripled, other) {
      columns = Columns <step = 3> (x)
      numbered = Numbered(image)
      found, count = Positives(v)
      positives = Sqrt(found)
      shape = Shape(x)
      cycled = Cycle <tensorrt_plugin_shape_input_indices = [-2]> (shape, v)
      bumped = InPlace(v)
      negated = Neg(v)
      tripled = Times <plugin_version = "003"> (v)
      other = Times <plugin_namespace = "other"> (v)
    }"""
    profile = ["--min-shapes=x:1x8,v:1", "--opt-shapes=x:2x8,v:4", "--max-shapes=x:20x8,v:50"]
    runs.build(graph, tensorrt("kinds"), flags=profile)
    x, image, v = normal(5, 8), normal(2, 3, 4, 5), normal(11)
    got = runs.run("--plugin", tensorrt("kinds"), x=x, image=image, v=v)
    want = {
        "columns": x[:, ::3] + 20,
        "numbered": image + np.float32([0, 1, 2]).reshape(3, 1, 1),
        "positives": np.sqrt(v[v > 0]),
        "count": np.int32((v > 0).sum()),
        "cycled": np.resize(v, (5, 8)),
        "bumped": np.hstack([v[:1] + 5, v[1:]]),
        "negated": -v,
        "tripled": 3 * v,
        "other": 4 * v,
    }
    for name, array in want.items():
        np.testing.assert_allclose(got[name], array, 1e-6, err_msg=name, strict=True)


def test_the_older_kinds(runs, tensorrt):
    graph = "(float[3, 4, 5] x) => (a, b, c) { a = SumV2(x) b = SumV2Ext(x) c = SumV2IOExt(x) }"
    runs.build(graph, tensorrt("older"))
    x = normal(3, 4, 5)
    got = runs.run("--plugin", tensorrt("older"), x=x)
    for name in "abc":
        np.testing.assert_allclose(got[name], x.sum((1, 2))[:, None], 0, 1e-5, strict=True)


def test_a_plugin_gets_a_cublas_handle(runs, tensorrt):
    runs.build("(float[n, 7] x) => (y) { y = Gram(x) }", tensorrt("cublas"))
    x = normal(5, 7)
    got = runs.run("--plugin", tensorrt("cublas"), x=x)["y"]
    np.testing.assert_allclose(got, x @ x.T, 0, 1e-5, strict=True)


def test_a_failed_enqueue_fails_the_run(runs, tensorrt):
    runs.build("(float[2] x) => (y) { y = Reports(x) }", tensorrt("kinds"))
    done = runs.tenon("run", runs.engine, "--plugin", tensorrt("kinds"), status=2)
    assert "its enqueue gives 7: this one never runs" in done.stderr


@pytest.mark.parametrize("name", ["registered", "older"])
def test_check_passes_sound_plugins(tenon, gpu, tensorrt, name):
    report = tenon.json("plugin", "check", tensorrt(name), "--device", "cuda")
    for entry in report["operators"]:
        [kernel] = entry["kernels"]
        assert kernel["status"] == "passed"
        assert len(kernel["types"]) == (2 if name == "registered" else 1)


def test_check_takes_shape_inputs_and_size_tensors_from_a_model(runs, tensorrt):
    graph = """(float[m] v) => (cycled, found) <int64[2] shape = {4, 3}> {
      cycled = Cycle <tensorrt_plugin_shape_input_indices = [1]> (v, shape)
      found = Positives(v)
    }"""
    model = save_model(runs.model, graph)
    report = runs.tenon.json("plugin", "check", tensorrt("kinds"), "--model", model, *runs.device)
    assert [entry["kernels"][0]["status"] for entry in report["operators"]] == ["passed"] * 2


def test_check_finds_state_that_is_lost(tenon, gpu, tensorrt):
    report = tenon.json("plugin", "check", tensorrt("mistakes"), "--device", "cuda", status=1)
    found = {e["name"]: [f["check"] for f in e["findings"]] for e in report["operators"]}
    assert found == {
        "*::Swaps": ["serializer"],
        "*::Undercounts": ["serializer"],
        "*::Misnames": ["serializer"],
        "*::Forgets": ["reload"],
        "*::ClonesBadly": ["reload"],
        "*::Changes": [],
    }


def test_state_that_was_saved_for_other_types_is_refused(runs, tensorrt, monkeypatch):
    runs.build("(float16[2, 3] x) => (y) { y = Changes(x) }", tensorrt("mistakes"))
    command = ("run", runs.engine, "--plugin", tensorrt("mistakes"))
    runs.tenon(*command)
    monkeypatch.setenv("LATER_RELEASE", "1")
    assert "saved for other types or formats" in runs.tenon(*command, status=2).stderr
