"""Models small enough that NumPy states their results in a line, for the tests of the command."""

import numpy as np
import onnx

WEIGHTS = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)


def save_model(path, text, weights=None):
    """`text` is a graph in ONNX's syntax. Each node is named after its output: `y_node`."""
    header = '<ir_version: 9, opset_import: ["" : 17, "custom.plugin" : 1]> model '
    model = onnx.parser.parse_model(header + text)
    for node in model.graph.node:
        node.name = f"{node.output[0]}_node"
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path)
    return path


def dense_model(path, activation="Relu"):
    text = f"""(float[batch,4] image, float[batch,3] offset)
        => (float[batch,3] y, float[batch,3] sum) {{
        product = MatMul(image, w)
        sum = Add(product, offset)
        y = {activation}(sum)
    }}"""
    return save_model(path, text, {"w": WEIGHTS})


def dense_inputs(batch):
    random = np.random.default_rng(batch)
    return {
        "image": random.normal(size=(batch, 4)).astype(np.float32),
        "offset": random.normal(size=(batch, 3)).astype(np.float32),
    }


def dense_outputs(inputs):
    total = inputs["image"] @ WEIGHTS + inputs["offset"]
    return {"y": np.maximum(total, 0), "sum": total}


def dense_profile(**batches):
    return [f"--{end}-shapes=image:{n}x4,offset:{n}x3" for end, n in batches.items()]


def save_npz(path, arrays):
    np.savez(path, **arrays)
    return path


def save_numbered(folder, side, arrays):
    """Writes input_N.pb or output_N.pb files, whose tensors have no names."""
    folder.mkdir(exist_ok=True)
    for number, array in enumerate(arrays.values()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array), str(folder / f"{side}_{number}.pb"))
    return folder


def assert_close(got, want):
    assert set(got) == set(want)
    for name, array in want.items():
        np.testing.assert_allclose(got[name], array, rtol=1e-5, atol=1e-6, strict=True)


def refusal(tenon, *arguments, status=2, **options):
    """The message of a command that must fail, which must come with a remedy and no results."""
    done = tenon(*arguments, status=status, **options)
    assert done.stdout == ""
    message = done.stderr[done.stderr.index("error: ") :]
    assert "\n  " in message
    return message
