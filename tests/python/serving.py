"""Servers for the tests. Each is a process of the test's own, on loopback."""

import contextlib
import os
import secrets
import selectors
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request

import numpy as np
import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype

PATIENCE = 240


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} did not come true"
        time.sleep(0.1)
    return result


@contextlib.contextmanager
def ray_settings():
    """An environment in which Ray leaves nothing behind. Its sockets need a short path."""
    with tempfile.TemporaryDirectory(
        prefix="ray", dir="/tmp", ignore_cleanup_errors=True
    ) as folder:
        own = {
            "RAY_TMPDIR": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
        }
        yield os.environ | own | {"RAY_memory_monitor_refresh_ms": "0"}


@contextlib.contextmanager
def python(*arguments, **options):
    """Closing its standard input must end it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *map(str, arguments)], **pipes, **options) as process:
        try:
            yield process
        finally:
            process.stdin.close()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()


def first_line(process):
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        assert selector.select(PATIENCE), f"{process.args} says nothing"
    line = process.stdout.readline()
    assert line, f"{process.args} has ended"
    return line


def http(address, path, body=None, **headers):
    """The status, and the text of the response."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    request = urllib.request.Request(f"http://{address}{path}", body, headers)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(request, timeout=PATIENCE) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def client_of(address):
    return triton.InferenceServerClient(
        address, network_timeout=PATIENCE, connection_timeout=PATIENCE
    )


def infer(address, model, arrays, binary=True, **options):
    """Through Triton's own client."""
    inputs = []
    for name, array in arrays.items():
        inputs.append(triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(np.ascontiguousarray(array), binary)
    with client_of(address) as client:
        result = client.infer(model, inputs, **options)
    return {it["name"]: result.as_numpy(it["name"]) for it in result.get_response()["outputs"]}
