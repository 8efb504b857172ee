import gc
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest

import tenon
from small_models import assert_close, dense_inputs, dense_outputs, refusal, save_npz

from .models import LOOKUP, NON_ZERO, normal, parse

ENDLESS = """(int64 turns, float[4] x) => (float[4] y) {
  y = Loop(turns, "", x) <body = turn (int64 i, bool go, float[4] a) => (bool on, float[4] b) {
    on = Identity(go)
    b = Sin(a)
  }>
}"""


def test_describes_itself(engine, device):
    assert engine.device == {"cpu": "cpu", "cuda": "cuda:0"}[device]
    assert engine.inputs[0] == tenon.Port("image", np.dtype("float32"), ("batch", 4))
    assert [port.name for port in engine.outputs] == ["y", "sum"]
    assert engine.profiles[0]["offset"] == tenon.Range((1, 3), (2, 3), (8, 3))
    nodes = {node for step in engine.steps() for node in step.nodes}
    assert nodes == {"product_node", "sum_node", "y_node"}
    assert "image: float32[batch, 4]" in repr(engine)


def test_outputs_are_the_callers_to_keep(dense, device):
    engine = tenon.build(dense, device=device)
    results = {batch: engine.run(dense_inputs(batch)) for batch in (3, 0, 1, 300)}
    gone = weakref.ref(engine)
    gc.disable()
    try:
        del engine
        assert gone() is None
    finally:
        gc.enable()
    for batch, outputs in results.items():
        assert_close(outputs, dense_outputs(dense_inputs(batch)))
        assert outputs["y"].flags.writeable


@pytest.mark.parametrize(
    "view",
    [
        np.asfortranarray,
        lambda a: a[::-1],
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: np.broadcast_to(a[0], a.shape),
        lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    ],
)
def test_takes_any_strides_and_alignment(engine, view):
    inputs = {name: view(array) for name, array in dense_inputs(5).items()}
    assert_close(engine.run(inputs), dense_outputs(inputs))


def test_takes_any_host_tensor_that_speaks_dlpack(engine):
    class Foreign:
        def __init__(self, array):
            self.dtype, self.__dlpack__ = array.dtype, array.__dlpack__
            self.__dlpack_device__ = array.__dlpack_device__

    inputs = {name: np.asfortranarray(array) for name, array in dense_inputs(4).items()}
    outputs = engine.run({name: Foreign(array) for name, array in inputs.items()})
    assert_close(outputs, dense_outputs(inputs))


@pytest.mark.parametrize(
    "dtype",
    [bool, np.int8, np.uint16, np.int64, np.float16, np.float64]
    + [getattr(ml_dtypes, name) for name in ("bfloat16", "float8_e4m3fn", "int4")],
)
def test_each_type_goes_in_and_out(dtype, device):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    name = onnx.TensorProto.DataType.Name(code).lower()
    model = parse(
        f"({name}[2, 3] x, {name} s) => ({name}[3, 2] y, float[2, 3] f, {name} t) "
        "{ y = Transpose(x) \n f = Cast<to = 1>(x) \n t = Identity(s) }",
        opset=21,
    )
    x = np.array([[0, 1, -2], [3, -4, 5]]).astype(dtype)
    y, f, t = tenon.build(model, device=device).run({"x": x, "s": x[1, 0]}).values()
    assert (y.dtype, t.dtype, t.shape, t) == (x.dtype, x.dtype, (), x[1, 0])
    assert y.astype("f").tolist() == x.T.astype("f").tolist()
    assert f.tolist() == x.astype("f").tolist()


def test_an_output_whose_size_depends_on_data(device):
    engine = tenon.build(parse(NON_ZERO), device=device)
    for x in ([0, 2, 0, 1], [0, 0]):
        at = engine.run({"x": np.float32(x)})["at"]
        np.testing.assert_array_equal(at, np.array(np.nonzero(x)), strict=True)


def test_refuses_an_out_that_has_no_names(engine):
    y = np.zeros((2, 3), np.float32)
    for out in (y, [y]):
        with pytest.raises(TypeError, match=r'`out` is a .*\n.*\{"'):
            engine.run(dense_inputs(2), out=out)


def test_writes_to_given_arrays(engine):
    inputs, y = dense_inputs(2), np.zeros((2, 3), np.float32)
    outputs = engine.run(inputs, out={"y": y})
    assert outputs["y"] is y
    assert_close(outputs, dense_outputs(inputs))


@pytest.mark.parametrize(
    ("change", "out", "words"),
    [
        ({"offset": np.zeros((2, 3))}, {}, 'input "offset" has type float64.*\n.*float32'),
        ({"offset": np.zeros((2, 3), ">f4")}, {}, 'input "offset" has type >f4'),
        ({"offset": [[1, 2, 3]]}, {}, 'input "offset" is a list'),
        ({"offset": None}, {}, 'input "offset" is missing'),
        ({"imag": normal(2, 4)}, {}, 'did you mean "image"'),
        ({"image": normal(2, 5)}, {}, 'input "image"'),
        ({"image": normal(3, 4)}, {}, 'both axes "batch"'),
        ({}, {"z": normal(2, 3)}, 'no output named "z"'),
        ({}, {"y": normal(3, 2)}, r'output "y" has shape \[2, 3\]'),
        ({}, {"y": np.zeros((2, 3))}, 'output "y" has type float64'),
        ({}, {"y": normal(3, 2).T}, "contiguous"),
        ({}, {"y": np.frombuffer(bytes(24), "f").reshape(2, 3)}, "writable"),
    ],
)
def test_refuses_bad_tensors_and_runs_again(engine, change, out, words):
    inputs = {k: v for k, v in (dense_inputs(2) | change).items() if v is not None}
    with pytest.raises(tenon.InputError, match=words):
        engine.run(inputs, out=out)
    assert_close(engine.run(dense_inputs(2)), dense_outputs(dense_inputs(2)))


def test_an_error_has_the_commands_message(engine, command, device, tmp_path):
    engine.save(tmp_path / "m.tenon")
    inputs = save_npz(tmp_path / "inputs.npz", dense_inputs(9))
    with pytest.raises(ValueError, match="9") as caught:
        engine.run(dense_inputs(9))
    said = refusal(command, "run", tmp_path / "m.tenon", "--inputs", inputs, "--device", device)
    assert said == f"error: {caught.value}\n"


def test_bad_data_names_its_node(device):
    engine = tenon.build(parse(LOOKUP), device=device)
    with pytest.raises(tenon.InputError, match="y_node"):
        engine.run({"table": normal(5), "at": np.array([1, 5])})
    assert engine.run({"table": normal(5), "at": np.array([4])})["y"] == normal(5)[4]


def test_a_context_keeps_to_its_profile(dense, device):
    profiles = [{"image": (n, 4), "offset": (n, 3)} for n in (1, 4)]
    engine = tenon.build(dense, device=device, shapes=profiles)
    context = engine.context(profile=1)
    assert_close(engine.run(dense_inputs(1)), dense_outputs(dense_inputs(1)))
    assert_close(context.enqueue(dense_inputs(4)), dense_outputs(dense_inputs(4)))
    context.finish()
    with pytest.raises(tenon.InputError, match="profile 1"):
        context.run(dense_inputs(1))
    with pytest.raises(tenon.InputError, match="no profile 2"):
        engine.context(profile=2)


def test_threads_share_an_engine(engine):
    batches = [dense_inputs(1 + i % 8) for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for inputs, outputs in zip(batches, pool.map(engine.run, batches), strict=True):
            assert_close(outputs, dense_outputs(inputs))


def test_another_thread_runs_and_ctrl_c_stops_an_endless_run(tmp_path):
    """The signal comes from a thread that would never get the GIL if the run kept it."""
    onnx.save(parse(ENDLESS), tmp_path / "m.onnx")
    script = """if True:
        import signal, sys, threading, numpy as np, tenon
        signal.signal(signal.SIGINT, signal.default_int_handler)
        engine, x = tenon.build("m.onnx", device="cpu"), np.ones(4, "f")
        engine.run({"turns": np.array(1), "x": x})
        sys.setswitchinterval(1000)
        try:
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            engine.run({"turns": np.array(2**60), "x": x})
        except KeyboardInterrupt:
            print(engine.run({"turns": np.array(1), "x": x})["y"][0])
    """
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, timeout=120)
    assert float(said) == pytest.approx(np.sin(1))


def test_a_context_refuses_a_second_thread():
    entered, done = threading.Event(), threading.Event()

    @tenon.kernel("my::Wait")
    def wait(x):
        entered.set()
        done.wait(60)
        return x

    model = parse("(float[2] x) => (float[2] y) { y = my.Wait(x) }")
    context = tenon.build(model, device="cpu", plugins=[wait]).context()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(context.run, {"x": normal(2)})
        entered.wait(60)
        with pytest.raises(tenon.InputError, match="in use"):
            context.run({"x": normal(2, seed=1)})
        done.set()
        np.testing.assert_array_equal(first.result()["y"], normal(2))


def test_saves_and_loads(engine, device, tmp_path):
    engine.save(tmp_path / "m.tenon")
    assert (tmp_path / "m.tenon").read_bytes() == engine.serialize()
    for source in (tmp_path / "m.tenon", str(tmp_path / "m.tenon"), engine.serialize()):
        loaded = tenon.load(source, device=device, strict=True)
        assert_close(loaded.run(dense_inputs(3)), dense_outputs(dense_inputs(3)))
    with pytest.raises(tenon.InputError, match="truncated"):
        tenon.load(engine.serialize()[:-100])
    with pytest.raises(TypeError, match="serialize"):
        pickle.dumps(engine)
