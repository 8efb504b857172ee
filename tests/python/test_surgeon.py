"""The edited models are judged by ONNX's checker and by ONNX Runtime."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest

import tenon
from conftest import ROOT
from small_models import WEIGHTS, assert_close, dense_inputs, dense_outputs
from tenon import surgeon
from tenon.surgeon import Graph

from .models import hard_swish, normal, parse

CASES = ROOT / "tests/cases"
BRANCHES = """(bool c, float[3] x) => (float[3] y) {
  a = Neg(x)
  y = If(c) <then_branch = yes () => (float[3] t) { t = Exp(a) },
             else_branch = no () => (float[3] e) { e = Add(a, x) }>
}"""


@tenon.formula("my::HardSwish")
def plugin(x):
    return x * np.clip(x + 3, 0, 6) / 6


def outputs_of(graph, inputs):
    model = graph.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return dict(
        zip([it.name for it in session.get_outputs()], session.run(None, inputs), strict=True)
    )


@pytest.mark.parametrize(
    "case", ["models/crnn", "models/bert-opset23", "corners/if_branches_differ_in_shape"]
)
def test_an_untouched_model_stays_as_it_is(case):
    model = onnx.load(CASES / case / "model.onnx")
    ports = {port.name for port in (*model.graph.input, *model.graph.output)}
    inner = [port for port in model.graph.value_info if port.name not in ports]
    del model.graph.value_info[:]
    model.graph.value_info.extend(inner)
    assert Graph(model).to_onnx() == model


def test_shows_nodes_tensors_and_edges(dense):
    graph = Graph(dense)
    assert [node.op for node in graph.nodes] == ["MatMul", "Add", "Relu"]
    image, weights = graph.node("product_node").inputs
    assert (image.dtype, image.shape, image.producer) == (np.float32, ("batch", 4), None)
    np.testing.assert_array_equal(weights.value, WEIGHTS)
    assert graph.tensor("sum").producer is graph.node("sum_node")
    assert graph.tensor("sum").consumers == (graph.node("y_node"),)


def test_edits_nodes_and_weights(dense):
    graph = Graph(dense)
    graph.tensor("w").value = 2 * WEIGHTS
    node = graph.node("y_node")
    node.op, node.attributes["alpha"] = "LeakyRelu", 0.25
    (scaled,) = graph.add_node("Div", [graph.inputs[0], np.float32(8)]).outputs
    graph.inputs[0].replace_uses(scaled)
    graph.inputs[0].name = "pixels"
    del graph.outputs[1]

    inputs = dense_inputs(5)
    total = inputs["image"] / 4 @ WEIGHTS + inputs["offset"]
    inputs["pixels"] = inputs.pop("image")
    assert_close(outputs_of(graph, inputs), {"y": np.maximum(total, total / 4)})
    assert_close(tenon.build(graph).run(inputs), {"y": np.maximum(total, total / 4)})


def test_puts_new_nodes_in_the_place_of_one(dense):
    graph = Graph(dense)
    node = graph.node("sum_node")
    (product, offset), results = node.inputs, node.outputs
    graph.remove(node)
    with pytest.raises(tenon.InputError, match='nothing computes "sum"'):
        graph.to_onnx()
    graph.add_node("Sub", [product, *graph.add_node("Neg", [offset]).outputs], results)
    assert_close(outputs_of(graph, dense_inputs(2)), dense_outputs(dense_inputs(2)))


def test_defines_a_model_from_nothing(tmp_path):
    graph = Graph()
    x = graph.add_input("x", "float32", ["n", 3])
    graph.outputs += graph.add_node("Transpose", [x], ["y"], perm=[1, 0]).outputs
    graph.outputs[0].dtype, graph.outputs[0].shape = x.dtype, [3, "n"]
    graph.save(tmp_path / "m.onnx")
    assert_close(outputs_of(Graph(tmp_path / "m.onnx"), {"x": normal(2, 3)}), {"y": normal(2, 3).T})
    assert dict(graph.nodes[0].attributes) == {"perm": (1, 0)}


def test_subgraphs_follow_the_tensors_that_they_read():
    graph = Graph(parse(BRANCHES))
    a = graph.tensor("a")
    assert a.consumers == (graph.node("y_node"),)
    a.replace_uses(graph.add_node("Abs", [a]).outputs[0])
    graph.tensor("x").name = "a2"
    with pytest.raises(tenon.InputError, match='"t" is taken'):
        a.name = "t"
    for c, y in ((True, np.exp(abs(normal(3)))), (False, abs(normal(3)) + normal(3))):
        assert_close(outputs_of(graph, {"c": np.array(c), "a2": normal(3)}), {"y": y})


def test_external_data_follows_a_model_to_another_folder(tmp_path):
    source = shutil.copytree(CASES / "corners/external_data_beside_model", tmp_path / "from")
    wanted = {
        t.name: onnx.numpy_helper.to_array(t)
        for t in onnx.load(source / "model.onnx").graph.initializer
    }
    graph = surgeon.clean(Graph(source / "model.onnx"))
    assert_close({name: graph.tensor(name).value for name in wanted}, wanted)
    assert tenon.verify(tenon.build(graph), source / "model.onnx")
    graph.save(tmp_path / "m.onnx")
    shutil.rmtree(source)
    saved = onnx.load(tmp_path / "m.onnx").graph.initializer
    assert_close({t.name: onnx.numpy_helper.to_array(t) for t in saved}, wanted)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda g: g.tensor("imag"), 'did you mean "image"'),
        (lambda g: g.add_constant("w", 1), '"w" is taken'),
        (lambda g: g.add_node("Neg", [g.inputs[0]], [g.tensor("y")]), "already comes from"),
        (lambda g: g.add_node("Neg", ["image"]), "Graph.tensor"),
        (lambda g: g.add_node("Neg", [Graph().add_constant("c", 1)]), "no tensor of this graph"),
        (lambda g: setattr(g.tensor("y"), "value", 1), "remove that node"),
        (lambda g: surgeon.replace(g, "Abs", op="Conv"), "Conv"),
    ],
)
def test_a_mistake_changes_nothing(dense, mistake, words):
    graph = Graph(dense)
    with pytest.raises(tenon.InputError, match=words):
        mistake(graph)
    assert graph.to_onnx() == onnx.load(dense)
    assert graph.inputs[0].consumers == (graph.nodes[0],)


def test_a_cycle_is_refused(dense):
    graph = Graph(dense)
    graph.nodes[0].inputs = graph.tensor("y"), graph.tensor("w")
    with pytest.raises(tenon.InputError, match="its own output"):
        graph.to_onnx()


def test_matches_and_inlines_a_python_formula():
    model = parse(
        "(float[n] x) => (float[n] y) { g = HardSigmoid<alpha = 0.16666667>(x) \n y = Mul(x, g) }"
    )
    matched = surgeon.match(model, [plugin])
    assert [node.op for node in matched.nodes] == ["my::HardSwish"]
    x = 3 * normal(20)
    assert_close(outputs_of(surgeon.inline(matched, [plugin]), {"x": x}), {"y": hard_swish(x)})


def test_replaces_by_operator_and_between_tensors(dense):
    inputs = dense_inputs(3)
    total = dense_outputs(inputs)["sum"]
    leaky = surgeon.replace(dense, "LeakyRelu", op="Relu", attributes={"alpha": 2.0})
    assert_close(outputs_of(leaky, inputs), {"y": np.minimum(total, 2 * total), "sum": total})
    gemm = surgeon.replace_between(dense, "Gemm", inputs=["image", "w", "offset"], outputs="sum")
    assert [node.op for node in gemm.nodes] == ["Gemm", "Relu"]
    assert_close(outputs_of(gemm, inputs), dense_outputs(inputs))


def test_cuts_exposes_fixes_and_folds(dense):
    inputs = dense_inputs(2)
    part = surgeon.extract(dense, inputs="sum", outputs="y")
    assert_close(outputs_of(part, {"sum": normal(2, 3)}), {"y": np.maximum(normal(2, 3), 0)})
    more = outputs_of(surgeon.add_outputs(dense, "product"), inputs)
    assert_close(more, dense_outputs(inputs) | {"product": inputs["image"] @ WEIGHTS})

    assert surgeon.set_axes(dense, shapes={"image": [None, 4]}).inputs[0].shape == (None, 4)
    graph = surgeon.set_axes(dense, axes={"batch": 2})
    assert graph.inputs[1].shape == (2, 3)
    graph.tensor("image").value = inputs["image"]
    folded = surgeon.fold(graph)
    assert [node.op for node in folded.nodes] == ["Add", "Relu"]
    assert_close(outputs_of(folded, {"offset": inputs["offset"]}), dense_outputs(inputs))
