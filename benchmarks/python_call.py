"""What a call through Python costs beyond the same call from C, on a trivial model."""

import argparse
import functools
import importlib
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tenon
from tenon.surgeon import Graph

ROOT = Path(__file__).resolve().parents[1]
CALLS, ELEMENTS = 1000, 16
PORTS = (1, 2, 4, 16)


def engine_for(ports: int, device: str) -> tenon.Engine:
    graph = Graph()
    for number in range(ports):
        port = graph.add_input(f"x{number}", "float32", [ELEMENTS])
        graph.outputs += graph.add_node("Relu", [port]).outputs
    return tenon.build(graph, device=device, threads=1)


def microseconds(call: Callable[[], object], rounds: int) -> float:
    return min(timeit.repeat(call, number=CALLS, repeat=rounds)) / CALLS * 1e6


def ones(library: str, device: str) -> Any:
    if library == "torch":
        import torch

        return torch.ones(ELEMENTS, device=device)
    return importlib.import_module(library).ones(ELEMENTS, np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--library", choices=["numpy", "torch", "cupy"], default="numpy")
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--program", type=Path, default=ROOT / "build/tests/c_call")
    arguments = parser.parse_args()
    if arguments.library == "numpy" and arguments.device != "cpu":
        parser.error("on a GPU, C runs on the device's memory: give --library torch or cupy")
    print("| Inputs, and outputs | C, µs | Bound, µs more | run(out=) | run |")
    print("|---" * 5 + "|")
    for ports in PORTS:
        engine = engine_for(ports, arguments.device)
        inputs = {port.name: ones(arguments.library, arguments.device) for port in engine.inputs}
        with tempfile.NamedTemporaryFile(suffix=".tenon") as file:
            engine.save(file.name)
            command = [
                arguments.program,
                file.name,
                arguments.device,
                str(CALLS),
                str(arguments.rounds),
            ]
            in_c = float(subprocess.check_output(command))
        run = functools.partial(engine.run, inputs)
        out = run()
        calls = engine.bind(inputs, out=out).run, functools.partial(run, out=out), run
        more = (f"{microseconds(call, arguments.rounds) - in_c:.1f}" for call in calls)
        print(f"| {ports} | {in_c:.1f} | {' | '.join(more)} |")


if __name__ == "__main__":
    main()
