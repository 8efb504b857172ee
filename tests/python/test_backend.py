"""`tenon.backend` under ONNX's own runner. tests/conformance has the whole suite."""

import unittest

import numpy as np
import onnx
import onnx.backend.test
import pytest

import tenon.backend
from small_models import assert_close, dense_inputs, dense_outputs

from .models import normal, parse

# Several types, inputs that decide the structure, sizes from data, control flow and a model.
SAMPLE = (
    "add_bcast|cast_FLOAT_to_BFLOAT16|reduce_sum_keepdims_random|reshape_negative_dim|nonzero_example"
    "|if|top_k|lstm_defaults|constant|single_relu_model"
)


def test_passes_onnxs_runner(device):
    runner = onnx.backend.test.BackendTest(tenon.backend).include(f"^test_({SAMPLE})_{device}$")
    result = runner.test_suite.run(unittest.TestResult())
    assert result.errors + result.failures == []
    assert result.testsRun - len(result.skipped) == SAMPLE.count("|") + 1


def test_takes_a_list_or_a_dict_and_names_its_outputs(dense):
    prepared, inputs = tenon.backend.prepare(onnx.load(dense)), dense_inputs(2)
    for given in (inputs, list(inputs.values())):
        outputs = prepared.run(given)
        assert_close({"y": outputs[0], "sum": outputs["sum"]}, dense_outputs(inputs))
    with pytest.raises(tenon.InputError, match="1 inputs are given"):
        prepared.run(inputs["image"])


def test_builds_again_when_the_structure_changes():
    text = "(float[2, 3] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims = 0>(x, axes) }"
    prepared = tenon.backend.prepare(parse(text))
    for axis in (0, 1, 1, 0):
        (y,) = prepared.run([normal(2, 3), np.array([axis])])
        np.testing.assert_allclose(y, normal(2, 3).sum(axis), 1e-6, strict=True)


def test_runs_a_node_and_says_what_it_supports(dense):
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    (y,) = tenon.backend.run_node(node, [normal(5), np.float32(0)])
    np.testing.assert_array_equal(y, np.minimum(normal(5), 0), strict=True)
    assert tenon.backend.is_compatible(onnx.load(dense))
    assert not tenon.backend.is_compatible(parse("(float x) => (float y) { y = my.Op(x) }"))
    assert (tenon.backend.supports_device("CPU"), tenon.backend.supports_device("TPU")) == (
        True,
        False,
    )


def test_an_override_counts_before_the_build():
    """The built-in operator would need the axes as a constant."""

    @tenon.formula("::ReduceSum")
    def negation(x, axes):
        return -x

    @tenon.formula("::Relu")
    def refusing(x):
        raise ValueError("not this one")

    model = parse("(float[2,3] x, int64[1] axes) => (float[a,b] y) { y = ReduceSum(x, axes) }")
    assert not tenon.backend.prepare(model, plugins=[negation], allow_override=True)._needs_inputs
    model = parse("(float[2] x) => (float[2] y) { y = Relu(x) }")
    assert tenon.backend.is_compatible(model, plugins=[refusing])
    assert not tenon.backend.is_compatible(model, plugins=[refusing], allow_override=True)
