"""The wheel, made from the build folder and installed into a fresh virtual environment."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from conftest import ROOT

from .models import parse

# All share one installation, so one worker must take them.
pytestmark = pytest.mark.xdist_group("wheel")

TOGETHER = """if True:
    import importlib, sys
    for name in sys.argv[1:]:
        importlib.import_module(name)
    import numpy as np, onnx, onnxruntime, tenon

    model = onnx.load("resnet.onnx")
    onnx.checker.check_model(model, full_check=True)
    engine = tenon.build(model, device="cpu")
    inputs = {engine.inputs[0].name: np.random.default_rng(0).random((1, 3, 64, 64), "f")}
    (wanted,) = onnxruntime.InferenceSession("resnet.onnx").run(None, inputs)
    np.testing.assert_allclose(*engine.run(inputs).values(), wanted, 1e-4, 1e-4)
    try:  # ONNX's parser reports through streams and exceptions, which need one C++ library.
        tenon.build("broken.onnxtxt")
    except tenon.InputError as error:
        print(error)
"""


class Installation:
    """Runs commands with nothing of the checkout's or of its environment's."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *command):
        variables = {"PATH": f"{self.folder}/venv/bin:/usr/bin:/bin"}
        options = {"cwd": self.folder, "env": variables, "text": True, "timeout": 600}
        done = subprocess.run(list(map(str, command)), capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()


def other_python():
    """The system's, if it is of the same release: it loads an older libstdc++ than Tenon's."""
    return shutil.which(f"python3.{sys.version_info.minor}", path="/usr/local/bin:/usr/bin")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not Path(sys.prefix, ".tenon-packages").exists():
        pytest.skip("outside the environment of ./dev, the wheel would take a whole build")
    folder = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.check_call([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT])
    (wheel,) = folder.glob("tenon_infer-*-manylinux_2_28_x86_64.whl")
    subprocess.check_call(
        [other_python() or sys.executable, "-mvenv", "--without-pip", folder / "venv"]
    )
    pip += ["--python", folder / "venv/bin/python"]
    subprocess.check_call(
        [*pip, "install", "--no-compile", "--ignore-installed", wheel, "onnxruntime"]
    )
    shutil.copy(ROOT / "tests/cases/models/resnet-bn/model.onnx", folder / "resnet.onnx")
    (folder / "broken.onnxtxt").write_text("<ir_version: 9> model (float[2] x) => {")
    return Installation(folder)


def test_the_readmes_example_runs(installed):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert len(example.splitlines()) <= 10
    model = parse("""(float[batch, 3, 224, 224] input) => (float[batch, 3, 1, 1] output) {
        active = custom.plugin.HardSwishPlugin(input)
        output = GlobalAveragePool(active)
    }""")
    onnx.save(model, installed.folder / "model.onnx")
    # On ones, the operator gives 1 * 4 / 6.
    check = "np.testing.assert_allclose(outputs['output'], np.full((1, 3, 1, 1), 4 / 6), 1e-3)"
    installed("python", "-c", f"{example}\n{check}")
    assert json.loads(installed("tenon", "verify", "model.tenon", "--json"))["passed"]


@pytest.mark.parametrize(
    "order", [("tenon", "onnx", "onnxruntime"), ("onnxruntime", "onnx", "tenon")]
)
def test_shares_a_process_with_onnx_and_onnx_runtime(installed, order):
    assert "broken.onnxtxt" in installed("python", "-c", TOGETHER, *order)


def test_shares_a_process_with_another_copy_of_its_own_libraries(installed):
    """The environment's onnx loads the very protobuf and libonnx that the wheel's are copies of."""
    package = installed("python", "-m", "tenon", "--prefix")
    (installed.folder / "alone").mkdir()
    (installed.folder / "alone/tenon").symlink_to(package)
    for order in (("tenon", "onnx"), ("onnx", "tenon")):
        said = installed("env", "PYTHONPATH=alone", sys.executable, "-c", TOGETHER, *order)
        assert "broken.onnxtxt" in said


def test_has_the_commands_and_the_stubs_and_loads_nothing_from_the_build(installed):
    assert json.loads(installed("tenon", "doctor", "--json"))["cpu"]["works"]
    assert "--onnx" in installed("tenon-exec", "--help")
    assert "install tenon-infer[serve]" in installed("sh", "-c", "! tenon-serve m.tenon 2>&1")
    package = Path(installed("python", "-m", "tenon", "--prefix"))
    assert {"py.typed", "_native.pyi", "licenses"} <= {path.name for path in package.iterdir()}
    maps = installed("python", "-c", "import tenon; print(open('/proc/self/maps').read())")
    libraries = {
        Path(line.split()[-1]) for line in maps.splitlines() if "dnnl" in line or "tenon_" in line
    }
    assert {path.parent for path in libraries} == {package / "lib"}


def test_takes_the_example_plugins_of_a_checkout(installed, command):
    script = "import sys, tenon; print(tenon.check('resnet.onnx', plugins=sys.argv[1:]))"
    plugins = map(command.plugin, ("hardswish", "swish", "hardswish_kernel", "sparse_conv"))
    assert installed("python", "-c", script, *plugins) == "[]"


def test_a_plugin_builds_against_it_and_loads_in_both_runtimes(installed):
    if not shutil.which("c++", path="/usr/bin"):
        pytest.skip("the system has no C++ compiler")
    prefix = installed("python", "-m", "tenon", "--prefix")
    cmake, ninja = shutil.which("cmake"), shutil.which("ninja")
    installed("tenon", "plugin", "new", "mine")
    settings = f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_MAKE_PROGRAM={ninja}", "-GNinja"
    installed(cmake, "-S", "mine", "-B", "mine/build", *settings)
    installed(cmake, "--build", "mine/build")
    script = """if True:
        import numpy as np, onnx, onnxruntime
        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library("mine/build/libmine.so")
        model, expected = (onnx.load(f"mine/{name}.onnxtxt") for name in ("model", "expected"))
        files = model.SerializeToString(), expected.SerializeToString()
        sessions = [onnxruntime.InferenceSession(file, options) for file in files]
        (port,) = sessions[0].get_inputs()
        shape = [size if isinstance(size, int) else 2 for size in port.shape]
        inputs = {port.name: np.random.default_rng(0).normal(size=shape).astype("f")}
        hosted, wanted = (session.run(None, inputs)[0] for session in sessions)
        np.testing.assert_allclose(hosted, wanted, 1e-5, 1e-6)

        import tenon
        engine = tenon.build(model, plugins=["mine/build/libmine.so"])
        np.testing.assert_allclose(*engine.run(inputs).values(), wanted, 1e-5, 1e-6)
    """
    installed("python", "-c", script)
