"""Labels to and from other programs' files, with their lineage."""

from __future__ import annotations

from collections.abc import Callable
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.tiles import Tiles, filled_tiles
from ..io.ctc import save_ctc
from ..io.lineage import Lineage, open_tracked, save_tracked
from ..io.rois import save_rois
from ..progress import Progress
from .segmentation import Segmentation
from .stacks import propagated_stacks, take_tables, tracks
from .state import Document


def lineage_of(labels: Segmentation) -> Lineage:
    """For a file, which leaves out the axes of length one."""
    kept = [count > 1 for count in labels.layout.counts]
    tables = {tuple(compress(stack, kept)): tracks(labels, stack).table for stack in propagated_stacks(labels)}
    return Lineage("Z" if labels.layout.along_z else "T", tables)


def take_lineage(labels: Segmentation, lineage: Lineage) -> None:
    """Give labels that are not attached yet the keyframes, parents and confidence from a file."""
    layout, tables = labels.layout, {}
    for first, table in lineage.tables.items():
        given = iter(first)
        tables[tuple(next(given, 0) if count > 1 else 0 for count in layout.counts)] = table
    if tables and layout.frame_axis is not None:
        axis = layout.picture.axes.find(lineage.along)
        take_tables(labels, tables, layout.frame_axis if axis < 0 else axis)


def read_labels(
    document: Document,
    path: Path,
    position: Any = None,
    progress: Progress | None = None,
    *,
    plane_along: Callable[[int], int] | None = None,
    copy: bool = True,
) -> Segmentation:
    """A file's masks, not attached yet: a `copy`, or the file's own, to be read only. This may run on any thread.

    `plane_along` is asked where masks of one plane or volume go, along each axis of the image that they lack.
    """
    layout = document.layout
    position = document.link.position if position is None and document.link else position
    masks, lineage = open_tracked(path, position=position, like=layout.picture)
    if layout.takes(masks.data.shape):
        data = masks.data
    elif plane_along and layout.picture.overlaid(None).axes.endswith(masks.axes):
        data, at = Tiles(layout.picture.label_shape, np.int32), [*map(plane_along, layout.spatial[: -len(masks.axes)])]
        for box, tile in filled_tiles(masks.data):
            data[(*at, *box)] = tile
    else:
        raise ValueError(f"'{path}' has shape {masks.data.shape}, which is only part of '{document.name}'.")
    labels = document.new_labels(masks.name, data, progress) if copy else Segmentation(masks.name, data, layout)
    take_lineage(labels, lineage)
    return labels


def write_labels(labels: Segmentation, path: Path, *, ctc: bool = False, progress: Progress | None = None) -> None:
    """Calibrated, in the format that the name says; or with `ctc`, as a folder of the Cell Tracking Challenge."""
    layout, name = labels.layout, labels.layout.picture.name
    if ctc and "T" not in layout.picture.axes:
        raise ValueError(f"The Cell Tracking Challenge layout is for movies, and '{name}' has no time axis.")
    picture = layout.picture.overlaid(layout.without_channels(labels.copy_of_labels() if labels.log else labels.data))
    picture = picture if ctc and picture.size("T") == 1 else picture.squeezed()
    if ctc:
        save_ctc(path, picture, labels.parents, progress=progress)
    elif path.suffix.lower() == ".zip":
        save_rois(path, picture, progress=progress)
    else:
        save_tracked(path, picture, lineage_of(labels), progress=progress)
