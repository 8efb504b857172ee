"""What a call through Python costs beyond the same call from C, on a trivial model."""

import argparse
import functools
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tenon
from tenon.surgeon import Graph

ROOT = Path(__file__).resolve().parents[1]
CALLS, ROUNDS, ELEMENTS = 1000, 200, 16


def engine_for(ports: int, device: str) -> tenon.Engine:
    graph = Graph()
    for number in range(ports):
        port = graph.add_input(f"x{number}", "float32", [ELEMENTS])
        graph.outputs += graph.add_node("Relu", [port]).outputs
    return tenon.build(graph, device=device, threads=1)


def microseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=CALLS, repeat=ROUNDS)) / CALLS * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--program", type=Path, default=ROOT / "build/tests/c_call")
    arguments = parser.parse_args()
    print("| Inputs, and outputs | C, µs | Python, µs | More |\n|---|---|---|---|")
    for ports in (1, 4, 16):
        engine = engine_for(ports, arguments.device)
        inputs = {port.name: np.ones(ELEMENTS, np.float32) for port in engine.inputs}
        with tempfile.NamedTemporaryFile(suffix=".tenon") as file:
            engine.save(file.name)
            command = [arguments.program, file.name, arguments.device, str(CALLS), str(ROUNDS)]
            in_c = float(subprocess.check_output(command))
        in_python = microseconds(functools.partial(engine.run, inputs))
        print(f"| {ports} | {in_c:.1f} | {in_python:.1f} | {in_python - in_c:.1f} |")


if __name__ == "__main__":
    main()
