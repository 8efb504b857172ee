"""The wheel's commands."""

import runpy
import sys
from pathlib import Path

import pytest


def test_tenon_serve_gives_help_without_ray(monkeypatch, capsys):
    commands = runpy.run_path(str(Path(__file__).parents[2] / "python" / "_tenon_commands.py"))
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(sys, "argv", ["tenon-serve", "--help"])
    with pytest.raises(SystemExit, match=r"^0$"):
        commands["tenon_serve"]()
    assert "--replicas" in capsys.readouterr().out
