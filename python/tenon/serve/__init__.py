"""Engines on Ray: behind the Open Inference Protocol, or over a dataset."""

from importlib.util import find_spec

if find_spec("ray") is None:
    raise ModuleNotFoundError("tenon.serve needs Ray\n  install tenon-infer[serve]", name="ray")

from ._cluster import start
from ._dataset import infer
from ._deployment import Service, deploy

__all__ = ["Service", "deploy", "infer", "start"]
