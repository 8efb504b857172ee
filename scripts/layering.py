"""Checks that includes between folders run one way, and that vendor headers stay at home."""

from collections.abc import Iterator
from pathlib import Path

from sources import includes

# Each folder under src/, and those it may use. It may also use whatever they may.
USES = {
    "base": [],
    "sym": ["base"],
    "ir": ["sym"],
    "plugin": ["ir"],
    "fusion": ["ir"],
    "plan": ["fusion", "plugin"],
    "backends/cpu": ["plan"],
    "backends/cuda": ["plan"],
    "engine": ["plan", "backends/cpu"],
    "api/running": ["engine"],
    "reference": ["ir"],
    "onnx": ["reference", "plugin"],
    "surgeon": ["onnx"],
    "passes": ["reference"],
    "io": ["onnx", "engine"],
    "builder": ["io", "passes", "surgeon"],
    "calibration": ["builder"],
    "api/building": ["calibration", "verify", "api/running"],
    "verify": ["builder"],
    "report": ["verify"],
}

# How a vendor's headers begin, and the only folders whose files may include them.
VENDORS = {
    ("onnx/", "google/protobuf/"): ("src/onnx/", "src/surgeon/proto/"),
    ("dnnl", "oneapi/", "hwy/", "omp.h"): ("src/backends/cpu/",),
    ("cuda", "cublas", "cudnn", "nvrtc", "nvtx3/"): (
        "src/backends/cuda/",
        "plugins/",
        "bridges/tensorrt/",
        "benchmarks/",
    ),
    ("zip.h", "png.h", "turbojpeg.h"): ("src/io/",),
    ("onnxruntime_",): ("bridges/onnxruntime/",),
    ("NvInfer",): ("bridges/tensorrt/",),
    ("nanobind/",): ("python/",),
    ("CLI/",): ("apps/",),
    ("gtest/", "gmock/"): ("tests/",),
}


def folder_of(path_in_src: str) -> str | None:
    return next((folder for folder in USES if path_in_src.startswith(f"{folder}/")), None)


def may_use(folder: str, other: str | None) -> bool:
    return folder == other or any(may_use(beneath, other) for beneath in USES[folder])


def objection(root: Path, source: str, header: str) -> str | None:
    """Why `source`, a path from the root, may not include `header`."""
    if ".." in Path(header).parts:
        return "name it from src/ or include/, not through .."
    if (root / "src" / header).is_file():
        if source.startswith(("include/", "plugins/", "bridges/", "python/")):
            return "the public headers, the plugins, the bridges and Python may use only include/"
        if source.startswith("src/"):
            folder = folder_of(source.removeprefix("src/"))
            if folder is None:
                return "this folder has no row in scripts/layering.py"
            if not may_use(folder, folder_of(header)):
                return f"src/{folder} may not use src/{folder_of(header)}"
        return None
    if source.startswith("tests/") or (root / source).with_name(Path(header).name).is_file():
        return None
    for beginnings, homes in VENDORS.items():
        if header.startswith(beginnings) and not source.startswith(homes):
            return f"this vendor's headers belong in {' or '.join(homes)}"
    return None


def violations(root: Path, files: list[Path]) -> Iterator[str]:
    for file in files:
        source = str(file.relative_to(root))
        for line, header in includes(file):
            if reason := objection(root, source, header):
                yield f"{source}:{line}: error: includes {header}: {reason}"
