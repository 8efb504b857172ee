"""PyTorch's and CuPy's tensors. Neither is in the environment, so these run where they are."""

import numpy as np
import pytest

import tenon
from small_models import assert_close, dense_inputs, dense_outputs

from .models import CYCLES, DOUBLE, LOOKUP, NON_ZERO, normal, parse


def as_numpy(tensors):
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def test_torch_in_gives_torch_out(torch, engine, device):
    inputs = dense_inputs(5)
    image = torch.from_numpy(inputs["image"].T.copy()).to(device).T.requires_grad_()
    y = torch.zeros(5, 3, device=device)
    outputs = engine.run({"image": image, "offset": inputs["offset"]}, out={"y": y})
    assert (outputs["y"] is y, outputs["sum"].device.type) == (True, device)
    assert_close(as_numpy(outputs), dense_outputs(inputs))
    with pytest.raises(tenon.InputError, match='input "image" has type float64'):
        engine.run({"image": image.double(), "offset": inputs["offset"]})


def test_torch_tensors_that_need_converting_are_told_from_those_that_do_not(torch, device):
    engine = tenon.build(parse(DOUBLE), device=device)
    x = torch.arange(1.0, 7.0, device=device)
    negated = torch.complex(x, x)[:1].conj().imag
    for given in (x, x[1:], x[::2], x[:0], negated, x.cpu(), x.clone().requires_grad_()):
        y = engine.run({"x": given})["y"]
        assert (y.device, y.tolist()) == (given.device, (2 * given).tolist())
    with pytest.raises(tenon.InputError, match='input "x" has type int32'):
        engine.run({"x": x.int()})
    with pytest.raises(tenon.InputError, match='"z"'):
        engine.run({"z": x})


@pytest.mark.parametrize("has_shortcut", [True, False])
@pytest.mark.parametrize("shape", [(), (2, 3, 4), (3, 1, 2), (2, 0, 3)])
def test_torch_outputs_are_as_its_own(torch, device, monkeypatch, shape, has_shortcut):
    if not has_shortcut:
        monkeypatch.delattr(torch._C._dynamo.guards, f"_empty_strided_{device}")
    kind = f"float[{', '.join('abc'[: len(shape)])}]" if shape else "float"
    engine = tenon.build(parse(DOUBLE.replace("float[n]", kind)), device=device)
    x = torch.randn(shape, device=device)
    y, want = engine.run({"x": x})["y"], 2 * x
    assert (y.device, y.dtype, y.stride()) == (x.device, x.dtype, torch.empty(shape).stride())
    assert torch.equal(y, want)
    assert not y.is_inference()
    assert y.resize_(100).numel() == 100


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_outputs_go_to_the_tensors_of_torch_or_cupy_that_are_given(name, device):
    library = pytest.importorskip(name)
    if (name, device) == ("cupy", "cpu"):
        pytest.skip("CuPy has no tensors on the host")
    where = {"device": device} if name == "torch" else {}
    engine = tenon.build(parse(DOUBLE), device=device)
    x, room = (library.arange(size, dtype=library.float32, **where) for size in (3, 6))
    y = room[1:4]
    assert engine.run({"x": x}, out={"y": y})["y"] is y
    assert room.tolist() == [0, 0, 2, 4, 4, 5]
    for out, message in [
        ({"y": room}, r"has shape \[3\], but its tensor has \[6\]"),
        ({"y": room[::2]}, "cannot be written"),
        ({"y": library.arange(3, **where)}, "has type int64"),
        ({"z": y}, '"z"'),
    ]:
        with pytest.raises(tenon.InputError, match=message):
            engine.run({"x": x}, out=out)
    assert room.tolist() == [0, 0, 2, 4, 4, 5]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_torch_tensors_with_no_plain_memory_are_refused(torch, device):
    engine, x = tenon.build(parse(DOUBLE), device=device), torch.ones(4, device=device)
    freed = x.clone()
    tail = freed[1:]
    freed.untyped_storage().resize_(0)
    for given in (freed, tail, x.to_sparse(), x.to("meta"), torch.nested.nested_tensor([x])):
        with pytest.raises(tenon.InputError, match='input "x" is sparse or nested, or has no mem'):
            engine.run({"x": given})
    with pytest.raises(tenon.InputError, match='output "y" is sparse'):
        engine.run({"x": x[1:]}, out={"y": tail})
    for transform in (torch.func.functionalize, torch.vmap):
        with pytest.raises(tenon.InputError, match='input "x" is sparse'):
            transform(lambda it: engine.run({"x": it.flatten()[1:]})["y"])(x.reshape(2, 2))


def test_torch_bfloat16_and_sizes_from_data(torch, device):
    x = torch.tensor([0, 1.5, 0, -3], device=device)
    half = tenon.build(parse(DOUBLE.replace("float", "bfloat16")), device=device)
    assert torch.equal(half.run({"x": x.bfloat16()})["y"], (2 * x).bfloat16())
    assert tenon.verify(half, inputs={"x": x.bfloat16()}, golden={"y": (2 * x).bfloat16()})
    engine = tenon.build(parse(NON_ZERO), device=device)
    for given in (x, 0 * x, x[:0]):
        assert torch.equal(engine.run({"x": given})["at"], given.nonzero().T)


def test_calibrates_from_a_data_loader(torch, dense, tmp_path):
    rows = [{name: array[0] for name, array in dense_inputs(n).items()} for n in range(1, 9)]
    tenon.calibrate(dense, torch.utils.data.DataLoader(rows, batch_size=4), tmp_path / "torch")
    whole = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    tenon.calibrate(dense, whole, tmp_path / "numpy")
    assert (tmp_path / "torch").read_text() == (tmp_path / "numpy").read_text()


def test_a_cuda_tensor_is_refused_by_an_engine_on_the_cpu(gpu, torch):
    with pytest.raises(tenon.InputError, match='input "x" is on cuda:0'):
        tenon.build(parse(DOUBLE), device="cpu").run({"x": torch.ones(3, device="cuda")})


def test_cuda_tensors_are_not_copied_at_all(gpu, torch):
    engine, x = tenon.build(parse(DOUBLE), device="cuda"), torch.randn(1 << 20, device="cuda")

    def copies(given):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            engine.run({"x": given})
        return [event.name for event in profile.events() if "memcpy" in event.name.lower()]

    assert torch.equal(engine.run({"x": x})["y"], 2 * x)
    assert copies(x.cpu().numpy())  # The profiler does see Tenon's copies.
    assert copies(x) == []


def test_cuda_runs_are_in_torchs_stream(gpu, torch):
    context = tenon.build(parse(DOUBLE), device="cuda").context()
    for stream in (torch.cuda.Stream(), torch.cuda.default_stream()):
        with torch.cuda.stream(stream):
            x = torch.zeros(1000, device="cuda")
            for _ in range(3):  # Loading a kernel or allocating may wait for the whole GPU.
                z = context.enqueue({"x": x.fill_(0)})["y"] + 1
            torch.cuda._sleep(CYCLES)
            z = context.enqueue({"x": x.fill_(3)})["y"] + 1
            assert not stream.query()
            assert z.tolist() == [7] * 1000
    context.finish()


def test_a_cuda_run_joins_torchs_graph(gpu, torch):
    context = tenon.build(parse(DOUBLE), device="cuda").context()
    x, graph = torch.zeros(64, device="cuda"), torch.cuda.CUDAGraph()
    context.run({"x": x})
    with torch.cuda.graph(graph):
        y = context.enqueue({"x": x})["y"]
    x.fill_(4)
    graph.replay()
    assert y.tolist() == [8] * 64


def test_finish_reports_bad_cuda_data(gpu, torch):
    context = tenon.build(parse(LOOKUP), device="cuda").context()
    inputs = {"table": torch.ones(5, device="cuda"), "at": torch.tensor([9], device="cuda")}
    context.enqueue(inputs)
    with pytest.raises(tenon.InputError, match="y_node"):
        context.finish()
    with pytest.raises(tenon.InputError, match="y_node"):
        context.run(inputs)


def test_cupy_on_cuda_in_its_stream(cupy):
    source = 'extern "C" __global__ void late(float* x, long long cycles) {'
    source += (
        "long long start = clock64(); while (clock64() - start < cycles); x[threadIdx.x] = 3; }"
    )
    late = cupy.RawKernel(source, "late")
    context = tenon.build(parse(DOUBLE), device="cuda").context()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.asarray(normal(64))
        np.testing.assert_array_equal(context.run({"x": x[::-2]})["y"].get(), 2 * normal(64)[::-2])
        context.run({"x": x})
        late((1,), (64,), (x, np.int64(CYCLES)))
        y = context.enqueue({"x": x})["y"]
        assert (type(y), stream.done) == (cupy.ndarray, False)
        assert y.get().tolist() == [6] * 64


def test_cuda_tensors_of_two_libraries_on_two_streams(cupy, torch):
    engine = tenon.build(
        parse("(float[4] a, float[4] b) => (float[4] y) { y = Sub(a, b) }"), device="cuda"
    )
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        inputs = {
            "a": cupy.asarray(np.full(4, 5, "f")),
            "b": torch.zeros(4, device="cuda").fill_(1),
        }
        engine.run(inputs)
        torch.cuda._sleep(CYCLES)
        inputs["b"].fill_(2)
        assert engine.run(inputs)["y"].get().tolist() == [3] * 4
        assert engine.run(dict(reversed(inputs.items())))["y"].cpu().tolist() == [3] * 4
