"""How ./dev keeps its environment, with a stand-in for micromamba; and the check on includes."""

import shutil
import subprocess

import pytest

import layering
from conftest import ROOT

# Records its verb, and leaves a half-made environment behind if told to fail.
CLIENT = """#!/bin/sh
echo "$1" >> calls
mkdir -p "$5/conda-meta" "$5/bin"
printf '#!/bin/sh\necho "$@" >> pip-calls\n' > "$5/bin/python"
chmod +x "$5/bin/python"
ln -sf /bin/true "$5/bin/cmake"
ln -sf /bin/true "$5/bin/ninja"
echo "$@" > arguments
[ ! -e offline ] || { touch "$TENON_ENV/debris"; exit 1; }
"""


class Checkout:
    def __init__(self, root):
        self.root, self.environment = root, root / "env"
        shutil.copytree(ROOT / "scripts", root / "scripts")
        for name in ("dev", "environment.yml"):
            shutil.copy(ROOT / name, root)
        (root / "calls").touch()
        (root / "micromamba").write_text(CLIENT)
        (root / "micromamba").chmod(0o755)

    def enter(self, *words, **more):
        variables = {"PATH": f"{self.root}:/usr/bin:/bin", "TENON_ENV": str(self.environment)}
        variables |= more
        command = [self.root / "dev", *(words or ["exec", "true"])]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def calls(self):
        return (self.root / "calls").read_text().split()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_installs_once_and_again_when_the_packages_change(checkout):
    assert checkout.enter().returncode == checkout.enter().returncode == 0
    assert checkout.calls() == ["create"]
    packages = checkout.root / "environment.yml"
    packages.write_text(packages.read_text().replace("  - fmt\n", "  - fmt\n  - zlib\n"))
    assert checkout.enter().returncode == 0
    assert checkout.calls() == ["create", "install"]


def test_each_package_comes_from_its_own_registry(checkout):
    assert checkout.enter().returncode == 0
    conda, pip = ((checkout.root / name).read_text() for name in ("arguments", "pip-calls"))
    assert (" cmake " in conda, "polygraphy" in conda, "pip:" in conda) == (True, False, False)
    assert (" cmake " in pip, "polygraphy" in pip) == (False, True)


def test_a_build_for_pip_installs_no_tools_that_it_does_not_need(checkout):
    assert checkout.enter("stage", "out", "python3", TENON_CUDA="ON").returncode == 0
    conda = (checkout.root / "arguments").read_text().split()
    assert {"nanobind", "libprotobuf", f"{checkout.environment}-product"} <= set(conda)
    assert ("libcudnn-dev" in conda) == (shutil.which("nvcc", path="/usr/bin:/bin") is None)
    assert {"gtest", "mypy"}.isdisjoint(conda)
    assert (checkout.root / "pip-calls").read_text().startswith("scripts/stage.py")
    assert not checkout.environment.exists()


def test_an_interrupted_install_starts_again(checkout):
    (checkout.root / "offline").touch()
    assert checkout.enter().returncode != 0
    (checkout.root / "offline").unlink()
    assert checkout.enter().returncode == 0
    assert checkout.calls() == ["create", "create"]
    assert not (checkout.environment / "debris").exists()


def test_leaves_alone_a_folder_that_it_did_not_make(checkout):
    checkout.environment.mkdir()
    (checkout.environment / "notes.txt").touch()
    done = checkout.enter()
    assert done.returncode == 2
    assert "TENON_ENV" in done.stderr
    assert checkout.calls() == []
    assert (checkout.environment / "notes.txt").exists()


@pytest.mark.parametrize(
    ("source", "header", "allowed"),
    [
        ("src/engine/a.cpp", "base/error.h", True),
        ("src/base/a.cpp", "ir/graph.h", False),
        ("src/engine/a.cpp", "onnx/importer.h", False),
        ("src/engine/a.cpp", "../onnx/importer.h", False),
        ("src/unlisted/a.cpp", "base/error.h", False),
        ("plugins/a.cpp", "base/error.h", False),
        ("src/onnx/a.cpp", "onnx/onnx_pb.h", True),
        ("src/builder/a.cpp", "onnx/importer.h", True),
        ("src/builder/a.cpp", "onnx/onnx_pb.h", False),
        ("src/backends/cpu/a.cpp", "cudnn.h", False),
    ],
)
def test_layering(source, header, allowed):
    assert (layering.objection(ROOT, source, header) is None) == allowed
