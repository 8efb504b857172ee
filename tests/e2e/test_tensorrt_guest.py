"""Tenon's plugins, built as a library for TensorRT and loaded back through the bridge."""

import ctypes

import numpy as np
import pytest

from plugin_runs import PluginRuns
from small_models import save_npz
from trial import normal

ALL = """(float[n, 4] x, float[4] control, int64[k] rows)
    => (gated, thinned, best, picked, shrunk) {
  gated = Gate <slope = 2.5> (x, control)
  thinned, best = Thinned <steps = [3]> (x)
  picked = Pick(x, rows)
  shrunk = Shrunk <plugin_version = "2", by = 0.25> (x)
}"""


@pytest.fixture
def offline(tenon, tmp_path):
    runs = PluginRuns(tenon, tmp_path)
    runs.device = ("--cuda-arch", "90")
    return runs


def test_it_shows_only_tensorrts_entry_points(tenon, tensorrt):
    library = ctypes.CDLL(tensorrt("exported"))
    assert hasattr(library, "getCreators")
    assert hasattr(library, "setLoggerFinder")
    assert not hasattr(library, "tenon_plugin")
    listed = tenon.json("plugin", "list", tensorrt("exported"))["operators"]
    assert {entry["kernels"][0]["name"] for entry in listed} == {"IPluginV3"}
    fields = {(entry["name"], entry["version"]): entry["attributes"] for entry in listed}
    assert fields["Gate", 1] == ["slope"]
    assert fields["Shrunk", 2] == ["by"]


def test_types_and_sizes_come_through(offline, tensorrt):
    offline.build(ALL, tensorrt("exported"), flags=["--shapes", "x:9x4,rows:5"])
    outputs = offline.tenon.json("inspect", offline.engine)["outputs"]
    assert [(port["dtype"], port["shape"]) for port in outputs] == [
        ("float32", [9, 4]),
        ("float32", [12, 4]),
        ("int64", [9, 1]),
        ("float32", [5, 4]),
        ("float32", [9, 4]),
    ]


def test_a_dynamic_size_is_the_operators_own(offline, tensorrt):
    """Rows 1, 4, 7 and so on, and then all."""
    graph = "(float[n, 4] x) => (y) { y, best = Thinned <steps = [3]> (x) }"
    profile = ["--min-shapes=x:2x4", "--opt-shapes=x:5x4", "--max-shapes=x:20x4"]
    offline.build(graph, tensorrt("exported"), flags=profile)
    size = offline.tenon.json("inspect", offline.engine)["outputs"][0]["shape"][0]
    functions = {"floordiv": lambda a, b: a // b, "min": min, "max": max}
    for n in range(2, 21):
        assert eval(size, {**functions, "n": n}) == len(range(1, n, 3)) + n


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("Found", "depends on data"),
        ('Shy <mode = "on", gain = 2.0>', 'reads attribute "gain", which TensorRT was not told of'),
        ("Gate", "it takes 2 inputs"),
    ],
)
def test_a_node_is_refused(offline, tensorrt, node, words):
    graph = f"(float[3] x) => (y) {{ y = {node} (x) }}"
    done = offline.tenon(*offline.arguments(graph, [tensorrt("exported")], ()), status=2)
    assert words in done.stderr[done.stderr.index("error: ") :]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float16", 4e-3)])
def test_results_are_numpys(tenon, gpu, tensorrt, tmp_path, dtype, tolerance):
    runs = PluginRuns(tenon, tmp_path, "cuda")
    runs.build(ALL.replace("float[", dtype.removesuffix("32") + "["), tensorrt("exported"))
    x, control = normal(11, 4).astype(dtype), normal(4, seed=1).astype(dtype)
    rows = np.int64([10, 0, 3])
    got = runs.run("--plugin", tensorrt("exported"), x=x, control=control, rows=rows)
    want = {
        "gated": x / (1 + np.exp(-2.5 * control)),
        "thinned": np.vstack([x[1::3], x]),
        "best": x.argmax(1, keepdims=True),
        "picked": x[rows],
        "shrunk": x - np.clip(x, -0.25, 0.25),
    }
    for name, array in want.items():
        np.testing.assert_allclose(
            got[name], array, tolerance, tolerance, err_msg=name, strict=True
        )


def test_invalid_data_fails_the_run(tenon, gpu, tensorrt, tmp_path):
    runs = PluginRuns(tenon, tmp_path, "cuda")
    runs.build("(float[3, 4] x, int64[1] i) => (y) { y = Pick(x, i) }", tensorrt("exported"))
    inputs = save_npz(tmp_path / "in.npz", {"x": normal(3, 4), "i": np.int64([3])})
    done = tenon("run", runs.engine, "--plugin", tensorrt("exported"), "--inputs", inputs, status=2)
    assert "its enqueue gives -1" in done.stderr
    assert "out of range" in done.stderr
