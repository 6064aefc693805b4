"""Reading a lazy plane once, though a cut looks at the same place many times."""

from __future__ import annotations

import numpy as np

from ..arrays.cache import Cache
from ..arrays.grid import Box, ranges
from ..arrays.lazy import LazyArray
from ..arrays.tiles import Tiles
from .plane import Plane

GRID = 128  # pixels; reads end on these lines, so that the next click nearby finds its part too
REACH = 424  # pixels: as far as the first look round a click goes
MOST_BYTES = 2**26


def read_once(plane: Plane) -> Plane:
    """The same plane for the length of one job, on one thread. It will not see later changes.

    One read fetches all that a click there is likely to need.
    """
    if isinstance(plane.data, np.ndarray | Tiles):
        return plane
    kept, dtype = Cache(MOST_BYTES), np.dtype(plane.data.dtype)

    def read(box: Box) -> np.ndarray:
        wanted = ranges(box[1:])
        known = (spans for spans in reversed(kept.arrays) if all(map(_within, wanted, spans)))
        spans = next(known, None) or tuple(map(_widened, wanted, plane.shape))
        if plane.channels * dtype.itemsize * len(spans[0]) * len(spans[1]) > MOST_BYTES // 2:
            return plane.read(*box[1:])[box[0]]
        if (block := kept.get(spans)) is None:
            kept.put(spans, block := plane.read(*(slice(span.start, span.stop) for span in spans)))
        rows, cols = (slice(a.start - b.start, a.stop - b.start, a.step) for a, b in zip(wanted, spans, strict=True))
        return block[box[0], rows, cols]

    return Plane(LazyArray((plane.channels, *plane.shape), dtype, read), 1, 2, 0)


def _within(wanted: range, span: range) -> bool:
    return wanted[0] in span and wanted[-1] in span


def _widened(wanted: range, length: int) -> range:
    middle = (wanted[0] + wanted[-1]) // 2
    first, last = min(wanted[0], middle - REACH), max(wanted[-1], middle + REACH)
    return range(max(0, first // GRID * GRID), min(length, (last // GRID + 1) * GRID))
