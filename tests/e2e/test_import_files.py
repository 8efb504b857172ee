"""Files that are no model or a damaged one, external data, and the ways to store a tensor."""

import numpy as np
import onnx
import pytest

from small_models import WEIGHTS, dense_inputs, dense_outputs, save_model, save_npz


def message(tenon, path):
    return tenon("check", path, status=2).stderr


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html></html>", "HTML"),
        (b"PK\x03\x04\x00\x00\x08\x08archive/data.pkl", "PyTorch checkpoint"),
        (b"just some words", "unknown format"),
        (onnx.numpy_helper.from_array(np.zeros(2)).SerializeToString(), "no graph"),
    ],
)
def test_other_kinds_of_file_are_told_apart(tenon, tmp_path, contents, cause):
    (tmp_path / "model.onnx").write_bytes(contents)
    assert cause in message(tenon, tmp_path / "model.onnx")


def test_an_engine_is_no_model(tenon, engine):
    assert "engine" in message(tenon, engine)


def test_a_truncated_model_is_called_so(tenon, model, tmp_path):
    whole = model.read_bytes()
    for length in range(1, len(whole) - 40, 17):
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        assert "truncated" in message(tenon, tmp_path / "cut.onnx")


def test_damage_anywhere_gives_an_answer_and_no_crash(tenon, model, tmp_path):
    random = np.random.default_rng(0)
    for _ in range(60):
        damaged = bytearray(model.read_bytes())
        damaged[random.integers(len(damaged))] = random.integers(256)
        (tmp_path / "damaged.onnx").write_bytes(damaged)
        assert tenon("check", tmp_path / "damaged.onnx", status=None).returncode in (0, 1, 2)


def test_short_raw_data_names_the_tensor(tenon, model, tmp_path):
    proto = onnx.load(model)
    proto.graph.initializer[0].raw_data = b"\0" * 5
    onnx.save(proto, tmp_path / "short.onnx")
    assert 'tensor "w": it holds 5 bytes' in message(tenon, tmp_path / "short.onnx")


def with_external_weights(model, path, location, offset=0):
    proto = onnx.load(model)
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], location, offset)
    proto.graph.initializer[0].ClearField("raw_data")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(proto.SerializeToString())
    return path


def test_external_data_works_unaligned_and_through_a_hub_caches_links(tenon, model, tmp_path):
    with_external_weights(model, tmp_path / "blobs/aa", "model.data", offset=3)
    (tmp_path / "blobs/bb").write_bytes(b"pad" + WEIGHTS.tobytes())
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/aa")
    (snapshot / "model.data").symlink_to("../../blobs/bb")
    inputs = save_npz(tmp_path / "in.npz", dense_inputs(2))
    golden = save_npz(tmp_path / "out.npz", dense_outputs(dense_inputs(2)))
    tenon("verify", snapshot / "model.onnx", "--inputs", inputs, "--golden", golden)


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("absent.data", "is missing"),
        ("short.data", "is truncated"),
        ("../outside.data", "outside the model's folder"),
        ("{folder}/outside.data", "outside the model's folder"),
        ("link.data", "outside the model's folder"),
        ("absent/../link.data", "is missing"),
    ],
)
def test_bad_external_data_is_refused(tenon, model, tmp_path, location, cause):
    path = with_external_weights(
        model, tmp_path / "in/model.onnx", location.format(folder=tmp_path)
    )
    (tmp_path / "outside.data").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "in/short.data").write_bytes(WEIGHTS.tobytes()[:-1])
    (tmp_path / "in/link.data").symlink_to("../outside.data")
    assert cause in message(tenon, path)


@pytest.mark.parametrize("location", ["../data/w.data", "{folder}/data/w.data", "link.data"])
def test_external_data_may_lie_in_an_allowed_folder(tenon, model, tmp_path, location):
    path = with_external_weights(
        model, tmp_path / "in/model.onnx", location.format(folder=tmp_path)
    )
    for folder in ("data", "dat", "copy"):
        (tmp_path / folder).mkdir()
    (tmp_path / "data/w.data").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "in/link.data").symlink_to("../data/w.data")
    assert f"--allow-external-data {tmp_path}/data" in message(tenon, path)
    for other, cause in [("dat", "lies outside"), ("data/w.data", "is no folder")]:
        refused = tenon("check", path, "--allow-external-data", other, status=2, cwd=tmp_path)
        assert cause in refused.stderr

    allowed, copy = ("--allow-external-data", "data"), tmp_path / "copy/model.onnx"
    tenon("verify", path, "--against", model, *allowed, cwd=tmp_path)
    tenon("verify", model, "--against", path, *allowed, cwd=tmp_path)
    tenon("surgeon", "clean", path, "-o", copy, *allowed, cwd=tmp_path)
    (tmp_path / "data/w.data").unlink()
    tenon("verify", copy, "--against", model)
    tenon("build", copy, "-o", engine := tmp_path / "m.tenon")
    assert "is for models" in tenon("run", engine, *allowed, status=2, cwd=tmp_path).stderr


def test_a_text_model_is_not_cut_at_a_zero(tenon, tmp_path):
    text = f"{HEADER} m (float[1] x) => (float[1] y) {{ y = Neg(x) }}"
    (path := tmp_path / "model.onnxtxt").write_text(f"{text}\0 more")
    assert "a byte of 0" in message(tenon, path)


def test_typed_fields_and_sparse_tensors_hold_their_values(tenon, tmp_path):
    types = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"
    want = {name: np.array([0, 1, -3]).astype(name) for name in types.split()}
    proto = onnx.load(save_model(tmp_path / "model.onnx", "() => (float[2,2] sparse) {}"))
    for name, array in want.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        proto.graph.initializer.append(onnx.helper.make_tensor(name, code, [3], array))
        proto.graph.output.add(name=name)
    values = onnx.numpy_helper.from_array(np.float32([5]), "sparse")
    indices = onnx.numpy_helper.from_array(np.array([[1, 0]]))
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 2]))
    want["sparse"] = np.float32([[0, 0], [5, 0]])
    onnx.save(proto, tmp_path / "model.onnx")
    tenon("run", tmp_path / "model.onnx", "--save-outputs", tmp_path / "out.npz")
    got = np.load(tmp_path / "out.npz")
    for name, array in want.items():
        np.testing.assert_array_equal(got[name], array, strict=True)


HEADER = '<ir_version: 9, opset_import: ["" : 18, "f" : 1]>'


def test_text_as_windows_saves_it(tenon, tmp_path):
    text = f"\ufeff\n{HEADER}\n\nm (float[2] x) => (float[2] y) {{\n y = Neg(x)\n}}\n"
    (model := tmp_path / "模 型.onnxtxt").write_text(text, encoding="utf-8", newline="\r\n")
    np.save(given := tmp_path / "x.npy", np.array([1, -2], np.float32))
    tenon("run", model, "--inputs", given, "--save-outputs", tmp_path / "y.npz")
    assert np.load(tmp_path / "y.npz")["y"].tolist() == [-1, 2]
