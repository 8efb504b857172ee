"""Where the project's source files are, and what they include."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = [
    "apps",
    "benchmarks",
    "bridges",
    "examples",
    "include",
    "plugins",
    "python",
    "scripts",
    "src",
    "tests",
]
CPP_SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".h", ".hpp"}

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


class Include(NamedTuple):
    line: int
    name: str


def files_under(path: Path) -> list[Path]:
    return sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]


def includes(source: Path) -> Iterator[Include]:
    for number, line in enumerate(source.read_text().splitlines(), start=1):
        if found := INCLUDE.match(line):
            yield Include(number, found[1])
