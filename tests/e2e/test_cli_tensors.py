"""The forms of SRC and DST, with NumPy and ONNX's Python package at the other end."""

import numpy as np
import onnx
import pytest

from cases import load_tensor
from small_models import (
    assert_close,
    dense_inputs,
    dense_outputs,
    refusal,
    save_model,
    save_npz,
    save_numbered,
)

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def echo_model(path, arrays):
    """Gives each of `arrays` back as `NAME/out`."""

    def ports(suffix):
        return [
            onnx.helper.make_tensor_value_info(
                name + suffix, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in arrays.items()
        ]

    nodes = [onnx.helper.make_node("Identity", [name], [f"{name}/out"]) for name in arrays]
    graph = onnx.helper.make_graph(nodes, "echo", ports(""), ports("/out"))
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)
    return path


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("axis_order", "CF")
def test_every_type_and_layout_comes_back_exactly(tenon, tmp_path, save, byte_order, axis_order):
    values = np.random.default_rng(0).uniform(0, 100, (2, 3, 4)) * (np.arange(4) != 1)
    arrays = {f"cube:{code}": values.astype(code) for code in TYPES}
    arrays |= {"scalar": np.array(2.5), "größe": np.arange(3), "empty": np.zeros((2, 0), "f4")}
    stored = {
        name: array.astype(array.dtype.newbyteorder(byte_order), order=axis_order)
        for name, array in arrays.items()
    }
    save(tmp_path / "in.npz", **stored)
    model = echo_model(tmp_path / "echo.onnx", arrays)
    tenon("run", model, "--inputs", "in.npz", "--save-outputs", "out.npz", cwd=tmp_path)
    with np.load(tmp_path / "out.npz") as got:
        assert len(got) == len(arrays)
        for name, array in arrays.items():
            np.testing.assert_array_equal(got[f"{name}/out"], array, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_single_files_add_up(tenon, engine, tmp_path, version):
    inputs = dense_inputs(5)
    with (tmp_path / "a=b.npy").open("wb") as file:
        np.lib.format.write_array(file, inputs["image"], version)
    inputs["offset"].tofile(tmp_path / "offset.bin")
    sources = ["--inputs", "offset=offset.bin", "--inputs", "image=a=b.npy"]
    destinations = ["--save-outputs", "y=y.npy", "--save-outputs", "sum=sum.bin"]
    tenon("run", *sources, engine, *destinations, cwd=tmp_path)
    total = np.fromfile(tmp_path / "sum.bin", np.float32).reshape(5, 3)
    assert_close({"y": np.load(tmp_path / "y.npy"), "sum": total}, dense_outputs(inputs))


def test_folders_are_read_by_number_and_created(tenon, engine, tmp_path):
    inputs = dense_inputs(3)
    folder = tmp_path / "new" / "out"
    source = save_numbered(tmp_path / "in", "input", inputs)
    tenon("run", engine, "--inputs", source, "--save-outputs", f"{folder}/")
    got = {name: load_tensor(folder / f"output_{n}.pb") for n, name in enumerate(["y", "sum"])}
    assert_close(got, dense_outputs(inputs))


def test_saved_inputs_are_numbered_in_the_models_order(tenon, engine, tmp_path):
    inputs = dense_inputs(3)
    source = save_npz(tmp_path / "in.npz", dict(reversed(inputs.items())))
    tenon("run", engine, "--inputs", source, "--save-inputs", tmp_path)
    np.testing.assert_array_equal(load_tensor(tmp_path / "input_0.pb"), inputs["image"])


def test_a_raw_file_with_two_open_axes_needs_its_shape(tenon, tmp_path):
    text = "(float[h,w] x) => (float[w,h] y) { y = Transpose(x) }"
    line = ["run", save_model(tmp_path / "m.onnx", text), "--inputs", "x=x.bin"]
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    x.tofile(tmp_path / "x.bin")
    assert "--shapes" in refusal(tenon, *line, cwd=tmp_path)
    assert "24 bytes" in refusal(tenon, *line, "--shapes", "x:2x4", cwd=tmp_path)
    tenon(*line, "--shapes", "x:2x3", "--save-outputs", "y.npy", cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x.T)


def test_random_inputs_are_announced_seeded_and_really_used(tenon, engine, tmp_path):
    def run(*flags):
        saves = ["--save-inputs", "in.npz", "--save-outputs", "out.npz"]
        assert "random" in tenon("run", engine, *saves, *flags, cwd=tmp_path).stderr
        inputs = dict(np.load(tmp_path / "in.npz"))
        assert_close(np.load(tmp_path / "out.npz"), dense_outputs(inputs))
        return inputs["offset"]

    first = run()
    assert first.shape == (2, 3)
    assert np.array_equal(run(), first)
    assert not np.array_equal(run("--seed", 2), first)
    assert run("--shapes", "image:[7,4]").shape == (7, 3)


IDLE_SEED = "warning: --seed has no effect"


@pytest.mark.parametrize("name", ["run", "verify", "bench", "report"])
def test_a_seed_beside_given_inputs_draws_one_warning(tenon, engine, tmp_path, name):
    more = {
        "bench": ["--iterations", 1, "--warm-up", 0, "--against", engine],
        "report": ["--no-timing", "-o", tmp_path / "report.html"],
    }
    line = [name, engine, *more.get(name, [])]
    inputs = ["--inputs", save_npz(tmp_path / "in.npz", dense_inputs(2))]
    assert tenon(*line, *inputs, "--seed", 1).stderr.count(IDLE_SEED) == 1
    assert IDLE_SEED not in tenon(*line, *inputs).stderr
    assert IDLE_SEED not in tenon(*line, "--seed", 1).stderr


def test_a_seed_is_idle_wherever_the_inputs_come_from(tenon, model, tmp_path):
    inputs, folder = dense_inputs(2), tmp_path / "data"
    save_numbered(folder, "input", inputs)
    save_numbered(folder, "output", dense_outputs(inputs))
    arrays = save_npz(tmp_path / "in.npz", inputs)
    np.save(labels := tmp_path / "labels.npy", dense_outputs(inputs)["y"].argmax(1))
    for name, *flags in (
        ["verify", "--golden", folder],
        ["verify", "--inputs", arrays, "--labels", labels],
        ["run", "--constant", arrays],
    ):
        assert IDLE_SEED in tenon(name, model, *flags, "--seed", 2).stderr


def test_bad_sources(tenon, engine, tmp_path):
    def refused(*sources):
        flags = [f"--inputs={source}" for source in sources]
        return refusal(tenon, "run", engine, *flags, cwd=tmp_path)

    inputs = dense_inputs(2)
    good = save_npz(tmp_path / "good.npz", inputs).read_bytes()
    (tmp_path / "cut.npz").write_bytes(good[:-30])
    (tmp_path / "flipped.npz").write_bytes(good.replace(inputs["image"].tobytes(), bytes(32)))
    save_npz(tmp_path / "words.npz", {"image": np.array(["a"])})
    np.save(tmp_path / "image.npy", inputs["image"])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "image.npy").read_bytes()[:-1])
    save_numbered(tmp_path / "three", "input", {**inputs, "extra": inputs["image"]})

    assert "No such file" in refused("absent.npz")
    assert "No such file" in refused("absent/")
    assert "not a valid .npz" in refused("cut.npz")
    assert "CRC" in refused("flipped.npz")
    assert "<U1" in refused("words.npz")
    assert "truncated" in refused("image=cut.npy")
    assert "NAME=image.npy" in refused("image.npy")
    assert "given twice" in refused("good.npz", "image=image.npy")
    assert "no input_N.pb" in refused(".")
    assert "input_2.pb" in refused("three")


def test_bad_destinations(tenon, engine, tmp_path):
    for destination, cause in [
        ("out.txt", "NAME=FILE.npy"),
        ("z=z.npy", 'no output named "z"'),
        ("absent/out.npz", "No such file"),
    ]:
        assert cause in refusal(tenon, "run", engine, "--save-outputs", destination, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_shape_that_a_raw_files_size_gives_is_noted(tenon, engine, tmp_path):
    np.zeros((2, 4)).tofile(tmp_path / "image.bin")
    np.zeros((2, 3)).tofile(tmp_path / "offset.bin")
    line = ["run", engine, "--inputs", "image=image.bin", "--inputs", "offset=offset.bin"]
    assert '"image" is taken to be float32[4, 4]' in tenon(*line, cwd=tmp_path).stderr
    assert "taken to be" not in tenon(*line, "--shapes=image:4x4,offset:4x3", cwd=tmp_path).stderr


def test_plain_json_is_called_so(tenon, engine, tmp_path):
    (path := tmp_path / "in.json").write_text('{"image": [[1, 2]]}')
    message = tenon("run", engine, "--inputs", path, status=2).stderr
    assert "plain lists" in message
    assert "exception" not in message


def test_extensions_may_be_in_upper_case(tenon, engine, tmp_path):
    tenon("run", engine, "--save-inputs", "UP.NPZ", "--save-outputs", "UP.JSON", cwd=tmp_path)
    tenon("verify", engine, "--inputs", "UP.NPZ", "--golden", "UP.JSON", cwd=tmp_path)
