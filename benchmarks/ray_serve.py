"""Requests per second through `tenon.serve`, with and without batching, on an embedded Ray."""

import argparse
import asyncio
import json
import statistics
import time

import aiohttp
import numpy as np

import tenon
import tenon.serve
from tenon.surgeon import Graph

# The width and the depth of a perceptron: one whose time goes to reading its weights, and one that
# leaves only the server's own cost.
MODELS = {"large": (2048, 8), "tiny": (16, 1)}
MOST_ROWS = 32


def perceptron(width: int, depth: int, device: str) -> tenon.Engine:
    graph, random = Graph(), np.random.default_rng(0)
    value = graph.add_input("x", "float32", ["batch", width])
    for _ in range(depth):
        weights = (random.normal(size=(width, width)) / width**0.5).astype(np.float32)
        (value,) = graph.add_node(
            "Tanh", graph.add_node("MatMul", [value, weights]).outputs
        ).outputs
    graph.outputs.append(value)
    shapes = {"x": tenon.Range((1, width), (MOST_ROWS, width), (MOST_ROWS, width))}
    return tenon.build(graph, device=device, shapes=shapes)


async def latencies(url: str, width: int, clients: int, seconds: float) -> list[float]:
    """Each client sends one row, in binary, as soon as it has its last answer."""
    row = np.ones(width, np.float32).tobytes()
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, width]}
    inputs = [{**tensor, "parameters": {"binary_data_size": len(row)}}]
    header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    headers = {"Inference-Header-Content-Length": str(len(header))}
    times, end = [], time.perf_counter() + seconds

    async def client(session: aiohttp.ClientSession) -> None:
        while (start := time.perf_counter()) < end:
            async with session.post(url, data=header + row, headers=headers) as response:
                await response.read()
            if (now := time.perf_counter()) < end:
                times.append(now - start)

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(client(session) for _ in range(clients)))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=5, help="of each of three rounds")
    arguments = parser.parse_args()
    lines = ["| Model | `max_batch` | Requests/s | Median, ms | One client, ms |", "|---" * 5 + "|"]
    for name, (width, depth) in MODELS.items():
        engine = perceptron(width, depth, arguments.device)
        for most in (None, MOST_ROWS):
            service = tenon.serve.deploy(
                engine, name, device=arguments.device, replicas=1, max_batch=most
            )
            url = f"http://{service.address}/v2/models/{name}/infer"
            load = url, width, arguments.clients, arguments.seconds
            best = max((asyncio.run(latencies(*load)) for _ in range(3)), key=len)
            alone = asyncio.run(latencies(url, width, 1, 2))
            service.stop()
            busy, idle = (statistics.median(times) * 1000 for times in (best, alone))
            rate = len(best) / arguments.seconds
            lines.append(f"| {name} | {most or 'None'} | {rate:.0f} | {busy:.0f} | {idle:.1f} |")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
