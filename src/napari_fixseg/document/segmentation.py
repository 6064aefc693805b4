"""Labels, and the record of who made each object in them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from ..arrays import as_ids
from ..arrays.grid import Box, ranges
from ..arrays.lazy import LazyArray, arranged
from ..arrays.tiles import Tiles, filled_tiles, stored_boxes
from ..features.masks import CroppedMask, masks_of
from ..features.plane import Plane
from ..features.window import Box as Rectangle
from ..features.window import Window, corners, union, whole
from ..progress import Progress
from .history import Patch
from .layout import Index, Layout

QUICK = 2**24  # pixels in memory that take a few milliseconds to read
REACH = 4096  # the side of the largest square in which an object is looked for
NOTHING = CroppedMask((slice(0, 1), slice(0, 1)), np.zeros((1, 1), bool))


class Origin(IntEnum):
    USER = 0  # painted, edited, accepted or brought from elsewhere
    CUT = 1  # from the user's points
    FIND = 2
    PROPAGATION = 3
    REFINEMENT = 4  # of a keyframe, which it still is
    REJECTED = 5  # a find that the user removed


class CutRecord(NamedTuple):
    """How an object was cut, and what the brush has done to it."""

    points_hash: int
    context_hash: int  # of the settings, then the pixels
    window: Window
    edges: np.ndarray  # on the window's grid, from 0 to 255
    added: CroppedMask = NOTHING
    erased: CroppedMask = NOTHING


class Record(NamedTuple):
    """One object on one plane. An object that has no record is the user's."""

    origin: Origin
    box: Rectangle = NOTHING.box
    checksum: int = 0  # of its pixels, to notice edits from a script; 0 if it has none
    centre: tuple[float, float] = (0.0, 0.0)
    confidence: float = 1.0
    inputs_hash: int = 0  # of propagation
    axis: int = -1  # that it was propagated along
    cut: CutRecord | None = None
    found: CroppedMask | None = None  # the finder's mask, which is kept while it is hidden or rejected

    @property
    def is_users(self) -> bool:
        return self.origin in (Origin.USER, Origin.CUT)

    def showing(self, mask: CroppedMask) -> Record:
        """With these pixels, given tightly cropped."""
        if not (checksum := mask.checksum):
            return self._replace(box=NOTHING.box, checksum=0)
        row, col = mask.centre.tolist()
        return self._replace(box=mask.box, checksum=checksum, centre=(row, col))


class PatchLog:
    """The writes that were made after a snapshot, so that it can leave them out."""

    def __init__(self, source: Any) -> None:
        self.source, self.patches = source, list[Patch]()

    def read(self, box: Box) -> np.ndarray:
        block = np.array(self.source[box])
        for patch in self.patches[::-1]:  # listed after the read, since a patch is logged before it is written
            if shared := intersection(box, patch.box):
                old, new = (values[shared[1]] for values in patch.unpacked())
                block[shared[0]] = np.where(old != new, old, block[shared[0]])
        return block

    def copy(self, plane_axes: tuple[int, int]) -> Tiles:
        tiles = Tiles.of(self.source, plane_axes)
        for patch in self.patches[:]:
            tiles[patch.box] = self.read(patch.box)
        return tiles


@dataclass(eq=False)
class Segmentation:
    """One array of labels. Only a `Document` changes it.

    Attributes
    ----------
    records : dict
        By plane, then by label. A plane's dictionary is replaced and never changed, so snapshots can share it.
    parents : dict
        Each daughter's mother.
    complete : tuple of (plane, box)
        The regions in which every object is labelled.
    """

    name: str
    data: Any
    layout: Layout
    role: str = ""
    records: dict[Index, Mapping[int, Record]] = field(default_factory=dict)
    parents: Mapping[int, int] = field(default_factory=dict)
    complete: tuple[tuple[Index, Rectangle], ...] = ()
    looks: dict[str, Any] = field(default_factory=dict)
    found_edges: Mapping[Index, Any] = field(default_factory=dict)  # the edge map of each plane's last search
    allocated: int = 0  # the highest id that was given out or written
    scanned: int | None = None  # the highest id that the array held when it was last read whole
    present: bool = True  # False once deleted, which can be undone
    edited: bool = False
    logs: WeakSet[PatchLog] = field(default_factory=WeakSet)
    log: PatchLog | None = None  # of a snapshot

    def plane(self, index: Index) -> Plane:
        return self.layout.overlay(self.data, index)

    def read(self, index: Index, box: Rectangle) -> np.ndarray:
        return np.asarray(self.plane(index).read(*box)[0])

    def label_at(self, index: Index, place: Any) -> int:
        """0 outside the image."""
        if not self.layout.holds(self.layout.coordinates(index, place)):
            return 0
        return int(self.data[self.plane(index).index(int(place[0]), int(place[1]))])

    def mask(self, index: Index, label: int, near: Rectangle) -> CroppedMask:
        """An object's pixels in a box, and in as much round it as they reach into."""
        window = Window.around(corners(near), margin=1)
        while (box := window.clipped(self.layout.plane_shape)) is not None:
            mask = CroppedMask.tight(box, self.read(index, box) == label)
            if not mask.area or window.side >= REACH or not (corners(mask.box) == corners(window.box)).any():
                return mask
            window = window.doubled()
        return NOTHING

    def lookup(self, index: Index, label: int, near: Any = None) -> tuple[Record, CroppedMask]:
        """An object's record and its pixels. If a script has changed those, the object is the user's."""
        record = self.records.get(index, {}).get(label)
        if record and (record.checksum or near is None):
            mask = self.mask(index, label, record.box)
        else:
            mask = self.mask(index, label, Window.centred(near, 128).box)
        return record if record and record.checksum == mask.checksum else Record(Origin.USER).showing(mask), mask

    def masks(self, index: Index) -> dict[int, CroppedMask]:
        """Every object on a plane. A slide is read in parts."""
        if max(self.layout.plane_shape) <= REACH:
            return masks_of(as_ids(self.plane(index).read()[0], f"'{self.name}'"))
        boxes, plane = defaultdict(list), self.plane(index)
        for (rows, cols), tile in filled_tiles(arranged(self.data, (plane.row_axis, plane.col_axis), plane.at)):
            for label, (box, _) in masks_of(as_ids(tile, f"'{self.name}'")).items():
                boxes[label].append(shifted(box, (rows.start, cols.start)))
        joined = {label: union(*own) for label, own in boxes.items()}
        return {label: CroppedMask(box, self.read(index, box) == label) for label, box in joined.items()}

    def users_masks(self, index: Index) -> dict[int, CroppedMask]:
        """Without those that were computed, and never accepted or edited."""
        records = self.records.get(index, {})
        computed = {(label, one.checksum) for label, one in records.items() if not one.is_users}
        return {label: mask for label, mask in self.masks(index).items() if (label, mask.checksum) not in computed}

    @property
    def is_complete(self) -> bool:
        return all((index, whole(self.layout.plane_shape)) in self.complete for index in self.layout.planes())

    @property
    def is_scanned(self) -> bool:
        """Whether `highest` would answer at once."""
        return isinstance(self.data, Tiles) or self._is_small or self.scanned is not None

    @property
    def _is_small(self) -> bool:
        return isinstance(self.data, np.ndarray) and self.data.size <= QUICK

    def highest(self, progress: Progress | None = None) -> int:
        """The highest id in use. A script may have written one, so labels are read again if that is quick."""
        if isinstance(self.data, Tiles):
            self.scanned = int(self.data.highest)
        elif isinstance(self.data, np.ndarray) and (self.scanned is None or self._is_small):
            self.scanned = int(self.data.max())
        elif self.scanned is None:
            self.scanned = max((int(tile.max()) for _, tile in filled_tiles(self.data, None, progress)), default=0)
        return max(self.scanned, self.allocated)

    def snapshot(self) -> Segmentation:
        """As it is now, for another thread to read while the work goes on. No pixel is copied."""
        self.logs.add(log := PatchLog(self.data))
        data = LazyArray(self.data.shape, self.data.dtype, log.read)
        data.stored_boxes = partial(stored_boxes, self.data)
        return replace(self, data=data, records=dict(self.records), logs=WeakSet(), log=log)

    def copy_of_labels(self) -> Tiles:
        """Of a snapshot, compressed."""
        assert self.log is not None
        plane = self.plane((0,) * len(self.layout.leading))
        return self.log.copy((plane.row_axis, plane.col_axis))

    def write(self, patch: Patch) -> None:
        """Only where the pixels are still as the patch expects, so that a script's edits survive an undo."""
        for log in list(self.logs):
            log.patches.append(patch)
        (old, new), now = patch.unpacked(), np.asarray(self.data[patch.box])
        self.data[patch.box] = np.where(now == old, new, now)


def shifted(box: Rectangle, by: Any) -> Rectangle:
    rows, cols = (slice(side.start + int(n), side.stop + int(n)) for side, n in zip(box, by, strict=True))
    return rows, cols


def intersection(read: Box, stored: Box) -> tuple[Box, Box] | None:
    """Where the pixels that a read, which may have steps, shares with a plain box are in each."""
    outer, inner = [], []
    for taken, side in zip(ranges(read), stored, strict=True):
        first, stop = (max(0, -((taken.start - end) // taken.step)) for end in (side.start, side.stop))
        if not (shared := taken[first:stop]):
            return None
        outer.append(slice(first, first + len(shared)))
        inner.append(slice(shared[0] - side.start, shared[-1] + 1 - side.start, taken.step))
    return tuple(outer), tuple(inner)
