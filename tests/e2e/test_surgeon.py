"""`tenon surgeon`: replacing, cutting, ports, axes, folding, and what it leaves alone."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from compared import floats
from conftest import ROOT
from surgery import Surgery, operators, outputs_of, shape_of

CHAIN = """(float[2,3] x) => (float[2,3] y) {
    a = Mul(x, w)  b = Sigmoid(a)  c = Elu<alpha = 2.0>(b)  d = Neg(c)  y = Sigmoid(d) }"""
W, X = floats(3), floats(2, 3)


@pytest.fixture
def surgery(tenon, tmp_path):
    surgery = Surgery(tenon, tmp_path)
    surgery.model(CHAIN, w=W)
    return surgery


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_the_seven_heads_example(tenon, tmp_path):
    script = ROOT / "examples" / "seven_heads.py"
    command = [sys.executable, script, "--tenon-dir", tenon.folder, "--folder", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (done.stdout.count(": fails"), done.stdout.count(": passes")) == (5, 2)


def test_replacing_by_operator_and_by_name(surgery):
    assert operators(surgery("replace", "--op", "Sigmoid", "--with", "Tanh")).count("Tanh") == 2
    assert surgery.report["outputs_changed"] is True
    assert surgery.report["changes"][0]["names"] == ["b_node", "y_node"]

    surgery("replace", "--name", "d_*", "--with", "LeakyRelu", "--attribute", "alpha=1")
    np.testing.assert_allclose(outputs_of(surgery.result, x=X)["y"], sigmoid(sigmoid(X * W)), 1e-5)


def test_a_new_domain_is_imported_and_attributes_are_kept(surgery):
    flags = ["--op", "Elu", "--with", "my.ops::Curve", "--opset", 3]
    given = ["n=2", "r=0.5", "l=[1,2]", "f=[1,2.5]", "s=fast", "q='7'"]
    model = surgery("replace", *flags, *(f"--attribute={spec}" for spec in given))
    node = model.graph.node[2]
    assert (node.domain, node.op_type, model.opset_import[-1].version) == ("my.ops", "Curve", 3)
    values = {it.name: onnx.helper.get_attribute_value(it) for it in node.attribute}
    assert values == {
        "alpha": 2,
        "n": 2,
        "r": 0.5,
        "l": [1, 2],
        "f": [1, 2.5],
        "s": b"fast",
        "q": b"7",
    }
    assert surgery.report["outputs_changed"] is None
    assert "Curve" in surgery.report["reason"]
    assert not surgery("replace", *flags, "--drop-attribute", "*").graph.node[2].attribute


def test_a_subgraph_becomes_one_node_and_what_others_need_stays(surgery):
    surgery.model("""(float[4] x) => (float[4] y, float[4] gate) {
        gate = Sigmoid(x)  e = Exp(x)  one = Constant<value_float = 1.0>()  s = Add(e, one)
        l = Log(s)  y = Mul(l, gate) }""")
    model = surgery("replace", "--from", "x", "--to", "l", "--with", "Softplus")
    assert [node.op_type for node in model.graph.node] == ["Sigmoid", "Softplus", "Mul"]
    surgery.assert_same_outputs(x=floats(4))
    assert operators(surgery("replace", "--from", "x", "--to", "y", "--with", "Abs")) == [
        "Sigmoid",
        "Abs",
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("replace --op Sigmod --with Tanh", 'did you mean "Sigmoid"'),
        ("replace --op Sigmoid --op Gelu --with Tanh", '"Gelu" matches nothing'),
        ("replace --name z* --with Tanh", '"z*" matches nothing'),
        ("replace --with Tanh", "which nodes"),
        ("replace --op Elu --with Relu", "--drop-attribute alpha"),
        ("replace --op Mul --with Relu", "2 inputs"),
        ("replace --op Neg --with Gelu", "opset 18"),
        ("replace --op Neg --with Cast", '"to"'),
        ("replace --op Neg --with a::B --attribute alpha", "not an attribute"),
        ("replace --op Neg --with custom.plugin::B --opset 2", "another meaning"),
        ("replace --from c --to b --with Relu", "do not depend"),
        ("replace --from a --to x --with Relu", "no node makes it"),
        ("extract --to nothing", 'no tensor "nothing"'),
        ("extract", "--from"),
        ("outputs --remove y", "no output left"),
        ("outputs --rename y=a", "another tensor"),
        ("inputs --remove x", "in use"),
        ("axes --shape x:[n]", "keep its type and rank"),
        ("axes --axis batch=2", 'no axis "batch"'),
        ("inline", "--plugin"),
        ("match", "--plugin"),
    ],
)
def test_a_bad_request_writes_nothing(surgery, line, cause):
    assert cause in surgery.refusal(*line.split())


def test_extracting(surgery):
    model = surgery("extract", "--from", "a", "--to", "b")
    assert (operators(model), shape_of(model.graph.input[0])) == (["Sigmoid"], [2, 3])
    assert not model.graph.initializer
    assert surgery.report["outputs_changed"] is False


def test_ports_are_added_removed_and_renamed(surgery, tmp_path):
    surgery("outputs", "--add", "b", "--remove", "y", "--rename", "b=gate")
    np.testing.assert_allclose(outputs_of(surgery.result, x=X)["gate"], sigmoid(X * W), 1e-5)
    surgery("inputs", "--add", "w", "--rename", "x=image")
    got = outputs_of(surgery.result, image=X, w=W)
    np.testing.assert_array_equal(got["y"], outputs_of(surgery.source, x=X)["y"])
    np.save(tmp_path / "x.npy", X)
    assert not surgery("inputs", "--constant", f"x={tmp_path / 'x.npy'}").graph.input
    assert surgery.report["outputs_changed"] is False


def test_axes_become_dynamic_and_fixed_again(surgery):
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(surgery.source)), surgery.source)
    assert shape_of(surgery("axes", "--shape", "x:[batch,3]").graph.output[0]) == ["batch", 3]
    surgery.assert_same_outputs(x=X)
    assert outputs_of(surgery.result, x=floats(5, 3))["y"].shape == (5, 3)
    surgery.result.replace(surgery.source)
    assert shape_of(surgery("axes", "--axis", "batch=7").graph.output[0]) == [7, 3]


def test_a_reshape_that_keeps_an_axis_from_varying_is_named(tenon, surgery):
    surgery.model("(float[1,2,3] x) => (float[1,6] y) { y = Reshape(x, to) }", to=[1, 6])
    flags = ["-o", surgery.result, "--shape", "x:[n,2,3]"]
    assert '"y_node"' in tenon("surgeon", "axes", surgery.source, *flags).stderr


def test_folding_takes_shapes_and_leaves_what_would_grow(surgery):
    text = """(float[n,2,3] x, float[2,3] z) => (float[n,6] y, float[1024,1024] big) {
        s = Shape(z)  count = ReduceProd(s)  to = Concat<axis = 0>(rest, count)
        flat = Reshape(x, to)  t = Transpose(w)  y = MatMul(flat, t)
        twice = Add(half, half)  ones = ConstantOfShape(twice)  big = Exp(ones) }"""
    surgery.model(text, rest=[-1], w=floats(6, 6), half=[512, 512])
    model = surgery("fold")
    assert operators(model) == ["Reshape", "MatMul", "ConstantOfShape", "Exp"]
    assert {it.name for it in model.graph.initializer} == {"to", "t", "twice"}
    surgery.assert_same_outputs(x=floats(4, 2, 3), z=X)


def test_cleaning_sorts_and_drops_what_is_dead(surgery):
    text = "(float[3] x, float[3] idle) => (float[3] y) { y = Neg(a) dead = Mul(x, w) a = Abs(x) }"
    surgery.model(text, w=W)
    model = surgery("clean")
    assert (operators(model), len(model.graph.initializer), len(model.graph.input)) == (
        ["Abs", "Neg"],
        0,
        2,
    )
    assert len(surgery("clean", "--unused-inputs").graph.input) == 1


def test_all_that_is_not_edited_is_kept(surgery):
    model = surgery.model(
        """(float[3] x, bool c) => (float[3] y) {
        u = custom.plugin.Unknown<names = ["a", "b"]>(x, w)
        y = If(c) <then_branch = a () => (float[3] r) { r = Relu(u) },
                   else_branch = b () => (float[3] s) { s = Neg(u) }> }""",
        w=W,
    )
    model.doc_string, model.producer_name, model.graph.node[0].doc_string = "about", "maker", "note"
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    onnx.save(model, surgery.source)
    edited = surgery("replace", "--op", "Relu", "--with", "Tanh")
    inner = model.graph.node[1].attribute[0].g.node[0]
    inner.op_type, inner.name = "Tanh", surgery.report["changes"][0]["names"][0]
    assert edited == model


def test_external_data_stays_or_follows_and_the_input_may_be_overwritten(tenon, surgery, tmp_path):
    expected = outputs_of(surgery.source, x=X)["y"]
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(onnx.load(surgery.source), surgery.source, **external)
    before = surgery.source.read_bytes()
    (held := tmp_path / "held").hardlink_to(surgery.source)
    tenon("surgeon", "outputs", surgery.source, "-o", surgery.source, "--rename", "y=z")
    assert held.read_bytes() == before, "the old file is replaced, not written into"
    assert {path.name for path in tmp_path.iterdir()} == {"in.onnx", "weights", "held"}

    (tmp_path / "away").mkdir()
    tenon("surgeon", "clean", surgery.source, "-o", moved := tmp_path / "away" / "m.onnx")
    (tmp_path / "weights").unlink()
    np.testing.assert_array_equal(outputs_of(moved, x=X)["z"], expected)


@pytest.mark.parametrize(
    "edit",
    [
        "outputs --add product --rename y=s --rename sum=t",
        "outputs --remove y --rename sum=y",
        "outputs --rename y=sum --rename sum=y",
        "inputs --add product --rename offset=o",
    ],
)
def test_ports_are_compared_under_their_new_names(tenon, model, tmp_path, edit):
    done = tenon("surgeon", edit.split()[0], model, *edit.split()[1:], "-o", tmp_path / "o.onnx")
    assert "outputs unchanged" in done.stdout
