"""Runs every formatter and linter, on the whole project or on the files and folders given."""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import layering
from sources import CPP_SUFFIXES, FOLDERS, ROOT, files_under
from tidy import tidy

Check = Callable[[list[Path]], bool]


def tool(*command: str) -> Check:
    return lambda files: subprocess.run([*command, *map(str, files)], cwd=ROOT).returncode == 0


def check_layering(files: list[Path]) -> bool:
    found = list(layering.violations(ROOT, files))
    for violation in found:
        print(violation)
    return not found


def checks_for(files: list[Path], fix: bool) -> dict[str, tuple[Check, list[Path]]]:
    """Each check with its share of the files, the quick ones first."""
    cpp = [file for file in files if file.suffix in CPP_SUFFIXES]
    python = [file for file in files if file.suffix in {".py", ".pyi"}]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]
    web = [file for file in files if file.suffix in {".css", ".html", ".js"}]
    return {
        "clang-format": (tool("clang-format", "--Werror", "-i" if fix else "--dry-run"), cpp),
        "includes": (check_layering, cpp),
        "ruff check": (tool("ruff", "check", "--quiet", "--fix" if fix else "--no-fix"), python),
        "ruff format": (tool("ruff", "format", *["--diff"] * (not fix), "--quiet"), python),
        "biome": (tool("biome", "check", "--error-on-warnings", *["--write"] * fix), web),
        "mypy": (tool("mypy", "--no-error-summary"), typed),
        # Device code is compiled by NVRTC at run time, so clang-tidy has no command for it.
        "clang-tidy": (tidy, [f for f in cpp if f.suffix != ".cuh" and f.parent.name != "cmake"]),
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="from the project's root")
    parser.add_argument("--fix", action="store_true", help="reformat, and apply safe fixes")
    parser.add_argument("--quick", action="store_true", help="leave out clang-tidy")
    options = parser.parse_args()
    for path in options.paths:
        if not (path.exists() and path.resolve().is_relative_to(ROOT)):
            parser.error(f"{path} is no file or folder of the project")
    paths = [path.resolve() for path in options.paths] or [ROOT / folder for folder in FOLDERS]

    checks = checks_for([file for path in paths for file in files_under(path)], options.fix)
    if options.quick:
        del checks["clang-tidy"]
    failed = []
    for name, (check, files) in checks.items():
        if files:
            passed = check(files)
            print(f"{name}: {'clean' if passed else 'FAILED'} ({len(files)} files)", flush=True)
            failed += [] if passed else [name]
    print(f"lint: failed {', '.join(failed)}" if failed else "lint: all clean")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
