import numpy as np
import onnx
import pytest

import tenon
from small_models import assert_close, save_npz
from tenon._formula import _UFUNCS

from .models import hard_swish, normal, parse

UNARY = "(float[n, 6] x) => (float[] y) { y = my.Op%s(x) }"
pytestmark = pytest.mark.filterwarnings("ignore:.*runs on the CPU:tenon.TenonWarning")


def result(operator, x, attributes="", device="cpu"):
    model = parse(UNARY % attributes)
    model.graph.output[0].ClearField("type")
    return tenon.build(model, device=device, plugins=[operator]).run({"x": x})["y"]


def test_a_formula_fuses_and_the_engine_needs_no_python(command, device, tmp_path):
    @tenon.formula("my::HardSwish")
    def operator(x):
        return x * np.clip(x + 3, 0, 6) / 6

    model = parse(
        "(float[n] x) => (float[n] y) { a = Neg(x) \n b = my.HardSwish(a) \n y = Exp(b) }"
    )
    engine = tenon.build(model, device=device, plugins=[operator])
    assert [set(step.nodes) for step in engine.steps()] == [{"a_node", "b_node", "y_node"}]
    engine.save(tmp_path / "m.tenon")
    x = 3 * normal(50)
    files = "--inputs", save_npz(tmp_path / "x.npz", {"x": x}), "--save-outputs", tmp_path / "y.npz"
    command("run", tmp_path / "m.tenon", *files)
    assert_close(np.load(tmp_path / "y.npz"), {"y": np.exp(hard_swish(-x))})


def test_each_of_numpys_functions_means_what_it_does_there():
    def function(x):
        small, positive = x / 8, abs(x) + 1
        operands = {"arccos": [small], "arcsin": [small], "log": [positive], "sqrt": [positive]}
        operands |= {"power": [positive, x], "isinf": [1 / np.floor(x)], "isnan": [np.sqrt(x)]}
        results = [(x > 0) & ~(x > 1) | (x != x) ^ (x < -1), np.where(x > 0, 2, x), 2**x, 1 - x]
        results += [np.clip(x, None, 0.5), (x * 9).astype("int32") & 5, np.ones(6, "f") @ x]
        for name in _UFUNCS:
            ufunc = getattr(np, name)
            usual = [x > 0, x > -1] if name.startswith("logical") else [x, np.ceil(x) + 0.5]
            results.append(ufunc(*operands.get(name, usual[: ufunc.nin])))
        return results

    x = np.append(normal(34), np.float32([0.5, -0.5])).reshape(6, 6)
    with np.errstate(all="ignore"):
        wanted = {f"y{i}": value for i, value in enumerate(function(x))}
    model = parse(f"(float[6, 6] x) => () {{ {', '.join(wanted)} = my.Op(x) }}")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
    engine = tenon.build(model, device="cpu", plugins=[tenon.formula("my::Op")(function)])
    assert_close(engine.run({"x": x}), wanted)


def test_a_formula_takes_attributes_optional_inputs_and_any_operator():
    @tenon.formula("my::Norm")
    def norm(x, gain=None, *, epsilon=1e-6, perm):
        assert (x.dtype, x.shape) == (np.float32, (None, 6))
        y = x / np.sqrt(tenon.op("ReduceMean", x * x, [-1], keepdims=1) + epsilon)
        left, right = tenon.op(
            "Split", y if gain is None else y * gain, outputs=2, axis=1, num_outputs=2
        )
        return tenon.op("Transpose", left - right, perm=perm)

    model = parse(
        """(float[n, 6] x, float[6] g) => (float[3, n] a, float[n, 3] b) {
          a = my.Norm<perm = [1, 0], epsilon = 0.5>(x, g)
          b = my.Norm<perm = [0, 1]>(x)
        }"""
    )
    x, g = normal(4, 6), normal(6, seed=1)
    a, b = (x / np.sqrt((x * x).mean(1, keepdims=True) + e) * k for e, k in ((0.5, g), (1e-6, 1)))
    wanted = {"a": (a[:, :3] - a[:, 3:]).T, "b": b[:, :3] - b[:, 3:]}
    assert_close(tenon.build(model, plugins=[norm]).run({"x": x, "g": g}), wanted)


@pytest.mark.parametrize("define", [tenon.formula, tenon.kernel])
def test_each_kind_of_attribute_arrives(define):
    seen = {}

    def function(
        x,
        *,
        i: int,
        f=1.0,
        s="",
        ints: list[int],
        floats=(1.0,),
        words=("",),
        t: np.ndarray | None = None,
    ):
        seen.update(i=i, f=f, s=s, ints=ints, floats=floats, words=words, t=t.tolist())
        return x

    text = '<i = 2, f = 0.5, s = "é", ints = [1, 2], floats = [0.25], '
    text += 'words = ["a", "b"], t = int32[2] {7, 8}>'
    result(define("Op")(function), normal(2, 6), text)
    lists = {"ints": [1, 2], "floats": [0.25], "words": ["a", "b"], "t": [7, 8]}
    assert seen == {"i": 2, "f": 0.5, "s": "é", **lists}


@pytest.mark.parametrize(
    ("define", "function", "attributes", "words"),
    [
        (tenon.formula, lambda x: x, "<slope = 2.0>", "slope"),
        (tenon.formula, lambda x, *, slope: x, "", 'no attribute "slope"'),
        (tenon.formula, lambda x, y: x, "", "2"),
        (tenon.formula, lambda x: x if x > 0 else -x, "", "numpy.where"),
        (tenon.formula, lambda x: np.sort(x), "", "no numpy.sort"),
        (tenon.formula, lambda x: np.where(x > 0, 1, 0), "", "nothing gives 1 a type"),
        (tenon.formula, lambda x: x.astype("int32") * 0.5, "", "0.5"),
        (tenon.formula, lambda x: tenon.op("Relux", x), "", "Relux"),
        (tenon.formula, lambda x: None, "", "returns"),
        (tenon.kernel, lambda x: x, "<slope = 2.0>", "slope"),
        (tenon.kernel, lambda x, *, k=1: x, '<k = "a">', "must be"),
        (tenon.kernel, lambda x: x[0], "", r"shape \[6\] for output 0"),
        (tenon.kernel, lambda x: (x, x), "", "returns 2 arrays"),
        (tenon.kernel, lambda x: x * 1j, "", "complex"),
    ],
)
def test_a_mistake_names_the_node(define, function, attributes, words):
    with pytest.raises(tenon.InputError, match=words) as caught:
        result(define("my::Op")(function), normal(2, 6), attributes)
    assert "y_node" in str(caught.value)


@pytest.mark.parametrize("define", [tenon.formula, tenon.kernel])
def test_an_exception_is_the_errors_cause(define):
    with pytest.raises(tenon.InputError, match="ZeroDivisionError") as caught:
        result(define("my::Op")(lambda x: 1 // 0), normal(2, 6))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, k=1: x, "after a"),
        (lambda x, **k: x, "each attribute"),
        (lambda x, *, k: x, "kind"),
    ],
)
def test_a_bad_signature_is_refused(function, words):
    with pytest.raises(TypeError, match=words):
        tenon.kernel("my::Op")(function)


def test_a_value_is_useless_after_its_formula():
    kept = []
    result(tenon.formula("my::Op")(lambda x: kept.append(x) or -x), normal(2, 6))
    with pytest.raises(RuntimeError, match="after the call"):
        kept[0] + 1


def test_a_kernel_runs_and_is_needed_again_after_loading(device):
    @tenon.kernel("my::Op")
    def sort(x, *, descending=False):
        x.sort()  # Its own copy.
        return x[:, ::-1] if descending else x

    model = parse(UNARY % "<descending = 1>")
    file = tenon.build(model, device=device, plugins=[sort]).serialize()
    with pytest.raises(tenon.InputError, match=r"(?s)my::Op.*in `plugins=`"):
        tenon.load(file)
    x = normal(3, 6)
    assert_close(tenon.load(file, plugins=[sort]).run({"x": x}), {"y": -np.sort(-x)})
    np.testing.assert_array_equal(x, normal(3, 6))


def test_a_kernels_shapes_are_symbolic_or_depend_on_data(device):
    def outputs(x):
        rows, columns = x.shape
        return tenon.TensorType(x.dtype, (2 * rows - 1, columns // 2)), tenon.TensorType(
            int, [None]
        )

    @tenon.kernel("my::Op", outputs=outputs)
    def operator(x):
        return np.vstack([x, x[1:]])[:, :3], np.flatnonzero(x > 1)

    model = parse("(float[n, 6] x) => (float[] y, int64[] at) { y, at = my.Op(x) }")
    engine = tenon.build(model, device=device, plugins=[operator])
    assert engine.outputs[0].shape[1] == 3
    for x in (normal(5, 6), np.zeros((1, 6), "f")):
        assert_close(engine.run({"x": x}), dict(zip(["y", "at"], operator(x), strict=True)))
