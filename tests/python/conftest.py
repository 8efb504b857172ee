"""Fixtures for the tests of the Python package, which `./dev` puts on the path."""

import os
from pathlib import Path

import pytest

import tenon
from conftest import ROOT, Tenon, gpu_absence
from small_models import dense_model


@pytest.fixture(scope="session")
def command():
    """TENON_DIR names another installation than the build folder."""
    return Tenon(Path(os.environ.get("TENON_DIR", ROOT / "build")))


@pytest.fixture(scope="session")
def gpu():
    if reason := gpu_absence():
        pytest.skip(reason)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(scope="session")
def dense(tmp_path_factory):
    """The path of `small_models.dense_model`."""
    return dense_model(tmp_path_factory.mktemp("dense") / "model.onnx")


@pytest.fixture
def engine(dense, device):
    """That model, for batches of 1 to 8."""
    shapes = {
        name: tenon.Range((1, n), (2, n), (8, n)) for name, n in (("image", 4), ("offset", 3))
    }
    return tenon.build(dense, device=device, shapes=shapes)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")
