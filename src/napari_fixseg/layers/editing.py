"""Writing into a Labels layer: as one undo step, and without ever wrapping an id."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer

from ..arrays.tiles import Tiles
from ..features.plane import Plane
from ..features.window import Box
from ..progress import Progress
from . import slide
from .axes import Geometry, full_data
from .state import remembered

QUICK = 2**24  # pixels in memory that take a few milliseconds to read
RESCAN_UP_TO = 2**27  # pixels; in larger or lazy labels the highest id is looked for only once
BLOCK = 2**22  # pixels to read at a time
MOST_AT_ONCE = 2**16  # pixels to write between two turns of the event loop


def check_labels(geometry: Geometry, labels: Any, *, writing: bool = False) -> None:
    """That a layer can be read as the image's labels: Labels, or a mask that was opened as an Image."""
    if not isinstance(labels, Labels | Image):
        raise ValueError(f"The labels must be a Labels layer or a mask in an Image layer, not {type(labels).__name__}.")
    if labels is geometry.image:
        raise ValueError(f"'{labels.name}' is the image, so it cannot be the labels too.")
    geometry.check(labels, any_shape=True)
    if writing and not is_editable(geometry, labels):
        raise ValueError(f"'{labels.name}' cannot be edited where it is: use a new layer.")


def is_editable(geometry: Geometry, labels: Layer) -> bool:
    if not isinstance(labels, Labels) or not geometry.fits(labels):
        return False
    if labels.multiscale:
        return isinstance(labels, slide.Labels) and isinstance(full_data(labels), Tiles)
    data = labels.data
    if isinstance(data, np.ndarray):
        return bool(data.flags.writeable)
    return isinstance(data, Tiles) or not getattr(data, "read_only", True)


def is_stale(viewer: Any, geometry: Geometry, labels: Layer, needed: Iterable[Layer]) -> bool:
    """Whether the image or a needed layer has been deleted, or data replaced, since a job was planned."""
    gone = any(layer not in viewer.layers for layer in (geometry.image, *needed))
    return gone or geometry.outdated or not geometry.takes(full_data(labels).shape)


def blocks_of(data: Any, progress: Progress | None = None) -> Iterator[tuple[slice, ...]]:
    """Indices that cover an array in whole chunks, a few megapixels at a time."""
    chunks = getattr(data, "chunksize", None) or getattr(data, "chunks", None) or (1,) * len(data.shape)
    steps = [min(int(np.max(chunk)), length) for chunk, length in zip(chunks, data.shape, strict=True)]
    for axis in reversed(range(len(steps))):
        steps[axis] = min(data.shape[axis], steps[axis] * max(1, BLOCK // math.prod(steps)))
    sides = [[slice(i, i + step) for i in range(0, n, step)] for n, step in zip(data.shape, steps, strict=True)]
    for done, index in enumerate(product(*sides), 1):
        yield index
        if progress:
            progress(done, math.prod(map(len, sides)))


@dataclass
class _Highest:
    data: Any = None
    value: int = 0

    def on_paint(self, event: Any) -> None:
        self.value = max(self.value, *(int(np.max(edit[-1])) for edit in event.value))  # each ends in its new values


def knows_highest(labels: Layer) -> bool:
    """Whether `highest_id` would answer at once."""
    data = full_data(labels)
    quick = isinstance(data, Tiles) or (isinstance(data, np.ndarray) and data.size <= QUICK)
    return quick or remembered(labels, _Highest).data is data


def highest_id(labels: Labels, progress: Progress | None = None) -> int:
    known, data = remembered(labels, _Highest), full_data(labels)
    if isinstance(data, Tiles):
        return data.highest
    if isinstance(data, np.ndarray) and data.size <= QUICK:
        return int(data.max())
    if known.data is not data:
        known.value = 0
        labels.events.paint.connect(known.on_paint)  # the user may paint during the search
        found = max(int(np.max(data[index])) for index in blocks_of(data, progress))
        note_highest(labels, max(found, known.value))
    return known.value


def note_highest(labels: Labels, value: int) -> None:
    """Record the highest id of labels that were just made, so that they need not be read."""
    known = remembered(labels, _Highest)
    known.data, known.value = full_data(labels), value
    labels.events.paint.connect(known.on_paint)
    labels.events.set_data.connect(_on_drawn)


def _on_drawn(event: Any) -> None:
    forget_highest(event.source)  # whoever writes to the array from the console then refreshes the layer


def forget_highest(labels: Layer) -> None:
    """For when the array may have been written to directly. Labels that are slow to read are still trusted."""
    if isinstance(data := full_data(labels), np.ndarray) and data.size <= RESCAN_UP_TO:
        remembered(labels, _Highest).data = None


@dataclass(frozen=True)
class Change:
    """New values for some pixels, indexed in the layer's data."""

    index: tuple[np.ndarray, ...]
    values: np.ndarray

    @classmethod
    def of(cls, plane: Plane, box: Box, where: np.ndarray, values: np.ndarray) -> Change:
        rows, cols = np.divmod(np.flatnonzero(where), where.shape[1])
        index = plane.index(rows + box[0].start, cols + box[1].start)
        kind = np.int16 if max(plane.data.shape) < 2**15 else np.int32  # the undo history keeps these
        return cls(tuple(np.broadcast_to(np.asarray(axis, kind), rows.shape) for axis in index), values[rows, cols])

    @classmethod
    def joined(cls, changes: Sequence[Change]) -> Change:
        """Of changes that share no pixel."""
        index = tuple(map(np.concatenate, zip(*(one.index for one in changes), strict=True)))
        return cls(index, np.concatenate([one.values for one in changes]))


def make_room(labels: Labels, highest: int) -> None:
    if highest > np.iinfo(labels.dtype).max:
        if not isinstance(labels.data, np.ndarray):
            raise ValueError(f"'{labels.name}' is stored as {labels.dtype}, which cannot hold the id {highest}.")
        # The same pixels in a wider type, so the undo history still fits them.
        labels.data = labels.data.astype(np.int32)


@dataclass
class _Unfinished:
    steps: Iterable[None] = ()


def finish_writing(labels: Labels) -> None:
    """Complete a write that is under way, before anything else uses the undo history."""
    for _ in remembered(labels, _Unfinished).steps:
        pass


def _after_writing(labels: Labels, method: str) -> None:
    finish_writing(labels)
    getattr(type(labels), method)(labels)


def writing(labels: Labels, changes: Iterable[Change]) -> Iterator[None]:
    """Write a little at each step, and all as one undo step.

    An undo meanwhile would take back the step before, and the rest of the write would then rule out a redo. napari
    announces neither, so for that while the layer's two methods first complete the write.
    """
    finish_writing(labels)
    steps = remembered(labels, _Unfinished).steps = _steps(labels, changes, local=False)
    methods = {name: partial(_after_writing, labels, name) for name in ("undo", "redo")}
    vars(labels).update(methods)
    try:
        yield from steps
    finally:
        for name in methods:
            vars(labels).pop(name, None)


def _steps(labels: Labels, changes: Iterable[Change], local: bool) -> Iterator[None]:
    """With `local`, only what has changed is drawn again."""
    with labels.block_history():
        for change in changes:
            for index, values in _parts(labels, change):
                if not labels.visible and not labels.multiscale:
                    labels.set_view_slice()  # napari also writes into its slice, which is then out of date
                local = local and labels.get_value([axis[0] for axis in index]) is not None  # or it shows none
                labels.data_setitem(index, values, refresh=local)
                yield
    if not local and not labels.multiscale:
        labels.refresh(extent=False)


def _parts(labels: Labels, change: Change) -> Iterator[tuple[tuple[np.ndarray, ...], np.ndarray]]:
    """Each without the pixels that the user has painted since the first."""
    if len(change.values) <= MOST_AT_ONCE:
        yield change.index, change.values
        return
    before = full_data(labels)[change.index]
    for start in range(0, len(before), MOST_AT_ONCE):
        part = slice(start, start + MOST_AT_ONCE)
        index = tuple(axis[part] for axis in change.index)
        if (free := full_data(labels)[index] == before[part]).any():
            yield tuple(axis[free] for axis in index), change.values[part][free]


def write(labels: Labels, changes: Iterable[Change]) -> None:
    changes = [change for change in changes if len(change.values)]
    if changes:
        make_room(labels, max(int(change.values.max()) for change in changes))
        for _ in _steps(labels, changes, local=len(changes) <= 2):
            pass
