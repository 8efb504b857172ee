"""What the benchmark scripts share: driving `tenon`, comparing outputs and printing results."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

STARTED = time.monotonic()


class CommandError(Exception):
    pass


def call(*command: object, env: Mapping[str, str] | None = None) -> str:
    """Gives the command's standard output, or raises CommandError with its last words."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", env=env)
    if done.returncode != 0:
        raise CommandError(f"{' '.join(words)} exited {done.returncode}:\n{done.stderr[-1500:]}")
    return done.stdout


class Tenon:
    def __init__(self, program: Path, device: str, env: Mapping[str, str] | None = None) -> None:
        if not program.is_file():
            sys.exit(f"{program} does not exist; run ./dev build, or give --tenon")
        self.program, self.device, self.env = program.resolve(), device, env

    def __call__(self, *arguments: object) -> str:
        return call(self.program, *arguments, env=self.env)

    def build(self, model: Path, engine: Path, precision: str, *options: object) -> None:
        target = ["--device", self.device, "--precision", precision]
        self("build", model, "-o", engine, *target, *options)

    def run(self, engine: Path, inputs: Path) -> Array:
        """Gives the engine's only output."""
        with tempfile.TemporaryDirectory() as scratch:
            saved = Path(scratch, "outputs.npz")
            self(
                "run", engine, "--device", self.device, "--inputs", inputs, "--save-outputs", saved
            )
            (output,) = load(saved).values()
        return output

    def bench(self, engine: Path, inputs: Path, *options: object) -> str:
        return self("bench", engine, "--device", self.device, "--inputs", inputs, *options)

    def times(self, engine: Path, inputs: Path, *options: object) -> dict[str, Any]:
        return dict(json.loads(self.bench(engine, inputs, "--json", *options)))


def add_tenon_option(parser: argparse.ArgumentParser) -> None:
    built = Path(__file__).resolve().parents[1] / "build" / "bin" / "tenon"
    parser.add_argument("--tenon", type=Path, default=built, help="default: build/bin/tenon")


@contextmanager
def work_folder(kept: Path | None) -> Iterator[Path]:
    if kept:
        kept.mkdir(parents=True, exist_ok=True)
        yield kept.resolve()
    else:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            yield Path(scratch)


def load(archive: Path) -> dict[str, Array]:
    with np.load(archive) as arrays:
        return dict(arrays)


def relative_error(got: Array, want: Array) -> float:
    """The relative L2 error. Infinite where shapes differ or a value is not finite."""
    if got.shape != want.shape or not np.isfinite(got).all():
        return float("inf")
    want = want.astype(np.float64)
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def progress(message: str) -> None:
    sys.stderr.write(f"[{time.monotonic() - STARTED:4.0f} s] {message}\n")
    sys.stderr.flush()


def print_table(title: str, rows: Sequence[Mapping[str, str]]) -> None:
    """Prints Markdown. Each row maps the columns' headings to its cells."""
    print(f"\n{title}\n")
    for cells in [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print(f"| {' | '.join(cells)} |", flush=True)


def exit_with(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except CommandError as failure:
        sys.exit(str(failure))
