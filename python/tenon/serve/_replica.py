"""What answers requests: the replicas of each model, and one actor for the server as a whole."""

import asyncio
import time
import zlib
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ray import serve
from ray.serve import metrics
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from .. import __version__
from .._errors import Error, InputError
from ._batching import Batcher, Tensors, require_batch_axis, rows_of
from ._cluster import Share, keep_replica_local
from ._protocol import HEADER_LENGTH, VERSION, decode, describe, encode
from ._shipment import Shipment

MODELS = "/v2/models/"

_Answer = Callable[[Tensors], Awaitable[Tensors | Exception]]


@dataclass(frozen=True)
class Limits:
    max_batch: int | None
    batch_wait: float
    max_queue: int
    max_request_bytes: int


class _RefusalError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _failure(status: int, message: object) -> Response:
    return JSONResponse({"error": str(message)}, status)


async def _body_of(request: Request, most: int) -> bytes:
    def check(size: int) -> None:
        if size > most:
            raise _RefusalError(413, f"the request is larger than the limit of {most} bytes")

    check(int(request.headers.get("content-length", 0)))
    pieces, size = [], 0
    async for piece in request.stream():
        check(size := size + len(piece))
        pieces.append(piece)
    encoding = request.headers.get("content-encoding", "identity")
    if encoding == "identity":
        return b"".join(pieces)
    if encoding not in ("gzip", "deflate"):
        raise _RefusalError(415, f'the encoding "{encoding}" is neither gzip nor deflate')
    either_header = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        body = either_header.decompress(b"".join(pieces), most + 1)
    except zlib.error as error:
        raise InputError(f"the body is not in {encoding}: {error}") from None
    check(len(body))
    if not either_header.eof or either_header.unused_data:
        raise InputError(f"the body is not one whole stream of {encoding}")
    return body


class Replica:
    """One thread runs the engine, while the event loop reads the requests of the next batch."""

    def __init__(self, name: str, shipment: Shipment, share: Share, limits: Limits) -> None:
        keep_replica_local()
        self._name, self._limits = name, limits
        self._engine = shipment.open(share)
        self._metadata = describe(name, self._engine)
        self._thread = ThreadPoolExecutor(1)
        self._held = 0
        self._last_good: Tensors | None = None
        self._suspicion: Exception | None = None
        self._requests = metrics.Counter("tenon_requests", "Inference requests", ("status",))
        self._rows = metrics.Histogram(
            "tenon_batch_rows", "Rows in a run", [2**n for n in range(11)]
        )
        self._seconds = metrics.Histogram(
            "tenon_run_seconds", "Time in the engine", [4**n / 10_000 for n in range(10)]
        )
        self._answer: _Answer = self._answer_alone
        if limits.max_batch is not None:
            self._answer = self._batched(limits.max_batch)

    async def __call__(self, request: Request) -> Response:
        path = request.url.path.removeprefix(MODELS + self._name)
        match request.method, path.removeprefix(f"/versions/{VERSION}").rstrip("/"):
            case "POST", "/infer":
                response = await self._infer(request)
                self._requests.inc(tags={"status": str(response.status_code)})
                return response
            case "GET", "":
                return JSONResponse(self._metadata)
            case "GET", "/ready":
                return JSONResponse({"name": self._name, "ready": True})
            case _, "" | "/ready" | "/infer":
                return _failure(405, f"{request.url.path} does not take {request.method}")
        return _failure(404, f'model "{self._name}" has no {path}: it has /infer, in version 1')

    async def check_health(self) -> None:
        """After a failure that was not a request's fault, the engine must show that it still works.
        If not, Ray replaces the replica."""
        failure, self._suspicion = self._suspicion, None
        if failure is None:
            return
        if self._last_good is None:
            raise failure
        await asyncio.wrap_future(self._thread.submit(self._engine.run, self._last_good))

    async def _infer(self, request: Request) -> Response:
        if self._held >= self._limits.max_queue:
            return _failure(
                503, f"the queue is full, with {self._held} requests\n  try again later"
            )
        self._held += 1
        try:
            body = await _body_of(request, self._limits.max_request_bytes)
            inference = decode(body, request.headers.get(HEADER_LENGTH), self._engine)
            outputs = await self._answer(inference.inputs)
            if isinstance(outputs, Exception):
                raise outputs
        except _RefusalError as error:
            return _failure(error.status, error)
        except (Error, MemoryError) as error:
            return _failure(400 if isinstance(error, InputError) else 500, error)
        finally:
            self._held -= 1
        content, headers = encode(self._name, inference, outputs)
        return Response(content, headers=headers)

    async def _answer_alone(self, inputs: Tensors) -> Tensors:
        return await asyncio.wrap_future(self._thread.submit(self._run, inputs))

    def _batched(self, most: int) -> _Answer:
        require_batch_axis(self._engine)
        batcher = Batcher(self._engine, most, self._run)

        def size_of(requests: list[Tensors]) -> int:
            """One that is larger than a batch fills one by itself."""
            return sum(min(rows_of(request) or 1, most) for request in requests)

        async def answer(requests: list[Tensors]) -> list[Tensors | Exception]:
            return await asyncio.wrap_future(self._thread.submit(batcher, requests))

        wait = self._limits.batch_wait
        gathering: _Answer = serve.batch(
            answer, max_batch_size=most, batch_wait_timeout_s=wait, batch_size_fn=size_of
        )
        return gathering

    def _run(self, inputs: Tensors) -> Tensors:
        started = time.perf_counter()
        try:
            outputs = self._engine.run(inputs)
        except Exception as error:
            self._suspicion = self._suspicion if isinstance(error, InputError) else error
            raise
        self._seconds.observe(time.perf_counter() - started)
        self._rows.observe(rows_of(inputs) or 1)
        self._last_good = inputs
        return outputs


def _readiness() -> dict[str, bool]:
    """By model, whether a replica of it is running."""
    return {
        name.removeprefix("tenon-"): any(
            deployment.replica_states.get("RUNNING")
            for deployment in application.deployments.values()
        )
        for name, application in serve.status().applications.items()
        if name.startswith("tenon-")
    }


class Front:
    """Takes the paths that belong to no model. Inference does not pass through it."""

    def __init__(self) -> None:
        keep_replica_local()

    async def __call__(self, request: Request) -> Response:
        path = request.url.path.rstrip("/")
        if path == "/v2":
            about = {"name": "tenon", "version": __version__, "extensions": ["binary_tensor_data"]}
            return JSONResponse(about)
        if path == "/v2/health/live":
            return JSONResponse({"live": True})
        models = await asyncio.to_thread(_readiness)
        if path == "/v2/health/ready":
            is_ready = bool(models) and all(models.values())
            return JSONResponse({"ready": is_ready}, 200 if is_ready else 400)
        name = path.removeprefix(MODELS).partition("/")[0]
        if name in models:
            return _failure(503, f'model "{name}" is not ready')
        missing = f'model named "{name}"' if name else path
        return _failure(404, f"the server has no {missing}: its models are {sorted(models)}")
