"""Holds an engine against what it should compute."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ._building import read_network
from ._engine import Engine
from ._errors import refusal
from ._libraries import on_host
from ._models import Model
from ._session import Plugin, Progress, Session, listed
from ._types import Array, to_native


@dataclass(frozen=True)
class Comparison:
    """Of one output. An element passes if `|actual - expected| <= atol + rtol * |expected|`."""

    name: str
    failure: str
    """Empty if it passes."""
    atol: float
    rtol: float
    max_abs_error: float
    max_rel_error: float
    cosine: float


@dataclass(frozen=True)
class Divergence:
    """The first node that is at fault."""

    node: str
    tensor: str
    cause: str


@dataclass(frozen=True)
class Verdict:
    """True if it passed. The outputs are those of the run that failed, or else of the first."""

    failure: str
    shapes: tuple[str, ...]
    """Of each run that was compared, as in "x:1x3". Any that failed is the last."""
    outputs: tuple[Comparison, ...]
    first_divergence: Divergence | None

    def __bool__(self) -> bool:
        return not self.failure

    def __str__(self) -> str:
        lines = [f"FAILED at {self.shapes[-1]}: {self.failure}" if self.failure else "PASSED"]
        for it in self.outputs:
            lines.append(f'  "{it.name}": {it.failure or f"within {it.max_abs_error:.2e}"}')
        if found := self.first_divergence:
            lines.append(f'first divergence: node "{found.node}", tensor "{found.tensor}"')
            lines.append(f"  {found.cause}")
        return "\n".join(lines)


def _named(tensors: Mapping[str, Any] | None) -> list[tuple[str, tuple[int, Array]]] | None:
    if tensors is None:
        return None
    return [(name, to_native(on_host(value), f'"{name}"')) for name, value in tensors.items()]


def verify(
    engine: Engine,
    against: "Model | None" = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    golden: Mapping[str, Any] | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    plugins: Iterable[Plugin] = (),
    constants: Mapping[str, Any] | None = None,
    progress: Progress = None,
) -> Verdict:
    """Compares with `golden` outputs, or else with an unfused float32 CPU run of `against`, or else
    with such a run of the engine's own graph.

    Without `inputs`, random ones are tried at the ends of each profile. `plugins` and `constants`
    are for `against`, which has the engine's plugins too. Tolerances default to suit the precision.
    """
    if not isinstance(engine, Engine):
        raise TypeError(f"a {type(engine).__name__} is no engine\n  build or load it first")
    if constants and against is None:
        raise refusal("constants are given, but no model", "give it as against, or leave them out")
    session = Session(engine._plugins + listed(plugins), progress)
    session.native.set_trust_embedded(int(engine._trusts_embedded))
    network = None if against is None else read_network(against, constants)
    given, wanted = _named(inputs), _named(golden)
    runs = session.perform(
        lambda: session.native.verify(engine._handle, given, wanted, network, atol, rtol)
    )
    _, failure, outputs, node, tensor, cause = runs[-1] if runs[-1][1] else runs[0]
    return Verdict(
        failure,
        tuple(run[0] for run in runs),
        tuple(Comparison(*output) for output in outputs),
        None if node is None else Divergence(node, tensor, cause),
    )
