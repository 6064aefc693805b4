"""Writing into a Labels layer: as one undo step, and without ever wrapping an id."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Labels, Layer

from ..features.plane import Plane
from ..features.window import Box
from .axes import Geometry, full_data
from .state import remembered

RESCAN_UP_TO = 2**27  # pixels; in larger or lazy labels the highest id is looked for only once


def check_labels(geometry: Geometry, labels: Any, *, writing: bool) -> None:
    if not isinstance(labels, Labels):
        raise ValueError(f"The labels must be a Labels layer, not {type(labels).__name__}: use Convert to Labels.")
    geometry.check(labels)
    data = labels.data
    writable = data.flags.writeable if isinstance(data, np.ndarray) else not getattr(data, "read_only", True)
    if writing and (labels.multiscale or not writable):
        raise ValueError(f"'{labels.name}' is multiscale, lazy or read-only, so it cannot be edited: use a new layer.")


def is_stale(viewer: Any, geometry: Geometry, labels: Labels, needed: Iterable[Layer]) -> bool:
    """Whether the image or a needed layer has been deleted, or data replaced, since a job was planned."""
    gone = any(layer not in viewer.layers for layer in (geometry.image, *needed))
    return gone or geometry.outdated or full_data(labels).shape != geometry.shape


@dataclass
class _Highest:
    data: Any = None
    value: int = 0

    def on_paint(self, event: Any) -> None:
        self.value = max(self.value, int(event.source.selected_label))


def highest_id(labels: Labels) -> int:
    known, data = remembered(labels, _Highest), labels.data
    if isinstance(data, np.ndarray) and data.size <= RESCAN_UP_TO:
        return int(data.max())
    if known.data is not data:
        step = getattr(data, "chunks", (1,))[0]
        note_highest(labels, max(int(np.max(data[start : start + step])) for start in range(0, data.shape[0], step)))
    return known.value


def note_highest(labels: Labels, value: int) -> None:
    """Record the highest id of labels that were just made, so that they need not be read."""
    known = remembered(labels, _Highest)
    known.data, known.value = labels.data, value
    labels.events.paint.connect(known.on_paint)


@dataclass(frozen=True)
class Change:
    """New values for some pixels, indexed in the layer's data."""

    index: tuple[np.ndarray, ...]
    values: np.ndarray

    @classmethod
    def of(cls, plane: Plane, box: Box, where: np.ndarray, values: np.ndarray) -> Change:
        rows, cols = np.nonzero(where)
        index = plane.index(rows + box[0].start, cols + box[1].start)
        return cls(tuple(np.broadcast_to(np.int32(axis), rows.shape) for axis in index), values[where])


def write(labels: Labels, changes: Iterable[Change]) -> None:
    changes = [change for change in changes if len(change.values)]
    if not changes:
        return
    highest = max(int(change.values.max()) for change in changes)
    if highest > np.iinfo(labels.dtype).max:
        if not isinstance(labels.data, np.ndarray):
            raise ValueError(f"'{labels.name}' is stored as {labels.dtype}, which cannot hold the id {highest}.")
        # The same pixels in a wider type, so the undo history still fits them.
        labels.data = labels.data.astype(np.int32)
    if not labels.visible:
        labels.set_view_slice()  # napari also writes into its slice, which is then out of date
    with labels.block_history():
        for change in changes:
            labels.data_setitem(change.index, change.values, refresh=False)
    labels.refresh(extent=False)
    known = remembered(labels, _Highest)
    known.value = max(known.value, highest)
