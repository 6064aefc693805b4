"""A sparse array for labels and edges that are too large for memory, and the arithmetic of chunks."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from . import CHUNK, lazy_zeros

HOT_BYTES = 24 * 2**20  # enough for the tiles of a full window

Key = tuple[int, ...]
_LOCK = threading.RLock()  # not the array's own, since napari duplicates a layer with deepcopy


class Tiles:
    """Zeros that are read and written as NumPy's are, by integers, slices or coordinates.

    Tiles exist only once written. Those used last stay as they are, because zarr takes a millisecond for each visit,
    and the others go to a compressed zarr array. Each write also goes to `coarser`, at half the resolution.
    """

    def __init__(
        self, shape: tuple[int, ...], dtype: Any, plane_axes: tuple[int, int] = (-2, -1), coarser: Any = None
    ) -> None:
        self.shape, self.dtype, self.ndim, self.size = tuple(shape), np.dtype(dtype), len(shape), math.prod(shape)
        self.plane_axes, self.coarser = (plane_axes[0] % self.ndim, plane_axes[1] % self.ndim), coarser
        self.chunks = tuple(min(CHUNK, n) if axis in self.plane_axes else 1 for axis, n in enumerate(shape))
        self.highest = 0  # that was ever written
        self.written: set[Key] = set()
        self._hot: dict[Key, np.ndarray] = {}  # the one used last comes last
        self._unsaved: set[Key] = set()
        self._zarr: Any = None

    def __repr__(self) -> str:
        return f"<Tiles {self.shape} {self.dtype}, {len(self.written)} written>"

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def as_zarr(self) -> Any:
        """The zarr array behind this one, brought up to date."""
        with _LOCK:
            for key in list(self._unsaved):
                self._save(key)
            return self._store()

    def __getitem__(self, index: Any) -> Any:
        if points := self._points(index):
            values = np.zeros(points[0].shape, self.dtype)
            for key, which, inner in self._groups(points):
                if key in self.written:
                    values[which] = self._tile(key)[inner]
            return values
        ranges, shape = self._ranges(index)
        block = np.zeros([len(one) for one in ranges], self.dtype)
        for key, outer, inner in self._parts(ranges):
            if key in self.written:
                block[outer] = self._tile(key)[inner]
        return block.reshape(shape)[()]

    def __setitem__(self, index: Any, values: Any) -> None:
        values = np.asarray(values, self.dtype)
        self.highest = max(self.highest, values.max(initial=0).item())
        if points := self._points(index):
            values = np.broadcast_to(values, points[0].shape)
            parts: Iterator[tuple[Key, Any, Any]] = self._groups(points)
        else:
            ranges, shape = self._ranges(index)
            values = np.broadcast_to(values, shape).reshape([len(one) for one in ranges])
            parts = self._parts(ranges)
        for key, outer, inner in parts:
            part = values[outer]
            if key in self.written or part.any():
                with _LOCK:
                    self._tile(key)[inner] = part
                    self._unsaved.add(key)
        if self.coarser is not None:
            where, which = self._halved_points(points) if points else self._halved_ranges(ranges)
            self.coarser[where] = values[which]

    def _halved_points(self, points: list[np.ndarray]) -> tuple[Any, Any]:
        even = (points[self.plane_axes[0]] | points[self.plane_axes[1]]) % 2 == 0
        return tuple(one[even] // (1 + (axis in self.plane_axes)) for axis, one in enumerate(points)), even

    def _halved_ranges(self, ranges: list[range]) -> tuple[Any, Any]:
        where, which = [slice(one.start, one.stop, one.step) for one in ranges], [slice(None)] * self.ndim
        for axis in self.plane_axes:
            start, step = ranges[axis].start, ranges[axis].step
            which[axis] = slice(start % 2, None, 2) if step % 2 else slice(0 if start % 2 else None)
            even = ranges[axis][which[axis]]
            where[axis] = slice(even[0] // 2, even[-1] // 2 + 1, even.step // 2) if even else slice(0)
        return tuple(where), tuple(which)

    def _points(self, index: Any) -> list[np.ndarray]:
        """The coordinates that an index gives, or none if it is made of integers and slices."""
        if isinstance(index, np.ndarray) and index.dtype == bool and index.shape == self.shape:
            return list(np.nonzero(index))
        index = index if isinstance(index, tuple) else (index,)
        if not any(np.ndim(one) for one in index):
            return []
        if len(index) != self.ndim or any(np.size(one) and np.asarray(one).dtype.kind not in "iu" for one in index):
            raise IndexError("These labels take integers and slices, or one array of coordinates for each axis.")
        points = np.broadcast_arrays(*(np.asarray(one, np.intp) for one in index))
        for one, length in zip(points, self.shape, strict=True):
            if one.size and not -length <= one.min() <= one.max() < length:
                raise IndexError(f"A coordinate is outside the shape {self.shape}.")
        return [np.where(one < 0, one + length, one) for one, length in zip(points, self.shape, strict=True)]

    def _groups(self, points: list[np.ndarray]) -> Iterator[tuple[Key, Any, Any]]:
        """For each tile, which of the points are in it, and where."""
        grid = [-(-length // chunk) for length, chunk in zip(self.shape, self.chunks, strict=True)]
        cells = np.ravel_multi_index([one.ravel() // n for one, n in zip(points, self.chunks, strict=True)], grid)
        order = np.argsort(cells, kind="stable")
        for some in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1) if len(order) else ():
            key = tuple(map(int, np.unravel_index(cells[some[0]], grid)))
            which = np.unravel_index(some, points[0].shape) if points[0].ndim > 1 else some
            yield key, which, tuple(one[which] - k * n for one, k, n in zip(points, key, self.chunks, strict=True))

    def _ranges(self, index: Any) -> tuple[list[range], list[int]]:
        """What an index takes of each axis, and the shape of the result."""
        index = list(index) if isinstance(index, tuple) else [index]
        if ... not in index:
            index.append(...)
        at = index.index(...)
        index[at : at + 1] = [slice(None)] * (self.ndim + 1 - len(index))
        if len(index) > self.ndim or any(isinstance(one, slice) and (one.step or 1) < 0 for one in index):
            raise IndexError(f"These labels have {self.ndim} axes, and take no negative steps.")
        taken = [range(length)[one] for length, one in zip(self.shape, index, strict=True)]
        ranges = [one if isinstance(one, range) else range(one, one + 1) for one in taken]
        return ranges, [len(one) for one in taken if isinstance(one, range)]

    def _parts(self, ranges: list[range]) -> Iterator[tuple[Key, Any, Any]]:
        """For each tile, which part of the block is in it, and where."""
        for parts in product(*map(cover, ranges, self.chunks)):
            key, outer, inner = zip(*parts, strict=True)
            yield key, outer, inner

    def _tile(self, key: Key) -> np.ndarray:
        with _LOCK:
            tile = self._hot.pop(key, None)
            if tile is None:
                box = chunk_box(key, self.chunks, self.shape)
                empty = key not in self.written
                tile = np.zeros([side.stop - side.start for side in box], self.dtype) if empty else self._zarr[box]
                self.written.add(key)
                if len(self._hot) * math.prod(self.chunks) * self.dtype.itemsize >= HOT_BYTES:
                    self._save(oldest := next(iter(self._hot)))
                    del self._hot[oldest]
            self._hot[key] = tile
            return tile

    def _save(self, key: Key) -> None:
        if key in self._unsaved:
            self._store()[chunk_box(key, self.chunks, self.shape)] = self._hot[key]
            self._unsaved.remove(key)

    def _store(self) -> Any:
        if self._zarr is None:
            self._zarr = lazy_zeros(self.shape, self.dtype, self.plane_axes)
        return self._zarr


def chunk_box(place: Sequence[int], chunks: Sequence[int], shape: Sequence[int]) -> tuple[slice, ...]:
    """The part of an array that a chunk holds, by its place in the grid."""
    return tuple(slice(i * n, min((i + 1) * n, end)) for i, n, end in zip(place, chunks, shape, strict=True))


def regions(shape: Sequence[int], sides: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """The boxes that cover a shape, in the order of its pixels."""
    grid = (range(-(-end // n)) for end, n in zip(shape, sides, strict=True))
    return (chunk_box(place, sides, shape) for place in product(*grid))


def cover(taken: range, chunk: int) -> Iterator[tuple[int, slice, slice]]:
    """The chunks that a range of one axis meets: each one's number, its part of the range, and where in it that is."""
    first = 0
    while first < len(taken):
        number, start = divmod(taken[first], chunk)
        count = min(len(taken) - first, -((start - chunk) // taken.step))
        yield number, slice(first, first + count), slice(start, start + (count - 1) * taken.step + 1, taken.step)
        first += count
