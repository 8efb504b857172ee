"""How requests are joined and decoded. None of this starts Ray."""

import json

import numpy as np
import pytest

import tenon
from tenon.serve._batching import Batcher, require_batch_axis
from tenon.serve._protocol import decode, describe, encode

from .models import NON_ZERO, normal, parse

TABLE = normal(10)
LOOKUP = "(int64[batch, n] at) => (float[batch, n] y) { y = Gather(table, at) }"


def batched(requests, shapes, most=8):
    """The answers, and the shapes that the engine was run at."""
    engine, runs = tenon.build(parse(LOOKUP, table=TABLE), device="cpu", shapes=shapes), []
    require_batch_axis(engine)
    batcher = Batcher(engine, most, lambda it: runs.append(it["at"].shape) or engine.run(it))
    return batcher([{"at": at} for at in requests]), runs


def indices(*shapes):
    random = np.random.default_rng(0)
    return [random.integers(0, 10, shape) for shape in shapes]


@pytest.mark.parametrize(
    ("profiles", "requests", "runs"),
    [
        (None, [(1, 2), (3, 2), (1, 5), (2, 2)], [(6, 2), (1, 5)]),
        (None, [(5, 2), (4, 2), (9, 2), (0, 2), (1, 2)], [(5, 2), (5, 2), (9, 2), (0, 2)]),
        ({"at": tenon.Range((1, 2), (2, 2), (3, 2))}, [(1, 2)] * 7, [(3, 2), (3, 2), (1, 2)]),
        ([{"at": (1, 2)}, {"at": (4, 2)}], [(1, 2)] * 6, [(4, 2), (1, 2), (1, 2)]),
    ],
)
def test_joins_what_is_alike_within_the_profiles(profiles, requests, runs):
    answers, seen = batched(indices(*requests), profiles)
    assert seen == runs
    for at, answer in zip(indices(*requests), answers, strict=True):
        np.testing.assert_array_equal(answer["y"], TABLE[at], strict=True)


def test_a_bad_request_fails_alone():
    requests = indices((2, 2), (2, 2), (1, 2), (2, 2), (2, 3), (2,), ())
    requests[1][0, 0] = 10
    answers, runs = batched(requests, {"at": tenon.Range((2, 2), (2, 2), (8, 2))})
    assert runs[0] == (6, 2)
    for good in (0, 3):
        np.testing.assert_array_equal(answers[good]["y"], TABLE[requests[good]])
    for bad, words in {1: "y_node", 2: "profile", 4: '"at"', 5: "rank", 6: "rank"}.items():
        assert isinstance(answers[bad], tenon.InputError)
        assert words in str(answers[bad])


@pytest.mark.parametrize(
    "text",
    [
        NON_ZERO,
        "(float[2, 3] x) => (float[2, 3] y) { y = Relu(x) }",
        "(float[n, 3] x) => (float[n, n] y) { t = Transpose(x) \n y = MatMul(x, t) }",
        "(float[n, 3] x, float s) => (float[n, 3] y) { y = Mul(x, s) }",
    ],
)
def test_refuses_to_batch_what_has_no_batch_axis(text):
    with pytest.raises(tenon.InputError, match="cannot be batched"):
        require_batch_axis(tenon.build(parse(text), device="cpu"))


def copier(name):
    return tenon.build(
        parse(f"({name}[n] x) => ({name}[n] y) {{ y = Identity(x) }}", 21), device="cpu"
    )


def message(datatype, shape=(2,), **fields):
    return json.dumps(
        {"inputs": [{"name": "x", "datatype": datatype, "shape": shape, **fields}]}
    ).encode()


@pytest.mark.parametrize(
    ("name", "datatype", "data"),
    [
        ("uint64", "UINT64", [2**64 - 1, 1]),
        ("bool", "BOOL", [True, False]),
        ("bfloat16", "BF16", [1.5, -2]),
        ("float16", "FP16", [0.25, 3]),
        ("double", "FP64", [0.1, 1e300]),
    ],
)
def test_json_data_comes_back_exactly(name, datatype, data):
    engine = copier(name)
    inference = decode(message(datatype, data=data), None, engine)
    body, _ = encode("m", inference, engine.run(inference.inputs))
    assert json.loads(body)["outputs"] == [
        {"name": "y", "datatype": datatype, "shape": [2], "data": data}
    ]


@pytest.mark.parametrize(
    ("name", "header", "binary", "words"),
    [
        ("int8", b"{", b"", "malformed, in its JSON"),
        ("int8", b'{"inputs": []}', b"", 'input "x" is missing'),
        ("int8", message("INT8", [-2], data=[1, 2]), b"", r"inputs\.0\.shape\.0"),
        ("int8", message("INT8", [2**62, 2**62], data=[]), b"", "0 elements"),
        ("int8", message("INT8", data=[1, 2, 3]), b"", "3 elements, not 2"),
        ("int8", message("INT8", data=[1, 200]), b"", "200"),
        ("int8", message("INT8", data=[1, 2.5]), b"", "holds a float"),
        ("int8", message("INT8", data=[1, [2]]), b"", "holds a list"),
        ("float", message("FP32", data=[1, "2"]), b"", "holds a str"),
        ("float", message("FP32", data=[1, None]), b"", "holds a NoneType"),
        ("float16", message("FP16", data=[1, 1e6]), b"", "overflow"),
        ("float", message("FP64", data=[1, 2]), b"", "the model takes FP32"),
        ("float", message("FP32"), b"", "just one of data and binary_data_size"),
        ("float", message("FP32", parameters={"binary_data_size": 8}), bytes(7), "only 7 of"),
        ("float", message("FP32", parameters={"binary_data_size": 8}), bytes(9), "1 bytes that"),
        ("float", message("FP32", parameters={"binary_data_size": 7}), bytes(7), "no FP32"),
        ("bool", message("BOOL", parameters={"binary_data_size": 2}), b"\0\2", "other than 0"),
        ("float", message("FP32", parameters={"shared_memory_region": "a"}), b"", "not supported"),
    ],
)
def test_a_malformed_request_is_explained(name, header, binary, words):
    with pytest.raises(tenon.InputError, match=words):
        decode(header + binary, str(len(header)), copier(name))


def test_a_type_that_the_protocol_lacks_is_refused():
    with pytest.raises(tenon.InputError, match="protocol lacks"):
        describe("m", copier("float8e5m2"))
