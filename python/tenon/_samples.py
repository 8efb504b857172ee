"""Calibration data from an iterable. It is read several times over, and may be larger than memory,
so its batches wait in temporary files."""

import contextlib
import os
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ._errors import InputError, refusal
from ._libraries import library_of, on_host
from ._session import FilePath
from ._types import code_of

Samples: TypeAlias = FilePath | Iterable[Any]


def _write(batch: object, number: int, folder: Path) -> None:
    def checked(tensor: object) -> Any:
        if not isinstance(tensor, np.ndarray | np.generic) and library_of(tensor) is None:
            raise refusal(
                f"calibration batch {number} holds a {type(tensor).__name__}",
                "make each batch a dict of tensors by input name, or the only input's tensor",
            )
        array = on_host(tensor)
        code_of(array.dtype, f"calibration batch {number}")
        return np.asarray(array, order="C")

    stem = folder / f"{number:09}"
    if not isinstance(batch, Mapping):
        np.save(stem, checked(batch))
        return
    # numpy.savez keeps some names for its own parameters.
    with zipfile.ZipFile(stem.with_suffix(".npz"), "w") as archive:
        for name, tensor in batch.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, checked(tensor))


@contextlib.contextmanager
def as_files(samples: Samples) -> Iterator[FilePath]:
    if isinstance(samples, str | os.PathLike):
        yield samples
        return
    is_one = isinstance(samples, Mapping | np.ndarray) or library_of(samples) is not None
    with tempfile.TemporaryDirectory(prefix="tenon-samples-") as folder:
        number = -1
        for number, batch in enumerate([samples] if is_one else samples):
            _write(batch, number, Path(folder))
        if number < 0:
            raise refusal("the calibration data is empty", "an iterator can be read only once")
        try:
            yield folder
        except InputError as error:
            file = f'"{re.escape(folder)}/0*(\\d+)\\.np[yz]"'
            error.args = (re.sub(file, r"calibration batch \1", str(error)),)
            raise
