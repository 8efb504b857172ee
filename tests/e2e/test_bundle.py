import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import ROOT, Tenon

pytestmark = pytest.mark.unsanitized


def test_bundle_runs_with_nothing_from_the_build_machine(tenon, tmp_path):
    if tenon.folder != (ROOT / "build").resolve() or not shutil.which("patchelf"):
        pytest.skip("bundling takes a checkout's build and the environment of ./dev")
    archive = tmp_path / "bundle.tar.xz"
    subprocess.run([sys.executable, ROOT / "scripts/bundle.py", "-o", archive], check=True)
    shutil.unpack_archive(archive, tmp_path, filter="data")
    bundled = Tenon(tmp_path / "tenon")

    assert list(bundled.folder.glob("include/tenon/*.h"))
    assert list(bundled.folder.glob("licenses/onednn-*/LICENSE"))
    assert (bundled.folder / "share/cmake/tenon/tenon-config.cmake").exists()
    assert not list(bundled.folder.glob("lib/libcu*"))
    binaries = [p for name in ("bin", "lib", "plugins") for p in (bundled.folder / name).iterdir()]
    for binary in binaries:
        search = subprocess.check_output(["patchelf", "--print-rpath", binary], text=True)
        assert search.startswith("$ORIGIN"), binary
    loaded = subprocess.check_output(["ldd", bundled.program], text=True, env={"PATH": "/usr/bin"})
    assert "not found" not in loaded
    assert str(Path(sys.prefix).resolve()) not in loaded

    case = ROOT / "tests/cases/models/resnet-bn"
    data = case / "test_data_set_0"
    options = ["--device", "cpu", "--plugin", bundled.plugin("hardswish"), "--atol", "5e-4"]
    bundled("verify", case / "model.onnx", "--inputs", data, "--golden", data, *options, env={})
