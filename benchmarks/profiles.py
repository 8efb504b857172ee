"""What dynamic shapes and engine files cost, for ResNet-50 and BERT-base in FP16 on one GPU.

Each model gets one wide profile, and is checked against PyTorch's float32 outputs across it.
Exits 1 if anything fails or is wrong. Needs PyTorch, torchvision, transformers and onnx.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import harness
import workloads
from gpu import FP16_ERROR, card_name, with_pytorch_libraries
from harness import Array, Tenon, progress
from in_process import Context, Profile, Runtime

Shape = tuple[int, ...]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Subject:
    """All of a model's inputs have one shape."""

    name: str
    inputs: tuple[str, ...]
    axes: dict[int, str]
    # Min, opt and max.
    ends: tuple[Shape, Shape, Shape]
    between: tuple[Shape, ...]

    @property
    def opt(self) -> Shape:
        return self.ends[1]

    @property
    def shapes(self) -> tuple[Shape, ...]:
        """Opt has tactics of its own. It comes late, so that their first run shows by itself."""
        return (*self.between, self.opt, self.ends[0], self.ends[2])

    @property
    def profile(self) -> Profile:
        return dict.fromkeys(self.inputs, self.ends)

    def spec(self, shape: Shape) -> str:
        return ",".join(f"{name}:{spelled(shape)}" for name in self.inputs)

    def data(self, shape: Shape) -> dict[str, Array]:
        random = np.random.default_rng(shape)
        if self.name == "bert":
            mask = np.ones(shape, np.int64)
            mask[:, shape[1] - shape[1] // 8 :] = 0
            return {"input_ids": random.integers(0, 30000, shape), "attention_mask": mask}
        # Pooling would average plain noise to the same features for every image.
        tint = random.uniform(-0.5, 0.5, (*shape[:2], 1, 1)).astype(np.float32)
        slope = np.linspace(0.5, 1, shape[2], dtype=np.float32)[:, None]
        return {"input": random.standard_normal(shape, np.float32) * slope + tint}


SUBJECTS = {
    "resnet50": Subject(
        "resnet50",
        ("input",),
        {0: "batch", 2: "height", 3: "width"},
        ((1, 3, 224, 224), (8, 3, 512, 512), (16, 3, 1024, 1024)),
        ((3, 3, 225, 333), (7, 3, 511, 769), (13, 3, 1001, 227)),
    ),
    "bert": Subject(
        "bert",
        ("input_ids", "attention_mask"),
        {0: "batch", 1: "length"},
        ((1, 1), (8, 128), (32, 512)),
        ((8, 77), (1, 13), (8, 129), (3, 255), (8, 384), (5, 509)),
    ),
}

# An image's side: min, opt and max.
THREE_PROFILES = [(224, 320, 384), (512, 640, 768), (896, 960, 1024)]


def spelled(shape: Shape) -> str:
    return "x".join(map(str, shape))


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def export(subject: Subject, model: Path, expected: Path, device: str) -> None:
    import torch

    torch.backends.cudnn.allow_tf32 = False
    network, inputs = workloads.make(f"{subject.name}-b1")
    axes = dict.fromkeys(inputs, subject.axes)
    axes["output"] = subject.axes if subject.name == "bert" else {0: "batch"}
    workloads.write_onnx(network, inputs, model, axes)
    network.eval().to(device)
    outputs = {}
    with torch.no_grad():
        for shape in subject.shapes:
            given = (torch.from_numpy(array).to(device) for array in subject.data(shape).values())
            outputs[spelled(shape)] = network(*given).cpu().numpy()
    np.savez(expected, **outputs)


@dataclass
class Run:
    output: Array
    first_ms: float
    later_ms: float


def serve(subject: Subject, context: Context) -> dict[Shape, Run]:
    runs = {}
    for shape in subject.shapes:
        data = subject.data(shape)
        first, *later = (context.run(data) for _ in range(4))
        runs[shape] = Run(context.output(3 if subject.name == "bert" else 2), first, min(later))
    return runs


@dataclass(frozen=True)
class Trial:
    subject: Subject
    folder: Path
    tenon: Tenon

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.subject.name}-dynamic.{suffix}"

    def open_runtime(self) -> Runtime:
        return Runtime(self.tenon.program.parents[1] / "lib", self.tenon.device)

    def build_and_serve(self) -> dict[Shape, Run]:
        runtime = self.open_runtime()
        engine = runtime.build(self.file("onnx"), "fp16", self.subject.profile)
        runtime.call("engine_save", engine, bytes(self.file("tenon")), 0)
        return serve(self.subject, Context(runtime, engine))

    def load_and_serve(self) -> tuple[dict[Shape, Run], list[float]]:
        """Also gives the seconds of a first load with the device's start, and of a second load."""
        began = time.perf_counter()
        runtime = self.open_runtime()
        engine = runtime.load(self.file("tenon"))
        first = time.perf_counter() - began
        runs = serve(self.subject, Context(runtime, engine))
        began = time.perf_counter()
        runtime.load(self.file("tenon"))
        return runs, [first, time.perf_counter() - began]

    def bench(self, engine: Path, shape: Shape, *options: object) -> dict[str, Any]:
        flags = ["--device", self.tenon.device, "--shapes", self.subject.spec(shape), "--json"]
        return dict(json.loads(self.tenon("bench", engine, "--strict", *flags, *options)))

    def check_shapes(self) -> bool:
        built = in_new_process(self.build_and_serve)
        progress(f"{self.subject.name}: built")
        loaded, (first_load, second_load) = in_new_process(self.load_and_serve)
        expected = harness.load(self.file("npz"))
        rows, right = [], True
        for shape, run in loaded.items():
            error = max(map(harness.relative_error, run.output, expected[spelled(shape)]))
            same = run.output.tobytes() == built[shape].output.tobytes()
            right &= same and error <= 2 * FP16_ERROR[self.subject.name]
            rows.append(
                {
                    "Shape": spelled(shape),
                    "Worst sample's error": f"{error:.2g}",
                    "First run (ms)": f"{run.first_ms:.1f}",
                    "Later (ms)": f"{run.later_ms:.2f}",
                    "Same bits as built": "yes" if same else "NO",
                }
            )
        harness.print_table(f"{self.subject.name}, loaded. Times include copying the inputs.", rows)
        report = json.loads(self.tenon("inspect", self.file("tenon"), "--json"))
        model_bytes = self.file("onnx").stat().st_size
        figures = {
            "Load, with CUDA's start (s)": first_load,
            "Load again (s)": second_load,
            "Weights / model": report["weight_bytes"] / model_bytes,
            "Engine / model": self.file("tenon").stat().st_size / model_bytes,
            "Arena / most alive": report["activation_bytes"] / report["live_bytes"],
        }
        harness.print_table("Its engine", [{key: f"{it:.3f}" for key, it in figures.items()}])
        return right

    def compare_with_static(self) -> None:
        opt, engines = self.subject.opt, [self.file("static.tenon"), self.file("tenon")]
        self.tenon.build(self.file("onnx"), engines[0], "fp16", "--shapes", self.subject.spec(opt))
        rounds = [
            [self.bench(engine, opt, "--duration", 0.3)["median_ms"] for engine in engines]
            for _ in range(2)
        ]
        static, dynamic = map(statistics.mean, zip(*rounds, strict=True))
        times = {"Static (ms)": static, "Dynamic (ms)": dynamic, "Ratio": dynamic / static}
        harness.print_table(f"At {spelled(opt)}", [{key: f"{it:.3f}" for key, it in times.items()}])

    def check_choice(self, architecture: str) -> bool:
        """The engine is built as if there were no GPU, and is loaded strictly."""
        engine, flags = (
            self.file("three.tenon"),
            ["--precision", "fp16", "--cuda-arch", architecture],
        )
        for sides in THREE_PROFILES:
            flags.append("--profile")
            for end, side in zip(("min", "opt", "max"), sides, strict=True):
                flags.append(f"--{end}-shapes=input:1x3x{side}x{side}")
        self.tenon("build", self.file("onnx"), "-o", engine, *flags)
        once = ("--iterations", 1, "--warm-up", 0)
        taken = [
            self.bench(engine, (1, 3, least, most), *once)["profile"]
            for least, _, most in THREE_PROFILES
        ]
        print(f"\nWith three profiles, min x max of each took profiles {taken}.", flush=True)
        return taken == [0, 1, 2]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", choices=SUBJECTS, help="default: both")
    add("--no-static", action="store_true", help="do not compare with a static engine")
    add("--keep", type=Path, metavar="FOLDER", help="keep exported models there, and reuse them")
    harness.add_tenon_option(parser)
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    print(card_name(), flush=True)
    capability = harness.call("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    tenon, right = Tenon(options.tenon, "cuda"), True
    with harness.work_folder(options.keep) as folder:
        names = [options.only] if options.only else SUBJECTS
        trials = [Trial(SUBJECTS[name], folder, tenon) for name in names]
        for trial in trials:
            if not trial.file("npz").exists():
                in_new_process(export, trial.subject, trial.file("onnx"), trial.file("npz"), "cuda")
                progress(f"{trial.subject.name}: exported")
        # NumPy would otherwise load the system's C++ library, which may be older than Tenon's.
        os.environ.update(with_pytorch_libraries())
        os.environ["LD_LIBRARY_PATH"] += f":{tenon.program.parents[1] / 'lib'}"
        for trial in trials:
            right &= trial.check_shapes()
            if not options.no_static:
                trial.compare_with_static()
            if trial.subject.name == "resnet50":
                right &= trial.check_choice(capability.split()[0].replace(".", ""))
    return int(not right)


if __name__ == "__main__":
    harness.exit_with(main)
