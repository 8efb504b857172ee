"""Runs an engine over the rows of a Ray Data dataset."""

import functools
from collections.abc import Iterable, Mapping

import numpy as np
import ray  # It imports ray.data on first use, which replicas are thus spared.

from .._engine import Engine
from .._errors import refusal
from .._session import Plugin
from .._types import Array
from ._batching import Tensors
from ._cluster import Share
from ._shipment import Shipment, Source


class _Inference:
    def __init__(self, shipment: Shipment, share: Share, columns: Mapping[str, str]) -> None:
        self._shipment, self._share, self._columns = shipment, share, columns

    @functools.cached_property
    def _engine(self) -> Engine:
        """Ray would start a worker again and again if its constructor failed."""
        engine = self._shipment.open(self._share)
        if unknown := set(self._columns) - {port.name for port in engine.inputs + engine.outputs}:
            raise refusal(f"the engine has no port named {sorted(unknown)}", f"it is {engine}")
        if not engine.inputs or not all(port.shape for port in engine.inputs):
            raise refusal(
                f"{engine} takes no rows", "give each of its inputs a first axis for them"
            )
        return engine

    @functools.cached_property
    def _sizes(self) -> list[tuple[int, int]]:
        """The least and the most rows of each profile."""
        ranges = (profile[self._engine.inputs[0].name] for profile in self._engine.profiles)
        return [(it.min[0], it.max[0]) for it in ranges]

    def __call__(self, batch: Tensors) -> Tensors:
        engine = self._engine
        for port in engine.outputs:
            if self._column(port.name) in batch:
                raise refusal(
                    f'the dataset already has a column "{self._column(port.name)}"',
                    f'name another with columns={{"{port.name}": ...}}',
                )
        for port in engine.inputs:
            if self._column(port.name) not in batch:
                raise refusal(
                    f'the dataset has no column "{self._column(port.name)}", only {list(batch)}',
                    f'name the one for input "{port.name}" with columns=',
                )
        inputs = {port.name: batch[self._column(port.name)] for port in engine.inputs}
        rows, step = len(next(iter(batch.values()))), max(most for _, most in self._sizes)
        parts = [
            self._run({name: array[first : first + step] for name, array in inputs.items()})
            for first in range(0, rows, step)
        ]
        joined = {
            port.name: np.concatenate([it[port.name] for it in parts]) for port in engine.outputs
        }
        return {**batch, **{self._column(name): array for name, array in joined.items()}}

    def _column(self, port: str) -> str:
        return self._columns.get(port, port)

    def _run(self, inputs: Tensors) -> dict[str, Array]:
        """Rows are repeated to fill the smallest batch that a profile takes."""
        rows = len(next(iter(inputs.values())))
        size = min(max(least, rows) for least, most in self._sizes if most >= rows)
        if size > rows:
            inputs = {name: array[np.arange(size) % rows] for name, array in inputs.items()}
        outputs = self._engine.run(inputs)
        for name, array in outputs.items():
            if array.shape[:1] != (size,):
                raise refusal(
                    f'output "{name}" has shape {list(array.shape)} for {size} rows',
                    "a dataset takes only engines that give one result for each row",
                )
        return {name: array[:rows] for name, array in outputs.items()}


def infer(
    dataset: "ray.data.Dataset",
    engine: Source,
    *,
    batch_size: int = 64,
    columns: Mapping[str, str] | None = None,
    plugins: Iterable[Plugin] = (),
    trust_embedded: bool = False,
    device: str = "auto",
    workers: int | None = None,
    threads: int = 1,
    gpus: float | None = None,
) -> "ray.data.Dataset":
    """Gives the dataset with a further column for each output. As ever, Ray Data runs it lazily.

    Inputs and outputs go by the column of their name, unless `columns` gives them another. Batches
    are split or filled up to suit the engine's profiles, so rows must not affect each other.
    """
    if batch_size < 1:
        raise refusal(f"batch_size cannot be {batch_size}", "give 1 or more")
    share = Share.of(device, threads, gpus)
    count = share.count(workers)
    # Workers that took every CPU would leave none to read the data.
    readable = max(1, int(ray.cluster_resources()["CPU"] - 1) // threads)
    return dataset.map_batches(
        _Inference,
        fn_constructor_args=(
            Shipment.of(engine, plugins, trust_embedded),
            share,
            dict(columns or {}),
        ),
        batch_size=batch_size,
        batch_format="numpy",
        compute=ray.data.ActorPoolStrategy(size=workers or min(count, readable)),
        num_cpus=share.threads,
        num_gpus=share.gpus,
    )
