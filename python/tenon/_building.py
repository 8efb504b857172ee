"""From a model or a file to an engine."""

import contextlib
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from . import _native
from ._engine import Engine, Range
from ._errors import refusal
from ._libraries import on_host
from ._models import Model, ModelFile, network_of
from ._samples import Samples, as_files
from ._session import FilePath, Plugin, Progress, Session
from ._types import to_native

Precision: TypeAlias = Literal["fp32", "tf32", "fp16", "bf16", "int8"]
Method: TypeAlias = Literal["entropy", "minmax", "percentile"]
Profile: TypeAlias = Mapping[str, Range | Sequence[int]]
Shapes: TypeAlias = Profile | Sequence[Profile] | None

_PERCENTILE = 99.999


@dataclass(frozen=True)
class Unsupported:
    """All nodes of one operator that cannot be built for one reason."""

    op: str
    domain: str
    nodes: tuple[str, ...]
    reason: str
    remedy: str
    _description: str = field(repr=False)

    def __str__(self) -> str:
        return self._description


def set_shapes(builder: _native.Session, shapes: Shapes) -> None:
    profiles = [shapes] if isinstance(shapes, Mapping) and shapes else shapes or []
    for number, profile in enumerate(profiles):
        if not isinstance(profile, Mapping) or not profile:
            raise refusal(f"profile {number} is {profile!r}", "give a dict of shapes by input name")
        for name, given in profile.items():
            it = given if isinstance(given, Range) else Range(given, given, given)
            try:
                ends = [list(map(operator.index, end)) for end in (it.min, it.opt, it.max)]
                builder.set_input_range(number, name, ends[0], ends[1], ends[2], it.of_values)
            except (TypeError, ValueError):
                raise refusal(
                    f'input "{name}" is given the shapes {given!r}',
                    "give one tuple of sizes, or a tenon.Range(min, opt, max) of three of one rank",
                ) from None


def _set_method(builder: _native.Session, method: Method | None, percentile: float | None) -> None:
    if percentile is not None and method not in (None, "percentile"):
        raise refusal(f"a percentile has no use in the method {method}", "leave one of them out")
    if percentile is not None:
        builder.set_calibration_method("percentile", percentile)
    elif method is not None:
        builder.set_calibration_method(method, _PERCENTILE)


def read_network(model: Model, constants: Mapping[str, Any] | None) -> _native.Network:
    network = network_of(model)
    for name, value in (constants or {}).items():
        network.fix_input(name, to_native(on_host(value), f'constant "{name}"'))
    return network


def build(
    model: Model,
    *,
    device: str = "auto",
    precision: Precision = "fp32",
    shapes: Shapes = None,
    plugins: Iterable[Plugin] = (),
    constants: Mapping[str, Any] | None = None,
    layer_precisions: Mapping[str, Precision] | None = None,
    calibration_data: Samples | None = None,
    calibration_cache: FilePath | None = None,
    calibration_method: Method | None = None,
    percentile: float | None = None,
    max_error: float | None = None,
    fusion: bool = True,
    tune: bool = True,
    timing_cache: FilePath | None = None,
    workspace_limit: int | None = None,
    cuda_arch: int | None = None,
    allow_override: bool = False,
    threads: int = 0,
    progress: Progress = None,
) -> Engine:
    """Compiles a model. The options mean what those of `tenon build` do.

    `shapes` is a profile or a list of them, and a profile gives inputs a shape or a `Range`. With
    none, dynamic axes take any size. `constants` fixes inputs to values.
    """
    if cuda_arch is not None and device != "auto":
        raise refusal("both a device and cuda_arch are given", "leave one of them out")
    if workspace_limit is not None and workspace_limit < 0:
        raise refusal(f"the workspace limit is {workspace_limit}", "give a number of bytes")
    session = Session(plugins, progress)
    builder = session.native
    builder.set_device(device)
    builder.set_threads(threads)
    builder.set_precision(precision)
    builder.set_fusion(int(fusion))
    builder.set_tuning(int(tune))
    builder.set_allow_override(int(allow_override))
    set_shapes(builder, shapes)
    _set_method(builder, calibration_method, percentile)
    for pattern, choice in (layer_precisions or {}).items():
        builder.set_layer_precision(pattern, choice)
    if calibration_cache is not None:
        builder.set_calibration_cache(calibration_cache)
    if timing_cache is not None:
        builder.set_timing_cache(timing_cache)
    if max_error is not None:
        builder.set_max_error(max_error)
    if workspace_limit is not None:
        builder.set_workspace_limit(workspace_limit)
    if cuda_arch is not None:
        builder.set_cuda_architecture(cuda_arch)
    network = read_network(model, constants)
    with contextlib.ExitStack() as files:
        if calibration_data is not None:
            builder.add_calibration_data(files.enter_context(as_files(calibration_data)))
        return Engine(session.perform(lambda: builder.build(network)), session.plugins, False)


def load(
    engine: FilePath | bytes | bytearray | memoryview,
    *,
    device: str = "auto",
    plugins: Iterable[Plugin] = (),
    threads: int = 0,
    strict: bool = False,
    trust_embedded: bool = False,
    progress: Progress = None,
) -> Engine:
    """Opens an engine from its file, or from the bytes of one.

    It needs the plugins whose kernels it calls, and no formulas. `strict` refuses one that would
    have to be compiled again for this device. `trust_embedded` runs the libraries that it carries.
    """
    session = Session(plugins, progress)
    runtime = session.native
    runtime.set_device(device)
    runtime.set_threads(threads)
    runtime.set_strict(int(strict))
    runtime.set_trust_embedded(int(trust_embedded))
    if isinstance(engine, str | os.PathLike):
        handle = session.perform(lambda: runtime.load(engine))
    else:
        handle = session.perform(lambda: runtime.load_from_memory(memoryview(engine).cast("B")))
    return Engine(handle, session.plugins, trust_embedded)


def check(
    model: Model,
    *,
    shapes: Shapes = None,
    plugins: Iterable[Plugin] = (),
    constants: Mapping[str, Any] | None = None,
    allow_override: bool = False,
) -> list[Unsupported]:
    """Every node that Tenon cannot build, found in one go. There are none if it can build all."""
    session = Session(plugins)
    session.native.set_allow_override(int(allow_override))
    set_shapes(session.native, shapes)
    network = read_network(model, constants)
    return [Unsupported(*found) for found in session.perform(lambda: session.native.check(network))]


def calibrate(
    model: Model,
    data: Samples,
    cache: FilePath,
    *,
    method: Method | None = None,
    percentile: float | None = None,
    device: str = "auto",
    plugins: Iterable[Plugin] = (),
    constants: Mapping[str, Any] | None = None,
    threads: int = 0,
    progress: Progress = None,
) -> None:
    """Measures the model's ranges for int8, and writes a cache for `build` to take.

    `data` is a path as the command takes it, or any iterable of batches, which is read once. A
    batch is a dict of tensors by input name, or the only input's tensor. Entropy is the default.
    """
    path = model.path if isinstance(model, ModelFile) else model
    if isinstance(path, str | os.PathLike) and Path(path).resolve() == Path(cache).resolve():
        raise refusal(f'the cache would overwrite the model "{path}"', "give it a path of its own")
    session = Session(plugins, progress)
    builder = session.native
    builder.set_device(device)
    builder.set_threads(threads)
    _set_method(builder, method, percentile)
    network = read_network(model, constants)
    with as_files(data) as files:
        builder.add_calibration_data(files)
        session.perform(lambda: builder.calibrate(network, cache))
