"""Serves engines over HTTP in the Open Inference Protocol, until it is interrupted."""

import argparse
import contextlib
import signal
import sys
from pathlib import Path

import ray

from .._errors import Error, InputError, refusal
from .._serve_options import serve_parser
from ._cluster import Share, start
from ._deployment import deploy


def _named(words: list[str]) -> dict[str, Path]:
    engines = {}
    for word in words:
        name, _, file = ("", "", word) if Path(word).exists() else word.rpartition("=")
        if not Path(file).is_file():
            raise refusal(f'there is no engine "{file}"', "check the path")
        if (name := name or Path(file).stem) in engines:
            raise refusal(f'two engines are named "{name}"', "write NAME=ENGINE")
        engines[name] = Path(file)
    return engines


def _serve(arguments: argparse.Namespace) -> None:
    options = dict(vars(arguments))
    engines = _named(options.pop("engines"))
    with contextlib.ExitStack() as cleanup:
        start(options.pop("address"), metrics_port=options.pop("metrics_port"))
        cleanup.callback(ray.shutdown)
        for ending in (signal.SIGINT, signal.SIGTERM):  # Ray has just set a handler of its own.
            signal.signal(ending, signal.default_int_handler)
        share = Share.of(arguments.device, arguments.threads, arguments.gpus)
        options["replicas"] = share.count(arguments.replicas, len(engines))
        for name, file in engines.items():
            service = deploy(file, name, **options)
            cleanup.callback(service.stop)
            place = f"http://{service.address}/v2/models/{name}"
            print(f"serving {place} (replicas: {service.replicas} on {service.device})", flush=True)
        print("metrics at", *(f"http://{it}/metrics" for it in service.metrics), flush=True)
        while True:
            signal.pause()


def main() -> int:
    try:
        with contextlib.suppress(KeyboardInterrupt):
            _serve(serve_parser().parse_args())
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 3
    return 0


if __name__ == "__main__":
    sys.exit(main())
