"""Tenon compiles ONNX models into fast inference engines for NVIDIA GPUs and CPUs.

Its submodules are imported separately.
"""

from . import _native
from ._binding import Binding
from ._building import Unsupported, build, calibrate, check, load
from ._engine import Context, Engine, Port, Range, Step
from ._errors import DeviceError, Error, InputError, TenonWarning
from ._formula import Value, formula, op
from ._kernel import Size, TensorType, kernel
from ._models import ModelFile
from ._operator import Operator
from ._verify import Comparison, Divergence, Verdict, verify

__version__ = _native.version

__all__ = [
    "Binding",
    "Comparison",
    "Context",
    "DeviceError",
    "Divergence",
    "Engine",
    "Error",
    "InputError",
    "ModelFile",
    "Operator",
    "Port",
    "Range",
    "Size",
    "Step",
    "TenonWarning",
    "TensorType",
    "Unsupported",
    "Value",
    "Verdict",
    "build",
    "calibrate",
    "check",
    "formula",
    "kernel",
    "load",
    "op",
    "verify",
]
