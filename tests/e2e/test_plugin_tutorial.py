"""The plugins of docs/plugins.md, which the build extracts, and the projects of `plugin new`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from conftest import ROOT, Tenon
from plugin_runs import VECTOR, PluginRuns, library
from small_models import refusal

pytestmark = pytest.mark.unsanitized


def block(name):
    page = (ROOT / "docs/plugins.md").read_text()
    return re.search(rf"```\w+\n(?://|#) {re.escape(name)}\n(.*?)```", page, re.DOTALL)[1]


@pytest.fixture
def runs(tenon, tmp_path, device):
    return PluginRuns(tenon, tmp_path, device)


def test_a_fused_activation_takes_five_lines(tenon, runs):
    assert len(block("activation.cpp").splitlines()) <= 5
    text = "(float[5] x) => (float[5] y) { a = Neg(x) y = my.HardSwish(a) }"
    runs.build(text, library(tenon, "tutorial_activation"))
    assert len(runs.step_kinds()) == 1
    want = -VECTOR * np.clip(3 - VECTOR, 0, 6) / 6
    np.testing.assert_allclose(runs.run(x=VECTOR)["y"], want, rtol=1e-6)


def test_a_formula_with_an_optional_input_and_an_attribute(tenon, runs):
    text = "(float[5] x) => (float[5] y) { y = my.RmsNorm<epsilon = 0.5>(x, x) }"
    runs.build(text, library(tenon, "tutorial_norm"))
    want = VECTOR**2 / np.sqrt(np.mean(VECTOR**2) + 0.5)
    np.testing.assert_allclose(runs.run(x=VECTOR)["y"], want, rtol=1e-6)


def test_a_function_with_two_inputs_and_outputs(runs, tmp_path):
    (tmp_path / "gates.onnxtxt").write_text(block("gates.onnxtxt"))
    text = """(float[n] x) => (float[n] y, float[n] gate, float[n] z) {
        a = Neg(x) y, gate = my.Gate<slope = 2.0>(a, x) z = my.Gate(x, x) }"""
    runs.build(text, tmp_path / "gates.onnxtxt")
    got = runs.run(x=VECTOR)
    np.testing.assert_allclose(got["gate"], 1 / (1 + np.exp(-2 * VECTOR)), rtol=1e-5)
    np.testing.assert_allclose(got["y"], -VECTOR * got["gate"], rtol=1e-6)
    np.testing.assert_allclose(got["z"], VECTOR / (1 + np.exp(-VECTOR)), rtol=1e-5)


def test_a_cuda_operator_takes_thirty_lines(tenon, runs, device):
    assert len(block("shrink.cu").splitlines()) <= 30
    plugin = library(tenon, "tutorial_shrink")
    if not plugin.exists():
        pytest.skip("Tenon was built without nvcc")
    runs.build("(float[n] x) => (float[n] y) { y = my.Shrink<by = 2.0>(x) }", plugin)
    assert ("plugin" in runs.step_kinds()) == (device == "cuda")
    got = runs.run("--plugin", plugin, x=VECTOR)["y"]
    np.testing.assert_array_equal(got, [1, 0, 0, 0.5, -2])


def test_a_kernel_that_counts(tenon, runs):
    plugin = library(tenon, "tutorial_positives")
    runs.build("(float[n] x) => (float[m] y) { y = my.Positives(x) }", plugin)
    np.testing.assert_array_equal(runs.run("--plugin", plugin, x=VECTOR)["y"], [3, 2.5])


def succeed(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout


@pytest.fixture(scope="module")
def installed(tenon, tmp_path_factory):
    """Installed in one place, and then moved to another."""
    if not (tenon.folder / "cmake_install.cmake").exists() or not shutil.which("cmake"):
        pytest.skip("installing takes a checkout's build and the environment of ./dev")
    folder = tmp_path_factory.mktemp("installed")
    succeed("cmake", "--install", tenon.folder, "--prefix", folder / "first")
    return Tenon((folder / "first").rename(folder / "moved"))


# In a process of its own, which has no other Tenon loaded.
IN_ONNX_RUNTIME = """
import sys, numpy, onnx, onnxruntime
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(sys.argv[1])
model = onnx.parser.parse_model(open(sys.argv[2]).read()).SerializeToString()
x = numpy.linspace(-2, 2, 37, dtype="f")[None]
(y,) = onnxruntime.InferenceSession(model, options).run(None, {"x": x})
assert (y == numpy.maximum(x, x / 4)).all()
"""


@pytest.mark.parametrize("kind", ["formula", "kernel"])
def test_a_new_project_builds_and_passes_against_an_installation(tenon, installed, tmp_path, kind):
    project, build = tmp_path / "soft_clip", tmp_path / "build"
    said = installed("plugin", "new", project, "--kind", kind).stdout
    assert "custom::SoftClip" in said
    prefix = re.search(r"-DCMAKE_PREFIX_PATH=\S+", said)[0]
    cache = (tenon.folder / "CMakeCache.txt").read_text()
    compiler = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.+)", cache, re.MULTILINE)[1]
    compilers = [f"-DCMAKE_{role}_COMPILER={compiler}" for role in ("CXX", "CUDA_HOST")]
    succeed("cmake", "-S", project, "-B", build, "-G", "Ninja", prefix, *compilers)
    succeed("cmake", "--build", build)
    test = ("ctest", "--test-dir", build, "--output-on-failure", "--no-tests=error")
    succeed(*test)
    if (installed.folder / "lib" / "libtenon_ort_guest.so").exists():
        script = (IN_ONNX_RUNTIME, build / "libsoft_clip.so", project / "model.onnxtxt")
        succeed(sys.executable, "-c", *script)

    expected = project / "expected.onnxtxt"
    expected.write_text(expected.read_text().replace("0.25", "0.5"))
    assert subprocess.run(test, capture_output=True).returncode != 0


def test_an_installation_builds_a_plugin_for_tensorrt(tenon, tensorrt, installed, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(mine CXX)
        find_package(tenon REQUIRED)
        add_library(mine_trt MODULE {ROOT / "plugins" / "hardswish.cpp"})
        target_link_libraries(mine_trt PRIVATE tenon::tensorrt{tensorrt.major})
    """)
    cache = (tenon.folder / "CMakeCache.txt").read_text()
    compiler = "-D" + re.search(r"^CMAKE_CXX_COMPILER:\w+=.+", cache, re.MULTILINE)[0]
    build, prefix = tmp_path / "build", f"-DCMAKE_PREFIX_PATH={installed.folder}"
    succeed("cmake", "-S", tmp_path, "-B", build, "-G", "Ninja", prefix, compiler)
    succeed("cmake", "--build", build)
    [listed] = installed.json("plugin", "list", build / "libmine_trt.so")["operators"]
    assert (listed["name"], listed["kernels"][0]["name"]) == ("HardSwishPlugin", "IPluginV3")


@pytest.mark.parametrize("own", [False, True])
def test_the_deployment_examples_build_and_run(tenon, installed, tmp_path, own):
    """With Tenon's compilers, and with the system's `own`, whose libstdc++ may be older."""
    cache = (tenon.folder / "CMakeCache.txt").read_text()
    compilers = [f"-D{it}" for it in re.findall(r"^CMAKE_CX*_COMPILER:\w+=.+", cache, re.MULTILINE)]
    if own:
        if not Path("/usr/bin/g++").exists():
            pytest.skip("the system has no g++")
        compilers = ["-DCMAKE_C_COMPILER=/usr/bin/gcc", "-DCMAKE_CXX_COMPILER=/usr/bin/g++"]
    source, prefix = ROOT / "examples" / "deploy", f"-DCMAKE_PREFIX_PATH={installed.folder}"
    succeed("cmake", "-S", source, "-B", tmp_path, "-G", "Ninja", prefix, *compilers)
    succeed("cmake", "--build", tmp_path)
    succeed(tmp_path / "make_engine", tmp_path / "m.tenon")
    line = [tmp_path / "run_engine", tmp_path / "m.tenon"]
    assert subprocess.check_output([*line, "1", "2", "6", "3"]).split() == [b"1.5", b"4", b"4.5"]
    refused = subprocess.run([*line, "1"], capture_output=True, text=True)
    assert (refused.returncode, "outside the profile" in refused.stderr) == (1, True)
    libraries = subprocess.check_output(["ldd", line[0]], text=True)
    assert "libtenon_runtime" in libraries
    assert not re.search("libonnx|libprotobuf|libtenon_builder", libraries)


def test_a_new_project_overwrites_nothing_and_needs_a_plain_name(tenon, tmp_path):
    tenon("plugin", "new", "mine", cwd=tmp_path)
    assert "already exists" in refusal(tenon, "plugin", "new", "mine/", cwd=tmp_path)
    assert "cannot name a plugin" in refusal(tenon, "plugin", "new", "2 fast", cwd=tmp_path)
    assert "formula or kernel" in refusal(tenon, "plugin", "new", "b", "--kind", "c", cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
