"""Starting or joining Ray, and sharing out what it has."""

import contextlib
import logging
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from unittest import mock

import ray
from ray._common.network_utils import build_address, is_localhost
from ray._private import node, ray_constants
from ray.serve._private import replica

from .._errors import refusal


@contextlib.contextmanager
def _variables(settings: dict[str, str]) -> Iterator[None]:
    """Unlike `mock.patch.dict`, it keeps those that Ray sets meanwhile."""
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def local_only() -> Iterator[None]:
    """A Ray that starts within this listens on loopback alone, and contacts no other host."""
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        # Despite its name, this keeps Ray on loopback on Linux too. Without it, Ray trades
        # 127.0.0.1 for the address by which it would reach a public name server.
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
    }
    with (
        _variables(settings),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # With no dashboard and no statistics, Ray still starts that server, which then asks the
        # metadata addresses of three clouds where it is. No option turns that off.
        mock.patch.object(node.Node, "start_api_server"),
    ):
        yield


def keep_replica_local() -> None:
    """Once its constructor has run, a replica of Ray Serve opens a port for calls from others on
    all interfaces. Where Ray itself is on loopback, this puts that port there too."""
    host = ray.util.get_node_ip_address()
    if is_localhost(host):
        add_port = replica.add_port_to_grpc_server
        replica.add_port_to_grpc_server = lambda server, _: add_port(server, build_address(host, 0))


def start(address: str | None = None, *, metrics_port: int | None = None) -> None:
    """Starts a Ray of this process's own, on loopback, or joins the cluster at `address`.

    `deploy` and `infer` do the former by themselves if this process has no Ray yet.
    """
    if ray.is_initialized():
        raise refusal("this process already has a Ray", "use that, or call ray.shutdown() first")
    if address is None:
        # For as long as this process lives: Ray Data would ask port 9090 for its statistics.
        os.environ.update(RAY_DATA_USAGE_DISABLED="1", RAY_DATA_USAGE_CLUSTER_METRICS_DISABLED="1")
        with local_only():
            ray.init(
                "local",
                include_dashboard=False,
                logging_level=logging.WARNING,
                _metrics_export_port=metrics_port,
            )
        return
    if metrics_port is not None:
        raise refusal("a cluster has its own ports for metrics", "leave out the port")
    try:
        with local_only():  # Nothing is started, and this process takes its node's address.
            ray.init(address, logging_level=logging.WARNING)
    except ConnectionError as error:
        raise refusal(
            f"Ray cannot be reached at {address}: {error}", "check the address"
        ) from error


@dataclass(frozen=True)
class Share:
    """What one worker gets."""

    threads: int
    gpus: float

    @staticmethod
    def of(device: str, threads: int, gpus: float | None) -> "Share":
        if device not in ("auto", "cpu", "cuda"):
            raise refusal(f'unknown device "{device}"', "use auto, cpu or cuda: Ray picks the GPU")
        if threads < 1 or not 0 < (1 if gpus is None else gpus) <= 1:
            raise refusal(
                f"a worker cannot have {threads} threads and {gpus} GPUs",
                "give it 1 thread or more, and a GPU or a fraction of one",
            )
        if device == "cpu" and gpus is not None:
            raise refusal("the device is cpu, but GPUs are asked for", "leave one of them out")
        if not ray.is_initialized():
            start()
        has_gpus = gpus is not None or "GPU" in ray.cluster_resources()
        takes_gpu = device == "cuda" or (device == "auto" and has_gpus)
        return Share(threads, (gpus or 1) if takes_gpu else 0)

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    def count(self, wanted: int | None, parts: int = 1) -> int:
        """By default, one of `parts` of as many workers as there is room for now."""
        most = sum(self._within(it["Resources"]) for it in ray.nodes() if it["Alive"])
        free = min(most, self._within(ray.available_resources()))
        count = free // parts if wanted is None else wanted
        if not 1 <= count <= most:
            raise refusal(
                f"there is no room for {count or parts} workers of {self.threads} CPUs and "
                f"{self.gpus} GPUs each: Ray's nodes hold {most}, and {free} are free",
                "ask for fewer or smaller ones, or add nodes",
            )
        return count

    def _within(self, resources: dict[str, float]) -> int:
        by_gpus = resources.get("GPU", 0) / self.gpus if self.gpus else math.inf
        return int(min(resources.get("CPU", 0) / self.threads, by_gpus) + 1e-6)
