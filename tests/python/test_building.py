import logging
import signal
import threading

import numpy as np
import onnx
import pytest

import tenon
from conftest import ROOT, gpu_absence
from small_models import assert_close, dense_inputs, dense_model, dense_outputs, save_npz

from .models import hard_swish, normal, parse

PLUGGED = "(float[n] x) => (float[n] y) { y = custom.plugin.HardSwishPlugin(x) }"
REDUCED = "(float[2, 3] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims = 0>(x, axes) }"
WEIGHTS = normal(64, 32, seed=7)


def layer():
    return parse("(float[batch, 64] x) => (float[batch, 32] y) { y = MatMul(x, w) }", w=WEIGHTS)


def samples():
    return (normal(8, 64, seed=seed) for seed in range(6))


def test_takes_each_form_of_model(dense):
    for model in (dense, str(dense), dense.read_bytes(), onnx.load(dense)):
        outputs = tenon.build(model, device="cpu").run(dense_inputs(2))
        assert_close(outputs, dense_outputs(dense_inputs(2)))


def test_a_whole_network_gives_pytorchs_outputs(device):
    case = ROOT / "tests/cases/models/resnet-bn"
    x, y = (
        onnx.numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/{side}_0.pb"))
        for side in ("input", "output")
    )
    engine = tenon.build(case / "model.onnx", device=device, tune=False)
    (got,) = engine.run({engine.inputs[0].name: x}).values()
    np.testing.assert_allclose(got, y, atol=1e-4, rtol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"precision": "fp17"}, "fp17"),
        ({"device": "tpu"}, 'unknown device "tpu"'),
        ({"shapes": {"imag": (1, 4)}}, 'did you mean "image"'),
        ({"shapes": {"image": ((1, 4), (2, 4), (3, 4))}}, "tenon.Range"),
        ({"shapes": {"image": tenon.Range((1,), (2, 4), (3, 4))}}, "one rank"),
        ({"shapes": [(1, 4)]}, "dict of shapes"),
        ({"precision": "int8"}, "calibration"),
        ({"precision": "int8", "calibration_data": iter([])}, "empty"),
        ({"calibration_method": "minmax", "percentile": 99}, "no use"),
        ({"layer_precisions": {"Conv": "fp16"}}, "matches no node"),
        ({"constants": {"image": np.zeros(3)}}, "cannot be fixed"),
        ({"plugins": ["libnone.so"]}, "libnone.so"),
        ({"device": "cpu", "cuda_arch": 90}, "both"),
        ({"workspace_limit": -1}, "bytes"),
    ],
)
def test_refuses_bad_options(dense, options, words):
    with pytest.raises(tenon.InputError, match=words):
        tenon.build(dense, **options)


def test_refuses_what_is_no_model_or_no_plugin(dense):
    with pytest.raises(tenon.InputError, match=r"absent\.onnx"):
        tenon.build("absent.onnx")
    with pytest.raises(tenon.InputError, match="ONNX"):
        tenon.build(b"not a model")
    with pytest.raises(TypeError, match="a dict is no model"):
        tenon.build({})
    with pytest.raises(TypeError, match=r"tenon\.formula"):
        tenon.build(dense, plugins=[np.exp])


def test_a_missing_gpu_is_never_swapped_for_the_cpu(dense):
    with pytest.raises(tenon.Error if gpu_absence() is None else tenon.DeviceError):
        tenon.build(dense, device="cuda:99")


def test_options_reach_the_engine(dense):
    def precisions(**options):
        engine = tenon.build(dense, device="cpu", fusion=False, precision="fp16", **options)
        return {node: step.precision for step in engine.steps() for node in step.nodes}

    assert precisions()["product_node"] == "fp16"
    assert precisions(layer_precisions={"MatMul": "fp32"})["product_node"] == "fp32"
    fused, apart = (len(tenon.build(dense, device="cpu", fusion=f).steps()) for f in (True, False))
    assert fused < apart


def test_constants_fix_inputs():
    assert [found.op for found in tenon.check(parse(REDUCED))] == ["ReduceSum"]
    engine = tenon.build(parse(REDUCED), constants={"axes": [1]})
    assert_close(engine.run({"x": normal(2, 3)}), {"y": normal(2, 3).sum(1)})


def test_weights_outside_the_models_folder_must_be_allowed(tmp_path):
    (folder := tmp_path / "model").mkdir()
    onnx.save(layer(), path := folder / "m.onnx", save_as_external_data=True, location="w")
    (folder / "w").symlink_to((folder / "w").rename(tmp_path / "w"))
    with pytest.raises(tenon.InputError, match="outside the model's folder"):
        tenon.build(path)
    engine = tenon.build(tenon.ModelFile(path, allow_external_data=tmp_path))
    assert_close(engine.run({"x": normal(8, 64)}), {"y": normal(8, 64) @ WEIGHTS})


def test_shares_a_timing_cache_with_the_command(command, tmp_path):
    if not (command.folder / "lib" / "libtenon_cuda.so").exists():
        pytest.skip("Tenon was built without a CUDA toolkit")
    onnx.save(layer(), model := tmp_path / "m.onnx")
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    tenon.build(model, cuda_arch=90, timing_cache=ours)
    command("build", model, "-o", tmp_path / "m", "--cuda-arch", 90, "--timing-cache", theirs)
    assert ours.read_bytes() == theirs.read_bytes()
    ours.write_bytes(b"x")
    with pytest.raises(tenon.InputError, match="not a"):
        tenon.build(model, timing_cache=ours)


def test_check_finds_what_the_command_does(command, tmp_path):
    onnx.save(parse(PLUGGED), tmp_path / "m.onnx")
    (found,) = tenon.check(tmp_path / "m.onnx")
    assert (found.domain, found.op, found.nodes) == (
        "custom.plugin",
        "HardSwishPlugin",
        ("y_node",),
    )
    assert f"{found}\n" == command("check", tmp_path / "m.onnx", status=1).stdout
    assert tenon.check(tmp_path / "m.onnx", plugins=[command.plugin("hardswish")]) == []


def test_an_embedded_library_runs_only_if_trusted(command, device):
    plugin = command.plugin("hardswish_kernel")
    model = parse(PLUGGED.replace("HardSwishPlugin", "HardSwishKernel"))
    built = tenon.build(model, device=device, plugins=[plugin])
    file = built.serialize(embed_plugins=True)
    with pytest.raises(tenon.InputError, match="native code"):
        tenon.load(file)
    engine = tenon.load(file, trust_embedded=True)
    assert_close(engine.run({"x": 3 * normal(9)}), {"y": hard_swish(3 * normal(9))})
    assert tenon.verify(engine, model)


def test_progress_and_messages_come_on_the_callers_thread(dense, caplog, capsys):
    seen = []
    with caplog.at_level(logging.INFO, "tenon"):
        tenon.build(dense, progress=lambda *event: seen.append((threading.get_ident(), event[0])))
    assert (threading.get_ident(), "importing") in seen
    assert "device auto took" in caplog.text
    assert capsys.readouterr().err == ""
    tenon.build(dense, progress=True)
    assert "importing" in capsys.readouterr().err

    with pytest.warns(tenon.TenonWarning, match='output "y"') as caught:
        tenon.build(parse("(float[n] x) => (float[3] y) { y = Relu(x) }"))
    assert caught[0].filename == __file__


def test_ctrl_c_stops_a_build(monkeypatch):
    """The formula holds the build until it has been cancelled. No later stage may then begin."""
    cancelled, stages, outcomes = threading.Event(), [], []
    cancel, build = tenon._native.Session.cancel, tenon._native.Session.build

    def watched(*arguments):
        try:
            outcomes.append(build(*arguments))
        except tenon.Error as error:
            outcomes.append(str(error))

    monkeypatch.setattr(tenon._native.Session, "cancel", lambda it: (cancel(it), cancelled.set()))
    monkeypatch.setattr(tenon._native.Session, "build", watched)

    @tenon.formula("custom.plugin::HardSwishPlugin")
    def interrupt(x):
        if not stages:
            stages.append("formula")
            signal.raise_signal(signal.SIGINT)
        cancelled.wait(60)
        return x

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            tenon.build(parse(PLUGGED), plugins=[interrupt])
    finally:
        signal.signal(signal.SIGINT, before)
    assert outcomes == ["tenon_builder_build_and_clear was cancelled"]


def test_calibrates_from_a_generator_as_the_command_does_from_files(command, tmp_path):
    onnx.save(layer(), tmp_path / "m.onnx")
    (tmp_path / "data").mkdir()
    for number, batch in enumerate(samples()):
        save_npz(tmp_path / f"data/{number}.npz", {"x": batch})
    options = "--data", tmp_path / "data", "--method", "percentile", "--percentile", 99
    command("calibrate", tmp_path / "m.onnx", *options, "-o", tmp_path / "wanted")
    for data in (samples(), ({"x": np.asfortranarray(x)} for x in samples()), tmp_path / "data"):
        tenon.calibrate(layer(), data, tmp_path / "got", percentile=99)
        assert (tmp_path / "got").read_text() == (tmp_path / "wanted").read_text()
        (tmp_path / "got").unlink()


def test_builds_int8_from_data_or_from_a_cache(tmp_path):
    tenon.calibrate(layer(), samples(), tmp_path / "cache")
    x = next(samples())
    for source in ({"calibration_data": samples()}, {"calibration_cache": tmp_path / "cache"}):
        engine = tenon.build(layer(), device="cpu", precision="int8", **source)
        assert "int8" in {step.precision for step in engine.steps()}
        error = np.linalg.norm(engine.run({"x": x})["y"] - x @ WEIGHTS) / np.linalg.norm(
            x @ WEIGHTS
        )
        assert 1e-4 < error < 0.03


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (np.full((8, 64), np.nan, "f"), 'calibration batch 1: input "x" holds NaN'),
        (np.zeros((8, 64)), "calibration batch 1.*float64"),
        ((normal(8, 64), "label"), "calibration batch 1 holds a tuple"),
    ],
)
def test_a_bad_calibration_batch_is_named(bad, words, tmp_path):
    with pytest.raises(tenon.InputError, match=words):
        tenon.calibrate(layer(), [normal(8, 64), bad], tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


def test_verify_tries_the_ends_of_the_profile(engine, dense):
    verdict = tenon.verify(engine, dense)
    assert (bool(verdict), verdict.first_divergence) == (True, None)
    assert set(verdict.shapes) == {f"image:{n}x4,offset:{n}x3" for n in (1, 2, 8)}


def test_verify_names_the_first_node_that_differs(engine, tmp_path):
    verdict = tenon.verify(engine, dense_model(tmp_path / "other.onnx", "Sigmoid"))
    assert not verdict
    assert verdict.first_divergence.node == "y_node"
    assert [bool(output.failure) for output in verdict.outputs] == [True, False]
    assert 'node "y_node"' in str(verdict)


def test_verify_holds_golden_outputs_to_the_tolerance(engine):
    inputs = dense_inputs(3)
    golden = dense_outputs(inputs)
    assert tenon.verify(engine, inputs=inputs, golden=golden)
    golden["sum"][1, 1] += 0.25
    verdict = tenon.verify(engine, inputs=inputs, golden=golden)
    assert not verdict
    assert verdict.outputs[1].max_abs_error == pytest.approx(0.25, abs=1e-5)
    assert tenon.verify(engine, inputs=inputs, golden=golden, atol=0.3)
    with pytest.warns(tenon.TenonWarning, match='"sum" has no expected value'):
        assert tenon.verify(engine, inputs=inputs, golden={"y": golden["y"]})
    with pytest.raises(tenon.InputError, match="without inputs"):
        tenon.verify(engine, golden=golden)
    with pytest.raises(tenon.InputError, match="constants are given, but no model"):
        tenon.verify(engine, constants={"offset": inputs["offset"]})
