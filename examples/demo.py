"""Takes a model with an unknown operator to a fused, verified engine. `./dev demo` runs this."""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

import hardswish_model

BUILD = Path(__file__).resolve().parents[1] / "build"


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


class Shell:
    """Runs `tenon` in the demo's folder, and ends the demo at any unexpected exit status."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program, folder

    def run(self, line: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        command = [str(self.program), *shlex.split(line)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if done.returncode != status:
            sys.exit(f"tenon {line} exited {done.returncode}:\n{done.stderr}{done.stdout}")
        return done

    def show(self, line: str, status: int = 0) -> None:
        print(f"  $ tenon {line}", flush=True)
        done = self.run(line, status)
        print(textwrap.indent(done.stderr + done.stdout, "    "), end="", flush=True)

    def ask(self, line: str) -> Any:
        return json.loads(self.run(f"{line} --json").stdout)


def compare_fusion(shell: Shell) -> None:
    times = {}
    for engine in ("unfused", "fused"):
        steps = shell.ask(f"inspect {engine}.tenon")["steps"]
        times[engine] = shell.ask(f"bench {engine}.tenon --inputs inputs.npz")["median_ms"]
        print(f"  {engine:>7}: {len(steps):3} steps, {times[engine]:.3f} ms")
    block = next(step for step in steps if "block0/b/conv" in step["nodes"])
    print(f"  Speed-up {times['unfused'] / times['fused']:.2f} on {block['device']}. One step runs")
    print(f"  {' + '.join(block['nodes'])}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("--tenon-dir", type=Path, default=BUILD, help="holds bin/ and plugins/")
    parser.add_argument("--folder", type=Path, default=BUILD / "demo", help="for the demo's files")
    options = parser.parse_args()
    hardswish_model.write(options.folder)
    plugin = Path(shutil.copy(options.tenon_dir / "plugins" / "libhardswish.so", options.folder))
    shell = Shell(options.tenon_dir.resolve() / "bin" / "tenon", options.folder)

    heading("1. The model uses an operator that is no part of ONNX.")
    shell.show("check model.onnx", status=1)

    heading("2. A plugin defines it as a formula, x * clamp(x + 3, 0, 6) / 6, and it builds.")
    shell.show("build model.onnx --plugin ./libhardswish.so -o fused.tenon")
    shell.run("build model.onnx --plugin ./libhardswish.so -o unfused.tenon --no-fusion")

    heading("3. The engine runs in a new process, with the plugin gone.")
    print(f"  $ rm {plugin.name}")
    plugin.unlink()
    shell.show("run fused.tenon --inputs inputs.npz")

    heading("4. Its outputs match those that ONNX Runtime computed.")
    shell.show("verify fused.tenon --inputs inputs.npz --golden golden.npz")

    heading("5. The custom operator fuses like any other.")
    compare_fusion(shell)


if __name__ == "__main__":
    main()
