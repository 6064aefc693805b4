"""Arrays as tiles: a sparse array for labels that are too large for memory, and the walk over any array's tiles."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from math import prod
from typing import Any

import imagecodecs
import numpy as np

from ..progress import Progress
from . import CHUNK
from .cache import LOCK, Cache
from .grid import Box, Place, Shape, chunk_box, chunk_counts, chunks_in, extent, parse_index, ranges

HOT_BYTES = 24 * 2**20  # enough for the tiles of a full window
MOST_READ = 4096  # the side of the most that a walk reads at once


class Tiles:
    """Zeros that are read and written as NumPy's are, by integers, slices or coordinates.

    Tiles exist only once written, and all but those used last are held compressed. Each write also goes to `coarser`,
    at half the resolution.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: Any,
        plane_axes: tuple[int, int] = (-2, -1),
        coarser: Any = None,
        *,
        chunks: Sequence[int] | None = None,
    ) -> None:
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype).newbyteorder("=")
        self.ndim, self.size = len(shape), prod(self.shape)
        self.plane_axes, self.coarser = (plane_axes[0] % self.ndim, plane_axes[1] % self.ndim), coarser
        self.chunks = tuple(chunks or plane_tiles(self.shape, self.plane_axes))
        self.highest = 0  # that was ever written
        self.written: set[Place] = set()
        self._hot = Cache(HOT_BYTES)
        self._packed: dict[Place, bytes] = {}  # all that were written, but for hot ones that have changed

    @classmethod
    def of(cls, data: Any, plane_axes: tuple[int, int] = (-2, -1), progress: Progress | None = None) -> Tiles:
        """A copy of any array. Axes after those of the plane, such as the colours of RGB, are not divided."""
        last = max(axis % len(data.shape) for axis in plane_axes)
        chunks = (*plane_tiles(data.shape, plane_axes)[: last + 1], *data.shape[last + 1 :])
        copy = cls(data.shape, data.dtype, plane_axes, chunks=chunks)
        if isinstance(data, Tiles) and data.chunks == chunks:
            copy.add_packed(data.packed().items(), data.highest)
        else:
            for box, tile in filled_tiles(data, chunks, progress):
                copy[box] = tile
        return copy

    def __repr__(self) -> str:
        return f"<Tiles {self.shape} {self.dtype}, {len(self.written)} written>"

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def stored_boxes(self) -> list[Box]:
        return [chunk_box(place, self.chunks, self.shape) for place in self.written.copy()]

    def packed(self) -> dict[Place, bytes]:
        """The tiles as they are now, each as a chunk of zarr's: of full size, little-endian, in Zstandard."""
        with LOCK:
            self._pack(self._hot.arrays.items())
            return self._packed.copy()

    def add_packed(self, tiles: Iterable[tuple[Place, bytes]], highest: int | None = None) -> None:
        """Fill an empty array with what `packed` gave. If their highest value is known, they need not be unpacked."""
        for place, packed in tiles:
            if highest is None or self.coarser is not None:
                box = chunk_box(place, self.chunks, self.shape)
                self[box] = self._unpacked(packed)[tuple(map(slice, extent(box)))]
            else:
                self._packed[place], self.highest = packed, highest
                self.written.add(place)

    def as_zarr(self) -> Any:
        """A copy, compressed in memory."""
        import zarr
        from zarr.buffer import cpu
        from zarr.codecs import BytesCodec, ZstdCodec

        store: dict[str, Any] = {}
        codecs: Any = {"serializer": BytesCodec(endian="little"), "compressors": ZstdCodec()}
        array = zarr.create_array(store, shape=self.shape, chunks=self.chunks, dtype=self.dtype, **codecs)
        for place, tile in self.packed().items():
            store[array.metadata.encode_chunk_key(place)] = cpu.Buffer.from_bytes(tile)
        return array

    def __getitem__(self, index: Any) -> Any:
        if points := self._points(index):
            values, parts, after = np.zeros(points[0].shape, self.dtype), self._groups(points), (...,)
        else:
            box, after = parse_index(index, self.shape)
            values, parts = np.zeros(extent(box), self.dtype), chunks_in(box, self.chunks)
        for place, outer, inner in parts:
            if place in self.written:
                values[outer] = self._tile(place)[inner]
        return values[after]

    def __setitem__(self, index: Any, values: Any) -> None:
        values = np.asarray(values, self.dtype)
        self.highest = max(self.highest, values.max(initial=0).item())
        if points := self._points(index):
            values, parts = np.broadcast_to(values, points[0].shape), self._groups(points)
        else:
            box, after = parse_index(index, self.shape)
            values = np.broadcast_to(values, np.broadcast_to(0, extent(box))[after].shape).reshape(extent(box))
            values = values[tuple(item or slice(None) for item in after if item is not None)]  # undoes reversals
            parts = chunks_in(box, self.chunks)
        for place, outer, inner in parts:
            part = values[outer]
            if place in self.written or part.any():
                with LOCK:
                    self._tile(place)[inner] = part
                    self._packed.pop(place, None)
        if self.coarser is not None:
            where, which = self._halved_points(points) if points else self._halved_box(box)
            self.coarser[where] = values[which]

    def _halved_points(self, points: list[np.ndarray]) -> tuple[Any, Any]:
        even = (points[self.plane_axes[0]] | points[self.plane_axes[1]]) % 2 == 0
        return tuple(one[even] // (1 + (axis in self.plane_axes)) for axis, one in enumerate(points)), even

    def _halved_box(self, box: Box) -> tuple[Any, Any]:
        where, which = list(box), [slice(None)] * self.ndim
        for axis in self.plane_axes:
            taken = ranges(box)[axis]
            odd = taken.start % 2
            which[axis] = slice(odd, None, 2) if taken.step % 2 else slice(0 if odd else None)
            even = taken[which[axis]]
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

    def _groups(self, points: list[np.ndarray]) -> Iterator[tuple[Place, Any, Any]]:
        """For each tile, which of the points are in it, and where."""
        grid = chunk_counts(self.shape, self.chunks)
        cells = np.ravel_multi_index([one.ravel() // n for one, n in zip(points, self.chunks, strict=True)], grid)
        order = np.argsort(cells, kind="stable")
        for some in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1) if len(order) else ():
            place = tuple(map(int, np.unravel_index(cells[some[0]], grid)))
            which = np.unravel_index(some, points[0].shape) if points[0].ndim > 1 else some
            yield place, which, tuple(one[which] - k * n for one, k, n in zip(points, place, self.chunks, strict=True))

    def _tile(self, place: Place) -> np.ndarray:
        with LOCK:
            if (tile := self._hot.get(place)) is None:
                packed = self._packed.get(place)
                tile = np.zeros(self.chunks, self.dtype) if packed is None else self._unpacked(packed)
                self.written.add(place)
                self._pack(self._hot.put(place, tile))
            return tile

    def _pack(self, tiles: Iterable[tuple[Place, np.ndarray]]) -> None:
        for place, tile in tiles:
            if place not in self._packed:
                pixels = tile.astype(self.dtype.newbyteorder("<"), copy=False)
                self._packed[place] = bytes(imagecodecs.zstd_encode(pixels.tobytes(), level=1))

    def _unpacked(self, packed: bytes) -> np.ndarray:
        pixels = imagecodecs.zstd_decode(packed, out=prod(self.chunks) * self.dtype.itemsize)
        return np.frombuffer(pixels, self.dtype.newbyteorder("<")).reshape(self.chunks).astype(self.dtype)


def plane_tiles(shape: Sequence[int], plane_axes: tuple[int, int] = (-2, -1)) -> Shape:
    """The sides of square tiles that lie in one plane."""
    axes = [axis % len(shape) for axis in plane_axes]
    return tuple(min(CHUNK, n) if axis in axes else 1 for axis, n in enumerate(shape))


def regions(shape: Sequence[int], sides: Sequence[int], meeting: Iterable[Box] | None = None) -> Iterator[Box]:
    """The boxes that cover a shape, in the order of its pixels; or only those `meeting` one of some others."""
    places: Iterable[Place] = product(*map(range, chunk_counts(shape, sides)))
    if meeting is not None:
        places = sorted({place for box in meeting for place, _, _ in chunks_in(box, sides)})
    return (chunk_box(place, sides, shape) for place in places)


def filled_tiles(
    data: Any, sides: Sequence[int] | None = None, progress: Progress | None = None
) -> Iterator[tuple[Box, np.ndarray]]:
    """Each tile that is not all zero, with its box, in the order of the pixels. It may be a view: do not write to it.

    Chunks that were never written are not read, so a sparse slide costs only what its objects do.
    """
    shape, stored = tuple(data.shape), stored_boxes(data)
    sides = sides or plane_tiles(shape)
    wide = list(sides)
    if stored is None or not (isinstance(data, Tiles) or max(shape) > MOST_READ):
        for axis in reversed(range(len(shape))):  # a lazy array may decode a whole plane for each read
            if sides[axis] > 1:
                wide[axis] = min(shape[axis], sides[axis] * max(1, MOST_READ**2 // prod(wide)))
            if wide[axis] < shape[axis]:
                break
    boxes = list(regions(shape, wide, stored))
    for done, outer in enumerate(boxes, 1):
        block = np.asarray(data[outer])
        for inner in regions(block.shape, sides):
            if block[inner].any():
                box = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, inner, strict=True))
                yield box, block[inner]
        if progress:
            progress(done, len(boxes))


def stored_boxes(data: Any) -> list[Box] | None:
    """The chunks that may hold anything but zeros, if the array knows them."""
    if hasattr(data, "stored_boxes"):
        return data.stored_boxes()
    if not hasattr(data, "store_path") or data.fill_value:
        return None
    import asyncio

    from zarr.storage import LocalStore, MemoryStore

    if not isinstance(data.store, LocalStore | MemoryStore):
        return None
    prefix = f"{data.path}/" if data.path else ""

    async def listed() -> list[str]:
        return [key.removeprefix(prefix) async for key in data.store.list_prefix(prefix)]

    with ThreadPoolExecutor(1) as thread:  # this one may have an event loop already, as a notebook's does
        keys = thread.submit(asyncio.run, listed()).result()
    places = ([*map(int, re.findall(r"\d+", key))] for key in keys if re.fullmatch(r"c?[\d./]+", key))
    return [chunk_box(place, data.shards or data.chunks, data.shape) for place in places]
