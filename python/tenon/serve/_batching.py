"""Joins requests along their first axis, as far as the engine's profiles allow."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from .._engine import Engine
from .._errors import refusal
from .._types import Array

Tensors: TypeAlias = Mapping[str, Array]


def require_batch_axis(engine: Engine) -> None:
    """By shapes alone, which do not tell whether rows affect each other."""
    if not engine.inputs:
        raise refusal("the engine has no inputs to batch", "serve it without batching")
    batch = (engine.inputs[0].shape or (1,))[0]
    for port in engine.inputs + engine.outputs:
        is_shape = port in engine.inputs and engine.profiles[0][port.name].of_values
        is_reused = any(
            re.search(rf"\b{re.escape(str(batch))}\b", str(it)) for it in port.shape[1:]
        )
        if isinstance(batch, int) or port.shape[:1] != (batch,) or is_reused or is_shape:
            raise refusal(
                f'requests cannot be batched, since "{port.name}" is {port}',
                "all ports need one dynamic first axis, which no other axis depends on",
            )


def rows_of(inputs: Tensors) -> int | None:
    """None unless all have the same first size."""
    sizes = {array.shape[:1] for array in inputs.values()}
    return sizes.pop()[0] if len(sizes) == 1 and sizes != {()} else None


class Batcher:
    """Requests have all of the engine's inputs, in their types. `run` is the engine's."""

    def __init__(self, engine: Engine, most_rows: int, run: Callable[[Tensors], Tensors]) -> None:
        self._profiles, self._most_rows, self._run = engine.profiles, most_rows, run

    def __call__(self, requests: Sequence[Tensors]) -> list[Tensors | Exception]:
        """For each request, what running it alone would give or raise."""
        results: dict[int, Tensors | Exception] = {}
        alike: dict[object, list[int]] = {}
        for index, request in enumerate(requests):
            rows = rows_of(request)
            key = frozenset((name, array.shape[1:]) for name, array in request.items())
            alike.setdefault(key if rows and self._fits(request, rows) else index, []).append(index)
        for waiting in alike.values():
            while waiting:
                count = self._joinable([requests[index] for index in waiting])
                batch, waiting = waiting[:count], waiting[count:]
                answers = self._answer([requests[index] for index in batch])
                results.update(zip(batch, answers, strict=True))
        return [results[index] for index in range(len(requests))]

    def _fits(self, request: Tensors, rows: int) -> bool:
        def within(least: Sequence[int], shape: Sequence[int], most: Sequence[int]) -> bool:
            ends = zip(least, shape, most, strict=True)
            return len(shape) == len(most) and all(a <= size <= b for a, size, b in ends)

        return rows <= self._most_rows and any(
            all(
                within(it.min, (rows, *request[name].shape[1:]), it.max)
                for name, it in profile.items()
            )
            for profile in self._profiles
        )

    def _joinable(self, requests: list[Tensors]) -> int:
        """Profiles may leave gaps, so a longer run of requests can fit where a shorter does not."""
        totals = list(itertools.accumulate(rows_of(request) or 0 for request in requests))
        counts = range(len(requests), 1, -1)
        return next((count for count in counts if self._fits(requests[0], totals[count - 1])), 1)

    def _answer(self, batch: list[Tensors]) -> list[Tensors | Exception]:
        try:
            if len(batch) == 1:
                return [self._run(batch[0])]
            outputs = self._run(
                {name: np.concatenate([it[name] for it in batch]) for name in batch[0]}
            )
        except Exception as error:
            if len(batch) == 1:
                return [error]
            # Halving finds whose data is at fault, and costs the others little.
            half = len(batch) // 2
            return self._answer(batch[:half]) + self._answer(batch[half:])
        ends = itertools.accumulate((rows_of(request) or 0 for request in batch), initial=0)
        return [
            {name: array[first:last] for name, array in outputs.items()}
            for first, last in itertools.pairwise(ends)
        ]
