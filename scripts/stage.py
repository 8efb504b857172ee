"""Lays out what a wheel has beside its Python source: the bundle's folders, and the extension.

The extension is the build folder's own if that suits the Python. If not, it alone is built again.
"""

import argparse
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from bundle import (
    COMPILED_IN,
    ROOT,
    Files,
    built_binaries,
    libraries_needed,
    plain_files,
    with_licences,
)
from relocation import is_binary, relocate

DESCRIBE = "import sysconfig as s; print(s.get_config_var('EXT_SUFFIX'), s.get_path('include'))"


def extension_for(python: str, build: Path, installed: Path) -> Path:
    suffix, headers = (
        subprocess.check_output([python, "-c", DESCRIBE], text=True).strip().split(" ", 1)
    )
    module = Path("python/tenon", f"_native{suffix}")
    if suffix == sysconfig.get_config_var("EXT_SUFFIX"):
        return build / module
    if not Path(headers, "Python.h").exists():
        sys.exit(
            f"error: {python} has no headers in {headers}\n  install them, as python3-dev does"
        )
    folder = build / f"extension{suffix.removesuffix('.so')}"
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CXX_COMPILER": "x86_64-conda-linux-gnu-g++",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        # Debian's pyconfig.h includes another from there.
        "CMAKE_CXX_FLAGS": f"-idirafter {Path(headers).parent}",
        "CMAKE_PREFIX_PATH": installed,
        "nanobind_DIR": Path(sysconfig.get_path("purelib"), "nanobind/cmake"),
        "Python_EXECUTABLE": python,
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    subprocess.check_call(
        ["cmake", "--fresh", "-GNinja", "-S", ROOT / "python", "-B", folder, *options]
    )
    subprocess.check_call(["cmake", "--build", folder])
    return folder / module


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev stage", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("python", help="the interpreter that the wheel is for")
    arguments = parser.parse_args()
    build, folder = arguments.build.resolve(), arguments.folder.resolve()

    own = built_binaries("bin", "lib", build=build)
    libraries = libraries_needed(own)

    def install(files: Files) -> None:
        for place, source in files.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            if is_binary(copy := Path(shutil.copyfile(source, folder / place))):
                relocate(copy, place, {Path(name).name for name in libraries}, in_wheel=True)
                copy.chmod(0o755)

    install(own | plain_files(build) | with_licences(libraries, {*COMPILED_IN, "nanobind"}))
    extension = extension_for(arguments.python, build, folder)
    install({extension.name: extension})


if __name__ == "__main__":
    main()
