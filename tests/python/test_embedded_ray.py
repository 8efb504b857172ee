"""On an embedded Ray: datasets, what is refused before it is served, and a replica's health."""

import asyncio
import json
import os
import select
import socket
from unittest import mock

import numpy as np
import pytest
from starlette.requests import Request

import tenon
from small_models import dense_inputs, dense_outputs

from .models import NON_ZERO, hard_swish, normal, parse
from .serving import free_port, ray_settings

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def prometheus():
    """Stands where Ray looks for one. It is readable once anything has connected."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture(scope="module")
def ray(prometheus):
    host = f"http://127.0.0.1:{prometheus.getsockname()[1]}"
    with ray_settings() as own, mock.patch.dict(os.environ, own, RAY_PROMETHEUS_HOST=host):
        import ray.data

        import tenon.serve

        tenon.serve.start()
        yield ray
        ray.shutdown()


def table(ray, **columns):
    count = len(next(iter(columns.values())))
    rows = [{"id": i} | {name: it[i] for name, it in columns.items()} for i in range(count)]
    return ray.data.from_items(rows, override_num_blocks=3)


def column(rows, name):
    return np.stack([row[name] for row in sorted(rows, key=lambda row: row["id"])])


def test_each_row_gets_its_outputs_whatever_the_engines_batch(ray, prometheus, dense):
    engine = tenon.build(dense, device="cpu", shapes={"image": (4, 4), "offset": (4, 3)})
    inputs = dense_inputs(23)
    dataset = table(ray, pixels=inputs["image"], offset=inputs["offset"])
    columns = {"image": "pixels", "y": "scores"}
    rows = tenon.serve.infer(dataset, engine, batch_size=10, columns=columns, workers=1).take_all()
    wanted = dense_outputs(inputs)
    np.testing.assert_allclose(column(rows, "scores"), wanted["y"], 1e-5, 1e-6, strict=True)
    np.testing.assert_allclose(column(rows, "sum"), wanted["sum"], 1e-5, 1e-6, strict=True)
    np.testing.assert_array_equal(column(rows, "pixels"), inputs["image"])
    assert select.select([prometheus], [], [], 0)[0] == []


def test_a_kernel_takes_along_a_module_that_workers_cannot_import(ray, tmp_path, monkeypatch):
    source = "import tenon\ndef helper(x): return x * (x + 3).clip(0, 6) / 6\n"
    (tmp_path / "local_kernel.py").write_text(
        source + "op = tenon.kernel('Op')(lambda x: helper(x))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from local_kernel import op

    model = parse("(float[n, 2] x) => (float[n, 2] y) { y = my.Op(x) }")
    file, x = tenon.build(model, device="cpu", plugins=[op]).serialize(), 3 * normal(5, 2)
    rows = tenon.serve.infer(table(ray, x=x), file, plugins=[op], workers=1).take_all()
    np.testing.assert_allclose(column(rows, "y"), hard_swish(x), 1e-6, 1e-6)


def test_a_missing_column_is_named(ray, dense):
    dataset = tenon.serve.infer(table(ray, image=normal(3, 4)), tenon.build(dense), workers=1)
    with pytest.raises(Exception, match='no column "offset"'):
        dataset.take_all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "a/b"}, "cannot be named"),
        ({"replicas": 10_000}, "no room for 10000 workers"),
        ({"max_batch": 0}, "max_batch cannot be 0"),
        ({"device": "cpu", "gpus": 0.5}, "GPUs are asked for"),
        ({"plugins": ["libnone.so"]}, 'cannot read plugin "libnone.so"'),
        ({"max_batch": 4}, 'cannot be batched, since "at" is int64'),
    ],
)
def test_deploy_refuses(ray, options, words):
    usual = {"name": "m", "replicas": 1, "device": "cpu", "port": free_port()}
    with pytest.raises(tenon.InputError, match=words):
        tenon.serve.deploy(tenon.build(parse(NON_ZERO), device="cpu"), **usual | options)


def test_a_replica_is_unhealthy_only_while_its_device_fails(ray):
    from tenon.serve._cluster import Share
    from tenon.serve._replica import Limits, Replica
    from tenon.serve._shipment import Shipment

    shipment = Shipment.of(tenon.build(parse(NON_ZERO), device="cpu"), (), False)
    replica = Replica("m", shipment, Share(1, 0), Limits(None, 0, 1, 1000))
    tensor = {"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}
    scope = {"type": "http", "method": "POST", "path": "/v2/models/m/infer", "headers": []}
    body = {"type": "http.request", "body": json.dumps({"inputs": [tensor]}).encode()}

    def status():
        return asyncio.run(replica(Request(scope, mock.AsyncMock(return_value=body)))).status_code

    assert status() == 200
    with mock.patch.object(tenon.Engine, "run", side_effect=tenon.DeviceError("it is lost")):
        assert status() == 500
        with pytest.raises(tenon.DeviceError, match="it is lost"):
            asyncio.run(replica.check_health())
        assert status() == 500
    asyncio.run(replica.check_health())
    assert status() == 200
