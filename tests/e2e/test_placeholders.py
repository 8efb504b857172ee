"""What a failed download or an editor on Windows leaves is named, whichever reader gets it."""

import numpy as np
import onnx
import pytest

from small_models import refusal, save_model

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 12345\n"
PLACEHOLDERS = {
    "Git LFS pointer": b"\xef\xbb\xbf" + POINTER.replace(b"\n", b"\r\n"),
    "HTML": b"\n<!DOCTYPE html><html></html>",
}
TEXT_READERS = {
    "a.onnxtxt": "check a.onnxtxt",
    "a.json": "run m.onnx --inputs a.json",
    "a.functions": "check m.onnx --plugin a.functions",
    "a.cache": "build m.onnx -o e --precision int8 --calibration-cache a.cache",
    "a.txt": "verify m.onnx --inputs x.npy --labels a.txt",
}
READERS = TEXT_READERS | {
    "a.onnx": "check a.onnx",
    "a.tenon": "inspect a.tenon",
    "a.so": "check m.onnx --plugin a.so",
    "a.timing": "build m.onnx -o e --timing-cache a.timing",
    "w.data": "check m.onnx",
    **{f"a.{kind}": f"run m.onnx --inputs a.{kind}" for kind in ("npy", "npz", "pb", "bin")},
}


@pytest.fixture
def folder(tmp_path):
    text = "(float[batch,2] x) => (float[batch,2] y) { y = MatMul(x, w) }"
    path = save_model(tmp_path / "m.onnx", text, {"w": np.eye(2, dtype=np.float32)})
    onnx.save(
        onnx.load(path), path, save_as_external_data=True, location="w.data", size_threshold=0
    )
    np.save(tmp_path / "x.npy", np.eye(2, dtype=np.float32))
    return tmp_path


@pytest.mark.parametrize("name", READERS)
def test_each_reader_names_the_cause(tenon, folder, name):
    wide = {"UTF-16": "{}\n".encode("utf-16")} if name in TEXT_READERS else {}
    for cause, contents in (PLACEHOLDERS | wide).items():
        (folder / name).write_bytes(contents)
        message = refusal(tenon, *READERS[name].split(), cwd=folder)
        assert cause in message
        assert name in message


def test_weights_may_start_like_a_tag(tenon, folder):
    (folder / "w.data").write_bytes(b"<h\x80?" * 4)
    tenon("verify", folder / "m.onnx")


def test_raw_bytes_may_be_a_page(tenon, tmp_path):
    save_model(tmp_path / "m.onnx", "(uint8[n] x) => (uint8[n] y) { y = Identity(x) }")
    (tmp_path / "x.bin").write_bytes(PLACEHOLDERS["HTML"])
    tenon("run", "m.onnx", "--inputs", "x.bin", "--save-outputs", "y.npy", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tobytes() == PLACEHOLDERS["HTML"]
