"""`tenon-exec`, given trtexec's command lines."""

import json
import re

import numpy as np
import pytest

from conftest import ROOT
from plugin_runs import library
from small_models import dense_inputs, dense_outputs, dense_profile, save_model

QUICK = ["--duration=0", "--warmUp=0"]


def test_tenon_exec_builds_what_tenon_would(tenon, tenon_exec, model, tmp_path):
    theirs, ours = tmp_path / "m.plan", tmp_path / "m.tenon"
    profile = dense_profile(min=1, opt=2, max=8)
    shapes = [flag.replace("-shapes", "Shapes") for flag in profile]
    flags = ["--fp16", "--device=cpu", "--skipInference", *shapes]
    assert "qps" not in tenon_exec(f"--onnx={model}", f"--saveEngine={theirs}", *flags).stdout
    tenon("build", model, "-o", ours, "--precision", "fp16", "--device", "cpu", *profile)
    assert theirs.read_bytes() == ours.read_bytes()


def test_tenon_exec_times_an_engine(tenon_exec, engine, tmp_path):
    for name, array in dense_inputs(3).items():
        array.tofile(tmp_path / f"{name}.bin")
    inputs = "--loadInputs=image:image.bin,'offset':offset.bin"
    line = [f"--loadEngine={engine}", inputs, "--duration=0", "--warmUp=0", "--dumpProfile"]
    printed = tenon_exec(*line, "--shapes=image:3x4", cwd=tmp_path).stdout
    assert re.search(r"Throughput: \S+ qps\n\[\S+\] \[I\] Latency: min = \S+ ms", printed)
    assert "product_node" in printed
    assert printed.splitlines()[-1].startswith("&&&& PASSED")
    assert "&&&& FAILED" in tenon_exec(*line, "--shapes=image:4x4", cwd=tmp_path, status=2).stdout


def test_exports_and_dumps(tenon_exec, engine, tmp_path):
    inputs = dense_inputs(3)
    for name, array in inputs.items():
        array.tofile(tmp_path / f"{name}.bin")
    kinds = ["Times", "Profile", "Output", "LayerInfo"]
    flags = [f"--export{kind}={kind}.json" for kind in kinds]
    flags += ["--loadInputs=image:image.bin,offset:offset.bin", "--iterations=7", "--dumpOutput"]
    flags += ["--includeDataTransfers", "--percentile=50,99.9"]
    printed = tenon_exec(f"--loadEngine={engine}", *QUICK, *flags, cwd=tmp_path).stdout
    times, profile, outputs, info = (
        json.loads((tmp_path / f"{k}.json").read_text()) for k in kinds
    )

    assert len(times) == profile[0]["count"] == 7
    for run in times:
        assert min(run["h2dMs"], run["computeMs"], run["d2hMs"]) > 0
        assert run["latencyMs"] == pytest.approx(run["h2dMs"] + run["computeMs"] + run["d2hMs"])
    compute = sorted(run["computeMs"] for run in times)
    line = r"GPU Compute Time: .*percentile\(50%\) = (\S+) ms, percentile\(99.9%\) = (\S+) ms"
    assert [float(it) for it in re.search(line, printed).groups()] == pytest.approx(
        [compute[3], compute[6]], 1e-5
    )

    assert sum(step["percentage"] for step in profile[1:]) == pytest.approx(100)
    assert [step["name"] for step in profile[1:]] == [step["Name"] for step in info["Layers"]]
    assert info["Bindings"] == ["image", "offset", "y", "sum"]
    for output, (name, want) in zip(outputs, dense_outputs(inputs).items(), strict=True):
        assert (output["name"], output["dimensions"]) == (name, "3x3")
        dumped = re.search(rf"{name}: \(3x3\)\n\S+ \[I\] (.*)", printed)[1].split()
        for values in (output["values"], np.float32(dumped)):
            np.testing.assert_allclose(values, want.ravel(), 1e-5, 1e-6)


def test_an_export_tells_nan_from_infinity(tenon_exec, tmp_path):
    save_model(tmp_path / "m.onnx", "(float[3] x) => (float[3] y) { y = Log(x) }")
    np.float32([1, 0, -1]).tofile(tmp_path / "x.bin")
    tenon_exec(
        "--onnx=m.onnx", "--loadInputs=x:x.bin", "--exportOutput=y.json", *QUICK, cwd=tmp_path
    )
    zero, lowest, invalid = json.loads((tmp_path / "y.json").read_text())[0]["values"]
    assert (zero, lowest) == (0, "-inf")
    assert np.isnan(float(invalid))


def test_formats_go_by_position(tenon, tenon_exec, model, tmp_path):
    formats = ["--inputIOFormats=fp16:chw,fp32:chw", "--outputIOFormats=fp16:chw+hwc8"]
    line = [f"--onnx={model}", f"--saveEngine={tmp_path / 'm.plan'}", "--best", "--buildOnly"]
    assert "Created engine with size" in tenon_exec(*line, *formats).stdout
    engine = tenon.json("inspect", tmp_path / "m.plan")
    assert engine["precision"] == "fp16"
    types = [port["dtype"] for port in engine["inputs"] + engine["outputs"]]
    assert types == ["float16", "float32", "float16", "float16"]


@pytest.mark.parametrize(
    ("flag", "limit"), [("--workspace=2", 2 << 20), ("--memPoolSize=workspace:3K", 3 << 10)]
)
def test_the_workspace_size_stays_with_the_engine(tenon, tenon_exec, tmp_path, flag, limit):
    """Positives needs four bytes for each element."""
    plugin = f"--staticPlugins={library(tenon, 'kernels')}"
    model = save_model(tmp_path / "m.onnx", "(float[n] x) => (y) { y = t.Positives(x) }")
    saved = f"--saveEngine={tmp_path / 'm.plan'}"
    tenon_exec(f"--onnx={model}", saved, plugin, flag, "--device=cpu", "--skipInference")
    line = [f"--loadEngine={tmp_path / 'm.plan'}", plugin, *QUICK]
    tenon_exec(*line, f"--shapes=x:{limit // 4}")
    said = tenon_exec(*line, f"--shapes=x:{limit}", status=2).stderr
    assert f"{4 * limit} bytes of workspace, and the limit is {limit}" in said


def test_flags_without_a_meaning_are_reported(tenon_exec, model):
    idle = ["--explicitBatch", "--tacticSources=-CUDNN", "--sparsity=enable", "--exposeDMA"]
    pools = "--memPoolSize=workspace:1.5G,dlaSRAM:1"
    said = tenon_exec(f"--onnx={model}", "--skipInference", pools, *idle).stderr
    ignored = re.findall(r"warning: (\S+) is ignored", said)
    assert ignored == ["--memPoolSize=dlaSRAM:1", *idle]


@pytest.mark.parametrize(
    "flags",
    [
        "--fp8",
        "--sparsity=force",
        "--layerOutputTypes=*:fp16",
        "--inputIOFormats=int8:chw",
        "--inputIOFormats=fp16:chw32",
        "--outputIOFormats=fp16:chw,fp16:chw,fp16:chw",
        "--stronglyTyped --fp16",
        "--skipInference --dumpOutput",
        "--skipInference --dumpProfile",
        "--workspace=lots",
        "--percentile=101",
        "--profile=1",
        "--shapes",
        "--fp61",
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tenon_exec, model, flags):
    said = tenon_exec(f"--onnx={model}", *flags.split(), status=2).stderr
    assert re.match(r"--\w+", flags)[0] in said


@pytest.mark.parametrize("flag", ["--int8", "--fp16", "--best", "--inputIOFormats=fp16:chw"])
def test_an_engine_refuses_build_flags(tenon_exec, engine, flag):
    assert flag.split("=")[0] in tenon_exec(f"--loadEngine={engine}", flag, status=2).stderr


def test_an_engine_of_tensorrts_is_explained(tenon_exec, tmp_path):
    (tmp_path / "m.plan").write_bytes(b"ftrt" + bytes(200))
    said = tenon_exec(f"--loadEngine={tmp_path / 'm.plan'}", status=2).stderr
    assert "a TensorRT engine" in said


def test_remedies_name_its_own_flags(tenon_exec, model, engine, tmp_path):
    def said(*flags):
        return tenon_exec(*flags, status=2).stderr

    assert "a cache with --calib=FILE" in said(f"--onnx={model}", "--int8")
    assert "add --int8 or --fp16, or" in said(f"--onnx={model}", "--calib=m.cache")
    assert "--minShapes, --optShapes and" in said(f"--onnx={model}", "--minShapes=image:1x4")
    assert "--maxShapes=image:9x4" in said(f"--loadEngine={engine}", "--shapes=image:9x4")
    text = "(float[2] x) => (float[2] y) { y = custom.plugin.Mine(x) }"
    assert "--staticPlugins=LIB" in said(f"--onnx={save_model(tmp_path / 'a.onnx', text)}")
    text = "(float[2,3] x, int64[1] axes) => (float[a,b] y) { y = ReduceSum(x, axes) }"
    assert "only `tenon` takes --constant" in said(
        f"--onnx={save_model(tmp_path / 'b.onnx', text)}"
    )
    assert '"my --plugin v2.onnx"' in said("--onnx=my --plugin v2.onnx")
    assert "only `tenon` takes --precision" in said(f"--onnx={model}", "--layerPrecisions=*:tf32")


def strings_in(source):
    """The string literals of C++ text, with adjacent ones joined."""
    joined = re.sub(r'"\s*\n\s*"', "", source)
    return re.findall(r'"((?:[^"\\\n]|\\.)*)"', joined)


def test_both_sides_of_each_rewording_exist(tenon_exec):
    """By the sources, since some of the messages come only from a GPU that fails."""
    table = (ROOT / "apps/exec/own_flags.cpp").read_text().split("<Wording>({")[1].split("});")[0]
    sides = strings_in(table)
    assert len(sides) == 2 * table.count("{") > 0
    files = [*ROOT.glob("src/**/*.cpp"), *ROOT.glob("apps/command/*.cpp")]
    said = "\n".join(string for file in files for string in strings_in(file.read_text()))
    flags = re.findall(r"^  (--[\w-]+)", tenon_exec("--help").stdout, re.MULTILINE)
    for of_tenon, own in zip(sides[::2], sides[1::2], strict=True):
        assert re.search(rf"{re.escape(of_tenon)}(?![\w-])", said), of_tenon
        assert set(re.findall(r"--[\w-]+", own)) <= set(flags), own
