"""Puts an engine behind HTTP, as an application of Ray Serve."""

import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass

import ray
from ray import serve
from ray.serve.context import _get_global_client
from ray.serve.exceptions import RayServeException

from .._errors import DeviceError, Error, InputError, refusal
from .._session import Plugin, warn
from ._cluster import Share
from ._replica import MODELS, Front, Limits, Replica
from ._shipment import Shipment, Source

_QUIET = {"enable_access_log": False, "log_level": "WARNING"}
_PROXY = {
    "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": "tenon.serve._proxy.middlewares",
    # Otherwise the other nodes would get only what the head's replicas have no room for.
    "RAY_SERVE_PROXY_PREFER_LOCAL_NODE_ROUTING": "0",
    # On a busy machine, the proxy takes longer to start than the 15 s that Ray gives it.
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",
}


@dataclass(frozen=True)
class Service:
    """A served model. It lasts no longer than this process, which holds its engine."""

    name: str
    address: str
    """The host and the port, as Triton's clients take them."""
    replicas: int
    device: str

    @property
    def metrics(self) -> list[str]:
        """The address on each node at which Prometheus finds /metrics."""
        nodes = (node for node in ray.nodes() if node["Alive"])
        return [f"{node['NodeManagerAddress']}:{node['MetricsExportPort']}" for node in nodes]

    def stop(self) -> None:
        serve.delete(f"tenon-{self.name}")


def _listen(host: str | None, port: int | None) -> str:
    """Ray Serve has one address for all of a cluster's applications."""
    wanted = host or "127.0.0.1", port or 8000
    try:
        options = _get_global_client().http_config
    except RayServeException:
        try:
            socket.create_server(("127.0.0.1", wanted[1])).close()
        except OSError as error:
            raise refusal(f"port {wanted[1]} cannot be used: {error}", "give another") from None
        http = {"host": wanted[0], "port": wanted[1]}
        controller = {"runtime_env": {"env_vars": _PROXY}}
        serve.start("HeadOnly", http, logging_config=_QUIET, controller_options=controller)
        return f"{wanted[0]}:{wanted[1]}"
    address = f"{options.host}:{options.port}"
    if (host or options.host, port or options.port) != (options.host, options.port):
        raise refusal(f"Ray Serve already listens on {address}", "leave out the host and the port")
    if host is None and options.host != wanted[0]:
        warn(f"Ray Serve already listens on {address}, so the model is served there")
    return address


def _first_cause(name: str, error: RuntimeError) -> Error:
    """Ray keeps a replica's exception only as a traceback, in the deployment's status."""
    application = serve.status().applications.get(f"tenon-{name}")
    deployments = application.deployments.values() if application else ()
    failure = "\n".join([str(error), *(deployment.message for deployment in deployments)])
    found = re.search(r"^tenon\.(Input|Device)Error: (.*(?:\n  .*)*)", failure, re.MULTILINE)
    if found is None:
        return Error(f"the replicas did not start: {failure}")
    return (InputError if found[1] == "Input" else DeviceError)(found[2])


def deploy(
    engine: Source,
    name: str,
    *,
    plugins: Iterable[Plugin] = (),
    trust_embedded: bool = False,
    device: str = "auto",
    replicas: int | None = None,
    threads: int = 1,
    gpus: float | None = None,
    max_batch: int | None = None,
    batch_wait: float = 0.002,
    max_queue: int = 256,
    max_request_bytes: int = 64 << 20,
    host: str | None = None,
    port: int | None = None,
) -> Service:
    """Serves an engine, or its file, as the model `name`, and returns when its replicas are ready.

    Each replica has `threads` CPUs, and on cuda `gpus` of a GPU, by default a whole one. There are
    by default as many as there is room for. `max_batch` lets requests be joined up to that many
    rows, waiting `batch_wait` seconds for more: give it only if rows do not affect each other.
    A replica refuses more than `max_queue` requests at once. The address is by default
    127.0.0.1:8000.
    """
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise refusal(f'a model cannot be named "{name}"', "use letters, digits, _, - and .")
    counts = {
        "max_batch": max_batch,
        "max_queue": max_queue,
        "max_request_bytes": max_request_bytes,
    }
    for option, value in (counts | {"port": port}).items():
        if value is not None and not 1 <= value <= (65535 if option == "port" else value):
            raise refusal(f"{option} cannot be {value}", "give a count from 1, or a port to 65535")
    if not batch_wait >= 0:
        raise refusal(f"batch_wait cannot be {batch_wait}", "give 0 seconds or more")
    share = Share.of(device, threads, gpus)
    if f"tenon-{name}" in serve.status().applications:
        raise refusal(
            f'a model named "{name}" is already being served',
            f'give another name, or end it with ray.serve.delete("tenon-{name}")',
        )
    count = share.count(replicas)
    shipment = Shipment.of(engine, plugins, trust_embedded)
    service = Service(name, _listen(host, port), count, share.device)

    deployment = serve.deployment(
        Replica,
        name=name,
        num_replicas=count,
        ray_actor_options={"num_cpus": share.threads, "num_gpus": share.gpus},
        # A replica bounds its own queue. When Ray does, it polls for room with growing pauses,
        # and can leave a request that was turned away waiting until the next one arrives.
        max_ongoing_requests=max_queue + 100_000,
        # This is for while there is no replica.
        max_queued_requests=max_queue * count,
        health_check_period_s=2,
        max_constructor_retry_count=1,
    )
    model = deployment.bind(
        name, shipment, share, Limits(max_batch, batch_wait, max_queue, max_request_bytes)
    )
    targets = [serve.RunTarget(model, f"tenon-{name}", MODELS + name, _QUIET)]
    if "tenon" not in serve.status().applications:
        front = serve.deployment(Front, ray_actor_options={"num_cpus": 0}, max_queued_requests=256)
        targets.append(serve.RunTarget(front.bind(), "tenon", "/v2", _QUIET))
    try:
        serve.run_many(targets)
    except RuntimeError as failure:
        cause = _first_cause(name, failure)
        service.stop()
        raise cause from None
    return service
