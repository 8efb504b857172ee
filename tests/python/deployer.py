"""Serves the model of test_serving.py on a cluster, until its standard input is closed."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tenon
import tenon.serve

address, folder, library = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
port, rows, queue, size = map(int, sys.argv[4:])


@tenon.kernel("my::Where", outputs=lambda at: tenon.TensorType(at.dtype, (at.shape[0], 3)))
def where(at):
    try:
        gate = os.open(folder / "gate", os.O_WRONLY | os.O_APPEND)
    except FileNotFoundError:
        return np.tile([os.getpid(), os.getppid(), len(at)], (len(at), 1))
    os.write(gate, f"{os.getpid()} ".encode())
    os.close(gate)
    while (folder / "gate").exists():
        time.sleep(0.01)
    return where(at)


copy = Path(shutil.copy(library, folder))
shapes = {"at": tenon.Range((1, 2), (rows, 2), (rows, 2))}
engine = tenon.build(folder / "m.onnx", device="cpu", shapes=shapes, plugins=[copy, where])
tenon.serve.start(address)
limits = {"max_batch": rows, "batch_wait": 0.02, "max_queue": queue, "max_request_bytes": size}
service = tenon.serve.deploy(engine, "m", port=port, **limits)
with pytest.raises(tenon.InputError, match="already being served"):
    tenon.serve.deploy(engine, "m")
copy.unlink()  # A replica that starts later cannot take it from here.
print(json.dumps([service.address, service.metrics]), flush=True)
sys.stdin.read()
