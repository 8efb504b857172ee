"""`tenon.verify` and `tenon.build` call the C API, which must agree with the command."""

import numpy as np
import onnx
import pytest

import tenon
from small_models import dense_model

from .models import parse


def both(command, folder, graph, least, typical, most):
    """The verdicts of the API and of the command on one engine, whose input is x[n]."""
    model, path = folder / "model.onnx", folder / "model.tenon"
    onnx.save(parse(graph), model)
    shapes = {"x": tenon.Range((least,), (typical,), (most,))}
    engine = tenon.build(model, device="cpu", shapes=shapes)
    engine.save(path)
    done = command("verify", path, "--against", model, "--device", "cpu", status=None)
    return tenon.verify(engine, model), done


def test_an_engine_that_fails_within_its_profile_fails(command, tmp_path):
    third = """(float[n] x) => (float[n] y) <float two = {2.0}> {
        small = Sigmoid(x)
        place = Add(small, two)
        at = Cast<to = 7>(place)
        y = Gather(x, at)
    }"""
    verdict, done = both(command, tmp_path, third, 1, 4, 8)
    assert verdict.failure.startswith("the engine failed: ")
    assert verdict.shapes == ("x:4", "x:1")
    assert done.returncode == 1
    assert "the engine failed: " in done.stdout


NEGATED = "(float[n] x) => (float[n] y) { y = Neg(x) }"


@pytest.mark.parametrize(("typical", "compared"), [(4, ("x:4", "x:8")), (0, ("x:8",))])
def test_empty_sizes_fail_nothing_where_others_pass(command, tmp_path, typical, compared):
    verdict, done = both(command, tmp_path, NEGATED, 0, typical, 8)
    assert (verdict.failure, verdict.shapes) == ("", compared)
    assert done.returncode == 0


def test_comparing_nothing_at_all_fails(command, tmp_path):
    undefined = "(float[n] x) => (float[n] y) { zero = Sub(x, x)\n y = Div(zero, zero) }"
    verdict, done = both(command, tmp_path, undefined, 1, 4, 8)
    assert (bool(verdict), verdict.shapes) == (False, ("x:4",))
    assert done.returncode == 1
    assert verdict.failure in done.stdout


def test_the_random_inputs_are_the_commands(command, dense, tmp_path):
    other = dense_model(tmp_path / "other.onnx", "Sigmoid")
    engine = tenon.build(dense, device="cpu")
    engine.save(tmp_path / "model.tenon")
    line = ["verify", tmp_path / "model.tenon", "--against", other, "--device", "cpu"]
    theirs = command.json(*line, status=1)["outputs"][0]["max_abs_error"]
    assert tenon.verify(engine, other).outputs[0].max_abs_error == pytest.approx(theirs, rel=1e-6)


def test_a_warning_comes_once_for_all_shapes():
    twice = parse("(float[n] x) => (float[n] y, float[n] z) { y = Neg(x)\n z = Abs(x) }")
    with pytest.warns(tenon.TenonWarning, match='"z" has no expected value') as caught:
        verdict = tenon.verify(tenon.build(twice, device="cpu"), parse(NEGATED))
    assert (len(verdict.shapes), len(caught)) == (3, 1)


def test_a_build_warns_of_an_overflow_on_its_sample_data(command, tmp_path):
    model, data = tmp_path / "model.onnx", tmp_path / "data.npz"
    onnx.save(parse("(float[1, 4] x) => (float[1, 4] y) { y = Exp(x) }"), model)
    np.savez(data, x=np.full((1, 4), 20, np.float32))
    words = "NaN or Inf of its own"
    line = ["build", model, "-o", tmp_path / "model.tenon", "--device", "cpu"]
    done = command(*line, "--calibration-data", data, "--layer-precision", "Exp:fp16")
    assert words in done.stderr
    with pytest.warns(tenon.TenonWarning, match=words):
        tenon.build(model, device="cpu", layer_precisions={"Exp": "fp16"}, calibration_data=data)
