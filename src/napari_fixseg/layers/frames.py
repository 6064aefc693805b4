"""Reading a layer's labels a frame at a time, and what is known of each mask in them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Image, Labels

from ..arrays import as_ids
from ..arrays.tiles import Tiles
from ..features.masks import CroppedMask, masks_of
from ..features.plane import Frames as PlainFrames
from ..features.plane import Plane, Stack
from ..timelapse.plan import Slot, reconcile_edits
from ..timelapse.tracks import Row
from .axes import Position
from .ledger import Ledger
from .state import remembered


@dataclass(frozen=True)
class Frames(PlainFrames):
    """Counts how often each frame has been written, so that a run can be watched."""

    writes: Counter[int] = field(default_factory=Counter)

    def __setitem__(self, frame: int, labels: np.ndarray) -> None:
        super().__setitem__(frame, labels)
        self.writes[frame] += 1


def scratch(like: Frames, *, lazy: bool = True) -> Frames:
    data = Tiles(like.shape, np.int32) if lazy else np.zeros(like.shape, np.int32)
    return Frames(Stack(Plane(data, 1, 2, None, {0: 0}), 0))


def _occupied(frames: Any) -> list[int]:
    """The frames that may hold something. Of our lazy labels, that is known without reading."""
    if isinstance(frames, Frames) and isinstance(data := frames.stack.first.data, Tiles):
        return sorted({key[frames.stack.axis] for key in data.written.copy()})
    return list(range(frames.shape[0]))


def scan(frames: Any) -> Iterator[tuple[int, np.ndarray, dict[int, CroppedMask]]]:
    """Each frame that holds something, with its labels and its objects."""
    for frame in _occupied(frames):
        if (plane := frames[frame]).any():
            plane = as_ids(plane, "labels").copy()  # the user may paint meanwhile
            yield frame, plane, masks_of(plane)


def checksums_of(frames: Any) -> dict[Slot, int]:
    return {(frame, label): piece.checksum for frame, _, pieces in scan(frames) for label, piece in pieces.items()}


def rows_for(labels: Labels | Image, position: Position, found: dict[Slot, int]) -> list[Row]:
    return list(reconcile_edits(found, remembered(labels, Ledger).rows(position, found)).values())


def rows_of(labels: Labels | Image, position: Position, frames: Any) -> list[Row]:
    """What is known of each mask in a stack of a layer's labels, the user's edits and undoing included."""
    return rows_for(labels, position, checksums_of(frames))
