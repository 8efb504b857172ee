"""`Engine.bind`. The tests for PyTorch and CuPy run where those are."""

import gc
import weakref

import numpy as np
import pytest

import tenon
from small_models import assert_close, dense_inputs, dense_outputs

from .models import CYCLES, DOUBLE, LOOKUP, NON_ZERO, normal, parse

SUBTRACT = "(float[4] a, float[4] b) => (float[4] y) { y = Sub(a, b) }"


def test_each_run_reads_what_the_arrays_hold_now(engine):
    inputs, y = dense_inputs(3), np.zeros((3, 3), np.float32)
    binding, runs = engine.bind(inputs, out={"y": y}), []
    for seed, run in enumerate([binding.run, binding.enqueue, binding.run]):
        inputs["image"][:] = normal(3, 4, seed=seed)
        runs.append((run(), dense_outputs(inputs)))
        assert_close(*runs[-1])
        engine.run(dense_inputs(5))
    for got, want in runs:
        assert got["y"] is y
        assert_close({"sum": got["sum"]}, {"sum": want["sum"]})


def test_it_keeps_its_arrays_and_its_engine_and_no_longer(device):
    engine, inputs = tenon.build(parse(DOUBLE), device=device), {"x": normal(1000)}
    binding, kept = engine.bind(inputs), weakref.ref(inputs.pop("x"))
    del engine
    gc.collect()
    np.testing.assert_array_equal(binding.run()["y"], 2 * normal(1000))
    assert kept() is not None
    del binding
    assert kept() is None


def test_a_size_may_follow_the_data_unless_its_array_is_given(device):
    engine, x = tenon.build(parse(NON_ZERO), device=device), np.float32([0, 2, 0, 1])
    free, fixed = (engine.bind({"x": x}, out=it) for it in (None, {"at": np.zeros((1, 2), int)}))
    assert free.run()["at"].tolist() == fixed.run()["at"].tolist() == [[1, 3]]
    x[1] = 0
    assert free.run()["at"].tolist() == [[3]]
    with pytest.raises(tenon.InputError, match=r'"at" has shape \[1, 1\], but .* \[1, 2\]'):
        fixed.run()
    x[0] = 1
    assert fixed.run()["at"].tolist() == [[0, 3]]


def test_an_input_that_holds_a_shape_is_read_at_each_run(device):
    model = parse("(float[6] x, int64[2] to) => (float[a, b] y) { y = Reshape(x, to) }")
    to = np.array([7, 7])
    binding = tenon.build(model, device=device).bind({"x": normal(6), "to": to})
    for shape in ([2, 3], [6, 1]):
        to[:] = shape
        np.testing.assert_array_equal(binding.run()["y"], normal(6).reshape(to), strict=True)


def test_it_keeps_to_a_profile(dense, device):
    profiles = [{"image": (n, 4), "offset": (n, 3)} for n in (1, 4)]
    engine = tenon.build(dense, device=device, shapes=profiles)
    assert_close(engine.bind(dense_inputs(4), profile=1).run(), dense_outputs(dense_inputs(4)))
    with pytest.raises(tenon.InputError, match="profile 1"):
        engine.bind(dense_inputs(1), profile=1)


@pytest.mark.parametrize(
    ("inputs", "out", "words"),
    [
        ({"x": normal(8)[::2]}, None, 'input "x" cannot be bound, since it is not contiguous'),
        ({"x": [1.0]}, None, 'input "x" cannot be bound, since it is a list'),
        ({"x": normal(2, 2)}, None, 'input "x"'),
        ({"x": normal(4)}, {"y": normal(5)}, r'output "y" has shape \[4\]'),
        ({"x": normal(4)}, {"y": normal(4, 1)}, r'output "y" has shape \[4\]'),
        ({"x": np.zeros(4)}, None, 'input "x" has type float64'),
        ({}, None, 'input "x" is missing'),
        ({"x": normal(4)}, {"y": normal(8)[::2]}, 'output "y" cannot be bound'),
        ({"x": normal(4)}, {"y": np.frombuffer(bytes(16), "f")}, "writable"),
    ],
)
def test_refuses_what_it_cannot_use_as_it_lies(inputs, out, words):
    with pytest.raises(tenon.InputError, match=words):
        tenon.build(parse(DOUBLE), device="cpu").bind(inputs, out=out)


def test_torch_tensors_beside_an_array(torch, device):
    a, b, y = torch.zeros(5, device=device)[1:], normal(4), torch.zeros(4, device=device)
    engine = tenon.build(parse(SUBTRACT), device=device)
    given, made = (engine.bind({"a": a, "b": b}, out=it) for it in ({"y": y}, None))
    for _ in range(3):
        a += 1
        b *= 2
        assert given.run()["y"] is y
        assert torch.equal(y, a - torch.from_numpy(b).to(device))
        assert torch.equal(made.run()["y"], y)
    with pytest.raises(tenon.InputError, match='input "a" cannot be bound'):
        engine.bind({"a": torch.zeros(8, device=device)[::2], "b": b})


@pytest.mark.parametrize(
    "move",
    [
        lambda it: it.resize_(1 << 20),
        lambda it: it.resize_(1, 2),
        lambda it: it.t_(),
        lambda it: it.set_(it.clone()),
        lambda it: it.untyped_storage().resize_(0),
    ],
)
@pytest.mark.parametrize("owner", ['input "x"', 'output "y"'])
def test_a_torch_tensor_that_has_moved_is_refused(torch, device, move, owner):
    x, y = torch.ones(2, 2, device=device), torch.ones(2, 2, device=device)
    engine = tenon.build(parse(DOUBLE.replace("[n]", "[n, m]")), device=device)
    binding = engine.bind({"x": x}, out={"y": y})
    assert binding.run()["y"].tolist() == [[2, 2], [2, 2]]
    move(x if "x" in owner else y)
    with pytest.raises(tenon.InputError, match=f"elements of {owner} are no longer"):
        binding.run()


def test_cuda_runs_are_in_the_stream_that_is_current_then(gpu, torch):
    x, y = torch.zeros(1000, device="cuda"), torch.zeros(1000, device="cuda")
    binding = tenon.build(parse(DOUBLE), device="cuda").bind({"x": x}, out={"y": y})
    for value, stream in enumerate([torch.cuda.default_stream(), torch.cuda.Stream()], 1):
        with torch.cuda.stream(stream):
            for _ in range(3):  # Loading a kernel may wait for the whole GPU.
                x.fill_(0)
                binding.enqueue()
            torch.cuda._sleep(CYCLES)
            x.fill_(value)
            binding.enqueue()
            assert not stream.query()
            assert y.tolist() == [2 * value] * 1000


def test_a_pinned_array_may_be_refilled_after_a_cuda_run_is_enqueued(gpu, torch):
    x, y = torch.zeros(1000, pin_memory=True).numpy(), torch.zeros(1000, device="cuda")
    binding = tenon.build(parse(DOUBLE), device="cuda").bind({"x": x}, out={"y": y})
    for value in range(4):
        x[:] = value
        torch.cuda._sleep(CYCLES)
        binding.enqueue()
        x[:] = -1
        assert y.tolist() == [2 * value] * 1000


def test_cupy_on_cuda(cupy, torch):
    inputs = {"table": cupy.arange(5, dtype="f"), "at": cupy.asarray([3, 1])}
    engine = tenon.build(parse(LOOKUP), device="cuda")
    binding = engine.bind(inputs)
    assert binding.run()["y"].get().tolist() == [3, 1]
    inputs["at"][0] = 9
    binding.enqueue()
    with pytest.raises(tenon.InputError, match="y_node"):
        binding.finish()
    with pytest.raises(tenon.InputError, match=r'input "at" cannot be bound.*another library'):
        engine.bind(inputs | {"at": torch.tensor([0], device="cuda")})
