"""The wheel's commands. This lies outside the package, so that they start without importing it."""

import os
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
