"""Says where the installed package has its headers and its CMake package."""

import argparse
from pathlib import Path

parser = argparse.ArgumentParser(prog="python -m tenon", description=__doc__)
choice = parser.add_mutually_exclusive_group(required=True)
choice.add_argument("--prefix", action="store_true", help="the folder for CMAKE_PREFIX_PATH")
choice.add_argument("--include", action="store_true", help="the folder for the compiler's -I")
arguments = parser.parse_args()
package = Path(__file__).parent
if not (package / "include").is_dir():
    parser.error(f"{package} is part of a build folder, and no installation")
print(package / "include" if arguments.include else package)
