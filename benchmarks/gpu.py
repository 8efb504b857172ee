"""Times Tenon and compiled PyTorch on one GPU in one run, in FP16, and prints a Markdown table.

Exporting, the peer's compiling and Tenon's builds overlap, but whatever times anything (a build,
the peer's autotuning, a measurement) has the GPU to itself. Exits 1 if anything fails or is wrong.
Needs PyTorch, torchvision, timm, transformers and onnx.
"""

import argparse
import importlib.util
import json
import os
import shlex
import shutil
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import CommandError, Tenon, progress
from torch_peer import Peer, PeerResult, gpu_turn
from workloads import WORKLOADS, Export, add_workload_options

# Tenon's relative L2 error may be this many times that of PyTorch in FP16.
ERROR_ALLOWANCE = 1.5
# PyTorch's, for when it is not run. ResNet-50's random weights amplify rounding.
FP16_ERROR = {
    "resnet50": 0.030,
    "resnet50mish": 0.006,
    "resnet50hardswish": 0.009,
    "mobilenetv3": 0.009,
    "bert": 0.0015,
    "vit": 0.0015,
}
BRIEFLY = ["--duration", 0.3]


@dataclass
class Trial:
    """One workload's progress. A field stays None if its stage failed or was skipped."""

    files: Export
    peer: Peer | None = None
    peer_result: PeerResult | None = None
    build_s: float | None = None
    steps: int | None = None
    error: float | None = None
    tenon_ms: float | None = None
    end_to_end_ms: float | None = None
    unfused_ms: float | None = None
    failed: bool = False

    def say(self, message: str) -> None:
        progress(f"{self.files.model.stem}: {message}")

    @contextmanager
    def stage(self) -> Iterator[None]:
        """A failure is reported and remembered, and the other workloads go on."""
        try:
            yield
        except (CommandError, OSError) as failure:
            self.failed = True
            self.say(str(failure))

    def error_of(self, output: harness.Array) -> float:
        return harness.relative_error(output, harness.load(self.files.outputs)["output"])

    def peer_error(self) -> float | None:
        if self.peer_result is None or not self.files.outputs.exists():
            return None
        return self.error_of(self.peer_result.output)

    def is_wrong(self) -> bool:
        theirs = self.peer_error() or FP16_ERROR[WORKLOADS[self.files.name].model]
        return self.error is not None and self.error > ERROR_ALLOWANCE * theirs

    def speedup(self) -> float | None:
        peer = self.peer_result
        return peer.compiled_ms / self.tenon_ms if peer and self.tenon_ms else None

    def wait_for_peer(self, wait: Callable[[Peer, float], None], deadline: float) -> None:
        peer, self.peer = self.peer, None
        if peer:
            with self.stage():
                wait(peer, deadline)
                self.peer = peer


class Benchmark:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.tenon = Tenon(options.tenon, "cuda", with_pytorch_libraries())
        self.trials = [Trial(Export(folder, name)) for name in dict.fromkeys(options.workloads)]
        self.build_slots = threading.Semaphore(options.builds)

    def prepare(self) -> None:
        """Leaves every engine built and checked, every peer compiled, and the GPU idle."""
        # Builds wait until the peers are warm, or the first would hold up all their compiling.
        peers_warm = threading.Event()
        with ThreadPoolExecutor(len(self.trials)) as pool:
            builds = pool.map(lambda trial: self.build(trial, peers_warm), self.trials)
            try:
                progress(self.tenon("doctor").strip())
            except CommandError as failure:
                progress(str(failure))
            finally:
                self.wait_for_peers(Peer.wait_warm)
                peers_warm.set()
            list(builds)
            list(pool.map(self.check, self.built()))
        self.wait_for_peers(Peer.wait_compiled)

    def wait_for_peers(self, wait: Callable[[Peer, float], None]) -> None:
        deadline = time.monotonic() + self.options.peer_patience
        for trial in self.trials:
            trial.wait_for_peer(wait, deadline)

    def built(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.build_s is not None]

    def build(self, trial: Trial, may_start: threading.Event) -> None:
        files = trial.files
        with trial.stage():
            files.ensure(threads=max(2, len(os.sched_getaffinity(0)) // len(self.trials)))
            may_start.wait()
            with self.build_slots, gpu_turn(self.folder, shared=True):
                began = time.monotonic()
                self.tenon.build(files.model, files.engine, "fp16", *self.options.build_options)
                trial.build_s = time.monotonic() - began
            trial.say(f"built in {trial.build_s:.0f} s")

    def check(self, trial: Trial) -> None:
        files = trial.files
        with trial.stage(), gpu_turn(self.folder, shared=True):
            trial.error = trial.error_of(self.tenon.run(files.engine, files.inputs))
            trial.say(f"error {trial.error:.2g}" + (", WRONG" if trial.is_wrong() else ""))
            trial.steps = len(json.loads(self.tenon("inspect", files.engine, "--json"))["steps"])

    def measure(self, trial: Trial) -> None:
        if trial.peer:
            with trial.stage():
                trial.peer_result = trial.peer.time()
                trial.say(f"compiled PyTorch {trial.peer_result.compiled_ms:.3f} ms")
        if trial.error is not None:
            with trial.stage(), gpu_turn(self.folder):
                times = self.tenon.times(trial.files.engine, trial.files.inputs, *BRIEFLY)
                trial.tenon_ms, trial.end_to_end_ms = times["median_ms"], times["end_to_end_ms"]
                trial.say(f"Tenon {trial.tenon_ms:.3f} ms")

    def measure_unfused(self, trial: Trial) -> None:
        """Many workloads have the same layers once nothing is fused, so they share a cache."""
        files, engine = trial.files, self.folder / "unfused.tenon"
        with trial.stage():
            cache = self.folder / "unfused.timings"
            self.tenon.build(files.model, engine, "fp16", "--no-fusion", "--timing-cache", cache)
            # It rounds after every operator, so it is given more room.
            error = trial.error_of(self.tenon.run(engine, files.inputs))
            if error > 2 * FP16_ERROR[WORKLOADS[files.name].model]:
                raise CommandError(f"the unfused engine is WRONG: its error is {error:.2g}")
            trial.unfused_ms = self.tenon.times(engine, files.inputs, *BRIEFLY)["median_ms"]
            trial.say(f"unfused {trial.unfused_ms:.3f} ms, error {error:.2g}")

    def save_steps(self, path: Path) -> None:
        with path.open("w", buffering=1) as file:
            for trial in self.built():
                with trial.stage():
                    files = trial.files
                    steps = self.tenon.bench(files.engine, files.inputs, "--per-step", *BRIEFLY)
                    file.write(f"# {trial.files.model.stem}\n{steps}\n")


def with_pytorch_libraries() -> dict[str, str]:
    """Lets Tenon use the peer's cuDNN, cuBLAS and NVRTC, unless LD_LIBRARY_PATH names others."""
    wheels = importlib.util.find_spec("nvidia")
    roots = (wheels.submodule_search_locations or []) if wheels else []
    folders = [str(folder) for root in roots for folder in sorted(Path(root).glob("cu*/lib"))]
    search = filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders])
    return os.environ | {"LD_LIBRARY_PATH": ":".join(search)}


def card_name() -> str:
    if not shutil.which("nvidia-smi"):
        sys.exit("nvidia-smi was not found: this benchmark needs an NVIDIA GPU; see cpu.py")
    names = harness.call("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
    return " or ".join(dict.fromkeys(names.splitlines()))


def table_row(trial: Trial) -> dict[str, str]:
    def cell(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    peer = trial.peer_result
    limit = WORKLOADS[trial.files.name].limit_ms
    return {
        "Workload": trial.files.name,
        "Eager PyTorch": cell(peer.eager_ms if peer else None, ".3f"),
        "Compiled PyTorch": cell(peer.compiled_ms if peer else None, ".3f"),
        "Tenon": cell(trial.tenon_ms, ".3f"),
        "Speed-up": cell(trial.speedup(), ".2f"),
        "Share of the limit": cell(limit / trial.tenon_ms if trial.tenon_ms else None, ".0%"),
        "Unfused": cell(trial.unfused_ms, ".3f"),
        "End to end": cell(trial.end_to_end_ms, ".3f"),
        "PyTorch's error": cell(trial.peer_error(), ".2g"),
        "Tenon's error": cell(trial.error, ".2g") + (" WRONG" if trial.is_wrong() else ""),
        "Steps": cell(trial.steps, "d"),
        "Build (s)": cell(trial.build_s, ".0f"),
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_options(parser, default=[name for name in WORKLOADS if "hardswish" not in name])
    harness.add_tenon_option(parser)
    add = parser.add_argument
    add("--no-peer", action="store_true", help="time Tenon alone")
    add("--no-unfused", action="store_true", help="leave out the builds with --no-fusion")
    add("--max-autotune", action="store_true", help="compile the peer in that mode (minutes)")
    add("--peer-patience", type=float, default=240, metavar="SECONDS", help="after the builds")
    add("--per-step", type=Path, metavar="FILE", help="save `tenon bench --per-step` there")
    add("--build-options", type=shlex.split, default=[], help="as in --build-options=--no-fusion")
    add("--builds", type=int, default=1, help="at once; they disturb each other's tuning")
    return parser.parse_args()


def main() -> int:
    options, card = parse_options(), card_name()
    with harness.work_folder(options.keep) as folder, ExitStack() as peers:
        benchmark = Benchmark(options, folder)
        for trial in [] if options.no_peer else benchmark.trials:
            trial.peer = Peer(trial.files.name, folder, options.max_autotune)
            peers.callback(trial.peer.stop)
        benchmark.prepare()
        for trial in benchmark.trials:
            benchmark.measure(trial)
        peers.close()
        for trial in [] if options.no_unfused else benchmark.built():
            benchmark.measure_unfused(trial)
        title = f"{card}, FP16. Median times in ms; relative L2 errors against float32."
        harness.print_table(title, [table_row(trial) for trial in benchmark.trials])
        if speedups := [ratio for trial in benchmark.trials if (ratio := trial.speedup())]:
            mean = statistics.geometric_mean(speedups)
            print(f"\nGeometric mean {mean:.2f} over {len(speedups)}; least {min(speedups):.2f}")
        if options.per_step:
            benchmark.save_steps(options.per_step)
    return int(any(trial.failed or trial.is_wrong() for trial in benchmark.trials))


if __name__ == "__main__":
    harness.exit_with(main)
