"""`tenon bench` by step: copies apart, a trace, NVTX ranges, and two engines side by side."""

import json
import os
from itertools import pairwise

import numpy as np
import pytest

from plugin_runs import library
from small_models import dense_profile, refusal, save_model

BRIEFLY = ("--iterations", 11, "--warm-up", 0)


def test_boundary_copies_are_listed_apart(tenon, tmp_path):
    """The CPU's convolution reads channels last, so the input is copied first."""
    text = "(float[1,8,9,9] x) => (float[1,8,7,7] y) { c = Conv(x, w)\n y = Relu(c) }"
    model = save_model(tmp_path / "model.onnx", text, {"w": np.ones((8, 8, 3, 3), np.float32)})
    line = ("bench", model, "--device", "cpu", "--per-step", *BRIEFLY)
    result = tenon.json(*line)
    copy, *work = result["steps"]
    assert (copy["boundary_copy"], copy["nodes"]) == (True, [])
    assert (work[0]["boundary_copy"], work[0]["nodes"]) == (False, ["c_node", "y_node"])
    assert result["boundary_copies_ms"] == copy["median_ms"]
    assert result["work_ms"] == pytest.approx(sum(step["median_ms"] for step in work))
    assert "1 step for boundary copies" in tenon(*line).stdout


def test_a_trace_has_each_step_and_a_loop_spans_its_body(tenon, device, tmp_path):
    text = """(float[4,4] x) => (float[4,4] y) <int64 turns = {40}, bool on = {1}> {
        start = MatMul(x, x)
        last = Loop(turns, on, start) <body = g(int64 i, bool c, float[4,4] v)
            => (bool d, float[4,4] w) { d = Identity(c)\n p = MatMul(v, x)\n w = Tanh(p) }>
        y = Neg(last) }"""
    model, trace = save_model(tmp_path / "model.onnx", text), tmp_path / "trace.json"
    line = ("bench", model, "--device", device, "--per-step", "--trace", trace, *BRIEFLY)
    steps = tenon.json(*line)["steps"]
    events = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    assert [event["args"]["nodes"] for event in events] == [step["nodes"] for step in steps]
    for (event, following), step in zip(pairwise(events), steps, strict=False):
        assert following["ts"] - event["ts"] == pytest.approx(1000 * step["median_ms"])
    (loop,) = (event for event in events if event["cat"] == "loop")
    assert loop["ts"] + loop["dur"] == pytest.approx(events[-1]["ts"])
    assert "cannot" in refusal(tenon, "bench", model, "--trace", tmp_path / "absent/trace.json")


def test_two_engines_are_aligned_by_their_nodes(tenon, engine, model):
    flags = ("--against", model, "--device", "cpu", "--no-fusion", "--per-step", *BRIEFLY)
    line = ("bench", engine, *flags, *dense_profile(min=1, opt=7, max=8))
    result = tenon.json(*line)
    other = result["against"]
    assert (result["iterations"], other["iterations"]) == (11, 11)
    assert other["shapes"] == result["shapes"] == {"image": [2, 4], "offset": [2, 3]}
    assert [(g["nodes"], g["steps"], g["against_steps"]) for g in result["groups"]] == [
        (["product_node", "sum_node"], [0], [0, 1]),
        (["y_node"], [1], [2]),
    ]
    first_two = sum(step["median_ms"] for step in other["steps"][:2])
    assert result["groups"][0]["against_median_ms"] == pytest.approx(first_two)
    assert "times as long" in tenon(*line).stdout


def test_serving_figures(tenon, tenon_exec, device, model):
    line = ("bench", model, "--device", device, "--threads", 1, *BRIEFLY)
    alone = tenon.json(*line)
    assert alone["end_to_end_ms"] > 0
    assert "streams" not in alone
    together = tenon.json(*line, "--streams", 3)
    assert together["streams"] == 3
    assert min(together["runs_per_second"], together["end_to_end_runs_per_second"]) > 0
    assert "3 streams: " in tenon(*line, "--streams", 3).stdout
    assert "--streams" in refusal(tenon, *line, "--streams", 0)
    said = tenon_exec(f"--onnx={model}", "--infStreams=2", "--duration=0", "--warmUp=0").stdout
    assert "Throughput is of 2 streams" in said


@pytest.mark.usefixtures("gpu")
def test_a_cuda_profiler_gets_a_range_per_step(tenon, model):
    tool = {**os.environ, "NVTX_INJECTION64_PATH": str(library(tenon, "nvtx_recorder"))}
    done = tenon("bench", model, "--device", "cuda", "--per-step", "--json", *BRIEFLY, env=tool)
    lines = done.stderr.splitlines()
    for step in json.loads(done.stdout)["steps"]:
        assert lines.count(f"push Tenon: {', '.join(step['nodes']) or 'copy'}") >= 11
    assert lines.count("pop Tenon") == sum(line.startswith("push Tenon") for line in lines)
