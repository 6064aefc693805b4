"""Labels as the tiles that hold something, so that writing costs what the objects need and not what the slide has."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from ..arrays import as_ids
from ..arrays.grid import Shape
from ..arrays.tiles import filled_tiles
from ..progress import Progress

Tile = tuple[int, int, np.ndarray]  # the first row and column, and the labels


class Planes:
    """The planes of an array of labels, whose last axes are rows and columns."""

    def __init__(self, data: Any, progress: Progress | None = None) -> None:
        self.data, self.progress = data, progress
        self.lead, self.shape = tuple(data.shape[:-2]), tuple(data.shape[-2:])
        self.dtype = np.dtype(data.dtype if data.dtype in (np.uint8, np.uint16) else np.int32)

    def __iter__(self) -> Iterator[tuple[Shape, Iterator[Tile]]]:
        """Each plane's index, and its tiles that are not empty, row by row."""
        tiles = filled_tiles(self.data, progress=self.progress)
        planes = groupby(tiles, lambda tile: tuple(side.start for side in tile[0][:-2]))
        filled = next(planes, None)
        for index in np.ndindex(self.lead):
            if filled and filled[0] == index:
                yield index, ((box[-2].start, box[-1].start, self._ids(tile)) for box, tile in filled[1])
                filled = next(planes, None)
            else:
                yield index, iter(())

    def _ids(self, tile: np.ndarray) -> np.ndarray:
        return as_ids(tile.reshape(tile.shape[-2:]), "Labels").astype(self.dtype, copy=False)
