"""Read-only arrays that fetch only what is indexed, at a cost of microseconds where it was fetched before."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from .cache import Cache
from .grid import Box, Place, Shape, chunks_in, extent, parse_index, ranges
from .tiles import stored_boxes

MB = 2**20
LEAST_CACHE, MOST_CACHE = 32 * MB, 256 * MB
MOST_CHUNK = 2048 * MB


class TooLarge(ValueError):
    """A file is past a stated limit."""


class LazyArray:
    """Takes NumPy's basic indexing, and gives NumPy arrays. `read` gives a box that is not empty, with every axis."""

    def __init__(self, shape: Sequence[int], dtype: Any, read: Callable[[Box], np.ndarray]) -> None:
        self.shape, self.dtype, self.read = tuple(map(int, shape)), np.dtype(dtype).newbyteorder("="), read
        self.ndim, self.size = len(self.shape), prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.reopen: Callable[[], LazyArray] | None = None  # how another process gets this array
        self.stored_boxes: Callable[[], list[Box] | None] = lambda: None

    def __getitem__(self, index: Any) -> Any:
        box, after = parse_index(index, self.shape)
        shape = extent(box)
        return (np.empty(shape, self.dtype) if 0 in shape else self.read(box))[after]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<LazyArray {self.shape} {self.dtype}>"

    def __deepcopy__(self, memo: Any) -> LazyArray:
        return self

    def __copy__(self) -> LazyArray:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if self.reopen is None:
            raise TypeError("Only the arrays of an opened Picture can be pickled.")
        return self.reopen, ()


def cached(shape: Shape, dtype: Any, chunks: Shape, load: Callable[[Place], np.ndarray], axes: str) -> LazyArray:
    """An array of the chunks that `load` gives by their place in the grid.

    It keeps the last ones: those of about four frames, which is what following an object uses.
    """
    itemsize = np.dtype(dtype).itemsize
    frame = itemsize * prod(n if axis in "CYXS" else size for axis, n, size in zip(axes, shape, chunks, strict=True))
    chunk, native = check_chunk(chunks, dtype), np.dtype(dtype).newbyteorder("=")
    kept = Cache(max(min(max(4 * frame, LEAST_CACHE), MOST_CACHE), 4 * min(chunk, MOST_CACHE)))

    def read(box: Box) -> np.ndarray:
        block = np.empty(extent(box), native)
        for place, outer, inner in chunks_in(box, chunks):
            if (pixels := kept.get(place)) is None:
                kept.put(place, pixels := load(place))
            block[outer] = pixels[inner]
        return block

    return LazyArray(shape, native, read)


def check_chunk(chunks: Sequence[int], dtype: Any) -> int:
    """The bytes of a piece that can only be decoded whole."""
    if (size := np.dtype(dtype).itemsize * prod(chunks)) > MOST_CHUNK:
        raise TooLarge(f"it has compressed pieces of {-(-size // MB)} MB each, and the limit is {MOST_CHUNK // MB} MB")
    return size


def arranged(data: Any, order: Sequence[int | None], at: Mapping[int, int] | None = None) -> Any:
    """Any array with these axes, in this order. None adds an axis, and one left out is read `at` an index, or at 0."""
    axes = range(len(data.shape))
    if list(order) == list(axes):
        return data
    fixed = {axis: slice(i := (at or {}).get(axis, 0), i + 1, 1) for axis in axes if axis not in order}
    turn = [*(axis for axis in order if axis is not None), *fixed]

    def read(box: Box) -> np.ndarray:
        parts = fixed | dict(zip(order, box, strict=True))
        return np.asarray(data[tuple(parts[axis] for axis in axes)]).transpose(turn).reshape(extent(box))

    def stored() -> list[Box] | None:
        if (boxes := stored_boxes(data)) is None:
            return None
        here = (box for box in boxes if all(box[a].start <= one.start < box[a].stop for a, one in fixed.items()))
        return [tuple(slice(0, 1) if axis is None else box[axis] for axis in order) for box in here]

    view = LazyArray([1 if axis is None else data.shape[axis] for axis in order], data.dtype, read)
    view.stored_boxes = stored
    return view


def stacked(lead: Shape, shape: Shape, dtype: Any, part: Callable[[Shape], LazyArray]) -> LazyArray:
    """Arrays of one shape, which `part` gives by their index along new leading axes."""

    def read(box: Box) -> np.ndarray:
        block, inner = np.empty(extent(box), dtype), box[len(lead) :]
        places = product(*ranges(box[: len(lead)]))
        for target, place in zip(block.reshape(-1, *extent(inner)), places, strict=True):
            target[...] = part(place).read(inner)
        return block

    return LazyArray(lead + shape, dtype, read)
