"""Labels as the tiles that hold something, so that writing costs what the objects need and not what the slide has."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import product
from math import ceil, prod
from typing import Any

import numpy as np

from ..arrays import as_ids
from ..arrays.tiles import Tiles
from ..progress import Progress
from .lazy import TILE, Shape

Tile = tuple[int, int, np.ndarray]  # the first row and column, and the labels
BLOCK = 8 * TILE  # the side of the most that is read at once


class Planes:
    """The planes of an array of labels, whose last axes are rows and columns."""

    def __init__(self, data: Any, progress: Progress | None = None) -> None:
        self.data, self.progress = data, progress
        self.lead, self.shape = tuple(data.shape[:-2]), tuple(data.shape[-2:])
        self.dtype = np.dtype(data.dtype if data.dtype in (np.uint8, np.uint16) else np.int32)
        self._stored = stored_chunks(data)

    def __iter__(self) -> Iterator[tuple[Shape, Iterator[Tile]]]:
        """Each plane's index, and its tiles that are not empty, row by row."""
        for done, index in enumerate(np.ndindex(self.lead)):
            yield index, self._tiles(index, done)

    def _tiles(self, index: Shape, done: int) -> Iterator[Tile]:
        rows, cols = self.shape
        height = BLOCK if cols <= BLOCK else TILE
        for top in range(0, rows, height):
            for left, right in self._spans(index, top, min(top + height, rows)):
                block = np.asarray(self.data[(*index, slice(top, top + height), slice(left, right))])
                for row, col in product(range(0, len(block), TILE), range(0, right - left, TILE)):
                    tile = block[row : row + TILE, col : col + TILE]
                    if tile.any():
                        yield top + row, left + col, as_ids(tile, "Labels").astype(self.dtype, copy=False)
            if self.progress:
                self.progress(done + min(1, (top + height) / rows), prod(self.lead))

    def _spans(self, index: Shape, top: int, bottom: int) -> list[tuple[int, int]]:
        """The columns to read in a band of rows."""
        cols = self.shape[1]
        if self._stored is None:
            return [(0, cols)]
        *depths, height, width = getattr(self.data, "shards", None) or self.data.chunks
        lead = [i // depth for i, depth in zip(index, depths, strict=True)]
        rows = range(top // height, ceil(bottom / height))
        lefts = {
            tile * TILE
            for col in range(ceil(cols / width))
            if any((*lead, row, col) in self._stored for row in rows)
            for tile in range(col * width // TILE, ceil(min((col + 1) * width, cols) / TILE))
        }
        if cols <= BLOCK:
            return [(min(lefts), min(max(lefts) + TILE, cols))] if lefts else []
        return [(left, min(left + TILE, cols)) for left in sorted(lefts)]

    def plane(self, tiles: Iterator[Tile]) -> np.ndarray:
        plane = np.zeros(self.shape, self.dtype)
        for top, left, tile in tiles:
            plane[top : top + TILE, left : left + TILE] = tile
        return plane


def stored_chunks(data: Any) -> set[Shape] | None:
    """The places of the chunks that may hold anything but zeros, if the array knows them."""
    if isinstance(data, Tiles):
        return data.written.copy()
    if not (hasattr(data, "store_path") and data.store.supports_listing) or data.fill_value:
        return None
    from zarr.core.sync import sync

    prefix = f"{data.path}/" if data.path else ""

    async def listed() -> list[str]:
        return [key.removeprefix(prefix) async for key in data.store.list_prefix(prefix)]

    keys = (key for key in sync(listed()) if re.fullmatch(r"c?[\d./]+", key))
    return {tuple(map(int, re.findall(r"\d+", key))) for key in keys}


def ids_in(labels: np.ndarray) -> set[int]:
    """Only where each run of equal pixels starts is looked at."""
    flat = labels.ravel()
    starts = np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])
    return set(as_ids(np.unique(starts), "labels").tolist()) - {0}


def relabelled(labels: np.ndarray, number: Callable[[int], int]) -> np.ndarray:
    """With each id replaced by its number."""
    ids = [0, *sorted(ids_in(labels))]
    return np.array([0, *map(number, ids[1:])], np.int32)[np.searchsorted(ids, labels)]
