"""Makes copies of the built binaries that run from any folder, and in any process.

A process such as Python may already hold another libstdc++ or protobuf. The loader would take that
for Tenon's if the names were the same, and would merge their globals even if they were not.
"""

import re
import struct
import subprocess
from pathlib import Path, PurePath

# A process must have just one unwinder, and is better off with one pool of threads.
SHARED = ("libgcc_s.", "libgomp.")
NVIDIA_LIBRARY = re.compile(r"lib(cuda|cublas|cudnn|nvrtc|nvJitLink)")
SYSTEM_CUDA = "/usr/local/cuda/lib64"
# From lib/ of the Python package, to where pip puts NVIDIA's wheels.
WHEELS_CUDA = ("$ORIGIN/../../nvidia/cu13/lib", "$ORIGIN/../../nvidia/cudnn/lib")

SECTION_DYNSYM, SYMBOL_BYTES, BIND_WEAK, BIND_UNIQUE = 11, 24, 2, 10


def is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def private_name(library: str) -> str:
    """What a third-party library is called once it is Tenon's own."""
    return library if library.startswith(SHARED) else library.replace(".so", "-tenon.so", 1)


def weaken_unique_symbols(binary: Path) -> None:
    """The loader keeps one of each STB_GNU_UNIQUE symbol per process, whatever its library."""
    image = bytearray(binary.read_bytes())
    (table,) = struct.unpack_from("<Q", image, 0x28)
    entry_bytes, count = struct.unpack_from("<HH", image, 0x3A)
    for header in range(table, table + count * entry_bytes, entry_bytes):
        kind, start, size = struct.unpack_from("<4xI16xQQ", image, header)
        if kind == SECTION_DYNSYM:
            for info in range(start + 4, start + size, SYMBOL_BYTES):
                if image[info] >> 4 == BIND_UNIQUE:
                    image[info] = BIND_WEAK << 4 | image[info] & 0xF
    binary.write_bytes(image)


def relocate(binary: Path, place: str, shipped: set[str], in_wheel: bool = False) -> None:
    """Edits `binary`, which is to lie at `place` in the installation. `shipped` has the private
    names of the third-party libraries there."""

    def patch(*options: str) -> str:
        return subprocess.check_output(["patchelf", *options, binary], text=True)

    name, folders = PurePath(place).name, PurePath(place).parts[:-1]
    subprocess.check_call(["x86_64-conda-linux-gnu-strip", "--strip-unneeded", binary])
    if name in shipped or name in ("libtenon_runtime.so", "libtenon_builder.so"):
        weaken_unique_symbols(binary)
    options = ["--set-soname", name] if name in shipped else []
    for library in patch("--print-needed").split():
        if private_name(library) in shipped - {library}:
            options += ["--replace-needed", library, private_name(library)]
    if options:
        patch(*options)
    if name == "libtenon_cuda.so":
        # A RUNPATH yields to LD_LIBRARY_PATH, by which a user picks NVIDIA's libraries.
        patch("--set-rpath", ":".join(["$ORIGIN", *WHEELS_CUDA * in_wheel, SYSTEM_CUDA]))
    else:
        search = ["/".join(["$ORIGIN", *[".."] * len(folders), "lib"])]
        if NVIDIA_LIBRARY.search(patch("--print-needed")):
            search += [*WHEELS_CUDA * in_wheel, SYSTEM_CUDA]
        patch("--force-rpath", "--set-rpath", ":".join(search))
