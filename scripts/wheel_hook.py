"""Has `./dev` build the product for a wheel. It runs in the Python that the wheel is for."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import sys_tags


class WheelHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit(
                "error: Tenon has no editable install\n  use `./dev build` and `./dev exec python`"
            )
        self.staged = tempfile.TemporaryDirectory(prefix="tenon-wheel-")
        # That variable is how pip hides its packages from this build, and ./dev may need pip.
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = ["bash", str(Path(self.root, "dev")), "stage", self.staged.name, sys.executable]
        if subprocess.run(command, env=variables).returncode != 0:
            sys.exit("error: Tenon could not be built\n  the cause is above")
        own = next(sys_tags())
        build_data["tag"] = f"{own.interpreter}-{own.abi}-manylinux_2_28_x86_64"
        build_data["pure_python"] = False
        for entry in Path(self.staged.name).iterdir():
            build_data["force_include"][str(entry)] = f"tenon/{entry.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staged.cleanup()
