"""The options of `tenon-serve`. They lie outside `serve`, which cannot be imported without Ray."""

import argparse
from typing import Any

_PURPOSE = "Serves engines over HTTP in the Open Inference Protocol, until it is interrupted."


def serve_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tenon-serve", description=_PURPOSE)
    add = parser.add_argument
    add("engines", nargs="+", metavar="[NAME=]ENGINE", help="by default named after its file")
    add("--address", help="of a Ray cluster to join (default: start one on loopback)")
    add("--host", help="to listen on (default: 127.0.0.1)")
    add("--port", type=int, help="to listen on (default: 8000)")
    add("--metrics-port", type=int, help="for Prometheus, unless a cluster is joined")
    add("--plugin", action="append", default=[], dest="plugins", metavar="LIB", help="repeatable")
    add("--trust-embedded", action="store_true", help="run the libraries that an engine carries")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add("--replicas", type=int, help="of each engine (default: as many as there is room for)")
    add("--threads", type=int, default=1, help="CPUs for each replica (default: 1)")
    add("--gpus", type=float, help="the fraction of a GPU for each replica (default: 1)")
    unset: dict[str, Any] = {"default": argparse.SUPPRESS}
    add("--max-batch", type=int, metavar="ROWS", help="join requests, if rows are independent")
    add(
        "--batch-wait",
        type=float,
        metavar="SECONDS",
        help="for a batch to fill (default: 0.002)",
        **unset,
    )
    add("--max-queue", type=int, help="requests that a replica may hold (default: 256)", **unset)
    add("--max-request-bytes", type=int, metavar="BYTES", help="(default: 64 MiB)", **unset)
    return parser
