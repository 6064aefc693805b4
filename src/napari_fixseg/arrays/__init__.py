"""Making and checking the arrays that hold labels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

MAX_LABEL = 2**31 - 1
CHUNK = 512


def zeros_for(source: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """Zeros for a result: in NumPy if `source` is, otherwise lazy."""
    return np.zeros(shape, dtype) if isinstance(source, np.ndarray) else lazy_zeros(shape, dtype)


def lazy_zeros(shape: tuple[int, ...], dtype: Any, plane_axes: tuple[int, int] = (-2, -1)) -> Any:
    """A zarr array whose chunks are held compressed, and exist only once written."""
    import zarr

    chunks = [1] * len(shape)
    for axis in plane_axes:
        chunks[axis] = min(CHUNK, shape[axis])
    return zarr.zeros(shape, chunks=tuple(chunks), dtype=dtype)


def as_ids(values: Any, name: str) -> np.ndarray:
    """Labels as int32. Masks that were saved as floats are fine, if they are whole numbers."""
    values = np.asarray(values)
    if values.dtype.kind not in "buif":
        raise ValueError(f"{name} must hold whole numbers, not {values.dtype}.")
    if values.size and (values.dtype.kind == "f" or values.min() < 0 or int(values.max()) > MAX_LABEL):
        wrong = ~((values >= 0) & (values <= np.float64(MAX_LABEL)) & (values == np.rint(values)))
        if wrong.any():
            raise ValueError(f"{name} must hold whole numbers from 0 to {MAX_LABEL}, not {values[wrong][0]}.")
    return values.astype(np.int32, copy=False)


def check_shape(name: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if tuple(shape) != tuple(expected):
        raise ValueError(f"{name} has shape {tuple(shape)}, but the image without its channels has {tuple(expected)}.")


def ids_in(labels: np.ndarray) -> set[int]:
    """Only where each run of equal pixels starts is looked at."""
    flat = labels.ravel()
    starts = np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])
    return set(as_ids(np.unique(starts), "labels").tolist()) - {0}


def relabelled(labels: np.ndarray, number: Callable[[int], int]) -> np.ndarray:
    """With each id replaced by its number."""
    ids = [0, *sorted(ids_in(labels))]
    return np.array([0, *map(number, ids[1:])], np.int32)[np.searchsorted(ids, labels)]
