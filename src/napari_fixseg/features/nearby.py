"""Reading a lazy plane once, though a cut looks at the same place many times."""

from __future__ import annotations

import numpy as np

from ..arrays.tiles import Tiles
from .plane import Plane

GRID = 128  # pixels; reads end on these lines, so that the next click nearby finds its part too
REACH = 424  # pixels: as far as the first look round a click goes
MOST_BYTES = 2**26


def read_once(plane: Plane) -> Plane:
    """The same plane for the length of one job, on one thread. It will not see later changes."""
    return plane if isinstance(plane.data, np.ndarray | Tiles) else Plane(_Nearby(plane), 1, 2, 0)


class _Nearby:
    """A plane as (channels, rows, columns). One read fetches all that a click there is likely to need."""

    def __init__(self, plane: Plane) -> None:
        self.plane, self.shape, self.dtype = plane, (plane.channels, *plane.shape), plane.data.dtype
        self._most = MOST_BYTES // (plane.channels * self.dtype.itemsize)  # pixels
        self._blocks: list[tuple[list[range], np.ndarray]] = []

    def __getitem__(self, index: tuple[slice, slice, slice]) -> np.ndarray:
        wanted = [range(length)[side] for length, side in zip(self.plane.shape, index[1:], strict=True)]
        kept = (one for one in reversed(self._blocks) if all(map(_within, wanted, one[0])))
        if not all(wanted) or (found := next(kept, None) or self._fetch(wanted)) is None:
            return self.plane.read(*index[1:])
        spans, block = found
        rows, cols = (slice(a.start - b.start, a[-1] + 1 - b.start, a.step) for a, b in zip(wanted, spans, strict=True))
        return block[:, rows, cols]

    def _fetch(self, wanted: list[range]) -> tuple[list[range], np.ndarray] | None:
        """The surroundings, unless they are too large to keep."""
        spans = list(map(_widened, wanted, self.plane.shape))
        if len(spans[0]) * len(spans[1]) > self._most // 2:
            return None
        self._blocks.append((spans, self.plane.read(*(slice(span.start, span.stop) for span in spans))))
        while sum(block[0].size for _, block in self._blocks) > self._most:
            del self._blocks[0]
        return self._blocks[-1]


def _within(wanted: range, span: range) -> bool:
    return wanted[0] in span and wanted[-1] in span


def _widened(wanted: range, length: int) -> range:
    middle = (wanted[0] + wanted[-1]) // 2
    first, last = min(wanted[0], middle - REACH), max(wanted[-1], middle + REACH)
    return range(max(0, first // GRID * GRID), min(length, (last // GRID + 1) * GRID))
