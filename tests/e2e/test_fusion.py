"""Which ONNX nodes share a step, as `inspect` tells it, and that the fused result is right."""

import numpy as np
import onnx
import onnxruntime
import pytest

from cases import relative_error

PLUGIN = "custom.plugin.HardSwishPlugin"


def make_model(text):
    """Names each node after its output. Inputs whose names start with a capital become weights."""
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 17, "custom.plugin" : 1]> model ' + text
    )
    for node in model.graph.node:
        node.name = node.output[0]
    random = np.random.default_rng(0)
    inputs = {}
    for port in list(model.graph.input):
        shape = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
        if not port.name[0].isupper():
            inputs[port.name] = random.normal(size=shape).astype(np.float32)
            continue
        if len(shape) == 1:  # positive, so that it can be a variance
            weight = random.uniform(0.5, 1.5, shape)
        else:
            weight = random.normal(size=shape) * np.sqrt(shape[0] / np.prod(shape))
        model.graph.input.remove(port)
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(weight.astype(np.float32), port.name)
        )
    return model, inputs


def residual_block(activation):
    return f"""
        (float[2,32,14,14] x, float[2,32,14,14] skip, float[32,32,3,3] W,
         float[32] Scale, float[32] Shift, float[32] Mean, float[32] Variance)
        => (float[2,32,14,14] activation) {{
          conv = Conv<pads=[1,1,1,1]>(x, W)
          norm = BatchNormalization(conv, Scale, Shift, Mean, Variance)
          add = Add(norm, skip)
          activation = {activation}(add)
        }}"""


ATTENTION = """
    (float[2,32,128] x, float[128,128] Wq, float[128,128] Wk, float[128,128] Wv,
     float[128] Bq, float[128] Bk, float[128] Bv) => (float[2,32,128] y)
    <int64[4] heads = {2,32,2,64}, int64[3] joined = {2,32,128}, float root = {8}> {
      q = MatMul(x, Wq)
      k = MatMul(x, Wk)
      v = MatMul(x, Wv)
      q_biased = Add(q, Bq)
      k_biased = Add(k, Bk)
      v_biased = Add(v, Bv)
      q_split = Reshape(q_biased, heads)
      k_split = Reshape(k_biased, heads)
      v_split = Reshape(v_biased, heads)
      q_heads = Transpose<perm=[0,2,1,3]>(q_split)
      k_heads = Transpose<perm=[0,2,3,1]>(k_split)
      v_heads = Transpose<perm=[0,2,1,3]>(v_split)
      scores = MatMul(q_heads, k_heads)
      scaled = Div(scores, root)
      softmax = Softmax<axis=-1>(scaled)
      mixed = MatMul(softmax, v_heads)
      tokens = Transpose<perm=[0,2,1,3]>(mixed)
      y = Reshape(tokens, joined)
    }"""

ADD_AND_NORM = """
    (float[2,32,128] x, float[2,32,128] skip, float[128] Scale, float[128] Shift)
    => (float[2,32,128] norm) {
      add = Add(x, skip)
      norm = LayerNormalization(add, Scale, Shift)
    }"""

SIBLING_CONVOLUTIONS = """
    (float[2,32,14,14] x, float[16,32,1,1] Wa, float[32,32,1,1] Wb, float[48,32,1,1] Wc)
    => (float[2,16,14,14] a, float[2,32,14,14] b, float[2,48,14,14] c) {
      conv_a = Conv(x, Wa)
      conv_b = Conv(x, Wb)
      conv_c = Conv(x, Wc)
      a = Relu(conv_a)
      b = Relu(conv_b)
      c = Relu(conv_c)
    }"""

BLOCK_NODES = {"conv", "norm", "add", "activation"}

# A model, and nodes that must share one step.
FUSIONS = {
    "relu_block": (residual_block("Relu"), BLOCK_NODES),
    "plugin_block": (residual_block(PLUGIN), BLOCK_NODES),
    "query_key_value": (ATTENTION, {"q", "k", "v"}),
    "attention": (ATTENTION, {"scores", "softmax", "mixed"}),
    "add_into_layer_norm": (ADD_AND_NORM, {"add", "norm"}),
    "sibling_convolutions": (SIBLING_CONVOLUTIONS, {"conv_a", "conv_b", "conv_c"}),
}


@pytest.fixture
def build(tenon, tmp_path):
    def build(text, *options):
        model, engine = tmp_path / "model.onnx", tmp_path / "model.tenon"
        onnx.save(make_model(text)[0], model)
        tenon("build", model, "-o", engine, "--plugin", tenon.plugin("hardswish"), *options)
        return engine

    return build


def target_for(request):
    if request.param == "sm_90":
        request.getfixturevalue("cuda_module")
        return ["--cuda-arch", "90"]
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return ["--device", request.param]


@pytest.fixture(params=["cuda", "sm_90"])
def cuda_target(request):
    return target_for(request)


@pytest.fixture(params=["cpu", "cuda", "sm_90"])
def steps_of(request, tenon, build):
    """Gives the steps on the CPU in FP32, and in FP16 on a GPU, present or only compiled for."""
    target = target_for(request)
    precision = "fp32" if request.param == "cpu" else "fp16"

    def steps_of(text, *options):
        engine = build(text, *target, "--precision", precision, *options)
        return tenon.json("inspect", engine)["steps"]

    return steps_of


@pytest.mark.parametrize(("text", "nodes"), FUSIONS.values(), ids=FUSIONS)
def test_nodes_share_a_step(steps_of, text, nodes):
    steps = steps_of(text)
    assert any(nodes <= set(step["nodes"]) for step in steps), steps
    heavy = [step for step in steps if step["kind"] != "pointwise" and nodes & set(step["nodes"])]
    assert len(heavy) == 1, steps


@pytest.mark.parametrize(("text", "nodes"), FUSIONS.values(), ids=FUSIONS)
def test_no_fusion_keeps_nodes_apart(steps_of, text, nodes):
    steps = steps_of(text, "--no-fusion")
    assert nodes <= {node for step in steps for node in step["nodes"]}
    assert not any(nodes <= set(step["nodes"]) for step in steps), steps


@pytest.mark.parametrize("activation", ["Relu", PLUGIN])
def test_block_is_one_step_on_a_gpu(tenon, build, cuda_target, activation):
    for precision in ("fp32", "fp16"):
        engine = build(residual_block(activation), *cuda_target, "--precision", precision)
        steps = tenon.json("inspect", engine)["steps"]
        assert [set(step["nodes"]) for step in steps if step["nodes"]] == [BLOCK_NODES]


def test_plugin_activation_costs_no_more_steps_than_relu(steps_of):
    with_plugin, with_relu = steps_of(residual_block(PLUGIN)), steps_of(residual_block("Relu"))
    assert [step["kind"] for step in with_plugin] == [step["kind"] for step in with_relu]


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("fp16", 2**-8)])
@pytest.mark.parametrize("name", sorted(FUSIONS.keys() - {"query_key_value"}))
def test_fused_result_matches_onnx_runtime(tenon, build, tmp_path, device, name, precision, bound):
    text = FUSIONS[name][0]
    standard, inputs = make_model(text.replace(PLUGIN, "HardSwish"))
    expected = onnxruntime.InferenceSession(standard.SerializeToString()).run(None, inputs)

    given, saved = tmp_path / "inputs.npz", tmp_path / "outputs.npz"
    np.savez(given, **inputs)
    engine = build(text, "--device", device, "--precision", precision)
    tenon("run", engine, "--device", device, "--inputs", given, "--save-outputs", saved)
    with np.load(saved) as outputs:
        for port, want in zip(standard.graph.output, expected, strict=True):
            assert outputs[port.name].shape == want.shape
            assert relative_error(outputs[port.name], want) <= bound, port.name
