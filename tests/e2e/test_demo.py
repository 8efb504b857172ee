import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def test_demo_tells_its_story_in_one_screen(tenon, tmp_path):
    command = [sys.executable, DEMO, "--tenon-dir", tenon.folder, "--folder", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "custom.plugin::HardSwishPlugin" in done.stdout
    assert "block0/b/activation" in done.stdout.splitlines()[-1]
    assert len(done.stdout.splitlines()) <= 50
