"""The wheel's commands. This lies outside the package, so that the native ones do not import it."""

import importlib
import os
import runpy
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "tenon" / "bin" / name, [name, *sys.argv[1:]])


def tenon() -> NoReturn:
    _become("tenon")


def tenon_exec() -> NoReturn:
    _become("tenon-exec")


def tenon_serve() -> None:
    # Help and mistakes in usage need no Ray.
    importlib.import_module("tenon._serve_options").serve_parser().parse_args()
    try:
        runpy.run_module("tenon.serve", run_name="__main__")
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}")
