"""Triton's client against a Ray cluster of two nodes, and the command on a Ray of its own."""

import gzip
import ipaddress
import json
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

import tenon
from small_models import assert_close

from .models import hard_swish, normal, parse
from .serving import (
    PATIENCE,
    client_of,
    eventually,
    first_line,
    free_port,
    http,
    infer,
    python,
    ray_settings,
)

# They share a cluster, and one Ray at a time is enough for a small machine.
pytestmark = pytest.mark.xdist_group("ray")

HERE = Path(__file__).parent
TABLE = 3 * normal(10)
ROWS, QUEUE, BYTES = 8, 12, 20_000
# Six more than the two replicas have room for.
FLOOD = 2 * QUEUE + 6
# A kernel from a library, and one in Python that says where, and in how large a batch, a row ran.
MODEL = """(int64[batch, 2] at) => (float[batch, 2] y, int64[batch, 3] where) {
  picked = Gather(table, at)
  y = custom.plugin.HardSwishKernel(picked)
  where = my.Where(at)
}"""


def rows(count, seed=0):
    return np.random.default_rng(seed).integers(0, 10, (count, 2))


class Served:
    def __init__(self, address, metrics, folder, token):
        self.address, self.metrics, self.gate = address, metrics, folder / "gate"
        self.credentials = {"Authorization": f"Bearer {token}"}
        # Triton's client leaves an event loop open for each thread that has used it.
        self.pool = ThreadPoolExecutor(FLOOD)

    def ask(self, at, **options):
        """Checks the answer, and gives its process, its node's raylet and its batch's size."""
        outputs = infer(self.address, "m", {"at": at}, **options)
        np.testing.assert_allclose(outputs["y"], hard_swish(TABLE[at]), 1e-6, 1e-6, strict=True)
        return tuple(outputs["where"][0].tolist())

    def attempt(self, at):
        try:
            return self.ask(at)
        except InferenceServerException as error:
            return error

    def burst(self, requests):
        return list(self.pool.map(self.attempt, requests))

    def replicas(self):
        """Waits for answers from two, and gives the process and the raylet of each."""
        seen = set()

        def are_two():
            answers = self.burst([rows(1)] * 4)
            seen.update(answer[:2] for answer in answers if isinstance(answer, tuple))
            return len(seen) == 2

        eventually(are_two)
        return seen


@pytest.fixture(scope="module")
def served(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    onnx.save(parse(MODEL, table=TABLE), folder / "m.onnx")
    arguments = [folder, command.plugin("hardswish_kernel"), free_port(), ROWS, QUEUE, BYTES]
    with ray_settings() as settings, python(HERE / "cluster.py", env=settings) as cluster:
        address = first_line(cluster).strip()
        with python(HERE / "deployer.py", address, *arguments, env=settings) as deployer:
            served = Served(*json.loads(first_line(deployer)), folder, settings["RAY_AUTH_TOKEN"])
            with served.pool:
                yield served


def test_health_and_metadata(served):
    with client_of(served.address) as client:
        assert (client.is_server_live(), client.is_server_ready()) == (True, True)
        assert (client.is_model_ready("m", "1"), client.is_model_ready("other")) == (True, False)
        assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
        metadata = client.get_model_metadata("m")
    assert metadata["inputs"] == [{"name": "at", "datatype": "INT64", "shape": [-1, 2]}]
    assert metadata["outputs"][0] == {"name": "y", "datatype": "FP32", "shape": [-1, 2]}


def test_each_encoding_gives_right_answers_from_both_nodes(served):
    as_json = [triton.InferRequestedOutput(name, binary_data=False) for name in ("y", "where")]
    mixed = [as_json[0], triton.InferRequestedOutput("where")]
    served.ask(rows(3), model_version="1", request_id="seven")
    served.ask(rows(ROWS), binary=False, outputs=as_json)
    served.ask(rows(1), outputs=mixed, request_compression_algorithm="gzip")
    assert list(infer(served.address, "m", {"at": rows(2)}, outputs=as_json[:1])) == ["y"]
    assert len({raylet for _, raylet in served.replicas()}) == 2


def test_requests_are_batched_and_a_bad_one_fails_alone(served):
    def all_were_joined():
        requests = [rows(1, seed) for seed in range(QUEUE)]
        requests[3], requests[5] = np.array([[0, 10]]), rows(ROWS + 1)
        answers = served.burst(requests)
        too_many, outside = answers.pop(5), answers.pop(3)
        assert (outside.status(), too_many.status()) == ("400", "400")
        assert "picked_node" in outside.message()
        assert re.search(f'input "at" .* {ROWS + 1}.*profile', too_many.message())
        sizes = [size for _, _, size in answers]
        assert max(sizes) <= ROWS
        return max(sizes) > 1

    eventually(all_were_joined)


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "words"),
    [
        ("m/infer", b"{", {}, 400, "malformed"),
        ("m/infer", b"{}", {"Inference_Header_Content_Length": "9"}, 400, "has 2 bytes"),
        ("m/infer", b" " * (BYTES + 1), {}, 413, f"limit of {BYTES} bytes"),
        ("m/infer", [b" " * BYTES, b" "], {}, 413, "limit"),
        (
            "m/infer",
            gzip.compress(b" " * (BYTES + 1), mtime=0),
            {"Content_Encoding": "gzip"},
            413,
            "limit",
        ),
        ("m/infer", b"{}", {"Content_Encoding": "gzip"}, 400, "not in gzip"),
        ("m/infer", b"{}", {"Content_Encoding": "br"}, 415, '"br"'),
        ("m/infer", None, {}, 405, "GET"),
        ("m/versions/2/infer", b"{}", {}, 404, "version 1"),
        ("other/infer", b"{}", {}, 404, 'no model named "other"'),
    ],
    ids=range(10),
)
def test_a_bad_request_gets_its_cause(served, path, body, headers, status, words):
    code, text = http(served.address, f"/v2/models/{path}", body, **headers)
    assert (code, words in json.loads(text)["error"]) == (status, True), text


def test_tritons_client_hears_that_its_request_is_too_large(served):
    error = served.attempt(rows(300_000))
    assert (error.status(), f"limit of {BYTES} bytes" in error.message()) == ("413", True)


def test_metrics_count_requests_and_rows(served):
    served.ask(rows(2))

    def are_there():
        text = "".join(http(it, "/metrics", **served.credentials)[1] for it in served.metrics)
        wanted = (
            r'ray_tenon_requests_total{.*status="200".*} [1-9]',
            r"ray_tenon_batch_rows_sum{.*} [1-9]",
        )
        return all(re.search(pattern, text) for pattern in wanted)

    eventually(are_there)


def test_a_full_queue_refuses_at_once(served):
    served.gate.touch()  # The kernel waits while this is there.
    try:
        futures = [served.pool.submit(served.attempt, rows(1, seed)) for seed in range(FLOOD)]
        eventually(lambda: sum(future.done() for future in futures) >= 6)
        assert http(served.address, "/v2/models/m/ready")[0] == 200
    finally:
        served.gate.unlink()
    refused = [it for it in (future.result() for future in futures) if not isinstance(it, tuple)]
    assert 6 <= len(refused) <= FLOOD - QUEUE
    # In such a burst, Ray's proxy may itself be the one that is full.
    assert {it.status() for it in refused} == {"503"}
    assert all(re.match("the queue is full|Request dropped", it.message()) for it in refused)


def test_service_goes_on_and_recovers_when_a_replica_is_killed(served):
    before, answers, done = served.replicas(), [], threading.Event()

    def load(seed):
        for turn in range(2000):
            if not done.is_set():
                answers.append(served.attempt(rows(1 + turn % 3, seed)))

    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(load, seed) for seed in range(6)]
        try:
            eventually(lambda: len(answers) > 20)
            # So that it dies with requests in hand.
            served.gate.touch()
            victim = int(eventually(served.gate.read_text).split()[0])
            assert victim in dict(before)
            os.kill(victim, signal.SIGKILL)
            served.gate.unlink()
            eventually(lambda: any(it[:2] not in before for it in answers if isinstance(it, tuple)))
        finally:
            done.set()
            served.gate.unlink(missing_ok=True)
        for future in futures:
            future.result()
    errors = [it for it in answers if not isinstance(it, tuple)]
    assert errors
    assert {(it.status(), it.message().startswith("the replica died")) for it in errors} == {
        ("503", True)
    }
    assert victim not in dict(served.replicas())
    assert all(isinstance(answer, tuple) for answer in served.burst([rows(2)] * 6))


def test_the_command_stays_on_loopback_and_leaves_nothing_running(command, tmp_path):
    plugin = command.plugin("hardswish_kernel")
    text = "(float[batch, 5] x) => (float[batch, 5] y) { y = custom.plugin.HardSwishKernel(x) }"
    tenon.build(parse(text), device="cpu", plugins=[plugin]).save(tmp_path / "swish.tenon")
    port = free_port()
    options = (
        "--plugin",
        plugin,
        "--port",
        port,
        "--replicas",
        1,
        "--max-batch",
        4,
        "--device",
        "cpu",
    )
    with (
        ray_settings() as settings,
        python("-m", "tenon.serve", tmp_path / "swish.tenon", *options, env=settings) as server,
    ):
        try:
            assert f"http://127.0.0.1:{port}/v2/models/swish" in first_line(server)
            outputs = infer(f"127.0.0.1:{port}", "swish", {"x": 3 * normal(2, 5)})
            assert_close(outputs, {"y": hard_swish(3 * normal(2, 5))})
            family = psutil.Process(server.pid).children(recursive=True)
            pids = {server.pid, *(process.pid for process in family)}
            hosts = {it.laddr.ip for it in psutil.net_connections() if it.pid in pids}
            assert {
                ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts
            } == {True}
            # It is the dashboard's server that asks for cloud metadata.
            logs = {
                path.name for path in Path(settings["RAY_TMPDIR"]).glob("ray/session_latest/logs/*")
            }
            assert ("raylet.out" in logs, "dashboard.log" in logs) == (True, False)
        finally:
            server.terminate()
        assert server.wait(PATIENCE) == 0
    eventually(lambda: not any(map(is_alive, family)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
