"""Arrays as their compressed tiles that are not all zero, which is how a project holds them."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import zarr
from numcodecs import Zstd
from zarr.codecs import BytesCodec, ZstdCodec
from zarr.core.buffer import cpu, default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import LocalStore, MemoryStore

from ..arrays import CHUNK
from ..arrays.grid import chunk_box
from ..arrays.tiles import Tiles, regions, stored_boxes

Place = tuple[int, ...]  # of a tile, counted in tiles
BAND = 16  # tiles of a row that are read at once
BATCH = 64  # tiles that are copied at once
_ZSTD = Zstd(1)


class _Scratch(LocalStore):
    """A store in a folder that goes when it does."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="fixseg-")
        super().__init__(self._folder.name)


@dataclass(frozen=True)
class Packed:
    """The chunks of a zarr array with little-endian pixels and Zstandard. They can be gone through once."""

    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]
    items: Iterable[tuple[Place, bytes | None]]  # None for a tile that turned out to be empty
    count: int

    @classmethod
    def of(cls, data: Any, plane_axes: tuple[int, int]) -> Packed:
        """The tiles of any array. Those that a zarr array never wrote are not read."""
        data = data.as_zarr() if isinstance(data, Tiles) else data
        shape, dtype = tuple(map(int, data.shape)), np.dtype(data.dtype).newbyteorder("<")
        if isinstance(data, zarr.Array) and _is_plain(data):
            stored = sorted(
                tuple(side.start // n for side, n in zip(box, data.chunks, strict=True))
                for box in stored_boxes(data) or ()
            )
            return cls(
                shape,
                data.chunks,
                dtype,
                (one for some in _batches(stored) for one in sync(_get(data, some))),
                len(stored),
            )
        chunks = tuple(
            min(CHUNK, n) if axis in plane_axes else n if axis > plane_axes[1] else 1 for axis, n in enumerate(shape)
        )
        grid = [-(-n // side) for n, side in zip(shape, chunks, strict=True)]
        return cls(shape, chunks, dtype, _encoded(data, chunks, dtype, plane_axes[1]), int(np.prod(grid)))

    def reshaped(self, shape: tuple[int, ...]) -> Packed:
        """With axes of length one added or taken away."""
        old, new = ([axis for axis, n in enumerate(some) if n != 1] for some in (self.shape, shape))
        if [self.shape[axis] for axis in old] != [shape[axis] for axis in new]:
            raise ValueError(f"An array of shape {self.shape} does not fit one of {shape}.")
        sources = dict(zip(new, old, strict=True))

        def moved(values: tuple[int, ...], default: int) -> tuple[int, ...]:
            return tuple(values[sources[axis]] if axis in sources else default for axis in range(len(shape)))

        items = ((moved(place, 0), tile) for place, tile in self.items)
        return Packed(shape, moved(self.chunks, 1), self.dtype, items, self.count)

    def zeros(self, *, on_disk: bool = False) -> Any:
        """An empty zarr array that takes these tiles as they are."""
        store = _Scratch() if on_disk else MemoryStore()
        return zarr.create_array(store, shape=self.shape, chunks=self.chunks, dtype=self.dtype, compressors=ZstdCodec())

    def into(self, zeros: Any) -> Any:
        """Fill an empty array of the same shape, and return it."""
        as_they_are = (
            isinstance(zeros, zarr.Array)
            and _is_plain(zeros)
            and (zeros.chunks, zeros.dtype) == (self.chunks, self.dtype)
        )
        filled = ((place, tile) for place, tile in self.items if tile)
        if as_they_are:
            for some in _batches(filled):
                sync(_set(zeros, some))
        else:
            for place, tile in filled:
                index = chunk_box(place, self.chunks, self.shape)
                block = np.frombuffer(_ZSTD.decode(tile), self.dtype).reshape(self.chunks)
                zeros[index] = block[tuple(slice(side.stop - side.start) for side in index)]
        return zeros


def _encoded(
    data: Any, chunks: tuple[int, ...], dtype: np.dtype[Any], axis: int
) -> Iterator[tuple[Place, bytes | None]]:
    """Reads several tiles along `axis` at once, since a lazy array may decode a whole plane for each read."""
    wide = (*chunks[:axis], BAND * chunks[axis], *chunks[axis + 1 :])
    for band in regions(data.shape, wide):
        pixels = np.asarray(data[band])
        for box in regions(pixels.shape, chunks):
            place = tuple((outer.start + inner.start) // n for outer, inner, n in zip(band, box, chunks, strict=True))
            block = pixels[box]
            if not block.any():
                yield place, None
                continue
            tile = np.zeros(chunks, dtype)
            tile[tuple(map(slice, block.shape))] = block
            yield place, bytes(_ZSTD.encode(tile))


def _is_plain(data: Any) -> bool:
    """Whether a zarr array's chunks are tiles already."""
    return (
        data.metadata.zarr_format == 3
        and isinstance(data.store, LocalStore | MemoryStore)
        and [type(codec) for codec in data.metadata.codecs] == [BytesCodec, ZstdCodec]
        and data.serializer.to_dict().get("configuration", {}).get("endian") != "big"
        and data.metadata.encode_chunk_key((0, 0)) == "c/0/0"
        and data.fill_value == 0
    )


def _path(data: Any, place: Place) -> Any:
    return data.store_path / data.metadata.encode_chunk_key(place)


def _batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    """Each `sync` waits for another thread, which takes milliseconds on a busy machine."""
    rest = iter(items)
    return iter(lambda: list(islice(rest, BATCH)), [])


async def _get(data: Any, places: list[Place]) -> list[tuple[Place, bytes | None]]:
    tiles = [await _path(data, place).get(default_buffer_prototype()) for place in places]
    return [(place, None if tile is None else tile.to_bytes()) for place, tile in zip(places, tiles, strict=True)]


async def _set(data: Any, tiles: list[tuple[Place, bytes]]) -> None:
    for place, tile in tiles:
        await _path(data, place).set(cpu.Buffer.from_bytes(tile))
