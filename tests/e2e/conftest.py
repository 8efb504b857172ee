"""Fixtures that drive the built `tenon` command from outside.

`--tenon-dir FOLDER` tests another installation, such as an unpacked bundle.
"""

import ctypes
import functools
import json
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from compared import Compared, save_text
from small_models import dense_model, dense_profile
from trial import Trial

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption(
        "--tenon-dir",
        type=Path,
        default=ROOT / "build",
        help="the folder that holds bin/, lib/ and plugins/ (default: build)",
    )
    parser.addoption("--gpu-only", action="store_true", help="run only the tests that need a GPU")
    parser.addoption(
        "--compute-sanitizer",
        metavar="OPTIONS",
        help="repeat each run under it, as in --compute-sanitizer='--tool memcheck'",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--gpu-only"):
        wanted = [it for it in items if "gpu" in it.fixturenames or "cuda" in it.name]
        config.hook.pytest_deselected(items=list(set(items) - set(wanted)))
        items[:] = wanted


def sanitize(command, flags, **options):
    """Runs a command once more, under compute-sanitizer, which does not keep its exit status."""
    with tempfile.NamedTemporaryFile("r") as log:
        tool = ["compute-sanitizer", "--log-file", log.name, "--check-exit-code", "no"]
        subprocess.run([*tool, *shlex.split(flags), *command], capture_output=True, **options)
        report = log.read()
    if not re.search("SUMMARY: 0 (errors|hazards)|before first instrumented API call", report):
        pytest.fail(f"{' '.join(command)}\n{report[:5000]}", pytrace=False)


class Tenon:
    """`tenon("run", engine, status=2)` runs the command, and fails on any other exit status."""

    def __init__(self, folder, sanitizer=None):
        self.folder = folder
        self.sanitizer = sanitizer
        self.program = folder / "bin" / "tenon"

    def __call__(self, *arguments, status=0, **options):
        """Gives the finished process. `status=None` takes any; `options` go to subprocess.run."""
        command = [str(word) for word in (self.program, *arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=600, **options
        )
        if self.sanitizer and command[1:2] in (["run"], ["verify"]):
            sanitize(command, self.sanitizer, timeout=600, **options)
        if status is not None and done.returncode != status:
            pytest.fail(
                f"{' '.join(command)}\nexited {done.returncode}, not {status}\n"
                f"{done.stdout}{done.stderr}",
                pytrace=False,
            )
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def plugin(self, name):
        """The path of an example plugin: "hardswish" or "swish"."""
        return self.folder / "plugins" / f"lib{name}.so"


@functools.cache
def gpu_absence():
    """Why there is no GPU, or None. Asks the driver, so that no fault of Tenon's causes a skip."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    count = ctypes.c_int()
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return "the NVIDIA driver finds no usable GPU"
    return None if count.value else "the NVIDIA driver finds no GPU"


@pytest.fixture(scope="session")
def tenon(request):
    option = request.config.getoption
    command = Tenon(option("--tenon-dir").resolve(), option("--compute-sanitizer"))
    if not command.program.exists():
        pytest.exit(f"{command.program} does not exist; run ./dev build", returncode=2)
    return command


@pytest.fixture(scope="session")
def tenon_exec(tenon):
    front_end = Tenon(tenon.folder)
    front_end.program = tenon.program.with_name("tenon-exec")
    return front_end


@pytest.fixture(scope="session")
def cuda_module(tenon):
    """For tests that compile for CUDA, which takes no GPU."""
    if not (tenon.folder / "lib" / "libtenon_cuda.so").exists():
        pytest.skip("Tenon was built without a CUDA toolkit")


@pytest.fixture(scope="session")
def gpu(cuda_module):
    """For tests that run on a GPU."""
    if reason := gpu_absence():
        pytest.skip(reason)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Runs a test once on each device."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(params=[10, 11], ids="trt{}".format)
def tensorrt(request, tenon, cuda_module):
    """Runs a test for each major version. `tensorrt("kinds")` is one of tests/plugin/tensorrt."""
    folder = tenon.folder / "tests" / "plugins"
    if not (folder / f"libtrt{request.param}_kinds.so").exists():
        pytest.skip(f"Tenon was built without TensorRT {request.param}'s headers, or without nvcc")

    def library(name):
        return folder / f"libtrt{request.param}_{name}.so"

    library.major = request.param
    return library


@pytest.fixture
def trial(tenon, tmp_path, device):
    """Makes a Trial on each device."""
    return lambda *arguments, **more: Trial(tenon, tmp_path, device, *arguments, **more)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """`small_models.dense_model`. Tests share the file, and must not change it."""
    return dense_model(tmp_path_factory.mktemp("dense") / "model.onnx")


@pytest.fixture(scope="session")
def engine(tenon, model):
    """That model built for the CPU, for batches of 1 to 8."""
    path = model.with_suffix(".tenon")
    tenon("build", model, "-o", path, "--device", "cpu", *dense_profile(min=1, opt=2, max=8))
    return path


@pytest.fixture
def build(tenon, device, tmp_path):
    """`build(ports, nodes, *flags)` gives a `Compared`. Keywords go to `save_text`."""

    def compared(ports, nodes, *flags, **options):
        model = save_text(tmp_path / "model.onnx", ports, nodes, **options)
        return Compared(tenon, model, "--device", device, *flags)

    return compared
