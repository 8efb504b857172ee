"""Dynamic axes, with no profile to bound them, must not cost a model its fusions."""

import numpy as np
import onnxruntime
import pytest

from small_models import save_model, save_npz

# PyTorch names each input's axes apart unless it is told otherwise.
SEPARATE_MASK = """(float[b,2,s,8] x, float[mask_b,1,1,mask_s] mask) => (float[?,2,s,8] y) {
    keys = Transpose<perm=[0,1,3,2]>(x)
    scores = MatMul(x, keys)
    masked = Add(scores, mask)
    weights = Softmax<axis=-1>(masked)
    y = MatMul(weights, x)
}"""

# The layout inside torch.nn.MultiheadAttention.
SEQUENCE_FIRST = """(float[s,b,2,8] x) => (float[b,2,s,8] y) {
    heads = Transpose<perm=[1,2,0,3]>(x)
    keys = Transpose<perm=[1,2,3,0]>(x)
    scores = MatMul(heads, keys)
    weights = Softmax<axis=-1>(scores)
    y = MatMul(weights, heads)
}"""

BILINEAR = """(float[1,2,h,w] x) => (float[1,2,?,?] y) <float[4] scales = {1, 1, 2, 3}> {
    y = Resize<mode="linear">(x, , scales)
}"""


@pytest.fixture
def run(tenon, tmp_path, device):
    """Gives the kinds of the steps, and the result for each set of inputs."""

    def run(text, *input_sets):
        model, engine = save_model(tmp_path / "model.onnx", text), tmp_path / "model.tenon"
        tenon("build", model, "-o", engine, "--device", device)
        results = []
        for inputs in input_sets:
            given, saved = save_npz(tmp_path / "in.npz", inputs), tmp_path / "out.npz"
            tenon("run", engine, "--device", device, "--inputs", given, "--save-outputs", saved)
            with np.load(saved) as outputs:
                results.append(outputs["y"])
        return [step["kind"] for step in tenon.json("inspect", engine)["steps"]], results

    return run


def drawn(**shapes):
    random = np.random.default_rng(0)
    return {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def attend(x, mask=0):
    weights = np.exp(x @ x.swapaxes(2, 3) + mask)
    return weights / weights.sum(-1, keepdims=True) @ x


def assert_near(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def test_attention_with_a_mask_whose_axes_have_other_names(run):
    sizes = [(3, 3, 5), (3, 1, 5), (1, 3, 5), (3, 3, 1)]
    input_sets = [drawn(x=(b, 2, 5, 8), mask=(rows, 1, 1, keys)) for b, rows, keys in sizes]
    kinds, results = run(SEPARATE_MASK, *input_sets)
    assert kinds == ["attention"]
    for inputs, result in zip(input_sets, results, strict=True):
        assert_near(result, attend(**inputs))


def test_sequence_first_attention_reads_its_operands_in_place(run):
    input_sets = [drawn(x=(5, batch, 2, 8)) for batch in (3, 1, 0)]
    kinds, results = run(SEQUENCE_FIRST, *input_sets)
    assert kinds == ["attention"]
    for inputs, result in zip(input_sets, results, strict=True):
        assert_near(result, attend(inputs["x"].transpose(1, 2, 0, 3)))


def test_resize_stores_only_its_indices_and_weights(run, tmp_path):
    inputs = drawn(x=(1, 2, 5, 7))
    kinds, results = run(BILINEAR, inputs)
    # On each axis: the indices and the weights of two taps, and the sum.
    assert len(kinds) <= 2 * 5
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_near(results[0], session.run(None, inputs)[0])
