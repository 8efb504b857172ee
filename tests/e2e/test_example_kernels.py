"""The example plugins that have kernels. A model holds many nodes, so that few processes start."""

import subprocess
import sys

import numpy as np
import pytest

from compared import floats
from small_models import refusal, save_model
from sparse_layers import (
    CHANNELS,
    GRID,
    LAYERS,
    Layer,
    WithPlugin,
    assert_like_dense,
    save_layers,
    voxels,
)


def test_sparse_conv_is_a_dense_convolution_at_its_sites(tenon, tmp_path, device):
    built = WithPlugin(tenon, save_layers(tmp_path / "m.onnx", LAYERS), device, "sparse_conv")
    assert "runs on the CPU" not in built.warnings
    # A stride of 2 passes over the lone voxel, which leaves one layer with no site.
    for indices in (voxels(700), voxels(23), np.array([[2, 3, 5, 3]], np.int32), voxels(0)):
        assert_like_dense(built, indices, np.float32, 2e-5)


def test_sparse_conv_in_float16(tenon, tmp_path, device):
    model = save_layers(tmp_path / "m.onnx", LAYERS, np.float16)
    assert_like_dense(
        WithPlugin(tenon, model, device, "sparse_conv"), voxels(150), np.float16, 4e-3
    )


def test_sparse_conv_refuses_bad_coordinates(tenon, tmp_path, device):
    model = save_layers(tmp_path / "m.onnx", [LAYERS[0], LAYERS[2]])
    built = WithPlugin(tenon, model, device, "sparse_conv")
    good = voxels(40)
    for bad in (good[7], [0, 0, GRID[1], 0], [-1, 0, 0, 0], [2**31 - 1, -(2**31), 2**31 - 1, 0]):
        indices = np.array([*good, bad], np.int32)
        said = built.error(features=floats(41, CHANNELS), indices=indices)
        assert "found its input data invalid" in said


@pytest.mark.parametrize(
    ("window", "attributes", "message"),
    [
        ((3, 3, 3), {"stride": [2, 2]}, "stride must be 3 int32 values"),
        ((3, 3, 3), {"dilation": [1, 0, 1]}, "dilation must be 3 int32 values"),
        ((3, 2, 3), {"submanifold": 1}, "needs a filter with odd sides"),
        ((3, 3, 3), {"submanifold": 1, "padding": [2, 2, 2]}, "centres its filter"),
        ((8, 1, 1), {}, "the filter is larger than spatial_shape"),
        ((1, 1, 1), {"spatial_shape": [2**30] * 3}, "fewer than 2^31 cells"),
    ],
)
def test_sparse_conv_refuses_bad_attributes(tenon, tmp_path, window, attributes, message):
    model = save_layers(tmp_path / "m.onnx", [Layer("bad_", 2, window, attributes)])
    options = ("--device", "cpu", "--plugin", tenon.plugin("sparse_conv"))
    assert message in refusal(tenon, "build", model, "-o", tmp_path / "m.tenon", *options)


def test_the_hardswish_kernel(tenon, tmp_path, device):
    text = """(float[n] a, float16[n] b) => (float[n] c, float16[n] d) {
        c = custom.plugin.HardSwishKernel(a) d = custom.plugin.HardSwishKernel(b) }"""
    built = WithPlugin(tenon, save_model(tmp_path / "m.onnx", text), device, "hardswish_kernel")
    half = np.linspace(-5, 5, 4099).astype(np.float16)
    x = half.astype(np.float32)
    got, want = built.run(a=x, b=half), x * np.clip(x + 3, 0, 6) / 6
    np.testing.assert_allclose(got["c"], want, 1e-6, 1e-6, strict=True)
    np.testing.assert_allclose(got["d"], want.astype(np.float16), 1e-3, 1e-6, strict=True)


@pytest.mark.parametrize("name", ["sparse_conv", "hardswish_kernel"])
def test_the_examples_pass_plugin_check(tenon, device, name):
    said = tenon("plugin", "check", tenon.plugin(name), "--device", device).stdout
    rows = [line for line in said.splitlines() if f"| {device} |" in line]
    assert rows
    assert all("| passed |" in row for row in rows)


RELOADING = """
import _ctypes, ctypes, pathlib, sys

class Usage(ctypes.Structure):
    _fields_ = [("before", ctypes.c_int * 7), ("in_use", ctypes.c_int), ("after", ctypes.c_int * 2)]

mallinfo = ctypes.CDLL(None).mallinfo
mallinfo.restype = Usage
# A library stays loaded if it is the first to define one of libstdc++'s unique symbols.
ctypes.CDLL(sys.argv[1])
before = mallinfo().in_use
for _ in range(20):
    _ctypes.dlclose(ctypes.CDLL(sys.argv[2])._handle)
print((mallinfo().in_use - before) // 20)
assert sys.argv[2] not in pathlib.Path("/proc/self/maps").read_text()
"""


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", ["swish", "hardswish_kernel"])
def test_unloading_frees_the_pool_of_a_plugins_own_libstdcxx(tenon, name):
    line = [sys.executable, "-c", RELOADING, tenon.plugin("hardswish"), tenon.plugin(name)]
    bytes_per_turn = int(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    assert bytes_per_turn < 16_000  # The pool has 72 KiB.
