"""Each stated limit is met with a refusal, in little memory, and what lies within it builds."""

import io
import os
import resource
import zipfile

import numpy as np
import pytest

pytestmark = pytest.mark.unsanitized

HEADER = '<ir_version: 9, opset_import: ["" : 18, "f" : 1]>'


def cap_memory():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # Each thread takes address space.
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


@pytest.fixture
def run(tenon, tmp_path):
    def messages(text, *flags, status, command="run"):
        (model := tmp_path / "model.onnxtxt").write_text(f"{HEADER} m {text}")
        options = ("--device", "cpu", *flags)
        return tenon(command, model, *options, status=status, preexec_fn=cap_memory).stderr

    return messages


def doubling_calls(levels):
    start = '<domain: "f", opset_import: ["" : 18, "f" : 1]>'
    functions = [
        f"{start} g{i} (a) => (b) {{ t = f.g{i + 1}(a) b = f.g{i + 1}(t) }}" for i in range(levels)
    ]
    functions.append(f"{start} g{levels} (a) => (b) {{ b = Tanh(a) }}")
    return f"(float[1] x) => (float[1] y) {{ y = f.g0(x) }} {' '.join(functions)}"


def of_rank(rank):
    shape = ",".join(["1"] * rank)
    return f"(float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}"


def nested_branches(levels, innermost="Neg"):
    node = f"y0 = {innermost}(x)"
    for i in range(levels):
        node = f"""y{i + 1} = If(c{i % 30}) <then_branch = t () => (y{i}) {{ {node} }},
                                       else_branch = e () => (z{i}) {{ z{i} = Abs(x) }}>"""
    conditions = "".join(f", bool c{i}" for i in range(30))
    return f"(float[1] x{conditions}) => (y{levels}) {{ {node} }}"


def squared_sizes(times):
    """Outer products, whose last has (a + b + c + d) to the power of 2**times elements."""
    steps = " ".join(
        f'p{i} = Einsum <equation = "i,j->ij"> (v{i}, v{i}) v{i + 1} = Reshape(p{i}, flat)'
        for i in range(times)
    )
    ports = ", ".join(f"float[{size}] {size}s" for size in "abcd")
    return f"""({ports}) => (v{times}) <int64[1] flat = {{-1}}> {{
      v0 = Concat <axis = 0> (as, bs, cs, ds) {steps} }}"""


def gathered_zeros(size):
    """Folding it would take that many elements."""
    return f"""(int64[1] at) => (y) <int64[1] size = {{{size}}}> {{
      zeros = ConstantOfShape(size) y = Gather(zeros, at) }}"""


@pytest.mark.parametrize(
    ("model", "within", "beyond", "words"),
    [
        (doubling_calls, 6, 40, "the limit is 10000000"),
        (of_rank, 64, 65, "65 axes, and the limit is 64"),
        (nested_branches, 24, 25, "nest 25 deep, and the limit is 24"),
        (nested_branches, 2, 2000, "brackets nest more than 256 deep"),
        (squared_sizes, 1, 12, "exceeds the limit of 100000 parts"),
    ],
)
def test_a_limit(tenon, run, tmp_path, model, within, beyond, words):
    engine = tmp_path / "model.tenon"
    run(model(within), "-o", engine, command="build", status=0)
    tenon("run", engine)
    assert words in run(model(beyond), "-o", engine, command="build", status=2)


def test_a_failure_deep_in_subgraphs_is_reported_once(run):
    assert run(nested_branches(24, "f.Unknown"), status=2).count("f::Unknown") == 1


def test_a_huge_constant_is_not_folded(run, tmp_path):
    run(gathered_zeros(2**34), "-o", tmp_path / "model.tenon", command="build", status=0)
    assert (tmp_path / "model.tenon").stat().st_size < 10_000


def test_running_out_of_memory_is_an_error(run):
    model = "(float[n] x) => (y) { y = Neg(x) }"
    assert "memory" in run(model, "--shapes", f"x:{2**30}", status=3)


@pytest.mark.parametrize(
    ("stated", "words"), [(200, "larger than its table says"), (2**40, "limit of 64 GiB")]
)
def test_an_archive_unpacks_no_further_than_allowed(run, tmp_path, stated, words):
    np.save(array := io.BytesIO(), np.zeros(1 << 20, np.float32))
    with zipfile.ZipFile(path := tmp_path / "in.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", array.getvalue())
        archive.filelist[0].file_size = stated
    assert words in run("(float[n] x) => (y) { y = Neg(x) }", "--inputs", path, status=2)
