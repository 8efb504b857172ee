"""The inputs that each fuzzer starts from."""

import base64
import io
import json
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from sources import ROOT

RELEASED = ROOT / "tests" / "engines"


def sections(engine: Path) -> Iterator[tuple[bytes, bytes]]:
    file = engine.read_bytes()
    for index in range(struct.unpack_from("<I", file, 12)[0]):
        name, offset, size = struct.unpack_from("<8sQQ", file, 32 + 32 * index)
        yield name, file[offset : offset + size]


def engines() -> Iterator[bytes]:
    for engine in RELEASED.glob("*/*.engine"):
        yield engine.read_bytes()
        yield b"".join(b"\n@section " + name + contents for name, contents in sections(engine))


def graphs() -> Iterator[bytes]:
    for test in (ROOT / "tests").glob("*/*_test.cpp"):
        yield from re.findall(rb'R"\((.*?\boutput .*?)\)"', test.read_bytes(), re.DOTALL)
    for engine in RELEASED.glob("*/*.engine"):
        yield dict(sections(engine))[b"graph\0\0\0"]


def shapes() -> Iterator[bytes]:
    return iter([b"a:1x3x224x224,b:[1, 128],c:scalar", b"'x:0':1X3,y:1,3,8", b"=sizes:-1x4"])


def saved(save: Callable[..., None], *array: Any, **named: Any) -> bytes:
    file = io.BytesIO()
    save(file, *array, **named)
    return file.getvalue()


def arrays() -> Iterator[bytes]:
    table = np.arange(6).reshape(2, 3)
    for dtype in ("?", "<f4", ">i8", "u1", "f2"):
        yield from (saved(np.save, it.astype(dtype)) for it in (table, table.T, table[:0]))
    yield from (saved(save, x=table, y=1.0) for save in (np.savez, np.savez_compressed))


def calibration() -> Iterator[bytes]:
    yield (RELEASED / "format-1" / "int8.cache").read_bytes()
    graph = onnx.load(RELEASED / "format-1" / "int8.onnx").graph
    names = [graph.input[0].name, *(name for node in graph.node for name in node.output)]
    lines = ["TRT-101600-EntropyCalibration2", *(f"{name}: 3c010a14" for name in names)]
    yield "\n".join(lines).encode()


def polygraphy() -> Iterator[bytes]:
    array = {"array": base64.b64encode(saved(np.save, np.ones(2, "f4"))).decode()}
    yield json.dumps([{"x": array}]).encode()
    yield json.dumps({"lst": [["runner", [{"outputs": {"y": {"values": array}}}]]]}).encode()


def models() -> Iterator[bytes]:
    """ONNX's own cases have every operator. Large ones would take the time of many."""
    for folder in (ROOT / "tests", Path(onnx.__file__).parent / "backend" / "test" / "data"):
        yield from (it.read_bytes() for it in folder.rglob("*.onnx") if it.stat().st_size < 700)


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "engine": engines,
    "graph": graphs,
    "shapes": shapes,
    "arrays": arrays,
    "calibration": calibration,
    "polygraphy": polygraphy,
    "model": models,
}
