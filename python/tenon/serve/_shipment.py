"""Takes an engine and its plugins to workers that share no files with this process."""

import inspect
import sysconfig
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import ray
from ray import cloudpickle

from .._building import load
from .._engine import Engine
from .._errors import refusal
from .._kernel import Kernel
from .._operator import Operator
from .._session import FilePath, Plugin, listed
from ._cluster import Share

Source: TypeAlias = Engine | FilePath | bytes


def _read(path: FilePath, kind: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise refusal(f'cannot read {kind} "{path}": {error.strerror}', "check the path") from None


def _pickled(kernel: Kernel) -> bytes:
    """With what it uses of its own module, unless that is installed, as it then is for workers."""
    module = inspect.getmodule(kernel._function)
    homes = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    file = Path(getattr(module, "__file__", None) or "")
    if module is None or any(map(file.is_relative_to, homes)):
        return bytes(cloudpickle.dumps(kernel))
    cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(kernel))
    finally:
        cloudpickle.unregister_pickle_by_value(module)


@dataclass(frozen=True)
class Shipment:
    """Small enough to pass around. Its contents stay in Ray's store while this process lives."""

    contents: Any
    trust_embedded: bool

    @staticmethod
    def of(engine: Source, plugins: Iterable[Plugin], trust_embedded: bool) -> "Shipment":
        wanted = listed(plugins)
        if isinstance(engine, Engine):
            wanted = listed(engine._plugins + wanted)
            trust_embedded = trust_embedded or engine._trusts_embedded
            engine = engine.serialize()
        file = engine if isinstance(engine, bytes) else _read(engine, "engine")
        kernels = [_pickled(it) for it in wanted if isinstance(it, Kernel)]
        paths = [it for it in wanted if not isinstance(it, Operator) and it != "stock"]
        libraries = [(Path(path).name, _read(path, "plugin")) for path in paths]
        # The workers of a node share an array where it lies.
        return Shipment(
            ray.put((np.frombuffer(file, np.uint8), kernels, libraries)), trust_embedded
        )

    def open(self, share: Share) -> Engine:
        file, kernels, libraries = ray.get(self.contents)
        plugins: list[Plugin] = [cloudpickle.loads(kernel) for kernel in kernels]
        with tempfile.TemporaryDirectory(prefix="tenon-plugins-") as folder:
            for number, (name, library) in enumerate(libraries):
                path = Path(folder, str(number), name)
                path.parent.mkdir()
                path.write_bytes(library)
                plugins.append(path)
            return load(
                memoryview(file),
                device=share.device,
                threads=share.threads,
                plugins=plugins,
                trust_embedded=self.trust_embedded,
                progress=False,
            )
