"""Engine files survive what happens to builds, move between devices, and open in later releases."""

import re
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from compared import Compared, floats, save_text
from plugin_runs import library
from small_models import dense_profile, refusal, save_npz

FROZEN = Path(__file__).resolve().parents[1] / "engines" / "format-1"


def test_a_damaged_engine_is_known_whatever_its_name(tenon, engine, tmp_path):
    good, damaged = engine.read_bytes(), tmp_path / "model.bin"
    for contents, cause in [(good[:5], "truncated"), (b"\x88" + good[1:], "corrupt")]:
        damaged.write_bytes(contents)
        assert f"is {cause}" in refusal(tenon, "run", damaged)


def test_the_header_is_as_specified(engine):
    contents = engine.read_bytes()
    magic, version, count, size = struct.unpack_from("<8sIIQ", contents)
    assert (magic, version, size) == (b"\x89TENON\r\n", 1, len(contents))
    document = (FROZEN.parents[2] / "docs" / "engine-format.md").read_text()
    for name, offset, length, _ in struct.iter_unpack("<8sQQQ", contents[32 : 32 * (count + 1)]):
        assert f"| `{name.rstrip(bytes(1)).decode()}` |" in document
        assert offset % 64 == 0
        assert offset + length <= size


def bytes_written(process):
    fields = dict(
        line.split(": ") for line in Path(f"/proc/{process.pid}/io").read_text().splitlines()
    )
    return int(fields["wchar"])


def test_a_build_that_is_killed_as_it_writes_leaves_the_old_engine(tenon, engine, tmp_path):
    table = np.arange(1 << 24, dtype=np.float32)
    ports, nodes = "(int64[2] at) => (float[2] y)", "y = Gather(table, at)"
    model = save_text(tmp_path / "m.onnx", ports, nodes, table=table)
    earlier = tmp_path / "m.tenon"
    command = [tenon.program, "build", model, "-o", earlier, "--device", "cpu"]
    for _ in range(20):  # On a busy machine, a build may end between two looks.
        shutil.copy(engine, earlier)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as build:
            while build.poll() is None and bytes_written(build) < 4096:
                time.sleep(0.0002)
            build.send_signal(signal.SIGKILL)
        if earlier.read_bytes() == engine.read_bytes():
            assert build.returncode == -signal.SIGKILL
            return
        tenon("inspect", earlier)
    pytest.fail("no build was caught as it wrote")


def test_a_new_engine_keeps_the_permissions_of_the_old(tenon, model, engine, tmp_path):
    path = Path(shutil.copy(engine, tmp_path))
    path.chmod(0o640)
    tenon("build", model, "-o", path, "--device", "cpu")
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.usefixtures("cuda_module")
def test_a_strict_load_takes_only_an_engine_made_for_the_device(tenon, model, tmp_path, device):
    engine = tmp_path / "m.tenon"
    elsewhere = ["--cuda-arch", 80] if device == "cpu" else ["--device", "cpu"]
    tenon("build", model, "-o", engine, *elsewhere, *dense_profile(min=1, opt=2, max=8))
    said = refusal(tenon, "run", engine, "--device", device, "--strict")
    assert "`tenon build ENGINE -o NEW`" in said
    tenon("build", engine, "-o", engine, "--device", device)
    assert "warning" not in tenon("run", engine, "--device", device, "--strict").stderr
    assert tenon.json("inspect", engine)["profiles"][0]["image"]["max"] == [8, 4]


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("architecture", [80, 89, 120])
def test_an_engine_for_another_gpu_runs_on_this_one(tenon, tmp_path, architecture, precision):
    if f"sm_{architecture}" in tenon("doctor", status=None).stdout:
        pytest.skip("it is this GPU")
    nodes = """c = Conv<pads = [1, 1, 1, 1]>(x, k)
        r = HardSwish(c)
        p = MatMul(r, w)
        y = Softmax(p)"""
    weights = {"k": floats(16, 8, 3, 3) / 8, "w": floats(32, 24) / 4}
    ports = "(float[n, 8, 12, 32] x) => (float[n, 16, 12, 24] y)"
    model = save_text(tmp_path / "m.onnx", ports, nodes, **weights)
    flags = ["--cuda-arch", architecture, "--precision", precision, "--opt-shapes", "x:2x8x12x32"]
    built = Compared(tenon, model, *flags, "--max-shapes", "x:4x8x12x32")
    for batch in (2, 3):
        built.agrees(x=floats(batch, 8, 12, 32))
    said = tenon("run", built.engine).stderr
    assert re.search(rf"made for .*\(sm_{architecture}\).* here on .*\(sm_.*rebuilt", said)
    assert "strict load" in refusal(tenon, "run", built.engine, "--device", "cuda", "--strict")
    tenon("build", built.engine, "-o", built.engine, "--device", "cuda")
    tenon("run", built.engine, "--device", "cuda", "--strict")


@pytest.mark.usefixtures("cuda_module")
def test_a_timing_cache_is_shared_and_gives_the_same_engine(tenon, model, tmp_path, device):
    target = ["--cuda-arch", 90] if device == "cpu" else ["--device", "cuda"]
    cache = Path(shutil.copy(FROZEN / "timing.cache", tmp_path))
    sizes, engines = [cache.stat().st_size], []
    for batch in (2, 64, 2):
        flags = [*target, "--timing-cache", cache, *dense_profile(opt=batch)]
        said = tenon("build", model, "-o", tmp_path / "m.tenon", "--verbose", *flags).stderr
        assert (" us" in said) == (device == "cuda" and len(engines) < 2)
        engines.append((tmp_path / "m.tenon").read_bytes())
        sizes.append(cache.stat().st_size)
    assert engines[0] == engines[2]
    assert sizes[0] < sizes[1] < sizes[2] == sizes[3]
    tenon("run", tmp_path / "m.tenon", "--device", device, *["--strict"] * (device == "cuda"))

    good = cache.read_bytes()
    for contents, cause in [
        (good[:-1], "damaged"),
        (good.replace(b" 1 ", b" 2 ", 1), "newer"),
        (b"x", "not a"),
    ]:
        cache.write_bytes(contents)
        assert cause in refusal(tenon, "build", model, "-o", tmp_path / "m.tenon", *flags)


@pytest.mark.usefixtures("gpu")
def test_the_level_sets_how_many_tactics_are_timed_on_cuda(tenon, tmp_path):
    ports = "(float[256,256] x) => (float[256,256] y)"
    model = save_text(tmp_path / "m.onnx", ports, "y = MatMul(x, w)", w=floats(256, 256))
    line = ["verify", model, "--device=cuda", "--precision=fp16", "--verbose", "--opt-level"]
    none, few, everything = (tenon(*line, level).stderr.count(" us") for level in range(3))
    assert 0 == none < few < everything


def run_frozen(tenon, folder, name, inputs, *flags):
    given, saved = save_npz(folder / "in.npz", inputs), folder / "out.npz"
    tenon("run", FROZEN / f"{name}.engine", "--inputs", given, "--save-outputs", saved, *flags)
    return dict(np.load(saved))


def tokens(batch, length):
    return np.random.default_rng(length).integers(0, 50, (batch, length))


FROZEN_RUNS = [
    ("dynamic", {"image": floats(1, 3, 8, 9), "size": np.array([4, 5])}, 1e-4),
    ("dynamic", {"image": floats(3, 3, 40, 33), "size": np.array([24, 17])}, 1e-4),
    ("fp16", {"ids": tokens(1, 3)}, 2e-2),
    ("fp16", {"ids": tokens(4, 29)}, 2e-2),
    ("int8", {"image": floats(3, 8, 6, 6)}, 1e-1),
    ("control", {"x": floats(6, 8), "turns": np.array(0)}, 1e-4),
    ("control", {"x": floats(11, 8) + 1, "turns": np.array(3)}, 1e-4),
]


@pytest.mark.parametrize(("name", "inputs", "tolerance"), FROZEN_RUNS)
def test_an_engine_of_format_1_runs(tenon, tmp_path, device, name, inputs, tolerance):
    got = run_frozen(tenon, tmp_path, name, inputs, "--device", device)
    oracle = onnxruntime.InferenceSession(FROZEN / f"{name}.onnx")
    for port, want in zip(oracle.get_outputs(), oracle.run(None, inputs), strict=True):
        np.testing.assert_allclose(got[port.name], want, tolerance, tolerance, strict=True)


def test_an_engine_of_format_1_with_plugins_runs(tenon, tmp_path, device):
    x = floats(5) * 3
    flags = ["--device", device, "--plugin", library(tenon, "plugin_v1")]
    got = run_frozen(tenon, tmp_path, "plugin", {"x": x}, *flags)["y"]
    np.testing.assert_allclose(got, np.tile(x * np.clip(x + 3, 0, 6) / 6, 3), 1e-5, strict=True)


def test_a_calibration_cache_of_format_1_serves(tenon):
    flags = ["--precision", "int8", "--calibration-cache", FROZEN / "int8.cache"]
    assert tenon.json("inspect", FROZEN / "int8.onnx", *flags)["int8_share"] == 1


def test_an_engine_of_format_1_keeps_its_description(tenon):
    dynamic, half = (tenon.json("inspect", FROZEN / f"{n}.engine") for n in ("dynamic", "fp16"))
    assert dynamic["inputs"][0]["shape"] == ["batch", 3, "height", "width"]
    assert [ranges["size"]["max"] for ranges in dynamic["profiles"]] == [[8, 8], [32, 32]]
    assert (half["precision"], half["device"]) == ("fp16", "cuda")
