"""The peer on the GPU: PyTorch in float16, compiled by Inductor and replayed as one CUDA graph.

Weights are frozen, images are channels last, cuDNN autotunes, and the inputs lie on the device in
float16. Each workload compiles in a process of its own and is timed only when asked.
"""

from __future__ import annotations

import fcntl
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import workloads
from harness import Array, CommandError


@dataclass
class PeerResult:
    compiled_ms: float
    eager_ms: float
    output: Array  # of the compiled model


@contextmanager
def gpu_turn(folder: Path, *, shared: bool = False) -> Iterator[None]:
    """Keeps out every other turn on the GPU or, if `shared`, every one that is not shared."""
    with (folder / "gpu.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def median_ms(call: Callable[[], object]) -> float:
    import torch

    # A slow peer gets fewer runs.
    deadline = time.monotonic() + 0.5
    for _ in range(20):
        call()
        if time.monotonic() > deadline:
            break
    samples: list[float] = []
    while len(samples) < 5 or (len(samples) < 100 and sum(samples) < 1000):
        start, end = torch.cuda.Event(True), torch.cuda.Event(True)
        start.record()
        call()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end))
    return statistics.median(samples)


def captured(call: Callable[[], object]) -> Any:
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def configure_torch(name: str, folder: Path, max_autotune: bool) -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "3" if max_autotune else "2"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor" / name)
    import torch
    from torch._inductor import config
    from torch._inductor.runtime.benchmarking import benchmarker

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    config.freezing = True
    unlocked = benchmarker.benchmark_gpu

    def locked(*args: Any, **kwargs: Any) -> Any:
        with gpu_turn(folder):
            return unlocked(*args, **kwargs)

    benchmarker.benchmark_gpu = locked


def work(name: str, folder: Path, max_autotune: bool, log: Path, pipe: Connection) -> None:
    with log.open("w") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    configure_torch(name, folder, max_autotune)
    import torch

    model, named_inputs = workloads.make(name)
    model = model.cuda().half().to(memory_format=torch.channels_last)
    inputs = [
        x.cuda().half().contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x.cuda()
        for x in named_inputs.values()
    ]
    with gpu_turn(folder):
        model(*inputs)  # cuDNN autotunes here
        torch.cuda.synchronize()
    pipe.send("warm")
    compiled = torch.compile(model, mode="max-autotune-no-cudagraphs" if max_autotune else None)
    compiled(*inputs)
    torch.cuda.synchronize()
    pipe.send("compiled")
    pipe.recv()
    with gpu_turn(folder):
        for _ in range(3):
            output = compiled(*inputs)
        output = output.float().cpu().numpy()
        compiled_ms = median_ms(captured(lambda: compiled(*inputs)))
        eager_ms = median_ms(lambda: model(*inputs))
    pipe.send(PeerResult(compiled_ms, eager_ms, output))
    pipe.recv()  # Tearing down would disturb the next timing, so wait to be stopped.


class Peer:
    """Starts compiling at once. Call `wait_warm`, `wait_compiled` and `time` in that order."""

    def __init__(self, name: str, folder: Path, max_autotune: bool) -> None:
        context = multiprocessing.get_context("spawn")
        self.log = folder / f"{name}.peer.log"
        self.log.write_text("")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(
            target=work, args=(name, folder, max_autotune, self.log, theirs)
        )
        self.process.start()
        theirs.close()

    def wait_warm(self, deadline: float) -> None:
        """After this, compiling needs the GPU again only near its end."""
        self._receive(deadline)

    def wait_compiled(self, deadline: float) -> None:
        self._receive(deadline)

    def time(self) -> PeerResult:
        self.pipe.send("time")
        result: PeerResult = self._receive(time.monotonic() + 60)
        return result

    def stop(self) -> None:
        self.process.kill()
        self.process.join()

    def _receive(self, deadline: float) -> Any:
        try:
            if self.pipe.poll(max(0.0, deadline - time.monotonic())):
                return self.pipe.recv()
            cause = "ran out of time"
        except EOFError:
            self.process.join(10)  # Lets it finish writing its traceback.
            cause = "failed"
        self.stop()
        raise CommandError(f"the peer {cause}:\n{self.log.read_text()[-1500:]}")
