"""Packs the built product as build/tenon-linux-x86_64.tar.xz, a folder that runs anywhere.

The archive is one tar stream cut into separately compressed parts, which xz reads as one. The
third-party parts are large and seldom change, so they are compressed once and kept.
"""

import argparse
import hashlib
import io
import json
import lzma
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import relocation
from relocation import NVIDIA_LIBRARY, is_binary, private_name, relocate

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
ENVIRONMENT = Path(sys.prefix).resolve()
CACHE = ENVIRONMENT / "var" / "tenon-bundle"

# Packages whose code is compiled into Tenon's own binaries, so that no library reveals them.
COMPILED_IN = {"cli11", "libhwy", "nlohmann_json", "xxhash"}

# A path inside tenon/, and the file that goes there.
Files = dict[str, Path]


def built_binaries(*folders: str, build: Path = BUILD) -> Files:
    found = (path for folder in folders for path in (build / folder).glob("*"))
    return {str(p.relative_to(build)): p for p in found if p.is_file() and is_binary(p)}


def libraries_needed(binaries: Files) -> Files:
    """What the binaries load from the environment. The C library and NVIDIA's are the host's."""
    listing = subprocess.check_output(["ldd", *binaries.values()], text=True)
    return {
        f"lib/{private_name(name)}": Path(path).resolve()
        for name, path in re.findall(r"(\S+) => (/.+) \(0x", listing)
        if Path(path).resolve().is_relative_to(ENVIRONMENT) and not NVIDIA_LIBRARY.match(name)
    }


def licence_texts(package: dict[str, Any]) -> Files:
    installed = [ENVIRONMENT / f for f in package["files"] if f.startswith("share/licenses/")]
    texts = {path.name: path for path in installed}
    folder = Path(package.get("extracted_package_dir", ENVIRONMENT)) / "info" / "licenses"
    texts |= {str(p.relative_to(folder)): p for p in folder.rglob("*") if p.is_file()}
    if not texts:
        print(
            f"warning: the bundle lacks the licence of {package['name']} ({package['license']}): "
            "the package cache no longer holds it",
            file=sys.stderr,
        )
    label = f"{package['name']}-{package['version']}"
    return {f"licenses/{label}/{name}": path for name, path in texts.items()}


def with_licences(libraries: Files, also: Iterable[str] = ()) -> Files:
    shipped = {str(path.relative_to(ENVIRONMENT)) for path in libraries.values()}
    files = dict(libraries)
    for record in (ENVIRONMENT / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if package["name"] in also or not shipped.isdisjoint(package["files"]):
            files |= licence_texts(package)
    return files


def plain_files(build: Path = BUILD) -> Files:
    """The headers, the CMake package and the licence."""
    headers = (path for path in (ROOT / "include").rglob("*") if path.is_file())
    files = {str(path.relative_to(ROOT)): path for path in [*headers, ROOT / "LICENSE"]}
    return files | {str(p.relative_to(build)): p for p in build.glob("share/cmake/tenon/*")}


def tar_entries(files: Files, libraries: Files) -> bytes:
    """The entries alone, without the marker that ends an archive."""
    stream = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(fileobj=stream, mode="w") as tar:
        for name, source in sorted(files.items()):
            copy = Path(shutil.copyfile(source, Path(scratch, Path(name).name)))
            entry = tarfile.TarInfo(f"tenon/{name}")
            if is_binary(copy):
                relocate(copy, name, {Path(library).name for library in libraries})
                entry.mode = 0o755
            entry.size, entry.mtime = copy.stat().st_size, int(source.stat().st_mtime)
            with copy.open("rb") as contents:
                tar.addfile(entry, contents)
        return stream.getvalue()


def compress(data: bytes, preset: int) -> bytes:
    filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": preset}]
    return lzma.compress(data, filters=filters)


def write_whole(path: Path, data: bytes) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(data)
    partial.replace(path)


def cached_part(label: str, files: Files, libraries: Files) -> bytes:
    identity = [(n, str(p), p.stat().st_size, p.stat().st_mtime) for n, p in sorted(files.items())]
    scripts = Path(__file__).read_bytes() + Path(relocation.__file__).read_bytes()
    key = hashlib.sha256(repr(identity).encode() + scripts).hexdigest()
    part = CACHE / f"{label}-{key[:16]}.xz"
    if not part.exists():
        print(f"Compressing the {label} libraries, once ...", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        # The newest stays, since another checkout may still want it.
        for stale in sorted(CACHE.glob(f"{label}-*"), key=lambda path: path.stat().st_mtime)[:-1]:
            stale.unlink()
        write_whole(part, compress(tar_entries(files, libraries), preset=7))
    return part.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bundle", description=__doc__)
    parser.add_argument("--tests", action="store_true", help="add the test programs as tests/")
    parser.add_argument("-o", "--output", type=Path, default=BUILD / "tenon-linux-x86_64.tar.xz")
    arguments = parser.parse_args()

    own = built_binaries("bin", "lib", "plugins")
    libraries = libraries_needed(own)
    parts = [cached_part("third-party", with_licences(libraries, COMPILED_IN), libraries)]
    if arguments.tests:
        own |= built_binaries("tests", "tests/plugins")
        more = {name: path for name, path in libraries_needed(own).items() if name not in libraries}
        libraries |= more
        parts.append(cached_part("test", with_licences(more), libraries))
    entries = tar_entries(own | plain_files(), libraries)
    parts.append(compress(entries + bytes(2 * tarfile.BLOCKSIZE), preset=4))

    write_whole(arguments.output, b"".join(parts))
    print(f"{arguments.output}: {arguments.output.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
